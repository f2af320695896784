"""The command that serves other machines' fan-outs, and what `agentd fanout --temporal` shares with it."""

from __future__ import annotations

from importlib.util import find_spec

from agentd.cli.calls import Json, McpConfig, call_with_progress, print_line, tool_params
from agentd.errors import EXIT_OK, UsageError


def worker(
    *,
    temporal: str,
    task_queue: str | None = None,
    namespace: str | None = None,
    concurrency: int = 4,
    allowed_tools: str | None = None,
    mcp_config: McpConfig = None,
) -> int:
    """Run the items of `agentd fanout --temporal` in this clone, with this machine's credentials and settings.

    Parameters
    ----------
    temporal
        The Temporal server, as HOST:PORT.
    task_queue
        The default is named after the repository's root commit.
    namespace
        The Temporal namespace.
    concurrency
        How many items run here at once. The default is 4.
    allowed_tools
        The most that a sender may allow, such as "Edit,Bash(pytest *)". By default items read and edit only.
    """
    import asyncio

    check_concurrency(concurrency)
    setup = _set_up("worker_setup", {"task_queue": task_queue} | tool_params(allowed_tools, mcp_config))
    from agentd.cli.temporal.worker import serve

    asyncio.run(serve(temporal, namespace, setup, concurrency))
    return EXIT_OK


def check_concurrency(concurrency: int) -> None:
    from agentd.protocol.fanout import MAX_CONCURRENCY

    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise UsageError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}")


def send(params: Json, address: str, namespace: str | None) -> Json:
    """Send a fan-out to Temporal. `params` are those of a FanoutRequest and of a SenderSetup."""
    import asyncio

    from agentd.protocol.fanout import FanoutRequest

    setup = _set_up("sender_setup", params)
    from agentd.cli.temporal.sender import Sender

    sender = Sender(FanoutRequest.model_validate(params), setup, print_line if params["events"] else None)
    try:
        return asyncio.run(sender.send(address, namespace)).model_dump()
    except asyncio.CancelledError:  # By SIGTERM.
        raise KeyboardInterrupt from None


def _set_up(method: str, params: Json) -> Json:
    if find_spec("temporalio") is None:
        raise UsageError("--temporal needs an extra that is not installed", "Install git-agentd[temporal].")
    return dict(call_with_progress(method, params)["value"])
