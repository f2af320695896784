"""The one way to put an agent together, and to run one that only has to hand in a report."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentd.agent import loop
from agentd.agent.batch import ToolResult
from agentd.agent.context import ContextWindow
from agentd.agent.inbox import Inbox
from agentd.agent.job import AgentJob
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool, Refused
from agentd.agent.worktree import LazyWorktree
from agentd.client import PROVIDER_ENV
from agentd.errors import AgentdError
from agentd.jobs.context import JobContext
from agentd.model.messages import Model
from agentd.model.retry import OVERLOAD_SECONDS
from agentd.policy.authority import Authority
from agentd.policy.chain import PermissionChain, User
from agentd.policy.hooks import HookRunner
from agentd.policy.judges import Judges
from agentd.protocol import Approval, Event, Outcome, Prompt, Response
from agentd.settings.schema import wanted_variables


def permission_chain(
    context: JobContext,
    name: str,
    lazy_worktree: LazyWorktree,
    *,
    writes: bool,
    hooks: Callable[[LazyWorktree], Awaitable[HookRunner]],
    job: AgentJob | None = None,
    authority: Callable[[], Authority] | None = None,
    ask: Callable[[Approval], Awaitable[Response]] | None = None,
    requests: list[str] | None = None,
    identity: Mapping[str, str] | None = None,
) -> PermissionChain:
    """Make an agent's permission chain. By default it has the authority of the job's settings."""
    client, settings, job = context.client, context.settings, job or context.job

    def allow_rules() -> Sequence[str]:
        with suppress(AgentdError):  # The user may be in the middle of editing a settings file.
            return client.merged().settings.permissions.allow
        return ()

    withheld_from_hooks = set(PROVIDER_ENV) - set(wanted_variables(settings))
    user = User(
        checkout=client.folder,
        env={variable: value for variable, value in client.env.items() if variable not in withheld_from_hooks},
        transcript=client.daemon.transcripts.path(job.id),
        ask=ask or context.ask,
        allow_rules=allow_rules,
        hook_runner=hooks,
    )
    return PermissionChain(
        job=job,
        agent=name,
        settings=settings,
        user=user,
        judges=Judges(job, name, settings, context.model),
        lazy_worktree=lazy_worktree,
        authority=authority or partial(Authority.of, settings),
        writes=writes,
        protected=context.protected if writes else (),
        requests=[] if requests is None else requests,
        identity=identity or {},
    )


def build_agent(
    context: JobContext,
    *,
    system: str,
    tools: Sequence[AnyTool],
    model: Model,
    window: ContextWindow,
    max_turns: int,
    attended: Callable[[], bool],
    final_tool: str | None = None,
    inbox: Inbox | None = None,
    effort: str | None = None,
    on_response: Callable[[], None] = lambda: None,
    on_result: Callable[[ToolResult], None] = lambda _: None,
) -> Agent:
    """Make an agent with its job's budget and limits. Its `tools` come from `window.equip`."""
    return Agent(
        system=system,
        tools=tools,
        model=model,
        budget=context.job.budget,
        max_turns=max_turns,
        calls_at_once=context.settings.parallel_tools,
        final_tool=final_tool,
        attended=attended,
        overload_seconds=max(OVERLOAD_SECONDS, context.settings.review.wait_seconds),
        inbox=inbox,
        window=window,
        effort=effort,
        on_response=on_response,
        on_result=on_result,
    )


async def run_to_report(
    context: JobContext,
    permissions: PermissionChain,
    *,
    system: str,
    prompt: Sequence[str],
    tools: Sequence[AnyTool],
    final_tool: str,
    refused: Collection[str],
    model: Model,
    effort: str | None = None,
    on_event: Callable[[Event], None] = lambda _: None,
    on_response: Callable[[], None] = lambda: None,
) -> Outcome:
    """Run an agent, such as a reviewer, until it calls the `final_tool`. The `refused` tools are only listed.

    Its conversation is neither kept nor summarised, since a summary could lose code that it has not judged yet.
    """
    name, settings = permissions.agent, context.settings
    folder = Path(tempfile.gettempdir(), f"agentd-agent-{os.urandom(8).hex()}")
    window, inbox = ContextWindow(folder, name, settings), Inbox()
    why = f"That tool is for another role. Go on without it, and finish with {final_tool}."
    usable = [Refused(tool, why) if tool.name in refused else tool for tool in permissions.guard(tools)]
    agent = build_agent(
        context,
        system=system,
        tools=window.equip(usable, permissions.guard),
        model=model,
        window=window,
        max_turns=settings.budget.max_turns,
        attended=context.job.attended,
        inbox=inbox,
        final_tool=final_tool,
        effort=effort,
        on_response=on_response,
    )

    def emit(event: Event) -> None:
        on_event(event)
        context.job.emit(event, name)

    # The prompt is logged once the request is on its way, which is what the user is waiting for.
    asyncio.get_running_loop().call_soon(emit, Prompt(text="\n\n".join(prompt)))
    try:
        with context.job.reachable(name, inbox):
            return await loop.finish(agent, Conversation.start(agent, *prompt), emit)
    finally:
        if inbox.has_messages():
            context.notice(f"{name} finished before it could read your message")
        shutil.rmtree(folder, ignore_errors=True)
