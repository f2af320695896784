"""Work through a journal's unfinished items on this machine, some at a time."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field

from agentd.agent.job import together
from agentd.orchestration.fanout.item import ItemTask, check_again, run_item
from agentd.orchestration.fanout.progress import record_item
from agentd.orchestration.fanout.results import ResultJournal
from agentd.orchestration.steps import StepRunner
from agentd.protocol import ItemResult, Outcome, Tally

_STAGGER_SECONDS = 0.02


@dataclass
class FanoutRun:
    tally: Tally = field(default_factory=lambda: Tally(total=0))
    stop: Outcome | None = None
    """The cause that keeps any further item from starting."""
    written: bool = False
    """Whether `--out` has its results."""

    async def work(self, steps: StepRunner, task: ItemTask, journal: ResultJournal, concurrency: int) -> None:
        account = steps.job_agents.context.account
        pending, left = journal.pending(), self.tally.total - self.tally.complete

        def keep(result: ItemResult) -> None:
            journal.record(result)
            complete, failed = self.tally.complete + (result.status == "complete"), result.failed
            self.tally = self.tally.model_copy(update={"complete": complete, "failed": self.tally.failed + failed})
            record_item(account, result)

        async def lane(number: int) -> None:
            # Lanes that start together stay in step, and each then waits while the daemon serves all the others.
            await asyncio.sleep(number * _STAGGER_SECONDS)
            while not self.stop and (following := next(pending, None)):
                if following.checks == "pending" and (checked := await check_again(steps, following)):
                    keep(checked)
                    continue
                result, stop = await run_item(steps, task, following.index, following.item, on_progress=keep)
                self.stop = self.stop or stop
                keep(result)

        await together(lane(number) for number in range(min(concurrency, left)))
