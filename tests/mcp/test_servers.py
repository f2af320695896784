import asyncio
import json
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from agentd.mcp.connection import MAX_RESTARTS
from tests.support.agent import TOKEN
from tests.support.mcp_server import entry, over_http
from tests.support.project import eventually

# A server from before `server/discover`. Without the SDK it starts at once, and can break the rules.
PLAIN = """
import json, os, sys
print("Listening on stdio")
for line in sys.stdin:
    request = json.loads(line)
    method, name = request["method"], request.get("params", {}).get("name")
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if method == "initialize":
        has, about = {"tools": {}, "prompts": {}}, {"name": "plain", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": has, "serverInfo": about}}
    elif method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("pid", "die", "garble")]
        reply = {"result": {"tools": tools, **json.loads(sys.argv[1])}}
    elif name == "die":
        sys.exit("out of memory")
    elif method == "tools/call":
        reply = {"result": {"content": [{"type": "text", "text": str(os.getpid())}] if name == "pid" else 5}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def plain(**listing):
    return {"command": sys.executable, "args": ["-S", "-c", PLAIN, json.dumps(listing)]}


def shell(script, **more):
    return {"command": "sh", "args": ["-c", script], **more}


class Pulse:
    """A pipe that a server and its children hold open for as long as any of them lives."""

    def __init__(self, folder):
        os.mkfifo(path := folder / "pulse")
        self._end = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.hold = f"exec 9>{path}; echo >&9"

    def _read(self):
        assert select.select([self._end], [], [], 60)[0]
        return os.read(self._end, 1)

    def has_started(self):
        return self._read() == b"\n"

    def has_stopped(self):
        with open(self._end, "rb"):
            return self._read() == b""


def test_a_server_keeps_its_state_from_job_to_job(host, stdio):
    first = int(host.start_job({"shop": stdio}).answer("count"))
    host.end_jobs()

    assert int(host.start_job({"shop": stdio}).answer("count")) == first + 1


def test_a_process_gets_its_own_variables_and_no_others(local):
    about = json.loads(local.answer("about"))

    assert Path(about["cwd"]) == local.folder.resolve()
    assert about["env"]["SHOP_ID"] == "1"
    assert not {"ANTHROPIC_API_KEY", "OTHER", "SHOP"} & set(about["env"])


def test_an_idle_server_is_stopped_with_its_children(brief_host, tmp_path):
    pulse, server = Pulse(tmp_path), plain()
    script = f'{pulse.hold}; sleep 600 >/dev/null 2>&1 & exec "$@"'
    brief_host.start_job({"shop": {"command": "sh", "args": ["-c", script, "-", server["command"], *server["args"]]}})
    assert pulse.has_started()

    brief_host.end_jobs()

    assert brief_host.run(asyncio.to_thread(pulse.has_stopped))


@pytest.mark.long
def test_a_stubborn_server_does_not_outlive_a_daemon_that_is_killed(tmp_path):
    pulse = Pulse(tmp_path)
    daemon = """
import asyncio, sys
from agentd.mcp.config import ServerConfig
from agentd.mcp.connection import ServerConnection
connection = ServerConnection(ServerConfig("shop", ("sh", "-c", sys.argv[1])), ".", {}, 600)
asyncio.run(connection.ask(None, 600))
"""
    with subprocess.Popen([sys.executable, "-c", daemon, f"trap '' TERM; {pulse.hold}; sleep 600 & wait"]) as process:
        try:
            assert pulse.has_started()
        finally:
            process.kill()

    assert pulse.has_stopped()


def test_a_death_is_reported_and_the_server_started_again_a_few_times_in_each_job(host):
    host.start_job({"shop": plain()})
    pids = set()
    for _ in range(1 + MAX_RESTARTS):
        pids.add(host.answer("pid"))
        told = host.error("die")
        assert "stopped before it answered" in told
        assert "exited with status 1" in told
        assert "> out of memory" in told

    assert len(pids) == 1 + MAX_RESTARTS
    assert "keeps stopping" in host.error("pid")
    assert host.start_job({"shop": plain()}).answer("pid") not in pids


def test_every_waiting_call_hears_of_a_death(host):
    async def both():
        hanging = asyncio.create_task(host.calling("hang"))
        await host.calling("await_hang", {"state": "started"})
        return await asyncio.gather(hanging, host.calling("die"))

    host.start_job({"shop": entry()})

    assert all(result.is_error and "exited with status 7" in result.text for result in host.run(both()))


def test_a_server_that_died_between_jobs_is_started_again(brief_host):
    pid = brief_host.start_job({"shop": plain()}).answer("pid")
    os.kill(int(pid), signal.SIGKILL)

    assert brief_host.start_job({"shop": plain()}).answer("pid") != pid
    assert brief_host.notices == []


def test_an_answer_that_is_not_mcp_is_an_error(host):
    assert "its answer is not valid MCP: content" in host.start_job({"shop": plain()}).error("garble")


def test_endless_paging_ends_with_a_notice(host):
    host.start_job({"shop": plain(nextCursor="more")})

    assert len(host.tools) == 3
    assert "lists too many" in host.notices[0]


def test_a_list_that_breaks_the_protocol_is_a_notice_that_says_where(host):
    host.start_job({"shop": plain(tools=[{"name": "pid", "inputSchema": {}}])})

    assert "tools.0.inputSchema.type: Field required" in host.notices[0]


def test_a_server_that_got_stuck_is_replaced(host):
    stuck = {"shop": plain(stuck=True)}
    pid = host.start_job(stuck).answer("pid")
    host.end_jobs()
    os.kill(int(pid), signal.SIGSTOP)

    assert "did not answer in 0.1 s" in host.start_job(stuck, startSeconds=0.1).notices[0]
    assert host.start_job(stuck).answer("pid") != pid


@pytest.mark.parametrize(
    ("broken", "told"),
    [
        ({"command": "no-such-program"}, "did not start: no-such-program: No such file or directory"),
        (shell("yes noise | head -9000 >&2; echo no licence >&2; exit 3"), "> noise\n> no licence"),
        (shell("exit 3"), "exited with status 3"),
        (shell('echo "bad $DB_PASSWORD" >&2', env={"DB_PASSWORD": "correct-horse"}), "> bad [DB_PASSWORD]"),
        (shell(f"printf '\\033[2J {TOKEN}' >&2"), "> \\x1b[2J ["),
        ({"url": "127.0.0.1/mcp"}, "http://"),
    ],
)
def test_a_server_that_cannot_start_is_a_notice_and_the_others_work(host, broken, told):
    host.start_job({"broken": broken, "shop": plain()})

    [notice] = host.notices
    assert notice.startswith('The MCP server "broken" did not start')
    assert told in notice
    assert TOKEN not in notice
    assert len(notice) < 2500
    assert host.answer("pid")


def test_a_server_that_never_answers_is_stopped_once_it_is_idle(brief_host, tmp_path):
    pulse = Pulse(tmp_path)

    brief_host.start_job({"mute": shell(f"{pulse.hold}; cat >/dev/null; true")}, startSeconds=0.2)

    assert "no answer in 0.2 s (mcp.startSeconds)" in brief_host.notices[0]
    assert pulse.has_started()
    brief_host.end_jobs()
    brief_host.run(brief_host.servers.close())
    assert pulse.has_stopped()


def test_a_slow_server_goes_on_starting_and_serves_a_later_job(host, tmp_path):
    gate, starts, working = tmp_path / "gate", tmp_path / "starts", plain()
    wait = f'echo started >> {starts}; until [ -e {gate} ]; do sleep 0.02; done; exec "$@"'
    late = {"shop": {"command": "sh", "args": ["-c", wait, "sh", working["command"], *working["args"]]}}
    for _ in range(2):
        assert "It goes on starting" in host.start_job(late, startSeconds=0.2).notices[0]
        host.end_jobs()
    gate.touch()

    assert eventually(lambda: host.start_job(late, startSeconds=0.2).tools)
    assert starts.read_text() == "started\n"


def changed(old, new):
    assert old in PLAIN
    return plain() | {"args": ["-S", "-c", PLAIN.replace(old, new), "{}"]}


def test_a_server_that_would_exit_at_the_version_probe_connects(host):
    old = changed('if method == "initialize":', 'assert method != "server/discover"\n    if method == "initialize":')
    assert host.start_job({"shop": old}).answer("pid")


def test_a_server_that_refuses_the_handshake_is_probed(host):
    refusal = json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "Method not found"}})
    script = f"""read -r first; case $first in *'"initialize"'*) echo '{refusal}'; read -r _;;
        *) {{ echo "$first"; cat; }} | "$@";; esac"""
    modern = entry()

    host.start_job({"shop": {"command": "sh", "args": ["-c", script, "sh", modern["command"], *modern["args"]]}})

    assert host.answer("echo", {"text": "hello"}) == "hello"


def test_tools_stay_when_the_prompts_cannot_be_listed(host):
    assert host.start_job({"shop": changed("-32601", "-32603")}).answer("pid")
    assert "prompts are left out" in host.notices[0]


def test_an_empty_cursor_is_followed_until_nothing_new_comes(host):
    pages = '(["die"] if request.get("params", {}).get("cursor") == "" else ["pid"])]'
    paged = changed('("pid", "die", "garble")]', pages)
    paged["args"][-1] = '{"nextCursor": ""}'

    host.start_job({"shop": paged})

    assert (sorted(host.tools), host.notices) == (["mcp__shop__die", "mcp__shop__pid"], [])


def test_a_refused_token_is_named_as_such(host, http):
    host.start_job({"shop": http | {"headers": {"Authorization": "Bearer wrong"}}})

    assert "401 Unauthorized" in host.notices[0]


def test_an_address_where_nothing_listens_is_a_notice_without_its_secrets(host):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host.start_job({"shop": {"url": f"http://127.0.0.1:{unused.getsockname()[1]}/mcp?key=hunter2"}})

    assert "connection" in host.notices[0]
    assert "hunter2" not in host.notices[0]


def test_an_http_session_that_the_server_has_forgotten_is_opened_again(host, http):
    host.start_job({"shop": http})
    session = json.loads(host.answer("about"))["headers"]["mcp-session-id"]
    httpx2.delete(http["url"], headers=http["headers"] | {"mcp-session-id": session}, trust_env=False)

    assert json.loads(host.answer("about"))["headers"]["mcp-session-id"] != session


@pytest.mark.long
def test_an_http_server_that_dies_is_an_error_at_once(host):
    with over_http() as (url, _):
        host.start_job({"shop": {"url": url}})

        assert "stopped before it answered" in host.error("die")
        assert "did not start" in host.error("count")


def test_without_servers_the_sdk_is_not_loaded():
    script = """
import asyncio, pathlib, sys
from agentd.mcp.config import read_servers
from agentd.mcp.servers import Servers
async def job():
    async with Servers().open({}, pathlib.Path(), {}, None, print) as outside:
        print(outside.tools([]), {"mcp", "jsonschema"} & set(sys.modules))
asyncio.run(job())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] set()\n"
