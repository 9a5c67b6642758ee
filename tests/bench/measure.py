"""Interleaved timing. Only ratios within one run mean anything."""

import functools
import os
import statistics
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
STOCKADE = str(HERE / "stockade")
ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": str(HERE),
    "STOCKADE_HOME": str(HERE / "state"),
}
# What this run has found: {title: {contender: value}}. Times are in seconds.
MEDIANS = {}
# The unit of /proc/stat, in seconds.
TICK = 1 / os.sysconf("SC_CLK_TCK")
# A row keeps at least one CPU busy, so it lasts 150 ticks of /proc/stat or more.
ROW_SECONDS = 1.5


@functools.cache
def make_tree(name, directories, files_each):
    """C files in groups of 50 directories, and one secret."""
    root = HERE / name
    root.mkdir()
    for directory in range(directories):
        path = root / f"group{directory // 50}" / f"directory{directory}"
        path.mkdir(parents=True)
        for file in range(files_each):
            (path / f"file{file}.c").write_text(f"int f{directory}_{file}(void) {{ return 0; }}\n")
    (root / ".env").write_text("TOKEN=1\n")
    # Or its writing would run beside the measurements.
    output("sync", "--file-system", root)
    return str(root)


def small_tree():
    return make_tree("small", 10, 10)


def large_tree():
    return make_tree("large", 5000, 10)


@functools.cache
def stored(tree):
    """The flags for a stored copy of the tree."""
    identifier = stockade("codebase", "import", tree).strip()
    output("sync", "--file-system", HERE)
    return "--codebase", identifier


def output(*argv, **options):
    options = {"env": ENV, "stdin": subprocess.DEVNULL, "text": True, **options}
    done = subprocess.run(argv, capture_output=True, **options)
    assert done.returncode == 0, f"{argv} failed: {done.stderr}"
    return done.stdout


def stockade(*args):
    return output(STOCKADE, *args)


def wall_time(*argv, env=ENV):
    """A contender that times one whole command, from spawn to exit. It has no terminal."""
    streams = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]

    def once():
        start = time.perf_counter()
        status = os.waitpid(os.posix_spawnp(argv[0], argv, env, file_actions=streams), 0)[1]
        elapsed = time.perf_counter() - start
        assert status == 0, f"{argv} failed, and then gave: {output(*argv, env=env)}"
        return elapsed

    return once


def cold_start(*flags):
    return wall_time(STOCKADE, "run", "--rm", *flags, "--", "/bin/true")


def busy_ticks():
    """Interrupts count, as the kernel frees much of a jail in RCU callbacks."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return user + nice + system + irq + softirq


def settle():
    """Waits, for two seconds at most, until the machine is idle. Returns its busy ticks."""
    ticks = busy_ticks()
    for _ in range(10):
        time.sleep(0.2)
        before, ticks = ticks, busy_ticks()
        if ticks - before <= 1:
            return ticks
    print("warning: the machine did not become idle, so CPU times are too high", flush=True)
    return ticks


def machine_cpu(work):
    """The work's result, and the seconds that all CPUs were busy from its start until they were
    idle again. That includes whatever it leaves to other processes and to the kernel, such as
    writing back files and the file system's journal."""
    output("sync", "--file-system", HERE)
    before = settle()
    result = work()
    output("sync", "--file-system", HERE)
    return result, (settle() - before) * TICK


def with_cpu(contender):
    """Makes a contender that gives both its time and the whole machine's CPU time."""
    return lambda: dict(zip(("time", "CPU time"), machine_cpu(contender)))


def repeat(argv, seconds):
    """Runs the command again and again, with no pause. Returns how often, and how long it took."""
    once, count, began = wall_time(*argv), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        once()
        count += 1
    return count, elapsed


def in_a_row(*argv):
    """A contender with the mean costs of a command. Each run is beside the teardown of earlier
    ones. "driver" is the part of the CPU time that is this program's own."""

    def once():
        own_cpu = time.process_time()
        (count, elapsed), cpu = machine_cpu(lambda: repeat(argv, ROW_SECONDS))
        own_cpu = time.process_time() - own_cpu
        return {"time": elapsed / count, "CPU time": cpu / count, "driver": own_cpu / count}

    return once


def alternate(contenders, rounds, rest=0.02):
    """The results by name. Each round begins with the next contender, and in the rest, the last
    one's teardown ends."""
    samples = {name: [] for name in contenders}
    names = list(contenders)
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            time.sleep(rest)
            samples[name].append(contenders[name]())
    return samples


def race(contenders, rounds, rest=0.02):
    """Median seconds by name, less a first round."""
    samples = alternate(contenders, rounds + 1, rest)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def column(samples, key):
    """The median of one figure by name, where each result is a dict of several."""
    return {name: statistics.median(each[key] for each in found) for name, found in samples.items()}


def report(title, medians, against, unit="ms"):
    scale = {"s": 1, "ms": 1e3, "us": 1e6, "KiB": 1 / 1024, "a second": 1}[unit]
    MEDIANS[title] = medians
    print(f"\n{title}")
    for name, value in medians.items():
        ratios = [f"{value / medians[base]:6.2f} x {base}" for base in against if base in medians]
        print(f"  {name:<26}{value * scale:9.2f} {unit}  {'  '.join(ratios)}", flush=True)
    return medians


def figure(title, value):
    print(f"  {title}: {value:.4g}", flush=True)


def descendants(*roots):
    """These processes and all beneath them."""
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            parent = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[1]
        except OSError:
            continue
        children.setdefault(int(parent), []).append(int(pid))
    found = list(roots)
    for pid in found:
        found += children.get(pid, [])
    return found


def keyed(path, *keys):
    """The sum of the numbers after these keys, in a file of /proc."""
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(words[1]) for words in lines if words and words[0].rstrip(":") in keys)
