"""Where a pull may go, for the user and for a server's clients."""

import pulling
import pytest
from images import only_in_full
from pulling import ANN, APP, FILES, HOST, configure, log_in, pull, refused, require
from serving import Server

world, web, registry, elsewhere = pulling.world, pulling.web, pulling.registry, pulling.elsewhere
UNLISTED = "exceeds_server_policy"


def redirect_blobs(registry, to):
    """Asks for a login, and then sends each request for a blob to another URL."""
    require(registry, ANN)
    refuses = registry.guard

    def guard(request):
        if refuses(request):
            return True
        if "/blobs/" in request.path:
            request.reply(307, {"Location": f"{to}/cdn/{request.path.rpartition('/')[2]}"})
        return "/blobs/" in request.path

    registry.guard = guard


def test_a_login_does_not_follow_a_redirect(world, registry, elsewhere):
    registry.publish(FILES)
    log_in(world)
    redirect_blobs(registry, "http://other.example.org")
    challenge = {"WWW-Authenticate": 'Bearer realm="http://other.example.org/token"'}
    elsewhere.default = lambda request: request.reply(401, challenge)
    refused(world)
    elsewhere.default = registry.answer
    pull(world)
    assert [each.headers["Authorization"] for each in elsewhere.requests] == [None] * 3


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("http://unlisted.example.org", "plain HTTP"),
        ("http://127.0.0.1", "plain HTTP"),
        ("ftp://unlisted.example.org", "http or https"),
        (f"http://{HOST}/blobs", "redirects more than"),
    ],
)
def test_a_bad_redirect_is_refused(world, web, registry, target, complaint):
    others = web.serve("unlisted.example.org", port=80, address="127.0.0.1")
    registry.publish(FILES)
    log_in(world)
    redirect_blobs(registry, target)
    assert complaint in refused(world)
    assert others.connections == 0


def test_plain_http_needs_a_choice(world, web):
    plain = web.serve(HOST, port=80)
    refused(world)
    assert plain.connections == 0


def test_an_untrusted_certificate_on_loopback_is_no_reason_for_plain_http(world, web):
    web.serve("127.0.0.1", address="127.0.0.1")
    plain = web.serve("127.0.0.1", port=80, address="127.0.0.1")
    assert "ca-file" in refused(world, "127.0.0.1/app")
    assert plain.connections == 0


def test_a_foreign_layers_url_is_not_fetched(world, registry, elsewhere):
    def make_foreign(fields):
        fields["layers"][0]["urls"] = ["http://other.example.org/layer"]
        del registry.blobs[fields["layers"][0]["digest"]]

    registry.publish(FILES, edit=make_foreign)
    said = refused(world)
    assert "does not have it" in said
    assert "\x1b" not in said
    assert elsewhere.connections == 0


def test_offline(world, registry):
    assert "STOCKADE_OFFLINE" in refused(world, env={"STOCKADE_OFFLINE": "1"})
    assert registry.server.connections == 0


@pytest.mark.parametrize(
    "line",
    ["mirror = docker.io", "mirror = a https://b", "plain-http = a/b", "stall = 0", "retries = x"],
)
def test_a_bad_setting_is_explained(site, line):
    configure(site, line)
    assert f"stockade.ini:2: {line.split()[0]}" in site("config", status=None).stderr


def pull_as_tenant(api, name=APP, **expected):
    return api.post(f"images/{name.replace('/', '%2F')}/pull", **expected)


@pytest.fixture
def serve_listing(world):
    """Starts a server in the world, with these lines in [server]."""
    started = []

    def start(*lines):
        started.append(Server(world, config="\n".join(("[server]", *lines, ""))))
        return started[-1]

    yield start
    for server in started:
        server.stop()


def test_a_tenant_reaches_only_what_is_listed(world, registry, elsewhere, serve_listing):
    registry.publish(FILES)
    api = serve_listing(f"registry = {HOST}/team", "registry = *.other.example.org")
    for name in (f"{HOST}/teams/app", f"{HOST}:81/team/app", "other.example.org/app", "app"):
        pull_as_tenant(api, name, reason=UNLISTED)
    assert world.dns.asked == []
    require(registry, "Bearer t", 'Bearer realm="http://other.example.org/token"')
    pull_as_tenant(api, reason=UNLISTED)
    moved = {"Location": "http://other.example.org/latest"}
    registry.guard = lambda request: False
    registry.server.routes["/v2/team/app/manifests/latest"] = lambda r: r.reply(302, moved)
    pull_as_tenant(api, reason=UNLISTED)
    assert elsewhere.connections == 0
    elsewhere.default = registry.answer
    pull_as_tenant(serve_listing("registry = *.example.org", "listen = unix:second.sock"))


def test_a_tenant_gets_only_the_logins_that_are_meant_for_it(world, registry, serve_listing):
    registry.publish(FILES)
    require(registry, ANN)
    log_in(world)
    pull_as_tenant(serve_listing(f"registry = {HOST}"), reason="image_not_found")
    assert not any(each.headers["Authorization"] for each in registry.server.requests)
    shared = ("registry-auth-file = ~/.docker/config.json", "listen = unix:second.sock")
    pull_as_tenant(serve_listing(f"registry = {HOST}", *shared))


@only_in_full
def test_a_tenants_pull_has_an_uploads_limit_on_entries(world, registry, serve_listing):
    registry.publish({f"{number}/{'d/' * 250}x": b"" for number in range(4100)})
    reply = pull_as_tenant(serve_listing(f"registry = {HOST}"), reason="too_large")
    assert "1000000 entries" in reply["message"]
