"""Nothing proves a directory current that merges the jail's layers with none of the host's.

That must cost no process unless the host has moved the directory away.
"""

import shutil

import pytest
from holding import CANARY, WATCHING, Jail, move


def start_with_two_layers(site, watching):
    """`d` is in a snapshot and in the upper."""
    jail = Jail(site, watching)
    jail.start({"d/e/a": "open", "d/e/.env": CANARY})
    site("exec", "j", "--", "touch", "d/e/old")
    site("snapshot", "j", "s")
    site("exec", "j", "--", "touch", "d/mine")
    return jail


def assert_spared(jail, holder):
    assert jail.leaks() == []
    assert holder("look") is not None
    assert holder.end() == ""


@pytest.mark.parametrize("watching", WATCHING)
def test_a_directory_that_arrives_at_a_held_path_costs_no_process(site, watching):
    jail = start_with_two_layers(site, watching)
    shutil.rmtree(site.code / "d")
    holder = jail.hold("cd d")
    site.write({"../new/a": "open", "../new/.env": CANARY})
    move(site, "../new", "d")
    assert_spared(jail, holder)


def test_a_directory_that_comes_and_goes_at_a_held_path_costs_no_process(site):
    """As when the host checks out a branch that has it, and then one that does not."""
    jail = start_with_two_layers(site, "inotify")
    shutil.rmtree(site.code / "d")
    holder = jail.hold("cd d")
    site.write({"d/a": "open"})
    assert jail.leaks() == []
    shutil.rmtree(site.code / "d")
    assert_spared(jail, holder)


@pytest.mark.parametrize("files", [{}, {"d/e/a": "open"}], ids=["deleted", "made again"])
def test_a_process_may_enter_a_directory_before_the_keeper_learns_of_its_deletion(site, files):
    jail = start_with_two_layers(site, "inotify")
    holder = jail.hold()
    with jail.keeper_paused():
        shutil.rmtree(site.code / "d")
        site.write(files)
        assert holder("cd", "d/e") == {}
    assert_spared(jail, holder)


def test_a_directory_that_comes_and_goes_above_a_mount_does_not_stop_the_jail(site):
    jail = Jail(site, "inotify")
    jail.start({"a": "open", "../data/a": "data"}, f"--mount-ro={site.root}/data:/workspace/d/e")
    holder = jail.hold()
    site.write({"d/a": "open"})
    assert jail.leaks() == []
    shutil.rmtree(site.code / "d")
    assert_spared(jail, holder)


@pytest.mark.parametrize("watching", WATCHING)
@pytest.mark.parametrize("moved", ["d", "d/e"])
def test_a_moved_directory_that_looks_empty_still_needs_proof(site, watching, moved):
    jail = Jail(site, watching)
    jail.start({"d/e/": ""})
    holder = jail.hold("cd d/e", "write d/e/mine")
    move(site, moved, "../outside")
    assert jail.workspace() == {"d/e/mine": "mine"}
    assert f"it was using the directory {moved}, which the host has moved" in holder.end()
