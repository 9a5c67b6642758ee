"""Cold starts."""

import contextlib
import itertools
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor

import peers
from measure import (
    HERE,
    STOCKADE,
    alternate,
    cold_start,
    column,
    figure,
    in_a_row,
    large_tree,
    race,
    repeat,
    report,
    small_tree,
    stockade,
    stored,
    wall_time,
)

START_CPU = "The whole machine's CPU time for a start of /bin/true, teardown included"
START_RATE = "Starts a second, 4 at once (more is better)"
START_IN_A_ROW = "Time for one start, in a row of them"
IDLE_START = "Time for a single start, on an idle machine"
BESIDE_SRT = "A single start, beside srt"
LARGE_START = "Cold start, 50,000 files in 5,000 directories"
ROUNDS = 5
AT_ONCE, AT_ONCE_SECONDS = 4, 1


def bubblewrap_start(tree):
    """A contender by its name, if there is one."""
    peer = peers.bubblewrap(tree)
    return {"bubblewrap": wall_time(*peer, "/bin/true")} if peer else {}


def rate_at_once(argv):
    """Each row has a process of its own, as posix_spawn() holds Python's global lock."""
    with ProcessPoolExecutor(AT_ONCE, multiprocessing.get_context("fork")) as pool:
        rows = [pool.submit(repeat, argv, AT_ONCE_SECONDS) for _ in range(AT_ONCE)]
    return sum(count / elapsed for count, elapsed in (row.result() for row in rows))


def under_load(argv):
    row = in_a_row(*argv)
    return lambda: {**row(), "rate": rate_at_once(argv)}


def start():
    tree = small_tree()
    sandboxes = {
        "stockade": [STOCKADE, "run", "--rm", "-C", tree, "--"],
        "bubblewrap": peers.bubblewrap(tree),
        "nsjail": peers.nsjail(tree),
        "floor.c": [str(HERE / "floor"), tree],
    }
    commands = {name: [*prefix, "/bin/true"] for name, prefix in sandboxes.items() if prefix}
    singles = {name: wall_time(*argv) for name, argv in commands.items()}
    # These come first, as they also warm the caches.
    idle = race({**singles, "bare": wall_time("/bin/true")}, 100)
    samples = alternate({name: under_load(argv) for name, argv in commands.items()}, ROUNDS)
    against = ["bubblewrap", "floor.c"]
    report(START_CPU, column(samples, "CPU time"), against)
    figure(
        "Of that, this program's own, in ms at most", max(column(samples, "driver").values()) * 1e3
    )
    report(START_RATE, column(samples, "rate"), against, "a second")
    report(START_IN_A_ROW, column(samples, "time"), against)
    report(IDLE_START, idle, against)
    if peer := peers.srt(tree):
        pair = {"stockade": singles["stockade"]}
        pair["srt"] = wall_time(*peer, "/bin/true", env=peers.SRT_ENV)
        with contextlib.chdir(tree):
            report(BESIDE_SRT, race(pair, 9, rest=0.1), ["stockade"])


def first_start(*flags):
    """The scan cache is empty; the kernel's own caches are as warm as they are for find."""

    def once():
        shutil.rmtree(HERE / "state/scans", ignore_errors=True)
        return cold_start(*flags)()

    return once


def large():
    tree = large_tree()
    contenders = {"stockade": first_start("-C", tree), "find": wall_time("find", tree)}
    report("First start, 50,000 files in 5,000 directories", race(contenders, 21), ["find"])
    contenders = {
        "live directory": cold_start("-C", tree),
        "stored codebase": cold_start(*stored(tree)),
        "100 files": cold_start("-C", small_tree()),
        **bubblewrap_start(tree),
    }
    report(LARGE_START, race(contenders, 100), ["bubblewrap", "100 files"])


def fork_and_run(parent):
    names = (f"{parent}-fork{number}" for number in itertools.count())

    def once():
        name = next(names)
        took = wall_time(STOCKADE, "fork", parent, name)()
        took += wall_time(STOCKADE, "exec", name, "--", "/bin/true")()
        stockade("rm", "--force", name)
        return took

    return once


def make_parent(name, tree):
    stockade("create", *stored(tree), name)
    stockade("exec", name, "--", "sh", "-c", "seq 10 | xargs touch")
    return name


def fork():
    parent = make_parent("parent", large_tree())
    contenders = {
        "fork, then exec": fork_and_run(parent),
        "cold start": cold_start(*stored(large_tree())),
    }
    title = "fork and a first command, on a stored codebase of 50,000 files"
    report(title, race(contenders, 60, rest=0.05), ["cold start"])
    stockade("rm", "--force", parent)
