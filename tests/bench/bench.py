"""The benchmarks that docs/performance.md quotes. Name some to run those alone."""

import os
import shutil
import sys

from measure import HERE, STOCKADE, make_tree, output, race, report, wall_time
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


BENCHMARKS = {"start": start, "broker": broker, "network": network}

if __name__ == "__main__":
    print(f"Linux {os.uname().release}, {os.cpu_count()} processors, uid {os.getuid()}")
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
