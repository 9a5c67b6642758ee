import asyncio
import secrets
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import wait_for

PACKAGE = Path(__file__).resolve().parent.parent
ROOT = PACKAGE.parent.parent
TOKEN = "0123456789abcdef0123456789abcdef"
ALL_BYTES = bytes(range(256))
# Would run a command, or split, if it were pasted into shell text or a URL.
AWKWARD = "a b'\"$(touch pasted);&?#%2F+é\n-x"


class Served:
    def __init__(self, site, lines):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.endpoint = f"127.0.0.1:{self.port}"
        self.options = {"endpoint": self.endpoint, "token": TOKEN}
        ini = "\n".join(["[server]", f"token-file = {site.root}/tokens", *lines, ""])
        site.write({"tokens": f"tests {TOKEN}\n", "server.ini": ini}, under=site.root)
        (site.root / "tokens").chmod(0o600)
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        flags = ("-c", site.root / "server.ini", "--listen", self.endpoint)
        self.process = site.start("serve", *flags, **quiet)
        wait_for(self.listens)

    def listens(self):
        assert self.process.poll() is None, "the server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()


def long_sleep():
    """Seconds to sleep for, by which `processes` can find that sleep."""
    return f"9999.{secrets.randbelow(10**12)}"


def program(site, text, *arguments, **options):
    """Runs Python in a process of its own, and returns what it printed."""
    return site.host(sys.executable, "-c", textwrap.dedent(text), *arguments, **options).stdout


async def soon(condition):
    while not condition():
        await asyncio.sleep(0.01)
