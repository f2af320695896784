"""Lifecycle hooks, through whole jobs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.chain import NO, YES, bash, hook, play, replying, serve, write
from tests.support.model import call, text
from tests.support.project import BUGGY_CART, CART, report
from tests.support.sandbox import needs_sandbox

EVERY_EVENT = [
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("PreToolUse", "PostToolUseFailure", "Stop", "SessionEnd"),
]
READ = call("Read", file_path="cart.py")
ALLOWS = replying({"decision": "allow"})


def rewriting(to, matcher=None, **more):
    return replying({"decision": "allow", "hookSpecificOutput": {"updatedInput": to}}, matcher, **more)


def meet_every_event(project, model, handler):
    project.configure(permissions={"ask": ["Edit"]}, hooks={event: [{"hooks": [handler]}] for event in EVERY_EVENT})
    return play(project, model, write("a"), call("Read", file_path="missing"), answers=[YES])


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(server.reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.reply = [], {}
        server.handler = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}/"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_command_hears_of_every_event_in_order_and_may_leave_the_sandbox(project, model, tmp_path):
    played = meet_every_event(
        project, model, {"type": "command", "command": f"cat >> {tmp_path}/events", "sandbox": False}
    )

    events = [json.loads(line) for line in (tmp_path / "events").read_text().splitlines()]
    assert [event["hook_event_name"] for event in events] == EVERY_EVENT
    assert {event["session_id"] for event in events} == {played.value["job"]}
    assert {event["permission_mode"] for event in events} == {"acceptEdits"}
    assert Path(events[0]["transcript_path"]).is_file() and events[1]["prompt"] == "Tidy the cart"
    assert events[2]["tool_input"] == {"file_path": f"{events[2]['cwd']}/a", "content": "x\n"}
    assert events[2]["tool_use_id"] == events[4]["tool_use_id"] == played.events("permission")[0].call
    assert events[4]["tool_response"] == "Created a." and events[7]["last_assistant_message"] == "Done."


def test_an_http_endpoint_hears_of_every_event(project, model, endpoint):
    meet_every_event(project, model, endpoint.handler)

    assert [event["hook_event_name"] for event in endpoint.events] == EVERY_EVENT


def test_the_short_block_stops_a_reviewers_call_that_the_rules_allow(project, model, endpoint):
    endpoint.reply = {"decision": "block", "reason": "Not today"}
    project.configure(hooks={"PreToolUse": [{"matcher": "Read", "hooks": [endpoint.handler]}]})
    project.commit({"cart.py": BUGGY_CART})
    model.script(READ, report())

    played = serve(project, "review", scope={"kind": "unpushed"}, events=True)

    assert played.layers[0] == "deny by hook" and "Not today" in model.requests[1].results[0].text


def test_a_prompt_hook_asks_the_small_model(project, model):
    project.configure(hooks={"PreToolUse": [{"hooks": [{"type": "prompt", "prompt": "No new files: $ARGUMENTS"}]}]})

    played = play(project, model, write("a"), call("Judge", ok=False, reason="That is a new file"))

    asked = model.requests[1]
    assert "haiku" in asked.body["model"] and asked.tools == ["Judge"] and '/a", "content"' in asked.prompt
    assert played.layers == ["deny by hook"] and "That is a new file" in played.told[0]


def test_an_agent_hook_reads_the_worktree_under_the_rules_and_does_not_start_itself(project, model):
    handler = {"type": "agent", "prompt": "Is it tidy?"}
    project.configure(permissions={"deny": ["Read(cart.py)"]}, hooks={"PostToolUse": [{"hooks": [handler]}]})
    judging = call("Read", file_path="a"), READ, call("Judge", ok=False, reason="It is untidy")

    played = play(project, model, write("a", "tangerine\n"), *judging)

    assert model.requests[1].tools == ["Read", "Grep", "Glob", "Judge"]
    assert "tangerine" in model.requests[2].results[0].text and "denied" in model.requests[3].results[0].text
    assert "It is untidy" in played.told[0] and played.files == ["a"] and len(model.requests) == 5


def test_what_an_agent_hook_has_read_does_not_count_as_read_by_the_agent(project, model):
    handler = {"type": "agent", "prompt": "Is it safe?"}
    project.configure(hooks={"PreToolUse": [{"matcher": "Write", "hooks": [handler]}]})

    played = play(project, model, write("cart.py"), READ, call("Judge", ok=True))

    assert played.told == ["Read cart.py before you change it."] and played.files == []


def test_context_from_hooks_reaches_the_model(project, model):
    before = replying({"hookSpecificOutput": {"additionalContext": "third"}})
    project.configure(
        hooks={"SessionStart": hook("echo first"), "UserPromptSubmit": hook("echo second"), "PreToolUse": before}
    )

    played = play(project, model, READ)

    assert "first" in model.requests[0].prompt and "second" in model.requests[0].prompt and "third" in played.told[0]


def test_a_refused_prompt_never_reaches_the_model(project, model):
    project.configure(hooks={"UserPromptSubmit": hook("echo Not on Fridays >&2; exit 2")})

    played = play(project, model)

    assert played.value["status"] == "incomplete" and "Not on Fridays" in played.value["reason"] and not model.requests


@needs_sandbox
def test_no_hook_overrides_a_deny_rule_even_one_that_only_may_apply(project, model):
    project.configure(
        permissions={"deny": ["Bash(touch *)"], "ask": ["Bash(true)"]},
        hooks={"PreToolUse": ALLOWS, "PermissionRequest": ALLOWS},
    )

    played = play(project, model, bash("touch a"), bash("true; $(echo touch) b"), bash("true"))

    assert played.layers == ["deny by rule", "deny by user", "allow by hook"] and played.files == []
    assert played.decisions[2][2].startswith("PermissionRequest")


@pytest.mark.parametrize("event", ["PreToolUse", "PermissionRequest"])
def test_rewritten_input_meets_the_rules_again(project, model, event):
    targets = {"a": "moved", "b": "denied", "c": "asked", "d": ".git/x", "e": 7}
    groups = [rewriting({"file_path": to}, **{"if": f"Edit(/{name})"})[0] for name, to in targets.items()]
    rules = {"defaultMode": "default", "deny": ["Edit(denied)"], "ask": ["Edit(asked)"]}
    project.configure(permissions=rules, hooks={event: groups})

    played = play(project, model, *map(write, targets))

    assert played.layers == ["allow by hook", "deny by rule", "deny by user", "deny by protected", "deny by hook"]
    assert played.files == ["moved"] and "+++ b/asked" in played.asked[0].detail
    assert "moved" in played.events("permission")[0].why and "rewrote this call wrongly" in played.told[4]


def test_a_hook_that_asks_or_cannot_start_sends_an_allowed_call_to_the_user_alone(project, model):
    groups = [*replying({"decision": "ask"}, "Read"), *hook("./missing-guard.sh", "Write")]
    project.configure(hooks={"PreToolUse": groups, "PermissionRequest": ALLOWS})

    played = play(project, model, READ, write("a"), answers=[YES, NO])

    assert played.layers == ["allow by user", "deny by user"]
    assert "PreToolUse hook" in played.asked[0].why and "missing-guard.sh" in played.asked[1].why


def test_a_rollback_undoes_that_edit_alone(project, model):
    undo = replying({"decision": "rollback", "reason": "Keep the sign"}, "Edit")
    project.configure(hooks={"PostToolUse": undo})
    edit = call("Edit", file_path="cart.py", old_string="- discount", new_string="+ discount")

    played = play(project, model, write("a"), READ, edit, call("Grep", pattern="amount . discount"))

    assert played.files == ["a"] and "rolled this edit back" in played.told[2] and "Keep the sign" in played.told[2]
    assert CART.splitlines()[2] in played.told[3]


def test_a_hook_that_rolls_back_and_stops_the_agent_does_both(project, model):
    project.configure(hooks={"PostToolUse": replying({"decision": "rollback", "continue": False, "stopReason": "No"})})

    played = play(project, model, write("a"))

    assert played.value["status"] == "incomplete" and played.files == [] and len(model.requests) == 1


def test_a_command_cannot_be_rolled_back_and_the_agent_is_told(project, model):
    project.configure(
        permissions={"allow": ["Bash(touch a)"]}, hooks={"PostToolUse": replying({"decision": "rollback"})}
    )

    played = play(project, model, bash("touch a"))

    assert played.files == ["a"] and "cannot be rolled back" in played.told[0]


def test_a_stop_hook_sends_the_agent_back_eight_times_at_most_and_the_user_is_told(project, model, tmp_path):
    project.configure(hooks={"Stop": hook(f"cat >> {tmp_path}/stops; echo Add a test >&2; exit 2", sandbox=False)})

    played = play(project, model, text("Finished."))

    stops = [json.loads(line)["stop_hook_active"] for line in (tmp_path / "stops").read_text().splitlines()]
    assert stops == [False] + [True] * 8 and len(model.requests) == 9 and "Add a test" in model.requests[1].last_text
    assert played.value["status"] == "incomplete" and "Add a test" in played.value["reason"]


def test_an_agent_cannot_change_the_script_of_a_hook(project, model):
    project.commit({"guard.sh": "exit 0\n"})
    project.configure(hooks={"PreToolUse": hook("sh guard.sh")})

    played = play(project, model, call("Read", file_path="guard.sh"), write("guard.sh", "true\n"))

    assert played.layers == ["allow by read-only", "deny by protected"]
