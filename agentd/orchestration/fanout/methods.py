"""The job that runs one prompt for each of many items."""

from __future__ import annotations

import asyncio
import time
from contextlib import ExitStack
from pathlib import Path

from agentd.edits.conversations import check_instruction
from agentd.errors import AgentdError
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.orchestration.fanout import progress, results
from agentd.orchestration.fanout.item import ItemTask, output_schema_for
from agentd.orchestration.fanout.items import read_items
from agentd.orchestration.fanout.run import FanoutRun
from agentd.orchestration.steps import step_runner
from agentd.proposals import proposals
from agentd.proposals.snapshot import snapshot
from agentd.proposals.workspace import run_uncancellable
from agentd.protocol import Answer, FanoutRequest, Logged, Outcome
from agentd.protocol.results import FanoutResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.start import start_job, wait_for_job

_TALLY_SECONDS = 0.25


async def fanout(client: ClientSession, request: FanoutRequest) -> Answer[FanoutResult]:
    """The job ends with its client, since nobody else is waiting for what it would go on spending."""
    check_instruction(request.prompt)
    task = ItemTask(request.prompt, request.model, output_schema_for(request.result_schema))
    run = FanoutRun()

    async def work(job_agents: JobAgents) -> Outcome | None:
        await _work(job_agents, request, task, run)
        return run.stop

    job = start_job(client, request, work, kind="fanout", title=request.prompt.strip()[:60]).job
    sending_tallies = asyncio.create_task(_send_tallies(client, job, run))
    try:
        failure = await wait_for_job(client, request, job)
    finally:
        sending_tallies.cancel()
        client.daemon.scheduler.cancel(job, "cancelled", "its command was interrupted")
    if failure and not run.written:
        raise AgentdError(failure.text, failure.hint)
    return progress.summary(job.id, job.account, job.budget.usage, run.tally, Path(request.out))


async def _work(job_agents: JobAgents, request: FanoutRequest, task: ItemTask, run: FanoutRun) -> None:
    context = job_agents.context
    client, daemon, out = context.client, context.client.daemon, Path(request.out)
    # What can keep the run from starting comes before `out` is touched.
    base, _ = await asyncio.gather(
        asyncio.to_thread(snapshot, daemon.repository, client.checkout, request.buffers),
        context.model(context.settings.model),
    )
    base_proposal, reason = proposals.draft("run", request.prompt, base), "the run was cancelled"

    def finish(journal: results.ResultJournal) -> None:
        run.tally, run.written = journal.finish(reason), True

    def begin() -> tuple[results.ResultJournal, list[str]]:
        with read_items(request.items) as items:
            held.enter_context(results.locked(out))
            journal, remarks = results.begin(out, items, resume=request.resume)
        held.callback(finish, journal)
        run.tally = journal.tally()
        return journal, remarks

    held = ExitStack()
    try:
        journal, remarks = await run_uncancellable(begin)
        for remark in remarks:
            context.notice(remark)
        async with step_runner(job_agents, base_proposal, request.prompt) as steps:
            await run.work(steps, task, journal, request.concurrency)
        reason = run.stop.text if run.stop else reason
    except Exception as error:
        explained = daemon.explain(error)
        reason = explained.message
        raise explained from None
    finally:
        try:
            await run_uncancellable(held.close)
        finally:  # Every item that wrote has a proposal of its own.
            daemon.proposals.remove(base_proposal.id)
            progress.record_tally(context.account, run.tally)


async def _send_tallies(client: ClientSession, job: Job, run: FanoutRun) -> None:
    while True:
        await asyncio.sleep(_TALLY_SECONDS)
        if run.tally.total:
            tally = run.tally.model_copy(update={"cost_usd": job.budget.usage.cost_usd})
            client.notify(Logged(job=job.id, seq=0, time=time.time(), event=tally))
