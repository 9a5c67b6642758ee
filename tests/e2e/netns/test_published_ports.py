"""A jail has its published ports for as long as it counts as running, with a keeper or without."""

import contextlib
import os
import signal
import socket
import threading
from pathlib import Path

import pytest
from harness import PATIENCE, STOCKADE, child_named, wait_for
from network_world import assert_joined, open_world
from ports import free_port, is_free
from release import first_release

world = pytest.fixture(open_world)

GREETER = """
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    print(flush=True)
    server.accept()[0].sendall(b"hello")
"""


def start(site, *flags):
    port = free_port()
    site("create", "--publish", f"{port}:8000", *flags, "j")
    site("exec", "j", "touch", "file")
    return port


def state(site):
    return site.json("status", "j")["state"]


def first_bytes(port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        return connection.recv(5)


def assert_leads_into_jail(site, port):
    with site.start("exec", "j", "python3", "-c", GREETER) as client:
        assert client.stdout.readline(), client.stderr.read()
        assert first_bytes(port) == b"hello"


@contextlib.contextmanager
def never_free(port):
    done, seen_free = threading.Event(), []

    def look():
        while not done.wait(0.001):
            seen_free.append(is_free(port))

    thread = threading.Thread(target=look)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not any(seen_free) and not is_free(port)


@pytest.mark.parametrize(
    "words",
    [("snapshot", "j", "label"), ("reset", "j"), ("fork", "j", "child"), ("apply", "j")],
    ids=lambda words: words[0],
)
def test_an_operation_on_the_layers_keeps_the_ports(site, words):
    port = start(site)
    with never_free(port):
        site(*words)
        assert state(site) == "running" and not is_free(port)
        with pytest.raises(ConnectionError):
            first_bytes(port)
        assert "cannot publish" in site.sh("true", "--publish", port, status=125).stderr
        site("snapshot", "j", "again")
        assert_leads_into_jail(site, port)
    site("stop", "j")
    assert is_free(port)


def test_more_ports_than_one_message_holds(site):
    ports = {free_port() for _ in range(20)}
    site("create", *(f"--publish={port}:8000" for port in ports), "j")
    site("start", "j")
    site("snapshot", "j", "label")
    assert not any(map(is_free, ports))
    for port in (min(ports), max(ports)):
        assert_leads_into_jail(site, port)


@pytest.mark.parametrize(
    "words", [("stop", "j"), ("rm", "--force", "j"), ("update", "j", "--net", "none")]
)
def test_a_jail_without_a_keeper_frees_its_ports_when_told(site, words):
    port = start(site)
    site("snapshot", "j", "label")
    site(*words)
    assert is_free(port)


@pytest.mark.parametrize("flag", ["--idle", "--expires"])
def test_a_jail_without_a_keeper_frees_its_ports_when_its_time_is_up(site, flag):
    port = start(site)
    site("update", "j", flag, "1s")
    site("snapshot", "j", "label", status=None)
    wait_for(lambda: is_free(port))


def test_an_update_of_a_jail_without_a_keeper_takes_the_new_port_or_fails(site):
    port, other = start(site), free_port()
    site("snapshot", "j", "label")
    with socket.create_server(("127.0.0.1", other)):
        assert "cannot publish" in site("update", "j", "--publish", other, status=1).stderr
    assert state(site) == "running"
    site("snapshot", "j", "again")
    site("update", "j", "--publish", other)
    assert not is_free(port) and not is_free(other)


def test_the_ports_outlive_the_relay(site):
    port = start(site)
    keeper = site.json("status", "j")["keeper_pid"]
    relay = child_named(keeper, "stockade-relay")
    with never_free(port):
        os.kill(relay, signal.SIGKILL)
        wait_for(lambda: not Path(f"/proc/{relay}").exists())
        assert_leads_into_jail(site, port)


def test_the_ports_of_an_old_keeper_are_taken_back_and_an_old_stop_frees_them(site):
    old = first_release(site)
    port = start(old)
    site("snapshot", "j", "label")
    assert not is_free(port)
    old("stop", "j")
    wait_for(lambda: is_free(port))


def host_ports(site, name="j"):
    return {each["port"]: each["host_port"] for each in site.json("status", name)["published"]}


def test_a_picked_port_is_reported_and_kept(site):
    fixed = free_port()
    site("create", "--publish", f"0:8000,0:8001,{fixed}:8002", "j")
    assert host_ports(site) == {8000: None, 8001: None, 8002: fixed}
    notices = site("start", "j").stderr
    picked = host_ports(site)
    assert f"port 8000 is published on 127.0.0.1:{picked[8000]}\n" in notices
    assert f"127.0.0.1:{picked[8000]} to port 8000" in site("status", "j").stdout
    site("exec", "j", "touch", "file")
    with never_free(picked[8000]):
        site("snapshot", "j", "first")
        site("reset", "j")
        assert host_ports(site) == picked
        assert "port 8003" in site("update", "j", "--publish", "0:8003").stderr
    assert picked.items() < host_ports(site).items()
    assert_leads_into_jail(site, picked[8000])

    site("fork", "j", "fork")
    site("start", "fork")
    forked = host_ports(site, "fork")
    assert forked.keys() == {8000, 8001, 8003} and not {*forked.values()} & {*picked.values()}

    site("stop", "j")
    with socket.create_server(("127.0.0.1", picked[8000])):
        site("start", "j")
    assert host_ports(site)[8000] != picked[8000]
    assert_leads_into_jail(site, host_ports(site)[8000])


def test_a_port_below_1024_needs_the_capability_which_stays_outside(world):
    only = "-all,+net_bind_service"
    privileged = ("setpriv", f"--inh-caps={only}", f"--ambient-caps={only}")
    world("create", "--publish", "80:8080", *world.agent_mount, "j")
    assert "CAP_NET_BIND_SERVICE" in world("start", "j", status=1).stderr

    def with_capability(*words):
        """The agent outside has kept the capabilities of its namespace."""
        argv = ["env", "-i", *map("=".join, world.env.items()), *privileged, str(STOCKADE), *words]
        assert world.outside(f"__import__('subprocess').call({argv})") == 0

    with_capability("start", "j")
    assert "CAP_NET_BIND_SERVICE" in world("update", "j", "--publish", "81:8080", status=1).stderr
    with_capability("update", "j", "--publish", ",".join(f"{port}:8080" for port in range(81, 99)))
    sets = world("exec", "j", "sh", "-c", "touch new; grep -h ^Cap /proc/[0-9]*/status").stdout
    assert set(sets.split()[1::2]) == {"0" * 16}
    world("snapshot", "j", "first")

    jail = world.agent_in("j")
    listener = jail.listen("127.0.0.1", 8080)
    for port in (80, 98):
        assert_joined(world.outside.connect("127.0.0.1", port), world.accept(listener))
    with pytest.raises(PermissionError):
        jail(f"socket.create_server({('127.0.0.1', 80)})")


def test_a_sandbox_and_its_fork_each_report_a_picked_port(serve):
    api = serve(config="[net]\npublish = 0:1\n")
    where = api.sandbox(network={"publish": ["0:8000"]})
    (parent,) = api.get(where)["ports"]
    fork = api.post(f"{where}/fork", {}).json
    (forked,) = fork["ports"]
    assert parent["hostPort"] != forked["hostPort"]
    assert not is_free(parent["hostPort"]) and not is_free(forked["hostPort"])
    api.sh(f"sandboxes/{fork['id']}", "true")
    assert api.get(f"sandboxes/{fork['id']}")["ports"] == [forked]
