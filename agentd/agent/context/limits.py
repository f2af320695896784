"""The sizes, in tokens, at which room is made in a window, and how that room is shared out."""

from __future__ import annotations

from dataclasses import dataclass

from agentd.agent.token_count import TokenCount
from agentd.model.catalog import ModelInfo, is_named
from agentd.settings.schema import Settings

UNKNOWN_WINDOW = 200_000
RESULT_BYTES = 20 * 1024


@dataclass(frozen=True)
class Limits:
    window: int
    """No request may have more tokens than this."""
    target: int
    """Clearing and summaries are timed by this size, which is the window unless the user has set a smaller one."""
    token_count: TokenCount

    @property
    def clear_at(self) -> int:
        """At this size, old results are cleared."""
        return min(self.target * 6 // 10, 100_000)

    @property
    def summarize_at(self) -> int:
        """At this size, a summary starts in the background."""
        return min(self.target * 80 // 100, self.wait_at)

    @property
    def wait_at(self) -> int:
        """At this size, the agent waits for its summary."""
        return min(self.target * 95 // 100, self.most)

    @property
    def most(self) -> int:
        """Return the size of the largest prompt that leaves room for a reply."""
        return self.window - max(self.window // 25, 256)

    @property
    def reply_room(self) -> int:
        room = self.window * 99 // 100 - self.token_count.tokens
        return max(room - self.token_count.doubt, room // 2, 1)

    @property
    def spare(self) -> int:
        """Return the room that is left beside the system prompt, the tools and the user's own words."""
        return max(self.wait_at - self.token_count.scaled(self.token_count.fixed), 512)

    @property
    def result_bytes(self) -> int:
        return min(self.spare * 4 // 3, RESULT_BYTES)


def believed_window(settings: Settings, model: ModelInfo) -> int:
    return settings.context_window or model.window or UNKNOWN_WINDOW


def chosen_target(settings: Settings, model: ModelInfo) -> int | None:
    own = (entry.auto_compact_window for entry in settings.context.models if is_named(model, entry.model))
    return next(own, settings.context.auto_compact_window)
