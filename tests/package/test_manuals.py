"""The man pages, against the tables in the source."""

import re

from building import CHECKOUT, run

CLI = "".join(path.read_text() for path in sorted((CHECKOUT / "cli").glob("*.c")))
COMMANDS = re.findall(r'^const struct subcommand \w+ = \{\s*\.name = "([a-z ]+)"', CLI, re.M)
KEY_TABLE = re.search(
    r"struct key keys\[\] = .*?\n};", (CHECKOUT / "config/keys.c").read_text(), re.S
)[0]
KEYS = re.findall(r'^\t\{ "([a-z]+)", "([a-z-]+)"(?:, "(-[\w-]+)")?', KEY_TABLE, re.M)
FLAGS = {flag for _, _, flag in KEYS if flag} | set(re.findall(r'\{\s*"(--[a-z-]+)", [N"]', CLI))


def page(installed, name):
    path = installed / f"share/man/man{name[-1]}" / name
    assert run("mandoc", "-Tlint", "-Wwarning", path) == ""
    return re.sub(r".\x08", "", run("mandoc", "-Tascii", "-Owidth=1000", path))


def test_the_tables_were_found():
    assert {"run", "job start"} <= set(COMMANDS) and {"--memory", "--dry-run"} <= FLAGS


def test_the_commands_page_has_every_command_and_flag(installed):
    text = page(installed, "stockade.1")
    assert [name for name in COMMANDS if f"\n   stockade {name} " not in text] == []
    assert FLAGS - {"--norc"} - set(re.findall(r"^ {7}(-[\w-]+)", text, re.M)) == set()
    assert "`" not in text and "](" not in text


def test_the_configuration_page_has_every_key(installed):
    text = page(installed, "stockade.ini.5")
    missing = [
        (section, key)
        for section, key, _ in KEYS
        if not re.search(
            rf"^ {{7}}({section}\b.*: )?([\w-]+, )*{key}(, [\w-]+)*( \+)?($|  | Value)", text, re.M
        )
    ]
    assert missing == [], "add them to docs/configuration.md or docs/server.md"
    assert "`" not in text and "](" not in text
