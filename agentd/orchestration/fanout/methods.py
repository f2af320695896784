"""The job that runs one prompt for each of many items."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from agentd.agent.stops import crashed
from agentd.agent.together import together
from agentd.edits.conversations import check_instruction
from agentd.errors import AgentdError
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.orchestration.fanout import progress, results
from agentd.orchestration.fanout.item import ItemTask, check_again, item_steps, output_schema_for, run_item
from agentd.orchestration.fanout.items import read_items
from agentd.orchestration.steps import StepRunner
from agentd.proposals.snapshot import snapshot
from agentd.proposals.workspace import run_uncancellable
from agentd.protocol import Answer, Logged, Outcome
from agentd.protocol.fanout import FanoutRequest, FanoutResult, ItemResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.start import start_job, wait_for_job

_TALLY_SECONDS = 0.25
_STAGGER_SECONDS = 0.02


async def fanout(client: ClientSession, request: FanoutRequest) -> Answer[FanoutResult]:
    """Run a fan-out. Its job ends with its client, since nobody else is waiting for what it would go on spending."""
    check_instruction(request.prompt)
    run = _Run(request, ItemTask(request.prompt, request.model, output_schema_for(request.result_schema)))
    job = start_job(client, request, run.work, kind="fanout", title=request.prompt.strip()[:60]).job
    sending_tallies = asyncio.create_task(run.send_tallies(client, job))
    try:
        failure = await wait_for_job(client, request, job)
    finally:
        sending_tallies.cancel()
        client.daemon.scheduler.cancel(job, "cancelled", "its command was interrupted")
    if not (run.journal and run.written):
        assert failure
        raise AgentdError(failure.text, failure.hint)
    return progress.summary(job.id, job.account, job.budget.usage, run.journal)


@dataclass
class _Run:
    request: FanoutRequest
    task: ItemTask
    journal: results.ResultJournal | None = None
    stop: Outcome | None = None
    """The cause that keeps any further item from starting."""
    written: bool = False
    """Whether `--out` has its results."""

    async def work(self, job_agents: JobAgents) -> Outcome | None:
        context, request = job_agents.context, self.request
        # What can keep the run from starting comes before `out` is touched.
        base, _ = await asyncio.gather(
            asyncio.to_thread(snapshot, context.repository, context.checkout, request.buffers),
            context.model(context.settings.model),
        )
        with ExitStack() as lock:
            try:
                journal, remarks = await run_uncancellable(self._begin, lock)
                for remark in remarks:
                    context.notice(remark)
                async with item_steps(job_agents, request.prompt, base) as steps:
                    pending = journal.pending()
                    lanes = range(min(request.concurrency, journal.tally.total - journal.tally.complete))
                    await together(self._lane(number, steps, journal, pending) for number in lanes)
            except Exception as error:
                explained = context.client.daemon.explain(error)
                self.stop = crashed(explained)
                raise explained from None
            finally:
                if self.journal:
                    progress.record_shortfalls(context.account, self.journal)
                    await run_uncancellable(self._finish, self.journal)
        return self.stop

    async def send_tallies(self, client: ClientSession, job: Job) -> None:
        while True:
            await asyncio.sleep(_TALLY_SECONDS)
            if self.journal:
                tally = self.journal.tally.model_copy(update={"cost_usd": job.budget.usage.cost_usd})
                client.notify(Logged(job=job.id, seq=0, time=time.time(), event=tally))

    def _begin(self, lock: ExitStack) -> tuple[results.ResultJournal, list[str]]:
        out = Path(self.request.out)
        with read_items(self.request.items) as items:
            lock.enter_context(results.locked(out))
            self.journal, remarks = results.begin(out, items, resume=self.request.resume)
        return self.journal, remarks

    def _finish(self, journal: results.ResultJournal) -> None:
        journal.finish(self.stop.text if self.stop else "the run was cancelled")
        self.written = True

    async def _lane(
        self, number: int, steps: StepRunner, journal: results.ResultJournal, pending: Iterator[ItemResult]
    ) -> None:
        """Run one pending item after another, until none is left."""
        # Lanes that start together stay in step, and each then waits while the daemon serves all the others.
        await asyncio.sleep(number * _STAGGER_SECONDS)
        while not self.stop and (following := next(pending, None)):
            result = await check_again(steps, following) if following.checks == "pending" else None
            if result is None:
                result, stop = await run_item(steps, self.task, following.index, following.item, journal.record)
                self.stop = self.stop or stop
            journal.record(result)
