"""Sub-agents that work while their parent goes on, and whose reports reach it as news."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import TYPE_CHECKING

from agentd.agent.inbox import News
from agentd.runner.subagent_run import Report, keep_plan, run_errand
from agentd.secrets import mask

if TYPE_CHECKING:
    from agentd.runner.session import Worker


class Background:
    def __init__(self, parent: Worker) -> None:
        self._parent = parent
        self.running: dict[str, asyncio.Task[bool]] = {}
        self.awaited: list[str] = []
        """Those whose result the parent has not heard."""

    def start(self, child: Worker, errand: Coroutine[None, None, Report]) -> None:
        parent, name = self._parent, child.name

        async def run() -> bool:
            report = await errand
            await keep_plan(parent, report)
            told = await parent.context.fitted(mask(report.told()))
            parent.inbox.put(
                News(f"A background agent has ended.\n{told}", on_heard=partial(self.awaited.remove, name))
            )
            return report.status == "complete"

        def ended(task: asyncio.Task[bool]) -> None:
            errand.close()  # It may have been cancelled before it began.
            del self.running[name]
            if not task.cancelled() and child.inbox.has_news() and task.result():
                self.resume(child)  # A message came as it was ending.
            parent.inbox.ring()

        self.awaited.append(name)
        self.running[name] = asyncio.create_task(run())
        self.running[name].add_done_callback(ended)

    def resume(self, child: Worker) -> None:
        """Have one that has ended look at its inbox."""
        draft = self._parent.draft
        if not child.working and child.name not in self.running:
            if child.draft is draft and child.crew.can_write(child.authority()):  # The parent no longer waits.
                child.move_to(draft.offshoot(child.name, f"More from {child.name}"))
            self.start(child, run_errand(child, "resumed", None))

    async def stop(self) -> None:
        tasks = list(self.running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
