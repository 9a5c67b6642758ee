"""Named lists of rules. The built-in ones are read from the files that the jailer is built from."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from importlib.resources import files
from typing import Any

from .types import Permission, PermissionRule, Rule

PRESET_AGENT_SAFE = "agent-safe"
PRESET_DEFAULT = "default"
PRESET_DEVELOPMENT = "development"
PRESET_EMPTY = "empty"
PRESET_FULL_ACCESS = "full-access"
PRESET_READ_ONLY = "read-only"
PRESET_VIEW_ONLY = "view-only"

_OVERRIDE = 100


def _parse(ini: str) -> list[dict[str, Any]]:
    """A list of rules cannot say `secret`, so one becomes `none`, and its exceptions are lost."""
    rules = []
    priority = 0
    for line in map(str.strip, ini.splitlines()):
        key, _, pattern = map(str.strip, line.partition("="))
        if line.startswith("[paths."):
            priority = int(line[len("[paths.") : -1])
        elif key == "secret" and not pattern.startswith("!"):
            anywhere = pattern if "/" in pattern else f"**/{pattern}"
            rules.append(PermissionRule(anywhere, Permission.NONE, priority=priority + _OVERRIDE))
        elif key != "secret" and line and not line.startswith(";"):
            rules.append(PermissionRule(pattern, Permission(key), priority=priority))
    return [rule.to_dict() for rule in rules]


_BUILT_IN = {
    file.name.removesuffix(".ini"): _parse(file.read_text("utf-8"))
    for file in (files(__name__.rpartition(".")[0]) / "_presets").iterdir()
    if file.name.endswith(".ini")
}
PRESETS = deepcopy(_BUILT_IN)


def _as_rule(rule: Rule) -> PermissionRule:
    return rule if isinstance(rule, PermissionRule) else PermissionRule.from_dict(rule)


def list_presets() -> list[str]:
    return sorted(PRESETS)


def get_preset(name: str) -> list[PermissionRule]:
    if name not in PRESETS:
        raise ValueError(f"Unknown preset {name!r}. Use one of: {', '.join(list_presets())}")
    return [_as_rule(rule) for rule in PRESETS[name]]


def get_preset_dicts(name: str) -> list[dict[str, Any]]:
    return [rule.to_dict() for rule in get_preset(name)]


def register_preset(name: str, rules: Iterable[Rule]) -> None:
    """Adds a preset for the rest of this program."""
    if name in PRESETS:
        raise ValueError(f"Preset {name!r} already exists. Choose another name")
    PRESETS[name] = [_as_rule(rule).to_dict() for rule in rules]


def extend_preset(
    base: str, additions: Iterable[Rule] | None = None, overrides: Iterable[Rule] | None = None
) -> list[PermissionRule]:
    """An override that does not outrank all the other rules is raised to 100 above them."""
    rules = get_preset(base) + [_as_rule(rule) for rule in additions or ()]
    highest = max((rule.priority for rule in rules), default=0)
    return rules + [
        rule if rule.priority > highest else replace(rule, priority=highest + _OVERRIDE)
        for rule in map(_as_rule, overrides or ())
    ]
