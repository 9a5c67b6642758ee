"""What the audit log holds of a jail's life, its commands and their refused syscalls."""

import os
import re
import signal
from pathlib import Path

import auditing
import pytest
from auditing import CLI, MIXED, story
from harness import read_proc, wait_for
from serving import family
from support import LISTENING, Imitation, config_flags

log = auditing.log


def process_of(site, name):
    keeper = site.json("status", "j")["keeper_pid"]
    return next(p for p in family(keeper) if read_proc(p, "comm").strip() == name)


def test_a_run_is_told_from_its_creation_to_its_removal(site, log):
    site.sh("exit 3", *log.flags, status=3)
    records = log.records()
    assert story(records) == [
        *("create done", "start requested", "start done", "command", "exit"),
        *("stop done", "remove requested", "remove done"),
    ]
    create, start, _, command, ended, stop, *_ = records
    assert re.fullmatch("sha256:[0-9a-f]{64}", create["policy"])
    assert start["policy"] == create["policy"]
    assert create["by"] == start["by"] == command["by"] == CLI
    assert (command["program"], command["argc"]) == ("sh", 3)
    assert (ended["number"], ended["status"]) == (command["number"], 3)
    assert stop["reason"] == "run-ended"
    assert len({(each["jail"], each["id"]) for each in records}) == 1
    assert log.path.stat().st_mode & 0o777 == 0o600 and site.jails() == []


def test_every_operation_is_logged_without_the_settings_being_given_again(site, log):
    site.write({"in": "text"}, site.root)
    site("create", *log.flags, "j")
    site("update", "j", "--timeout", "1m")
    site("cp", site.root / "in", "j:made")
    site("cp", "j:made", site.root / "out")
    site("snapshot", "j", "first")
    site("fork", "j", "child")
    site("reset", "j", "first")
    site("diff", "j")
    site("apply", "j")
    site("exec", "child", "--", "true")
    site("stop", "child")
    site("rm", "--force", "j")
    site("undo")
    for event in ("update", "snapshot", "fork", "reset", "apply", "remove", "undo"):
        pair = log.records(event, jail="j", by=CLI)
        assert story(pair) == [f"{event} requested", f"{event} done"]
    update = log.one("update", result="done")
    assert update["settings"] == ["limits.timeout=1m"]
    assert update["policy"] != log.one("create", jail="j")["policy"]
    assert log.one("create", jail="child", parent="j")["policy"] == update["policy"]
    assert log.one("apply", result="done")["paths"] == ["made"]
    assert [each["operation"] for each in log.records("file")] == ["copy-in", "copy-out"]
    assert log.records("read-changes") and log.one("command", jail="child")["program"] == "true"
    assert log.one("stop", jail="child", result="requested")["by"] == CLI
    assert log.one("stop", jail="child", result="done")["reason"] == "requested"


def test_a_failed_operation_is_logged_as_failed(site, log):
    site("create", *log.flags, "j")
    site("reset", "j", "missing", status=1)
    assert story(log.records("reset", label="missing")) == ["reset requested", "reset failed"]


def test_jobs_and_session_commands_have_their_statuses(site, log):
    site("create", *log.flags, "j")
    session = site("session", "open", "j").stdout.strip()
    site("session", "exec", session, "(exit 4)", status=4)
    site("job", "start", "j", "--", "sleep", "1000")
    site("stop", "j")
    exits = {each["number"]: (each["status"], each["ending"]) for each in log.records("exit")}
    commands = {each["kind"]: exits.pop(each["number"]) for each in log.records("command")}
    assert commands["session-command"] == (4, "exit") and not exits
    assert len(log.records("exit", task=re.split(r"\W", session)[-1])) == 2
    assert commands["job"][1] == commands["session"][1] == "stop"


def test_who_cancels_and_attaches_is_logged(site, log):
    site("create", *log.required, "j")
    first, second = (site("job", "start", "j", "--", "sleep", "1000").stdout.strip() for _ in "12")
    site("job", "cancel", first)
    task = log.one("cancel", result="done", by=CLI)["task"]
    assert log.one("exit", task=task)["ending"] == "cancel"
    site("run", "--detach", "--name", "detached", *log.required, "--", "true")
    site("attach", "detached")
    assert log.one("attach", result="done")["by"] == CLI
    log.take_away()
    site("job", "cancel", second)
    assert "cannot write the audit log" in site("attach", "j", status=None).stderr
    log.put_back()


def test_no_secret_is_logged(site, log):
    site("create", *log.flags, "-e", "TOKEN=hunter2", "j")
    site("exec", "j", "-e", "OTHER=hunter2", "--", "echo", "hunter2")
    site("exec", "j", "--", "TOKEN=hunter2", status=127)
    session = site("session", "open", "j").stdout.strip()
    site("session", "exec", session, "TOKEN=hunter2 true")
    site("update", "j", "--proxy", "http://me:hunter2@proxy.example.org", status=None)
    site("update", "j", "--credential-command", "KEY=echo hunter2", status=None)
    site("update", "j", "--allow", "me:hunter2@example.org", status=None)
    site("update", "j", "--credential", "hunter2", status=None)
    assert len(log.records("command")) == len(log.records("update", result="requested")) == 4
    assert "hunter2" not in log.path.read_text()


def test_arguments_are_logged_on_request(site, log):
    flags = config_flags(site, f"[log]\nfile = {log.path}\narguments = yes\n")
    site("run", *flags, "--", "echo", "two words")
    assert log.one("command")["line"] == "echo 'two words'"


def test_a_refused_write_cannot_forge_a_line(site, log):
    site.write({"locked/": ""})
    name = 'locked/\n{"event":"stop"}\x1b[2J\x7f\u202e'
    site("run", *log.flags, *MIXED, "--", "touch", name, status=1)
    assert log.records("write", result="refused")[0]["path"] == name
    assert re.fullmatch(rb"[ -~\n]*", log.path.read_bytes()) and len(log.records("stop")) == 1
    assert story(log.records()).index("write refused") < story(log.records()).index("exit")


def test_a_refused_syscall_is_logged_and_stays_refused(site, log):
    flags = config_flags(site, "[seccomp]\nallow = sethostname\n")
    script = "for call in bpf userfaultfd sethostname; do /probe/probe call $call; done"
    done = site.sh(script, *log.flags, *flags, *site.with_probe)
    assert done.stdout.split()[:2] == ["EPERM", "EPERM"]
    assert [each["syscall"] for each in log.records("syscall")] == ["bpf", "userfaultfd"]


def test_a_killed_broker_lets_no_refused_syscall_through(site, log):
    """The broker waits for the stopped logger in the middle of one, and the keeper answers it."""
    site("create", *log.flags, *site.with_probe, "j")
    site("exec", "j", "--", "/probe/probe", "call", "bpf")
    logger, broker = process_of(site, "stockade-logger"), process_of(site, "stockade-broker")
    if not Path(f"/proc/{broker}/wchan").exists():
        pytest.skip("without CONFIG_KALLSYMS, the kernel does not say where a thread waits")
    os.kill(logger, signal.SIGSTOP)
    # With this flag userfaultfd needs no capability, so the kernel itself would allow it.
    script = "for n in $(seq 400); do /probe/probe call userfaultfd 1; done"
    client = site.start("exec", "j", "--", "sh", "-c", script)

    def is_stuck():
        tasks = Path(f"/proc/{broker}/task").iterdir()
        waits = [(task / "wchan").read_text() for task in tasks]
        return any(re.match("sock_|unix_", function) for function in waits)

    try:
        wait_for(is_stuck)
        os.kill(broker, signal.SIGKILL)
    finally:
        os.kill(logger, signal.SIGCONT)
    assert client.communicate()[0].split() == ["EPERM"] * 400


def test_without_a_broker_a_syscall_is_refused_unlogged(site, log):
    host = Imitation(site, wrapper=LISTENING)
    done = host.sh("/probe/probe call userfaultfd 1", *log.required, *site.with_probe)
    assert done.stdout == "EPERM\n" and "EXDEV" in done.stderr
    assert log.one("exit") and not log.records("syscall")


@pytest.mark.root
def test_roots_jail_is_logged_to_a_file_that_its_user_cannot_open(site, log):
    site.write({"locked/": ""})
    script = "mkdir locked/made; /probe/probe call userfaultfd 1"
    done = site.sh(script, "--user", "1234:1234", *log.required, *MIXED, *site.with_probe)
    assert done.stdout == "EPERM\n" and log.one("syscall") and log.one("write")
    assert log.one("command")["by"] == {"via": "cli", "uid": 0}
    assert (log.path.stat().st_uid, log.path.stat().st_mode & 0o777) == (0, 0o600)


def test_a_killed_keeper_is_noticed_once(site, log):
    site("create", *log.flags, "j")
    site("start", "j")
    os.kill(site.json("status", "j")["keeper_pid"], signal.SIGKILL)
    site("start", "j")
    site("rm", "j")
    assert [each["reason"] for each in log.records("stop")] == ["killed", "requested"]


def test_a_stop_between_two_keepers_is_logged_as_done(site, log):
    site("create", *log.flags, "j")
    site("start", "j")
    site("snapshot", "j", "first")
    site("stop", "j")
    reasons = [each["reason"] for each in log.records("stop", result="done")]
    assert reasons == ["restart", "requested"]


def test_a_jail_does_not_outlive_its_logger(site, log):
    site("create", *log.flags, "j")
    site("start", "j")
    os.kill(process_of(site, "stockade-logger"), signal.SIGKILL)
    assert log.one("stop")["reason"] == "logger-killed"


def test_expiry_is_logged_whether_the_jail_runs_or_not(site, log):
    site("create", *log.flags, "--expires", "1s", "stopped")
    site("create", *log.flags, "running")
    site("start", "running")
    site("update", "running", "--expires", "1s")
    assert log.one("remove", jail="running", result="done")["reason"] == "expired"
    assert log.one("stop")["reason"] == "expired"
    site("prune")
    assert log.one("remove", jail="stopped", result="done")["reason"] == "expired"


def test_a_flood_is_counted_and_pushes_out_nothing_else(site, log):
    site.write({"locked/": ""})
    script = "for n in $(seq 3000); do true >locked/$n; done 2>/dev/null; /probe/probe call bpf"
    site.sh(script, *log.flags, *MIXED, *site.with_probe)
    dropped = sum(each["count"] for each in log.records("dropped", cause="rate", of="write"))
    assert dropped and dropped + len(log.records("write")) == 3000
    assert log.one("syscall") and log.one("exit") and log.one("remove", result="done")


def test_a_command_that_asks_for_too_much_is_logged(site, log):
    ini = site.root / "web.ini"
    ini.write_text(f"[env]\nset = KEY=a\n[limits]\ntimeout = 1m\n[log]\nfile = {log.path}\n")
    site("create", "--only-config", ini, "j")
    attempts = {"variable": ("-e", "KEY=hunter2"), "root": ("--root",), "limit": ("--timeout=1h",)}
    for reason, flags in attempts.items():
        site("exec", *flags, "j", "--", "true", status=125)
        assert log.one("command", result="refused", reason=reason)["by"] == CLI
    assert "hunter2" not in log.path.read_text()


def test_a_kill_of_processes_left_running_is_logged(site, log):
    site("create", *log.flags, "--disk=1M", "j")
    site("start", "j")
    daemon = "until [ -e /tmp/go ]; do sleep 0.05; done; head -c 2M /dev/zero >big; sleep 60"
    site("exec", "j", "--", "sh", "-c", f"({daemon}) >/dev/null 2>&1 &")
    site("exec", "j", "--", "touch", "/tmp/go", status=None)
    assert wait_for(lambda: log.records("kill", limit="disk"))
