"""Start a job in which agents work with the user's files, and wait for it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from agentd.agent.stops import crashed
from agentd.agent.worktree import WRITING_TOOLS
from agentd.errors import AgentdError, UsageError
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.jobs.watching import watching
from agentd.protocol import AgentRequest, Notice, Outcome, Proposal, Usage
from agentd.runner.definitions import read_definitions
from agentd.runner.equipment import Equipment
from agentd.settings.layers import agent_flags, flag_layer


@dataclass
class StartedJob:
    job: Job = field(init=False)
    failure: Outcome | None = None
    mistake: UsageError | None = None


def start(
    client: ClientSession,
    request: AgentRequest,
    kind: str,
    title: str,
    work: Callable[[Equipment], Awaitable[Outcome | None]],
    *,
    allowed_tools: list[str] | None = None,
    mcp_config: Sequence[str] = (),
    agent: str | None = None,
    background: bool = False,
    servers: bool = True,
) -> StartedJob:
    """`work` returns why it is incomplete, or None. Faults in the user's files are raised before there is a job."""
    merged = client.merged(flag_layer(agent_flags(request) | {"permissions.allow": allowed_tools}))
    settings, definitions, started = merged.settings, read_definitions(client, mcp_config), StartedJob()
    definition = definitions.agents.find(agent) if agent else None
    client.required_endpoint(settings)
    untrusted_checks = [claim.value for claim in merged.untrusted if claim.key == "checks"]
    named = {rule.partition("(")[0] for rule in allowed_tools or ()}
    withheld = [] if allowed_tools is None else [tool for tool in WRITING_TOOLS if tool not in named]

    async def run(job: Job) -> Outcome | None:
        if keys := ", ".join(dict.fromkeys(claim.key for claim in (*merged.untrusted, *definitions.untrusted))):
            job.emit(Notice(message=f"not applied until you run `agentd trust`: {keys}"))
        for problem in (*definitions.problems, *definitions.mcp.remarks):
            job.emit(Notice(message=problem))
        equipment = Equipment(client, job, settings, untrusted_checks, definitions, definition, request.model)
        try:
            await asyncio.to_thread(client.daemon.secret_files.learn_checkout, client.checkout.git)
            async with equipment.agents_open(withheld, with_servers=servers):
                started.failure = await work(equipment)
            if job.consent.refusal and not started.failure:
                started.failure = crashed(job.consent.refusal)
        except AgentdError as error:
            started.failure = crashed(error)
            started.mistake = error if isinstance(error, UsageError) else None
        return started.failure

    scheduler = client.daemon.scheduler
    started.job = scheduler.start(kind, title, run, settings.budget, client.spending, background=background)
    return started


async def wait(client: ClientSession, request: AgentRequest, work: StartedJob) -> Outcome | None:
    with watching(client, work.job, every_event=request.events), work.job.waited_for():
        await work.job.ended.wait()
    if work.mistake:
        raise work.mistake
    record = work.job.record
    return None if record.state == "complete" else work.failure or Outcome(kind="cancelled", text=record.reason or "")


def made_by(client: ClientSession, job: Job) -> list[Proposal]:
    """The main agents' first."""
    return sorted(client.daemon.proposals.of_job(job.id), key=lambda each: each.agent is not None)


def summed_up(job: Job | None, failure: Outcome | None) -> dict[str, JsonValue]:
    """What the JSON of every such job has."""
    return {
        "job": job.id if job else None,
        "status": "incomplete" if failure else "complete",
        "reason": failure.text if failure else None,
        "usage": (job.budget.usage if job else Usage()).model_dump(),
    }
