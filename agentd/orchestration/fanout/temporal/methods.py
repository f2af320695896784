"""The daemon's part in a fan-out on several machines: for its sender, and for a worker."""

from __future__ import annotations

import asyncio
import json
import re

from agentd.errors import AgentdError
from agentd.jobs.job import Job
from agentd.jobs.session import Session
from agentd.model.endpoint import custom_headers
from agentd.orchestration.fanout.item import Task, contract_for, run_item
from agentd.orchestration.fanout.temporal import clone, patches
from agentd.orchestration.fanout.temporal.grant import grant
from agentd.orchestration.steps import staged
from agentd.proposals import proposals
from agentd.protocol import (
    MAX_PAYLOAD_BYTES,
    AgentRequest,
    Answer,
    Assignment,
    Attempt,
    ItemResult,
    Logged,
    Outcome,
    Patch,
    Pulse,
    Retrying,
    SenderSetup,
    Spent,
    WorkerItem,
    WorkerSetup,
)
from agentd.review.services import rules_in_checkout
from agentd.runner.definitions import read_library
from agentd.runner.equipment import Equipment
from agentd.runner.start import start, wait
from agentd.secrets import credentials, mask
from agentd.settings.layers import agent_flags, flag_layer

_KIND = "worker"
# What the classifier takes for the user's own words. A sender's prompt is not the operator's, and permits nothing.
_REQUEST = "Work on an item of a fan-out that another machine has sent."
_RATE_LIMIT = re.compile(r"answered 429|rate.limit", re.IGNORECASE)


async def sender_setup(session: Session, request: SenderSetup) -> Answer:
    settings = session.merged(flag_layer(agent_flags(request) | {"permissions.allow": request.allowed_tools})).settings
    contract_for(request.result_schema)
    commit, warnings = await asyncio.to_thread(
        clone.to_send, session.daemon.repository, session.checkout, request.commit
    )
    servers = read_library(session, request.mcp_config).mcp.servers.keys() - read_library(session).mcp.servers.keys()
    if request.mcp_config:
        warnings.append("--mcp-config is not sent: each worker needs servers of the same names in its own")
    queue = request.task_queue or await asyncio.to_thread(clone.task_queue, session.checkout)
    value = {"commit": commit, "task_queue": queue, "ceiling_usd": settings.budget.job_usd, "servers": sorted(servers)}
    return Answer.model_validate({"value": value, "warnings": warnings})


async def receive_patch(session: Session, patch: Patch) -> Answer:
    denied = rules_in_checkout(session, session.merged().settings).denied_files("Edit")
    proposal = await asyncio.to_thread(patches.unpack, session.daemon.repository, session.checkout, patch, denied)
    return Answer(value=session.daemon.proposals.save(proposal).id)


async def worker_setup(session: Session, request: WorkerSetup) -> Answer:
    """Raises what would keep this worker from running any item."""
    settings = session.merged(flag_layer({"permissions.allow": request.allowed_tools})).settings
    read_library(session, request.mcp_config)
    session.required_endpoint(settings)
    queue = request.task_queue or await asyncio.to_thread(clone.task_queue, session.checkout)
    return Answer(value=request.model_dump() | {"task_queue": queue})


async def worker_item(session: Session, request: WorkerItem) -> Answer:
    """One attempt, as a job that ends with its client. What this raises is a refusal."""
    daemon, asked, mcp_config = session.daemon, request.assignment, request.setup.mcp_config
    attempts: list[Attempt] = []
    allowed, withheld = grant(request.setup.allowed_tools, asked.allowed_tools)
    task, limits = Task("{{item}}", asked.model, contract_for(asked.result_schema)), session.merged().settings.budget
    if asked.servers and (lacking := set(asked.servers) - read_library(session, mcp_config).mcp.servers.keys()):
        raise AgentdError(f"it has no MCP server {min(lacking)}", "Give `agentd worker` one with --mcp-config.")
    await asyncio.to_thread(clone.obtain, daemon.repository, session.checkout, asked.commit, session.env)

    async def work(equipment: Equipment) -> Outcome | None:
        equipment.crew.withheld = withheld
        await equipment.model(equipment.settings.model)
        attempts.append(await _attempt(equipment, asked, task))
        return Outcome(kind="failed", text=attempts[0].error) if attempts[0].error else None

    turns, cost = min(asked.max_turns or limits.max_turns, limits.max_turns), min(asked.share_usd, limits.job_usd)
    flags, title = AgentRequest(model=asked.model, max_turns=turns, max_cost=cost), asked.prompt.strip()[:60]
    started = start(session, flags, _KIND, title, work, allowed_tools=allowed, mcp_config=mcp_config)
    job = started.job
    # A worker's items share its credentials, and so their rate limit.
    job.budget.pace = next(each for each in daemon.scheduler.jobs.values() if each.record.kind == _KIND).budget.pace
    pulses = _Pulses(session, job)
    try:
        failure = await wait(session, flags, started)
    finally:
        daemon.scheduler.cancel(job, "cancelled", "its worker gave it up, or has gone")
    if failure and not attempts:
        ending = "lost" if failure.kind == "cancelled" else "refused"
        attempts.append(Attempt.model_validate({"ending": ending, "error": f"{failure.text}. {failure.hint}".strip()}))
    told = attempts[0].model_copy(
        update={"pulse": pulses.now(), "error": attempts[0].error and mask(attempts[0].error)}
    )
    return Answer(value=json.loads(_without_keys(session, json.dumps(told.model_dump()))))


class _Pulses:
    """Tells a job's client what it has spent, and of each rate limit."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._job, self._limits = session, job, Pulse()
        job.listeners.add(self._hear)
        session.push("pulse", self._limits)

    def now(self) -> Pulse:
        return self._limits.model_copy(update={"usage": self._job.budget.usage})

    def _hear(self, logged: Logged) -> None:
        if isinstance(event := logged.event, Retrying) and _RATE_LIMIT.search(event.cause):
            self._limits = Pulse(rate_limits=self._limits.rate_limits + 1, pause_seconds=event.seconds)
        if isinstance(event, Retrying | Spent):
            self._session.push("pulse", self.now())


async def _attempt(equipment: Equipment, asked: Assignment, task: Task) -> Attempt:
    session, job, daemon = equipment.session, equipment.job, equipment.session.daemon

    def drop(result: ItemResult) -> None:
        if result.proposal:
            daemon.proposals.remove(result.proposal)

    ground = proposals.draft("run", _REQUEST, asked.commit)
    try:
        async with staged(equipment.crew, ground, _REQUEST) as stage:
            result, stop = await run_item(stage, task, asked.index, asked.prompt, on_cancel=drop)
    finally:
        daemon.proposals.remove(ground.id)
    attempt = Attempt(ending="failed" if result.error else "complete", result=result.result, error=result.error)
    if stop:
        spent = job.budget.usage.cost_usd
        if spent < job.budget.job_usd:  # Then it is this worker's day or credentials, and another may do better.
            drop(result)
            raise AgentdError(stop.text, stop.hint)
        attempt = Attempt(ending="share_spent", error="it used up its share of the budget")
        if job.budget.job_usd < asked.share_usd:
            attempt = Attempt(
                ending="failed", error=f"it reached that worker's budget.jobUsd of ${job.budget.job_usd:g}"
            )
    where = f"proposal {result.proposal}" if result.proposal else f"the log of job {job.id}"
    try:
        if result.proposal:
            patch = await asyncio.to_thread(patches.pack, daemon.repository, daemon.proposals.find(result.proposal))
            if _without_keys(session, files := json.dumps(patch.model_dump()["files"])) != files:
                raise AgentdError("it holds the worker's credentials")
            attempt = attempt.model_copy(update={"patch": patch})
        if (size := len(json.dumps(attempt.model_dump()))) > MAX_PAYLOAD_BYTES:
            raise AgentdError(f"it has {size:,} bytes as JSON, and the most is {MAX_PAYLOAD_BYTES:,}")
    except AgentdError as error:
        small = result.result if len(json.dumps(result.result)) < MAX_PAYLOAD_BYTES / 2 else None
        return Attempt(ending="failed", result=small, error=f"its work stays there as {where}, since {error.message}")
    drop(result)
    return attempt


def _without_keys(session: Session, written: str) -> str:
    """Masking knows the forms of vendors' keys, and a gateway's can have any."""
    for _, key in credentials([*session.env.items(), *custom_headers(session.env)]):
        written = written.replace(json.dumps(key)[1:-1], "[key]")
    return written
