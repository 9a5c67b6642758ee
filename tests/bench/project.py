"""The build and the tests of a real project: Jansson, a C library that uses the GNU Autotools."""

import shutil
import time

from measure import ENV, HERE, STOCKADE, alternate, column, output, report, with_cpu
from peers import skip

SOURCE = HERE / "project"
ROUNDS = 6
# VERBOSE has a failed test's log printed. Only each test's result goes to stdout.
SCRIPT = """{ ./configure; make -j2; make -j2 check VERBOSE=1; } >&2
grep -r --include=*.trs ^:test-result: . | sort"""
COMMAND = ("sh", "-e", "-c", SCRIPT)
# What the builds have printed.
RESULTS = set()


def build(*argv, **options):
    """A failure ends the benchmark. So does a test that is skipped in some builds only."""
    began = time.perf_counter()
    results = output(*argv, **options)
    elapsed = time.perf_counter() - began
    RESULTS.add(results)
    assert "PASS" in results and len(RESULTS) == 1, f"the tests' results differ: {RESULTS}"
    return elapsed


def native():
    """As in a jail, removing the tree counts as CPU time."""
    copy = shutil.copytree(SOURCE, HERE / "project-copy", symlinks=True)

    def once():
        elapsed = build(*COMMAND, cwd=copy)
        shutil.rmtree(copy)
        return elapsed

    return with_cpu(once)()


def jailed(*flags):
    """Each jail begins with the clean tree, and its start is counted."""
    return with_cpu(lambda: build(STOCKADE, "run", "--rm", "-C", SOURCE, *flags, "--", *COMMAND))


def project():
    if not SOURCE.exists():
        return skip("project: Jansson's source package could not be downloaded")
    if not all(shutil.which(tool, path=ENV["PATH"]) for tool in ("automake", "libtoolize")):
        return skip("project: it needs automake and libtool. Run: scripts/packages bench")
    # This makes ./configure, which a release would come with.
    output("autoreconf", "--install", cwd=SOURCE)
    contenders = {
        "native": native,
        "default jail": jailed(),
        "broker": jailed("--preset", "development"),
    }
    samples = alternate(contenders, ROUNDS)
    release = " ".join((SOURCE / "debian/changelog").read_text().split()[:2])
    for what in ("time", "CPU time"):
        report(f"Build and tests of {release}: {what}", column(samples, what), ["native"], "s")
