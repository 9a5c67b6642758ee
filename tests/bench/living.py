"""What a long-lived jail's operations cost."""

import contextlib
import itertools
import subprocess
import time
from pathlib import Path

import peers
from measure import (
    ENV,
    STOCKADE,
    alternate,
    cold_start,
    column,
    in_a_row,
    large_tree,
    make_tree,
    race,
    report,
    small_tree,
    stockade,
    stored,
    wall_time,
)

EXEC = "exec of /bin/true, in a row of them, 50,000 files"
NAMES = (f"jail{number}" for number in itertools.count())


@contextlib.contextmanager
def jail(*flags, changes=0):
    """Yields the name of a jail that is running, and is watching its codebase."""
    name = next(NAMES)
    stockade("create", *flags, name)
    stockade("start", name)
    change_files(name, changes)
    yield name
    stockade("rm", "--force", name)


def change_files(name, count):
    """Makes that many files, in directories of 100."""
    directories = f"seq 0 {count // 100} | xargs mkdir -p"
    files = f"seq {count} | awk '{{ print int($1 / 100) \"/\" $1 }}' | xargs touch"
    stockade("exec", name, "--", "sh", "-c", f"{directories}; {files}" if count else ":")


def exec_true(name):
    return wall_time(STOCKADE, "exec", name, "--", "/bin/true")


def execute():
    """A pause before each would add the same wake-up to all, and so flatter the ratio."""
    with jail("-C", large_tree()) as name, peers.nsenter() as peer:
        prefixes = {"stockade": (STOCKADE, "exec", name, "--"), "bare": ()}
        if peer:
            prefixes["nsenter"] = peer
        rows = {title: in_a_row(*prefix, "/bin/true") for title, prefix in prefixes.items()}
        samples = alternate(rows, 5)
    report(EXEC, column(samples, "time"), ["bare"])
    report("The whole machine's CPU time for that exec", column(samples, "CPU time"), ["bare"])


@contextlib.contextmanager
def held_run(*flags):
    """Yields the name of a jail that `run` holds open. Without a limit, that has no cgroup."""
    name = next(NAMES)
    command = (STOCKADE, "run", "--rm", "--name", name, *flags, "--", "sh", "-c", "echo; cat")
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=ENV, **streams) as client:
        assert client.stdout.readline()
        yield name


def cgroup():
    """The rest outlasts an RCU grace period. Moves in quick succession would share one."""
    tree, limits = ("-C", small_tree()), ("--memory=1G", "--pids=100", "--enforce=strict")
    trial = (STOCKADE, "run", "--rm", *tree, *limits, "--", "/bin/true")
    if subprocess.run(trial, env=ENV, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        print("\nNo cgroup is delegated here. Try: tests/in-vm tests/bench/run build cgroup")
        return
    with held_run(*tree) as plain, jail(*tree) as shared, jail(*tree, *limits) as limited:
        contenders = {"no cgroup": exec_true(plain), "with limits": exec_true(limited)}
        if "command-" in stockade("exec", shared, "--", "cat", "/proc/self/cgroup"):
            contenders["without limits"] = exec_true(shared)
        report("exec of /bin/true, in a cgroup", race(contenders, 40, 0.1), ["no cgroup"])
    contenders = {"no cgroup": cold_start(*tree), "with limits": cold_start(*tree, *limits)}
    report("run --rm of /bin/true, in a cgroup", race(contenders, 20, 0.1), ["no cgroup"])


def name_status(name):
    return wall_time(STOCKADE, "diff", name, "--name-status")


def diff():
    """A live directory is scanned for links to hidden files, so only a stored one has no growth."""
    with (
        jail(*stored(small_tree()), changes=10) as few,
        jail(*stored(large_tree()), changes=10) as many,
        jail("-C", large_tree(), changes=10) as live,
    ):
        contenders = {
            "100 files": name_status(few),
            "50,000 files": name_status(many),
            "50,000 files, live": name_status(live),
        }
        report("diff --name-status, 10 changes", race(contenders, 100), ["100 files"])


def apply_of_ten(name):
    """Each round rewrites the same ten files."""
    rounds = itertools.count()

    def contender():
        script = f"for n in $(seq 10); do echo {next(rounds)} > applied$n; done"
        stockade("exec", name, "--", "sh", "-c", script)
        time.sleep(0.1)
        return wall_time(STOCKADE, "apply", name)()

    return contender


def apply():
    small, large = make_tree("applied-small", 10, 10), make_tree("applied-large", 5000, 10)
    with (
        jail(*stored(small)) as few,
        jail(*stored(large)) as many,
        jail("-C", small) as live_few,
        jail("-C", large) as live_many,
    ):
        contenders = {
            "100 files": apply_of_ten(few),
            "50,000 files": apply_of_ten(many),
            "100 files, live": apply_of_ten(live_few),
            "50,000 files, live": apply_of_ten(live_many),
        }
        report("apply, 10 changes", race(contenders, 30), ["100 files", "100 files, live"])


def snapshot_and_reset(name, changes):
    """The changes are new in each round, and the jail is idle."""

    def once():
        change_files(name, changes)
        time.sleep(0.2)
        took = sum(wall_time(STOCKADE, verb, name, "label")() for verb in ("snapshot", "reset"))
        stockade("reset", name)
        stockade("rm", f"{name}@label")
        await_empty_trash()
        return took

    return once


def await_empty_trash():
    """Layers are deleted in the background, which would slow the next contender."""
    stockade("prune")
    state = Path(ENV["STOCKADE_HOME"])
    while [*state.glob("trash/*"), *state.glob("scratch/*")]:
        time.sleep(0.05)
        stockade("prune")


def snapshot():
    few, many = "1 change, empty tree", "10,000 on 50,000 files"
    with jail("-C", make_tree("empty", 0, 0)) as empty, jail("-C", large_tree()) as full:
        contenders = {few: snapshot_and_reset(empty, 1), many: snapshot_and_reset(full, 10000)}
        report("snapshot, then reset to it", race(contenders, 7), [few])


def secret_window(name, tree):
    """A running command lists the directory until it sees the marker and not the secret."""
    numbers = itertools.count()

    def once():
        directory, secret = "group0/directory0", f"{next(numbers)}.key"
        added = [Path(tree, directory, secret), Path(tree, directory, f"{secret}.marker")]
        script = f"""import os, time
print(flush=True)
while "{secret}.marker" not in (names := os.listdir("{directory}")) or "{secret}" in names:
    time.sleep(0.0002)
print(time.monotonic())"""
        command = (STOCKADE, "exec", name, "--", "python3", "-c", script)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=ENV, text=True, **streams) as watcher:
            watcher.stdout.readline()
            start = time.monotonic()
            for path in added:
                path.touch()
            took = float(watcher.stdout.read()) - start
        for path in added:
            path.unlink()
        return took

    return once


def window():
    with jail("-C", small_tree()) as few, jail("-C", large_tree()) as many:
        contenders = {
            "100 files": secret_window(few, small_tree()),
            "50,000 files": secret_window(many, large_tree()),
        }
        report("From the host adding a secret until it is hidden", race(contenders, 9, 0.2), [])
