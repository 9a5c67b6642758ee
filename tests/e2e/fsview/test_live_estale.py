"""A name gives ESTALE while a process holds the evicted directory that it leads to."""

import pytest
from holding import CANARY, WATCHING, Jail, move
from support import exchange

# Kernels differ in whether the parent can still be listed.
pytestmark = pytest.mark.also_vm


@pytest.fixture(params=WATCHING)
def jail(site, request):
    made = Jail(site, request.param)
    yield made
    made.release()


@pytest.mark.parametrize("new", ["other", "e/other"])
def test_an_evicted_subdirectory_does_not_make_a_stale_directory_look_empty(jail, new):
    """`e` gives ESTALE for as long as a process holds the evicted one, and then shows again."""
    jail.start({"d/e/b": "open", f".ssh/{new}": "open"})
    jail.site("exec", "j", "--", "touch", "d/mine")
    holder = jail.hold("send d/e", "send d")
    exchange(jail.site.code / "d", jail.site.code / ".ssh")
    jail.site.write({".ssh/e/b": CANARY})
    assert jail.leaks() == []
    holder("drop")
    assert CANARY not in str(holder("look"))
    assert jail.workspace() == {"d/mine": "", f"d/{new}": "open"}


def test_an_evicted_subdirectory_does_not_hide_a_move_whose_event_was_lost(site):
    jail = Jail(site, "inotify")
    jail.start({"d/e/b": "open", ".ssh/e/other": "open"})
    site("exec", "j", "--", "touch", "d/mine")
    inner, outer = jail.hold("cd d/e"), jail.hold("cd d")
    with jail.losing_events():
        exchange(site.code / "d", site.code / ".ssh")
        site.write({".ssh/e/b": CANARY})
    assert jail.leaks() == []
    inner.end()
    assert CANARY not in str(outer("look"))
    jail.release()


def test_a_directory_evicted_under_another_name_does_not_hide_a_stale_parent(jail):
    jail.start({"d/": "", "x/b": "open"})
    jail.site("exec", "j", "--", "touch", "d/mine")
    holder = jail.hold("send x", "send d")
    move(jail.site, "x", "../outside")
    assert jail.workspace() == {"d/mine": ""}
    move(jail.site, "d", ".ssh")
    move(jail.site, "../outside", ".ssh/e")
    jail.site.write({".ssh/e/b": CANARY})
    assert jail.leaks() == []
    holder("drop")
    assert CANARY not in str(holder("look"))


@pytest.mark.parametrize("path", ["e", "f/e"])
def test_a_directory_evicted_earlier_does_not_hide_a_stale_parent(jail, path):
    """Both the old `d` and the new one have the name that gives ESTALE, and no other."""
    site = jail.site
    jail.start({f"d/{path}/": "", "x/b": "open", f".ssh/{path}/other": "open"})
    site("exec", "j", "--", "touch", "d/mine")
    holder = jail.hold("send x", "send d")
    move(site, "x", "../outside")
    assert jail.workspace() == {"d/mine": ""}
    move(site, "../outside", f"d/{path}")
    exchange(site.code / "d", site.code / ".ssh")
    site.write({f".ssh/{path}/b": CANARY})
    assert jail.leaks() == []
    holder("drop")
    assert CANARY not in str(holder("look"))
    assert jail.workspace() == {"d/mine": "", f"d/{path}/other": "open"}


def test_a_name_that_gives_estale_costs_no_process_in_a_sound_directory(jail):
    """Nothing proves p current: it has a mask, and its only entry cannot be looked up."""
    site = jail.site
    jail.start({"p/.env": CANARY, "x/b": "open"})
    site("exec", "j", "--", "touch", "p/mine")
    inside, evicted = jail.hold("cd p"), jail.hold("cd x")
    move(site, "x", "../outside")
    assert jail.workspace() == {"p/mine": ""}
    move(site, "../outside", "p/e")
    assert jail.leaks() == []
    if "reading directory" in site("exec", "j", "--", "ls", "p", status=None).stderr:
        pytest.skip("this kernel's getdents gives ESTALE too, so p has to count as stale")
    assert inside("look") == {"./mine": ""} and evicted.end() == ""
    assert jail.workspace() == {"p/mine": "", "p/e/b": "open"}


def test_an_evicted_directory_of_a_snapshot_costs_no_process_in_its_sound_parent(jail):
    site = jail.site
    jail.start({"p/e/a": "open"})
    site("exec", "j", "--", "touch", "p/e/mine")
    site("snapshot", "j", "s")
    inside = jail.hold("cd p", "write p/mine")
    jail.hold("cd p/e")
    move(site, "p/e", "../outside")
    assert jail.leaks() == []
    if "reading directory" in site("exec", "j", "--", "ls", "p", status=None).stderr:
        pytest.skip("this kernel's getdents gives ESTALE too, so p has to count as stale")
    assert inside("look") == {"./mine": "mine"}


def test_an_evicted_directory_of_a_snapshot_does_not_hide_a_stale_parent(jail):
    site = jail.site
    jail.start({"d/e/b": "open", ".ssh/e/other": "open"})
    site("exec", "j", "--", "touch", "d/e/mine")
    site("snapshot", "j", "s")
    holder = jail.hold("write d/mine", "send d/e", "cd d")
    exchange(site.code / "d", site.code / ".ssh")
    site.write({".ssh/e/b": CANARY})
    assert jail.leaks() == []
    holder("drop")
    assert CANARY not in str(holder("look"))
