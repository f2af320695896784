"""Pass one agent's events on to its job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from agentd.jobs.job import Job
from agentd.protocol import Event, Spent, Text, Usage


@dataclass
class AgentEvents:
    """Labels each event with the agent's name, and keeps its spending and its latest reply."""

    reports_to: Job | AgentEvents
    name: str
    parent: str | None
    on_spent: Callable[[Usage], None]
    usage: Usage = field(default_factory=Usage)
    """This includes the usage of its sub-agents and judges, whose events pass through here."""
    _reply: list[str] = field(default_factory=list)
    _replying: bool = False

    @property
    def last_reply(self) -> str:
        return "".join(self._reply).strip()

    def emit(self, event: Event, agent: str | None = None, parent: str | None = None) -> None:
        if agent is None:
            self._keep_reply(event)
        if isinstance(event, Spent):
            self.usage += event.usage
            self.on_spent(event.usage)
        self.reports_to.emit(event, agent or self.name, parent or self.parent)

    def _keep_reply(self, event: Event) -> None:
        match event:
            case Text(type="text"):
                if not self._replying:
                    self._reply.clear()
                self._reply.append(event.text)
                self._replying = True
            case Spent():
                self._replying = False
