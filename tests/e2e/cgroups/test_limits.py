"""Limits on a host without cgroup v2. test_cgroups.py has those with it."""

import os

import pytest
from support import config_flags, endless_input, enforcers, reported, without_cgroups


@pytest.fixture
def host(site):
    return without_cgroups(site)


def test_each_fallback_is_announced_and_reported(host):
    flags = [
        "--memory=1G",
        "--cpus=0.5",
        "--cpu-weight=50",
        "--pids=64",
        "--disk=1G",
        "--timeout=1h",
    ]
    done, report = reported(host, "true", *flags)
    assert enforcers(report) == {
        "memory": "watchdog",
        "cpus": "affinity",
        "cpu-weight": "nice",
        "pids": "rlimit",
        "disk": "watchdog",
        "timeout": "timer",
    }
    values = [limit["value"] for limit in report["limits"].values()]
    assert values == [1 << 30, 0.5, 50, 64, 1 << 30, 3600]
    assert not any(limit["reached"] for limit in report["limits"].values())
    notices = done.stderr.splitlines()
    assert len(notices) == 4
    for notice, name in zip(notices, enforcers(report)):
        assert f"without cgroup v2, the {name} limit" in notice


def test_a_weight_that_nothing_can_give_says_so(host):
    done, report = reported(host, "true", "--cpu-weight", "500")
    assert enforcers(report) == {"cpu-weight": "nothing"} and "not enforced" in done.stderr


@pytest.mark.parametrize("limit", ["memory=1G", "cpus=1", "cpu-weight=50", "pids=64"])
def test_strict_refuses_a_fallback(host, limit):
    done = host.sh("echo ran", f"--{limit}", "--enforce", "strict", status=125)
    assert done.stdout == ""
    assert f"the {limit.split('=')[0]} limit" in done.stderr and "Delegate=yes" in done.stderr


def test_strict_takes_the_limits_that_need_no_cgroup(host):
    assert host.sh("true", "--disk=1G", "--timeout=1h", "--enforce=strict").stderr == ""


def test_a_named_cgroup_is_never_passed_over(host):
    flags = config_flags(host, "[limits]\ncgroup = /missing\n")
    assert f"{flags[1]}:2" in host.sh("true", *flags, status=125).stderr


@pytest.mark.parametrize(
    "script",
    [
        "/probe/probe memory 100",
        "/probe/probe memory 100 shared",
        "exec 3<&0; for i in 1 2 3 4 5; do /probe/probe memory 20 <&3 & done; wait",
        "head -c 40M /dev/zero >/dev/shm/a; /probe/probe memory 40",
    ],
    ids=["private", "shared", "several processes", "/dev/shm"],
)
def test_the_watchdog_ends_a_command_over_its_memory(host, script):
    with endless_input() as reader:
        done, report = reported(host, script, "--memory", "64M", stdin=reader, status=137)
    assert "ended at the memory limit of 64M" in done.stderr
    assert report["ended_by"] == "memory" and report["limits"]["memory"]["reached"]
    assert report["peak_memory_bytes"] > 64 << 20


def test_reserved_and_forked_memory_is_not_counted_against_a_command(host):
    code = """import mmap, os, time
reserved, held = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE), b"x" * (40 << 20)
os.fork(), os.fork(), time.sleep(0.3)"""
    assert "ended at" not in host("run", "--memory", "128M", "python3", "-IS", "-c", code).stderr


def test_pids_allows_exactly_so_many(host):
    done, report = reported(host, "exec /probe/probe children 50", "--pids", "10", status=1)
    assert done.stdout == "9\n"
    assert report["ended_by"] == "pids" and "pids limit of 10" in done.stderr


def test_a_terminal_that_does_not_fit_names_the_pids_limit(host):
    host("create", "--pids=1", "j")
    done = host("exec", "-t", "j", "--", "true", status=125)
    assert "cannot start the command within the pids limit of 1." in done.stderr
    host("update", "--pids=2", "j")
    host("exec", "-t", "j", "--", "true")


def test_the_fallbacks_for_cpu_cannot_be_shed(host):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two CPUs")
    script = "taskset -p ffffffff $$ >&2; renice -n 0 $$ >&2; nproc; nice"
    count, level = host.sh(script, "--cpus", "0.5", "--cpu-weight", "10").stdout.split()
    assert count == "1" and int(level) >= 10


@pytest.mark.parametrize(
    "script",
    [
        "head -c 5M /dev/zero >big",
        "for d in . /tmp ~; do head -c 400K /dev/zero >$d/part; done; cat",
        "mkdir d; cd d; seq 3000 | xargs touch; cat",
        "exec 3>a 4>b; rm a b; head -c 800K /dev/zero >&3; head -c 800K /dev/zero >&4; cat",
        "mkdir d; exec 3>d/a 4>d/b; chmod 0 d; head -c 800K /dev/zero | tee /dev/fd/3 >&4; cat",
    ],
    ids=["one file", "everywhere", "empty files", "deleted files", "a shut directory"],
)
def test_the_disk_limit_ends_a_command(site, script):
    with endless_input() as reader:
        done, report = reported(site, script, "--disk", "1M", stdin=reader, status=None)
    assert done.returncode in (137, 153) and "ended at the disk limit of 1M" in done.stderr
    assert report["ended_by"] == "disk"


def test_the_codebase_does_not_count_against_the_disk_limit(site):
    site.write({"big": bytes(3 << 20)})
    done, report = reported(site, "wc -c <big | tee size", "--disk", "1M")
    assert done.stderr == "" and not report["limits"]["disk"]["reached"]


def test_a_timeout_is_124_and_keeps_output_and_work(site):
    script = "trap '' TERM; echo >saved; echo early; sleep 600"
    done, report = reported(site, script, "--timeout", "1s", "--name", "j", status=124)
    assert done.stdout == "early\n" and "timed out after 1s" in done.stderr
    assert (report["ended_by"], report["exit_status"], report["jail"]) == ("timeout", 124, "j")
    assert site.changes("j") == {"saved": "A"}


def test_a_commands_own_failure_is_blamed_on_no_limit(host):
    _, report = reported(host, "exit 124", "--timeout=1h", "--memory=1G", "--pids=64", status=124)
    assert report["ended_by"] == "exit"
