"""The other sandboxes. Each gives None, with a note, if it cannot run here."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import time

from measure import ENV, HERE, descendants, output

# srt needs node, and either may lie anywhere.
SRT_ENV = {**ENV, "PATH": f"{os.environ.get('PATH', '')}:{ENV['PATH']}"}


@functools.cache
def skip(note):
    print(f"\nnote: skipped {note}")


def upper_layer(layers):
    """bubblewrap's flags for an upper layer in that new directory, or else on a tmpfs."""
    if not layers:
        return "--tmp-overlay", "/workspace"
    for name in ("upper", "work"):
        (layers / name).mkdir(parents=True)
    return "--overlay", str(layers / "upper"), str(layers / "work"), "/workspace"


def bubblewrap(tree, layers=None):
    """The same namespaces and a like root, with no rules and no seccomp."""
    program = shutil.which("bwrap")
    if not program or "--overlay" not in output(program, "--help"):
        return skip("bubblewrap: it has to be 0.11 or later, for --overlay")
    links = [
        word for name in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", name)
    ]
    return [
        *(program, "--unshare-all", "--die-with-parent", "--new-session"),
        *("--ro-bind", "/usr", "/usr", *links, "--proc", "/proc", "--dev", "/dev"),
        *("--tmpfs", "/tmp", "--overlay-src", tree, *upper_layer(layers)),
        *("--chdir", "/workspace"),
    ]


def nsjail(tree):
    """It gets the same seven namespaces, with loopback up, and the root that bubblewrap gets:
    /usr read-only, /proc, an empty /tmp, and a /dev with six devices and a devpts. It also has its
    default rlimits, and a seccomp filter that refuses eight syscalls.

    Its overlay on the tree is read-only, which saves it some work: no option of nsjail makes an
    upper and a work directory for each start. It lacks rules, a scan for secrets, Landlock, /etc,
    a cgroup, and an init: the command is process 1.
    """
    if not shutil.which("nsjail"):
        return skip("nsjail: it is not installed")
    # An overlay with no upper layer needs two lower ones.
    empty = HERE / "empty-layer"
    empty.mkdir(exist_ok=True)
    devices = ("null", "zero", "full", "random", "urandom", "tty")
    refused = "ptrace, mount, unshare, setns, bpf, keyctl, perf_event_open, userfaultfd"
    argv = [
        # By default it would run the command at the lowest priority.
        *(shutil.which("nsjail"), "--mode=o", "--quiet", "--nice_level=0"),
        "--bindmount_ro=/usr",
        *(f"--symlink=usr/{name}:/{name}" for name in ("bin", "lib", "lib64")),
        *(f"--bindmount=/dev/{name}" for name in devices),
        "--mount=none:/dev/pts:devpts:newinstance",
        "--mount=none:/tmp:tmpfs",
        f"--mount=none:/workspace:overlay:userxattr,lowerdir={empty}:{tree}",
        f"--seccomp_string=ERRNO(1) {{ {refused} }} DEFAULT ALLOW",
        *("--cwd=/workspace", "--"),
    ]
    trial = subprocess.run([*argv, "/bin/true"], env=ENV, capture_output=True, text=True)
    return skip(f"nsjail: {trial.stderr.strip()}") if trial.returncode else argv


@functools.cache
def srt(tree):
    """Anthropic's sandbox runtime, with no allowed domains. It works in the current directory."""
    if not shutil.which("srt"):
        return skip("srt: npm install -g @anthropic-ai/sandbox-runtime, with ripgrep and socat")
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [f"{tree}/.env"], "allowWrite": [tree], "denyWrite": []},
    }
    (HERE / "srt.json").write_text(json.dumps(settings))
    argv = [shutil.which("srt"), "--settings", str(HERE / "srt.json")]
    trial = subprocess.run([*argv, "/bin/true"], cwd=tree, env=SRT_ENV, capture_output=True)
    return skip(f"srt: {trial.stderr.decode().strip()}") if trial.returncode else argv


@contextlib.contextmanager
def held_open(sandbox, **options):
    """Yields the pids of a sandbox that waits in `cat`: its own, and that of the `cat`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*sandbox, "/bin/cat"], bufsize=0, **pipes, **options) as process:
        process.stdin.write(b"\n")
        process.stdout.readline()
        pids = descendants(process.pid)
        cat = next(pid for pid in pids if os.readlink(f"/proc/{pid}/exe").endswith("/cat"))
        yield [pid for pid in pids if pid != cat], cat


@contextlib.contextmanager
def plain_overlay(tree, command, layers=None):
    """Yields a contender that times the shell text in one lasting bubblewrap."""
    if not (sandbox := bubblewrap(tree, layers)):
        yield None
        return
    loop = f"while read -r _; do {command} >/dev/null || exit; echo; done"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*sandbox, "sh", "-c", loop], env=ENV, bufsize=0, **pipes) as shell:

        def once():
            start = time.perf_counter()
            shell.stdin.write(b"\n")
            assert shell.stdout.readline()
            return time.perf_counter() - start

        yield once


@contextlib.contextmanager
def nsenter():
    """Yields a command that joins as many namespaces as a jail has, but no filter or limit."""
    if not shutil.which("nsenter") or not shutil.which("unshare"):
        yield skip("nsenter: it comes with util-linux")
        return
    kinds = ("--user", "--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup")
    with held_open(["unshare", *kinds, "--map-current-user", "--fork"]) as (_, cat):
        yield [shutil.which("nsenter"), f"--target={cat}", *kinds, "--preserve-credentials"]
