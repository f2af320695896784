"""Begin a chat, at a terminal or on lines of standard input, and end it."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from itertools import chain

from agentd.async_client import Json
from agentd.cli.chat import commands
from agentd.cli.chat.conversation import Chat
from agentd.cli.chat.view import YELLOW, ChatView
from agentd.errors import EXIT_OK


def start(first: str | None, resume: str | None, options: Json) -> int:
    """Run a chat and return its exit code. An empty `resume` means the latest conversation."""
    first = first and first.strip()
    if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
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
        await commands.list_skills(chat)
        await InputLine(chat, screen).run(first)
    finally:
        screen.blank_line()
        _end(chat)
        screen.flush()


def _from_lines(first: str | None, resume: str | None, options: Json) -> int:
    chat = Chat(ChatView(), options)

    async def take(line: str) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, lambda: chat.interrupt(leave=True))
        await commands.take(chat, line)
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
            _end(chat)
    return chat.exit_code


def _end(chat: Chat) -> None:
    chat.link.close()
    for line in chat.typed:
        chat.view.note(f"Not sent: {line}", YELLOW)
    chat.end_conversation()
