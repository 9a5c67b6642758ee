"""A scratch home, state directory and codebase, and the real program to run on them."""

import glob
import json
import os
import socket
import stat
import subprocess
import time
from pathlib import Path

BIN = Path(__file__).resolve().parent / "bin"
STOCKADE = str(BIN / "stockade")
IN_VM = socket.gethostname() == "in-vm"
# Only ever waited out when something is broken.
PATIENCE = 240 if IN_VM else 90
# Set by `make crashes` and `make soak`.
FULL = bool(os.environ.get("STOCKADE_TEST_FULL"))


class Site:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.state = root / "state"
        self.code = root / "code"
        self.home.mkdir()
        self.code.mkdir()
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "STOCKADE_HOME": str(self.state),
            # An image that a test lacks must not be looked for on the real network.
            "STOCKADE_OFFLINE": "1",
            "LANG": "C.UTF-8",
            "TERM": "xterm",
        }
        # Flags that put the test programs in a jail, at /probe/NAME.
        self.with_probe = ("--mount-ro", f"{BIN}:/probe")
        # {subcommand: flags} to add to each use of it. See confinement.py.
        self.added_flags = {}

    def write(self, files, under=None):
        """Makes files from {path: text or bytes}. A path that ends in / is a directory."""
        for name, content in files.items():
            path = (under or self.code) / name
            if name.endswith("/"):
                path.mkdir(parents=True, exist_ok=True)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def _options(self, options):
        return {"cwd": self.code, **options, "env": {**self.env, **options.get("env", {})}}

    def host(self, *argv, status=0, **options):
        """Runs a program on the host, in the codebase. status=None accepts any."""
        options = {"text": True, **self._options(options)}
        if options["text"]:
            options.setdefault("errors", "surrogateescape")
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        done = subprocess.run([str(word) for word in argv], timeout=PATIENCE, **options)
        assert status is None or done.returncode == status, (
            f"{argv} exited with {done.returncode}\nstdout: {done.stdout}\nstderr: {done.stderr}"
        )
        return done

    def program(self):
        """The words that start the program, once."""
        return [STOCKADE]

    def with_added_flags(self, args):
        for length in (1, 2):
            if flags := self.added_flags.get(" ".join(map(str, args[:length]))):
                return (*args[:length], *flags, *args[length:])
        return args

    def __call__(self, *args, **options):
        return self.host(*self.program(), *self.with_added_flags(args), **options)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def sh(self, script, *flags, **options):
        """Runs shell text in a new jail, which is discarded unless the flags name it."""
        keep = () if "--name" in flags else ("--rm",)
        return self("run", *keep, *flags, "--", "sh", "-c", script, **options)

    def start(self, *args, **options):
        """Starts the program and returns at once. Its streams are pipes of text."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"text": True, **pipes, **self._options(options)}
        return subprocess.Popen(
            [*self.program(), *map(str, self.with_added_flags(args))], **options
        )

    def changes(self, name, *flags):
        """{path: A, M, D or T}"""
        lines = self("diff", name, "--name-status", *flags).stdout.splitlines()
        return {line[2:]: line[0] for line in lines}

    def jails(self):
        return [jail["name"] for jail in self.json("ls")]

    def git(self, *args, **options):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return self.host("git", *identity, *args, **options)

    def commit(self, files):
        """Makes the codebase a git checkout that tracks these files."""
        self.write(files)
        self.git("init", "-q", "-b", "main")
        self.git("add", "--force", "--", *files)
        self.git("commit", "-qm", "first")

    def close(self):
        if (self.state / "jails").is_dir():
            names = os.listdir(self.state / "jails")
            if names:
                self("rm", "--force", *names, status=None, cwd=self.root)
        # A keeper may still be emptying the trash.
        script = 'chmod -R u+rwx "$0"; rm -rf "$0"'
        wait_for(
            lambda: self.host("sh", "-c", script, self.root, cwd="/", status=None).returncode == 0
        )


def tree(root, times=False):
    """{path: (mode, bytes or link target)} under root, and if asked the times and inode."""
    found = {}
    for directory, directories, files in os.walk(root):
        for name in [*directories, *files, *(["."] if times else [])]:
            path = os.path.join(directory, name)
            info = os.lstat(path)
            content = None
            if stat.S_ISLNK(info.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(info.st_mode) and os.access(path, os.R_OK):
                content = Path(path).read_bytes()
            extra = (info.st_mtime_ns, info.st_ctime_ns, info.st_ino) if times else ()
            found[os.path.relpath(path, root)] = (info.st_mode, content, *extra)
    return found


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def processes(marker):
    """The pids of live processes whose command line holds the marker."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if marker.encode() in Path("/proc", pid, "cmdline").read_bytes():
                found.append(int(pid))
        except OSError:
            continue
    return found


def read_proc(pid, name):
    """Empty if the process has gone, as the keeper's and the server's helpers soon do."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children(pid):
    threads = [os.path.basename(path) for path in glob.glob(f"/proc/{pid}/task/*")]
    lists = (read_proc(pid, f"task/{thread}/children") for thread in threads)
    return [int(child) for listed in lists for child in listed.split()]


def child_named(pid, name):
    """None if there is no such child."""
    return next((child for child in children(pid) if read_proc(child, "comm") == f"{name}\n"), None)
