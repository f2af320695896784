"""The command that talks with an agent in the terminal."""

from __future__ import annotations

from typing import Annotated

from cyclopts import Parameter

from agentd.cli.calls import AllowedTools, McpConfig, tool_params
from agentd.errors import UsageError


def chat(
    prompt: str | None = None,
    /,
    *,
    resume: str | None = None,
    latest: Annotated[bool, Parameter(name="--continue")] = False,
    agent: str | None = None,
    mcp_config: McpConfig = None,
    allowed_tools: AllowedTools = None,
    model: str | None = None,
    max_turns: int | None = None,
    max_cost: float | None = None,
) -> int:
    """Talk with a general agent. Anything that it writes ends in a proposal.

    Parameters
    ----------
    prompt
        The first message, in quotes.
    resume
        Go on with the conversation of this job.
    latest
        Go on with the latest conversation.
    agent
        The agent definition to follow.
    model
        A model id, or opus, sonnet or haiku.
    max_turns
        The most replies that one agent may ask for, for each message.
    max_cost
        The most that each message may cost, in dollars.
    """
    if resume == "" or (resume and latest):
        raise UsageError("give --resume a job, or give --continue", "`agentd jobs` lists the jobs.")
    from agentd.cli.chat.start import start

    options = {"agent": agent, "model": model, "max_turns": max_turns, "max_cost": max_cost}
    return start(prompt, "" if latest else resume, options | tool_params(allowed_tools, mcp_config))
