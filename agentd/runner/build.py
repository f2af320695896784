"""The one way to put an agent together, and to run one that only has to hand in a report."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from agentd.agent import loop
from agentd.agent.batch import ToolResult
from agentd.agent.context import ContextWindow
from agentd.agent.inbox import Inbox
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool, Guard, Refused
from agentd.jobs.context import JobContext
from agentd.model.messages import Model
from agentd.model.retry import OVERLOAD_SECONDS
from agentd.protocol import Event, Outcome, Prompt


def build_agent(
    context: JobContext,
    *,
    system: str,
    tools: Sequence[AnyTool],
    model: Model,
    max_turns: int,
    attended: Callable[[], bool],
    final_tool: str | None = None,
    window: ContextWindow | None = None,
    inbox: Inbox | None = None,
    effort: str | None = None,
    on_response: Callable[[], None] = lambda: None,
    on_result: Callable[[ToolResult], None] = lambda _: None,
) -> Agent:
    """Make an agent with its job's budget and limits. Nothing else constructs an Agent."""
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
    name: str,
    guard: Guard,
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
    folder = Path(tempfile.gettempdir(), f"agentd-agent-{os.urandom(8).hex()}")
    why = f"That tool is for another role. Go on without it, and finish with {final_tool}."
    usable = [Refused(tool, why) if tool.name in refused else tool for tool in guard(tools)]
    window, inbox = ContextWindow(folder, name, context.settings, usable, guard), Inbox()
    agent = build_agent(
        context,
        system=system,
        tools=window.tools,
        model=model,
        window=window,
        max_turns=context.settings.budget.max_turns,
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
