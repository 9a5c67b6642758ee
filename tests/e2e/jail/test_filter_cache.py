"""Compiled seccomp filters are kept in the state directory. None is ever taken for another."""

import os
import shutil

import pytest
from support import config_flags

CALLS = ["getppid", "add_key", "mount", "socket 40 1", "setns -1"]
BY_DEFAULT = ["ok", "ENOSYS", "EPERM", "EAFNOSUPPORT", "EPERM"]


def results(site, *flags):
    script = "; ".join(f"/probe/probe call {call}" for call in CALLS)
    return site.sh(script, *site.with_probe, *flags).stdout.split()


def cached(site):
    return sorted(site.state.glob("filters/*"))


def test_a_second_start_compiles_nothing(site):
    assert results(site) == BY_DEFAULT
    for file in cached(site):
        os.utime(file, (1, 1))
    assert results(site) == BY_DEFAULT
    assert {file.stat().st_mtime for file in cached(site)} == {1}


def test_jails_with_other_rules_do_not_share_a_filter(site):
    for _ in range(2):
        wider = results(site, *config_flags(site, "[seccomp]\nallow = mount\n"))
        assert wider[2] != "EPERM"
        assert results(site) == BY_DEFAULT
        narrower = results(site, *config_flags(site, "[seccomp]\ndeny = getppid\n"))
        assert narrower == ["EPERM", *BY_DEFAULT[1:]]


def allow_everything(file):
    """Turns each `ret ERRNO` instruction of the program into `ret ALLOW`."""
    data = file.read_bytes()
    for errno in range(256):
        data = data.replace(
            bytes([6, 0, 0, 0, errno, 0, 5, 0]), bytes([6, 0, 0, 0, 0, 0, 255, 127])
        )
    file.write_bytes(data)


DAMAGE = {
    "changed": allow_everything,
    "cut": lambda file: os.truncate(file, file.stat().st_size - 8),
    "empty": lambda file: os.truncate(file, 0),
    "fifo": lambda file: (file.unlink(), os.mkfifo(file)),
    "directory": lambda file: (file.unlink(), file.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_not_used(site, damage):
    results(site)
    assert cached(site)
    for file in cached(site):
        DAMAGE[damage](file)
    assert results(site) == BY_DEFAULT


def test_a_file_under_the_name_of_another_is_not_used(site):
    results(site)
    files = cached(site)
    assert len(files) > 1
    smallest = min((file.read_bytes() for file in files), key=len)
    for file in files:
        file.write_bytes(smallest)
    assert results(site) == BY_DEFAULT


def test_a_start_needs_no_cache(site):
    results(site)
    (site.state / "filters").rename(site.state / "moved")
    (site.state / "filters").touch()
    assert results(site) == BY_DEFAULT


def test_a_running_keeper_follows_the_state_directory_and_not_its_path(site):
    site("create", "j")
    site("start", "j")
    moved = site.state.rename(site.root / "moved")
    try:
        site("exec", "j", "true", env={"STOCKADE_HOME": str(moved)})
        assert not site.state.exists()
    finally:
        shutil.rmtree(site.state, ignore_errors=True)
        moved.rename(site.state)


def test_no_mount_shows_a_jail_the_cache(site):
    results(site)
    done = site.sh("true", "--mount-rw", f"{site.state}/filters:/cache", status=125)
    assert "which no jail may see" in done.stderr
    script = "test -d /around/state && ! ls /around/state/filters && ! mkdir /around/state/filters"
    site.sh(script, "--mount-rw", f"{site.root}:/around")
