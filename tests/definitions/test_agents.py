import os

import pytest

from agentd.definitions.agents import read_agents
from agentd.errors import UsageError

HOOKS = """hooks:
  PreToolUse:
    - matcher: Bash
      hooks:
        - type: command
          command: ./guard.sh"""


def agent(fields="", name="helper", prompt="Help."):
    return f"---\nname: {name}\ndescription: Helps.\n{fields}\n---\n{prompt}\n"


@pytest.fixture
def read(root, user):
    def read(files=None, trusted=()):
        root.write(files or {})
        return read_agents(root.path, user.path, frozenset(trusted))

    return read


def test_the_built_in_types_need_no_files_and_only_the_default_can_write(read):
    agents = read()
    default, *others = (agent for agent in agents.by_name.values() if agent.name != "orchestrator")

    assert (default.name, default.tools, default.source) == ("general-purpose", None, "built-in")
    assert [other.name for other in others] == ["explore", "plan", "reviewer", "verifier"]
    assert all(other.permission_mode == "plan" and not {"Edit", "Write"} & set(other.tools) for other in others)
    assert [other.name for other in others if "Bash" in other.tools] == [
        other.name for other in others if other.verifies
    ]
    assert agents.find("Explore").model == "haiku"


def test_every_field_is_read(read):
    fields = """tools: Read, Bash(git diff *, x), Task
disallowedTools: [Write]
model: Opus
permissionMode: dontAsk
maxTurns: "7"
skills: a, b
mcpServers: [docs]
background: true
effort: high
isolation: worktree
initialPrompt: Begin.
autoCompactWindow: 200k
color: blue
memory: project"""

    agents = read({".agentd/agents/team/a.md": agent(fields)})

    assert (agents.problems, agents.remarks) == ([], [])
    assert list(agents.find("helper").model_dump().values()) == [
        *("helper", "Helps.", "Help.", ".agentd/agents/team/a.md", ["Read", "Bash(git diff *, x)", "Agent"]),
        *(["Write"], "opus", "dontAsk", 7, ["a", "b"], ["docs"], {}, [], True, "high", "worktree", "Begin.", 200_000),
    ]


@pytest.mark.parametrize(
    ("written", "field", "value"),
    [
        ("model: inherit", "model", None),
        ("tools:", "tools", None),
        ("tools: *", "tools", None),
        ("tools: []", "tools", []),
        ("tools: Read Bash(git log *) Bash(echo (a) b)", "tools", ["Read", "Bash(git log *)", "Bash(echo (a) b)"]),
        ("disallowed-tools: bash", "disallowed_tools", ["Bash"]),
        ("max_turns: 3", "max_turns", 3),
    ],
)
def test_other_spellings_mean_the_same(read, written, field, value):
    assert getattr(read({".claude/agents/a.md": agent(written)}).find("helper"), field) == value


def test_later_places_win(read, user):
    user.write({f"agents/{name}.md": agent(name=name, prompt="user") for name in ("Plan", "b", "c")})
    files = {f".claude/agents/{name}.md": agent(name=name, prompt="claude") for name in "bc"}

    agents = read({**files, ".agentd/agents/c.md": agent(name="c", prompt="agentd"), ".agentd/agents/README.md": "Hi"})

    assert [agents.find(name).prompt for name in ("plan", "b", "c")] == ["user", "claude", "agentd"]
    assert len(agents.by_name) == 8 and agents.problems == []


def test_each_bad_field_is_reported_with_its_file_and_spoils_no_other(read):
    bad = agent("maxTurns: 0\nautoCompactWindow: lots\nisolation: 2024-01-01", name="bad")

    agents = read({".agentd/agents/a.md": bad, ".agentd/agents/b.md": agent(), ".agentd/agents/c.md": "No fields"})

    assert [problem.split('"')[:2] for problem in agents.problems] == [
        *([".agentd/agents/a.md: ", key] for key in ("maxTurns", "isolation", "autoCompactWindow")),
        *([".agentd/agents/c.md: ", key] for key in ("name", "description")),
    ]
    assert agents.find("helper").prompt == "Help."


@pytest.mark.parametrize(
    "fields", ["tools: [Read, Grep", "tools: Bash(git", "tools: Read\ntools: Grep", "hooks:\n a: ["]
)
def test_a_bad_definition_does_not_fall_back_on_its_namesake(read, fields):
    agents = read({".agentd/agents/mine.md": agent(fields, name="General-Purpose")})

    with pytest.raises(UsageError, match=r"^\.agentd/agents/mine\.md"):
        agents.find("general-purpose")
    assert "general-purpose" not in agents.by_name


def test_an_unknown_type_is_answered_with_the_known_ones(read):
    known = "general-purpose, explore, orchestrator, plan"
    with pytest.raises(UsageError, match=f'no agent type "x"; the types are {known}'):
        read().find("x")


def test_what_has_no_effect_is_remarked_on(read):
    fields = "tools: Raed, mcp__docs__*\nmodle: opus\nmcpServers:\n  - docs\n  - own:\n      command: ./serve"

    agents = read({".claude/agents/a.md": agent(), ".claude/agents/b.md": agent(fields)})

    key, server, tool, twice = agents.remarks
    assert key == '.claude/agents/b.md: unknown key "modle" ("model"?)'
    assert "does not have: Raed" in tool and "mcpServers" in server and "replaces .claude/agents/a.md" in twice
    assert agents.find("helper").mcp_servers == ["docs"]


def test_a_repositorys_hooks_wait_for_trust_and_lose_it_when_they_change(read):
    before = read({".claude/agents/a.md": agent(HOOKS)})
    [claim] = before.untrusted
    trusted = read(trusted=[claim.digest])
    changed = read({".claude/agents/a.md": agent(HOOKS.replace("guard", "other"))}, [claim.digest])

    assert (claim.source, claim.key) == (".claude/agents/a.md", "agents.helper.hooks.PreToolUse")
    assert before.find("helper").hooks == changed.find("helper").hooks == {}
    assert trusted.find("helper").hooks["PreToolUse"][0].hooks[0].command == "./guard.sh" and not trusted.untrusted


def test_the_users_own_hooks_need_no_trust(read, user):
    user.write({"agents/a.md": agent(HOOKS)})

    assert list(read().find("helper").hooks) == ["PreToolUse"]


def test_an_unknown_event_is_fatal_only_outside_the_claude_folder(read):
    hooks = HOOKS.replace("PreToolUse", "Notification")

    agents = read({".claude/agents/a.md": agent(hooks), ".agentd/agents/b.md": agent(hooks, name="b")})

    assert agents.remarks[0].startswith('.claude/agents/a.md: left out: unknown event "Notification"')
    assert agents.problems[0].startswith('.agentd/agents/b.md: unknown event "Notification"')
    assert "helper" in agents.by_name


@pytest.mark.parametrize("rule", ["Read('a.txt')", "Read(*.{pem,key})", "Raed(a.txt)"])
def test_a_deny_pattern_that_can_never_match_is_fatal_only_outside_the_claude_folder(read, rule):
    fields = f"disallowedTools: WebSearch, {rule}"

    agents = read({".claude/agents/a.md": agent(fields), ".agentd/agents/b.md": agent(fields, name="b")})

    assert agents.remarks[0].startswith(f'.claude/agents/a.md: the deny rule "{rule}" can never match')
    [problem] = agents.problems
    assert problem.startswith(f'.agentd/agents/b.md: the deny rule "{rule}" can never match')
    assert "helper" in agents.by_name and "b" not in agents.by_name


def test_links_and_pipes_lead_nowhere_but_to_markdown_in_the_repository(read, root, user):
    user.write({"private.md": agent(name="private")})
    root.write({".env": agent(name="env"), "docs/a.md": agent(), ".agentd/agents/README.md": ""})
    folder = root.path / ".agentd/agents"
    for name, target in {"a.md": "../../docs/a.md", "b.md": "../../.env", "c.md": user.path / "private.md"}.items():
        (folder / name).symlink_to(target)
    (folder / "loop").symlink_to(".")
    os.mkfifo(folder / "d.md")

    agents = read()

    assert list(agents.by_name)[6:] == ["helper"]
    assert [problem.split()[0][-4:] for problem in agents.problems] == ["b.md", "c.md", "d.md"]
