"""Jobs on a terminal, signals to jobs, and what jobs report that they used."""

import shutil

import pytest
from harness import wait_for


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


class Job:
    def __init__(self, api, command, **fields):
        self.api, self.box, self.offset = api, api.sandbox(), 0
        fields = {"command": command, "tty": {"rows": 24, "cols": 80}, **fields}
        self.route = f"jobs/{api.post(f'{self.box}/jobs', fields)['id']}"

    def post(self, action, reason=None, **fields):
        return self.api.post(f"{self.route}/{action}", fields, reason=reason)

    def type(self, keys):
        self.post("stdin", data=keys)

    def output(self):
        return self.api.get(f"{self.route}/output?offset={self.offset}")

    def expect(self, text):
        """Waits for the text, and skips the output up to its end."""
        wait_for(lambda: text in self.output()["stdout"])
        self.offset += len("".join(self.output()["stdout"].partition(text)[:2]).encode())

    def wait(self):
        return self.api.get(f"{self.route}?wait=60s")


@needs("vim")
def test_vim_edits_a_file_and_follows_a_resize(api):
    job = Job(api, "vim -u NONE -N note")
    job.expect("note")
    job.post("resize", rows=40, cols=123)

    # vim acts on SIGWINCH only while it waits for a key, so keys that are there first go ahead.
    def shows_new_size():
        job.type(':echo &lines . "x" . &columns\r')
        return "40x123" in job.output()["stdout"]

    wait_for(shows_new_size)
    job.type('i\x12=&lines . "x" . &columns\r\x1b:wq\r')
    assert job.wait()["exitCode"] == 0
    assert api.get(f"{job.box}/files/note").body == b"40x123\n"


@needs("gdb")
def test_gdb_stops_its_program_at_ctrl_c(api):
    job = Job(api, "gdb -q -nx --args sh -c 'echo up-$((1 + 1)); read a'", env={"TERM": "dumb"})
    job.expect("(gdb) ")
    job.type("run\r")
    job.expect("up-2")
    job.post("signal", signal="SIGINT")
    job.expect("received signal SIGINT")
    job.expect("(gdb) ")
    job.type("continue\r")
    job.expect("Continuing")
    job.type("\r")
    job.expect("exited normally")
    job.type("quit\r")
    assert job.wait()["exitCode"] == 0


def test_a_python_prompt_survives_ctrl_c_and_ends_at_ctrl_d(api):
    job = Job(api, "exec python3 -q")
    job.expect(">>> ")
    job.type("x = 6; print('up', x); [0 for _ in iter(int, 1) if _]\r")
    job.expect("up 6")
    job.type("\x03")
    job.expect("KeyboardInterrupt")
    job.type("x * 7\r")
    job.expect("42\r\n")
    job.expect(">>> ")
    job.post("stdin", close=True)
    assert job.wait()["exitCode"] == 0


def test_the_signal_of_a_key_reaches_the_foreground_group_and_not_the_shell(api):
    job = Job(api, "exec bash --norc -i")
    for name, status in [("int", 130), ("TSTP", 148)]:
        job.type("sh -c 'echo up-$((1 + 1)); exec sleep 999'\r")
        job.expect("up-2")
        job.post("signal", signal=name)
        job.type("echo status $?\r")
        job.expect(f"status {status}")
    job.post("signal", signal=9)
    assert job.wait()["exitCode"] == 137
    wait_for(lambda: api.get(job.box)["usage"]["processes"] == 0)


@pytest.mark.parametrize("tty", [True, False])
def test_signals_reach_the_command(api, tty):
    job = Job(api, "trap 'echo got' USR1; echo up; while :; do read a; done", tty=tty)
    job.expect("up")
    for name in ["STOP", "USR1", "CONT"]:
        job.post("signal", signal=name)
    job.expect("got")
    job.post("signal", signal="SIGTERM")
    assert job.wait()["exitCode"] == 143
    job.post("signal", "job_not_running", signal="SIGTERM")
    job.post("resize", "job_not_running", rows=1, cols=1)


def test_a_terminal_has_all_three_streams_and_loses_no_output_at_the_end(api):
    command = "cat; test -t 0 -a -t 1 -a -t 2 && echo $TERM >&2; stty size; seq 20000"
    job = Job(api, command, tty=True, stdin="a\n", close_stdin=True)
    job.wait()
    lines = ["a", "a", "xterm-256color", "24 80", *map(str, range(1, 20001)), ""]
    assert job.output()["stdout"].split("\r\n") == lines


def test_input_that_a_terminal_never_takes_ends_with_the_job(api):
    job = Job(api, "stty raw -echo; echo up; head -c 1")
    job.expect("up")
    job.post("stdin", "job_not_running", data="x" * 500_000)


def test_bad_sizes_and_signals_are_refused(api):
    job = Job(api, "cat", tty=False)
    job.post("resize", "failed_precondition", rows=1, cols=1)
    for size in [{"rows": 0, "cols": 1}, {"rows": 1}, {"rows": 1, "cols": 65537}]:
        job.post("resize", "invalid_argument", **size)
        api.post(f"{job.box}/jobs", {"command": "true", "tty": size}, reason="invalid_argument")
    api.post(f"{job.box}/jobs", {"command": "true", "tty": "yes"}, reason="invalid_argument")
    for signal in [None, 0, -9, 65, "SIG", "NOPE", ["INT"]]:
        job.post("signal", "invalid_argument", signal=signal)
    assert api.get(job.route)["status"] == "JOB_STATUS_RUNNING"


@pytest.mark.parametrize("tty", [True, False])
def test_a_job_reports_what_it_used_once_it_has_ended(api, tty):
    code = "import time; a = b'x' * 50_000_000\nwhile time.process_time() < 0.1: pass"
    job = Job(api, 'read a; python3 -c "$CODE"; true', env={"CODE": code}, tty=tty)
    assert api.get(job.route)["cpuTime"] is api.get(job.route)["peakMemoryBytes"] is None
    job.type("\n")
    ended = job.wait()
    assert float(ended["cpuTime"][:-1]) >= 0.1 and int(ended["peakMemoryBytes"]) > 50e6


def test_a_session_refuses_what_is_no_shell_and_accepts_a_shell_of_any_name(api):
    box = api.sandbox()
    for program in ["python3", "cat", "true"]:
        refusal = api.post(f"{box}/sessions", {"shell": program}, reason="invalid_argument")
        assert "not a POSIX shell" in refusal["message"]
    missing = api.post(f"{box}/sessions", {"shell": "missing"}, reason="invalid_argument")
    assert "POSIX" not in missing["message"]
    api.sh(box, "ln -s /bin/sh /tmp/other")
    session = api.post(f"{box}/sessions", {"shell": "/tmp/other"})["id"]
    assert api.sh(f"sessions/{session}", "echo hi")["stdout"] == "hi\n"
