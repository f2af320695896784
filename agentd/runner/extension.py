"""The points at which sub-agents, teams, playbooks and workflows extend an agent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from agentd.agent.tool import AnyTool
from agentd.protocol import Data
from agentd.runner.subagents import AgentInput

SessionT = TypeVar("SessionT")
"""This is always AgentSession, whose module imports this one."""


@dataclass(frozen=True)
class ExtensionResult:
    """What an extension adds to the job's result."""

    facts: Data | None = None
    """Its fields are added to the answer's value."""
    rows: Sequence[str] = ()
    blocks: bool = False
    """Whether the exit code is 1, even if the job is incomplete."""


class Extension(Generic[SessionT]):
    """A feature that is added to agents. One instance serves all the agents of a job."""

    def tools(self, session: SessionT) -> Sequence[AnyTool]:
        return ()

    def guidance(self, session: SessionT) -> str:
        """Return text for the agent's system prompt."""
        return ""

    def reminder(self, session: SessionT) -> str:
        """Return a state that the agent is told again after each summary."""
        return ""

    async def begin(self, main: SessionT) -> None:
        """This is called once the main agent has its request."""

    async def start_teammate(self, lead: SessionT, request: AgentInput) -> str | None:
        """Start a teammate and return what the lead is told, or return None if this extension does not."""
        return None

    def expects_messages(self, session: SessionT) -> bool:
        """While this is true, an agent that ends its turn waits for a message and does not finish."""
        return False

    async def before_finishing(self, session: SessionT) -> None:
        """This is called when nothing is expected any more. It may start more work."""

    async def objection(self, session: SessionT) -> tuple[str, str] | None:
        """Return the name of a hook that wants the agent to go on, and its reason."""
        return None

    def refusal(self, session: SessionT, reply: str) -> str | None:
        """Return what to tell a sub-agent whose last reply is not acceptable."""
        return None

    def reply_for_parent(self, session: SessionT, reply: str) -> str:
        """Return what a parent gets of its sub-agent's last reply."""
        return reply

    async def end(self, main: SessionT) -> ExtensionResult:
        """This is called when the main agent has ended."""
        return ExtensionResult()
