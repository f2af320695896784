"""The methods that list jobs, show their logs, cancel them and add up their cost."""

from __future__ import annotations

import sys
import time

from agentd.jobs import render
from agentd.jobs.session import ClientSession
from agentd.model.catalog import ModelInfo, price_caveats
from agentd.protocol import Answer, JobRecord, Logged, Nothing, Usage
from agentd.protocol.management import CancelRequest, Costs, JobsRequest, LogRequest
from agentd.style import dollars
from agentd.terminal import one_line


async def jobs(client: ClientSession, request: JobsRequest) -> Answer[list[JobRecord]]:
    listed = client.daemon.store.jobs(limit=request.limit or sys.maxsize)
    rows = [
        (
            job.id,
            time.strftime("%b %d %H:%M", time.localtime(job.created)),
            job.state,
            f"{(job.ended or time.time()) - job.created:.0f}s",
            dollars(job.usage.cost_usd),
            f"{'background ' * job.background}{job.kind}: {job.title}" + (f" ({job.reason})" if job.reason else ""),
        )
        for job in listed
    ]
    text = client.style.table(("ID", "STARTED", "STATE", "TIME", "COST", "JOB"), rows) if rows else "No jobs yet."
    return Answer(value=listed, text=text)


async def log(client: ClientSession, request: LogRequest) -> Answer[list[Logged] | JobRecord]:
    """Show a job's events. With `follow` they come as notifications, and the answer is the ended job."""
    daemon = client.daemon
    job_id = daemon.store.job(request.id).id
    past = [logged for logged in daemon.transcripts.read(job_id) if logged.seq > request.after]
    if not request.follow:
        text = "\n".join(filter(None, (render.line(logged, client.style) for logged in past)))
        return Answer(value=past, text=text)

    def send(logged: Logged) -> None:
        client.notify(logged.model_copy(update={"text": render.line(logged, client.style)}))

    for logged in past:
        send(logged)
    if job := daemon.scheduler.jobs.get(job_id):
        job.listeners.add(send)
        try:
            await job.ended.wait()
        finally:
            job.listeners.discard(send)
    return Answer(value=daemon.store.job(job_id))


async def cancel(client: ClientSession, request: CancelRequest) -> Answer[list[JobRecord]]:
    scheduler = client.daemon.scheduler
    if request.id is None:
        cancelled = await scheduler.cancel_all("cancelled", "the job was cancelled")
    else:
        record = client.daemon.store.job(request.id)
        if (job := scheduler.jobs.get(record.id)) is None:
            return Answer(value=[], text=f"{record.id} has ended already ({record.state}).")
        scheduler.cancel(job, "cancelled", "the job was cancelled")
        await job.ended.wait()
        cancelled = [job]
    text = f"Cancelled {', '.join(job.id for job in cancelled)}." if cancelled else "No job is running."
    return Answer(value=[job.record for job in cancelled], text=text)


async def cost(client: ClientSession, _: Nothing) -> Answer[Costs]:
    spending, ceiling = client.spending, client.merged().settings.budget.day_usd
    models = spending.by_model(30, everywhere=False)
    periods = (spending.by_model(1, everywhere=False), spending.by_model(1, everywhere=True), models)
    today, everywhere, month = (sum(by_model.values(), Usage()) for by_model in periods)
    labelled = [("Today, here", today), ("Today, all repositories", everywhere), ("30 days, here", month)]
    labelled += [(f"  {model}", usage) for model, usage in models.items()]
    rows = [
        (
            label,
            str(usage.requests),
            f"{usage.input_tokens + usage.cache_write_tokens:,}",
            f"{usage.cache_read_tokens:,}",
            f"{usage.output_tokens:,}",
            dollars(usage.cost_usd),
            dollars(usage.saved_usd),
        )
        for label, usage in labelled
    ]
    background = spending.today_usd(only_background=True)
    table = client.style.table(("", "REQUESTS", "INPUT", "FROM CACHE", "OUTPUT", "COST", "CACHE SAVED"), rows)
    summary = (
        f"{dollars(everywhere.cost_usd)} of today's {dollars(ceiling)} is spent. "
        f"Background reviews have used {dollars(background)} of their {dollars(ceiling / 2)}. "
        "Costs are estimated from list prices."
    )
    summary = " ".join([summary, *map(one_line, price_caveats(map(ModelInfo, models)))])
    totals = {"today": today, "today_everywhere": everywhere, "last_30_days": month}
    costs = Costs(**totals, models=models, day_usd=ceiling, background_today_usd=background)
    return Answer(value=costs, text="\n".join([table, "", *client.style.paragraph(summary)]))
