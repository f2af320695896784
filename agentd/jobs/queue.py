"""The queue for the model. A job that a user waits for goes first, and never waits for background jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ATTENDED_AT_ONCE = 4
UNATTENDED_AT_ONCE = 1
TURN_SECONDS = 45
"""After this long a job goes on without holding its place, so that one which is stuck holds up no other."""


class Queue:
    def __init__(self) -> None:
        self._tickets: dict[asyncio.Event, Callable[[], bool]] = {}

    @contextmanager
    def ticket(self, attended: Callable[[], bool]) -> Iterator[asyncio.Event]:
        """Hold a place in the queue. The event is set when the holder may go ahead."""
        admitted = asyncio.Event()
        self._tickets[admitted] = attended
        self.reconsider()
        try:
            yield admitted
        finally:
            self._release(admitted)

    def reconsider(self) -> None:
        wanted = [ticket for ticket, attended in self._tickets.items() if attended()]
        # Work that nobody waits for starts only when nothing else is there, as it shares the same rate limit.
        line, places = (wanted, ATTENDED_AT_ONCE) if wanted else (list(self._tickets), UNATTENDED_AT_ONCE)
        for ticket in sorted(line, key=lambda ticket: not ticket.is_set())[:places]:
            if not ticket.is_set():
                ticket.set()
                asyncio.get_running_loop().call_later(TURN_SECONDS, self._release, ticket)

    def _release(self, ticket: asyncio.Event) -> None:
        if self._tickets.pop(ticket, None):
            self.reconsider()
