"""The HTTP API's rates with eight clients, beside the same work without it."""

import json
import multiprocessing
import socket
import subprocess
import time

from measure import ENV, HERE, STOCKADE, cold_start, figure, race, report, wall_time

CLIENTS = 8
SECONDS = 1
SOCKET = HERE / "state/server.sock"


def connect():
    """Returns a function that makes requests over one connection."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(SOCKET))

    def ask(request):
        connection.sendall(request)
        reply = b""
        while not reply.endswith(b"}\n"):
            received = connection.recv(65536)
            assert received, f"the server closed the connection after {reply}"
            reply += received
        assert reply.startswith(b"HTTP/1.1 200"), reply
        return reply.partition(b"\r\n\r\n")[2]

    return ask


def request(method, path, fields):
    body = json.dumps(fields)
    head = f"{method} /v1/{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def poster(path):
    """What one client does once, after it has connected."""
    ask, text = connect(), request("POST", path, {"argv": ["/bin/true"]})

    def once():
        assert b'"exitCode":0' in ask(text)

    return once


def together(prepare):
    """A contender that gives the seconds between two completions, among all the clients."""

    def client(number, start, count):
        once, done = prepare(number), 0
        start.wait()
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            once()
            done += 1
        with count.get_lock():
            count.value += done

    def measure():
        start, count = multiprocessing.Barrier(CLIENTS), multiprocessing.Value("q")
        clients = [
            multiprocessing.Process(target=client, args=(number, start, count))
            for number in range(CLIENTS)
        ]
        for each in clients:
            each.start()
        for each in clients:
            each.join()
            assert each.exitcode == 0
        return SECONDS / count.value

    return measure


def compare(title, name, direct, ways):
    """Each way is the paths that the clients share out."""
    contenders = {name: together(lambda _: direct)}
    for way, paths in ways.items():
        contenders[way] = together(lambda number, paths=paths: poster(paths[number % len(paths)]))
    medians = report(f"{title}, {CLIENTS} clients: time for each", race(contenders, 5, 0.3), [name])
    for way in ways:
        figure(f"{title}: rate of {way} / {name}", medians[name] / medians[way])


def server():
    if not (HERE / "stockade-server").exists():
        return print("note: stockade-server was not built")
    with open(HERE / "server.log", "w") as log:
        process = subprocess.Popen([STOCKADE, "serve"], env=ENV, stderr=log)
    try:
        while process.poll() is None and not (HERE / "server.log").read_text():
            time.sleep(0.01)
        ask, start = connect(), request("POST", "sandboxes", {"start": True})
        boxes = [f"sandboxes/{json.loads(ask(start))['id']}" for _ in range(CLIENTS)]
        paths = [f"{box}/exec" for box in boxes]
        ways = {"HTTP, a sandbox each": paths, "HTTP, one sandbox": paths[:1]}
        compare("exec", "bare", wall_time("/bin/true"), ways)
        compare("run", "stockade run", cold_start("--empty"), {"HTTP": ["run"]})
        for box in boxes:
            connect()(request("DELETE", box, {}))
    finally:
        process.terminate()
        process.wait()
