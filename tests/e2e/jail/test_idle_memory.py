"""An idle jail gives back the memory that its work has dirtied, and then sleeps."""

import re
from pathlib import Path

import pytest
from harness import child_named, wait_for

# Init is not dumpable, so only root can read its smaps.
pytestmark = pytest.mark.root
# Receiving one message takes 16 KiB, beneath frames that take more than 8.
STACK_KIB_MAX = 24


def stack_kib(pid):
    stack = Path(f"/proc/{pid}/smaps").read_text().partition("[stack]")[2]
    return int(re.search(r"Rss: +(\d+)", stack)[1])


def test_the_keeper_and_init_give_back_their_stacks_after_every_command(site):
    site("create", "j")
    site("start", "j")
    keeper = site.json("status", "j")["keeper_pid"]
    init = child_named(keeper, "stockade-init")
    for _ in range(2):
        assert site("exec", "j", "echo", "awake").stdout == "awake\n"
        wait_for(lambda: max(stack_kib(keeper), stack_kib(init)) <= STACK_KIB_MAX)
