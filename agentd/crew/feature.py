"""What teams, playbooks and workflows add to a main agent's conversation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import JsonValue

from agentd.agent.tool import AnyTool
from agentd.protocol import Outcome

if TYPE_CHECKING:
    from agentd.crew.worker import Worker


@dataclass(frozen=True)
class Verdict:
    """A feature's part of the job's result."""

    facts: dict[str, JsonValue] = field(default_factory=dict)
    rows: Sequence[str] = ()
    failure: Outcome | None = None


class Feature:
    def tools(self, worker: Worker) -> Sequence[AnyTool]:
        return ()

    def guidance(self, worker: Worker) -> str:
        """For its system prompt."""
        return ""

    async def begin(self, main: Worker) -> None:
        """Called once the main agent has its request."""

    async def end(self) -> Verdict:
        return Verdict()
