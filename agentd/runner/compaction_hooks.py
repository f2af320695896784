"""What an agent must still know after a summary, and the hooks around one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from agentd.agent.prompting import with_rules
from agentd.agent.tool import ToolError
from agentd.policy.guarded import from_hooks
from agentd.tools.workspace import relative

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession


class CompactionHooks:
    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self.rules: dict[str, str] = {}
        """The rules files that came with files that it read."""
        self.reminders: list[Callable[[], str]] = [session.subagents.overview]

    async def new_rules(self, paths: Sequence[str]) -> str | None:
        new: dict[str, str] = {}
        for path in paths:
            with suppress(ToolError):  # Such as a stored tool result, which is in no worktree.
                found = self._session.rules.for_path(relative(await self._session.draft.ready(), path))
                new |= {name: text for name, text in found.items() if name not in self.rules}
        self.rules |= new
        return _introduced(new) if new else None

    async def before_summary(self, trigger: str, focus: str) -> str | None:
        result = await self._session.permissions.tell_hooks(
            "PreCompact", {"trigger": trigger, "custom_instructions": focus}
        )
        return result.reason if result.decision == "deny" else None

    async def after_summary(self, trigger: str, summary: str) -> Sequence[str]:
        permissions = self._session.permissions
        after = await permissions.tell_hooks("PostCompact", {"trigger": trigger, "compact_summary": summary})
        started = await permissions.tell_hooks("SessionStart", {"source": "compact"})
        known = [_introduced(self.rules) if self.rules else "", *(remind() for remind in self.reminders)]
        return [*filter(None, known), *from_hooks([*after.context, *started.context])]

    async def reread(self, path: str) -> str | None:
        return await self._session.toolbox.reread(path)


def _introduced(rules: Mapping[str, str]) -> str:
    return with_rules("", "These rules of the project apply to files that you have opened:", rules).strip()
