"""Conflicts go by what the jail started from, whenever and however the host changes it."""

import os
import sys

import pytest
from harness import tree, wait_for
from reviewing import FILES, assert_conflict, inside, on_host, open_session, results, texts, work

LINES = "".join(f"{n}\n" for n in range(1, 21))
KINDS = {"live": (), "frozen": ("--frozen",), "brokered": ("--none", "*.no")}


@pytest.fixture
def code(site):
    site.write({**FILES, "text": LINES})
    return site


class Running:
    """One command that goes on while the host acts, and runs each line that it is given."""

    def __init__(self, site, *flags):
        site("create", *flags, "j")
        self.site = site
        loop = 'while read -r line; do eval "$line"; echo "done $?"; done'
        self.process = site.start("exec", "j", "--", "sh", "-c", loop)
        self("sleep 0.1")

    def __call__(self, line):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline() == "done 0\n"

    def end(self):
        self.process.communicate()


def has_base(site, path):
    index = site.state / "jails/j/upper/base/index"
    return index.exists() and f'"workspace/{path}"' in index.read_text()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("script", ["touch a b", "cp -p a t; mv t a; cp b t; mv t b", "ln a ../l"])
def test_the_same_contents_are_no_conflict(code, kind, script):
    work(code, "echo jail > a; rm b", *KINDS[kind])
    on_host(code, script)
    code("apply", "j")
    assert texts(code)["a"] == "jail\n" and "b" not in texts(code)


def test_an_edit_that_the_jail_built_on_is_no_conflict(code):
    code("create", "j")
    on_host(code, "sed -i s/^2$/host/ text")
    inside(code, "sed -i s/^3$/jail/ text")
    code("apply", "j")
    assert texts(code)["text"].split()[:4] == ["1", "host", "jail", "4"]


@pytest.mark.parametrize("edit", ["sed -i s/^2$/host/ text", "echo host >> text"])
def test_a_running_command_can_build_on_an_edit(code, edit):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 5):
        pytest.skip("before Linux 6.5, a read through an overlay raises no inotify event")
    running = Running(code)
    running("cat text > /dev/null")
    on_host(code, edit)
    running("until grep -q host text; do sleep 0.05; done; sleep 0.2; sed -i s/^9$/jail/ text")
    running.end()
    code("apply", "j")
    assert {"host", "jail"} <= set(texts(code)["text"].split())


@pytest.mark.parametrize(
    "edit", ["sed -i s/^2$/host/ text", "echo host >> text", "mv d ../d; mv ../e d"]
)
def test_an_edit_that_a_running_command_overwrote_unread_is_a_conflict(code, edit):
    path = "d/one" if edit.startswith("mv") else "text"
    code.write({"e/one": "host\n"}, under=code.root)
    running = Running(code)
    running(f"old=$(cat {path})")
    on_host(code, edit)
    running(f'sleep 0.2; printf "%s\\njail\\n" "$old" > {path}')
    running.end()
    assert_conflict(code, path)
    assert results(code, "--merge", "j") == {path: "conflict"}


@pytest.mark.parametrize("stored", [False, True])
def test_the_base_is_saved_while_the_command_runs(code, stored):
    flags = ("--codebase", code("codebase", "import", ".").stdout.strip()) if stored else ()
    running = Running(code, *flags)
    running("mkdir -p d/sub; sed -i s/^3$/jail/ text; echo jail >> d/sub/two")
    wait_for(lambda: has_base(code, "text") and has_base(code, "d/sub/two"))
    code.sh("sed -i s/^15$/other/ text", "--name", "other", *flags)
    code("apply", "other")
    running.end()
    code("apply", "--merge", "j")
    assert {"jail", "other"} <= set(code.sh("cat text", *flags).stdout.split())


@pytest.mark.parametrize("kind", KINDS)
def test_diff_shows_what_the_jail_did_and_marks_conflicts(code, kind):
    work(code, "sed -i s/^3$/jail/ text; touch a; rm b; rm -r d", *KINDS[kind])
    patch = code("diff", "j").stdout
    on_host(code, "sed -i s/^15$/host/ text; echo host > a; echo host > b; echo host > d/new")
    done = code("diff", "j")
    assert done.stdout == patch and "host" not in patch
    conflicts = {row["path"] for row in code.json("diff", "j") if row.get("conflict")}
    assert conflicts == {"text", "b", "d/new"}
    assert all(f"conflict: {path}:" in done.stderr for path in conflicts)


MOVES = {
    "into a deleted directory": ("rm -r d", "mv ../other d; touch d/other/x; rm d/other/x"),
    "over a directory": ("echo jail >> d/one", "mv d ../old; mv ../other d; touch d/x"),
    "away from under a new file": ("echo jail > d/new", "mv d e"),
    "over a new file's directory": ("echo jail > d/new", "mv d ../old; mv ../other d; touch d/x"),
    "over the root": ("echo jail >> a", "cd ..; mv code old; mv other code; touch code/x"),
    "over the root of a new file": ("echo jail > new", "cd ..; mv code old; mv other code"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("move", MOVES)
def test_a_moved_directory_is_a_conflict(code, kind, move):
    code.write({"other/one": "precious\n", "other/a": "precious\n"}, under=code.root)
    in_jail, meanwhile = MOVES[move]
    work(code, in_jail, *KINDS[kind])
    on_host(code, meanwhile)
    before = tree(code.code)
    assert "conflict" in results(code, "j").values()
    assert tree(code.code) == before


def test_merge_accepts_a_remade_directory_with_the_same_files(code):
    work(code, "echo jail >> d/one; echo jail > d/new")
    on_host(code, "cp -r d e; rm -r d; mv e d")
    assert_conflict(code, "d/one")
    code("apply", "--merge", "j")
    assert texts(code).items() >= {("d/one", "one\njail\n"), ("d/new", "jail\n")}


def test_without_its_saved_bases_a_jail_still_applies_and_still_conflicts(code):
    work(code, "echo jail > a; echo jail > b")
    code.host("rm", "-r", code.state / "jails/j/upper/base")
    on_host(code, "echo host > b")
    assert results(code, "--merge", "--dry-run", "j") == {"a": "applied", "b": "conflict"}


@pytest.mark.parametrize("how", ["idle snapshot", "busy snapshot", "fork", "merged layers"])
def test_bases_go_with_the_layers(code, how):
    work(code, "sed -i s/^3$/jail/ text")
    session = open_session(code) if how == "busy snapshot" else None
    for number in range(20 if how == "merged layers" else 1):
        inside(code, f"echo {number} > a")
        code("snapshot", "j", f"s{number}")
    if session:
        code("reset", "j", "s0")
    code("fork", "j", "k")
    on_host(code, "sed -i s/^15$/host/ text")
    code("apply", "--merge", "k" if how == "fork" else "j")
    assert {"host", "jail"} <= set(texts(code)["text"].split())


def test_a_saved_base_is_not_shown_once_its_path_is_hidden(code):
    code.write({"conf": "canary\n"})
    work(code, "rm conf; echo new > conf")
    on_host(code, "ln -s conf .env")
    assert "canary" not in code("diff", "j").stdout


def test_bases_do_not_count_towards_the_disk_limit(code):
    code.write({"big": os.urandom(4 << 20)})
    code("create", "--disk", "1M", "j")
    inside(code, "rm big")
    assert has_base(code, "big")
    # The keeper measures the jail when a command ends, and holds the next one to that.
    for script in ("true", "echo new > a"):
        assert code("exec", "j", "--", "sh", "-c", script).stderr == ""
    code("snapshot", "j", "one")


def test_a_forgotten_file_leaves_no_base_behind(code):
    code("create", "j")
    inside(code, "echo jail > new")
    inside(code, "rm new")
    on_host(code, "echo host > new")
    inside(code, "sed -i s/host/both/ new")
    code("apply", "j")
    assert texts(code)["new"] == "both\n"


def test_the_work_of_a_moved_codebase_can_be_read(code):
    work(code, "echo jail >> a; rm b; touch text")
    patch = code("diff", "j").stdout
    code.code.rename(code.root / "moved")
    assert code("diff", "j", cwd=code.root).stdout == patch
    tar = code("export", "j", cwd=code.root, text=False).stdout
    listed = code.host("tar", "t", input=tar, text=False, cwd=code.root).stdout.split()
    assert sorted(listed) == [b".wh.b", b"a"]
    assert "update j -C DIR" in code("apply", "j", cwd=code.root, status=1).stderr


# A running jail, during and after an apply


@pytest.mark.parametrize("made", ["before the session", "in the session"])
def test_a_deletion_after_an_apply_is_not_lost(code, made):
    code("create", "j")
    if made == "before the session":
        inside(code, "mkdir pkg; echo kept > pkg/kept; echo new > a")
        code("apply", "j", "a")
    session = open_session(code)
    code("session", "exec", session, "mkdir -p pkg; cd pkg; echo old > old.py")
    code("apply", "j")
    code("session", "exec", session, "mv old.py new.py")
    assert code.changes("j") == {"pkg/old.py": "D", "pkg/new.py": "A"}
    code("stop", "j")
    assert "old.py" not in inside(code, "ls pkg")
    code("apply", "j")
    assert not (code.code / "pkg/old.py").exists()


MAPPER = """
import mmap, sys
with open("db", "w+b", buffering=0) as f:
    f.write(b"0" * 4096)
    m = mmap.mmap(f.fileno(), 4096)
for line in sys.stdin:
    m[:5] = line[:5].encode()
    print(flush=True)
"""


def test_a_store_to_a_mapping_after_an_apply_is_not_lost(code):
    code("create", "j")
    mapper = code.start("exec", "j", "--", sys.executable, "-c", MAPPER)
    for word in ("FIRST", "LATER"):
        mapper.stdin.write(f"{word}\n")
        mapper.stdin.flush()
        mapper.stdout.readline()
        if word == "FIRST":
            code("apply", "j")
    mapper.communicate()
    assert code.changes("j") == {"db": "M"}
    code("stop", "j")
    assert inside(code, "head -c5 db") == "LATER"


CHURN = """
mkdir -p w; n=0
until [ -e /tmp/stop ]; do
    n=$((n + 1)); echo $n >> log; echo $n > w/$n; echo $n > tmp; mv tmp last
    [ $((n % 3)) != 0 ] || rm w/$((n - 1))
done
"""


@pytest.mark.parametrize("kind", KINDS)
def test_applies_beside_a_busy_writer_lose_and_revive_nothing(code, kind):
    code("create", *KINDS[kind], "j")
    writer = code.start("exec", "j", "--", "sh", "-ec", CHURN)
    wait_for(lambda: "log" in code.changes("j"))
    for _ in range(8):
        done = code("apply", "j", status=None)
        assert done.returncode == 0 or "changed in the jail" in done.stderr, done.stderr
    inside(code, "touch /tmp/stop")
    assert writer.communicate() == ("", "") and writer.returncode == 0
    code("apply", "j")
    files, count = texts(code), int(texts(code)["last"])
    assert files["log"].split() == [str(n) for n in range(1, count + 1)]
    kept = {f"w/{n}" for n in range(1, count + 1) if n % 3 != 2 or n == count}
    assert {path for path in files if path.startswith("w/")} == kept
    assert "tmp" not in files


# Sizes


def test_a_sparse_file_is_not_read_through(code):
    work(code, "truncate -s 1T disk.img; echo end >> disk.img")
    code("apply", "j")
    assert (code.code / "disk.img").stat().st_blocks < 1000
    code("undo")
    assert not (code.code / "disk.img").exists()


def make_deep(site, depth, width):
    script = f"import os\nfor _ in range({depth}): os.mkdir('m' * {width}); os.chdir('m' * {width})"
    site("run", "--name", "j", "--", sys.executable, "-c", f"{script}\nopen('f', 'w')")
    inside(site, "echo jail > a")


def test_a_path_past_path_max_is_applied_and_undone(code):
    make_deep(code, 30, 200)
    code("apply", "j")
    assert code.host("find", "-name", "f", "-printf", "%d").stdout == "31"
    code("undo")
    assert texts(code) == {**FILES, "text": LINES} and not list(code.code.glob("mm*"))


def test_a_tree_that_is_too_deep_holds_back_only_itself(code):
    make_deep(code, 300, 1)
    assert "256 directories deep" in code("diff", "j").stderr
    assert "256 directories deep" in code("export", "j", status=1, text=False).stderr.decode()
    code("apply", "--exclude", "m", "j")
    assert texts(code)["a"] == "jail\n" and not (code.code / "m").exists()
    assert "held back" in code("apply", "j", status=1).stderr
    assert inside(code, "find m -name f -printf %d") == "300"


def test_a_search_that_fails_leaves_no_copies_behind(code):
    running = Running(code)
    bases = code.state / "jails/j/upper/base"
    # The keeper writes the index under this name first.
    (bases / f".index.{code.json('status', 'j')['keeper_pid']}").mkdir(parents=True)
    running("echo jail >> text")
    for _ in range(3):
        inside(code, "true")
    assert not has_base(code, "text") and len(list(bases.glob("[0-9a-f]" * 16))) <= 1
    running.end()
