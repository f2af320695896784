"""The agents of one review: each is the loop, with a fresh context and the change's worktree to read."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentd.agent import loop
from agentd.agent.context import ContextWindow
from agentd.agent.job import AgentJob
from agentd.agent.state import Agent, Conversation
from agentd.agent.tool import AnyTool
from agentd.model.messages import Model
from agentd.protocol import Event, Outcome, Prompt, Spent, Usage
from agentd.review import prompts
from agentd.review.spec import ReviewSpec

AGENTS_AT_ONCE = 4

# After one of these, another agent would meet the same wall.
FINAL = ("budget", "outage", "rejected")


@dataclass
class ReviewAgents:
    spec: ReviewSpec
    job: AgentJob
    model: Model
    equip: Callable[[str, AnyTool, ContextWindow], list[AnyTool]]
    """An agent's tools, from its name, the tool that ends its work, and its context."""
    first_asked: asyncio.Event
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AGENTS_AT_ONCE))
    halt: Outcome | None = None
    spent: defaultdict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    """By each member of a team."""
    _started: Counter[str] = field(default_factory=Counter)

    async def ask(
        self,
        role: str,
        final_tool: AnyTool,
        prompt: Sequence[str],
        paths: Iterable[str],
        member: str | None = None,
        on_response: Callable[[], None] = lambda: None,
    ) -> Outcome:
        """The caller holds a seat. `paths` are the files whose rules apply."""
        if self.halt:
            return self.halt
        self._started[member or role] += 1
        name = f"{member or role}-{self._started[member or role]}"
        settings = self.spec.settings
        # With no keeper it is never summarised, which could lose a diff that it has not judged.
        folder = Path(tempfile.gettempdir(), f"agentd-review-{os.urandom(8).hex()}")
        context = ContextWindow(folder, name, settings)
        agent = Agent(
            prompts.system(role, self.spec.rules, paths),
            self.equip(name, final_tool, context),
            self.model,
            self.job.budget,
            settings.budget.max_turns,
            settings.parallel_tools,
            final_tool.name,
            self.job.attended,
            context=context,
            on_response=on_response,
        )

        def on_event(event: Event) -> None:
            if member and isinstance(event, Spent):
                self.spent[member] += event.usage
            self.job.emit(event, name)

        self.first_asked.set()
        # Logged once the request is on its way, which is what the user is waiting for.
        asyncio.get_running_loop().call_soon(self.job.emit, Prompt(text="\n\n".join(prompt)), name)
        try:
            outcome = await loop.finish(agent, Conversation.start(agent, *prompt), on_event)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if outcome.kind in FINAL:
            self.halt = outcome
        return outcome
