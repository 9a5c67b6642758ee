"""Interleaved timing. Only ratios within one run mean anything."""

import os
import statistics
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
STOCKADE = str(HERE / "stockade")
ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": str(HERE / "home"),
    "STOCKADE_HOME": str(HERE / "state"),
}


def make_tree(name, folders, files_each):
    root = HERE / name
    for folder in range(folders):
        path = root / f"group{folder // 50}" / f"folder{folder}"
        path.mkdir(parents=True)
        for file in range(files_each):
            (path / f"file{file}.c").write_text(f"int f{folder}_{file}(void) {{ return 0; }}\n")
    (root / ".env").write_text("TOKEN=1\n")
    return str(root)


def output(*argv):
    return subprocess.run(argv, env=ENV, check=True, stdout=subprocess.PIPE, text=True).stdout


def wall_time(*argv, quiet=False):
    """A contender that times one whole command, from spawn to exit."""
    actions = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)] if quiet else []

    def once():
        start = time.perf_counter()
        status = os.waitpid(os.posix_spawnp(argv[0], argv, ENV, file_actions=actions), 0)[1]
        elapsed = time.perf_counter() - start
        assert status == 0, f"{argv} failed"
        return elapsed

    return once


def race(contenders, rounds, rest=0.02):
    """Median seconds by name. The rest lets one's teardown end before the next is timed."""
    samples = {name: [] for name in contenders}
    names = list(contenders)
    for turn in range(rounds + 1):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            time.sleep(rest)
            samples[name].append(contenders[name]())
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def report(title, medians, against, unit="ms"):
    scale = {"s": 1, "ms": 1e3, "us": 1e6}[unit]
    print(f"\n{title}")
    for name, seconds in medians.items():
        ratios = [f"{seconds / medians[base]:5.2f} x {base}" for base in against if base in medians]
        print(f"  {name:<22}{seconds * scale:9.2f} {unit}   {'   '.join(ratios)}", flush=True)
