"""A project's .claude settings: what is taken from them, and when."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.errors import UsageError
from agentd.settings.claude import parse_claude
from agentd.settings.layers import merge, read_layers
from agentd.settings.parse import validate

GUARD = {"type": "command", "command": "./guard"}


def merged(root, files, trust=False):
    for name, values in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(values if isinstance(values, str) else json.dumps(values))
    layers = read_layers({"HOME": str(root / "user")}, root)
    claims = merge(layers, frozenset()).untrusted if trust else ()
    return merge(layers, frozenset(claim.digest for claim in claims))


def denying(*rules):
    return json.dumps({"permissions": {"deny": rules}})


def test_deny_rules_apply_at_once_and_the_rest_waits_for_trust(tmp_path):
    values = {"permissions": {"deny": ["Read(.env)"], "allow": ["Bash"]}, "hooks": {"Stop": [{"hooks": [GUARD]}]}}

    before = merged(tmp_path, {".claude/settings.json": values}).settings
    after = merged(tmp_path, {}, trust=True).settings

    assert (before.permissions.deny, before.permissions.allow, before.hooks) == (["Read(.env)"], [], {})
    assert (after.permissions.allow, after.hooks["Stop"][0].hooks[0].command) == (["Bash"], "./guard")


def test_each_file_lies_just_below_agentds_own(tmp_path):
    order = [".claude/settings.json", ".agentd/settings.json", ".claude/settings.local.json"]
    order.append(".agentd/settings.local.json")
    found = merged(tmp_path, {name: denying(f"Read({name})") for name in order})
    assert found.settings.permissions.deny == [f"Read({name})" for name in order]


def test_what_agentd_lacks_is_left_out_and_remarked_on(tmp_path):
    handlers = [{"type": "mcp_tool"}, {**GUARD, "statusMessage": "Checking"}, {**GUARD, "args": ["a", 1]}]
    values = {
        "model": "opus",
        "permissions": {"deny": ["Bash(rm", "WebFetch", "Read(.env)"], "additionalDirectories": [".."]},
        "hooks": {
            "Notification": [{"hooks": [{"type": "bell"}]}],
            "PreToolUse": [{"matcher": "(", "hooks": [GUARD]}, {"matcher": "Edit|MultiEdit", "hooks": handlers}],
        },
    }

    found = merged(tmp_path, {".claude/settings.json": values}, trust=True)

    expected = {
        "permissions": {"deny": ["WebFetch", "Read(.env)"]},
        "hooks": {"PreToolUse": [{"matcher": "Edit|MultiEdit", "hooks": [GUARD]}]},
    }
    assert found.settings == validate(expected, "expected")
    for word in ("model", "Bash(rm", "WebFetch", "additionalDir", "Notification", "mcp_tool", "statusM", "MultiEdit"):
        assert any(word in remark and ".claude/settings.json" in remark for remark in found.remarks), word


def test_a_file_that_does_not_parse_is_an_error(tmp_path):
    with pytest.raises(UsageError, match=r"\.claude/settings\.local\.json is not valid JSON"):
        merged(tmp_path, {".claude/settings.local.json": '{"permissions": {"deny": ["Bash"'})


WORDS = st.sampled_from(["hooks", "type", "command", "http", "matcher", "headers", "deny", "Stop", "[key]", "("])
JUNK = st.recursive(
    WORDS | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)


@given(JUNK)
def test_no_content_is_fatal(junk):
    for hooks in (junk, {"Stop": [junk, {"hooks": [junk]}]}):
        values, _ = parse_claude(json.dumps({"permissions": junk, "hooks": hooks}).encode(), "settings.json")
        assert validate(values, "settings.json").model == "sonnet"


def test_the_users_claude_files_give_their_restrictions_and_nothing_else(tmp_path):
    permissions = {"deny": ["Task(Explore)", "Bash(rm"], "ask": ["Edit"], "allow": ["Bash"], "defaultMode": "auto"}
    values = {"model": "opus", "permissions": permissions, "hooks": {"Stop": [{"hooks": [GUARD]}]}}

    found = merged(tmp_path, {"user/.claude/settings.json": values, "user/.claude/settings.local.json": denying("Log")})

    assert found.settings == validate({"permissions": {"deny": ["Agent(Explore)", "Log"], "ask": ["Edit"]}}, "expected")
    [remark] = found.remarks
    assert "Bash(rm" in remark and not found.untrusted


def test_claude_s_folder_may_be_elsewhere_and_an_organisation_s_rules_hold_too(tmp_path, monkeypatch):
    monkeypatch.setattr("agentd.settings.claude._MANAGED_FOLDER", tmp_path)
    (tmp_path / "managed-settings.d").mkdir()
    names = ["settings.json", "managed-settings.json", "managed-settings.d/10.json"]
    for name in names:
        (tmp_path / name).write_text(denying(f"Read({name})"))

    layers = read_layers({"HOME": str(tmp_path / "user"), "CLAUDE_CONFIG_DIR": str(tmp_path)}, None)

    assert merge(layers, frozenset()).settings.permissions.deny == [f"Read({name})" for name in names]


def test_a_repository_turns_off_its_own_hooks_at_once_and_the_users_after_trust(tmp_path):
    hooks = {"hooks": {"Stop": [{"hooks": [GUARD]}]}}
    files = {
        "user/.config/agentd/settings.json": hooks,
        ".claude/settings.json": {"hooks": {"SessionEnd": [{"hooks": []}]}},
    }

    before = merged(tmp_path, files | {".claude/settings.local.json": {"disableAllHooks": True}})

    assert list(before.settings.hooks) == ["Stop"]
    assert {claim.key for claim in before.untrusted} == {"disableAllHooks"}
    assert merged(tmp_path, {}, trust=True).settings.hooks == {}


def test_a_repository_cannot_turn_on_the_hooks_that_the_user_turned_off(tmp_path):
    files = {
        "user/.claude/settings.json": {"disableAllHooks": True},
        "user/.config/agentd/settings.json": {"hooks": {"Stop": [{"hooks": [GUARD]}]}},
        ".claude/settings.json": {"disableAllHooks": False},
    }
    found = merged(tmp_path, files)
    assert found.settings.hooks == {} and "disableAllHooks" in found.remarks[0]
