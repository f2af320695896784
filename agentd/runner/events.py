"""Pass one agent's events on to its job."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from agentd.agent.budget import Budget
from agentd.agent.job import AgentJob
from agentd.protocol import Event, Spent, Text, Usage


@dataclass
class AgentEvents:
    """An AgentJob that labels each event with the agent's name, and keeps its spending and its latest reply."""

    job: AgentJob
    name: str
    parent: str | None
    on_spent: Callable[[Usage], None]
    usage: Usage = field(default_factory=Usage)
    """This includes the usage of its sub-agents and judges, whose events pass through here."""
    _reply: list[str] = field(default_factory=list)
    _replying: bool = False

    @property
    def id(self) -> str:
        return self.job.id

    @property
    def budget(self) -> Budget:
        return self.job.budget

    @property
    def last_reply(self) -> str:
        return "".join(self._reply).strip()

    def attended(self) -> bool:
        return self.job.attended()

    def turn(self) -> AbstractAsyncContextManager[None]:
        return self.job.turn()

    def emit(self, event: Event, agent: str | None = None, parent: str | None = None) -> None:
        if agent is None:
            self._keep_reply(event)
        if isinstance(event, Spent):
            self.usage += event.usage
            self.on_spent(event.usage)
        self.job.emit(event, agent or self.name, parent or self.parent)

    def _keep_reply(self, event: Event) -> None:
        match event:
            case Text(type="text"):
                if not self._replying:
                    self._reply.clear()
                self._reply.append(event.text)
                self._replying = True
            case Spent():
                self._replying = False
