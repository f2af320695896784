"""The layers of the permission chain, through whole jobs: rules, modes, the classifier and the user."""

import json
from pathlib import Path

import pytest

from agentd.protocol import Response
from tests.support.chain import ALWAYS, NO, YES, bash, classified, hook, play, replying, serve, write
from tests.support.model import call, error, reply
from tests.support.project import BUGGY_CART, report
from tests.support.sandbox import needs_sandbox

READ = call("Read", file_path="cart.py")


@needs_sandbox
def test_each_layer_decides_only_what_those_before_it_left_open(project, model):
    project.configure(
        permissions={"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"], "allow": ["Bash(touch *ed)"]},
        hooks={"PreToolUse": replying({"decision": "allow"}, **{"if": "Bash(touch hook)"})},
    )
    steps = [bash(f"touch {name}") for name in ("denied", "asked", "allowed", "hook", "small")]

    played = play(project, model, *steps, classified("allow"), bash("ls | wc -l"), answers=[YES])

    assert played.layers == [
        *("deny by rule", "allow by user", "allow by rule"),
        *("allow by hook", "allow by classifier", "allow by read-only"),
    ]
    rules = [rule for _, _, rule in played.decisions]
    assert (rules[0], rules[2]) == ("Bash(touch denied)", "Bash(touch *ed)") and "PreToolUse hook `echo" in rules[3]
    assert "Bash(touch denied)" in played.told[0] and "Bash(touch asked)" in played.asked[0].why
    assert sum("Decide" in request.tools for request in model.requests) == 1
    assert played.files == ["allowed", "asked", "hook", "small"]


@needs_sandbox
@pytest.mark.parametrize(
    ("mode", "edit", "command"),
    [
        ("default", "deny by user", "deny by user"),
        ("manual", "deny by user", "deny by user"),
        ("acceptEdits", "allow by mode", "deny by user"),
        ("auto", "allow by mode", "deny by user"),
        ("plan", "deny by mode", "deny by mode"),
        ("dontAsk", "deny by mode", "deny by mode"),
        ("bypassPermissions", "allow by mode", "allow by mode"),
    ],
)
def test_a_mode_decides_edits_and_commands_but_never_opens_git_or_the_settings(project, model, mode, edit, command):
    project.configure(permissions={"defaultMode": mode, "classifier": False})

    played = play(
        project, model, reply(READ, write("a"), bash("touch b"), write(".git/x"), write(".agentd/settings.json", "{}"))
    )

    assert played.layers == ["allow by read-only", edit, command, "deny by protected", "deny by protected"]
    assert played.files == [name for name, layer in (("a", edit), ("b", command)) if layer.startswith("allow")]
    assert ("AskUserQuestion" in model.requests[0].tools) == (mode != "dontAsk")


def test_a_bare_deny_hides_the_tool(project, model):
    project.configure(permissions={"deny": ["Bash", "Edit"]})

    played = play(project, model, bash("touch a"))

    assert not {"Bash", "Edit", "Write"} & set(model.requests[0].tools)
    assert "no tool named Bash" in played.told[0]


def test_a_read_deny_keeps_a_file_from_reviewers_and_the_ledger_says_so(project, model):
    project.configure(permissions={"deny": ["Read(private/**)"], "defaultMode": "plan"})
    project.commit({"cart.py": BUGGY_CART, "private/plan.py": "def launch():\n    return total('tangerine', 0)\n"})
    model.script(
        reply(
            call("Read", file_path="private/plan.py"),
            call("Grep", pattern="tang.rine"),
            call("Symbol", name="launch"),
            call("Blame", file_path="private/plan.py", line=2),
        ),
        report(),
    )

    played = serve(project, "review", scope={"kind": "unpushed"}, events=True)

    assert not any(b"tangerine" in request.raw for request in model.requests)
    assert played.decisions.count(("deny", "rule", "Read(private/**)")) == 2
    [skipped] = [file for file in played.value["coverage"] if file["path"] == "private/plan.py"]
    assert skipped["read"] == "skipped" and skipped["why"] == "covered by a Read rule"
    assert played.value["status"] == "complete"


@needs_sandbox
def test_the_classifier_sees_the_request_and_the_command_but_no_tool_output_and_is_paid_by_the_job(project, model):
    played = play(project, model, READ, bash("touch a"), classified("deny", "It is off the subject."))

    asked = model.requests[2]
    assert "haiku" in asked.body["model"] and asked.tools == ["Decide"]
    assert "Tidy the cart" in asked.prompt and "touch a" in asked.prompt and b"discount" not in asked.raw
    assert played.layers[1] == "deny by classifier" and "off the subject" in played.told[1]
    costs = [event.usage.cost_usd for event in played.events("usage")]
    assert len(costs) == 4 and all(costs) and played.value["usage"]["cost_usd"] == pytest.approx(sum(costs))


@needs_sandbox
def test_a_classifier_that_is_unsure_unavailable_or_confused_leaves_it_to_the_user(project, model):
    played = play(
        project,
        model,
        *(bash("touch a"), classified("ask", "It may be unrelated.")),
        *(bash("touch b"), error(400)),
        *(bash("touch c"), classified("maybe"), classified("perhaps")),
        answers=[YES, NO, NO],
    )

    assert played.layers == ["allow by user", "deny by user", "deny by user"] and played.files == ["a"]
    assert "classifier" in played.asked[0].why and "It may be unrelated." in played.asked[0].why
    assert all("gave no answer" in approval.why for approval in played.asked[1:])


@needs_sandbox
def test_a_command_with_a_masked_part_skips_the_classifier_and_the_user_is_warned(project, model):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL3nR6"

    played = play(project, model, bash(f"touch {token}"))

    [approval] = played.asked
    assert token not in approval.model_dump_json() and "masked" in approval.why and approval.rules == []
    assert not any("Decide" in request.tools for request in model.requests)


def test_always_saves_a_narrow_rule_that_holds_at_once_and_in_the_next_job(project, model):
    project.configure(permissions={"defaultMode": "default"})

    first = play(project, model, write("a"), write("a", "y\n"), write("b"), answers=[ALWAYS, NO])
    second = play(project, model, write("a"))

    saved = json.loads((project.path / ".agentd/settings.local.json").read_text())
    assert saved == {"permissions": {"allow": ["Edit(/a)"]}}
    assert first.decisions == [("allow", "user", "Edit(/a)"), ("allow", "rule", "Edit(/a)"), ("deny", "user", None)]
    assert first.asked[0].detail == "--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+x\n"
    assert second.layers == ["allow by rule"] and project.git("status", "--porcelain") == ""


def test_silence_is_a_deny_that_the_agent_is_told_about(project, model):
    project.configure(permissions={"ask": ["Edit"], "askSeconds": 0.01})

    played = play(project, model, write("a"), answers=[None])

    assert played.layers == ["deny by user"] and "did not answer within 0.01 seconds" in played.told[0]
    assert played.asked[0].rules == [] and played.files == []


def test_a_question_is_answered_by_number_declined_or_left_to_an_assumption(project, model):
    project.configure(permissions={"askSeconds": 0.2})
    questions = [call("AskUserQuestion", question=f"Which for {what}?", choices=["tabs", "spaces"]) for what in "abc"]
    answers = [Response(verdict="answer", text="2"), Response(verdict="deny", text="See the style guide"), None]

    chosen, declined, unanswered = play(project, model, *questions, answers=answers).told

    assert chosen == "The user answered: spaces" and "See the style guide" in declined
    assert "assumption" in declined and "assumption" in unanswered


def test_the_repositorys_hooks_and_allow_rules_wait_for_trust_and_its_deny_rules_do_not(project, model, tmp_path):
    mark = tmp_path / "hook-ran"
    rules = {"defaultMode": "default", "allow": ["Edit(a)"], "deny": ["Edit(b)"]}
    settings = {"permissions": rules, "hooks": {"SessionStart": hook(f"touch {mark}", sandbox=False)}}
    project.commit({".claude/settings.json": json.dumps(settings)})

    before = play(project, model, write("a"), write("b"))
    assert before.layers == ["deny by user", "deny by rule"] and "agentd trust" in before.notices and not mark.exists()

    serve(project, "trust", accept=serve(project, "trust").value["digest"])
    assert play(project, model, write("a"), write("b")).layers == ["allow by rule", "deny by rule"] and mark.exists()


def test_without_a_sandbox_a_command_needs_an_allow_rule_or_a_yes(project, model):
    allows = replying({"decision": "allow"})
    project.configure(
        sandbox={"enabled": False},
        checks=["test -f edited"],
        permissions={"defaultMode": "bypassPermissions", "allow": ["Bash(touch ruled)"]},
        hooks={"PreToolUse": allows, "PermissionRequest": allows},
    )
    steps = write("edited"), bash("touch ruled"), bash("ls"), bash("touch agreed")

    played = play(project, model, *steps, answers=[NO, YES])

    assert played.layers == ["allow by mode", "allow by rule", "deny by user", "allow by user"]
    assert all("without a sandbox" in approval.why for approval in played.asked)
    assert played.files == ["agreed", "edited", "ruled"] and project.git("status", "--porcelain") == ""
    assert played.value["proposals"][0]["checks"][0]["status"] == "passed"


@needs_sandbox
def test_a_command_that_a_rule_allows_is_still_in_the_sandbox(project, model, tmp_path):
    project.configure(permissions={"allow": ["Bash", "Edit(//**)"]})

    played = play(project, model, bash(f"touch inside {tmp_path}/outside"))

    assert played.layers == ["allow by rule"] and played.files == ["inside"] and not (tmp_path / "outside").exists()


@needs_sandbox
def test_an_allowed_command_reaches_no_home_key_remote_state_branch_or_network(project, model):
    project.configure(permissions={"allow": ["Bash", "Read(//**)", "Edit(//**)"]})
    Path(project.env["HOME"], "diary").write_text("private")
    commands = [
        "cat ~/diary",
        "printenv ANTHROPIC_API_KEY",
        "git config remote.origin.url",
        f"ls {project.state}",
        "git branch stray",
        f"true < /dev/tcp/127.0.0.1/{model.url.rpartition(':')[2]}",
    ]

    played = play(project, model, *map(bash, commands))

    assert [text.partition(" code")[0] for text in played.told] == ["Exit"] * len(commands)
    assert "stray" not in project.git("branch")
