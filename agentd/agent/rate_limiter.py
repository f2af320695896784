"""Limit how fast a job sends requests. A rate-limit error that one of its agents gets slows them all."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from agentd.model.messages import ModelError

_LEAST_GROWTH = 0.1


class RateLimiter:
    """A limit on concurrent requests. A rate-limit error halves it, and each reply then raises it a little."""

    def __init__(self) -> None:
        self._allowed = math.inf
        self._under_way = self._pauses = self._halvings = 0
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        while self._pauses or self._under_way + 1 > self._allowed:
            self._changed.clear()
            await self._changed.wait()
        self._under_way += 1
        halvings = self._halvings
        try:
            yield
        except ModelError as error:
            # Requests that were under way together halve the limit only once.
            if error.cause == "rate_limit" and halvings == self._halvings:
                self._allowed, self._halvings = max(1, self._under_way / 2), halvings + 1
            raise
        else:
            self._allowed += max(1 / self._allowed, _LEAST_GROWTH)
        finally:
            self._under_way -= 1
            self._changed.set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Let no request start during the block."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._changed.set()
