"""Presets, types and helpers."""

import pytest
import stockade
from stockade import ExecResult, Permission, PermissionRule, ResourceLimits, Sandbox, presets
from support import ROOT


def test_there_is_a_preset_and_a_constant_for_each_file():
    names = sorted(path.stem for path in (ROOT / "config/presets").glob("*.ini"))
    assert stockade.list_presets() == names
    for name in names:
        assert getattr(stockade, "PRESET_" + name.upper().replace("-", "_")) == name
    assert PermissionRule("/output/**", Permission.WRITE, priority=10) in presets.get_preset(
        "agent-safe"
    )
    assert stockade.get_preset_dicts("read-only") == [PermissionRule("**/*").to_dict()]


@pytest.mark.parametrize("name", stockade.list_presets())
def test_a_presets_rules_do_what_its_name_does(site, name):
    files = ["a", ".env", "d/.env.local", "d/a.key", "secrets/a", ".git/HEAD", "d/.aws/credentials"]
    site.write(dict.fromkeys([*files, "output/a", ".ssh/config"], "x"))
    script = "find . -type f -printf '%p %m\\n' | sort; touch new output/new; ls new output/new"
    seen = []
    for preset, rules in ((name, None), ("empty", stockade.get_preset(name))):
        with Sandbox.from_local(site.code, preset, rules, ignore=False) as box:
            seen.append(box.run(script).stdout)
    assert seen[0] == seen[1]


def test_extending_and_registering(monkeypatch):
    monkeypatch.setattr(presets, "PRESETS", dict(presets.PRESETS))
    overrides = [{"pattern": "low", "priority": 100}, PermissionRule("high", priority=101)]
    rules = stockade.extend_preset("agent-safe", [{"pattern": "added"}], overrides)
    assert rules[:-3] == stockade.get_preset("agent-safe")
    assert [rule.priority for rule in rules[-3:]] == [0, 200, 101]
    stockade.register_preset("mine", rules)
    assert stockade.get_preset("mine") == rules
    with pytest.raises(ValueError, match="already exists"):
        stockade.register_preset("mine", [])
    with pytest.raises(ValueError, match="Unknown preset 'nope'"):
        stockade.get_preset_dicts("nope")


@pytest.mark.parametrize(
    "rule", [{}, {"pattern": "a", "permision": "none"}, {"pattern": "a", "permission": "no"}]
)
def test_a_misspelt_rule_grants_nothing(rule):
    with pytest.raises(ValueError):
        Sandbox.create(permissions=[rule])


def test_types():
    rule = PermissionRule("/src", Permission.WRITE, stockade.PatternType.DIRECTORY, 5)
    assert rule.to_dict() == {
        "pattern": "/src",
        "permission": "write",
        "type": "directory",
        "priority": 5,
    }
    limits = ResourceLimits(1, None, 3, 4)
    assert limits.to_dict() == {"memory_bytes": 1, "cpu_shares": 3, "pids_limit": 4}
    assert ResourceLimits.from_dict(limits.to_dict()) == limits
    assert [ExecResult(*pair, 0).output for pair in (("a", "b"), ("", "b"))] == ["a\nb", "b"]
    with pytest.raises(stockade.CommandExecutionError) as caught:
        ExecResult("", "", 1).raise_on_error()
    assert caught.value.command == "<unknown>"


def test_helpers():
    sizes = [stockade.human_readable_size(size) for size in (0, 1023, 1536, 1 << 20, 1 << 60)]
    assert sizes == ["0.0 B", "1023.0 B", "1.5 KB", "1.0 MB", "1024.0 PB"]
    assert stockade.generate_codebase_name("/a/My  project_2!/") == "My-project_2"
    assert stockade.generate_codebase_name("/") == "unnamed-project"
    assert stockade.generate_owner_id() == stockade.generate_owner_id()
    assert stockade.generate_owner_id().startswith("user_")
