"""The messages for a running agent, which it reads before its next request."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class InboxMessage:
    text: str
    from_user: bool = False
    """The user's own words are kept through every summary."""
    on_heard: Callable[[], None] = lambda: None
    """This is called when the message leaves the inbox."""


class Inbox:
    def __init__(self) -> None:
        self._waiting: list[InboxMessage] = []
        self._changed = asyncio.Event()

    def put(self, message: InboxMessage) -> None:
        self._waiting.append(message)
        self.ring()

    def ring(self) -> None:
        """Make an agent that waits for messages check again whether any can still come."""
        self._changed.set()

    def has_messages(self) -> bool:
        return bool(self._waiting)

    def take(self) -> list[InboxMessage]:
        taken, self._waiting = self._waiting, []
        for message in taken:
            message.on_heard()
        return taken

    async def wait(self, expected: Callable[[], bool] = lambda: True) -> bool:
        """Return True once there is a message, or False once none is `expected` any more."""
        while not self.has_messages():
            if not expected():
                return False
            self._changed.clear()
            await self._changed.wait()
        return True
