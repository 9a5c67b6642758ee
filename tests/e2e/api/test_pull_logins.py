"""How a pull finds a login or a token, and to whom it sends one."""

import json
from pathlib import Path
from urllib.parse import parse_qs

import pulling
import pytest
from harness import PATIENCE, wait_for
from images import only_in_full
from pulling import (
    ANN,
    APP,
    FILES,
    HOST,
    configure,
    log_in,
    pull,
    refused,
    require,
    stored,
)
from registries import Imitation

world, web, registry = pulling.world, pulling.web, pulling.registry


@pytest.mark.parametrize(
    ("key", "path", "variables"),
    [
        (f"https://{HOST}/v2/", ".docker/config.json", {}),
        (f"{HOST}/team", ".config/containers/auth.json", {}),
        (HOST, "d/config.json", {"DOCKER_CONFIG": "d"}),
        (HOST, "logins", {"REGISTRY_AUTH_FILE": "logins"}),
    ],
)
def test_a_saved_login_is_found(world, registry, key, path, variables):
    registry.publish(FILES)
    require(registry, ANN)
    log_in(world, password="stale")
    log_in(world, key, path)
    pull(world, env={name: str(world.home / value) for name, value in variables.items()})
    assert stored(world, "greeting") == [b"hello"]


@pytest.mark.parametrize("key", [f"{HOST}/tea", f"{HOST}:5000", "registry.example"])
def test_another_login_is_not_sent(world, registry, key):
    require(registry, ANN)
    log_in(world, key)
    assert "log in to" in refused(world)
    assert not any(each.headers["Authorization"] for each in registry.server.requests)


def test_a_broken_login_file_matters_only_for_a_private_image(world, registry):
    registry.publish(FILES)
    world.write({".docker/config.json": '{"auths": s3cret'}, world.home)
    require(registry, ANN)
    said = refused(world)
    assert "config.json: line 1" in said
    assert "s3cret" not in said
    require(registry, "Bearer t", f'Bearer realm="http://{HOST}/token"')
    registry.server.routes["/token"] = lambda request: request.reply(body=b'{"token": "t"}')
    pull(world)


def test_a_login_file_that_was_edited_by_hand(world, registry):
    def write(**entry):
        text = "\ufeff" + json.dumps({"auths": {HOST: entry}}, indent=1).replace("\n", "\r\n")
        world.write({".docker/config.json": text.encode()}, world.home)

    registry.publish(FILES)
    require(registry, ANN)
    write(username="ann")
    assert f"the login for {HOST} has no password" in refused(world)
    write(username="ann", password="pass:word")
    pull(world)


def test_a_credential_helper_gives_a_refresh_token(world, registry):
    def issue(request):
        assert parse_qs(request.read_body())[b"refresh_token"] == [f"a&{HOST}".encode()]
        request.reply(body=b'{"access_token": "t"}')

    registry.publish(FILES)
    require(registry, "Bearer t", f'Basic realm="x", Bearer realm="http://{HOST}/token"')
    registry.server.routes["/token"] = lambda request: request.reply(401)
    helper = """#!/bin/sh\nprintf '{"Username": "<token>", "Secret": "a&%s"}' "$(cat)"\n"""
    logins = json.dumps({"credsStore": "absent", "credHelpers": {HOST: "test"}})
    world.write({".docker/config.json": logins, "docker-credential-test": helper}, world.home)
    assert "cannot run docker-credential-test" in refused(world)
    registry.server.routes["/token"] = issue
    (world.home / "docker-credential-test").chmod(0o755)
    pull(world, env={"PATH": f"{world.home}:/usr/bin:/bin"})


def test_a_credential_helper_that_hangs_is_ended(world, registry):
    require(registry, ANN)
    helper = f"#!/bin/sh\necho $$ >{world.home}/pid\nexec sleep {PATIENCE * 2}\n"
    files = {".docker/config.json": '{"credsStore": "test"}', "docker-credential-test": helper}
    world.write(files, world.home)
    (world.home / "docker-credential-test").chmod(0o755)
    world.env["PATH"] = f"{world.home}:/usr/bin:/bin"
    pid = world.home / "pid"

    pulling = world.start("image", "pull", APP)
    wait_for(lambda: pid.exists() and pid.read_text())
    pulling.terminate()
    pulling.communicate(timeout=10)
    assert not Path("/proc", pid.read_text().strip()).exists()
    configure(world, "stall = 1s")
    assert "docker-credential-test gave no answer" in refused(world)


def test_a_token_that_has_expired_is_renewed(world, registry):
    layer = registry.publish(FILES)["layers"][0]
    challenge = f'Bearer realm="http://{HOST}/token",scope="repository:other:push"'
    issued = iter((b'{"token": "first"}', b'{"token": "second"}'))
    registry.server.routes["/token"] = lambda request: request.reply(body=next(issued))

    def guard(request):
        valid = "Bearer second" if layer["digest"] in request.path else "Bearer first"
        if request.headers["Authorization"] != valid:
            request.reply(401, {"WWW-Authenticate": challenge})
            return True
        return False

    registry.guard = guard
    pull(world)
    asked = {each.target for each in registry.server.requests if "/token" in each.target}
    assert asked == {"/token?scope=repository%3Ateam%2Fapp%3Apull"}


@only_in_full
def test_a_token_is_not_used_past_its_lifetime(world, registry):
    layer = registry.publish(FILES)["layers"][0]
    issued = (b'{"token": "%d", "expires_in": 1}' % number for number in range(100))
    registry.server.routes["/token"] = lambda request: request.reply(body=next(issued))
    registry.script(layer, lambda request: request.reply(429, {"Retry-After": "1"}))
    delays = registry.guard

    def guard(request):
        if request.headers["Authorization"]:
            return delays(request)
        request.reply(401, {"WWW-Authenticate": f'Bearer realm="http://{HOST}/token"'})
        return True

    registry.guard = guard
    pull(world)
    before, after = (each.headers["Authorization"] for each in registry.requests_for(layer))
    assert before != after


def test_docker_hubs_names(world, web):
    hub = Imitation(web.serve("registry-1.docker.io"))
    hub.publish(FILES)
    require(hub, ANN)
    log_in(world, "https://index.docker.io/v1/")
    pulled = pull(world, "debian", env={"SSL_CERT_FILE": web.authority[0]})
    assert pulled.stdout == "docker.io/library/debian:latest\n"
    assert hub.server.requests[0].target == "/v2/library/debian/manifests/latest"
