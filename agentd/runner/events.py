"""The job as one agent sees it: its events say who it is, and what it spends is counted."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from agentd.agent.budget import Budget
from agentd.agent.job import AgentJob
from agentd.protocol import Event, Spent, Usage


@dataclass
class AgentEvents:
    job: AgentJob
    name: str
    parent: str | None
    usage: Usage = field(default_factory=Usage)
    """With that of its sub-agents and judges, which speak through it."""
    on_spent: Callable[[], None] = lambda: None

    @property
    def id(self) -> str:
        return self.job.id

    @property
    def budget(self) -> Budget:
        return self.job.budget

    def attended(self) -> bool:
        return self.job.attended()

    def turn(self) -> AbstractAsyncContextManager[None]:
        return self.job.turn()

    def emit(self, event: Event, agent: str | None = None, parent: str | None = None) -> None:
        if isinstance(event, Spent):
            self.usage += event.usage
            self.on_spent()
        self.job.emit(event, agent or self.name, parent or self.parent)
