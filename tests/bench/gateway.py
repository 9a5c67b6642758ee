"""The gateway against a direct TLS connection, in a network namespace of the benchmark's own.

This file also plays the server and the client, on either side of a jail's wall. They are Python's
http.server and http.client.
"""

import http.client
import http.server
import os
import socket
import ssl
import statistics
import subprocess
import sys
import time

from measure import ENV, HERE, figure, report
from network import NAME, PYTHON, SERVER, in_jail, in_own_network, processes, race_clients

BULK = 1 << 29
CHUNK = 128 << 10


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 8192  # A short reply then leaves in one write.

    def do_GET(self):
        piece, count = (bytes(CHUNK), BULK // CHUNK) if self.path == "/bulk" else (b"{}", 1)
        self.send_response(200)
        self.send_header("Content-Length", len(piece) * count)
        self.end_headers()
        for _ in range(count):
            self.wfile.write(piece)

    def log_message(self, *_):
        pass


def serve():
    server = http.server.ThreadingHTTPServer((SERVER, 443), Handler)
    # Where the host's default is BBR, its pacing would slow the direct case.
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("site.crt", "site.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print("ready", flush=True)
    server.serve_forever()


def fetch(connection, path, space):
    start = time.perf_counter()
    connection.request("GET", path, headers={"Authorization": f"Bearer {os.environ['API_KEY']}"})
    reply = connection.getresponse()
    while reply.readinto(space):
        pass
    assert reply.status == 200 and reply.length == 0
    if path == "/once":
        connection.close()
    return time.perf_counter() - start


def client():
    connection, space = http.client.HTTPSConnection(NAME), bytearray(CHUNK)
    print("ready", flush=True)
    for line in sys.stdin:
        path, times = line.split()
        samples = [fetch(connection, path, space) for _ in range(int(times))]
        print(statistics.median(samples), flush=True)


def make_certificate():
    argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    argv += ["-nodes", "-keyout", "site.key", "-out", "site.crt", "-subj", f"/CN={NAME}"]
    subprocess.run(
        [*argv, "-addext", f"subjectAltName=DNS:{NAME}"], check=True, capture_output=True
    )


def compare():
    env = {**ENV, "API_KEY": "sk-0123456789abcdef", "SSL_CERT_FILE": str(HERE / "site.crt")}
    outside, inside = (*PYTHON, __file__), in_jail("gateway.py", "--credential", f"API_KEY={NAME}")
    make_certificate()
    with processes(env) as start:
        start(*outside, "serve")
        clients = {"direct": start(*outside, "client"), "--credential": start(*inside, "client")}
        for title, order, rounds, unit in (
            ("A request on a kept-alive HTTPS connection", "/ 200", 30, "us"),
            ("A request on a new HTTPS connection", "/once 10", 10, "ms"),
            ("Downloading 512 MiB over HTTPS", "/bulk 1", 7, "ms"),
        ):
            medians = report(title, race_clients(clients, order, rounds), ["direct"], unit)
        figure("% of the direct rate", 100 * medians["direct"] / medians["--credential"])


def gateway():
    if not (HERE / "stockade-gateway").exists():
        return print("note: stockade-gateway was not built")
    in_own_network(__file__)


if __name__ == "__main__":
    {"serve": serve, "client": client, "compare": compare}[sys.argv[1]]()
