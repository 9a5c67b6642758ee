"""The benchmarks that docs/performance.md quotes. Name some to run those alone."""

import json
import os
import sys
import time

import freezing
import idling
import imaging
import importing
import living
import starting
import working
from crowding import crowd
from gateway import gateway
from measure import HERE, MEDIANS
from network import network
from project import project
from server import server
from tenfold import tenfold

USUAL = {
    "start": starting.start,
    "large": starting.large,
    "fork": starting.fork,
    "image": imaging.image,
    "crun": imaging.crun,
    "frozen": freezing.frozen,
    "import": importing.image_import,
    "exec": living.execute,
    "cgroup": living.cgroup,
    "diff": living.diff,
    "apply": living.apply,
    "snapshot": living.snapshot,
    "window": living.window,
    "make": working.make,
    "git": working.git,
    "unpack": working.unpack,
    "stream": working.stream,
    "broker": working.broker,
    "project": project,
    "network": network,
    "gateway": gateway,
    "server": server,
    "crowd": crowd,
    # Last, as the kernel takes a while to free a thousand jails.
    "idle": idling.idle,
}
BENCHMARKS = {**USUAL, "import-formats": importing.import_formats, "tenfold": tenfold}


def main(chosen):
    if unknown := set(chosen) - set(BENCHMARKS):
        sys.exit(f"no benchmark is named {min(unknown)}. Choose from: {' '.join(BENCHMARKS)}")
    began = time.monotonic()
    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs, uid {os.getuid()}")
    for name in chosen:
        BENCHMARKS[name]()
    print(f"\nThat took {time.monotonic() - began:.0f} s")
    (HERE / "bench.json").write_text(json.dumps(MEDIANS, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:] or USUAL)
