import asyncio
import json
import os
from contextlib import AsyncExitStack

import pytest

from agentd.agent.batch import run_calls
from agentd.mcp.config import read_servers
from agentd.mcp.servers import Servers
from agentd.model.messages import ToolCall
from agentd.settings.schema import McpSettings
from tests.support.mcp_server import entry, over_http

ODD_TOOLS = [
    {"name": "files.read", "inputSchema": {"type": "object"}},
    {"name": "files_read", "inputSchema": {"type": "object"}},
    {"name": "x" * 80 + "a", "inputSchema": {"type": "object"}},
    {"name": "x" * 80 + "b", "inputSchema": {"type": "object"}, "description": "Long. " * 5000},
]


class Host:
    """A daemon's servers, on an event loop that lasts from test to test."""

    def __init__(self, folder):
        self.folder = folder
        self.runner = asyncio.Runner()
        self.run = self.runner.run
        self.servers = Servers()
        self.jobs = AsyncExitStack()
        self.notices = []
        self.env = {"PATH": os.defpath, "HOME": str(folder), "ANTHROPIC_API_KEY": "dummy", "SHOP": "1", "OTHER": "2"}

    def start_job(self, entries, **settings):
        found = read_servers(None, self.folder, [json.dumps({"mcpServers": entries})], frozenset(), self.env)
        job = self.servers.open(found.servers, self.folder, self.env, McpSettings(**settings), self.notices.append)
        self.outside = self.run(self.jobs.enter_async_context(job))
        self.tools = {tool.name: tool for tool in self.outside.tools(self.outside.names)}
        return self

    def end_jobs(self):
        self.run(self.jobs.aclose())
        self.notices.clear()

    async def calling(self, name, input=None):
        call = ToolCall("1", name if name in self.tools else f"mcp__shop__{name}", input or {})
        _, result = [event async for event in run_calls([call], list(self.tools.values()), 1)]
        return result

    def answer(self, name, input=None):
        result = self.run(self.calling(name, input))
        assert not result.is_error, result.text
        return result.text

    def error(self, name, input=None):
        result = self.run(self.calling(name, input))
        assert result.is_error, result.text
        return result.text

    def close(self):
        self.end_jobs()
        self.run(self.servers.close())
        self.runner.close()


@pytest.fixture(scope="session")
def lasting_host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("mcp"))
    yield host
    host.close()


@pytest.fixture
def host(lasting_host):
    yield lasting_host
    lasting_host.end_jobs()


@pytest.fixture
def brief_host(tmp_path, monkeypatch):
    """One that keeps no idle server."""
    monkeypatch.setattr("agentd.mcp.servers.IDLE_SECONDS", 0)
    host = Host(tmp_path)
    yield host
    host.close()


@pytest.fixture(scope="session")
def stdio():
    return entry("--page", 2, "--extra", json.dumps(ODD_TOOLS), env={"SHOP_ID": "${SHOP}"})


@pytest.fixture(scope="session")
def http():
    with over_http("--page", 2, "--token", "open-sesame") as (url, _):
        yield {"type": "http", "url": url, "headers": {"Authorization": "Bearer open-sesame"}}


@pytest.fixture(params=["stdio", "http", "http without a session"])
def shop_entry(request):
    written = request.getfixturevalue(request.param.split()[0])
    return written | {"headers": written["headers"] | {"X-Modern": "1"}} if "session" in request.param else written


@pytest.fixture
def shop(host, shop_entry):
    """A job with the server `shop`, over each transport."""
    host.start_job({"shop": shop_entry})
    assert host.notices == []
    return host


@pytest.fixture
def local(host, stdio):
    return host.start_job({"shop": stdio})
