"""The settings for the context firewall."""

from __future__ import annotations

from typing import Literal

from agentd.settings.section import Count, Section

Enforcement = Literal["gate", "warn", "off"]


class OrchestrationSettings(Section):
    enforcement: Enforcement | None = None
    """What becomes of a sub-agent's reply that is too long. Unset, it is `gate` in orchestrated runs, else `off`."""
    handoff_summary_token_budget: Count = 300
    """The length of reply that sub-agents are asked for. Three times as much is too long."""
