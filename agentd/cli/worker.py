"""The command that serves other machines' fan-outs, and what `agentd fanout --temporal` shares with it."""

from __future__ import annotations

import sys
from contextlib import closing
from importlib.util import find_spec

from agentd import client, terminal
from agentd.cli.calls import AgentOptions, Json, mcp_sources, print_line, show, tool_rules
from agentd.errors import EXIT_OK, UsageError
from agentd.paths import locate


def worker(
    *,
    temporal: str,
    task_queue: str | None = None,
    namespace: str | None = None,
    concurrency: int = 4,
    allowed_tools: str | None = None,
    mcp_config: list[str] | None = None,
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
    mcp_config
        A file of more MCP servers, or its JSON. May be repeated.
    """
    import asyncio

    from agentd.protocol import MAX_CONCURRENCY

    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise UsageError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}")
    chosen = {
        "task_queue": task_queue,
        "allowed_tools": tool_rules(allowed_tools),
        "mcp_config": mcp_sources(mcp_config),
    }
    setup = _set_up("worker_setup", chosen)
    from agentd.fanout.temporal.worker import serve

    asyncio.run(serve(temporal, namespace, setup, concurrency))
    return EXIT_OK


def send(params: Json, options: AgentOptions, address: str, namespace: str | None) -> int:
    """`params` are those of a FanoutRequest and of a SenderSetup."""
    import asyncio

    from agentd.protocol import FanoutRequest

    params = params | {"model": options.model, "max_turns": options.max_turns, "max_cost": options.max_cost}
    setup, stream = _set_up("sender_setup", params), options.format == "stream-json"
    from agentd.fanout.temporal.sender import Sender

    sender = Sender(FanoutRequest.model_validate(params), setup, print_line if stream else None)
    try:
        answer = asyncio.run(sender.send(address, namespace))
    except asyncio.CancelledError:  # By SIGTERM.
        raise KeyboardInterrupt from None
    if not stream:
        return show(answer.model_dump(), options.format)
    print_line({"event": {"type": "result", "value": answer.value}})
    return answer.exit_code


def _set_up(method: str, params: Json) -> Json:
    if find_spec("temporalio") is None:
        raise UsageError("--temporal needs an extra that is not installed", "Install git-agentd[temporal].")
    with closing(client.connect(locate(), color=terminal.wants_color(sys.stdout))) as connection:
        connection.share_environment(params["mcp_config"])
        answer = connection.call(method, params)
    terminal.warn(answer)
    return dict(answer["value"])
