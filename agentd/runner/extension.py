"""What teams, playbooks and workflows add to a main agent's conversation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import JsonValue

from agentd.agent.tool import AnyTool
from agentd.protocol import Outcome

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession


@dataclass(frozen=True)
class ExtensionResult:
    """A feature's part of the job's result."""

    facts: dict[str, JsonValue] = field(default_factory=dict)
    rows: Sequence[str] = ()
    failure: Outcome | None = None
    blocks: bool = False
    """Whether the exit code is 1, even if the job is incomplete."""


class Extension:
    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        return ()

    def guidance(self, session: AgentSession) -> str:
        """For its system prompt."""
        return ""

    async def begin(self, main: AgentSession) -> None:
        """Called once the main agent has its request."""

    def expects_messages(self, session: AgentSession) -> bool:
        """While it does, ending its turn does not end the agent's work."""
        return False

    def on_waiting(self, session: AgentSession) -> None:
        """Called when the agent begins to wait for news, and when it stops."""

    async def before_finishing(self, session: AgentSession) -> None:
        """It may set more in motion."""

    async def objection(self, session: AgentSession) -> tuple[str, str] | None:
        """The hook that wants the agent to go on, and why."""
        return None

    def refusal(self, session: AgentSession, reply: str) -> str | None:
        """What to tell a sub-agent whose last reply will not do."""
        return None

    def handed_over(self, session: AgentSession, reply: str) -> str:
        """What is passed on of a sub-agent's last words."""
        return reply

    async def end(self) -> ExtensionResult:
        return ExtensionResult()
