"""The build and the tests of a real project: Jansson, a C library that uses the GNU Autotools."""

import shutil
import time

from measure import (
    ENV,
    HERE,
    STOCKADE,
    alternate,
    column,
    machine_cpu,
    output,
    report,
    settle,
)
from peers import skip

SOURCE = HERE / "project"
ROUNDS = 3
# VERBOSE has a failed test's log printed.
SCRIPT = "exec >&2; ./configure; make -j2; make -j2 check VERBOSE=1"
COMMAND = ("sh", "-e", "-c", SCRIPT)


def costs(*argv, **options):
    """A step or a test that fails ends the benchmark, and shows the output."""

    def timed():
        began = time.perf_counter()
        output(*argv, **options)
        return time.perf_counter() - began

    # Or writing back an earlier round's files would run beside this one.
    output("sync", "--file-system", HERE)
    settle()
    elapsed, cpu = machine_cpu(timed)
    return {"time": elapsed, "CPU time": cpu}


def native():
    copy = shutil.copytree(SOURCE, HERE / "project-copy", symlinks=True)
    found = costs(*COMMAND, cwd=copy)
    shutil.rmtree(copy)
    return found


def jailed(*flags):
    """Each jail begins with the clean tree, and its start is counted."""
    return lambda: costs(STOCKADE, "run", "--rm", "-C", SOURCE, *flags, "--", *COMMAND)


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
