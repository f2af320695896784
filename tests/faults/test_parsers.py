"""Seeded properties of the parsers of push input, permission rules and the socket's lines."""

import asyncio
import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from agentd import wire
from agentd.daemon.connection import Connection
from agentd.errors import UsageError
from agentd.policy.paths import Places
from agentd.policy.patterns import parse_rule
from agentd.policy.rules import PermissionRules
from agentd.settings.schema import PermissionSettings
from agentd_hooks.entry import parse_push

seeded = settings(max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


NAME = made_of(*"a/0\t\r\x85\xa0\u2028é\udcff").map("refs/heads/{}".format)
ID = st.sampled_from(["0" * 40, "0" * 64, "0" * 39 + "1", "ab" * 32])
REF = st.fixed_dictionaries(
    {"local_ref": NAME | st.just("main@{1 day ago}"), "local_id": ID, "remote_ref": NAME, "remote_id": ID}
)


@seeded
@given(st.lists(REF, max_size=4))
def test_every_ref_that_git_sends_is_read_back_but_for_deletions(refs):
    lines = "".join("{local_ref} {local_id} {remote_ref} {remote_id}\n".format(**ref) for ref in refs)

    assert parse_push(lines) == [ref for ref in refs if int(ref["local_id"], 16)]


@seeded
@given(made_of(" ", " ", "  ", "\n", "\r", "\0", "a ", "1 1 ", "refs/heads/a"))
def test_no_line_of_push_input_is_dropped_in_silence(text):
    with suppress(UsageError):
        assert [" ".join(ref.values()) for ref in parse_push(text)] == list(filter(str.strip, text.split("\n")))


SPEC = made_of(*"a /*?[]!#\\():,~.'\"$`;&|<>{}=\n\0é-", "**", "//", "../", "git ", ":*", "$(", "[a-", "[z-a]")
CALLS = {
    "Bash": {"command": "git status && cat a > b"},
    "Read": {"file_path": "a/b"},
    "Edit": {"file_path": "a"},
    "Grep": {"path": "."},
    "Agent": {"subagent_type": "a"},
    "Skill": {"skill": "a"},
    "mcp__a__b": {"a": [1]},
}


@settings(seeded, max_examples=300)
@given(st.sampled_from(list(CALLS)), SPEC)
def test_any_rule_is_refused_or_judges_and_a_denial_covers_what_it_would_allow(tmp_path, tool, spec):
    def decision(**lists):
        rules = PermissionRules(PermissionSettings(defaultMode="default", **lists), places, sandboxed=False)
        return rules.judge(tool, CALLS[tool]).decision

    places, rule = Places(tmp_path / "worktree", tmp_path / "project", tmp_path, ()), f"{tool}({spec})"
    if not spec.strip():
        with pytest.raises(ValidationError, match="should be a rule"):
            decision(allow=[rule])
        return
    assert (parse_rule(rule).tool, parse_rule(rule).spec.strip()) == (tool, spec.strip())
    assert decision(deny=[rule]) in ("deny", "ask", decision())
    if decision(allow=[rule]) != decision():
        assert decision(allow=[rule], deny=[rule]) == "deny"


TEXT = made_of(*'a"\\\n\0é😀\udcff', "inf", "nan", "../")
LEAF = st.none() | st.booleans() | st.integers() | st.sampled_from([-1, 10**30, 0.5, 1e100, float("inf")]) | TEXT
VALUE = st.recursive(LEAF, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner), max_leaves=5)
REQUEST = st.fixed_dictionaries(
    {
        "id": st.integers() | VALUE,
        "method": st.sampled_from(
            ["hello", "jobs", "log", "findings", "dismiss", "restore", "diff", "proposals", "cancel", "team_status"]
        )
        | LEAF,
        "params": st.dictionaries(st.sampled_from(["id", "all", "limit", "reason", "team"]), LEAF) | VALUE,
    }
).map(lambda each: json.dumps(each).encode())
TORN = st.builds(lambda line, at, junk: line[:at] + junk + line[at + 1 :], REQUEST, st.integers(0, 60), st.binary())


@seeded
@given(VALUE)
def test_the_clients_json_is_one_line_that_both_sides_read_back(value):
    line = wire.encode(value)

    assert line.count(b"\n") == 1 and json.loads(line) == wire.decode(line) == value


@settings(seeded, max_examples=200)
@given(REQUEST | REQUEST | TORN)
def test_any_line_gets_one_answer_in_strict_json_and_never_an_internal_error(desk, line):
    async def exchange():
        connection._receive(line)
        await asyncio.gather(*requests)

    sent, requests = [], set()
    transport = SimpleNamespace(get_write_buffer_size=int)
    connection = Connection(
        desk.daemon, SimpleNamespace(write=sent.append, is_closing=bool, transport=transport), bool, requests
    )
    connection._session = desk.session()

    desk.finish(exchange())

    [answer] = [json.loads(line, parse_constant=pytest.fail) for line in sent]
    assert ("result" in answer) != ("error" in answer)
    assert "result" in answer or answer["error"]["data"]["exit_code"] == 2, answer
