from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.definitions.agents import Definition
from agentd.policy.authority import Authority
from agentd.policy.paths import Places
from agentd.policy.rules import PermissionRules
from agentd.settings.schema import MODES, Settings

PLACES = Places(Path("/nowhere/worktree"), Path("/nowhere/checkout"), Path("/nowhere/home"), ())
RULES = st.lists(
    st.sampled_from(
        [
            *("*", "Read", "Read(src/**)", "Read(.env)", "Grep", "Edit", "Edit(src/**)", "Write", "Write(docs/**)"),
            *("Bash", "Bash(git *)", "Bash(git push *)", "Bash(rm *)", "Agent", "Agent(explore)"),
            *("mcp__db", "mcp__db__*", "mcp__db__query", "mcp__db__query(sql:select*)"),
        ]
    ),
    max_size=5,
)
CALLS = [
    *((tool, {"file_path": path}) for tool in ("Read", "Edit", "Write") for path in ("src/a.py", "docs/b.md", ".env")),
    *(("Bash", {"command": text}) for text in ("ls", "git push origin", "ls && rm -r src", "$X", "make > src/a")),
    *(("mcp__db__query", {"sql": text}) for text in ("select 1", "drop table t")),
    ("Grep", {"pattern": "x"}),
]
DEFINITIONS = st.builds(
    Definition,
    name=st.just("a"),
    description=st.just("A type."),
    prompt=st.just(""),
    source=st.just(""),
    tools=st.none() | RULES,
    disallowedTools=RULES,
    permissionMode=st.none() | st.sampled_from(MODES),
    maxTurns=st.none() | st.integers(1, 1000),
    mcpServers=st.none() | st.lists(st.sampled_from(["db", "web"])),
)
PERMISSIONS = st.fixed_dictionaries(
    {"defaultMode": st.sampled_from(MODES), "allow": RULES, "ask": RULES, "deny": RULES}
)


def test_a_rule_with_a_wildcard_keeps_an_agent_from_starting_those_types():
    authority = Authority.of(Settings.model_validate({"permissions": {"deny": ["Task(Deploy-*, plan)"]}}))

    assert [authority.may_start(role) for role in ("deploy-web", "plan", "explore")] == [False, False, True]


def freedom(authority, tool, input, sandboxed):
    """0: refused. 1: only the user can allow it. 2: a hook or the classifier can. 3: allowed."""
    rules = PermissionRules(authority.permissions, PLACES, sandboxed=sandboxed)
    if not (authority.offers(tool) and rules.offers(tool)) or authority.refusal_by_definition(PLACES, tool, input):
        return 0
    decision = rules.judge(tool, input).decision
    return {"deny": 0, "ask": int(authority.may_ask), None: 2, "allow": 3}[decision]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(PERMISSIONS, st.lists(DEFINITIONS, min_size=1, max_size=4), st.booleans())
@pytest.mark.long
def test_no_chain_of_definitions_gains_a_permission(permissions, chain, sandboxed):
    parent = Authority.of(Settings.model_validate({"permissions": permissions}))
    for definition in chain:
        child = parent.narrowed(definition)
        for call in CALLS:
            assert freedom(child, *call, sandboxed) <= freedom(parent, *call, sandboxed), call
        assert child.max_turns <= parent.max_turns and child.may_ask <= parent.may_ask and child.writes <= parent.writes
        assert all(child.may_start(role) <= parent.may_start(role) for role in ("explore", "plan"))
        assert parent.servers is None or child.servers <= parent.servers
        parent = child
