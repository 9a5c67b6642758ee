"""A jail whose commands hold names of the workspace, by running holder.py."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest
from harness import PATIENCE, STOCKADE, wait_for
from support import refusing

HOLDER = Path(__file__).with_name("holder.py")
PYTHON = ("/usr/bin/python3", "-ISB", "/holder.py")
CANARY = "CANARY"
WATCHING = {"inotify": (), "polling": refusing("inotify_init1", "24")}


class Holder:
    """holder.py as a command. Once it has been killed, each answer is None."""

    def __init__(self, site):
        self.client = site.start("exec", "j", "--", *PYTHON)
        assert self.client.stdout.readline(), self.client.stderr.read()

    def __call__(self, action, *paths):
        if self.client.returncode is not None:
            return None
        with contextlib.suppress(BrokenPipeError):
            request = json.dumps([action, *(f"/workspace/{path}" for path in paths)])
            os.write(self.client.stdin.fileno(), f"{request}\n".encode())
        return json.loads(self.client.stdout.readline() or "null")

    def await_empty(self):
        """If the keeper looks just as the holder has a hidden file open, it kills the holder."""
        wait_for(lambda: not self("look"))
        assert self("look") == {} or "open, which the rules now hide" in self.end()

    def end(self):
        """Returns what Stockade said on its stderr."""
        return "" if self.client.stdin.closed else self.client.communicate(timeout=PATIENCE)[1]


class Jail:
    def __init__(self, site, watching):
        self.site = site
        self.wrapper = WATCHING[watching]
        self.holders = []

    def start(self, files, *flags):
        self.site.write(files)
        self.site("create", "--mount-ro", f"{HOLDER}:/holder.py", *flags, "j")
        self.site.host(*self.wrapper, STOCKADE, "start", "j")

    def hold(self, *requests):
        self.site.host(*self.wrapper, STOCKADE, "start", "j")
        self.holders.append(Holder(self.site))
        for request in requests:
            assert self.holders[-1](*request.split()) == {}
        # By the next command the keeper watches every directory.
        self.site("exec", "j", "--", "true")
        return self.holders[-1]

    def look(self):
        """{path: text} of all that a new command, and then each holder, can read."""
        done = self.site("exec", "j", "--", *PYTHON, "look", status=None)
        if "the jail was stopped" in done.stderr:
            done = self.site("exec", "j", "--", *PYTHON, "look")
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        for number, holder in enumerate(self.holders):
            found |= {f"{number}:{path}": text for path, text in (holder("look") or {}).items()}
        return found

    def leaks(self):
        return [path for path, text in self.look().items() if CANARY in text]

    def workspace(self):
        return {path[11:]: text for path, text in self.look().items() if path[:11] == "/workspace/"}

    @contextlib.contextmanager
    def keeper_paused(self):
        keeper = self.site.json("status", "j")["keeper_pid"]
        os.kill(keeper, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(keeper, signal.SIGCONT)

    @contextlib.contextmanager
    def losing_events(self):
        """Overflows the keeper's inotify queue."""
        limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        if limit > 100_000:
            pytest.skip("inotify's queue is too long here to overflow it")
        with self.keeper_paused():
            # The kernel merges equal events that follow each other.
            self.site.write({"0": "", "1": ""})
            for number in range(limit):
                os.utime(self.site.code / str(number % 2))
            yield

    def release(self):
        while self.holders:
            self.holders.pop().end()


def move(site, old, new):
    (site.code / old).rename(site.code / new)
