"""The relay against direct loopback, in a network namespace of the benchmark's own.

This file also plays the server and the client, on either side of a jail's wall.
"""

import contextlib
import functools
import os
import socket
import statistics
import subprocess
import sys
import time

from measure import ENV, HERE, STOCKADE, make_tree, race, report

SERVER, NAME = "192.0.2.1", "site.test"
PYTHON = (sys.executable, "-B")
FILES = ("gateway.py", "network.py", "measure.py")
BULK = 1 << 30
CHUNK = 128 << 10
REQUEST = f"GET /%s HTTP/1.1\r\nHost: {NAME}\r\n\r\n".encode()
SET_UP = f"""
    set -e
    PATH=$PATH:/usr/sbin:/sbin
    ip link set lo up
    ip address add {SERVER} dev lo
    echo {SERVER} {NAME} >hosts
    mount --bind hosts /etc/hosts
    exec "$@"
"""


def serve(address, port):
    listener = socket.socket()
    # Where the host's default is BBR, its pacing would slow the direct case to a third.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    listener.bind((address, int(port)))
    listener.listen()
    chunk = bytes(CHUNK)
    print("ready", flush=True)
    while True:
        with listener.accept()[0] as peer:
            if peer.recv(1024) == REQUEST % b"bulk":
                for _ in range(BULK // CHUNK):
                    peer.sendall(chunk)
            else:
                peer.send(b"!")


def fetch(server, path, space):
    """Seconds from before the socket is made until the whole reply is in."""
    request, wanted = REQUEST % path, BULK if path == b"bulk" else 1
    start = time.perf_counter()
    with socket.socket() as peer:
        peer.connect(server)
        peer.send(request)
        while wanted and (size := peer.recv_into(space)):
            wanted -= size
        elapsed = time.perf_counter() - start
        assert not wanted and not peer.recv(1)
    return elapsed


def client(host, port):
    server, space = (socket.gethostbyname(host), int(port)), bytearray(CHUNK)
    print("ready", flush=True)
    for line in sys.stdin:
        path, times = line.split()
        samples = [fetch(server, path.encode(), space) for _ in range(int(times))]
        print(statistics.median(samples), flush=True)


@contextlib.contextmanager
def processes(env=ENV):
    """Yields a function that starts a server or a client, and waits until it is ready."""
    started = []

    def start(*argv):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(argv, env=env, text=True, **pipes))
        assert started[-1].stdout.readline() == "ready\n"
        return started[-1]

    try:
        yield start
    finally:
        for process in started:
            process.terminate()
            process.wait()


def race_clients(clients, order, rounds):
    """A client reads an order from its stdin, and answers with the seconds that it took."""

    def contender(process):
        def once():
            print(order, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        return once

    return race({name: contender(process) for name, process in clients.items()}, rounds)


def in_jail(script, *flags):
    """The command that runs this script or gateway.py in a jail."""
    tree = make_tree(f"tree-for-{script}", directories=1, files_each=1)
    mounts = [f"--mount-ro={HERE}/{name}:/bench/{name}" for name in FILES]
    return STOCKADE, "run", "--rm", "-C", tree, *mounts, *flags, "--", *PYTHON, f"/bench/{script}"


def compare():
    outside, inside = (*PYTHON, __file__), functools.partial(in_jail, "network.py")
    with processes() as start:
        start(*outside, "serve", "0.0.0.0", "80")
        start(*inside("--publish", "8000"), "serve", "127.0.0.1", "8000")
        clients = {
            "direct": start(*outside, "client", SERVER, "80"),
            "--allow": start(*inside("--allow", NAME), "client", NAME, "80"),
            "--host-port": start(*inside("--host-port", "80"), "client", "127.0.0.1", "80"),
            "--publish": start(*outside, "client", "127.0.0.1", "8000"),
        }
        for title, order, rounds, unit in (
            ("Receiving 1 GiB over one connection", "bulk 1", 9, "ms"),
            ("Connecting, asking, and getting a first byte", "byte 100", 30, "us"),
        ):
            report(title, race_clients(clients, order, rounds), ["direct"], unit)


def in_own_network(script):
    """Runs the script's `compare` where NAME leads to SERVER, on loopback."""
    as_user = ("--map-current-user", "--keep-caps") if os.geteuid() else ()
    argv = ("sh", "-c", SET_UP, "sh", *PYTHON, script, "compare")
    sys.stdout.flush()
    subprocess.run(("unshare", "-n", "-m", *as_user, *argv), cwd=HERE, check=True)


def network():
    in_own_network(__file__)


if __name__ == "__main__":
    {"serve": serve, "client": client, "compare": compare}[sys.argv[1]](*sys.argv[2:])
