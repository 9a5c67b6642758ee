"""Work in a jail, against the same work outside."""

import io
import random
import shutil
import tarfile

import peers
from living import jail
from measure import (
    HERE,
    STOCKADE,
    alternate,
    column,
    figure,
    large_tree,
    make_tree,
    output,
    race,
    report,
    small_tree,
    wall_time,
    with_cpu,
)


def make():
    """Part of Stockade's own source, by its own Makefile. The jail's start is counted."""
    source = HERE / "source"
    objects = [f"build/obj/base/{path.stem}.o" for path in sorted(source.glob("base/*.c"))]
    command = ("make", "-s", "-j2", *objects)

    def native():
        took = wall_time(*command, "-C", str(source))()
        shutil.rmtree(source / "build")
        return took

    jailed = wall_time(STOCKADE, "run", "--rm", "-C", str(source), "--", *command)
    medians = race({"native": native, "stockade": jailed}, 9)
    report(f"make -j2, {len(objects)} C files", medians, ["native"])


def commit_all(tree):
    git = ("git", "-C", tree, "-c", "user.name=bench", "-c", "user.email=bench@example.invalid")
    output(*git, "init", "-q")
    output(*git, "add", "--", ".", ":!.env")
    output(*git, "-c", "gc.auto=0", "commit", "-qm", "all")
    output("sync", "--file-system", tree)


def git_status(name):
    return wall_time(STOCKADE, "exec", name, "--", "git", "status")


def git():
    """The first round, which no median counts, is the first `git status`."""
    tree = large_tree()
    commit_all(tree)
    with jail("-C", tree) as name, peers.plain_overlay(tree, "git status") as overlay:
        # Outside, git would otherwise lock the index, which is a change that the jail follows.
        native = wall_time("git", "--no-optional-locks", "-C", tree, "status")
        contenders = {"native": native, "stockade": git_status(name), "plain overlay": overlay}
        medians = race({title: each for title, each in contenders.items() if each}, 15)
    shutil.rmtree(f"{tree}/.git")
    report("A second git status, 50,000 files", medians, ["native"])


def through_pipe(gigabytes, *prefix):
    """A writer, in the jail if there is one, and a reader outside."""
    writer = f"dd if=/dev/zero bs=100k count={gigabytes * 10**9 // 102400} status=none"
    reader = "dd of=/dev/null bs=128k status=none"
    return wall_time("bash", "-o", "pipefail", "-c", f'"$@" {writer} | {reader}', "bash", *prefix)


def through_jail(gigabytes):
    return through_pipe(gigabytes, STOCKADE, "run", "--rm", "-C", small_tree(), "--")


def stream():
    medians = race({"pipe": through_pipe(1), "stockade": through_jail(1)}, 7)
    report("1 GB through stdout", medians, ["pipe"])
    figure("Rate through stdout / a pipe's", medians["pipe"] / medians["stockade"])


MIXED = ("--preset", "development")

UNPACK = "tar xf packages.tar && rm -r packages"


def tree_with_archive(name):
    """A codebase with an archive like a node_modules: 10,000 files of 4 KiB on average, in 250
    packages of 5 directories each."""
    tree = make_tree(name, directories=10, files_each=10)
    sizes = random.Random(0)
    with tarfile.open(f"{tree}/packages.tar", "w") as archive:
        for package in range(250):
            for directory in ("", "/lib", "/lib/internal", "/lib/internal/util", "/test"):
                entry = tarfile.TarInfo(f"packages/package{package}{directory}")
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                archive.addfile(entry)
                for number in range(8):
                    file = tarfile.TarInfo(f"{entry.name}/module{number}.js")
                    file.size = int(sizes.expovariate(1 / 4096))
                    archive.addfile(file, io.BytesIO(bytes(file.size)))
    output("sync", "--file-system", tree)
    return tree


def unpack():
    """Each sandbox lasts for all the rounds, and keeps its upper layer on the same disk."""
    tree = tree_with_archive("unpack")
    # The jails would follow what is done in their own codebase.
    outside = tree_with_archive("unpack-native")
    with (
        jail("-C", tree) as default,
        jail("-C", tree, *MIXED) as mixed,
        peers.plain_overlay(tree, UNPACK, layers=HERE / "unpack-layers") as overlay,
    ):
        contenders = {
            "native": wall_time("env", "-C", outside, "sh", "-c", UNPACK),
            "plain overlay": overlay,
            "stockade": wall_time(STOCKADE, "exec", default, "--", "sh", "-c", UNPACK),
            "broker": wall_time(STOCKADE, "exec", mixed, "--", "sh", "-c", UNPACK),
        }
        samples = alternate({name: with_cpu(each) for name, each in contenders.items() if each}, 7)
    for what in ("time", "CPU time"):
        title = f"Unpack and delete 10,000 files: {what}"
        report(title, column(samples, what), ["native", "plain overlay"])


def in_jails(tree, *argv):
    """The same command in a default jail and through the broker. It prints its own seconds."""

    def contender(*flags):
        command = (
            STOCKADE,
            "run",
            "--rm",
            "-C",
            tree,
            "--mount-ro",
            f"{HERE}/calls:/bench/calls",
            *flags,
        )
        return lambda: float(output(*command, "--", *argv))

    return {"default jail": contender(), "broker": contender(*MIXED)}


def broker():
    tree = make_tree("sources", directories=4, files_each=25)
    for work, title in [("read", "Open, read and close a file"), ("create", "Create a file")]:
        medians = race(in_jails(tree, "/bench/calls", work), 15)
        report(title, medians, ["default jail"], "us")
    share = race({"broker": in_jails(tree, "/bench/calls", "interrupt")["broker"]}, 5)["broker"]
    print(f"\nmkdir gives EINTR, at 1,000 signals a second without SA_RESTART: {share:.2%}")
    with open(f"{tree}/Makefile", "w") as makefile:
        makefile.write("lib.a: $(patsubst %.c,%.o,$(wildcard */*/*.c))\n\tar rc $@ $^\n")
    make = (
        (STOCKADE, "run", "--rm", "-C", tree),
        ("--", "make", "-s", "-j2", "CFLAGS=-O2 -include stdio.h"),
    )
    contenders = {
        "default jail": wall_time(*make[0], *make[1]),
        "broker": wall_time(*make[0], *MIXED, *make[1]),
    }
    report("make -j2, 100 small files", race(contenders, 7), ["default jail"])
