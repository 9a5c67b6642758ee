"""What the tests of the audit log share."""

import json
import os

import pytest
from harness import wait_for

CLI = {"via": "cli", "uid": os.getuid()}
MIXED = ("--read", "/locked")


class Log:
    def __init__(self, site):
        self.directory = site.root / "logs"
        self.directory.mkdir()
        self.path = self.directory / "audit.log"
        self.flags = ("--log-file", self.path)
        self.required = (*self.flags, "--log-required")

    def records(self, event=None, **fields):
        text = self.path.read_text() if self.path.exists() else ""
        wanted = {**fields, **({"event": event} if event else {})}.items()
        return [each for each in parse(text) if wanted <= each.items()]

    def one(self, event, **fields):
        (record,) = wait_for(lambda: self.records(event, **fields))
        return record

    def take_away(self):
        self.directory.rename(self.directory.with_name("away"))

    def put_back(self):
        self.directory.with_name("away").rename(self.directory)


def parse(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def story(records):
    return [" ".join((each["event"], each.get("result", ""))).strip() for each in records]


@pytest.fixture
def log(site):
    return Log(site)
