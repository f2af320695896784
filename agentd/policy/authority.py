"""The most that an agent may do. Each definition on the way down to a sub-agent can only narrow that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentd.definitions.agents import Definition
from agentd.policy.paths import Places
from agentd.policy.patterns import Rule, parse_rule
from agentd.policy.rules import PermissionRules, Ruling, withholds
from agentd.settings.hooks import TOOL_EVENTS, Hooks
from agentd.settings.schema import MODES, Mode, PermissionSettings, Settings
from agentd.settings.tool_traits import traits_of, writing_tool_names


@dataclass(frozen=True)
class Authority:
    permissions: PermissionSettings
    max_turns: int
    may_ask: bool
    """Whether the user may be asked about a call that nothing else decides."""
    tool_lists: tuple[tuple[Rule, ...], ...] = ()
    """The `tools` of each definition, from the main agent's down. A call must be within all of them."""
    servers: frozenset[str] | None = None
    """The MCP servers that the agent may use, or None for all."""
    definition_hooks: tuple[Hooks, ...] = ()
    """The hooks of those definitions, which may object and advise, but neither allow nor rewrite."""
    runs_hooks: bool = True

    @classmethod
    def of(cls, settings: Settings) -> Authority:
        permissions = settings.permissions
        may_ask = permissions.default_mode != "dontAsk"
        return cls(permissions, settings.budget.max_turns, may_ask, runs_hooks=not settings.disable_all_hooks)

    def narrowed(self, definition: Definition) -> Authority:
        """Return the authority of an agent of this type, when one with the present authority starts it."""
        deny = [*self.permissions.deny, *definition.disallowed_tools]
        tools, named = definition.tools, definition.mcp_servers
        servers = self.servers if named is None else frozenset(named)
        inherited = (
            {event: hooks[event] for event in TOOL_EVENTS if event in hooks} for hooks in self.definition_hooks
        )
        own = dict(definition.hooks) if self.runs_hooks else {}
        if stop := own.get("Stop"):  # A sub-agent fires SubagentStop where a main agent fires Stop.
            own["SubagentStop"] = [*own.get("SubagentStop", ()), *stop]
        return replace(
            self,
            permissions=self.permissions.model_copy(update={"deny": deny}),
            max_turns=min(self.max_turns, definition.max_turns or self.max_turns),
            tool_lists=self.tool_lists if tools is None else (*self.tool_lists, tuple(map(parse_rule, tools))),
            servers=servers if servers is None or self.servers is None else servers & self.servers,
            definition_hooks=tuple(filter(None, (*inherited, own))),
        ).at_most(definition.permission_mode)

    def at_most(self, mode: Mode | None) -> Authority:
        """Return this authority with a mode that is no looser than `mode`."""
        if mode is None:
            return self
        strictest = min(self.permissions.default_mode, mode, key=MODES.index)
        permissions = self.permissions.model_copy(update={"default_mode": strictest})
        # Plan mode is stricter than dontAsk and would replace it, so `may_ask` remembers dontAsk separately.
        return replace(self, permissions=permissions, may_ask=self.may_ask and mode != "dontAsk")

    def offers(self, tool: str) -> bool:
        return all(any(rule.names(tool) for rule in listed) for listed in self.tool_lists)

    def may_start(self, role: str) -> bool:
        """Return whether rules such as Agent(explore, plan) let the agent start this type."""
        denied = any(parse_rule(text).covers_agent(role) for text in self.permissions.deny)
        return not denied and all(any(rule.covers_agent(role) for rule in listed) for listed in self.tool_lists)

    @property
    def writes(self) -> bool:
        """Whether the agent has a tool that changes files, and a mode that lets it."""
        has_tool = any(
            self.offers(tool) and not withholds(self.permissions.deny, tool) for tool in writing_tool_names()
        )
        return has_tool and self.permissions.default_mode != "plan"

    def refusal_by_definition(self, places: Places, tool: str, input: Mapping[str, Any]) -> Ruling | None:
        """Refuse a call if a definition lists its tool only with patterns, such as Bash(git diff *), and none fits."""
        for listed in self.tool_lists:
            own = [rule for rule in listed if rule.names(tool)]
            if not own or tool == "Agent" or any(rule.spec is None for rule in own):
                continue
            texts = [rule.text for rule in own]
            if traits_of(tool).judged_field:
                # With these settings and no sandbox, nothing but one of the patterns can allow the call.
                only = PermissionSettings.model_validate({"defaultMode": "default", "allow": texts})
                ruling = PermissionRules(only, places, sandboxed=False).judge(tool, input)
                covered = (ruling.decision, ruling.layer) == ("allow", "rule")
            else:
                covered = any(rule.fits_input(input) for rule in own)
            if not covered:
                return Ruling("deny", "definition", ", ".join(texts), "This agent is limited to those calls.")
        return None
