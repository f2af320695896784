"""Sub-agents that work while their parent goes on, and whose reports reach it as news."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import TYPE_CHECKING

from agentd.agent.inbox import InboxMessage
from agentd.runner.subagent_run import SubagentReport, keep_plan, run_subagent
from agentd.secrets import mask

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession


class Background:
    def __init__(self, parent: AgentSession) -> None:
        self._parent = parent
        self.running: dict[str, asyncio.Task[bool]] = {}
        self.awaited: list[str] = []
        """Those whose result the parent has not heard."""

    def start(self, child: AgentSession, subagent_run: Coroutine[None, None, SubagentReport]) -> None:
        parent, name = self._parent, child.name

        async def run() -> bool:
            report = await subagent_run
            await keep_plan(parent, report)
            told = await parent.window.fitted(mask(report.told()))
            parent.inbox.put(
                InboxMessage(f"A background agent has ended.\n{told}", on_heard=partial(self.awaited.remove, name))
            )
            return report.status == "complete"

        def ended(task: asyncio.Task[bool]) -> None:
            subagent_run.close()  # It may have been cancelled before it began.
            del self.running[name]
            if not task.cancelled() and child.inbox.has_messages() and task.result():
                self.resume(child)  # A message came as it was ending.
            parent.inbox.ring()

        self.awaited.append(name)
        self.running[name] = asyncio.create_task(run())
        self.running[name].add_done_callback(ended)

    def resume(self, child: AgentSession) -> None:
        """Have one that has ended look at its inbox."""
        draft = self._parent.draft
        if not child.working and child.name not in self.running:
            if child.draft is draft and child.job_agents.can_write(child.authority()):  # The parent no longer waits.
                child.move_to(draft.branch(child.name, f"More from {child.name}"))
            self.start(child, run_subagent(child, "resumed", None))

    async def stop(self) -> None:
        tasks = list(self.running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
