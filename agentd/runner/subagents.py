"""The request for a sub-agent, and the record of those that one agent has started."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

from pydantic import Field

from agentd.agent.tool import ToolInput
from agentd.proposals.draft import Draft
from agentd.protocol import Shortfall
from agentd.settings.schema import Mode


class AgentInput(ToolInput):
    description: str = Field(min_length=1, max_length=200, description="The task in a few words, for the user.")
    prompt: str = Field(pattern=r"\S")
    subagent_type: str | None = None
    model: str | None = Field(default=None, min_length=1)
    isolation: Literal["worktree"] | None = None
    fork: bool = Field(default=False, description="Start a copy of yourself that has this whole conversation.")
    run_in_background: bool = False
    name: str | None = None
    team_name: str | None = Field(default=None, description="With `name`: start a teammate, and return at once.")
    mode: Mode | None = Field(default=None, description="Narrows it. A teammate in plan mode needs your approval.")


def subagent_in(shortfall: Shortfall) -> str:
    """Return the main agent's sub-agent that a shortfall is about: `kid` for the key `agent:kid/deep`."""
    return shortfall.key.split(":")[1].partition("/")[0]


class HasDraft(Protocol):
    draft: Draft


SessionT = TypeVar("SessionT", bound=HasDraft)


@dataclass
class Subagents(Generic[SessionT]):
    """The sub-agents that one agent has started."""

    sessions: dict[str, SessionT] = field(default_factory=dict)
    wakers: dict[str, Callable[[], object]] = field(default_factory=dict)
    """Callbacks that wake a sub-agent when it has a message, by its name."""
    in_background: dict[str, asyncio.Task[bool]] = field(default_factory=dict)
    awaited: list[str] = field(default_factory=list)
    """The names of the background agents that have not reported yet."""
    unread_reports: list[str] = field(default_factory=list)
    """The reports in the parent's inbox. They are saved with its conversation, so that a crash does not lose them."""
    earlier: dict[str, str] = field(default_factory=dict)
    """The ids of the proposals that sub-agents left unmerged in the conversation's earlier jobs, by agent name."""
    prompts: dict[str, str] = field(default_factory=dict)
    under_way: dict[str, str] = field(default_factory=dict)
    """The prompts of the sub-agents that have not ended yet, by name."""
    failed: set[str] = field(default_factory=set)
    """The names of the sub-agents whose latest run did not finish."""
    retries: dict[str, list[str]] = field(default_factory=dict)
    """For each sub-agent, the names of those that had failed at the same prompt before it was started."""
    replaced: set[str] = field(default_factory=set)
    """The names of the agents whose unfinished task another agent has done."""
    first_fork: tuple[int, SessionT] | None = None
    """The parent's latest turn that started forks, and the first of them, which writes the prompt cache."""

    def add(self, name: str, session: SessionT, wake: Callable[[], object]) -> None:
        self.sessions[name], self.wakers[name] = session, wake

    def assign(self, name: str, prompt: str) -> None:
        self.prompts[name] = prompt.strip()
        self.retries[name] = [other for other in self.failed if self.prompts[other] == self.prompts[name]]

    def remove(self, name: str) -> None:
        self.sessions.pop(name, None)
        self.wakers.pop(name, None)

    def isolated_from(self, draft: Draft) -> dict[str, SessionT]:
        """Return the sub-agents that write in a draft of their own, and not in this one."""
        return {name: session for name, session in self.sessions.items() if session.draft is not draft}

    def overview(self, draft: Draft) -> str:
        """Tell the agent that writes in `draft` which sub-agents are still running, and which have unmerged work."""
        changed = [name for name, session in self.isolated_from(draft).items() if session.draft.proposal.files]
        lists = {
            "Agents still at work in the background": list(self.in_background),
            "Agents with unmerged changes": [*changed, *self.earlier],
        }
        return "\n".join(f"{title}: {', '.join(names)}." for title, names in lists.items() if names)

    async def stop_background(self) -> None:
        tasks = list(self.in_background.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
