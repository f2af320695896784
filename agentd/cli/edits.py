"""Commands in which an agent writes, in a worktree of its own."""

from __future__ import annotations

import sys
from typing import Annotated

from cyclopts import Parameter

from agentd.cli.calls import (
    AGENT_DEFAULTS,
    TOOL_DEFAULTS,
    AgentOptions,
    FindingId,
    Format,
    JobId,
    ToolOptions,
    call,
    call_and_wait,
    show,
)
from agentd.errors import UsageError


def fix(
    *ids: str,
    all: bool = False,
    suggestion: bool = False,
    keep_test: bool = False,
    options: AgentOptions = AGENT_DEFAULTS,
) -> int:
    """Have findings fixed. The work ends in a proposal.

    Parameters
    ----------
    ids
        Findings' ids, or the start of each.
    all
        Fix every open finding of this branch, side by side.
    suggestion
        Take the reviewer's suggestion as it is, and ask no model.
    keep_test
        Add the reproduction from `agentd prove` to the fix, as a regression test.
    """
    if bool(ids) == all:
        raise UsageError("name findings or give --all", "`agentd findings` lists them.")
    params = {"ids": None if all else ids, "suggestion": suggestion, "keep_test": keep_test}
    return call_and_wait("fix", params, options)


def edit(instruction: str, /, *, base: str | None = None, options: AgentOptions = AGENT_DEFAULTS) -> int:
    """Have a change made. The work ends in a proposal.

    Parameters
    ----------
    instruction
        What to change, in quotes.
    base
        Start from this branch, tag or commit, and not from your files.
    """
    return call_and_wait("edit", {"instruction": instruction, "base": base}, options)


def run(
    prompt: str, /, *, agent: str | None = None, resume: str | None = None, options: ToolOptions = TOOL_DEFAULTS
) -> int:
    """Give a general agent a task or a question. Anything that it writes ends in a proposal.

    Parameters
    ----------
    prompt
        The task, in quotes.
    agent
        The type of agent, as `agentd agents` lists them.
    resume
        Go on with the conversation of this job.
    """
    params = {"instruction": prompt, "kind": "run", "resume": resume, "agent": agent}
    return call_and_wait("edit", params, options)


def send(
    job: JobId,
    text: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    to: str | None = None,
    format: Format = "text",
) -> int:
    """Say something to a running job's agent, which reads it at its next turn.

    Parameters
    ----------
    text
        The message, in quotes, or - to read it from standard input.
    to
        An agent's name, as `agentd log` shows it. By default, those that no other agent started.
    """
    return show(call("tell", {"id": job, "text": sys.stdin.read() if text == "-" else text, "to": to}), format)


def agents(*, format: Format = "text") -> int:
    """List the types of agent, and any faults in their definitions."""
    return show(call("agents", {}), format)


def checkpoints(job: JobId, number: int | None = None, /, *, format: Format = "text") -> int:
    """List the summaries that were made of a job's conversation, or show one.

    Parameters
    ----------
    number
        The summary to show, from 1.
    """
    return show(call("checkpoints", {"id": job, "number": number}), format)


def prove(id: FindingId, /, *, options: AgentOptions = AGENT_DEFAULTS) -> int:
    """Have a reproduction of a finding written, and run it."""
    return call_and_wait("prove", {"id": id}, options)
