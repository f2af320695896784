"""A rule in agentd's own settings either works or is refused with its cause."""

import json

import pytest

from agentd.errors import UsageError
from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules
from agentd.settings.layers import PROJECT_FILE, merge, repository_layer


def loaded(name=PROJECT_FILE, **permissions):
    return merge([repository_layer(name, json.dumps({"permissions": permissions}).encode(), name)], frozenset())


@pytest.mark.parametrize(
    ("rule", "tool", "given"),
    [
        ("read(private.txt)", "Read", {"file_path": "private.txt"}),
        ("Read( private.txt )", "Read", {"file_path": "private.txt"}),
        ("READ (private.txt)", "Grep", {"path": "private.txt"}),
        ("Read(ROOT/private.txt)", "Read", {"file_path": "private.txt"}),
        ("Read(/a\\ )", "Read", {"file_path": "a "}),
        ("bash( git push:* )", "Bash", {"command": "git push origin"}),
        ("Bash(curl * | sh)", "Bash", {"command": "curl x | sh"}),
        ("Task(Explore)", "Agent", {"subagent_type": "explore"}),
        ("MCP__my.db__drop", "mcp__my_db__drop", {}),
        ("*drop*", "mcp__db__drop", {}),
    ],
)
def test_a_rule_that_can_mean_only_one_thing_works(tmp_path, rule, tool, given):
    permissions = loaded(deny=[rule.replace("ROOT", str(tmp_path))]).settings.permissions
    rules = PermissionRules(permissions, Places(tmp_path, tmp_path, tmp_path / "home"), sandboxed=True)
    assert rules.judge(tool, given).decision == "deny"


@pytest.mark.parametrize(
    ("kind", "rule", "cause"),
    [
        ("deny", "Reed(private.txt)", "no tool named Reed (Read?)"),
        ("ask", "Web*", "no tool named Web*"),
        ("deny", "mcp_github", "mcp__SERVER__TOOL"),
        ("deny", "mcp__github__", "mcp__SERVER__TOOL"),
        ("deny", 'Read("private.txt")', "quotes"),
        ("deny", "Read(*.{pem,key})", "a rule for each"),
        ("ask", "Edit(a.txt, b.txt)", "a rule for each"),
        ("deny", "Read(secrets\\key.txt)", "separated by /"),
        ("deny", "Read(../private.txt)", "leave the repository"),
        ("deny", "Read($HOME/.ssh/**)", "not expanded"),
        ("deny", "Read(!public.txt)", "negated"),
        ("deny", "Read(.env:*)", "gitignore pattern"),
        ("allow", "Bash(cd web && make)", "judged alone"),
        ("allow", "mcp__db__query(sql:select*)", "leave out the brackets"),
    ],
)
def test_any_other_is_an_error_in_our_files_and_a_remark_in_claude_s(kind, rule, cause):
    with pytest.raises(UsageError) as refused:
        loaded(**{kind: [rule]})

    [remark] = loaded(".claude/settings.json", **{kind: [rule]}).remarks
    for said in (refused.value.message, remark):
        assert rule in said and cause in said and "settings.json" in said


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("Write", {"file_path": "{a,b}, c\\d "}),
        ("Bash", {"command": "make 'a|b' ';' a\\&\\&b"}),
        ("Bash", {"command": "find . -exec touch {} \\;"}),
    ],
)
def test_what_always_saves_is_never_refused(tmp_path, tool, given):
    rules = PermissionRules(
        loaded(defaultMode="default").settings.permissions, Places(tmp_path, tmp_path, tmp_path), sandboxed=True
    )
    assert loaded(allow=rules.narrowest_allow_rules(tool, given)).remarks == ()
