"""Mixed rules: what is granted, what is refused, and that there is no way round."""

import os
import signal
import textwrap
from pathlib import Path

import pytest
from harness import STOCKADE, child_named, children, tree, wait_for
from support import LISTENING

PYTHON_ONLY = ("--preset", "read-only", "--write", "*.py", "--view", "docs", "--none", "*.key")
GUARDED = ("--preset", "full-access", "--read", "keep/config", "--none", "*.key")
FILES = {"a.py": "a", "README": "r", "docs/d.py": "d", "src/s.py": "s", "src/x.key": "SECRET"}

PRELUDE = """
import ctypes, errno, os, socket, threading
def fails(call, *args, **options):
    try:
        call(*args, **options)
    except OSError as error:
        return errno.errorcode[error.errno]
"""


def python(site, script, *flags):
    keep = () if "--name" in flags else ("--rm",)
    return site("run", *keep, *flags, "--", "python3", "-c", PRELUDE + textwrap.dedent(script))


def broker_of(client):
    """The broker is a child of the keeper, which is a child of the client."""
    return child_named(children(client.pid)[0], "stockade-broker")


def tell(client, line):
    client.stdin.write(line + "; echo $?\n")
    client.stdin.flush()


def ask(client, line):
    tell(client, line)
    return int(client.stdout.readline())


@pytest.mark.also_vm
def test_python_files_can_be_changed_and_nothing_else(site):
    site.write(FILES)
    before = tree(site.code, times=True)
    script = """
        echo new >src/n.py && echo more >>a.py && mv src/s.py moved.py && rm src/n.py || exit
        for attempt in 'echo x >README' 'echo x >n.txt' 'rm README' 'mv a.py a.txt' 'mkdir d' \
            'mv README r.py' 'echo x >docs/d.py' 'echo x >docs/n.py' 'echo x >n.key' \
            'chmod 777 README' 'touch README' 'ln -s a.py l' 'mv src s.py' 'cat docs/d.py'
        do sh -c "$attempt" 2>&1 | grep -q 'Permission denied' || echo "allowed: $attempt"; done
    """
    assert site.sh(script, "--name", "j", *PYTHON_ONLY).stdout == ""
    assert site.changes("j") == {"a.py": "M", "moved.py": "A", "src/s.py": "D"}
    assert tree(site.code, times=True) == before


def test_the_log_has_the_path_the_call_and_the_rule(site):
    site.write(FILES)
    site.sh("rm README; echo >docs/d.py; mkdir 'a\033b'; true", "--name", "j", *PYTHON_ONLY)
    refused = [e for e in site.json("log", "j") if e["event"] == "refused"]
    assert [(e["action"], e["subject"]) for e in refused][:2] == [
        ("unlinkat", "README"),
        ("openat", "docs/d.py"),
    ]
    assert "view docs" in refused[1]["reason"]
    assert "a\\033b" in site("log", "j").stdout


def test_every_kind_of_change_is_refused(site):
    site.write({"keep/config": "c", "keep/dir/": ""})
    script = """
        fd = os.open("keep/config", os.O_RDONLY)
        for target in ("keep/config", fd, f"/proc/self/fd/{fd}"):
            assert fails(os.chmod, target, 0o777) == "EACCES"
            assert fails(os.chown, target, -1, os.getgid()) == "EACCES"
            assert fails(os.utime, target, (1, 1)) == "EACCES"
            assert fails(os.setxattr, target, "user.a", b"") == "EACCES"
            assert fails(os.removexattr, target, "user.a") == "EACCES"
        assert fails(os.truncate, "keep/config", 0) == "EACCES"
        assert fails(os.open, "keep/config", os.O_RDONLY | os.O_TRUNC) == "EACCES"
        assert fails(os.mkfifo, "keep/f") == fails(os.rmdir, "keep/dir") == "EACCES"
        assert fails(socket.socket(socket.AF_UNIX).bind, "keep/s") == "EACCES"
        assert not os.access("keep/config", os.W_OK) and not os.access("keep", os.W_OK)
        assert os.access(".", os.W_OK) and fails(os.mkdir, "keep/dir") == "EEXIST"
    """
    python(site, script, "--name", "j", "--read", "keep")
    assert site.changes("j") == {}


WAYS_ROUND = {
    "rename away": 'assert fails(os.rename, "keep/config", "mine") == "EACCES"',
    "rename over": 'assert fails(os.rename, "free", "keep/config") == "EACCES"',
    "exchange": 'assert ctypes.CDLL(None).renameat2(-100, b"free", -100, b"keep/config", 2) < 0',
    "hard link": 'assert fails(os.link, "keep/config", "mine") == "EACCES"',
    "hard link as a hidden name": 'assert fails(os.link, "free", "a.key") == "EACCES"',
    "symlink": """
        for n, target in enumerate(["/workspace/keep/config", "/workspace/new.key"]):
            os.symlink(target, f"/tmp/{n}")
            assert fails(open, f"/tmp/{n}", "w") == "EACCES"
    """,
    "renamed parent": 'assert fails(os.rename, "keep", "mine") == "EACCES"',
    "parent renamed into place": """
        os.mkdir("/workspace/ready")
        open("ready/new", "w").close()
        assert fails(os.rename, "ready", "missing") == "EACCES"
        os.unlink("ready/new")
    """,
    "a directory used just before": """
        os.mkdir("ready")
        os.chdir("ready")
        open("new", "x").close()
        os.unlink("new")
        os.rename("../ready", "../missing")
        assert fails(open, "new", "x") == "EACCES"
        os.rmdir("../missing")
    """,
    "proc fd": """
        for flags in (os.O_RDONLY, os.O_PATH):
            path = "/proc/self/fd/%d" % os.open("keep/config", flags)
            assert fails(open, path, "w") == "EACCES"
            assert fails(os.link, path, "mine", src_dir_fd=0, follow_symlinks=True) == "EACCES"
    """,
    "a granted descriptor": """
        fd = os.open("free", os.O_RDWR)
        assert fails(os.open, f"/proc/self/fd/{fd}/../keep/config", os.O_WRONLY) == "ENOTDIR"
        assert fails(os.link, f"/proc/self/fd/{fd}", "a.key", src_dir_fd=0) == "EACCES"
    """,
    "a directory descriptor": """
        for flags in (os.O_RDWR, os.O_CREAT, os.O_CREAT | os.O_PATH, os.O_TRUNC | os.O_DIRECTORY):
            try:
                assert os.fstatvfs(os.open("keep", flags)).f_flag & os.ST_RDONLY
            except OSError as error:
                assert error.errno in (errno.EISDIR, errno.EINVAL, errno.EROFS)
    """,
    "O_TMPFILE": """
        try:
            path = "/proc/self/fd/%d" % os.open("keep", os.O_TMPFILE | os.O_WRONLY)
        except OSError as error:
            assert error.errno == errno.EOPNOTSUPP, "overlayfs has it from Linux 6.10"
        else:
            assert fails(os.link, path, "a.key", src_dir_fd=0) == "EACCES"
            os.link(path, "named", src_dir_fd=0)
            os.unlink("named")
    """,
    "a second thread": """
        libc, path, done = ctypes.CDLL(None), ctypes.create_string_buffer(32), False
        def flip():
            while not done:
                for text in (b"keep/config\\0", b"free\\0"):
                    ctypes.memmove(path, text, len(text))
        threading.Thread(target=flip, daemon=True).start()
        opened = set()
        for _ in range(1500):
            fd = libc.open(path, os.O_WRONLY)
            if fd >= 0:
                opened.add(os.readlink(f"/proc/self/fd/{fd}"))
                os.close(fd)
        done = True
        assert opened == {"/workspace/free"}, opened
    """,
    "a granted descriptor that is swapped": """
        granted, other = os.open("new", os.O_CREAT | os.O_WRONLY), os.open("keep/config", 0)
        swapped = os.dup(granted)
        def flip():
            while True:
                for fd in (other, granted):
                    os.dup2(fd, swapped)
        threading.Thread(target=flip, daemon=True).start()
        results = {fails(os.fchmod, swapped, 0o707) for _ in range(1500)}
        assert results <= {None, "EACCES", "EROFS"}, results
        os.unlink("new")
    """,
    "a symlink with a writable name": """
        for target in ("new.key", "keep/config"):
            os.symlink(target, "link")
            assert fails(open, "link", "x") == fails(os.mkdir, "link") == "EEXIST"
            assert fails(open, "link", "w") == "EACCES"
            os.unlink("link")
    """,
}


@pytest.mark.parametrize("way", WAYS_ROUND)
def test_there_is_no_way_round(site, way):
    site.write({"keep/config": "c", "free": "f"})
    python(site, WAYS_ROUND[way], "--name", "j", *GUARDED, "--read", "missing/new")
    assert site.changes("j") == {}


def test_a_missing_read_only_file_cannot_be_made(site):
    done = site.sh("echo x >.envrc", "--name", "j", "--read", ".envrc", status=2)
    assert "Permission denied" in done.stderr
    assert site.changes("j") == {}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("level", "error"), [("none", "ENOENT"), ("view", "EACCES")])
def test_a_hidden_file_in_a_writable_tree_is_never_an_empty_read(site, level, error, order):
    site.write({"token.txt": "SECRET", "private/a": "SECRET"})
    rules = [("--write", "**/*"), (f"--{level}", "token.txt"), (f"--{level}", "private")][::order]
    script = f"""
        assert fails(open, "token.txt") == fails(open, "private/a") == "{error}"
        assert fails(open, "token.txt", "w") and fails(open, "private/new", "w")
        assert fails(os.chmod, "token.txt", 0o644) and fails(os.makedirs, "private/d")
    """
    python(site, script, "--preset", "empty", *[word for rule in rules for word in rule])


def test_agent_safe_holds(site):
    site.write({"a.c": "", ".git/HEAD": "", ".env.local": "", "x/secrets/a": "", "credentials": ""})
    script = """
        assert sorted(os.listdir()) == ["a.c", "output", "tmp", "x"] and not os.listdir("x")
        os.makedirs("output/deep/er")
        open("output/deep/er/f", "w").close()
        open("tmp/t", "w").close()
        for path in ("a.c", "b.c", "output/.env", "output/k.pem", "tmp/credentials.json"):
            assert fails(open, path, "w") == "EACCES", path
        assert fails(os.mkdir, "output/secrets") == fails(os.mkdir, "output/.git") == "EACCES"
    """
    python(site, script, "--name", "j", "--preset", "agent-safe")
    assert site.changes("j") == {"output/deep/er/f": "A", "tmp/t": "A"}


def test_a_read_only_link_protects_its_target(site):
    site.write({"real.conf": "c"})
    os.symlink("real.conf", site.code / "conf")
    python(site, 'assert fails(open, "real.conf", "w") == "EACCES"', "--read", "conf")


@pytest.mark.also_vm
@pytest.mark.parametrize("preset", ["default", "development"])
def test_a_directory_of_the_codebase_can_be_renamed(site, preset):
    site.write({"d/f": "f", "d/.env": "SECRET", "d/locked/g": "g", "d/big": bytes(2 << 20)})
    (site.code / "d/locked").chmod(0o555)
    script = """
        with open("d/f", "a") as held:
            os.rename("d", "e")
            held.write("!")
        assert open("e/f").read() == "f!" and sorted(os.listdir("e")) == ["big", "f", "locked"]
        assert os.stat("e/locked").st_mode & 0o777 == 0o555 and not os.path.exists("d")
        os.rename("e", "d")
        assert not os.path.exists("d/.env")
    """
    python(site, script, "--name", "j", "--preset", preset)
    assert site.changes("j") == {"d/f": "M"}
    assert (site.code / "d/.env").read_text() == "SECRET"


def test_a_directory_of_an_overlay_mount_can_be_renamed_in_a_read_only_jail(site):
    site.write({"cache/d/f": "f"}, under=site.root)
    flags = ("--preset", "read-only", "--mount-overlay", f"{site.root}/cache:/cache")
    python(site, 'os.rename("/cache/d", "/cache/e"); open("/cache/e/f")', *flags)


@pytest.mark.parametrize("prefix", ["", "/workspace/", "absolute/../"])
def test_nothing_is_changed_beneath_a_mount_in_the_workspace(site, prefix):
    site.write({"vendor/old": "covered", "shown/old": "mounted", "empty/": "", "file": ""})
    (site.code / "absolute").symlink_to("/workspace/shown")
    script = f"""
        print(fails(open, "{prefix}vendor/new", "x"), fails(open, "{prefix}vendor/new", "w"),
              fails(os.mkdir, "{prefix}vendor/dir"), fails(os.unlink, "{prefix}vendor/old"),
              open("vendor/old").read())
        assert fails(os.rmdir, "{prefix}empty") in ("EBUSY", "EROFS")
        assert fails(os.unlink, "{prefix}file") in ("EBUSY", "EROFS")
        assert fails(open, "{prefix}file", "x") == "EEXIST"
    """
    sources = {"vendor": "shown", "empty": "shown", "file": "shown/old"}
    mounts = [f"--mount-ro={site.code}/{source}:/workspace/{at}" for at, source in sources.items()]
    done = python(site, script, "--name", "j", *GUARDED, *mounts)
    assert done.stdout == "EROFS EROFS EROFS EROFS mounted\n"
    assert site.changes("j") == {}


def test_a_new_name_lands_where_its_path_leads(site):
    site.write({"a/b/old": ""})
    script = """
        os.symlink("a/b", "link")
        os.symlink("a/target", "dangling")
        open("link/../beside", "x").close()
        open("dangling", "w").close()
        os.mkdir("first")
        os.chdir("first")
        open("before", "x").close()
        os.rename("../first", "../second")
        os.mkdir("../first")
        open("before-too", "x").close()
        os.rename("../second", "../third")
        open("after", "x").close()
        os.chdir("..")
        print(*(sorted(os.listdir(name)) for name in ("a", "first", "third")))
    """
    expected = "['b', 'beside', 'target'] [] ['after', 'before', 'before-too']\n"
    assert python(site, script, *GUARDED).stdout == expected


def test_a_refusal_beside_a_granted_name_is_logged(site):
    site.write({"src/s.py": "", "src/notes": "", "src/shown.py": ""})
    script = """
        open("src/new.py", "x").close()
        assert fails(open, "src/new.key", "x") == fails(os.mkdir, "src/dir") == "EACCES"
        assert fails(os.unlink, "src/notes") == fails(os.unlink, "src/shown.py") == "EACCES"
        assert fails(os.unlink, "src/absent") == "ENOENT"
    """
    python(site, script, "--name", "j", *PYTHON_ONLY, "--view", "src/shown.py")
    refused = [event["subject"] for event in site.json("log", "j") if event["event"] == "refused"]
    assert refused == ["src/new.key", "src/dir", "src/notes", "src/shown.py"]


def test_overlayfs_takes_no_attribute_from_a_granted_descriptor(site):
    site.write({"keep/config": "c"})
    script = """
        fd = os.open("new", os.O_CREAT | os.O_WRONLY)
        os.setxattr(fd, "user.plain", b"")
        for name in ("redirect", "metacopy", "whiteout", "origin"):
            fails(os.setxattr, fd, f"user.overlay.{name}", b"/keep/config")
    """
    python(site, script, "--name", "j", *GUARDED)
    (stored,) = site.state.rglob("new")
    assert [name for name in os.listxattr(stored) if ".overlay.overlay." not in name] == [
        "user.plain"
    ]


def test_a_socket_keeps_the_name_that_it_was_bound_with(site):
    site.write({"run/": ""})
    script = """
        for name in ("s", "run/s", "./t", "/workspace/run/t"):
            server = socket.socket(socket.AF_UNIX)
            server.bind(name)
            server.listen()
            assert server.getsockname() == name
            socket.socket(socket.AF_UNIX).connect(name)
    """
    python(site, script, *GUARDED)


def test_a_fifo_stalls_no_one_else(site):
    script = "mkfifo p; echo sent >p & sleep 0.1; echo x >f; cat p"
    assert site.sh(script, *GUARDED).stdout == "sent\n"


def test_a_new_program_runs_at_once(site):
    script = """
        for n in range(200):
            fd = os.open(f"p{n}", os.O_CREAT | os.O_WRONLY, 0o755)
            os.write(fd, b"#!/bin/true\\n")
            os.close(fd)
            os.waitpid(os.posix_spawn(f"./p{n}", ["p"], {}), 0)
    """
    python(site, script, *GUARDED)


def test_a_caller_that_cannot_be_traced_is_served(site):
    script = """
        ctypes.CDLL(None).prctl(4, 0)
        os.mkdir("d", dir_fd=os.open(".", os.O_RDONLY))
        os.chmod(os.open("d", os.O_RDONLY), 0o700)
    """
    python(site, script, *GUARDED)


def test_a_blocked_open_stalls_no_one_else(site):
    """A lease holds an open up as a slow copy-up would, and for as long as the test likes."""
    script = """
        import fcntl, signal, time
        open("leased", "w").close()
        broken = []
        signal.signal(signal.SIGIO, lambda *_: broken.append(True))
        held = os.open("leased", os.O_RDONLY)
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        waiter = threading.Thread(target=lambda: open("leased", "w"))
        waiter.start()
        while not broken:
            time.sleep(0.01)
        os.mkdir("meanwhile")
        assert waiter.is_alive()
        os.close(held)
        waiter.join()
    """
    python(site, script, *GUARDED)


def test_a_killed_broker_grants_nothing_and_is_replaced(site):
    site.write({"keep/config": "c"})
    with site.start("run", "--name", "j", *GUARDED, "--", "sh") as client:
        assert ask(client, "true") == 0
        assert broker_of(client) is None
        assert ask(client, "echo 1 >one") == 0
        first = broker_of(client)
        os.kill(first, signal.SIGSTOP)
        assert ask(client, "cat keep/config >&2") == 0
        tell(client, "sh -c 'echo x >keep/config'")
        os.kill(first, signal.SIGKILL)
        assert int(client.stdout.readline()) != 0
        wait_for(lambda: ask(client, "sh -c 'echo 2 >two'") == 0)
        assert broker_of(client) != first
        client.stdin.close()
    assert site.changes("j") == {"one": "A", "two": "A"}


def test_the_broker_is_confined(site):
    with site.start("run", "--rm", *GUARDED, "--", "sh") as client:
        assert ask(client, "echo >f") == 0
        status = Path(f"/proc/{broker_of(client)}/status").read_text()
        client.stdin.close()
    # CAP_SYS_PTRACE, and in reserve for root commands CAP_DAC_OVERRIDE.
    assert "CapPrm:\t0000000000080002" in status and "Seccomp:\t2" in status
    assert "CapEff:\t0000000000080000" in status


def test_mixed_rules_are_refused_under_an_outer_listener(site):
    done = site.host(*LISTENING, STOCKADE, "run", "--rm", *GUARDED, "--", "true", status=125)
    assert "outer sandbox" in done.stderr


@pytest.mark.root
@pytest.mark.parametrize("user", [(), ("--user", "1500")])
def test_root_gets_the_same(site, user):
    site.write(FILES)
    script = "echo x >n.py && stat -c %u n.py && ! (echo x >README) && ! cat docs/d.py"
    assert site.sh(script, *PYTHON_ONLY, *user).stdout == ("1500\n" if user else "0\n")


TOOLS = {
    "git": """
        echo 2 >>a.c; git stash -q; git checkout -qb other; git stash pop -q; git mv sub moved
        git commit -qam two; git checkout -q main; git gc -q; git fsck; test -f sub/f
        test -z "$(git status --porcelain)"
    """,
    "make": "make -s -j4 && ./a && ./b",
    "tar": "tar cf /tmp/t.tar . && mkdir x && tar xf /tmp/t.tar -C x && diff -r sub x/sub",
    "sed": "sed -i s/return/RETURN/ a.c && grep -q RETURN a.c",
    "sqlite": """
        sqlite3 db 'pragma journal_mode=wal; create table t(a); insert into t values(7)'
        test "$(sqlite3 db 'select a from t')" = 7
    """,
    "npm": """
        mkdir dep app; echo '{"name":"dep","version":"1.0.0"}' >dep/package.json
        echo 'exports.n = 7' >dep/index.js; (cd dep; npm pack --offline -s); cd app
        echo {} >package.json; npm install --offline --no-audit -s ../dep/dep-1.0.0.tgz
        node -e 'fs.renameSync("../sub", "../moved"); process.exit(require("dep").n - 7)'
    """,
    "venv": """python3 -m venv --without-pip v && v/bin/python -m site""",
    "cargo": "cargo new -q --vcs none hi && cd hi && cargo build -q --offline && target/debug/hi",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_tools_work_under_the_development_preset(site, tool):
    program = "int main(void) { return 0; }\n"
    site.commit({"a.c": program, "b.c": program, "Makefile": "all: a b\n", "sub/f": "f"})
    site.sh(f"set -e\n{TOOLS[tool]}", "--name", "j", "--preset", "development")
    assert site.changes("j", "--all")


def test_pip_installs_under_the_development_preset(site):
    site.sh("python3 -m venv v && v/bin/pip --version", "--preset", "development")
