"""The parts of a daemon's job that its agents use."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from agentd.agent.budget import Budget
from agentd.protocol import Event

T = TypeVar("T")


class AgentJob(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def budget(self) -> Budget: ...

    def attended(self) -> bool:
        """Return whether someone is waiting for the job just now."""
        ...

    def emit(self, event: Event, agent: str | None = None, parent: str | None = None) -> None: ...

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Wait in the daemon's queue until the job may use the model."""
        ...


async def together(work: Iterable[Coroutine[None, None, T]]) -> list[T]:
    """Run parts of a job side by side. The first failure stops the rest, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(part) for part in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
