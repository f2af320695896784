"""Admit attempts to a run: each gets a share of its budget first, and a rate limit holds them all back."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from agentd.protocol import Usage


class Shares:
    def __init__(self, ceiling_usd: float, concurrency: int) -> None:
        self.ceiling_usd = ceiling_usd
        self.usage = Usage()
        """The usage of the attempts that have ended."""
        self._concurrency = concurrency
        self._allowed = float(concurrency)
        self._held: list[float] = []
        self._paid_attempts = 0
        self._paused_until = 0.0
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()

    async def reserve(self, at_least: float = 0) -> float | None:
        """Reserve a share of the budget, or return None if it is spent. Near its end, fewer attempts run at once."""
        async with self._turn:
            while True:
                pause = self._pause()
                free = self.ceiling_usd - self.usage.cost_usd - sum(self._held)
                wanted = max(at_least, 2 * self.usage.cost_usd / max(self._paid_attempts, 1))
                if free <= 0 and not self._held:
                    return None
                if not pause and len(self._held) + 1 <= self._allowed and (free > wanted or not self._held):
                    self._held.append(min(free, max(wanted, free / (self._concurrency - len(self._held)))))
                    return self._held[-1]
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), pause or None)

    def settle(self, share: float, usage: Usage) -> None:
        self._held.remove(share)
        self.usage += usage
        if usage.requests:
            self._paid_attempts += 1
            self._allowed = min(self._allowed + 1 / self._allowed, self._concurrency)
        self._changed.set()

    def slow_down(self, seconds: float) -> None:
        if not self._pause():  # One burst counts once.
            self._allowed = max(1, min(self._allowed, len(self._held)) / 2)
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _pause(self) -> float:
        return max(0, self._paused_until - time.monotonic())
