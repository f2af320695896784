import hashlib
import json
from pathlib import Path

import pytest

from tests.support.chain import NO, YES, play, replying
from tests.support.mcp_server import entry
from tests.support.model import call, text

ECHO = call("mcp__shop__echo", text="hello")


def given(**entries):
    return [json.dumps({"mcpServers": entries})]


def test_even_a_tool_that_calls_itself_read_only_waits_for_the_user(project, model, http):
    played = play(project, model, ECHO, ECHO, answers=[NO, YES], mcp_config=given(shop=http))

    assert played.layers == ["deny by user", "allow by user"]
    assert played.told[1] == "hello"


def test_rules_see_a_call_s_input(project, model, http):
    project.configure(permissions={"allow": ["mcp__shop"], "deny": ["mcp__shop__mirror(mode:drop*)"]})
    calls = [call("mcp__shop__mirror", mode=mode) for mode in ("drop all", "look")]

    played = play(project, model, *calls, mcp_config=given(shop=http))

    assert [decision for decision, _, _ in played.decisions] == ["deny", "allow"]
    assert played.told[1] == '{"mode": "look"}'


def test_a_denied_server_s_resources_are_out_of_reach(project, model, http):
    project.configure(permissions={"allow": ["ReadMcpResource"], "deny": ["mcp__shop"]})
    calls = [call("ReadMcpResource", server=server, uri="shop://notes/1") for server in ("shop", "twin")]

    played = play(project, model, *calls, mcp_config=given(shop=http, twin=http))

    assert "not among the servers" in played.told[0]
    assert played.told[1] == "In shop://notes/1"


def test_a_server_that_cannot_start_is_named_to_the_model_and_in_the_result(project, model):
    played = play(project, model, mcp_config=given(shop={"command": "no-such-program"}))

    [shortfall] = played.value["shortfalls"]
    assert (played.value["status"], shortfall["key"]) == ("incomplete", "mcp:shop")
    assert "no-such-program" in shortfall["next_step"] and shortfall["text"] in json.dumps(
        model.requests[0].body
    ).replace("\\", "")
    assert 'The MCP server "shop" did not start' in played.notices


@pytest.mark.long
def test_the_user_s_variables_reach_a_trusted_entry_and_a_given_one(project, model, http):
    def needing(variable):
        return http | {"headers": {"Authorization": f"Bearer ${{{variable}}}"}}

    project.commit({".mcp.json": given(shop=needing("SHOP_KEY"))[0]})
    project.configure(permissions={"allow": ["mcp__shop", "mcp__twin"]})
    project.agentd("trust", "--yes")
    model.script(ECHO, call("mcp__twin__echo", text="again"), text("Done."))
    keys = dict.fromkeys(("SHOP_KEY", "TWIN_KEY"), "open-sesame")

    done = project.agentd(
        "run", "Greet", "--mcp-config", *given(twin=needing("TWIN_KEY")), "--format", "stream-json", **keys
    )

    events = [json.loads(line)["event"] for line in done.stdout.splitlines()]
    assert [event["text"] for event in events if event["type"] == "tool_result"] == ["hello", "again"]


def test_a_tool_is_found_by_keywords_and_then_called(project, model, http):
    project.configure(permissions={"allow": ["mcp__shop__*"]})

    played = play(project, model, call("ToolSearch", query="say text back"), ECHO, mcp_config=given(shop=http))

    assert "mcp__shop__echo" in played.told[0]
    assert played.told[1] == "hello"


def test_a_typed_prompt_reaches_the_model_as_the_server_wrote_it(project, model, http):
    play(project, model, instruction="/mcp__shop__refund 7 torn", mcp_config=given(shop=http))

    assert json.dumps('refund {"order": "7", "reason": "torn"}')[1:-1] in json.dumps(model.requests[0].body)


def test_rules_and_hooks_hold_for_tools_whose_names_had_to_be_shortened(project, model):
    tools = ["x" * 80 + ending for ending in ("_drop", "_wipe", "_guarded", "_list")]
    names = [f"mcp__shop__{tool}" for tool in tools]
    project.configure(
        permissions={"allow": ["mcp__shop"], "deny": [names[0], "mcp__shop__*_wipe"]},
        hooks={"PreToolUse": replying({"decision": "block"}, names[2])},
    )
    server = entry("--extra", json.dumps([{"name": tool, "inputSchema": {"type": "object"}} for tool in tools]))
    shortened = [f"{name[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}" for name in names]

    played = play(project, model, *map(call, shortened), mcp_config=given(shop=server))

    assert [" ran with " in told for told in played.told] == [False, False, False, True]


def test_doctor_starts_each_server_with_the_project_s_folder_and_the_user_s_certificates(project, model, http):
    model.script(text("OK"))
    broken = {"command": "sh", "args": ["-c", 'echo "$CLAUDE_PROJECT_DIR $NODE_EXTRA_CA_CERTS" >&2; exit 3']}
    project.configure()
    Path(project.env["HOME"], ".config/agentd/mcp.json").write_text(*given(shop=http, broken=broken))

    found = project.json("doctor", exit_code=1, NODE_EXTRA_CA_CERTS="/company.pem")

    working, failed = (row for row in found if row["check"] == "mcp")
    assert (working["status"], working["detail"], failed["status"]) == ("ok", "shop answers", "fail")
    assert '"broken" did not start' in failed["detail"] and f"{project.path} /company.pem" in failed["detail"]
