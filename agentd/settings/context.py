"""The settings that say when a conversation is cleared out and summarised."""

from __future__ import annotations

from agentd.settings.section import Section


class ContextSettings(Section):
    idle_summary: bool = True
    """Summarise a large idle chat just before its prompt cache expires."""
