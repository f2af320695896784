"""What an agent may do. A definition can only take away from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentd.definitions.agents import Definition
from agentd.policy.paths import Places
from agentd.policy.patterns import Rule, parse_rule
from agentd.policy.rules import PermissionRules, Ruling, withholds
from agentd.settings.hooks import HookEvent, HookGroup
from agentd.settings.schema import MODES, Mode, PermissionSettings, Settings
from agentd.settings.tool_traits import traits_of, writing_tool_names

Hooks = Mapping[HookEvent, Sequence[HookGroup]]

_ABOUT_CALLS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")


@dataclass(frozen=True)
class Authority:
    permissions: PermissionSettings
    max_turns: int
    may_ask: bool
    limits: tuple[tuple[Rule, ...], ...] = ()
    """These are the `tools` of each definition from the main agent's down. A call must be within all of them."""
    servers: frozenset[str] | None = None
    """The agent may use these MCP servers, or all if this is None."""
    guards: tuple[Hooks, ...] = ()
    """These are the definitions' hooks, which may object and advise, but neither allow nor rewrite."""
    runs_hooks: bool = True

    @classmethod
    def of(cls, settings: Settings) -> Authority:
        permissions = settings.permissions
        may_ask = permissions.default_mode != "dontAsk"
        return cls(permissions, settings.budget.max_turns, may_ask, runs_hooks=not settings.disable_all_hooks)

    def narrowed(self, definition: Definition) -> Authority:
        deny = [*self.permissions.deny, *definition.disallowed_tools]
        tools, named = definition.tools, definition.mcp_servers
        servers = self.servers if named is None else frozenset(named)
        inherited = ({event: hooks[event] for event in hooks if event in _ABOUT_CALLS} for hooks in self.guards)
        own = dict(definition.hooks) if self.runs_hooks else {}
        if stop := own.get("Stop"):  # That is how a sub-agent's stop is called.
            own["SubagentStop"] = [*own.get("SubagentStop", ()), *stop]
        return replace(
            self,
            permissions=self.permissions.model_copy(update={"deny": deny}),
            max_turns=min(self.max_turns, definition.max_turns or self.max_turns),
            limits=self.limits if tools is None else (*self.limits, tuple(map(parse_rule, tools))),
            servers=servers if servers is None or self.servers is None else servers & self.servers,
            guards=tuple(filter(None, (*inherited, own))),
        ).at_most(definition.permission_mode)

    def at_most(self, mode: Mode | None) -> Authority:
        if mode is None:
            return self
        strictest = min(self.permissions.default_mode, mode, key=MODES.index)
        permissions = self.permissions.model_copy(update={"default_mode": strictest})
        # Plan mode is the stricter of the two, but it does ask.
        return replace(self, permissions=permissions, may_ask=self.may_ask and mode != "dontAsk")

    def offers(self, tool: str) -> bool:
        return all(any(rule.names(tool) for rule in level) for level in self.limits)

    def may_start(self, role: str) -> bool:
        """Return whether rules such as Agent(explore, plan) let the agent start this type."""

        def covers(rule: Rule) -> bool:
            return rule.spec is None or role.casefold() in (name.strip().casefold() for name in rule.spec.split(","))

        denied = any(rule.names("Agent") and covers(rule) for rule in map(parse_rule, self.permissions.deny))
        return not denied and all(any(rule.names("Agent") and covers(rule) for rule in level) for level in self.limits)

    @property
    def writes(self) -> bool:
        able = any(self.offers(tool) and not withholds(self.permissions.deny, tool) for tool in writing_tool_names())
        return able and self.permissions.default_mode != "plan"

    def rules(self, places: Places, *, sandboxed: bool, more_allowed: Sequence[str] = ()) -> PermissionRules:
        permissions = self.permissions
        if more_allowed:
            permissions = permissions.model_copy(update={"allow": [*permissions.allow, *more_allowed]})
        return PermissionRules(permissions, places, sandboxed=sandboxed)

    def overstep(self, places: Places, tool: str, input: Mapping[str, Any]) -> Ruling | None:
        """Refuse a call that a definition's rules for its tool, such as Bash(git diff *), do not cover."""
        for level in self.limits:
            own = [rule for rule in level if rule.names(tool)]
            if not own or tool == "Agent" or any(rule.spec is None for rule in own):
                continue
            texts = [rule.text for rule in own]
            if traits_of(tool).judged_field:
                # Without a sandbox and in the plainest mode, only an allow rule can allow a change or a command.
                only = PermissionSettings.model_validate({"defaultMode": "default", "allow": texts})
                ruling = PermissionRules(only, places, sandboxed=False).judge(tool, input, read_only=False)
                covered = (ruling.decision, ruling.layer) == ("allow", "rule")
            else:
                covered = any(rule.fits_input(input) for rule in own)
            if not covered:
                return Ruling("deny", "definition", ", ".join(texts), "This agent is limited to those calls.")
        return None
