"""`update` reaches all that depends on a setting, in a jail that is running."""

import os
import re
from pathlib import Path

import pytest
from harness import child_named
from support import finish, without_cgroups

MIB = 1 << 20


def shm_size(site):
    blocks, size = site("exec", "j", "stat", "-fc", "%b %S", "/dev/shm").stdout.split()
    return int(blocks) * int(size)


def broker_file_size_limit(site):
    site("exec", "j", "touch", "new.c")
    keeper = site.json("status", "j")["keeper_pid"]
    broker = child_named(keeper, "stockade-broker")
    return re.search(r"Max file size +(\S+)", Path(f"/proc/{broker}/limits").read_text())[1]


def test_disk_reaches_the_broker(site):
    site("create", "--read", "**", "--write", "*.c", "--disk", "1M", "j")
    assert broker_file_size_limit(site) == str(MIB)
    for amount, expected in (("8M", 8 * MIB), ("2M", 2 * MIB), ("none", "unlimited")):
        site("update", "j", "--disk", amount)
        assert broker_file_size_limit(site) == str(expected)


def test_a_raised_disk_limit_lets_the_broker_copy_up_a_larger_file(site):
    site.write({"large.c": bytes(2 * MIB)})
    site("create", "--read", "**", "--write", "*.c", "--disk", "1M", "j")
    site("exec", "j", "touch", "new.c")
    site("update", "j", "--disk", "64M")
    site("exec", "j", "sh", "-c", "echo more >> large.c")
    assert site.changes("j")["large.c"] == "M"


@pytest.mark.parametrize("caller", ["as user", pytest.param("as root", marks=pytest.mark.root)])
def test_memory_reaches_dev_shm(site, caller):
    site("create", "j")
    unlimited = shm_size(site)
    for amount in (64, 256, 32):
        site("update", "j", "--memory", f"{amount}M")
        assert shm_size(site) == amount * MIB
    site("update", "j", "--memory", "none")
    assert shm_size(site) == unlimited


def test_memory_can_be_lowered_below_what_dev_shm_holds(site):
    site = without_cgroups(site)
    site("create", "j")
    site("exec", "j", "sh", "-c", "head -c 8M /dev/zero > /dev/shm/file")
    site("update", "j", "--memory", "4M")
    site("update", "j", "--memory", "64M")
    assert shm_size(site) == 64 * MIB


def test_memory_leaves_a_mount_at_dev_shm_alone(site):
    site.write({"shm/": ""}, under=site.root)
    site("create", "--mount-rw", f"{site.root}/shm:/dev/shm", "j")
    before = shm_size(site)
    site("update", "j", "--memory", "64M")
    assert shm_size(site) == before


@pytest.mark.parametrize("own", [(), ("--timeout", "1h")])
def test_a_lowered_timeout_ends_a_running_command(site, own):
    site("create", "j")
    with site.start("exec", *own, "j", "sh", "-c", "echo; sleep 600") as client:
        assert client.stdout.readline()
        site("update", "j", "--timeout", "10ms")
        assert finish(client).returncode == 124


def test_a_limit_that_cannot_reach_running_processes_says_so(site):
    if os.geteuid() == 0:
        pytest.skip("root's processes are counted by the watchdog")
    site = without_cgroups(site)
    site("create", "--pids", "50", "--disk", "1M", "j")
    site("start", "j")
    assert "running" not in site("update", "j", "--pids", "60", "--disk", "2M").stderr
    site("job", "start", "j", "--", "sleep", "600")
    said = site("update", "j", "--pids", "20", "--disk", "4M").stderr
    assert "keep their old pids limit" in said and "one file larger than 2M" in said


@pytest.mark.parametrize("running", [True, False])
def test_a_disk_limit_below_the_usage_is_warned_of(site, running):
    site("create", "j")
    site("exec", "j", "sh", "-c", "mkdir d; head -c 4M /dev/urandom >d/f; chmod 0 d")
    if not running:
        site("stop", "j")
    assert site("update", "j", "--disk", "8M").stderr == ""
    said = site("update", "j", "--disk", "1M").stderr
    assert "over its new disk limit of 1M" in said and "writes more" in said
    assert site("update", "j", "--label", "a=b").stderr == ""
    assert site("update", "j", "--disk", "none").stderr == ""


@pytest.mark.parametrize("at_first", ["none", "64M"])
def test_a_new_disk_limit_spares_what_writes_nothing_more(site, at_first):
    site("create", "--disk", at_first, "j")
    site("exec", "j", "touch", "small")
    site("update", "j", "--disk", "none")
    script = "head -c 4M /dev/urandom >f; echo; cat"
    with site.start("exec", "j", "sh", "-c", script) as client:
        assert client.stdout.readline()
        site("update", "j", "--disk", "1M")
        site("status", "j")
        assert finish(client).returncode == 0
    assert "disk limit" in site("exec", "j", "cp", "f", "g", status=153).stderr
