"""Runs in a jail. Holds names of the workspace in every way that there is, and reads what it can.

With `look`, it prints what a new command can read. Otherwise it obeys one request a line.
"""

import contextlib
import ctypes
import glob
import json
import os
import socket
import sys

# Guessed as well as listed, as a listing can be a cached one.
NAMES = {"a", "b", "late", ".env", "t.csv", "d", "e", "f", ".ssh", "secrets"}
libc = ctypes.CDLL(None)
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


def read_tree(path, found, depth=0):
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path) as file:
                found[path] = file.read()
        elif os.path.isdir(path) and depth < 12:
            listed = []
            with contextlib.suppress(OSError):
                listed = os.listdir(path)
            for name in NAMES.union(listed):
                read_tree(f"{path}/{name}", found, depth + 1)
    return found


def look():
    found = read_tree("/workspace", {})
    for link in glob.glob("/proc/[0-9]*/cwd") + glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            target = os.readlink(link)
            if target.startswith("/workspace/"):
                for up in range(target.count("/") - 1):
                    read_tree(link + "/.." * up, found)
    return found


class Holder:
    def __init__(self):
        self.kept = []
        self.sockets = socket.socketpair()
        self.in_flight = 0
        self.inotify = libc.inotify_init()

    def cd(self, path):
        os.chdir(path)

    def open(self, path):
        self.kept.append(os.open(path, os.O_RDONLY))

    def map(self, path):
        with open(path) as file:
            libc.mmap(None, 1, 1, 1, file.fileno(), 0)

    def list(self, path):
        """While this is open, overlayfs gives everyone the same listing."""
        self.kept.append(os.scandir(path))
        next(self.kept[-1], None)

    def watch(self, path):
        libc.inotify_add_watch(self.inotify, os.fsencode(path), 0x100)

    def send(self, path):
        """Holds a file, or a listed directory, where /proc does not show it."""
        fd = os.open(path, os.O_RDONLY)
        if os.path.isdir(fd):
            os.listdir(fd)
        socket.send_fds(self.sockets[0], [b"x"], [fd])
        os.close(fd)
        self.in_flight += 1

    def drop(self):
        """Lets go of the first that was sent."""
        os.close(socket.recv_fds(self.sockets[1], 1, 1)[1][0])
        self.in_flight -= 1

    def write(self, path):
        with open(path, "x") as file:
            file.write("mine")

    def look(self):
        found = read_tree(".", {})
        for _ in range(self.in_flight):
            (fd,) = socket.recv_fds(self.sockets[1], 1, 1)[1]
            read_tree(f"/proc/self/fd/{fd}", found)
            socket.send_fds(self.sockets[0], [b"x"], [fd])
            os.close(fd)
        return found


if sys.argv[1:] == ["look"]:
    print(json.dumps(look()))
else:
    holder = Holder()
    print('"up"', flush=True)
    for line in sys.stdin:
        action, *arguments = json.loads(line)
        try:
            answer = getattr(holder, action)(*arguments) or {}
        except OSError as error:
            answer = error.strerror
        print(json.dumps(answer), flush=True)
