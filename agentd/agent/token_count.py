"""Count a conversation's tokens, as the server's last count plus an estimate of what was added since."""

from __future__ import annotations

import json
from dataclasses import dataclass

BYTES_PER_TOKEN = 4

_CAUTION = 4 / 3  # Code and numbers take more tokens than prose does.
_MAX_RATIO = 2.0
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def size(value: object) -> int:
    """Estimate the tokens in a block, a tool or a text."""
    return len(_encode(value).encode(errors="replace")) // BYTES_PER_TOKEN + 1


@dataclass
class TokenCount:
    size: int = 0
    """This is the estimate for the whole conversation."""
    fixed: int = 0
    """This is the part of `size` that no summary removes."""
    ratio: float = 1.0
    """The server counts this many tokens for each one that agentd estimates."""
    cleared: int = 0
    """This many tokens are sent, but cleared by the server."""
    reported: int = 0
    """This is the server's count of the last request, or 0 if the history was rewritten since."""
    reported_size: int = 0
    """This was `size` at that request."""

    @property
    def tokens(self) -> int:
        if not self.reported:
            return max(self.scaled(self.size) - self.cleared, self.scaled(self.fixed))
        return self.reported + round((self.size - self.reported_size) * max(self.ratio, _CAUTION))

    @property
    def doubt(self) -> int:
        """Return by how much `tokens` may be too low."""
        return self.cleared + (0 if self.reported else self.tokens // (50 if self.reported_size else 3))

    def scaled(self, size: int) -> int:
        return round(size * self.ratio)

    def report(self, tokens: int, cleared: int) -> None:
        """Take the server's count, unless it is too low to be true. Some servers count only what their cache missed."""
        if tokens + cleared >= self.size / 2:
            self.calibrate(tokens + cleared)
            self.reported, self.reported_size, self.cleared = tokens, self.size, cleared

    def calibrate(self, tokens: int) -> None:
        self.ratio, self.reported = min(max(tokens / self.size, 1.0), _MAX_RATIO), 0
