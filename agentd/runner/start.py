"""Start a job in which agents work with the user's files, wait for it, and answer its client."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from pydantic import JsonValue

from agentd.agent.rate_limiter import RateLimiter
from agentd.agent.stops import crashed
from agentd.errors import AgentdError, UsageError
from agentd.jobs.account import JobAccount
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState, per_daemon
from agentd.jobs.watching import watching
from agentd.mcp.servers import Servers
from agentd.policy.authority import Authority
from agentd.proposals import render
from agentd.proposals.conclusion import conclude
from agentd.protocol import AgentRequest, Answer, JobResult, Outcome, Proposal, ToolRequest, Usage
from agentd.protocol.conversations import EditResult
from agentd.runner.definitions import read_definitions
from agentd.runner.extension import ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.settings.layers import agent_flags, flag_layer
from agentd.settings.tool_traits import writing_tool_names

ResultT = TypeVar("ResultT", bound=EditResult)


def start_job(
    client: ClientSession,
    request: AgentRequest,
    work: Callable[[JobAgents], Awaitable[Outcome | None]],
    *,
    kind: str,
    title: str,
    withheld: Sequence[str] | None = None,
    agent: str | None = None,
    background: bool = False,
    with_servers: bool = True,
    needs_model: bool = True,
    rate_limiter: RateLimiter | None = None,
    subject: Hashable = None,
) -> JobContext:
    """`work` returns why it ended early, or None. Mistakes in the user's files are raised before there is a job.

    Unless `withheld` names the tools to leave out, those are the writing tools that `allowed_tools` does not name.
    """
    tools = request if isinstance(request, ToolRequest) else ToolRequest()
    allowed_tools = tools.allowed_tools
    merged = client.merged(flag_layer(agent_flags(request) | {"permissions.allow": allowed_tools}))
    settings, definitions, daemon = merged.settings, read_definitions(client, tools.mcp_config), client.daemon
    main_type = definitions.agents.find(agent) if agent else None
    if needs_model:
        client.required_endpoint(settings)
    if withheld is None:
        named = {rule.partition("(")[0] for rule in allowed_tools or ()}
        withheld = [] if allowed_tools is None else [tool for tool in writing_tool_names() if tool not in named]

    async def equip_and_work() -> Outcome | None:
        await asyncio.to_thread(daemon.secret_files.learn_checkout, client.checkout.git)
        servers = definitions.mcp.servers if with_servers else {}
        async with mcp_servers(daemon).open(servers, client.folder, client.env, settings.mcp, context.notice) as mcp:
            with ExitStack() as cleanup:
                job_agents = JobAgents(
                    context=context,
                    authority=Authority.of(settings),
                    types=definitions.agents,
                    main_model=request.model,
                    skills=definitions.skills,
                    mcp=mcp,
                    withheld=withheld,
                    cleanup=cleanup,
                )
                failure = await work(job_agents)
                await conclude(context)
                return failure

    async def run(job: Job) -> Outcome | None:
        if keys := ", ".join(dict.fromkeys(claim.key for claim in (*merged.untrusted, *definitions.untrusted))):
            context.notice(f"not applied until you run `agentd trust`: {keys}")
        for problem in (*definitions.problems, *definitions.mcp.remarks):
            context.notice(problem)
        try:
            return await equip_and_work()
        except AgentdError as error:
            job.mistake = error if isinstance(error, UsageError) else None
            return crashed(error)
        finally:
            if refusal := job.consent.refusal:
                job.account.record("consent", refusal.message, refusal.hint)

    job = daemon.scheduler.start(
        kind,
        title,
        run,
        settings.budget,
        client.spending,
        background=background,
        root=client.root,
        rate_limiter=rate_limiter,
        subject=subject,
    )
    untrusted_checks = [claim.value for claim in merged.untrusted if claim.key == "checks"]
    context = JobContext(
        client, job, settings, untrusted_checks=untrusted_checks, agent_types=definitions.agents, main_type=main_type
    )
    return context


async def wait_for_job(client: ClientSession, request: AgentRequest, job: Job) -> Outcome | None:
    """Keep the client informed until the job has ended, and return why its work ended early, or None."""
    with watching(client, job, every_event=request.events), job.waited_for():
        await job.ended.wait()
    if job.mistake:
        raise job.mistake
    return job.account.stop


def made_by(client: ClientSession, job: Job) -> list[Proposal]:
    """Return the proposals of a job, with those of its main agents first."""
    return sorted(client.daemon.proposals.of_job(job.id), key=lambda proposal: proposal.agent is not None)


def job_result(job: Job | None) -> JobResult:
    return job.account.result(job.id, job.budget.usage) if job else JobAccount().result(None, Usage())


def job_answer(
    kind: type[ResultT],
    client: ClientSession,
    job: Job,
    *,
    made: Sequence[Proposal],
    result: JsonValue,
    heading: Sequence[str] = (),
    additions: Sequence[ExtensionResult] = (),
) -> Answer[ResultT]:
    """Answer for a job that may have made proposals. The rows of `heading` come before those, and additions after."""
    ready = [proposal for proposal in made if proposal.waiting]
    fields = dict(job_result(job)) | {
        "result": result,
        "proposal": next((proposal.id for proposal in ready if proposal.agent is None), None),
        "proposals": ready,
    }
    rows = [*heading, *filter(None, [render.outcome(made, client.style)])]
    if shortfalls := job.account.rows(client.style):
        rows += ["", *shortfalls] if ready else shortfalls
    for addition in additions:
        fields |= dict(addition.facts or ())
        rows += addition.rows
    fails = any("failing" in proposal.flaws or (proposal.kind == "fix" and not proposal.files) for proposal in made)
    blocked = any(addition.blocks for addition in additions) or (fails and not job.account.stop)
    return Answer(
        value=kind.model_validate(fields),
        text="\n".join(rows),
        exit_code=job.account.exit_code(blocked=blocked),
    )


@per_daemon
def mcp_servers(daemon: DaemonState) -> Servers:
    servers = Servers()
    daemon.cleanup.push_async_callback(servers.close)
    return servers
