"""Where the audit log goes, who cannot reach it, and what happens when it cannot be written."""

import json
import os
import re
import subprocess

import auditing
import pytest
from auditing import MIXED, parse, story
from harness import wait_for
from support import Imitation, config_flags, need

log = auditing.log


def on_small_disk(site, log, size, setup=":"):
    """The log is copied out afterwards, as the file system goes with the namespace."""
    wrapper = ("sh", "-c", f'"$@"; status=$?; cp {log.path} {site.root}/copy; exit $status', "-")
    mount = f"mount -t tmpfs -o size={size} small {log.directory}\n{setup}"
    return Imitation(site, mount, wrapper)


def test_a_jail_cannot_use_the_last_of_the_disk(site, log):
    site.write({"locked/": ""})
    script = "for n in $(seq 200); do true >locked/$n; done 2>/dev/null; true"
    on_small_disk(site, log, "8k").sh(script, *log.required, *MIXED)
    records = parse((site.root / "copy").read_text())
    assert story(records)[-3:] == ["stop done", "remove requested", "remove done"]
    assert [each["count"] for each in records if each["event"] == "dropped"] == [200]


def test_a_full_disk_stops_a_required_action_and_leaves_no_half_line(site, log):
    host = on_small_disk(site, log, "4k", f"printf '%4090s\\n' '' >{log.path}")
    done = host.sh("echo ran", *log.required, status=125)
    assert "No space left" in done.stderr and not done.stdout and site.jails() == []
    assert (site.root / "copy").stat().st_size == 4091


def test_a_required_log_that_is_gone_stops_all_but_a_stop(site, log):
    site("create", *log.required, "j")
    site("exec", "j", "--", "touch", "made")
    site("snapshot", "j", "first")
    site("create", *log.required, "-C", site.code, "other")
    site("exec", "other", "--", "touch", "applied")
    site("apply", "other")
    session = site("session", "open", "j").stdout.strip()
    log.take_away()
    refused = [
        ("exec", "j", "--", "touch", "late"),
        ("session", "exec", session, "touch late"),
        ("cp", "j:made", site.root / "out"),
        ("update", "j", "--timeout", "1m"),
        ("snapshot", "j", "second"),
        ("reset", "j"),
        ("fork", "j", "child"),
        ("diff", "j"),
        ("apply", "j"),
        ("apply", "--dry-run", "j"),
        ("undo",),
        ("rm", "--force", "j"),
        ("create", *log.required, "new"),
    ]
    for args in refused:
        done = site(*args, status=None)
        assert done.returncode and "cannot write the audit log" in done.stderr, args
    site("stop", "j")
    assert "cannot write the audit log" in site("start", "j", status=1).stderr
    log.put_back()
    assert sorted(site.jails()) == ["j", "other"] and site.changes("j") == {"made": "A"}
    assert os.listdir(site.code) == ["applied"] and not (site.root / "out").exists()
    assert "second" not in site("snapshots", "j").stdout
    assert log.one("dropped", cause="unwritable")["count"] >= len(refused)


def test_a_log_that_is_not_required_stops_nothing(site, log):
    log.take_away()
    done = site.sh("echo ran", *log.flags)
    assert done.stdout == "ran\n" and "cannot write the audit log" in done.stderr


def test_required_needs_a_destination(site):
    assert "goes nowhere" in site("create", "--log-required", "j", status=1).stderr


def test_a_log_in_the_jails_reach_is_refused(site, log):
    shared = site.root / "shared"
    shared.mkdir()
    (shared / "link").symlink_to(log.directory)
    site.write({"linked": ""}, log.directory)
    os.link(log.directory / "linked", shared / "alias")
    os.mkfifo(log.directory / "fifo")
    cases = {
        site.code / "audit.log": "codebase",
        site.state / "homes/audit.log": "state directory",
        shared / "audit.log": "writable mount",
        shared / "link/audit.log": "writable mount",
        log.directory / "linked": "hard link",
        log.directory / "fifo": "regular file",
    }
    for path, word in cases.items():
        flags = ("--log-file", path, "--mount-rw", f"{shared}:/shared")
        assert word in site("create", *flags, "j", status=1).stderr
    assert site.jails() == [] and not log.path.exists()


def test_no_other_jail_can_reach_it_either(site, log):
    mount = ("--mount-rw", f"{log.directory}:/logs")
    site("create", *mount, "earlier")
    assert "earlier" in site("create", *log.flags, "j", status=1).stderr
    site("rm", "earlier")
    site("create", *log.flags, "j")
    assert "writable mount" in site("update", "j", *mount, status=1).stderr
    site("rm", "j")
    assert "of another jail" in site("create", *mount, "later", status=1).stderr


def test_a_rotated_log_keeps_its_claim_while_a_jail_would_make_it_again(site, log):
    mount = ("--mount-rw", f"{log.directory}:/logs")
    site("create", *log.flags, "j")
    log.path.unlink()
    assert "of another jail" in site("create", *mount, "other", status=1).stderr
    site("rm", "j")
    log.path.unlink()
    site("create", *mount, "other")


def test_an_apply_cannot_replace_another_jails_log(site, log):
    (site.code / "link").symlink_to(log.directory)
    site.write({"elsewhere/": ""}, site.root)
    through_link = ("--log-file", site.code / "link/audit.log")
    site("create", *through_link, "-C", site.root / "elsewhere", "j")
    site("create", "-C", log.directory, "around")
    site("exec", "around", "--", "sh", "-c", "echo forged >audit.log; touch harmless")
    assert "is an audit log" in site("apply", "around", status=1).stderr
    site("apply", "around", "harmless")
    assert story(log.records()) == ["create done"] and (log.directory / "harmless").exists()
    site("create", "on-the-way")
    site("exec", "on-the-way", "--", "sh", "-c", "rm link; touch link")
    assert "leads to one" in site("apply", "on-the-way", status=1).stderr


def test_the_log_cannot_be_turned_off(site, log):
    site.write({"only.ini": f"[log]\nfile = {log.path}\nrequired = yes\n"}, site.root)
    only = ("--only-config", site.root / "only.ini")
    other = ("--log-file", site.root / "other")
    assert "could widen" in site("create", *only, *other, "j", status=None).stderr
    site("create", "plain")
    assert "audit log" in site("exec", *only, "plain", "--", "true", status=125).stderr
    site("create", *only, "j")
    assert site("update", "j", *other, status=None).returncode
    site("update", "j", "--net", "none")
    site("exec", "j", "--", "true")
    assert log.one("command") and not (site.root / "other").exists()


@pytest.mark.parametrize("mode", ["create", "nocreate", "copytruncate"])
def test_logrotate_needs_no_signal(site, log, mode):
    site.env["PATH"] += ":/usr/sbin"
    need(site, "logrotate")
    log.directory.chmod(0o700)
    site.write({"rotate.conf": f"{log.path} {{\nrotate 2\n{mode}\n}}\n"}, site.root)
    site.write({"locked/": ""})
    site("create", *log.required, *MIXED, "j")
    site("exec", "j", "--", "mkdir", "locked/before", status=1)
    site.host("logrotate", "-f", "-s", site.root / "rotate.state", site.root / "rotate.conf")
    site("exec", "j", "--", "mkdir", "locked/after", status=1)
    older = parse(log.path.with_name("audit.log.1").read_text())
    assert story(older)[-3:] == story(log.records()) == ["command", "write refused", "exit"]


def test_doctor_tries_the_log(site, log):
    def verdict(ini, status):
        done = site("doctor", "--json", *config_flags(site, f"[log]\n{ini}"), status=status)
        (check,) = (each for each in json.loads(done.stdout) if each["check"] == "log")
        return f"{check['result']}: {check['detail']}"

    assert verdict(f"file = {log.path}", 0).startswith("ok")
    assert not log.path.exists()
    assert re.match("fail: .*No such file", verdict(f"file = {log.path}/a\nrequired = yes", 1))
    assert re.match("fail: .*codebase", verdict("file = a.log\n[jail]\ncodebase = .", 1))


def own_dev(site):
    """Shell text that replaces /dev, so that /dev/log is never the machine's."""
    return f"""mkdir -p {site.root}/dev/pts; cd {site.root}/dev
        for name in null zero full random urandom tty ptmx; do
            touch $name; mount --bind /dev/$name $name
        done
        mount --rbind /dev/pts pts; mount --rbind {site.root}/dev /dev; cd {site.code}"""


def test_syslog_gets_the_same_records(site, log):
    need(site, "busybox")
    host = Imitation(site, own_dev(site))
    done = host.sh("echo ran", "--log-syslog", "--log-required", status=125)
    assert "syslog" in done.stderr and not done.stdout
    messages = site.root / "messages"
    prefix = Imitation(site, f"{own_dev(site)}\nmount -t tmpfs run /run").prefix
    daemon = subprocess.Popen([*prefix, "busybox", "syslogd", "-n", "-O", messages])
    try:
        wait_for(lambda: messages.exists() and "started" in messages.read_text())
        host.sh("true", "--log-syslog", *log.required)
        wait_for(lambda: messages.read_text().count('"remove"') == 2)
        shown = host.sh("true", "--log-syslog", "--mount-ro", "/dev/log:/log", status=125)
    finally:
        daemon.kill()
        daemon.wait()
    lines = re.findall(r"authpriv\.info stockade: (.*)", messages.read_text())
    assert lines == log.path.read_text().splitlines()
    assert "forge" in shown.stderr
