"""One agent's context."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Protocol

from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool
from agentd.protocol import Event, Outcome
from agentd.settings.schema import Settings


class Keeper(Protocol):
    async def before_summary(self, trigger: str, focus: str) -> str | None: ...

    async def after_summary(self, trigger: str, summary: str) -> Sequence[str]: ...

    async def reread(self, path: str) -> str | None: ...


def checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoints/*.md"))


class Context:
    def __init__(
        self,
        folder: Path,
        name: str,
        settings: Settings,
        keeper: Keeper | None = None,
        *,
        compact_window: int | None = None,
    ) -> None:
        self._settings = settings

    def equip(self, tools: Sequence[AnyTool]) -> list[AnyTool]:
        return list(tools)

    async def summarize(
        self, agent: Agent, conversation: Conversation, focus: str = "", trigger: str = "manual"
    ) -> AsyncGenerator[Event]:
        yield Outcome(kind="failed", text="there is nothing to summarise yet")

    def breakdown(self, agent: Agent, conversation: Conversation) -> list[tuple[str, int]]:
        return [(name, len(json.dumps(part)) // 4) for name, part in conversation.dump().items()]

    def window(self, agent: Agent) -> int:
        return self._settings.context_window or agent.model.info.window or 200_000

    def idle_delay(self, agent: Agent, conversation: Conversation) -> float | None:
        return None

    async def close(self) -> None:
        pass
