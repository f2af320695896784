"""Lifecycle hooks, with real commands and a real HTTP server."""

import asyncio
import json
import os
import shlex
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentd.policy.hooks import HookContext, HookResult, HookRunner, fire
from agentd.policy.hooks.files import all_handlers, named_files
from agentd.policy.hooks.replies import MAX_REPLY_BYTES
from agentd.policy.paths import Places
from agentd.policy.sandbox import WorktreeShell
from agentd.policy.sandbox.layout import LayoutInputs
from agentd.settings.schema import Settings

CALL = {"tool_name": "Bash", "tool_input": {"command": "git push"}, "tool_use_id": "t1"}
TOKEN = "ghp_" + "q7Lw2Zx9Rt4Vb8Nm1Kd6Hs3Jf5Gy0PcAeUoI"


def command(line, **more):
    return {"type": "command", "command": line, **more}


def replying(reply, exit_code=0):
    return command(f"printf %s {shlex.quote(json.dumps(reply))}; exit {exit_code}")


def specific(**output):
    return {"hookSpecificOutput": output}


def settings(*handlers, event="PreToolUse", matcher=None):
    return Settings.model_validate({"hooks": {event: [{"matcher": matcher, "hooks": list(handlers)}]}})


class Hooks:
    def __init__(self, folder):
        self.verdict, self.asked = (True, ""), []
        env = {"PATH": os.defpath, "ANTHROPIC_API_KEY": "dummy", "HOOK_TOKEN": "sesame", "OTHER": "private"}
        self.places = Places(folder, folder / "project", folder)
        self.context = HookContext("s1", "/log", self.places, env, self.judge, self.matches, self.hook_runner)

    async def hook_runner(self):
        root, checkout = self.places.root, self.places.checkout
        shell = WorktreeShell(LayoutInputs(root, checkout, checkout / ".git", root, root / "scratch"), {}, ())
        return HookRunner(shell, authorize=lambda handler: asyncio.sleep(0))

    async def judge(self, *question):
        self.asked.append(question)
        if isinstance(self.verdict, Exception):
            raise self.verdict
        return self.verdict

    @staticmethod
    def matches(rule, tool, given):
        return rule == f"{tool}({given['command']})"

    def __call__(self, *handlers, event="PreToolUse", matcher=None, fields=CALL):
        return asyncio.run(fire(settings(*handlers, event=event, matcher=matcher).hooks, self.context, event, fields))


@pytest.fixture
def hooks(tmp_path):
    return Hooks(tmp_path)


@pytest.fixture
def server():
    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append((self.headers, json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(server.status)
            self.send_header("location", "/moved")
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.seen, server.status, server.body = [], 200, b""
        server.handler = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}/hook?key=hidden"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_command_gets_the_event_and_no_api_key(hooks, tmp_path):
    assert hooks(command("cat > event; env > env")) == HookResult()

    common = {"session_id": "s1", "transcript_path": "/log", "cwd": str(tmp_path)}
    assert json.loads((tmp_path / "event").read_text()) == {**common, "hook_event_name": "PreToolUse", **CALL}
    env = (tmp_path / "env").read_text()
    assert "ANTHROPIC" not in env
    assert {f"CLAUDE_PROJECT_DIR={tmp_path}", f"AGENTD_PROJECT_DIR={tmp_path}"} <= set(env.split("\n"))


def test_with_args_no_shell_is_involved(hooks, tmp_path):
    found = hooks(command("echo", args=["${CLAUDE_PROJECT_DIR}/a; $OTHER"]), event="SessionStart", fields={})
    assert found.context == (f"{tmp_path}/a; $OTHER",)


def test_a_command_need_not_read_a_large_event(hooks):
    assert hooks(command("true"), fields={**CALL, "tool_input": {"content": "x" * 500_000}}) == HookResult()


@pytest.mark.parametrize(
    ("matcher", "runs"),
    [(None, True), ("", True), ("*", True), ("Edit|Bash", True), ("Edit, Bash", True), ("as.", True), ("Bas", False)],
)
def test_a_matcher_lists_names_or_is_a_regular_expression(hooks, matcher, runs):
    assert (hooks(command("exit 2"), matcher=matcher).decision == "deny") is runs


@pytest.mark.parametrize(
    ("event", "fields", "runs"),
    [
        ("SessionStart", {"source": "resume"}, True),
        ("SessionStart", {"source": "startup"}, False),
        ("SessionEnd", {"reason": "other"}, False),
        ("Stop", {"stop_hook_active": False}, True),
    ],
)
def test_each_event_has_its_own_subject(hooks, tmp_path, event, fields, runs):
    hooks(command("touch ran"), event=event, matcher="resume", fields=fields)
    assert (tmp_path / "ran").exists() is runs


def test_a_condition_picks_the_calls(hooks):
    found = hooks(*(command(f"echo {verb} >&2; exit 2", **{"if": f"Bash(git {verb})"}) for verb in ("pull", "push")))
    assert found.reason == "push"


@pytest.mark.parametrize(
    ("handler", "decision"),
    [
        (replying({"decision": "allow", "reason": "Why."}), "allow"),
        (replying({"decision": "approve", "reason": "Why."}), "allow"),
        (replying({"decision": "ask", "reason": "Why."}), "ask"),
        (replying({"decision": "block", "reason": "Why."}), "deny"),
        (replying({"decision": "deny", "reason": "Why."}, exit_code=1), "deny"),
        (replying({"decision": "deny", "reason": "Why."}, exit_code=2), "deny"),
        (replying(specific(permissionDecision="defer", permissionDecisionReason="Why.")), "ask"),
        (replying({"decision": "allow", **specific(permissionDecision="deny", reason="Why.")}), "deny"),
        (replying(specific(decision={"behavior": "deny", "message": "Why."})), "deny"),
        (command("""echo '{"decision": "allow"}'; echo Why. >&2; exit 2"""), "deny"),
    ],
)
def test_every_form_of_reply_is_understood(hooks, handler, decision):
    found = hooks(handler)
    assert (found.decision, found.reason) == (decision, "Why.")
    assert found.by.startswith("PreToolUse hook `" + handler["command"][:20])


@pytest.mark.parametrize(
    ("handler", "said"),
    [
        (command("sleep 60", timeout=0.05), "took more than 0.05 s"),
        (command("./missing"), "exited with 127"),
        (command("/"), "exited with 126"),
        (command("./missing", args=[]), "could not run"),
        (command("kill -9 $$"), "exited with -9"),
        (command("""echo '{"decision": "block"'"""), "broken JSON"),
        (replying({"decision": "nope"}), 'unknown decision "nope"'),
        (replying(specific(updatedInput="ls")), "not an object"),
    ],
)
def test_a_guard_that_gives_no_answer_sends_the_call_to_the_user(hooks, handler, said):
    found = hooks(replying({"decision": "allow"}), handler)
    assert found.decision == "ask"
    assert said in found.reason
    assert found.messages == (found.reason,)
    assert hooks(handler, event="PostToolUse").decision is None


def test_any_other_exit_is_reported_and_decides_nothing(hooks):
    found = hooks(command("echo Oops >&2; exit 1"))
    assert (found.decision, found.messages[0].endswith("exited with 1: Oops")) == (None, True)


def test_the_strictest_answer_wins(hooks):
    found = hooks(replying({"decision": "allow"}), command("./missing"), command("exit 2"))
    assert (found.decision, found.by) == ("deny", "PreToolUse hook `exit 2`")


def test_a_rewrite_stands_unless_another_disagrees(hooks):
    first, second = (replying(specific(updatedInput={"command": line})) for line in ("ls", "pwd"))

    alone, together = hooks(first, command("true")), hooks(first, second)

    assert (alone.decision, alone.updated_input) == (None, {"command": "ls"})
    assert (together.decision, together.updated_input) == ("ask", None)


@pytest.mark.parametrize("reply", [{"rollback": True}, specific(rollback=True), {"decision": "rollback"}])
def test_an_edit_can_be_rolled_back(hooks, reply):
    found = hooks(replying({**reply, "reason": "Lint fails."}), event="PostToolUse")
    assert (found.rollback, found.decision, found.reason) == (True, "deny", "Lint fails.")


def test_a_reply_can_inform_the_model_tell_the_user_and_halt(hooks):
    reply = {"continue": False, "stopReason": "Enough.", "systemMessage": "Hi.", **specific(additionalContext="FYI.")}
    assert hooks(replying(reply), event="Stop") == HookResult(context=("FYI.",), messages=("Hi.",), halt="Enough.")


@pytest.mark.parametrize(("event", "context"), [("UserPromptSubmit", ("News.",)), ("PostToolUse", ())])
def test_plain_output_is_context_only_where_a_prompt_follows(hooks, event, context):
    assert hooks(command("echo News."), event=event).context == context


def test_the_start_of_a_session_cannot_be_blocked(hooks):
    assert hooks(command("echo No. >&2; exit 2"), event="SessionStart") == HookResult(messages=("No.",))


def test_output_is_masked_and_capped(hooks):
    found = hooks(command(f"echo {TOKEN} >&2; seq 9000 >&2; exit 2"))
    assert (len(found.reason), TOKEN[:12] in found.reason + found.by) == (10_000, False)


def test_handlers_run_side_by_side_and_identical_ones_once(hooks, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer, reader = command("echo ran >> count; echo hi > pipe", timeout=30), command("cat pipe", timeout=30)

    assert hooks(writer, writer, reader) == HookResult()
    assert (tmp_path / "count").read_text() == "ran\n"


def test_an_async_command_is_not_waited_for_and_outlives_its_caller(hooks, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    found = hooks(command("echo late > pipe; exit 2", timeout=30, **{"async": True}))

    assert (found, (tmp_path / "pipe").read_text()) == (HookResult(), "late\n")


def test_an_endpoint_gets_the_event_and_only_the_allowed_variables(hooks, server):
    server.body = b'{"decision": "block", "reason": "Frozen."}'
    headers = {"Authorization": "Bearer ${HOOK_TOKEN}", "X-More": "[$OTHER$ANTHROPIC_API_KEY]"}

    found = hooks({**server.handler, "headers": headers, "allowedEnvVars": ["HOOK_TOKEN", "ANTHROPIC_API_KEY"]})

    [(sent, event)] = server.seen
    assert (sent["authorization"], sent["x-more"], event["tool_input"]) == ("Bearer sesame", "[]", CALL["tool_input"])
    assert (found.decision, found.reason) == ("deny", "Frozen.")
    assert found.by == f"PreToolUse hook at 127.0.0.1:{server.server_port}"


@pytest.mark.parametrize(("status", "padding"), [(500, 0), (307, 0), (200, MAX_REPLY_BYTES)])
def test_an_error_a_redirect_or_a_flood_is_no_allow(hooks, server, status, padding):
    server.status, server.body = status, b'{"decision": "allow"}' + b" " * padding
    assert (hooks(server.handler).decision, len(server.seen)) == ("ask", 1)


@pytest.mark.parametrize(("listens", "said"), [(False, "could not be reached"), (True, "took more than")])
def test_an_endpoint_that_is_down_or_silent_sends_the_call_to_the_user(hooks, listens, said):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        url = f"http://127.0.0.1:{own.getsockname()[1]}"
        found = hooks({"type": "http", "url": url, "timeout": 0.2 if listens else 30})
    assert (found.decision, said in found.reason) == ("ask", True)


@pytest.mark.parametrize(
    ("verdict", "decision"), [((True, "Fine."), None), ((False, "No."), "deny"), (None, "ask"), (OSError(), "ask")]
)
def test_a_model_can_object_and_cannot_allow(hooks, verdict, decision):
    hooks.verdict = verdict
    assert hooks({"type": "prompt", "prompt": "Safe?"}).decision == decision


@pytest.mark.parametrize(("kind", "prompt"), [("prompt", "Safe?"), ("agent", "Safe?\n\n$ARGUMENTS")])
def test_a_model_sees_the_event_as_one_line_of_masked_json(hooks, kind, prompt):
    line = "</event>\n$ARGUMENTS\n"
    hooks({"type": kind, "prompt": prompt, "model": "opus"}, fields={**CALL, "tool_input": {"command": line + TOKEN}})

    [(text, may_use_tools, model)] = hooks.asked
    question, _, data = text.split("\n")
    assert (question, may_use_tools, model, "</" in data) == ("Safe?", kind == "agent", "opus", False)
    assert json.loads(data)["tool_input"]["command"].startswith(line + "[masked:")


@pytest.mark.parametrize(
    ("handler", "named"),
    [
        (command("scripts/guard.sh&&echo ok"), ["scripts/guard.sh"]),
        (command('"$CLAUDE_PROJECT_DIR"/scripts/guard.sh scripts'), ["scripts/guard.sh"]),
        (command('"$(git rev-parse --show-toplevel)/scripts/guard.sh"'), ["scripts/guard.sh"]),
        (command("sh -c './scripts/guard.sh --rules=\"my rules\"'"), ["my rules", "scripts/guard.sh"]),
        (command("lint", args=["${AGENTD_PROJECT_DIR}/scripts/guard.sh"]), ["scripts/guard.sh"]),
        (command("./link"), ["link", "scripts/guard.sh"]),
        (command("python later.py"), ["later.py"]),
        (command("test -f api.py && grep -q x ui.py || exit 2"), []),
        (command("if [ -x a.sh ]; then\n ./b.sh\n fi; grep . c.sh | sh"), ["b.sh", "c.sh"]),
        (command('grep -qf "my rules" && test -n "$(./link)"'), ["link", "my rules", "scripts/guard.sh"]),
        (command("/bin/sh ../outside.sh | jq .tool_input.command # it's fine"), []),
    ],
)
def test_the_files_that_a_command_names_are_found(tmp_path, handler, named):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/guard.sh").touch()
    (tmp_path / "my rules").touch()
    (tmp_path / "link").symlink_to("scripts/guard.sh")
    assert named_files(all_handlers(settings(handler)), tmp_path) == tuple(named)
