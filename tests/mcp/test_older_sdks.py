"""Servers that are built on earlier releases of the MCP SDK for Python."""

import os
import socket
import subprocess
import sys

import pytest

from tests.support.installs import FOR_PIP

pytestmark = [pytest.mark.installs, pytest.mark.timeout(900)]

PYDANTIC = "pydantic<2.12"  # These releases use private parts of it that later ones lack.
SERVER = """
import sys
from mcp.server.fastmcp import FastMCP

server = FastMCP("old", stateless_http="stateless" in sys.argv)

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

if sys.argv[1:]:
    import uvicorn
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
else:
    server.run()
"""


@pytest.fixture(scope="module")
def python_with(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdks")

    def install(version):
        if not (folder / version).exists():
            subprocess.run([sys.executable, "-m", "venv", folder / version], check=True)
            command = [folder / version / "bin/pip", "install", "-q", "--no-compile", f"mcp=={version}", PYDANTIC]
            subprocess.run(command, env=os.environ | FOR_PIP, check=True)
        return str(folder / version / "bin/python")

    return install


@pytest.mark.parametrize("version", ["1.2.0", "1.9.3"])
def test_over_stdio(brief_host, python_with, version):
    brief_host.start_job({"shop": {"command": python_with(version), "args": ["-c", SERVER]}})

    assert brief_host.notices == []
    assert brief_host.answer("add", {"a": 2, "b": 3}) == "5"


@pytest.mark.parametrize("kind", ["stateful", "stateless"])
def test_over_http(brief_host, python_with, kind):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [python_with("1.9.3"), "-c", SERVER, str(listener.fileno()), kind]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                brief_host.start_job({"shop": {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp/"}})

                assert brief_host.notices == []
                assert brief_host.answer("add", {"a": 2, "b": 3}) == "5"
            finally:
                server.kill()
