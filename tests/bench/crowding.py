"""What a request costs beside more and more other sandboxes."""

import json
import shutil
import socket
import statistics
import subprocess
import time

from measure import ENV, HERE, STOCKADE, machine_cpu, output, report
from server import SOCKET, connect, request

SIZES = (10, 1000, 10000)
ROUNDS = 60


def kinds(ask, box):
    def call(method, path, **fields):
        return json.loads(ask(request(method, path, fields)))

    def run():
        assert call("POST", "run", argv=["/bin/true"])["exitCode"] == 0

    def create():
        call("DELETE", f"sandboxes/{call('POST', 'sandboxes')['id']}")

    def fork():
        call("DELETE", f"sandboxes/{call('POST', f'sandboxes/{box}/fork', label='s')['id']}")

    return {
        "run": run,
        "create and delete": create,
        "fork and delete": fork,
        "a page of 10": lambda: ask(b"GET /v1/sandboxes?page_size=10 HTTP/1.1\r\nHost: x\r\n\r\n"),
        "metrics": metrics,
    }


def metrics():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(SOCKET))
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert b"stockade_sandboxes" in connection.makefile("rb").read()


def time_many(once):
    times, began = [], time.monotonic()
    while len(times) < ROUNDS or time.monotonic() < began + 1:
        start = time.perf_counter()
        once()
        times.append(time.perf_counter() - start)
    return times


def cost(once):
    """The median time of one, and the mean CPU time of the machine."""
    once()
    times, cpu = machine_cpu(lambda: time_many(once))
    return statistics.median(times), cpu / len(times)


def measure(ask):
    box = json.loads(ask(request("POST", "sandboxes", {"start": True})))["id"]
    ask(request("POST", f"sandboxes/{box}/exec", {"command": "touch file"}))
    ask(request("POST", f"sandboxes/{box}/snapshots", {"label": "s"}))
    ask(request("POST", f"sandboxes/{box}/stop", {}))
    found, count = {}, 0
    for size in SIZES:
        # These share a layer and have an expiry, so each kind of sweep could have to read them.
        for _ in range(size - count):
            ask(request("POST", f"sandboxes/{box}/fork", {"label": "s"}))
        count = size
        for name, once in kinds(ask, box).items():
            found.setdefault(name, {})[f"beside {size}"] = cost(once)
    for name, costs in found.items():
        for column, what in enumerate(("time", "CPU time")):
            medians = {size: pair[column] for size, pair in costs.items()}
            report(f"{name} beside other sandboxes: {what}", medians, [f"beside {SIZES[0]}"])


def crowd():
    if not (HERE / "stockade-server").exists():
        return print("note: stockade-server was not built")
    state, log_path = HERE / "crowd", HERE / "crowd.log"
    (HERE / "crowd.ini").write_text("[server]\nmax-sandboxes = 20000\nexpires = 1h\n")
    argv = [STOCKADE, "serve", "-c", HERE / "crowd.ini", "--listen", f"unix:{SOCKET}"]
    SOCKET.parent.mkdir(0o700, exist_ok=True)
    with open(log_path, "w") as log:
        process = subprocess.Popen(argv, env={**ENV, "STOCKADE_HOME": str(state)}, stderr=log)
    try:
        while process.poll() is None and not log_path.read_text():
            time.sleep(0.01)
        measure(connect())
    finally:
        process.terminate()
        process.wait()
        output("chmod", "-R", "u+rwX", state)
        shutil.rmtree(state)
