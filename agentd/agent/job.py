"""What work that runs agents needs from the job that the daemon runs it in."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from agentd.agent.budget import Budget
from agentd.protocol import Event


class Job(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def budget(self) -> Budget: ...

    def attended(self) -> bool:
        """Whether someone is waiting for it just now."""
        ...

    def emit(self, event: Event, agent: str | None = None, parent: str | None = None) -> None: ...

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Wait in the queue for a turn at the model. What needs no model does not queue."""
        ...
