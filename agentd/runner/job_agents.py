"""What all the agents of one job share."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.agent.tool import ToolError
from agentd.agent.worktree import WRITING_TOOLS
from agentd.codebase.codebase import Codebase
from agentd.definitions.agents import Agents
from agentd.definitions.rules import Rules
from agentd.definitions.skills import Skills
from agentd.mcp.servers import JobServers
from agentd.memory.store import Memory
from agentd.policy.authority import Authority
from agentd.policy.chain import User
from agentd.proposals.services import Services
from agentd.runner.extension import Extension, ExtensionResult

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession

MAIN = "agent"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_RESERVED = (MAIN, "classifier", "hook", "user", "agentd", "team-lead")


@dataclass
class JobAgents:
    context: Services
    user: User
    authority: Authority
    """The most that any of them may do."""
    agents: Agents
    skills: Skills
    servers_in_use: JobServers
    servers: Sequence[str]
    memory: Memory
    read_rules: Callable[[str], Rules]
    index: Path
    conversations: Path
    withheld: Sequence[str] = ()
    """Tools that the command line left out."""
    chat: bool = False
    """Whether another turn may follow, and a request such as `/typo` is a mistake and not a path."""
    earlier: dict[str, str] = field(default_factory=dict)
    """The proposals that sub-agents left unmerged in the conversation's earlier jobs, by their names."""
    extensions: Sequence[Extension] = ()
    verdicts: list[ExtensionResult] = field(default_factory=list)
    """Theirs, once the main agent has ended."""
    sessions: dict[str, AgentSession] = field(default_factory=dict)
    _grounds: dict[str, Awaitable[tuple[Rules, Codebase]]] = field(default_factory=dict)
    _codebases: list[Codebase] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    @property
    def main(self) -> AgentSession | None:
        return next((each for each in self.sessions.values() if not each.config.depth), None)

    def can_write(self, authority: Authority) -> bool:
        return authority.writes and not set(WRITING_TOOLS) <= set(self.withheld)

    def name_for(self, role: str, wanted: str | None = None) -> str:
        if wanted is None:
            while (name := f"{role}-{self._counts[role] + 1}") in self.sessions or name in self.earlier:
                self._counts[role] += 1
            self._counts[role] += 1
            return name
        if not _NAME.fullmatch(wanted):
            raise ToolError("A name has up to 64 letters, digits, - and _, and starts with a letter or digit.")
        if wanted.casefold() in (*_RESERVED, *map(str.casefold, (*self.sessions, *self.earlier))):
            raise ToolError(f"The name {wanted} is taken.")
        return wanted

    def forget(self, session: AgentSession) -> None:
        """With its sub-agents, so that a job of many steps does not grow."""
        for child in session.subagents.children():
            self.forget(child)
        self.sessions.pop(session.name, None)

    async def ground(self, commit: str) -> tuple[Rules, Codebase]:
        """The rules and the code of the user's files as a main agent found them."""

        def load() -> tuple[Rules, Codebase]:
            repository = self.context.repository
            self._codebases.append(codebase := Codebase(repository, repository.tree(commit), self.index))
            return self.read_rules(commit), codebase

        if commit not in self._grounds:
            self._grounds[commit] = asyncio.ensure_future(asyncio.to_thread(load))
        return await asyncio.shield(self._grounds[commit])

    def close(self) -> None:
        for codebase in self._codebases:
            codebase.close()
