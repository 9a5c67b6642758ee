"""Commands, streams, sessions and jobs."""

import time
from datetime import timedelta

import pytest
import stockade
from harness import processes, wait_for
from stockade import CommandTimeoutError, JobStatus, Sandbox, SessionStatus
from support import ALL_BYTES, AWKWARD, long_sleep


def test_a_result(box):
    result = box.run("echo $A; pwd >&2; exit 3", 30, {"A": AWKWARD}, "/workspace/src")
    assert (result.stdout, result.stderr) == (
        f"{AWKWARD.replace(chr(10), ' ')}\n",
        "/workspace/src\n",
    )
    assert (result.exit_code, result.success, result.ended_by) == (3, False, "exit")
    assert result.command.startswith("echo $A")
    assert result.duration > timedelta()


def test_a_failure_can_be_raised(box):
    assert box.run("true", raise_on_error=True).success
    with pytest.raises(stockade.CommandExecutionError, match="exit code 2: no") as caught:
        box.run("echo so; echo no >&2; exit 2", raise_on_error=True)
    assert (caught.value.exit_code, caught.value.stdout, caught.value.stderr) == (2, "so\n", "no\n")


def test_a_list_is_never_read_by_a_shell(box):
    assert box.run(["printf", "%s", AWKWARD]).stdout == AWKWARD
    assert box.run(["no-such-program"]).exit_code == 127
    assert box.changes() == []


def test_input_and_output_keep_every_byte(box):
    result = box.exec("tee /dev/stderr", ALL_BYTES * 1000)
    assert result.stdout_bytes == result.stderr_bytes == ALL_BYTES * 1000
    assert "\ufffd" in result.stdout
    assert box.exec("cat", "é\0").stdout == "é\0"
    assert b"".join(box.exec_stream("cat", ALL_BYTES * 1000)) == ALL_BYTES * 1000


@pytest.mark.parametrize("timeout", [0.2, timedelta(seconds=0.2), 1e-6])
def test_a_timeout_ends_the_command(box, timeout):
    seconds = long_sleep()
    with pytest.raises(CommandTimeoutError) as caught:
        box.run(f"sleep {seconds}", timeout)
    assert caught.value.command == f"sleep {seconds}"
    assert caught.value.timeout_seconds in (0.2, 1e-6)
    wait_for(lambda: not processes(seconds))


def test_exit_code_124_is_no_timeout(box):
    assert box.run("exit 124").exit_code == 124


def test_a_limit_is_named_in_the_result():
    with Sandbox.create(resources=stockade.ResourceLimits(memory_bytes=32 << 20)) as box:
        result = box.run(["python3", "-c", "import time; a = b'x' * (200 << 20); time.sleep(50)"])
    assert (result.exit_code, result.ended_by) == (137, "memory")


def test_a_stream_comes_as_it_is_written_and_splits_no_character(box):
    script = r"printf 'a\303'; until [ -e go ]; do sleep 0.01; done; printf '\251'; echo b >&2"
    stream = box.exec_stream(script)
    assert next(stream) == b"a"
    box.write_file("go", "")
    assert sorted(piece.decode() for piece in stream) == ["b\n", "é"]


def test_closing_a_stream_ends_its_command(box):
    seconds = long_sleep()
    for _ in box.exec_stream(f"echo up; sleep {seconds}"):
        assert processes(seconds)
        break
    wait_for(lambda: not processes(seconds))


def test_a_stream_raises_at_its_end(box):
    with pytest.raises(CommandTimeoutError):
        list(box.exec_stream("sleep 999", timeout=0.1))
    with pytest.raises(stockade.CommandExecutionError, match="exit code 4"):
        list(box.exec_stream("exit 4", raise_on_error=True))


def test_a_session_keeps_its_state_through_a_timeout(box):
    with box.session(env={"A": "1"}) as session:
        assert (session.sandbox_id, session.shell) == (box.id, "/bin/sh")
        assert session.exec("cd src; B=2; false").exit_code == 1
        with pytest.raises(CommandTimeoutError):
            session.exec("sleep 999", timedelta(seconds=0.2))
        assert session.exec("echo $A$B $PWD").stdout == "12 /workspace/src\n"
        assert session.status == SessionStatus.ACTIVE
    assert session.status == SessionStatus.CLOSED
    with pytest.raises(stockade.SessionClosedError) as caught:
        session.exec("true")
    assert caught.value.session_id == session.id


def test_a_session_that_ended_by_itself(box):
    with box.session("/bin/bash") as session:
        assert session.exec("exit 5").exit_code == 5
        with pytest.raises(stockade.SessionClosedError):
            session.exec("true")
        assert session.status == SessionStatus.CLOSED
    with box.session():
        box.destroy()


def test_a_job_takes_input_and_gives_output(box):
    job = box.start_job("cat; echo $A >&2; exit 3", env={"A": "end"})
    assert (job.info.status, job.info.exit_code) == (JobStatus.RUNNING, None)
    job.write("one\n")
    first = wait_for(lambda: (output := job.output()).stdout and output)
    assert first.stdout == "one\n"
    job.write(b"two\n", close=True)
    assert job.wait().exit_code == 3
    rest = job.output(first.next_offset)
    assert (rest.stdout, rest.stderr, rest.truncated) == ("two\n", "end\n", False)
    assert [(each.id, each.info.status) for each in box.jobs()] == [(job.id, JobStatus.EXITED)]
    assert repr(job) == f"Job(id={job.id!r}, status='exited')"


def test_a_job_can_be_followed(box):
    job = box.start_job(["cat"], stdin=ALL_BYTES)
    assert b"".join(job.stream()) == ALL_BYTES
    assert job.info.exit_code == 0
    assert b"".join(job.stream(250)) == ALL_BYTES[250:]
    with box.start_job("cat", stdin="") as empty:
        assert empty.wait().exit_code == 0


def test_a_job_outlasts_a_wait_and_ends_with_its_block(box):
    seconds = long_sleep()
    with box.start_job(f"sleep {seconds}") as job:
        began = time.monotonic()
        with pytest.raises(CommandTimeoutError, match="still running"):
            job.wait(0.1)
        assert time.monotonic() - began >= 0.1
        assert job.refresh().status == JobStatus.RUNNING
    assert job.info.status == job.cancel().status == JobStatus.CANCELLED
    wait_for(lambda: not processes(seconds))
