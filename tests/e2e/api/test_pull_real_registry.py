"""`stockade image pull` from Debian's docker-registry."""

import json
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pulling
from images import only_in_full
from network_world import PUBLIC, PUBLIC_TOO
from pulling import (
    ANN,
    FILES,
    HOST,
    NOISE,
    configure,
    log_in,
    pull,
    refused,
    stored,
)
from registries import Blobs, daemon, docker_registry, signed_token
from tls_world import make_authority, make_certificate

world, web = pulling.world, pulling.web


def certificate_for(world, web):
    names = ("-addext", f"subjectAltName=DNS:{HOST}", "-addext", "basicConstraints=CA:FALSE")
    issuer = ("-CA", web.authority[0], "-CAkey", web.authority[1])
    world.dns.records[HOST] = [PUBLIC]
    return make_certificate(world.root / "registry", "-subj", "/O=Registry", *issuer, *names)


def push(world, blobs, descriptor, name, *flags):
    layout = world.root / "layout"
    shutil.rmtree(layout, ignore_errors=True)
    blobs.write_layout(layout, descriptor)
    world.host("skopeo", "copy", "-q", "--all", *flags, f"oci:{layout}", f"docker://{name}")


def test_real_registry_on_loopback_with_both_formats_platforms_and_a_mirror(world):
    blobs = Blobs()
    images = [
        blobs.image({"which": b"other"}, architecture="s390x"),
        blobs.image({"which": b"mine"}),
    ]
    index = blobs.document("index", manifests=images)
    world.set_resolver_files(hosts="127.0.0.1 localhost\n")
    plain = "--dest-tls-verify=false"
    with docker_registry(world, 5000):
        push(world, blobs, index, "localhost:5000/hub/library/app:docker", plain, "--format=v2s2")
        push(world, blobs, index, "localhost:5000/app:oci", plain)
        assert pull(world, "localhost:5000/app:oci").stdout == "localhost:5000/app:oci\n"
        assert stored(world, "which") == [b"mine"]
        pull(world, "--platform", "linux/s390x", f"127.0.0.1:5000/app@{index['digest']}")
        assert stored(world, "which") == [b"mine", b"other"]
        configure(world, "mirror = docker.io localhost:5000/hub")
        assert pull(world, "app:docker").stdout == "docker.io/library/app:docker\n"
        assert "manifest unknown" in pull(world, "app:absent", status=1).stderr
        assert "linux/mips" in pull(world, "--platform=linux/mips", "app:docker", status=1).stderr
    assert world.dns.asked == []


def test_real_registry_with_tls_htpasswd_and_a_proxy(world, web):
    blobs, name = Blobs(), f"{HOST}:5000/app"
    world.host("htpasswd", "-Bbc", "-C4", world.root / "htpasswd", "ann", "pass:word")
    auth = {"htpasswd": {"realm": "test", "path": str(world.root / "htpasswd")}}
    trusted = world.home / f".config/containers/certs.d/{HOST}:5000"
    world.write({"proxy.conf": f"Port 8888\nListen {PUBLIC}\nBasicAuth bob word\n"}, world.root)
    world.env["XDG_RUNTIME_DIR"] = str(world.home)
    with docker_registry(world, 5000, certificate_for(world, web), auth):
        assert "ca-file" in refused(world, name)
        world.write({"ca.crt": Path(web.authority[0]).read_text()}, trusted)
        assert f"log in to {HOST}:5000" in refused(world, name)
        world.host("skopeo", "login", "-u", "ann", "-p", "pass:word", f"{HOST}:5000")
        push(world, blobs, blobs.image(FILES), name)
        with daemon(world, 8888, "tinyproxy", "-d", "-c", world.root / "proxy.conf") as log:
            said = refused(world, name, env={"https_proxy": f"http://{PUBLIC}:8888"})
            assert "the proxy refuses" in said
            pull(world, name, env={"HTTPS_PROXY": f"http://bob:word@{PUBLIC}:8888"})
            assert f'Established connection to host "{HOST}"' in log.read_text()
    assert stored(world, "greeting") == [b"hello"]


@only_in_full
def test_real_registry_with_tokens(world, web):
    blobs, signer = Blobs(), make_authority(world.root / "signer")
    tokens = web.serve("auth.example.org", address=PUBLIC_TOO)

    def issue(request):
        query = parse_qs(urlsplit(request.path).query)
        scopes = [scope.split(":") for scope in query.get("scope", [])]
        access = [{"type": s[0], "name": s[1], "actions": s[2].split(",")} for s in scopes]
        granted = access if request.headers["Authorization"] == ANN else []
        claims = {"iss": "test", "aud": query["service"][0], "access": granted}
        request.reply(body=json.dumps({"token": signed_token(signer, claims)}).encode())

    tokens.routes["/token"] = issue
    names = {"realm": "https://auth.example.org/token", "service": "a b", "issuer": "test"}
    auth = {"token": {**names, "rootcertbundle": signer[0]}}
    configure(world, f"ca-file = {web.authority[0]}")
    with docker_registry(world, 5000, certificate_for(world, web), auth):
        flags = ("--dest-tls-verify=false", "--dest-creds=ann:pass:word")
        push(world, blobs, blobs.image(FILES, NOISE), f"{HOST}:5000/app", *flags)
        assert "denies access" in refused(world, f"{HOST}:5000/app")
        log_in(world, f"{HOST}:5000")
        tokens.requests.clear()
        pull(world, f"{HOST}:5000/app")
    assert len(tokens.requests) == 1
    assert stored(world, "noise") == [NOISE["noise"]]
