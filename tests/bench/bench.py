"""The benchmarks that docs/performance.md quotes. Name some to run those alone."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import ENV, HERE, STOCKADE, make_tree, output, race, report, wall_time
from network import network


def bubblewrap(tree):
    """The same namespaces and a like root, with no rules and no seccomp. None if it cannot."""
    if not shutil.which("bwrap") or "--overlay" not in output("bwrap", "--help"):
        print("note: bubblewrap 0.11 or later, which has --overlay, is not installed")
        return None
    links = [
        word for name in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", name)
    ]
    return [
        *("bwrap", "--unshare-all", "--die-with-parent", "--new-session"),
        *("--ro-bind", "/usr", "/usr", *links, "--proc", "/proc", "--dev", "/dev"),
        *("--tmpfs", "/tmp", "--overlay-src", tree, "--tmp-overlay", "/workspace"),
        *("--chdir", "/workspace"),
    ]


def start():
    tree = make_tree("small", folders=10, files_each=10)
    contenders = {
        "stockade": wall_time(STOCKADE, "run", "--rm", "-C", tree, "--", "/bin/true"),
        "floor.c": wall_time(str(HERE / "floor"), tree, "/bin/true"),
        "bare": wall_time("/bin/true"),
    }
    if peer := bubblewrap(tree):
        contenders["bubblewrap"] = wall_time(*peer, "/bin/true")
    report("Cold start of /bin/true, 100 files", race(contenders, 200), ["bubblewrap", "floor.c"])


MIXED = ("--preset", "development")


def in_jails(tree, *argv):
    """The same command in a plain overlay and through the broker. It prints its own seconds."""

    def contender(*flags):
        command = (STOCKADE, "run", "--rm", "-C", tree, "--mount-ro", f"{HERE}:/bench", *flags)
        return lambda: float(output(*command, "--", *argv))

    return {"plain overlay": contender(), "broker": contender(*MIXED)}


def broker():
    tree = make_tree("sources", folders=4, files_each=25)
    for work, title in [("read", "Open, read and close a file"), ("create", "Create a file")]:
        medians = race(in_jails(tree, "/bench/calls", work), 15)
        report(title, medians, ["plain overlay"], "us")
    share = race({"broker": in_jails(tree, "/bench/calls", "interrupt")["broker"]}, 5)["broker"]
    print(f"\nmkdir gives EINTR, at 1,000 signals a second without SA_RESTART: {share:.2%}")
    with open(f"{tree}/Makefile", "w") as makefile:
        makefile.write("lib.a: $(patsubst %.c,%.o,$(wildcard */*/*.c))\n\tar rc $@ $^\n")
    make = (
        (STOCKADE, "run", "--rm", "-C", tree),
        ("--", "make", "-s", "-j2", "CFLAGS=-O2 -include stdio.h"),
    )
    contenders = {
        "plain overlay": wall_time(*make[0], *make[1]),
        "broker": wall_time(*make[0], *MIXED, *make[1]),
    }
    report("make -j2, 100 small files", race(contenders, 9), ["plain overlay"])


def many_commands():
    """What a long-lived jail costs, on a small tree and on one of 50,000 files."""
    trees = {"100 files": make_tree("few", 10, 10), "50,000 files": make_tree("many", 5000, 10)}
    names = {}
    for number, (title, tree) in enumerate(trees.items()):
        names[title] = f"jail{number}"
        output(STOCKADE, "create", "-C", tree, names[title])
        output(STOCKADE, "exec", names[title], "--", "sh", "-c", "seq 10 | xargs touch")
    for what, words in [
        ("exec /bin/true", ("exec", "/bin/true")),
        ("diff of 10 changes", ("diff",)),
    ]:
        contenders = {
            title: wall_time(STOCKADE, words[0], name, *words[1:], quiet=True)
            for title, name in names.items()
        }
        report(what, race({**contenders, "bare": wall_time("/bin/true")}, 60), ["bare"])
    windows = {title: secret_window(names[title], tree) for title, tree in trees.items()}
    report("From the host adding a secret until it is hidden", race(windows, 9, rest=0.5), [])
    contenders = {
        "1 change, 100 files": snapshot_and_reset(names["100 files"], 1),
        "10,000, 50,000 files": snapshot_and_reset(names["50,000 files"], 10000),
    }
    report("snapshot, then reset to it", race(contenders, 7, rest=0.5), ["1 change, 100 files"])
    output(STOCKADE, "rm", "--force", *names.values())


def secret_window(name, tree):
    """A running command lists the folder until it sees the marker and not the secret."""
    numbers = itertools.count()

    def once():
        folder, secret = "group0/folder0", f"{next(numbers)}.key"
        script = f"""import os, time
print(flush=True)
while "{secret}.marker" not in (names := os.listdir("{folder}")) or "{secret}" in names:
    time.sleep(0.0002)
print(time.monotonic())"""
        command = (STOCKADE, "exec", name, "--", "python3", "-c", script)
        with subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE, text=True) as watcher:
            watcher.stdout.readline()
            start = time.monotonic()
            Path(tree, folder, secret).touch()
            Path(tree, folder, f"{secret}.marker").touch()
            return float(watcher.stdout.read()) - start

    return once


def snapshot_and_reset(name, changes):
    numbers = itertools.count()

    def once():
        label = f"label{next(numbers)}"
        output(STOCKADE, "reset", name)
        output(STOCKADE, "exec", name, "--", "sh", "-c", f"seq {changes} | xargs touch")
        time.sleep(0.5)
        return sum(wall_time(STOCKADE, verb, name, label)() for verb in ("snapshot", "reset"))

    return once


BENCHMARKS = {"start": start, "broker": broker, "commands": many_commands, "network": network}

if __name__ == "__main__":
    print(f"Linux {os.uname().release}, {os.cpu_count()} processors, uid {os.getuid()}")
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
