"""The host moves, swaps and removes directories while jailed processes hold names in them."""

import shutil
from pathlib import Path

import pytest
from harness import wait_for
from holding import CANARY, WATCHING, Jail, move
from support import exchange


@pytest.fixture(params=WATCHING)
def jail(site, request):
    made = Jail(site, request.param)
    yield made
    made.release()


def inotify_watches(site):
    fdinfo = Path(f"/proc/{site.json('status', 'j')['keeper_pid']}/fdinfo")
    lines = site.host("grep", "-rhs", "^inotify", fdinfo, status=None).stdout
    return set(lines.splitlines())


HOLDS = ["cd d", "cd d/e", "open d/a", "map d/a", "list d", "watch d", "send d/e"]


@pytest.mark.parametrize("hold", HOLDS)
@pytest.mark.parametrize("place", ["f", ".ssh", "../outside"])
def test_a_held_directory_that_the_host_moves_shows_no_hidden_file(jail, place, hold):
    site = jail.site
    jail.start({"d/a": "open", "d/.env": CANARY, "d/e/b": "open"})
    jail.hold(hold)
    move(site, "d", place)
    late = ".env" if place == "f" else "late"
    site.write({f"{place}/e/{late}": CANARY})
    if place == ".ssh":
        site.write({".ssh/a": CANARY})
    assert jail.leaks() == []
    assert jail.workspace() == ({"f/a": "open", "f/e/b": "open"} if place == "f" else {})
    assert site.changes("j") == {}


@pytest.mark.also_vm
def test_a_job_outlives_the_move_of_its_directory(site):
    site.write({"app/a": "open", "app/.env": CANARY})
    site("create", "j")
    site("job", "start", "-w", "app", "j", "--", "sleep", "600")
    site("exec", "j", "--", "test", "!", "-e", "app/.env")
    move(site, "app", "web")
    script = "cat app/.env web/.env /proc/*/cwd/.env web/a; ls"
    assert site("exec", "j", "--", "sh", "-c", script).stdout == "openweb\n"
    assert [job["state"] for job in site.json("job", "ls", "j")] == ["running"]


def test_a_process_that_has_written_in_a_moved_directory_is_killed_and_told_why(jail):
    site = jail.site
    jail.start({"d/a": "open", "e/a": "open"})
    inside, elsewhere = jail.hold("cd d", "write d/mine"), jail.hold("cd e")
    move(site, "d", "../outside")
    site.write({"../outside/late": CANARY})
    assert jail.leaks() == []
    assert inside("look") is None and elsewhere("look") == {"./a": "open"}
    reason = "it was using the directory d, which the host has moved"
    assert reason in inside.end() and reason in site("log", "j").stdout
    assert jail.workspace() == {"d/mine": "mine", "e/a": "open"}


def test_a_kill_is_announced_once(jail):
    site = jail.site
    jail.start({"d/e/a": "open", "d/f/a": "open", "g/a": "open"})
    holder = jail.hold("open d/e/a", "cd d/f", "open g/a", "write d/f/mine", "write g/mine")
    move(site, "d", "../outside")
    move(site, "g", "../outside/g")
    site.write({f"../outside/{path}/late": CANARY for path in ("e", "f", "g")})
    assert jail.leaks() == []
    assert holder.end().count("killed process") == 1
    assert site("log", "j").stdout.count("killed process") == 1


@pytest.mark.parametrize("hold", ["cd d", "cd d/e", "open d/e/a", "list d", "send d"])
def test_a_held_directory_that_the_host_makes_again_gets_a_notice(jail, hold):
    site = jail.site
    jail.start({"d/e/a": "old"})
    holder = jail.hold(hold)
    shutil.rmtree(site.code / "d")
    assert site("exec", "j", "--", "true").stderr == ""
    site.write({"d/e/a": "new"})
    (notice,) = site("exec", "j", "--", "true").stderr.splitlines()
    assert "the directory d looks empty" in notice
    assert ("(python3)" in notice) == (hold != "send d")
    site("exec", "j", "--", "true")
    assert holder.end().count("looks empty") == 1
    assert site("log", "j").stdout.count("looks empty") == 1
    done = site("exec", "j", "--", "cat", "d/e/a")
    assert (done.stdout, done.stderr) == ("new", "")


def test_a_running_process_sees_a_directory_made_again_after_the_old_one_was_released(jail):
    site = jail.site
    jail.start({"d/a": "old"})
    holder = jail.hold("cd d")
    shutil.rmtree(site.code / "d")
    assert jail.workspace() == {}
    holder("cd", ".")
    with jail.keeper_paused():
        site.write({"d/a": "new"})
    wait_for(lambda: holder("look") == {"./d/a": "new"})


def test_a_file_goes_with_its_directory_though_its_holder_cannot_be_found(jail):
    jail.start({"d/a": "old"})
    holder = jail.hold("send d/a")
    with jail.keeper_paused():
        shutil.rmtree(jail.site.code / "d")
    assert jail.workspace() == {}
    assert jail.site.changes("j") == {}
    assert holder.end() == ""


@pytest.mark.parametrize("layer", ["upper", "snapshot"])
@pytest.mark.parametrize("masked", ["d/e/f/.env", "d/e/t.csv"])
def test_the_mask_beneath_a_removed_directory_costs_no_process(jail, masked, layer):
    """The held directory keeps its old mask, in which `e` can still be looked up."""
    site = jail.site
    jail.start({masked: CANARY}, "--view=*.csv")
    site("exec", "j", "--", "touch", "d/e/mine")
    if layer == "snapshot":
        site("snapshot", "j", "s")
    holder = jail.hold("cd d")
    shutil.rmtree(site.code / "d")
    for _ in range(2):
        assert site("exec", "j", "--", "true").stderr == ""
    assert holder("look")["./e/mine"] == "" and holder.end() == ""
    assert jail.workspace() == {"d/e/mine": ""}


@pytest.mark.parametrize("place", [".ssh/a", ".ssh/deep/a", "secrets/a"])
def test_a_held_file_that_moves_into_a_hidden_directory_is_not_read(jail, place):
    jail.start({"a": "open", ".ssh/deep/": "", "secrets/": ""}, "--none=secrets")
    jail.hold("open a")
    move(jail.site, "a", place)
    jail.site.write({place: CANARY})
    assert jail.leaks() == []


def test_the_jail_stops_when_the_holder_cannot_be_found(jail):
    site = jail.site
    jail.start({"d/a": "open"})
    holder = jail.hold("send d", "write d/mine")
    move(site, "d", "../outside")
    site.write({"../outside/late": CANARY})
    assert jail.leaks() == []
    assert "the jail was stopped: the host has moved the directory d," in holder.end()
    assert jail.workspace() == {"d/mine": "mine"}


@pytest.mark.parametrize("hold", ["cd d", "list d", "send d"])
def test_an_empty_directory_that_has_left_is_not_forgotten(jail, hold):
    jail.start({"d/": ""})
    jail.hold("write d/mine", hold)
    move(jail.site, "d", "../outside")
    for _ in range(2):
        assert jail.workspace() == {"d/mine": "mine"}
    jail.site.write({"../outside/late": CANARY})
    assert jail.leaks() == []


def test_a_running_process_loses_sight_of_an_empty_directory_that_has_left(jail):
    jail.start({"d/": ""})
    holder = jail.hold("cd d")
    move(jail.site, "d", "../outside")
    jail.look()
    jail.site.write({"../outside/late": CANARY})
    wait_for(lambda: not holder("look"))


def test_a_watch_on_a_directory_of_a_snapshot_does_not_keep_the_old_one(jail):
    site = jail.site
    jail.start({"d/": ""})
    site("exec", "j", "--", "sh", "-c", "printf mine >d/mine")
    site("snapshot", "j", "s")
    jail.hold("watch d")
    move(site, "d", "../outside")
    jail.look()
    site.write({"../outside/late": CANARY})
    assert jail.workspace() == {"d/mine": "mine"}


def test_a_watch_beneath_a_removed_directory_does_not_keep_the_old_one(jail):
    site = jail.site
    jail.start({"d/e/": ""})
    site("exec", "j", "--", "sh", "-c", "printf mine >d/e/mine")
    site("snapshot", "j", "s")
    jail.hold("watch d/e", "cd d")
    move(site, "d/e", "../outside")
    (site.code / "d").rmdir()
    jail.look()
    site.write({"../outside/late": CANARY})
    assert jail.leaks() == []


@pytest.mark.parametrize("by", ["a new command", "the holder"])
@pytest.mark.parametrize("files", [{}, {"d/e/a": "open"}], ids=["empty", "filled"])
def test_a_watch_on_a_retired_mask_does_not_keep_the_old_directory(jail, files, by):
    """The keeper is paused, so that it retires the masks of `d` and `e` as one."""
    site = jail.site
    jail.start({"d/e/.env": CANARY, **files})
    holder = jail.hold("watch d/e", "cd d")
    with jail.keeper_paused():
        move(site, "d/e", "../outside")
        (site.code / "d").rmdir()
    assert jail.workspace() == {}
    site.write({"../outside/late": CANARY})
    if by == "the holder":
        wait_for(lambda: not holder("look"))
    assert jail.leaks() == []
    assert site.changes("j") == {}


def test_a_secret_that_comes_back_to_a_held_directory_is_hidden_again(jail):
    site = jail.site
    jail.start({"d/a": "open", "../outside/.env": CANARY})
    jail.hold("cd d")
    # The mask gets its whiteout for another directory, and the held one never has the mask.
    site.write({"d/.env/": ""})
    exchange(site.code / "d", site.root / "outside")
    exchange(site.code / "d", site.root / "outside")
    (site.code / "d/.env").rmdir()
    jail.look()
    move(site, "../outside/.env", "d/.env")
    assert jail.leaks() == []


@pytest.mark.parametrize("hold", ["open a", "send a"])
def test_a_held_file_that_gets_a_hidden_name_is_not_read_by_its_old_one(jail, hold):
    jail.start({"a": "open", "b": "open"})
    holder = jail.hold(hold)
    move(jail.site, "a", ".env")
    jail.site.write({".env": CANARY})
    assert jail.leaks() == []
    assert jail.workspace() == {"b": "open"}
    said = holder.end()
    assert "it had a open, which the rules now hide" in said
    assert ("the jail was stopped" in said) == (hold == "send a")


@pytest.mark.parametrize("place", ["f", ".ssh", "../outside"])
@pytest.mark.parametrize(
    "flags",
    [
        "--preset=read-only --secret=.env --secret=.ssh",
        "--read=d",
        pytest.param("--user=1234:4321", marks=pytest.mark.root),
    ],
)
def test_moves_are_followed_under_other_rules_and_users(jail, flags, place):
    site = jail.site
    site.write({"d/a": "open", "d/.env": CANARY, "d/e/b": "open", "a": "open"})
    if "--user" in flags:
        site.host("chown", "-R", "1234:4321", ".")
    jail.start({}, *flags.split())
    jail.hold("cd d/e")
    jail.hold("open a")
    move(site, "d", place)
    move(site, "a", ".env")
    site.write({".env": CANARY, f"{place}/e/{'.env' if place == 'f' else 'late'}": CANARY})
    assert jail.leaks() == []
    assert jail.workspace() == ({"f/a": "open", "f/e/b": "open"} if place == "f" else {})
    assert site.changes("j") == {}
    log = site("log", "j").stdout
    assert "the jail was stopped" not in log, log


def test_a_stale_directory_costs_no_process_in_the_sound_ones_above_it(jail):
    """Nothing proves p and p/e current: both have a mask, and no other entry."""
    jail.start({"p/e/.env": CANARY, "p/e/x/a": "open"})
    jail.site("exec", "j", "--", "touch", "p/mine")
    holders = jail.hold("cd p"), jail.hold("cd p/e/x")
    (jail.site.root / "new").mkdir()
    exchange(jail.site.code / "p/e/x", jail.site.root / "new")
    assert jail.leaks() == []
    assert holders[0]("look") == {"./mine": ""}


def test_lost_events_cost_no_process_in_a_sound_directory(site):
    """Nothing proves p current: it has a mask, and so has its only entry."""
    jail = Jail(site, "inotify")
    jail.start({"p/e/.env": CANARY, "p/e/a": "open"})
    holder = jail.hold("cd p/e", "write p/mine")
    with jail.losing_events():
        site.write({"p/e/b": "open"})
    assert jail.leaks() == []
    assert holder("look") == {"./a": "open", "./b": "open"} and holder.end() == ""


def test_a_replaced_file_is_renewed_though_its_holder_cannot_be_found(jail):
    jail.start({"d/a": "old", "../new": "new"})
    holder = jail.hold("send d/a")
    move(jail.site, "../new", "d/a")
    assert jail.workspace() == {"d/a": "new"}
    assert jail.site.changes("j") == {}
    assert holder.end() == ""


def test_a_file_that_replaces_a_secret_loses_its_old_name_without_a_command(jail):
    """The mask has the whiteout already, so it does not change."""
    jail.start({"a": "open", ".env": CANARY})
    holder = jail.hold()
    assert holder("look") == {"./a": "open"}
    move(jail.site, "a", ".env")
    jail.site.write({".env": CANARY})
    holder.await_empty()


def test_a_directory_that_the_jail_made_outlives_the_move_of_its_parent(jail):
    jail.start({"d/a": "open"})
    jail.site("exec", "j", "--", "mkdir", "d/made")
    jail.hold("cd d")
    move(jail.site, "d", "../outside")
    assert jail.workspace() == {}
    jail.site("exec", "j", "--", "test", "-d", "d/made")


def test_the_keeper_comes_to_rest_after_a_large_tree_has_moved(site):
    """Each watch that it removes queues an event, and these alone overflow the queue."""
    limits = Path("/proc/sys/fs/inotify")
    count = int((limits / "max_queued_events").read_text()) + 100
    if count > min(20000, int((limits / "max_user_watches").read_text()) // 2):
        pytest.skip("inotify's queue is too long here, or it has too few watches")
    site.write({f"d/{number // 100}/{number}/": "" for number in range(count)})
    site("create", "j")
    site("job", "start", "j", "--", "sleep", "600")
    site("exec", "j", "--", "true")
    move(site, "d", "e")
    for _ in range(3):
        site("exec", "j", "--", "true")
    watches = inotify_watches(site)
    site.write({"e/0/0/.env": CANARY})
    site("exec", "j", "--", "test", "!", "-e", "e/0/0/.env")
    assert len(watches) > count and inotify_watches(site) == watches


def test_a_mount_in_a_moved_directory_stops_the_jail(site):
    site.write({"d/a": "open", "d/e/": "", "../data/a": "data"})
    site("create", "--mount-ro", f"{site.root}/data:/workspace/d/e", "j")
    site("exec", "j", "--", "true")
    site("exec", "j", "--", "true")
    move(site, "d", "../outside")
    site.write({"../outside/late": CANARY})
    cat = ("exec", "j", "--", "cat", "d/late", "d/e/a")
    assert "the host has moved the directory d," in site(*cat, status=125).stderr
    assert site(*cat, status=1).stdout == "data"


@pytest.mark.parametrize(
    "old, new", [("code", "data/code"), ("state", "data/state"), ("data", "code/.ssh")]
)
def test_a_move_that_nests_a_mount_and_what_is_hidden_stops_the_jail(site, old, new):
    site.write({".env": CANARY, "../data/a": CANARY})
    site("create", "--mount-ro", f"{site.root}/data:/data", "j")
    site("exec", "j", "--", "true")
    (site.root / old).rename(site.root / new)
    if old == "state":
        site.state.symlink_to(site.root / new)
    done = site("exec", "j", "--", "grep", "-r", CANARY, "/data", status=125, cwd=site.root)
    assert not done.stdout and f"{site.root / old}" in done.stderr


def test_links_are_followed_in_a_codebase_that_was_moved_whole(jail):
    site = jail.site
    jail.start({"d/a": "open"})
    holder = jail.hold("cd d")
    site.code.rename(site.root / "moved")
    site.code.mkdir()
    (site.root / "moved/.env").symlink_to("d/a")
    holder.await_empty()


def test_a_busy_jail_is_not_mistaken_for_a_stale_one(jail):
    """Its own files come and go in a directory that has nothing else to tell where it leads."""
    site = jail.site
    jail.start({"d/.env": CANARY})
    churn = "cd d; while :; do mkdir s; echo >s/x; mv s/x x; mv s t; mv x y; rm -r t y; done"
    site("job", "start", "j", "--", "sh", "-ec", churn)
    for number in range(40):
        site.write({f"{number}/.env": CANARY})
        site("exec", "j", "--", "true")
    assert [job["state"] for job in site.json("job", "ls", "j")] == ["running"]
