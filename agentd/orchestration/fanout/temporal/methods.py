"""The daemon's part in a fan-out on several machines: for its sender, and for a worker."""

from __future__ import annotations

import asyncio
import json

from agentd.errors import AgentdError
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.model.endpoint import custom_headers
from agentd.orchestration.fanout.item import ItemTask, output_schema_for, run_item
from agentd.orchestration.fanout.temporal import clone, patches
from agentd.orchestration.fanout.temporal.grant import grant
from agentd.orchestration.steps import step_runner
from agentd.proposals import proposals
from agentd.protocol import (
    MAX_PAYLOAD_BYTES,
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
    ToolRequest,
    WorkerItem,
    WorkerSetup,
)
from agentd.protocol.results import RunSetup
from agentd.runner.definitions import read_definitions
from agentd.runner.job_agents import JobAgents
from agentd.runner.start import start_job, wait_for_job
from agentd.secrets import credentials, mask
from agentd.settings.layers import agent_flags, flag_layer

_KIND = "worker"
# What the classifier takes for the user's own words. A sender's prompt is not the operator's, and permits nothing.
_REQUEST = "Work on an item of a fan-out that another machine has sent."


async def sender_setup(client: ClientSession, request: SenderSetup) -> Answer[RunSetup]:
    settings = client.merged(flag_layer(agent_flags(request) | {"permissions.allow": request.allowed_tools})).settings
    output_schema_for(request.result_schema)
    commit, warnings = await asyncio.to_thread(clone.to_send, client.daemon.repository, client.checkout, request.commit)
    servers = (
        read_definitions(client, request.mcp_config).mcp.servers.keys() - read_definitions(client).mcp.servers.keys()
    )
    if request.mcp_config:
        warnings.append("--mcp-config is not sent: each worker needs servers of the same names in its own")
    queue = request.task_queue or await asyncio.to_thread(clone.task_queue, client.checkout)
    value = RunSetup(commit=commit, task_queue=queue, ceiling_usd=settings.budget.job_usd, servers=sorted(servers))
    return Answer(value=value, warnings=warnings)


async def receive_patch(client: ClientSession, patch: Patch) -> Answer[str]:
    denied = client.permission_rules(client.merged().settings).denied_files("Edit")
    proposal = await asyncio.to_thread(patches.unpack, client.daemon.repository, client.checkout, patch, denied)
    return Answer(value=client.daemon.proposals.save(proposal).id)


async def worker_setup(client: ClientSession, request: WorkerSetup) -> Answer[WorkerSetup]:
    """Check a worker's setup, and raise whatever would keep it from running any item."""
    settings = client.merged(flag_layer({"permissions.allow": request.allowed_tools})).settings
    read_definitions(client, request.mcp_config)
    client.required_endpoint(settings)
    queue = request.task_queue or await asyncio.to_thread(clone.task_queue, client.checkout)
    return Answer(value=request.model_copy(update={"task_queue": queue}))


async def worker_item(client: ClientSession, request: WorkerItem) -> Answer[Attempt]:
    """Make one attempt at an item, in a job that ends with its client. An error raised here counts as a refusal."""
    daemon, asked, mcp_config = client.daemon, request.assignment, request.setup.mcp_config
    attempts: list[Attempt] = []
    allowed, withheld = grant(request.setup.allowed_tools, asked.allowed_tools)
    task, limits = (
        ItemTask("{{item}}", asked.model, output_schema_for(asked.result_schema)),
        client.merged().settings.budget,
    )
    if asked.servers and (lacking := set(asked.servers) - read_definitions(client, mcp_config).mcp.servers.keys()):
        raise AgentdError(f"it has no MCP server {min(lacking)}", "Give `agentd worker` one with --mcp-config.")
    await asyncio.to_thread(clone.obtain, daemon.repository, client.checkout, asked.commit, client.env)

    async def work(job_agents: JobAgents) -> Outcome | None:
        await job_agents.context.model(job_agents.context.settings.model)
        attempts.append(await _attempt(job_agents, asked, task))
        return Outcome(kind="failed", text=attempts[0].error) if attempts[0].error else None

    turns, cost = min(asked.max_turns or limits.max_turns, limits.max_turns), min(asked.share_usd, limits.job_usd)
    flags = ToolRequest(model=asked.model, max_turns=turns, max_cost=cost, allowed_tools=allowed, mcp_config=mcp_config)
    job = start_job(client, flags, work, kind=_KIND, title=asked.prompt.strip()[:60], withheld=withheld).job
    # A worker's items share its credentials, and so their rate limit.
    job.budget.rate_limiter = next(
        other for other in daemon.scheduler.jobs.values() if other.record.kind == _KIND
    ).budget.rate_limiter
    pulses = _Pulses(client, job)
    try:
        failure = await wait_for_job(client, flags, job)
    finally:
        daemon.scheduler.cancel(job, "cancelled", "its worker gave it up, or has gone")
    if failure and not attempts:
        ending = "lost" if failure.kind == "cancelled" else "refused"
        attempts.append(Attempt.model_validate({"ending": ending, "error": f"{failure.text}. {failure.hint}".strip()}))
    told = attempts[0].model_copy(
        update={"pulse": pulses.now(), "error": attempts[0].error and mask(attempts[0].error)}
    )
    return Answer(value=Attempt.model_validate(json.loads(_without_keys(client, json.dumps(told.model_dump())))))


class _Pulses:
    """Tells a job's client what it has spent, and of each rate limit."""

    def __init__(self, client: ClientSession, job: Job) -> None:
        self._client, self._job, self._limits = client, job, Pulse()
        job.listeners.add(self._hear)
        client.push("pulse", self._limits)

    def now(self) -> Pulse:
        return self._limits.model_copy(update={"usage": self._job.budget.usage})

    def _hear(self, logged: Logged) -> None:
        if isinstance(event := logged.event, Retrying) and event.model_error == "rate_limit":
            self._limits = Pulse(rate_limits=self._limits.rate_limits + 1, pause_seconds=event.seconds)
        if isinstance(event, Retrying | Spent):
            self._client.push("pulse", self.now())


async def _attempt(job_agents: JobAgents, asked: Assignment, task: ItemTask) -> Attempt:
    client, job = job_agents.context.client, job_agents.context.job
    daemon = client.daemon

    def drop(result: ItemResult) -> None:
        if result.proposal:
            daemon.proposals.remove(result.proposal)

    left: list[ItemResult] = []
    base_proposal = proposals.draft("run", _REQUEST, asked.commit)
    try:
        async with step_runner(job_agents, base_proposal, _REQUEST) as steps:
            result, stop = await run_item(steps, task, asked.index, asked.prompt, on_progress=left.append)
    except asyncio.CancelledError:
        for unfinished in left[-1:]:
            drop(unfinished)
        raise
    finally:
        daemon.proposals.remove(base_proposal.id)
    attempt = Attempt(
        ending="failed" if result.error else "complete",
        result=result.result,
        error=result.error,
        shortfalls=result.shortfalls,
        checks="failed" if result.checks == "failed" else None,
    )
    if result.shortfalls:  # The job's log and any unmerged proposals stay on this machine.
        attempt = attempt.model_copy(update={"error": f"in job {job.id}, {result.error}"})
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
            if _without_keys(client, files := json.dumps(patch.model_dump()["files"])) != files:
                raise AgentdError("it holds the worker's credentials")
            attempt = attempt.model_copy(update={"patch": patch})
        if (size := len(json.dumps(attempt.model_dump()))) > MAX_PAYLOAD_BYTES:
            raise AgentdError(f"it has {size:,} bytes as JSON, and the most is {MAX_PAYLOAD_BYTES:,}")
    except AgentdError as error:
        small = result.result if len(json.dumps(result.result)) < MAX_PAYLOAD_BYTES / 2 else None
        return Attempt(ending="failed", result=small, error=f"its work stays there as {where}, since {error.message}")
    drop(result)
    return attempt


def _without_keys(client: ClientSession, written: str) -> str:
    """Remove the worker's own keys. Masking knows only the forms of vendors' keys, and a gateway's can have any."""
    for _, key in credentials([*client.env.items(), *custom_headers(client.env)]):
        written = written.replace(json.dumps(key)[1:-1], "[key]")
    return written
