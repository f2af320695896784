"""The command that talks with an agent in the terminal."""

from __future__ import annotations

from typing import Annotated

from cyclopts import Parameter

from agentd.cli.calls import mcp_sources, tool_rules
from agentd.errors import UsageError


def chat(
    prompt: str | None = None,
    /,
    *,
    resume: str | None = None,
    latest: Annotated[bool, Parameter(name="--continue")] = False,
    agent: str | None = None,
    mcp_config: list[str] | None = None,
    allowed_tools: str | None = None,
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
    mcp_config
        A further file of MCP servers, or its JSON. May be repeated.
    allowed_tools
        Rules to allow, such as "Edit,Bash(pytest *)". Edit, Write and Bash are withheld unless named.
    model
        A model id, or opus, sonnet or haiku.
    max_turns
        The most replies that one agent may ask for, for each message.
    max_cost
        The most that each message may cost, in dollars.
    """
    if resume == "" or (resume and latest):
        raise UsageError("give --resume a job, or give --continue", "`agentd jobs` lists the jobs.")
    from agentd.chat.start import start

    options = {"agent": agent, "mcp_config": mcp_sources(mcp_config), "allowed_tools": tool_rules(allowed_tools)}
    limits = {"model": model, "max_turns": max_turns, "max_cost": max_cost}
    return start(prompt, "" if latest else resume, options | limits)
