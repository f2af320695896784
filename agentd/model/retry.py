"""Decide whether a failed request is sent again, and when."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import dataclass, field

from agentd.model.messages import ModelError
from agentd.protocol import ModelErrorCause

FIRST_DELAY = 0.5
MAX_RETRY_AFTER = 60.0
OVERLOAD_SECONDS = 120.0

_TRIES: dict[ModelErrorCause, int] = {"rate_limit": 10, "server": 6, "connection": 1}
# The pauses for a failing server stay short, so that a waiting push notices soon when it is back.
_LONGEST_DELAYS: dict[ModelErrorCause, float] = {"rate_limit": 32, "server": 8, "connection": 8}
_OVERLOAD_STATUSES = (200, 502, 503, 504, 529)  # An error inside a stream has the status 200.


@dataclass
class Retries:
    """The failures of one request so far."""

    overload_seconds: float = OVERLOAD_SECONDS
    """For how long an overloaded server is tried."""
    counts: Counter[ModelErrorCause] = field(default_factory=Counter)
    waited: float = 0

    def delay(self, error: ModelError, *, attended: bool) -> float | None:
        """Return the seconds to wait, or None to give up. Work that nobody waits for spares a struggling server."""
        tried = self.counts[error.cause]
        if error.cause == "server" and error.status in _OVERLOAD_STATUSES:
            is_over = self.waited >= self.overload_seconds
        else:
            is_over = tried >= _TRIES.get(error.cause, 0)
        if is_over or (error.cause == "server" and not attended):
            return None
        self.counts[error.cause] += 1
        delay = min(FIRST_DELAY * 2 ** min(tried, 10), _LONGEST_DELAYS[error.cause]) * random.uniform(1, 1.25)
        if error.retry_after is not None:
            # A server that keeps asking for no pause at all must not be sent requests without end.
            delay = min(max(error.retry_after, delay if error.cause == "server" else 0), MAX_RETRY_AFTER)
        self.waited += delay if error.cause == "server" else 0
        return delay
