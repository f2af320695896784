"""Commands in which an agent writes, in a worktree of its own."""

from __future__ import annotations

import re

from agentd.cli.calls import AgentOptions, call_and_wait
from agentd.errors import UsageError

_DEFAULTS = AgentOptions()


def fix(*ids: str, all: bool = False, keep_test: bool = False, options: AgentOptions = _DEFAULTS) -> int:
    """Have findings fixed. The work ends in a proposal.

    Parameters
    ----------
    ids
        Findings' ids, or the start of each.
    all
        Fix every open finding of this branch, side by side.
    keep_test
        Add the reproduction from `agentd prove` to the fix, as a regression test.
    """
    if bool(ids) == all:
        raise UsageError("name findings or give --all", "`agentd findings` lists them.")
    return call_and_wait("fix", {"ids": None if all else ids, "keep_test": keep_test}, options, writes=True)


def edit(instruction: str, /, *, options: AgentOptions = _DEFAULTS) -> int:
    """Have a change made. The work ends in a proposal.

    Parameters
    ----------
    instruction
        What to change, in quotes.
    """
    return call_and_wait("edit", {"instruction": instruction}, options, writes=True)


def run(
    prompt: str, /, *, resume: str | None = None, allowed_tools: str | None = None, options: AgentOptions = _DEFAULTS
) -> int:
    """Give a general agent a task or a question. Anything that it writes ends in a proposal.

    Parameters
    ----------
    prompt
        The task, in quotes.
    resume
        Go on with the conversation of this job.
    allowed_tools
        Rules to allow, such as "Edit,Bash(pytest *)". Edit, Write and Bash are withheld unless named.
    """
    # A comma inside a rule's brackets does not end it.
    rules = None if allowed_tools is None else re.findall(r"[^,\s(]+(?:\(.*?\)(?=\s*(?:,|$)))?", allowed_tools)
    params = {"instruction": prompt, "kind": "run", "resume": resume, "allowed_tools": rules}
    return call_and_wait("edit", params, options, writes=True)


def prove(id: str, /, *, options: AgentOptions = _DEFAULTS) -> int:
    """Have a reproduction of a finding written, and run it.

    Parameters
    ----------
    id
        A finding's id, or the start of it.
    """
    return call_and_wait("prove", {"id": id}, options, writes=True)
