"""`stockade image pull`: what arrives, over a good connection or a bad one, and `--image`."""

import os
import pty
import shutil
import signal
import threading
from pathlib import Path

import pulling
import pytest
from harness import PATIENCE, STOCKADE, wait_for
from images import sample
from pulling import (
    APP,
    FILES,
    HOST,
    NOISE,
    assert_nothing_is_left,
    configure,
    pull,
    refused,
    stored,
)

world, web, registry = pulling.world, pulling.web, pulling.registry
BUSYBOX = {"bin/busybox": Path("/bin/busybox").read_bytes()}


def cut_off(data, length, then=lambda: None):
    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(data))
        request.wfile.write(data[:length])
        then()
        request.close_connection = True

    return answer


@pytest.mark.parametrize("part", ["index", "manifest", "config", "layer"])
@pytest.mark.parametrize("damage", sample(["changed"], ["longer", "shorter"]))
def test_each_digest_and_size_is_checked(world, registry, part, damage):
    manifest = registry.publish(FILES)
    index = registry.blobs.document("index", manifests=[registry.tags["latest"]])
    parts = {"index": index, "manifest": registry.tags["latest"], "config": manifest["config"]}
    digest = parts.get(part, manifest["layers"][0])["digest"]
    data = registry.blobs[digest]
    # The changes leave valid JSON, and a valid gzip file with another time in its header.
    changed = data[:4] + b"\1" + data[5:] if part == "layer" else data.replace(b" ", b"\n", 1)
    damaged = {"changed": changed, "longer": data + b" ", "shorter": data[:-1]}[damage]
    registry.script({"digest": digest}, lambda request: request.reply(body=damaged))
    said = refused(world, f"{APP}@{index['digest']}")
    assert "digest" in said or "bytes" in said


def test_a_tags_manifest_is_checked_against_the_registrys_digest(world, registry):
    registry.publish(FILES)
    registry.blobs[registry.tags["latest"]["digest"]] += b" "
    assert "has the digest" in refused(world)


def test_limits_and_platform_are_checked_before_any_layer_is_fetched(world, registry):
    huge = registry.publish(FILES, edit=lambda fields: fields["layers"][0].update(size=1 << 50))
    assert "more than" in refused(world)
    registry.publish(FILES, architecture="s390x")
    assert "it is for linux/s390x" in refused(world)
    registry.blobs[registry.tags["latest"]["digest"]] = b" " * (5 << 20)
    assert "more bytes than expected" in refused(world)
    assert not registry.requests_for(huge["layers"][0])


def test_layers_come_in_parallel_and_only_once(world, registry):
    layers = [{f"file{number}": b"x"} for number in range(3)]
    first = registry.publish(*layers, layers[0])
    together = threading.Barrier(3, timeout=PATIENCE)

    def guard(request):
        if any(request.path.endswith(layer["digest"]) for layer in first["layers"]):
            together.wait()

    registry.guard = guard
    assert "fetching 3 of 4 layers" in pull(world).stderr
    pull(world)
    registry.publish(*layers, FILES, tag="next")
    assert "fetching 1 of 4 layers" in pull(world, f"{APP}:next").stderr
    assert {len(registry.requests_for(blob)) for blob in (first["config"], *first["layers"])} == {1}


def test_a_download_resumes_after_a_cut_a_stall_and_errors(world, registry):
    layer = registry.publish(NOISE)["layers"][0]
    data, over = registry.blobs[layer["digest"]], threading.Event()
    configure(world, "stall = 2s")
    registry.script(
        layer,
        lambda request: request.reply(429, {"Retry-After": "0"}),
        cut_off(data, 70_000),
        cut_off(data, 140_000, then=over.wait),  # This one ignores Range.
        lambda request: request.reply(503),
    )
    said = pull(world).stderr
    over.set()
    assert "stalled; retrying" in said
    ranges = [each.headers["Range"] for each in registry.requests_for(layer)]
    assert ranges[:5] == [None, None, "bytes=70000-", "bytes=140000-", "bytes=140000-"]
    assert stored(world, "noise") == [NOISE["noise"]]


def test_retries_end(world, registry):
    layer = registry.publish(FILES)["layers"][0]
    configure(world, "retries = 1")
    registry.script(layer, *[lambda request: request.reply(500)] * 2)
    assert "HTTP 500" in refused(world)
    registry.script(layer, lambda request: request.reply(429, {"Retry-After": "3600"}))
    assert "limits the rate" in refused(world)


def hold_layer(registry, layer):
    """Returns an event, until which requests for the layer wait."""
    released = threading.Event()
    registry.script(layer, lambda request: released.wait(PATIENCE) and registry.answer(request))
    return released


@pytest.mark.parametrize("command", [("image", "pull", APP), ("create", "--image", APP, "a")])
def test_an_interrupted_pull_leaves_nothing(world, registry, command):
    layer = registry.publish(FILES, NOISE)["layers"][1]
    hold_layer(registry, layer)
    pulling = world.start(*command)
    wait_for(lambda: registry.requests_for(layer))
    pulling.send_signal(signal.SIGINT)
    pulling.communicate(timeout=PATIENCE)
    assert pulling.returncode == -signal.SIGINT
    assert_nothing_is_left(world)


def test_only_a_terminal_gets_a_progress_bar(world, registry):
    registry.publish(NOISE)
    assert "\r" not in pull(world, text=False).stderr.decode()
    registry.publish(FILES)
    master, slave = pty.openpty()
    pull(world, stderr=slave)
    assert b"\r[======" in os.read(master, 4096)
    os.close(master)
    os.close(slave)


def test_several_runs_pull_a_missing_image_once(world, registry):
    layer = registry.publish(BUSYBOX, FILES)["layers"][1]
    released = hold_layer(registry, layer)
    command = ("run", "--rm", "--image", APP, "--", "/bin/busybox", "cat", "/greeting")
    runs = [world.start(*command) for _ in range(3)]
    said = sorted(run.stderr.readline().split()[1] for run in runs)
    assert said == ["pulling", "waiting", "waiting"]
    released.set()
    assert [run.communicate(timeout=PATIENCE)[0] for run in runs] == ["hello"] * 3
    assert world(*command).stderr == ""
    assert len(registry.server.requests) == 4


def test_a_run_fails_if_the_pull_does(world, registry):
    assert "HTTP 404" in world("run", "--image", APP, "--", "true", status=125).stderr
    assert world.jails() == []


def test_the_jailer_alone_says_what_is_missing(world):
    alone = shutil.copy(STOCKADE, world.root)
    said = world.host(alone, "run", "--image", APP, "--", "true", status=125).stderr
    assert f"cannot pull the image {APP}" in said
    assert "stockade-server" in said


def test_only_config_pulls_only_its_own_image_by_its_own_settings(world, registry):
    registry.publish(FILES)
    only = f"[jail]\nimage = app\n[registry]\nplain-http = {HOST}\nmirror = docker.io {HOST}\n"
    world.write({"only.ini": only}, world.root)
    configure(world, "mirror = docker.io other.example.org")
    flags = ("--only-config", world.root / "only.ini")
    assert "does not allow" in pull(world, *flags, APP, status=2).stderr
    assert registry.server.connections == 0
    world("create", *flags, "a")
    assert stored(world, "greeting") == [b"hello"]
