"""Whether a failed request is sent again, and when."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import dataclass, field

from agentd.model.messages import ModelError
from agentd.protocol import ModelErrorCause

FIRST_DELAY = 0.5
MAX_DELAY = 32.0
MAX_RETRY_AFTER = 60.0

_LIMITS: dict[ModelErrorCause, int] = {"rate_limit": 10, "server": 3, "connection": 1}


@dataclass
class Retries:
    """The failures of one request so far."""

    counts: Counter[ModelErrorCause] = field(default_factory=Counter)

    def delay(self, error: ModelError, *, attended: bool) -> float | None:
        """Seconds to wait, or None to give up. Work that nobody waits for adds no load to a struggling server."""
        tried = self.counts[error.cause]
        if tried >= _LIMITS.get(error.cause, 0) or (error.cause == "server" and not attended):
            return None
        self.counts[error.cause] += 1
        if error.retry_after is not None:
            return min(error.retry_after, MAX_RETRY_AFTER)
        return min(FIRST_DELAY * 2.0**tried, MAX_DELAY) * random.uniform(1, 1.25)
