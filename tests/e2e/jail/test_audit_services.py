"""What the relay, the gateway and the server put in the audit log."""

import re
import signal

import auditing
import pytest
from auditing import CLI
from gateway_setup import BEARER, HOST, KEY, Setup, ask
from harness import wait_for
from mcp_client import Server as McpServer
from network_world import PUBLIC, assert_joined, assert_nobody_came, open_world

log = auditing.log


@pytest.fixture
def world(site):
    yield from open_world(site)


def test_connections_are_logged_and_wait_for_a_required_log(world, log):
    server = world.serve("allowed.example.org", 7000)
    jail = world.jail(*log.required, "--allow", "allowed.example.org:7000", "--publish", "8000")
    client = jail.connect("allowed.example.org", 7000)
    accepted = world.accept(server)
    assert log.one("connect", result="allowed")["to"] == "allowed.example.org:7000"
    with pytest.raises(OSError):
        jail.connect(PUBLIC, 7001)
    assert log.one("connect", result="refused")["to"] == f"{PUBLIC}:7001"
    with pytest.raises(OSError):
        jail.resolve("other.example.org")
    wait_for(lambda: log.records("resolve", name="other.example.org"))
    inner = jail.listen("127.0.0.1", 8000)
    visitor = world.outside.connect("127.0.0.1", 8000)
    assert_joined(visitor, world.accept(inner))
    accept = log.one("accept", at="127.0.0.1:8000")
    assert accept["from"] == "{}:{}".format(*visitor.getsockname())

    log.take_away()
    jail.assert_cut_off("allowed.example.org", 7000)
    assert_nobody_came(server)
    assert_joined(client, accepted)
    log.put_back()


def test_requests_are_logged_and_wait_for_a_required_log(world, log):
    setup = Setup(world, *log.required)
    client = setup.http()
    assert ask(client, "GET", "/path?token=hunter2", BEARER).status == 200
    assert log.one("request", result="allowed")["request"] == f"GET {HOST}:443/path"
    assert "200" in log.one("response")["outcome"]
    log.take_away()
    assert ask(client, "GET", "/late", BEARER).status == 503 and len(setup.server.requests) == 1
    log.put_back()
    assert ask(client, "TRACE", "/", BEARER).status == 403
    assert log.one("request", result="refused", request=f"TRACE {HOST}:443/")
    assert not re.search(f"hunter2|{KEY}", log.path.read_text())


def test_a_server_logs_each_sandbox_with_the_project_and_peer(site, log, serve):
    site.write({"tokens": "red red-secret-1\n"}, site.root)
    (site.root / "tokens").chmod(0o600)
    flags = ("--listen", "127.0.0.1:0", "--token-file", site.root / "tokens")
    config = f"[log]\nfile = {log.path}\nrequired = yes\n"
    red = serve(*flags, config=config, token="red-secret-1").as_project("red-secret-1")
    box = red.sandbox()
    red.sh(box, "true")
    red.put(f"{box}/files/made", b"text")
    job = red.post(f"{box}/jobs", {"argv": ["sleep", "1000"]}).json["id"]
    red.post(f"jobs/{job}/signal", {"signal": "KILL"})
    assert log.one("signal", result="done")["signal"] == signal.SIGKILL
    wait_for(lambda: log.records("exit", ending="signal"))
    red.post(f"{box}/fork")
    red.get(f"{box}/bundle")
    assert log.one("read-contents", result="done")
    log.take_away()
    assert str(site.root) not in red.delete(box, status=503).body.decode()
    log.put_back()
    red.delete(box)
    asked = [each for each in log.records() if "by" in each]
    assert {"create", "start", "command", "file", "fork", "remove"} <= {e["event"] for e in asked}
    for each in asked:
        assert each["by"].pop("peer").startswith("127.0.0.1:")
        assert each["by"] == {"via": "http", "project": "red"}
    assert len(log.records("create")) == 2 and "red-secret" not in log.path.read_text()


def test_a_servers_socket_and_mcp_give_the_uid(site, log, serve):
    site("create", *log.flags, "j")
    site("start", "j")
    serve().sh("sandboxes/j", "true")
    assert log.one("command", jail="j")["by"] == {**CLI, "via": "http"}
    log.path.unlink()
    mcp = McpServer(site, *log.flags)
    mcp.sh("true")
    mcp.end()
    asked = [each for each in log.records() if "by" in each]
    assert {"create", "command", "remove"} <= {each["event"] for each in asked}
    assert all(each["by"] == {**CLI, "via": "mcp"} for each in asked)


def test_a_cell_is_logged_without_its_code_and_waits_for_a_required_log(log, serve):
    api = serve(config=f"[log]\nfile = {log.path}\nrequired = yes\narguments = yes\n")
    python = api.post(f"{api.sandbox()}/interpreters")["id"]
    run = f"interpreters/{python}/run"
    api.post(run, {"code": "x = 'hunter2'"})
    cell = log.one("cell")
    assert python == f"{cell['jail']}.{cell['task']}" and cell["by"]["via"] == "http"
    log.take_away()
    api.post(run, {"code": "x = 'late'"}, status=503)
    log.put_back()
    assert api.post(run, {"code": "x"})["value"] == "'hunter2'"
    assert "hunter2" not in log.path.read_text()
