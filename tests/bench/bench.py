"""The benchmarks that docs/performance.md quotes. Name some to run those alone."""

import os
import shutil
import sys

from measure import HERE, STOCKADE, make_tree, output, race, report, wall_time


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


BENCHMARKS = {"start": start}

if __name__ == "__main__":
    print(f"Linux {os.uname().release}, {os.cpu_count()} processors, uid {os.getuid()}")
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
