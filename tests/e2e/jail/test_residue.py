"""No process that outlives a client, or parses a jail's input, holds that client's secrets.

These need root, to read the memory of processes that are not dumpable.
"""

import contextlib
import os
import secrets
import signal
from pathlib import Path

import mcp_client
import pytest
from harness import children, read_proc, wait_for
from network_world import open_world
from ports import free_port
from serving import family
from support import running
from tls_world import Web

pytestmark = pytest.mark.root
world = pytest.fixture(open_world)

# Mixed rules bring the broker, and a network list the relay and its socket helper.
ALL_HELPERS = ("--read", "**", "--write", "*.c", "--allow", "example.test")
JAIL_PROCESSES = {f"stockade-{name}" for name in ("keeper", "init", "broker", "relay", "socket")}
# A sanitizer reserves terabytes.
MAPPING_MAX = 1 << 28


class Canaries(dict):
    """A new random text for each name. It is long, as free(3) overwrites the start of a block."""

    def __getitem__(self, name):
        return self.setdefault(name, secrets.token_hex(8)) * 8

    def held_by(self, pid):
        places = {name: Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "environ")}
        places["mem"] = memory_of(pid)
        return {
            (name, place)
            for name, text in self.items()
            for place, content in places.items()
            if text.encode() in content
        }


def memory_of(pid):
    pieces = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(number, 16) for number in line.split()[0].split("-"))
            with contextlib.suppress(OSError, OverflowError):
                if end - start <= MAPPING_MAX:
                    pieces.append(os.pread(memory.fileno(), end - start, start))
    assert any(b"stockade" in piece for piece in pieces)
    return b"".join(pieces)


def name_of(pid):
    return read_proc(pid, "comm").strip()


def findings(canary, pids):
    return {name_of(pid): held for pid in pids if (held := canary.held_by(pid))}


def lasting(list_pids):
    """Lists again while the keeper has a short-lived child, such as the one that remounts."""

    def attempt():
        pids = list_pids()
        names = [name_of(pid) for pid in pids]
        return all(names) and names.count("stockade-keeper") == 1 and pids

    return wait_for(attempt)


def jail_processes(site, jail="j"):
    """The keeper and its children. The commands are init's children."""
    keeper = site.json("status", jail)["keeper_pid"]
    return lasting(lambda: [keeper, *children(keeper)])


def with_file_open(name, directory):
    """The processes of this name that have a file descriptor under the directory."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if name_of(pid) == name and any(
                os.readlink(link).startswith(str(directory))
                for link in Path(f"/proc/{pid}/fd").iterdir()
            ):
                found.append(int(pid))
    return found


def assert_jail_is_clean(site, canary, jail="j"):
    pids = jail_processes(site, jail)
    assert findings(canary, pids) == {}
    assert {name_of(pid) for pid in pids} == JAIL_PROCESSES


def test_a_run_leaves_nothing_in_the_jails_processes(site):
    canary = Canaries()
    flags = ("--name", "j", "-e", f"GIVEN={canary['given']}", "-e", "PASSED", *ALL_HELPERS)
    flags += ("--report", site.root / canary["argument"])
    env = {"PASSED": canary["passed"], "UNUSED": canary["unused"]}
    with running(site, "touch new.c; echo; read -r _", *flags, env=env) as client:
        assert {name for name, _ in canary.held_by(client.pid)} == set(canary)
        assert_jail_is_clean(site, canary)


def test_a_detached_run_leaves_nothing_in_its_terminal_holder(site):
    canary = Canaries()
    flags = ("--name", "j", "-e", f"GIVEN={canary['given']}", "-e", "PASSED")
    flags += ("--report", site.root / canary["argument"])
    env = {"PASSED": canary["passed"], "UNUSED": canary["unused"]}
    site("run", "--detach", *flags, "--", "sh", "-c", "sleep 600", canary["word"], env=env)
    (holder,) = with_file_open("stockade-tty", site.state)
    assert canary.held_by(holder) == set()


def test_helpers_that_start_later_inherit_nothing_of_earlier_commands(site):
    canary = Canaries()
    site("create", "-e", f"STORED={canary['stored']}", *ALL_HELPERS[:4], "j")
    first = ("-e", f"FIRST={canary['first']}")
    done = site("exec", *first, "j", "env", env={"UNUSED": canary["unused"]})
    assert canary["first"] in done.stdout and canary["stored"] in done.stdout
    site("job", "start", "-e", f"JOB={canary['job']}", "j", "--", "sleep", "600")
    site("exec", "-e", f"LARGE={canary['large'] * 500}", "j", "true")
    site("update", "j", *ALL_HELPERS[4:])
    site("exec", "j", "touch", "new.c")
    assert_jail_is_clean(site, canary)


def test_a_start_that_finishes_an_apply_keeps_the_stored_variables_and_holds_none(site):
    canary = Canaries()
    site("create", "-e", f"STORED={canary['stored']}", *ALL_HELPERS, "j")
    site("job", "start", "j", "--", "sleep", "600")
    site("exec", "j", "touch", "old.c")
    site("apply", "j")
    site("stop", "j")
    assert (site.state / "jails/j/unsettled").exists()
    site("exec", "j", "touch", "new.c")
    assert not (site.state / "jails/j/unsettled").exists()
    assert_jail_is_clean(site, canary)
    assert canary["stored"] in site("exec", "j", "env").stdout


def test_a_keeper_that_the_server_starts_has_no_other_request(site, api):
    canary = Canaries()
    site("create", *ALL_HELPERS, "j")
    api.post("run", {"command": f": {canary['other']}", "env": {"KEY": canary["their env"]}})
    api.post("sandboxes/j/start", {})
    assert api.sh("sandboxes/j", "touch new.c", env={"KEY": canary["own env"]})["exitCode"] == 0
    assert_jail_is_clean(site, canary)


def test_the_holder_of_ports_has_nothing(site):
    canary = Canaries()
    site("create", "-e", f"STORED={canary['stored']}", "--publish", free_port(), "j")
    site("exec", "-e", f"FIRST={canary['first']}", "j", "true")
    site("snapshot", "j", "label", env={"UNUSED": canary["unused"]})
    holders = wait_for(lambda: with_file_open("stockade-ports", site.state))
    assert findings(canary, holders) == {}


def test_the_cleanup_process_of_an_mcp_server_has_nothing(site):
    canary = Canaries()
    flags = ("--name", "j", "-e", f"GIVEN={canary['given']}", *ALL_HELPERS)
    mcp = mcp_client.Server(site, *flags, env={"UNUSED": canary["unused"]})
    try:
        mcp("run_command", command="touch new.c")
        cleaners = [pid for pid in family(mcp.process.pid) if name_of(pid) == "stockade-mcp-gc"]
        assert cleaners and findings(canary, cleaners) == {}
        assert_jail_is_clean(site, canary)
    finally:
        mcp.process.communicate()


def test_the_feeder_of_a_jobs_input_has_no_other_request(site, api):
    canary = Canaries()
    site("create", "j")
    site("start", "j")
    api.post("run", {"command": f": {canary['other']}"})
    job = {"argv": ["sleep", "600"], "stdin": "x" * 300_000, "env": {"KEY": canary["env"]}}
    api.post("sandboxes/j/jobs", job)
    feeders = wait_for(
        lambda: [pid for pid in family(api.process.pid) if name_of(pid) == "stockade-feeder"]
    )
    assert findings(canary, feeders) == {}


def test_no_process_keeps_a_command_line(site):
    canary = Canaries()
    site("create", *ALL_HELPERS[:4], "j")
    site("exec", "j", "true", canary["first"])
    site("exec", "j", "true", *[canary["large"] * 100] * 5)
    site("job", "start", "j", "--", "sh", "-c", "sleep 600", canary["running job"])
    job = site("job", "start", "j", "--", "true", canary["ended job"]).stdout.strip()
    site("job", "wait", job)
    assert canary["ended job"] in str(site.json("job", "ls", "j"))
    site("update", "j", *ALL_HELPERS[4:])
    site("exec", "j", "sh", "-c", "touch new.c", canary["starts the broker"])
    assert_jail_is_clean(site, canary)


def test_a_relay_that_a_command_revives_does_not_get_its_command_line(site):
    canary = Canaries()
    site("create", *ALL_HELPERS, "j")
    site("exec", "j", "touch", "new.c")
    (relay,) = (pid for pid in jail_processes(site) if name_of(pid) == "stockade-relay")
    os.kill(relay, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{relay}").exists())
    site("exec", "j", "true", canary["argument"])
    assert_jail_is_clean(site, canary)


def test_no_process_keeps_the_text_of_a_sessions_call(site):
    canary = Canaries()
    site("create", *ALL_HELPERS, "j")
    site("start", "j")
    session = site("session", "open", "j").stdout.strip()
    site("session", "exec", session, f"touch new.c; : {canary['call']}")
    assert_jail_is_clean(site, canary)


def has_values_open(pid):
    links = Path(f"/proc/{pid}/fd").iterdir()
    return any("memfd:credentials" in os.readlink(link) for link in links)


def test_only_the_gateway_has_a_credentials_value(world):
    canary = Canaries()
    server = Web(world).serve("api.example.org")
    call = 'touch new.c; curl -sSf -H "X-Key: $KEY" https://api.example.org/; exec sleep 600'
    world("create", "--credential", "KEY=api.example.org", *ALL_HELPERS, "j")
    world("start", "j", env={"KEY": canary["key"]})
    world("exec", "j", "touch", "old.c")
    world("snapshot", "j", "label")
    (holder,) = wait_for(lambda: with_file_open("stockade-ports", world.state))
    assert has_values_open(holder) and canary.held_by(holder) == set()

    world("job", "start", "-e", "KEY", "j", "--", "sh", "-c", call, env={"KEY": canary["key"]})
    wait_for(lambda: server.requests)
    assert server.requests[0].headers["X-Key"] == canary["key"]
    keeper = jail_processes(world)[0]
    wait_for(lambda: "sleep" in map(name_of, lasting(lambda: family(keeper))))
    pids = lasting(lambda: family(keeper))
    assert {name_of(pid) for pid in pids} > JAIL_PROCESSES
    assert findings(canary, pids) == {"stockade-gatewa": {("key", "mem")}}
    assert {name_of(pid) for pid in pids if has_values_open(pid)} == {"stockade-keeper"}

    readable = "cat /proc/[0-9]*/environ; find /run /tmp /etc ~ . -type f -exec cat {} +; true"
    outputs = [world("exec", "j", "sh", "-c", readable), world("log", "j"), world("status", "j")]
    assert not any(canary["key"] in done.stdout + done.stderr for done in outputs)
    world.host("grep", "-rqF", "-D", "skip", canary["key"], world.state, status=1)


def test_a_rescan_leaves_no_token_of_an_npmrc_in_the_keeper(site):
    canary = Canaries()
    site("create", "j")
    site("exec", "j", "true")
    site.write(
        {".npmrc": f"save-exact=true\n//registry.example.org/:_authToken={canary['token']}\n"}
    )
    assert site("exec", "j", "ls", "-A").stdout == ""
    assert findings(canary, jail_processes(site)) == {}
