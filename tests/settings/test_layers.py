"""Which layer wins, and what a repository may set before it is trusted."""

import json

import pytest

from agentd.errors import UsageError
from agentd.settings.layers import Layer, flag_layer, merge, read_layers
from agentd.settings.schema import Settings, wanted_variables
from agentd.settings.trust import TrustFile

HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./audit"}]}


def merged(repository, user=None, trusted=frozenset()):
    return merge([Layer("user", user or {}), Layer("repository", repository, True)], trusted)


def test_later_layers_win_key_by_key_and_deny_rules_add_up(tmp_path):
    files = {
        "agentd/settings.json": {"model": "a", "review": {"depth": "quick", "blockOn": "high", "ignore": ["a"]}},
        ".agentd/settings.json": {"model": "b", "smallModel": "b", "review": {"blockOn": "medium"}},
        ".agentd/settings.local.json": {"model": "c", "smallModel": "c"},
    }
    for number, (name, values) in enumerate(files.items()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({**values, "permissions": {"deny": [f"Read({number})"]}}))
    flags = flag_layer({"model": "d", "review.depth": None})

    found = merge(
        [*read_layers({"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}, tmp_path), flags], frozenset()
    ).settings

    assert (found.model, found.small_model) == ("d", "c")
    assert (found.review.depth, found.review.block_on, found.review.ignore) == ("quick", "medium", ["a"])
    assert found.permissions.deny == ["Read(0)", "Read(1)", "Read(2)"]


def test_a_bad_flag_is_blamed_on_the_command_line():
    with pytest.raises(UsageError, match="the command line"):
        flag_layer({"budget.jobUsd": -1.0})


@pytest.mark.parametrize(
    ("user", "asked"),
    [
        ({}, {"checks": ["make test"]}),
        ({}, {"hooks": {"PreToolUse": [HOOK]}}),
        ({}, {"permissions": {"allow": ["Bash(*)"]}}),
        ({}, {"permissions": {"defaultMode": "bypassPermissions"}}),
        ({"permissions": {"defaultMode": "plan"}}, {"permissions": {"defaultMode": "acceptEdits"}}),
        ({"permissions": {"classifier": False}}, {"permissions": {"classifier": True}}),
        ({}, {"budget": {"dayUsd": 11}}),
        ({}, {"budget": {"maxTurns": 101}}),
        ({"budget": {"jobUsd": 1}}, {"budget": {"jobUsd": 2}}),
        ({}, {"baseUrl": "http://127.0.0.1:1"}),
        ({"baseUrl": "http://127.0.0.1:1"}, {"baseUrl": None}),
        ({}, {"sandbox": {"enabled": False}}),
        ({}, {"sandbox": {"network": True}}),
        ({}, {"sandbox": {"memoryMb": 99_999, "processes": 1, "diskMb": 99_999}}),
        ({}, {"sandbox": {"read": ["~/.ssh"], "write": ["/srv"], "env": ["TOKEN"]}}),
        ({"checks": ["make test"]}, {"checks": []}),
        ({"checks": ["make test"]}, {"checks": ["true"]}),
        ({"review": {"ignore": ["private/"]}}, {"review": {"ignore": []}}),
        ({"review": {"blockOn": "low"}}, {"review": {"blockOn": "never"}}),
        ({"review": {"onIncomplete": "block"}}, {"review": {"onIncomplete": "warn"}}),
        ({"review": {"depth": "standard"}}, {"review": {"depth": "checks"}}),
    ],
)
def test_what_widens_authority_waits_for_trust(user, asked):
    before = merged(asked, user)
    assert before.settings == Settings.model_validate(user)

    after = merged(asked, user, frozenset(claim.digest for claim in before.untrusted))
    assert after.settings == Settings.model_validate(asked)
    assert after.untrusted == ()


@pytest.mark.parametrize(
    "asked",
    [
        {"permissions": {"deny": ["Bash(rm *)"], "ask": ["Edit"], "defaultMode": "plan", "classifier": False}},
        {"budget": {"jobUsd": 1, "dayUsd": 2, "maxTurns": 3}},
        Settings().model_dump(by_alias=True),
        {"review": {"blockOn": "critical", "depth": "quick", "ignore": ["vendor/"]}},
    ],
)
def test_what_takes_nothing_from_the_user_applies_at_once(asked):
    found = merged(asked)
    assert (found.settings, found.untrusted) == (Settings.model_validate(asked), ())


def test_a_repository_cannot_empty_the_users_deny_rules_or_hooks():
    user = {"permissions": {"deny": ["Read(.env)"]}, "hooks": {"Stop": [HOOK]}}
    assert merged({"permissions": {"deny": []}, "hooks": {"Stop": []}}, user).settings == Settings.model_validate(user)


def test_trust_is_pinned_to_the_value_and_the_repository(tmp_path):
    trust = TrustFile(tmp_path, tmp_path / "one/.git")
    trust.add(merged({"checks": ["make test"]}).untrusted)

    changed = merged({"checks": ["make test", "make deploy"]}, trusted=trust.digests())

    assert changed.settings.checks == ["make test"]
    assert [claim.value for claim in changed.untrusted] == ["make deploy"]
    assert TrustFile(tmp_path, tmp_path / "other/.git").digests() == frozenset()
    trust.revoke()
    assert trust.digests() == frozenset()


def test_a_repository_can_close_the_sandbox_at_once():
    found = merged({"sandbox": {"enabled": True, "network": False}}, {"sandbox": {"enabled": False, "network": True}})
    assert (found.settings.sandbox.enabled, found.settings.sandbox.network, found.untrusted) == (True, False, ())


def test_trusting_a_check_does_not_let_it_replace_the_users():
    trusted = frozenset(claim.digest for claim in merged({"checks": ["lint"]}).untrusted)

    found = merged({"checks": ["lint"]}, {"checks": ["test"]}, trusted)

    assert found.settings.checks == ["test", "lint"]
    assert [(claim.key, claim.value) for claim in found.untrusted] == [("checks (removes yours)", "test")]


def test_only_trusted_settings_ask_for_variables():
    http = {"type": "http", "url": "http://127.0.0.1:1", "allowedEnvVars": ["TOKEN", "CI"]}
    user = {"sandbox": {"env": ["CI"]}, "hooks": {"Stop": [HOOK, {"hooks": [http]}]}}
    assert wanted_variables(merged({"sandbox": {"env": ["SECRET"]}}, user).settings) == ["CI", "TOKEN"]


def test_a_matcher_for_a_tool_that_does_not_exist_is_remarked_on():
    found = merged({}, {"hooks": {"PreToolUse": [HOOK | {"matcher": "Bsh|Task"}]}})
    assert found.remarks == ("user: its hooks name tools that agentd does not have: Bsh (Bash?)",)
