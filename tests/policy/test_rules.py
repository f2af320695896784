import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentd.policy.paths import PROTECTED, Places
from agentd.policy.patterns import parse_rule
from agentd.policy.rules import PermissionRules
from agentd.settings.schema import PermissionSettings


@pytest.fixture
def places(tmp_path):
    places = Places(tmp_path / "worktree", tmp_path / "home/project", tmp_path / "home", ("ci/hook.sh",))
    for folder in (places.root / "src", places.root / "secrets", places.root / ".git", places.checkout):
        folder.mkdir(parents=True)
    (places.root / "secrets/key").touch()
    return places


@pytest.fixture
def rules(places):
    return lambda mode="default", **lists: PermissionRules(
        PermissionSettings(defaultMode=mode, **lists), places, sandboxed=True
    )


def decide(rules, tool, value):
    key = {"Bash": "command", "Grep": "path", "Glob": "path", "Log": "path"}.get(tool, "file_path")
    return rules.judge(tool, {key: str(value)}).decision


@pytest.mark.parametrize(
    ("mode", "edit", "other"),
    [
        ("default", None, None),
        ("manual", None, None),
        ("dontAsk", None, None),
        ("acceptEdits", "allow", None),
        ("auto", "allow", None),
        ("plan", "deny", "deny"),
        ("bypassPermissions", "allow", "allow"),
    ],
)
def test_the_mode_decides_what_no_rule_does(rules, mode, edit, other):
    assert decide(rules(mode), "Read", "a") == "allow"
    assert decide(rules(mode), "Write", "a") == edit
    assert decide(rules(mode), "Bash", "make") == other
    assert rules(mode).judge("mcp__db__get", {}).decision == other
    assert rules(mode).judge("Symbol", {}).decision == "allow"


def test_plan_mode_overrides_an_allow_rule(rules):
    ruling = rules("plan", allow=["Edit"]).judge("Edit", {"file_path": "a"})
    assert (ruling.decision, ruling.layer) == ("deny", "mode")


@pytest.mark.parametrize(
    "spec", ["src/a.py", "/src/a.py", "./src/*", "src/", "*.py", "src/**", "~/project/src", "/{checkout}/src/*.py"]
)
def test_every_spelling_of_a_rule_meets_every_spelling_of_a_path(rules, places, spec):
    policy = rules(deny=[f"Read({spec.format(checkout=places.checkout)})"])
    for path in ("src/a.py", "./x/../src//a.py", "SRC/a.py", places.root / "src/a.py", places.checkout / "src/a.py"):
        assert decide(policy, "Read", path) == "deny"
    assert decide(policy, "Read", "lib/src.txt") == "allow"


def test_only_a_bare_name_matches_at_any_depth(rules):
    assert decide(rules(deny=["Read(.env)"]), "Read", "a\nb/.env") == "deny"
    assert decide(rules(deny=["Read(./.env)"]), "Read", "a/.env") == "allow"


@pytest.mark.parametrize("tool", ["Read", "Blame", "Grep", "Glob", "Log", "Edit", "Write"])
def test_a_read_denial_covers_every_file_tool(rules, tool):
    assert decide(rules("bypassPermissions", deny=["Read(secrets/**)"]), tool, "secrets") == "deny"


@pytest.mark.parametrize("rule", ["Edit(src/**)", "Write(src/**)"])
def test_an_edit_rule_covers_both_editing_tools_and_no_reading(rules, rule):
    policy = rules("bypassPermissions", ask=[rule])
    assert [decide(policy, tool, "src/a") for tool in ("Edit", "Write", "Read")] == ["ask", "ask", "allow"]


def test_a_link_is_denied_by_either_name_and_allowed_only_by_its_target(rules, places):
    (places.root / "src/link").symlink_to(places.checkout / "secrets")
    assert decide(rules(deny=["Read(secrets/**)"]), "Read", "src/link/key") == "deny"
    assert decide(rules(deny=["Read(secrets/**)"]), "Bash", "cat src/link/../secrets/key") == "deny"
    assert decide(rules(deny=["Read(src/**)"]), "Read", "src/link/key") == "deny"
    assert decide(rules(allow=["Edit(src/**)"]), "Edit", "src/link/key") is None
    assert decide(rules(allow=["Edit(secrets/**)"]), "Edit", "src/link/key") == "allow"


@pytest.mark.parametrize("path", ["../a", "/etc/passwd", "~/a", "out/a", "loop/a", "a\0", "/proc/self/cwd/a"])
def test_file_tools_stay_in_the_repository(rules, places, path):
    (places.root / "out").symlink_to(places.home)
    (places.root / "loop").symlink_to("loop")
    policy = rules("bypassPermissions", allow=["Read(//**)", "Edit(//**)"])
    assert [decide(policy, "Read", path), decide(policy, "Write", path)] == ["deny", "deny"]


@pytest.mark.parametrize("path", [*PROTECTED, "ci/hook.sh", ".git", "a/.Git/x", ".MCP.json", "link/x", "shared.json"])
def test_protected_files_cannot_be_written_under_any_name(rules, places, path):
    (places.root / "link").symlink_to(".git")
    (places.root / ".mcp.json").symlink_to("shared.json")
    ruling = rules("bypassPermissions", allow=["Edit"]).judge("Write", {"file_path": path})
    assert (ruling.decision, ruling.layer) == ("deny", "protected")
    assert path in ruling.why


def test_a_glob_is_judged_by_the_files_that_it_matches(rules):
    policy = rules("bypassPermissions", deny=["Read(/secrets/key)"])
    commands = ("rm -rf .g*", "cat s*/k?y", "rm -rf s[r]*")
    assert [decide(policy, "Bash", command) for command in commands] == ["deny", "deny", "allow"]


def test_copying_into_a_folder_that_holds_protected_files_is_fine(rules):
    assert decide(rules("bypassPermissions"), "Bash", "cp src/a .") == "allow"


def test_other_tools_are_matched_by_name_server_and_parameter(rules):
    policy = rules(
        allow=["mcp__db__*", "mcp__web", "mcp__ai__ask(model:haiku)"], deny=["mcp__db__drop", "Agent(model:op*)"]
    )

    def call(tool, **input):
        return policy.judge(tool, input).decision

    names = ("db__get", "web__get", "db__drop", "webs__get")
    assert [call(f"mcp__{name}") for name in names] == ["allow", "allow", "deny", None]
    assert [call("Agent", model="opus"), call("mcp__ai__ask", model="haiku")] == ["deny", None]


def test_only_a_bare_deny_hides_a_tool(rules):
    policy = rules(deny=["Edit", "mcp__db__*", "Bash(rm *)", "Read(*)"], ask=["Grep"])
    tools = ("Edit", "Write", "mcp__db__get", "Bash", "Read", "Grep")
    assert [tool for tool in tools if policy.offers(tool)] == ["Bash", "Read", "Grep"]


def test_searches_hide_what_a_read_rule_denies_or_asks_about(rules):
    policy = rules(deny=["Read(.env)", "Edit(src)"], ask=["Read(secrets/)"])
    assert list(filter(policy.hides, ["a/.env", "secrets/key", "src/a"])) == ["a/.env", "secrets/key"]
    assert not rules().hides(".env")


def test_a_hook_condition_matches_by_tool_and_path(rules):
    conditions = ("Edit(*.py)", "Write", "Edit(*.ts)", "Read(*.py)", "Bash")
    assert [rule for rule in conditions if rules().matches(rule, "Write", {"file_path": "a.py"})] == [*conditions[:2]]


@settings(max_examples=100, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("ab*?[]!#\\ ()", min_size=1, max_size=6), st.text("ab", min_size=1, max_size=3))
def test_the_rule_from_narrow_allows_that_file_and_no_other(rules, name, other):
    policy = rules(allow=rules().narrowest_allow_rules("Write", {"file_path": name}))
    assert decide(policy, "Write", name) == "allow"
    assert decide(policy, "Write", f"src/{name}") is None
    assert other == name or decide(policy, "Write", other) is None


def test_narrow_cannot_override_an_ask_rule(rules):
    assert rules().narrowest_allow_rules("mcp__db__get", {}) == ["mcp__db__get"]
    assert rules(ask=["mcp__db"]).narrowest_allow_rules("mcp__db__get", {}) == []


@pytest.mark.parametrize(
    ("rule", "input", "fits"),
    [
        ("Skill(deploy)", {"skill": "/DEPLOY "}, True),
        ("Skill(deploy *)", {"skill": "deploy"}, True),
        ("Skill(deploy prod)", {"skill": "deploy", "args": "prod"}, True),
        ("Skill(web:build)", {"skill": "web:build"}, True),
        ("Skill(lint)", {"skill": "deploy", "args": "lint"}, False),
        ("Agent(explore, plan)", {"subagent_type": "Plan"}, True),
        ("Agent(general-purpose)", {"prompt": "Go"}, True),
        ("Agent(plan)", {"description": "plan", "subagent_type": "explore"}, False),
        ("Agent(model:opus)", {"model": "opus"}, True),
    ],
)
def test_a_rule_for_a_skill_or_an_agent_type_goes_by_the_name_however_it_is_spelt(rule, input, fits):
    assert parse_rule(rule).fits_input(input) == fits
