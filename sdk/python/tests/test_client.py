"""SandboxClient, and the errors that the server's answers become."""

import hashlib
import pickle
from datetime import timedelta

import pytest
import stockade
from stockade import SandboxClient, SandboxStatus, SessionStatus
from support import ALL_BYTES, TOKEN


def test_codebases(client):
    mine, other = client.create_codebase("demo", "me"), client.create_codebase("other", "you")
    sent = client.upload_file(mine.id, "/a/b.bin", ALL_BYTES, 100)
    assert sent == stockade.UploadResult(
        mine.id, "a/b.bin", 256, hashlib.md5(ALL_BYTES).hexdigest()
    )
    assert client.download_file(mine.id, "a/b.bin") == ALL_BYTES
    assert b"".join(client.download_stream(mine.id, "a/b.bin")) == ALL_BYTES
    assert [(each.path, each.is_dir) for each in client.list_files(mine.id)] == [("a", True)]
    file = client.list_files(mine.id, "", True)[1]
    assert (file.path, file.name, file.size) == ("a/b.bin", "b.bin", 256)
    assert client.list_files(mine.id, "a") == [file]
    now = client.get_codebase(mine.id)
    assert (now.name, now.owner_id, now.size, now.file_count) == ("demo", "me", 256, 1)
    assert client.list_codebases("me") == [now]
    client.delete_codebase(mine.id)
    assert client.list_codebases() == [other]


def test_sandboxes_and_sessions(client):
    codebase = client.create_codebase("demo", "me")
    client.upload_file(codebase.id, "a.txt", b"shown")
    client.upload_file(codebase.id, "b.key", b"hidden")
    client.create_sandbox(None)
    box = client.create_sandbox(codebase.id, [{"pattern": "*.txt"}], {"k": "v"}, timedelta(hours=1))
    assert (box.status, box.labels, box.resources) == (SandboxStatus.PENDING, {"k": "v"}, None)
    assert abs(box.expires_at - box.created_at - timedelta(hours=1)) < timedelta(minutes=5)
    assert [each.id for each in client.list_sandboxes(codebase.id)] == [box.id]
    assert client.start_sandbox(box.id).started_at
    assert client.exec(box.id, "cat - *", "input ").stdout == "input shown"
    assert b"".join(client.exec_stream(box.id, "ls")) == b"a.txt\n"

    with client.session(box.id):
        session = client.create_session(box.id, "/bin/bash", {"A": "1"})
        assert client.session_exec(session.id, "echo $A ${BASH##*/}").stdout == "1 bash\n"
    assert [each.id for each in client.list_sessions(box.id)] == [session.id]
    described = client.get_session(session.id)
    assert (described.sandbox_id, described.status) == (box.id, SessionStatus.ACTIVE)
    assert stockade.SessionWrapper(client, described).exec("echo $A").stdout == "1\n"
    client.destroy_session(session.id)
    assert client.list_sessions(box.id) == []

    assert client.stop_sandbox(box.id).stopped_at
    assert stockade.Sandbox(client, client.get_sandbox(box.id), codebase).status == "stopped"
    with pytest.raises(stockade.CodebaseError) as caught:
        client.delete_codebase(codebase.id)
    assert caught.value.reason == "codebase_in_use"
    client.destroy_sandbox(box.id)
    assert len(client.list_sandboxes()) == 1


def test_our_own_options(site, client):
    site.write({"tools/a": "mounted"}, under=site.root)
    box = client.create_sandbox(
        None,
        preset="read-only",
        mounts=[{"source": site.root / "tools", "destination": "/tools"}],
        network={"mode": "host"},
        idle_timeout=600,
        auto_start=True,
    )
    assert (box.preset, box.idle_timeout) == ("read-only", timedelta(minutes=10))
    assert box.network["mode"].lower().endswith("host")
    assert client.exec(box.id, "cat /tools/a").stdout == "mounted"


def test_a_list_is_read_to_its_last_page(site, client):
    with stockade.Sandbox.create() as box:
        box.run("seq 10001 | xargs touch", timeout=None, raise_on_error=True)
        assert len(set(box.list_files())) == 10001


@pytest.mark.parametrize("missing", ["nope", "", "..", "a/files/b", "a b?c"])
def test_what_is_not_there_is_named(client, missing):
    cases = [
        (client.destroy_sandbox, stockade.SandboxNotFoundError, "sandbox_id"),
        (client.get_codebase, stockade.CodebaseNotFoundError, "codebase_id"),
        (client.get_session, stockade.SessionNotFoundError, "session_id"),
    ]
    for call, kind, attribute in cases:
        with pytest.raises(kind) as caught:
            call(missing)
        assert getattr(caught.value, attribute) == missing


def test_errors_carry_their_subject_even_through_a_pickle(client):
    codebase = client.create_codebase("demo", "me")
    with pytest.raises(stockade.FileNotFoundError) as caught:
        client.download_file(codebase.id, "nope")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), str(error)) == (type(caught.value), str(caught.value))
    assert (error.codebase_id, error.file_path, error.grpc_code) == (codebase.id, "nope", 5)
    with pytest.raises(stockade.CodebaseNotFoundError, match="'nope'"):
        client.create_sandbox("nope")
    with pytest.raises(stockade.InvalidConfigurationError, match="a,b"):
        client.create_sandbox(codebase.id, [{"pattern": "*.{a,b}"}])


def test_an_upload_that_breaks_off_leaves_no_file(client):
    def pieces():
        yield b"half"
        raise KeyError

    codebase = client.create_codebase("demo", "me")
    with pytest.raises(KeyError):
        client.upload_file(codebase.id, "a", pieces())
    assert client.list_files(codebase.id) == []


def test_the_servers_limits(serve):
    server = serve("max-sandboxes = 1", "max-upload = 1M", "max-output = 64K")
    client = SandboxClient(server.endpoint, token=TOKEN)
    codebase = client.create_codebase("demo", "me")
    with pytest.raises(stockade.UploadError) as caught:
        client.upload_file(codebase.id, "big", bytes(30 << 20))
    assert (caught.value.file_path, caught.value.reason) == ("big", "too_large")
    with pytest.raises(stockade.PermissionDeniedError):
        client.create_sandbox(None, network={"mode": "host"})
    box = client.create_sandbox(None, auto_start=True)
    with pytest.raises(stockade.ResourceLimitExceededError) as caught:
        client.create_sandbox(None)
    assert caught.value.resource_type == "sandboxes"
    assert client.exec(box.id, "seq 100000").truncated
