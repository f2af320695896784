"""The settings for teams."""

from __future__ import annotations

from pydantic import Field

from agentd.settings.section import Count, Section


class TeamSettings(Section):
    max_members: Count = 64
    """How many teammates may be working or idle at once."""
    shutdown_seconds: float = Field(default=30, ge=0)
    """How long a teammate has to answer a request to shut down, before it is stopped."""
