"""What an agent must still know after its conversation is summarised, and the user's hooks around a summary."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from agentd.agent.prompting import with_rules
from agentd.policy.hooks.replies import from_hooks
from agentd.runner.chain import PermissionChain


@dataclass(frozen=True)
class CompactionHooks:
    permissions: PermissionChain
    opened_rules: Mapping[str, str]
    """The rules files that apply to files which the agent has opened. The agent's session adds to them."""
    reminders: Callable[[], Sequence[str]]
    """This returns the states to repeat after a summary, such as which sub-agents are still running."""
    reread: Callable[[str], Awaitable[str | None]]

    async def before_summary(self, trigger: str, focus: str) -> str | None:
        result = await self.permissions.tell_hooks("PreCompact", {"trigger": trigger, "custom_instructions": focus})
        return result.reason if result.decision == "deny" else None

    async def after_summary(self, trigger: str, summary: str) -> Sequence[str]:
        after = await self.permissions.tell_hooks("PostCompact", {"trigger": trigger, "compact_summary": summary})
        started = await self.permissions.tell_hooks("SessionStart", {"source": "compact"})
        rules = rules_message(self.opened_rules) if self.opened_rules else ""
        known = [rules, *self.reminders()]
        return [*filter(None, known), *from_hooks([*after.context, *started.context])]


def rules_message(rules: Mapping[str, str]) -> str:
    return with_rules("", "These rules of the project apply to files that you have opened:", rules).strip()
