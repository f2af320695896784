"""The settings for MCP servers."""

from __future__ import annotations

from pydantic import Field

from agentd.settings.section import Section


class McpSettings(Section):
    start_seconds: float = Field(default=30, gt=0)
    """How long a server may take to start and list its tools."""
    call_seconds: float = Field(default=120, gt=0)
    """How long one call may take."""
