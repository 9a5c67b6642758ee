"""What a command gets from the start of its jail: see docs/internals/start-sequence.md."""

import os
import resource
import signal
from pathlib import Path

import pytest
from harness import child_named, wait_for
from support import running


def test_a_command_may_use_every_cpu_that_its_caller_may(site):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is one CPU")
    show = "grep Cpus_allowed_list /proc/self/status"
    assert site.sh(show).stdout == site.host("sh", "-c", show).stdout


def test_a_new_jails_directories_have_their_modes(site):
    site.code.chmod(0o750)
    done = site.sh("stat -c %a /tmp ~ /workspace", umask=0o077)
    assert done.stdout.split() == ["1777", "700", "750"]


def test_the_first_command_sees_no_process_but_init(site):
    assert site.sh("echo /proc/[0-9]*").stdout.split() == ["/proc/1", "/proc/2"]


def test_a_heavy_stream_arrives_whole(site):
    script = "seq 1500000"
    assert site.sh(script, text=False).stdout == site.host(*script.split(), text=False).stdout


def test_a_watch_that_is_set_up_in_slices_reaches_every_directory(site):
    directories = [f"top{number % 20}/directory{number}" for number in range(1000)]
    site.write({f"{directory}/": "" for directory in directories})
    report = "echo; while read -r _; do find . -type f | wc -l; done"

    def files_seen():
        print(file=client.stdin, flush=True)
        return int(client.stdout.readline())

    with running(site, report, "--rm") as client:
        # The later ones come once the watch stands, when nothing else would prompt a scan.
        for count, directory in enumerate(directories[::199], 1):
            site.write({f"{directory}/.env": "secret", f"{directory}/shown": ""})
            wait_for(lambda count=count: files_seen() == count)


def test_a_snapshot_does_not_make_a_busy_jail_miss_a_change_to_its_stored_codebase(site):
    site.write({"file": "old\n"})
    stored = ("--codebase", site("codebase", "import", site.code).stdout.strip())
    site("create", *stored, "j")
    site("job", "start", "j", "--", "sleep", "600")
    assert site("exec", "j", "cat", "file").stdout == "old\n"
    site.sh("echo new >file", *stored, "--name", "writer")
    site("apply", "writer")
    site("snapshot", "j", "label")
    assert site("exec", "j", "cat", "file").stdout == "new\n"


def test_a_session_command_fails_at_once_if_the_relay_cannot_be_restarted(site):
    site("create", "--allow", "example.test", "j")
    site("start", "j")
    session = site("session", "open", "j").stdout.strip()
    keeper = site.json("status", "j")["keeper_pid"]
    if Path(f"/proc/{keeper}").stat().st_uid == 0:
        pytest.skip("RLIMIT_NPROC does not hold for root")
    relay = child_named(keeper, "stockade-relay")
    # The first refresh forks too, and this test is about the relay's fork.
    site("session", "exec", session, "true")
    os.kill(relay, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{relay}").exists())

    soft, hard = resource.prlimit(keeper, resource.RLIMIT_NPROC)
    resource.prlimit(keeper, resource.RLIMIT_NPROC, (0, hard))
    assert "relay" in site("session", "exec", session, "true", status=125).stderr
    resource.prlimit(keeper, resource.RLIMIT_NPROC, (soft, hard))
    assert site("session", "exec", session, "echo back").stdout == "back\n"
