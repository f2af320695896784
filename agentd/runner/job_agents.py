"""What all the agents of one job share."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from agentd.agent.tool import ToolError
from agentd.codebase.codebase import Codebase
from agentd.definitions.agents import Agents
from agentd.definitions.rules import Rules
from agentd.definitions.skills import Skills
from agentd.jobs.context import JobContext
from agentd.mcp.servers import JobServers
from agentd.memory.store import Memory, memory_of
from agentd.policy.authority import Authority
from agentd.settings.tool_traits import writing_tool_names

MAIN = "agent"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_RESERVED = (MAIN, "classifier", "hook", "user", "agentd", "team-lead")


@dataclass(frozen=True)
class Baseline:
    """The user's files as a main agent found them. Its sub-agents follow the same rules files."""

    commit: str
    rules: Rules
    codebase: Codebase


@dataclass
class AgentNames:
    """The names that the agents of one job have."""

    in_use: set[str] = field(default_factory=set)
    _counts: Counter[str] = field(default_factory=Counter)

    def choose(self, role: str, wanted: str | None = None) -> str:
        """Return the `wanted` name if it is valid and free. Without one, return the role with the next number."""
        if wanted is None:
            self._counts[role] += 1
            while (name := f"{role}-{self._counts[role]}") in self.in_use:
                self._counts[role] += 1
            return name
        if not _NAME.fullmatch(wanted):
            raise ToolError("A name has up to 64 letters, digits, - and _, and starts with a letter or digit.")
        if wanted.casefold() in (*_RESERVED, *map(str.casefold, self.in_use)):
            raise ToolError(f"The name {wanted} is taken.")
        return wanted


@dataclass(frozen=True, kw_only=True)
class JobAgents:
    """The agent types, skills, MCP servers and limits that hold for every agent of one job."""

    context: JobContext
    authority: Authority
    """The most that any of the agents may do."""
    types: Agents
    main_model: str | None
    """The model that the user chose for the main agent."""
    skills: Skills
    mcp: JobServers
    withheld: Sequence[str]
    """The tools that the command line left out."""
    cleanup: ExitStack
    """What is put here is closed when the job ends."""
    names: AgentNames = field(default_factory=AgentNames)
    _baselines: dict[str, Awaitable[Baseline]] = field(default_factory=dict)

    @property
    def memory(self) -> Memory:
        return memory_of(self.context.client)

    def can_write(self, authority: Authority) -> bool:
        return authority.writes and not set(writing_tool_names()) <= set(self.withheld)

    async def baseline(self, commit: str) -> Baseline:
        """Load the rules files and the index of a commit, once for all the agents that start from it."""

        def load() -> Baseline:
            context, client = self.context, self.context.client
            rules = Rules(
                context.repository,
                commit,
                checkout=client.root,
                config_folder=client.config_folder,
                hides=context.rules.hides,
            )
            return Baseline(commit, rules, self.cleanup.enter_context(closing(context.codebase(commit))))

        async def load_and_report() -> Baseline:
            baseline = await asyncio.to_thread(load)
            self._report_remarks(baseline.rules)
            self.cleanup.callback(self._report_remarks, baseline.rules)  # A folder's rules are read when needed.
            return baseline

        if commit not in self._baselines:
            self._baselines[commit] = asyncio.ensure_future(load_and_report())
        return await asyncio.shield(self._baselines[commit])

    def _report_remarks(self, rules: Rules) -> None:
        """Tell the user, once, of each rules file that the agents do not see in full."""
        for remark in rules.remarks:
            if remark not in self.context.account.notices:
                self.context.notice(remark)
