"""`run` from start to end, and the commands that manage what it leaves."""

import os
import random
import re
import signal
import socket
import subprocess

import pytest
from harness import STOCKADE, children, processes, tree, wait_for
from support import config_flags, endless_input, finish, long_sleep, reported, running

PROJECT = {
    "Makefile": "hello: hello.o\nhello.o: hello.c\n",
    "hello.c": '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n',
    ".gitignore": ".env\n",
}


def test_a_build_leaves_the_checkout_untouched_and_can_be_undone(site):
    site.commit(PROJECT)
    site.write({".env": "TOKEN=1\n"})
    before = tree(site.code, times=True)

    site("run", "--name", "try", "--", "make")
    assert site.changes("try") == {"hello": "A", "hello.o": "A"}
    assert site.sh("make -s && ./hello && test ! -e .env").stdout == "hello\n"
    site("reset", "try")
    assert site.changes("try") == {}
    assert site.jails() == ["try"]
    assert tree(site.code, times=True) == before


@pytest.mark.also_vm
def test_name_status_tells_each_kind_of_change(site):
    site.write(dict.fromkeys(("edited", "gone", "linked", "mode", "touched", "d/a", "e/a"), "1\n"))
    site.sh(
        """set -e; echo 2 >edited; rm gone; ln -sf edited linked; chmod +x mode; touch touched
        rm -r d e; mkdir d; echo >d/b; echo >'new\tname'; echo >é; echo >brief; rm brief""",
        *("--name", "j"),
    )
    assert site.changes("j") == {
        "edited": "M",
        "gone": "D",
        "linked": "T",
        "mode": "M",
        "d/a": "D",
        "d/b": "A",
        "e/a": "D",
        r'"new\tname"': "A",
        r'"\303\251"': "A",
    }
    assert site.changes("j", "d") == {"d/a": "D", "d/b": "A"}


@pytest.mark.parametrize(
    "script, flags, kept",
    [
        ("true", (), 0),
        ("echo >/tmp/a; echo >~/a", (), 0),
        ("touch a; git status", (), 0),
        ("echo >b", (), 1),
        ("echo >b", ("--rm",), 0),
        ("true", ("--name", "j"), 1),
    ],
)
def test_a_jail_is_kept_if_named_or_changed(site, script, flags, kept):
    site.commit({"a": "1\n"})
    site("run", *flags, "--", "sh", "-c", script)
    assert len(site.jails()) == kept


@pytest.mark.parametrize(
    "command, status, said",
    [
        (["sh", "-c", "exit 42"], 42, ""),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["sh", "-c", "kill -KILL $$"], 137, ""),
        (["./plain"], 126, "Permission denied"),
        (["/usr"], 126, "Permission denied"),
        (["no-such-command"], 127, "no-such-command: command not found"),
        (["./orphan"], 127, "interpreter"),
    ],
)
def test_exit_status(site, command, status, said):
    site.write({"plain": "true\n", "orphan": "#!/no/such/shell\n"})
    (site.code / "orphan").chmod(0o755)
    done = site("run", "--rm", "--", *command, status=status)
    assert done.stdout == ""
    assert said in done.stderr if said else done.stderr == ""


@pytest.mark.parametrize(
    "flags, said",
    [
        (["--memroy", "1G"], "--memory"),
        (["--memory", "lots"], "512M"),
        (["--memory"], "needs a value"),
        (["--rm=yes"], "takes no value"),
        (["--preset", "defualt"], "default"),
        (["--name", "../up"], "cannot name"),
        (["--name", "x" * 65], "64"),
        (["-C", "missing"], "missing"),
        (["-w", "missing"], "/workspace/missing"),
        (["--report", "/no/such/directory/report"], "/no/such/directory/report"),
        (["--user", "0"], "only root"),
    ],
)
def test_a_failure_of_stockade_is_125_and_runs_nothing(site, flags, said):
    done = site("run", *flags, "--", "echo", "ran", status=125)
    assert done.stdout == ""
    assert said in done.stderr
    assert site.jails() == []


def test_arguments_arrive_unchanged(site):
    words = ["", "a b", "--rm", "--", "*", "$HOME", "line\nbreak", "\udcff", "x" * 100_000]
    assert site("run", "printf", r"%s\0", *words).stdout.split("\0")[:-1] == words


def test_the_default_command_is_a_shell(site):
    assert site("run", input="echo $((6 * 7)); exit 3\n", status=3).stdout == "42\n"


@pytest.mark.parametrize("place", ["root", "home"])
def test_the_root_and_the_home_must_be_named_outright(site, place):
    done = site("run", "true", cwd=site.home if place == "home" else "/", status=125)
    assert "-C" in done.stderr


def test_the_home_can_be_the_codebase(site):
    site.write({"a": "1\n", ".ssh/id_rsa": "key"}, under=site.home)
    assert site.sh("ls -A; ls -A ~", "-C", site.home).stdout == "a\n"


def test_pipes_are_binary_clean_and_stay_apart(site):
    data = bytes(range(256)) + random.Random(1).randbytes(3_000_000)
    done = site.sh("tee /tmp/copy; head -c 1000000 /tmp/copy >&2", input=data, text=False)
    assert done.stdout == data
    assert done.stderr == data[:1_000_000]


def test_joined_outputs_keep_their_order(site):
    script = "for i in $(seq 200); do echo $i; echo $i >&2; done"
    lines = site.sh(script, stderr=subprocess.STDOUT).stdout.split()
    assert lines == [str(i // 2) for i in range(2, 402)]


def test_dev_stdout_works_as_a_pipe_a_file_and_a_socket(site):
    script = "echo one >/dev/stdout; echo two >/dev/stdout"
    assert site.sh(script).stdout == "one\ntwo\n"
    log = site.root / "log"
    log.write_text("earlier\n")
    with log.open("a") as out:
        site.sh(script, stdout=out)
    assert log.read_text() == "earlier\none\ntwo\n"
    ours, theirs = socket.socketpair()
    with ours, theirs:
        site.sh(script, stdout=theirs)
        assert ours.recv(100) == b"one\ntwo\n"


def test_no_host_descriptor_enters(site):
    site.write({"in": "input\n", "other": "other\n"}, under=site.home)
    before = tree(site.home)
    script = "cat; chmod 777 /proc/self/fd/0; echo x >/proc/self/fd/0; ls /proc/$$/fd"
    with open(site.home / "in") as given, open(site.home / "other") as other:
        done = site.sh(script, stdin=given, pass_fds=[other.fileno()])
    assert done.stdout.split() == ["input", "0", "1", "2"]
    assert tree(site.home) == before


def test_a_reader_that_leaves_gives_the_command_sigpipe(site):
    with running(site, "exec yes") as client:
        client.stdout.close()
        assert client.wait() == 128 + signal.SIGPIPE


def test_output_that_cannot_be_written_is_a_failure(site):
    with open("/dev/full", "w") as full:
        assert "No space left" in site.sh("echo lost", stdout=full, status=125).stderr


def test_closed_streams_and_unread_input_do_no_harm(site):
    site.host("sh", "-c", '"$0" run --name j -- sh -c "echo a; cat >b" <&- >&- 2>&-', STOCKADE)
    assert site.changes("j") == {"b": "A"}
    with endless_input() as reader:
        assert site.sh("echo done", stdin=reader).stdout == "done\n"


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_a_signal_is_passed_on_once(site, name):
    number = signal.Signals[f"SIG{name}"]
    script = f"trap 'echo caught' {name}; echo ready; read _ || read _; exit 7"
    # A shell ignores INT and QUIT for its background jobs, and this run may be one.
    with running(site, script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as client:
        client.send_signal(number)
        assert client.stdout.readline() == "caught\n"
        done = finish(client)
    assert (done.returncode, done.stdout) == (7, "")


def test_term_ends_a_command_that_does_not_trap_it(site):
    with running(site, "echo ready; exec sleep 600") as client:
        client.terminate()
        assert finish(client).returncode == 143


@pytest.mark.parametrize("ending", ["exit", "timeout", "kill client", "kill keeper", "rm", "reset"])
def test_no_process_outlives_the_jail(site, ending):
    sleep, marker = long_sleep()
    script = f"echo >saved; (trap '' TERM HUP; setsid {sleep} &); echo ready; read _"
    flags = ("--timeout", "2s") if ending == "timeout" else ()
    with running(site, script, "--name", "j", *flags) as client:
        wait_for(lambda: processes(marker) or client.poll() == 124)
        if ending == "exit":
            assert finish(client, "\n").returncode == 0
        elif ending == "timeout":
            assert client.wait() == 124
        elif ending == "kill client":
            client.kill()
        elif ending == "kill keeper":
            os.kill(children(client.pid)[0], signal.SIGKILL)
            assert client.wait() == 125
        else:
            site(ending, "j", *(["--force"] if ending == "rm" else []))
        if ending.startswith("kill"):
            wait_for(lambda: not processes(marker))
        assert processes(marker) == []
    if ending not in ("rm", "reset"):
        assert site.changes("j") == {"saved": "A"}


def test_a_stopped_client_stops_no_timer(site):
    with running(site, "echo ready; sleep 600", "--timeout", "1s", "--name", "j") as client:
        client.send_signal(signal.SIGSTOP)
        wait_for(lambda: site.json("ls")[0]["state"] == "stopped")
        client.send_signal(signal.SIGCONT)
        assert client.wait() == 124


def test_init_reaps_orphans_and_takes_no_signal_from_inside(site):
    script = """kill -KILL 1; kill -TERM 1; kill -STOP 1
        orphan=$(sh -c 'true & echo $!'); while test -e /proc/$orphan; do :; done; echo reaped"""
    assert site.sh(script).stdout == "reaped\n"


@pytest.mark.parametrize(
    "script, status, ended_by, number",
    [("exit 3", 3, "exit", None), ("kill -USR1 $$", 138, "signal", 10)],
)
def test_report(site, script, status, ended_by, number):
    _, report = reported(site, f"/probe/probe memory 20; {script}", status=status)
    assert (report["exit_status"], report["ended_by"]) == (status, ended_by)
    assert (report["signal"], report["limits"], report["jail"]) == (number, {}, None)
    assert report["wall_seconds"] > 0 and report["cpu_seconds"] > 0
    assert report["peak_memory_bytes"] >= 20 << 20


def test_many_runs_share_a_new_state_directory(site):
    site.write({"a": "host\n"})
    script = "echo $0 >>a; cat a"
    clients = [site.start("run", "--", "sh", "-c", script, i) for i in range(12)]
    for i, done in enumerate(map(finish, clients)):
        assert (done.stdout, done.stderr) == (f"host\n{i}\n", "")
    assert len(site.jails()) == 12


def test_a_name_in_use_is_refused_and_its_jail_unharmed(site):
    site.sh("echo >a", "--name", "j")
    assert "stockade rm j" in site.sh("echo >b", "--name", "j", status=125).stderr
    assert site.changes("j") == {"a": "A"}


def test_ls_shows_state_codebase_and_labels(site):
    assert site("ls").stdout == ""
    site.sh("true", "--name", "old", "--label", "team=a")
    with running(site, "echo ready; cat", "--name", "new", "--label", "team=b"):
        rows = [(j["name"], j["state"], j["codebase"], j["labels"]) for j in site.json("ls")]
        assert rows == [
            ("new", "running", str(site.code), {"team": "b"}),
            ("old", "stopped", str(site.code), {"team": "a"}),
        ]
    table = site("ls", "--label", "team=a").stdout.splitlines()
    assert [line.split()[:2] for line in table] == [["NAME", "STATE"], ["old", "stopped"]]
    assert len(site.json("ls", "--label", "team")) == 2


def test_rm_needs_force_to_drop_changes(site):
    site.sh("true", "--name", "clean")
    site.sh("echo >a", "--name", "dirty")
    assert "--force" in site("rm", "dirty", "clean", status=1).stderr
    assert site.jails() == ["dirty"]
    assert "Did you mean dirty" in site("rm", "dirtu", status=1).stderr
    site("rm", "--force", "dirty")
    assert site.jails() == []


def test_rm_selects_by_label(site):
    for name, team in [("a", "x"), ("b", "x"), ("c", "y")]:
        site.sh("true", "--name", name, "--label", f"team={team}")
    site("rm", status=2)
    site("rm", "--label", "team=x")
    assert site.jails() == ["c"]


@pytest.mark.parametrize("command", [("reset",), ("rm", "--force")])
def test_mode_000_directories_leave_nothing_behind(site, command):
    script = """for d in . /tmp ~; do
        mkdir -p $d/x/y && echo >$d/x/y/litter && chmod 0 $d/x/y/litter $d/x/y $d/x || exit; done"""
    site.sh(script, "--name", "j")
    assert site.changes("j") == {"x/y/litter": "A"}
    site(*command, "j")
    wait_for(lambda: not any("x" in directories for _, directories, _ in os.walk(site.state)))


def test_the_state_directory_is_private_and_versioned(site):
    site.sh("true")
    assert site.state.stat().st_mode & 0o777 == 0o700
    (site.state / "format").write_text("999\n")
    assert "format 999" in site.sh("true", status=125).stderr


def test_where_state_lives(site):
    def state(*flags, **env):
        site.sh("true", "--name", "j", *flags, env={"STOCKADE_HOME": "", **env})

    state()
    state(XDG_STATE_HOME=str(site.root / "xdg"))
    state(*config_flags(site, "[jail]\nstate = named\n"))
    for place in ("home/.local/state/stockade", "xdg/stockade", "named"):
        assert (site.root / place / "jails/j").is_dir()


def test_every_command_has_help(site):
    commands = re.findall(r"^  (\w+) ", site("--help").stdout, re.MULTILINE)
    assert {"run", "diff", "reset", "ls", "rm", "check", "config", "doctor"} <= set(commands)
    for command in commands:
        text = site(command, "--help").stdout
        assert text.startswith(f"usage: stockade {command}")
        assert site("help", command).stdout == text
    assert not site.state.exists()


def test_version_and_misuse(site):
    assert re.fullmatch(r"stockade \d+\.\d+\.\d+\n", site("--version").stdout)
    assert "--help" in site(status=2).stderr
    assert "Did you mean doctor" in site("docter", status=2).stderr
    assert "usage:" in site("diff", status=2).stderr
    assert "no jail named" in site("diff", "missing", status=1).stderr
