"""What idle jails cost in memory and wake-ups."""

import json
import time

import peers
from living import await_empty_trash, jail
from measure import (
    descendants,
    figure,
    keyed,
    large_tree,
    report,
    small_tree,
    stockade,
    stored,
)

JAILS = 1000
QUIET_SECONDS = 3


def keeper_of(name):
    return json.loads(stockade("status", name, "--json"))["keeper_pid"]


def memory(pids, key="Pss"):
    """Pages that have been swapped out count too."""
    return sum(keyed(f"/proc/{pid}/smaps_rollup", key, "SwapPss") for pid in pids) * 1024


def switches(pids):
    keys = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
    return sum(keyed(f"/proc/{pid}/status", *keys) for pid in pids)


def wake_ups(pids):
    time.sleep(0.5)
    before = switches(pids)
    time.sleep(QUIET_SECONDS)
    return switches(pids) - before


def kernel_memory():
    """The whole machine's, so it means something only for many jails on a quiet one."""
    return keyed("/proc/meminfo", "Slab", "PageTables", "Percpu", "VmallocUsed", "Shmem") * 1024


def alone():
    """With no other to share it, one jail is charged for the program's pages in the page cache."""
    sandboxes, tree = {}, small_tree()

    def note(title, pids):
        sandboxes[title] = memory(pids), memory(pids, "Pss_Anon")

    for title, codebase in (("stockade", tree), ("stockade, 50,000 files", large_tree())):
        with jail("-C", codebase) as name:
            pids = descendants(keeper_of(name))
            figure(f"Wake-ups when idle: {title}", wake_ups(pids))
            note(title, pids)
    for title, peer in (("bubblewrap", peers.bubblewrap(tree)), ("srt", peers.srt(tree))):
        if peer:
            with peers.held_open(peer, cwd=tree, env=peers.SRT_ENV) as (pids, _):
                note(title, pids)
    for index, what in enumerate(("PSS", "the part of that which is no file's")):
        sizes = {title: both[index] for title, both in sandboxes.items()}
        report(f"One idle sandbox: {what}", sizes, [], "KiB")


def many():
    """On a stored codebase, as live ones would use up the user's inotify instances."""
    names = [f"idle{number}" for number in range(JAILS)]
    flags = stored(small_tree())
    for name in names:
        stockade("create", *flags, name)
    before = kernel_memory()
    try:
        for name in names:
            stockade("exec", name, "--", "/bin/true")
        pids = descendants(*map(keeper_of, names))
        figure(f"Wake-ups of {JAILS:,} idle jails", wake_ups(pids))
        sizes = {"PSS": memory(pids) / JAILS, "kernel": (kernel_memory() - before) / JAILS}
        answers = sum(stockade("exec", name, "--", "echo", name) == f"{name}\n" for name in names)
    finally:
        stockade("rm", "--force", *names)
    await_empty_trash()
    report(f"Each of {JAILS:,} idle jails", sizes, [], "KiB")
    figure("Of those, jails that answer", answers)


def idle():
    alone()
    many()
