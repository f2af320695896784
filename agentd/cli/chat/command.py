"""The command that talks with an agent, at a terminal or on lines of standard input."""

from __future__ import annotations

import asyncio
import signal
import sys
from itertools import chain
from typing import Annotated

from cyclopts import Parameter

from agentd import terminal
from agentd.cli.calls import NO_LIMITS, AllowedTools, Json, LimitOptions, McpConfig, tool_params
from agentd.cli.chat.conversation import Chat
from agentd.cli.chat.view import ChatView
from agentd.errors import EXIT_OK, UsageError


def chat(
    prompt: str | None = None,
    /,
    *,
    resume: str | None = None,
    latest: Annotated[bool, Parameter(name="--continue")] = False,
    agent: str | None = None,
    mcp_config: McpConfig = None,
    allowed_tools: AllowedTools = None,
    limits: LimitOptions = NO_LIMITS,
) -> int:
    """Talk with a general agent. Anything that it writes ends in a proposal.

    --max-turns and --max-cost apply to each message.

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
    """
    if resume == "" or (resume and latest):
        raise UsageError("give --resume a job, or give --continue", "`agentd jobs` lists the jobs.")
    first, resume = prompt and prompt.strip(), "" if latest else resume
    options = {"agent": agent, **limits.params(), **tool_params(allowed_tools, mcp_config)}
    if sys.stdin.isatty() and terminal.is_screen(sys.stdout):
        asyncio.run(_at_terminal(first, resume, options))
        return EXIT_OK
    return _from_lines(first, resume, options)


async def _at_terminal(first: str | None, resume: str | None, options: Json) -> None:
    from agentd.cli.chat.prompt import InputLine
    from agentd.cli.chat.screen import Screen

    screen = Screen()
    chat = Chat(screen, options)
    try:
        if resume is not None:
            await chat.resume(resume)
        await chat.list_skills()
        await InputLine(chat, screen).run(first)
    finally:
        screen.blank_line()
        chat.close()
        screen.flush()


def _from_lines(first: str | None, resume: str | None, options: Json) -> int:
    chat = Chat(ChatView(), options)

    async def take(line: str) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, lambda: chat.interrupt(leave=True))
        await chat.take(line)
        loop.remove_signal_handler(signal.SIGINT)
        if chat.over and line != "/exit":
            raise KeyboardInterrupt

    lines = chain([first or ""], (line.decode(errors="replace").strip() for line in sys.stdin.buffer))
    with asyncio.Runner() as runner:
        try:
            if resume is not None:
                runner.run(chat.resume(resume))
            for line in filter(None, lines):
                runner.run(take(line))
                if chat.over:
                    break
        finally:
            chat.close()
    return chat.exit_code
