"""What the tests of `stockade image pull` share. Each test has a network namespace of its own,
with its own nameserver."""

import json
import random

import pytest
from network_world import PUBLIC_TOO, open_world
from registries import Imitation, basic
from tls_world import Web

HOST = "registry.example.org"
APP = f"{HOST}/team/app"
FILES = {"greeting": b"hello"}
NOISE = {"noise": random.Random(1).randbytes(200_000)}
ANN = f"Basic {basic('ann', 'pass:word')}"


@pytest.fixture
def world(site):
    del site.env["STOCKADE_OFFLINE"]
    yield from open_world(site)


@pytest.fixture
def web(world):
    made = Web(world)
    del world.env["SSL_CERT_FILE"]
    return made


@pytest.fixture
def registry(world, web):
    configure(world, f"plain-http = {HOST}")
    return Imitation(web.serve(HOST, port=80))


@pytest.fixture
def elsewhere(world, web):
    configure(world, "plain-http = other.example.org")
    return web.serve("other.example.org", port=80, address=PUBLIC_TOO)


def configure(world, *lines, section="registry"):
    path = world.home / ".config/stockade/stockade.ini"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(f"[{section}]", *lines, sep="\n", file=file)


def log_in(world, host=HOST, path=".docker/config.json", password="pass:word"):
    logins = {"auths": {host: {"auth": basic("ann", password)}}}
    world.write({path: json.dumps(logins)}, world.home)


def pull(world, *args, **options):
    return world("image", "pull", *(args or [APP]), **options)


def stored(world, name):
    """The contents of the file with this name, in each image that has it."""
    return sorted(path.read_bytes() for path in world.state.glob(f"images/roots/*/tree/{name}"))


def assert_nothing_is_left(world):
    places = ("images/*/*", "trash/*", "scratch/*")
    assert not [path for place in places for path in world.state.glob(place)]


def refused(world, *args, **options):
    said = pull(world, *args, status=1, **options).stderr
    assert_nothing_is_left(world)
    return said


def require(registry, authorization, challenge="Basic"):
    def guard(request):
        if request.headers["Authorization"] == authorization:
            return False
        request.reply(401, {"WWW-Authenticate": challenge})
        return True

    registry.guard = guard
