"""A real `stockade serve`, and a client that checks each reply against the server's own OpenAPI."""

import functools
import http.client
import json
import os
import re
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import IN_VM, PATIENCE, children, wait_for

EVENTS = {"Accept": "application/x-ndjson"}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @functools.cached_property
    def json(self):
        return json.loads(self.body)

    def __getitem__(self, name):
        return self.json[name]


class Contract:
    def __init__(self, document):
        self.document = document
        self.seen = set()

    def operation(self, method, target):
        for path, item in self.document["paths"].items():
            pattern = path.replace("{id}", "[^/]+").replace("{path}", ".+")
            if method.lower() in item and re.fullmatch(pattern, target.split("?")[0]):
                return item[method.lower()]
        return None

    def check_value(self, value, schema):
        import jsonschema  # Slow to load, and the VM does without.

        whole = {**schema, "components": self.document["components"]}
        jsonschema.Draft202012Validator(whole).validate(value)

    def check(self, method, target, reply):
        if reply.status != 200:
            return self.check_value(reply.json, {"$ref": "#/components/schemas/Error"})
        operation = self.operation(method, target)
        self.seen.add(operation["operationId"])
        kind = reply.headers.get_content_type()
        schema = operation["responses"]["200"]["content"][kind].get("schema")
        for line in reply.body.splitlines() if kind.endswith("ndjson") else [reply.body]:
            if schema:
                self.check_value(json.loads(line), schema)


class Client:
    def __init__(self, endpoint, token=None, contract=None):
        self.endpoint, self.token, self.contract = endpoint, token, contract

    def as_project(self, token):
        return Client(self.endpoint, token, self.contract)

    def socket(self):
        if not self.endpoint.startswith("unix:"):
            host, port = self.endpoint.split("//")[1].rsplit(":", 1)
            return socket.create_connection((host, int(port)), PATIENCE)
        made = socket.socket(socket.AF_UNIX)
        made.connect(self.endpoint[5:])
        made.settimeout(PATIENCE)
        return made

    def send(self, method, path, body=None, headers=()):
        """Returns the connection, with the reply unread. A dict or a list goes as JSON."""
        connection = http.client.HTTPConnection("stockade")
        connection.sock = self.socket()
        headers = dict(headers)
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        body = json.dumps(body).encode() if isinstance(body, (dict, list)) else body
        connection.request(method, full(path), body, headers)
        return connection

    def __call__(self, method, path, body=None, status=200, reason=None, headers=()):
        """`path` starts at /v1/ unless it starts with a slash. With a reason, any 4xx will do."""
        connection = self.send(method, path, body, headers)
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        connection.close()
        if reason:
            assert 400 <= reply.status < 500 and reply["reason"] == reason, reply.body
        assert status is None or (reason and status == 200) or reply.status == status, reply.body
        if self.contract:
            self.contract.check(method, full(path), reply)
        return reply

    get = functools.partialmethod(__call__, "GET")
    post = functools.partialmethod(__call__, "POST")
    put = functools.partialmethod(__call__, "PUT")
    delete = functools.partialmethod(__call__, "DELETE")

    def codebase(self, files=(), **fields):
        made = self.post("codebases", fields)["id"]
        for path, content in dict(files).items():
            self.put(f"codebases/{made}/files/{path}", content.encode())
        return made

    def sandbox(self, files=None, **fields):
        """Makes and starts one, and returns its route."""
        if files is not None:
            fields["codebase_id"] = self.codebase(files)
        return "sandboxes/" + self.post("sandboxes", {"start": True, **fields})["id"]

    def sh(self, where, command, **fields):
        return self.post(f"{where}/exec", {"command": command, **fields}).json

    def events(self, path, body=None):
        reply = self("GET" if body is None else "POST", path, body, headers=EVENTS)
        return [json.loads(line) for line in reply.body.splitlines()]


def full(path):
    return path if path.startswith("/") else f"/v1/{path}"


def family(pid):
    """The process and all its descendants, each before its own."""
    return [pid, *(member for child in children(pid) for member in family(child))]


class Server(Client):
    def __init__(self, site, *flags, config=None):
        if config is not None:
            site.write({"server.ini": config}, under=site.root)
            flags = (*flags, "-c", site.root / "server.ini")
        log, path = tempfile.mkstemp(".log", dir=site.root)
        self.log_path = Path(path)
        self.process = site.start("serve", *flags, stderr=log)
        os.close(log)

        def first_line():
            line, newline, _ = self.log_path.read_text().partition("\n")
            return (newline or self.process.poll() is not None) and (line or "it ended")

        line = wait_for(first_line)
        assert line.startswith("{"), line
        super().__init__(json.loads(line)["endpoint"])

    def check_replies(self, token=None):
        if not IN_VM:
            self.contract = Contract(self.as_project(token).get("openapi.json").json)
        return self

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1]]

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def serve(site):
    """Starts a server with these flags and `config`. One on TCP is given a `token` of its file."""
    started = []

    def start(*flags, config=None, token=None):
        started.append(Server(site, *flags, config=config))
        return started[-1].check_replies(token)

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def api(serve):
    return serve()
