"""Output as it is written, in bounded memory, to clients that are slow or gone."""

import base64
import hashlib
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import processes, read_proc, wait_for
from serving import EVENTS, family
from support import long_sleep


def next_event(response):
    return json.loads(response.readline())


def test_events_come_as_they_happen_with_keepalives_between(api):
    box = api.sandbox()
    script = r"printf 'a\303'; until test -e /tmp/go; do sleep 0.05; done; printf '\251'; exit 2"
    response = api.send("POST", f"{box}/exec", {"command": script}, EVENTS).getresponse()
    assert [next_event(response) for _ in range(3)] == [
        {"type": "info", "data": "started"},
        {"type": "stdout", "data": "a"},
        {"type": "keepalive"},
    ]
    api.sh(box, "touch /tmp/go")
    rest = [event for event in map(json.loads, response) if event["type"] != "keepalive"]
    assert (rest[0]["data"], rest[1]["exitCode"]) == ("é", 2)


def test_no_byte_is_lost_in_any_encoding(api):
    chance = random.Random(2)
    text = "".join(chance.choices('aé€😀"\\\n\0\x1b', k=60_000)).encode()
    box = api.sandbox()
    for data in [text, text[:-1] + b"\xf0\x9f", chance.randbytes(100_000)]:
        for encoding in ["utf-8", "base64"]:

            def decode(fields, name, encoding=encoding):
                exact = fields.get(name if encoding == "base64" else f"{name}Base64")
                return fields[name].encode() if exact is None else base64.b64decode(exact)

            fields = {"argv": ["cat"], "stdinBase64": base64.b64encode(data).decode()}
            fields["encoding"] = encoding
            reply, events = api.post(f"{box}/exec", fields).json, api.events(f"{box}/exec", fields)
            assert decode(reply, "stdout") == data
            assert b"".join(decode(e, "data") for e in events if e["type"] == "stdout") == data
            assert data != text or "Base64" not in str([reply, events])


@pytest.mark.parametrize("kind", ["exec", "events", "session", "run"])
def test_a_client_that_hangs_up_ends_its_command(api, site, kind):
    sleep, marker = long_sleep()
    box = api.sandbox()
    where = f"sessions/{api.post(f'{box}/sessions')['id']}" if kind == "session" else box
    path = "run" if kind == "run" else f"{where}/exec"
    headers = EVENTS if kind == "events" else {}
    connection = api.send("POST", path, {"command": f"setsid {sleep} & {sleep}"}, headers)
    wait_for(lambda: len(processes(marker)) == 2)
    connection.close()
    wait_for(lambda: not processes(marker) and len(site.jails()) == 1)
    assert api.sh(where, "echo alive")["stdout"] == "alive\n"


def test_a_background_process_does_not_hold_the_reply_up(api):
    box = api.sandbox()
    api.sh(box, "(while echo noise; do sleep 0.01; echo >>/tmp/count; done) &")
    assert (
        api.sh(box, "until test $(wc -l </tmp/count) -gt 9; do sleep 0.02; done")["exitCode"] == 0
    )


def peak_megabytes(server):
    """Of the front, the spawner and each worker, added up, beyond their shared libraries."""
    total = 0
    for pid in family(server.process.pid):
        status = read_proc(pid, "status")
        if status.startswith("Name:\tstockade-server") and "VmHWM" in status:
            peak, shared = (
                int(re.search(rf"{key}:\s*(\d+)", status)[1]) for key in ["VmHWM", "RssFile"]
            )
            total += peak - shared
    return total / 1024


def test_large_files_and_endless_output_take_little_memory(api):
    block, count = random.Random(3).randbytes(1 << 20), 64
    expected = hashlib.md5(block * count).hexdigest()
    box = api.sandbox()
    for path in [f"codebases/{api.codebase()}/files/big", f"{box}/files/big"]:
        assert api.put(path, iter([block] * count))["checksum"] == expected
        response = api.send("GET", path).getresponse()
        assert hashlib.file_digest(response, "md5").hexdigest() == expected
    cut = api.sh(box, "cat big; yes | head -c 64M >&2")
    assert cut["truncated"] and len(cut["stderr"]) == 8 << 20
    assert peak_megabytes(api) < 40


def test_a_large_export_takes_little_memory(api):
    box = api.sandbox()
    api.sh(box, "truncate -s 128M big")
    response = api.send("GET", f"{box}/export").getresponse()
    # The worker is still there to be measured, as the rest of the tar is waiting to be sent.
    assert len(response.read(64 << 20)) == 64 << 20
    assert peak_megabytes(api) < 40
    assert len(response.read()) > 64 << 20


def test_a_client_that_does_not_read_holds_the_command_back(api):
    box = api.sandbox()
    script = "timeout -s INT 1 dd if=/dev/zero bs=4k 2>/tmp/report; touch /tmp/over"
    connection = api.send("POST", f"{box}/exec", {"command": script}, EVENTS)
    report = api.sh(box, "until test -e /tmp/over; do sleep 0.05; done; cat /tmp/report")["stdout"]
    assert 0 < int(re.search(r"(\d+) bytes", report)[1]) < 2 << 20
    assert json.loads(connection.getresponse().read().splitlines()[-1])["type"] == "exit"


def test_a_hundred_commands_run_at_once(api):
    box = api.sandbox()
    api.sh(box, "mkdir /tmp/in; mkfifo /tmp/gate")

    def wait_at_gate(number):
        return api.sh(box, f"exec 3<>/tmp/gate; : >/tmp/in/{number}; read x <&3; echo {number}")

    with ThreadPoolExecutor(100) as pool:
        results = pool.map(wait_at_gate, range(100))
        wait_for(lambda: len(api.get(f"{box}/files?path=/tmp/in")["files"]) == 100)
        api.sh(box, "yes '' | head -100 >/tmp/gate")
        assert [int(done["stdout"]) for done in results] == list(range(100))
