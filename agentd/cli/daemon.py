"""Start, stop and inspect the daemon, and remove its old data."""

from __future__ import annotations

from contextlib import closing
from typing import Annotated

from cyclopts import App, Parameter

from agentd import client
from agentd.cli.calls import Format, call, show
from agentd.errors import EXIT_OK
from agentd.paths import locate

_NOT_RUNNING = {"value": {"running": False, "pid": None}, "text": "Not running."}

daemon = App(name="daemon", help="Start, stop or ask after this repository's daemon. It starts by itself when needed.")


@daemon.command
def start(*, format: Format = "text") -> int:
    """Start the daemon, and get it ready for a review."""
    return show(call("warm", {}), format)


@daemon.command
def stop(*, format: Format = "text") -> int:
    """Stop the daemon and its jobs."""
    running = client.find(locate(), must_answer=True)
    if running is None:
        return show(_NOT_RUNNING, format)
    with closing(running):
        answer = running.call("stop", {})
        running.wait_until_closed()
    return show(answer, format)


@daemon.command
def status(*, format: Format = "text") -> int:
    """Say whether the daemon is running."""
    running = client.find(locate(), must_answer=True)
    if running is None:
        return show(_NOT_RUNNING, format)
    with closing(running):
        return show(running.call("status", {}), format)


def gc(*, format: Format = "text") -> int:
    """Remove old jobs and results, idle worktrees, and the findings of deleted branches."""
    return show(call("gc", {}), format)


def lsp(
    *, stdio: bool = True, client_process_id: Annotated[int | None, Parameter(name="--clientProcessId")] = None
) -> int:
    """Run the language server.

    Parameters
    ----------
    stdio
        Speak on standard input and output, which is the only way.
    client_process_id
        End when this process, the editor's, has ended.
    """
    from agentd_lsp.server import serve

    serve(client_process_id)
    return EXIT_OK


def mcp() -> int:
    """Run the MCP server, which gives other coding agents the tools status, findings and review."""
    from agentd.cli.mcp_server import serve

    serve()
    return EXIT_OK
