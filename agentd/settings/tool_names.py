"""The names of agentd's tools, and the other ways in which people write them."""

from __future__ import annotations

import re

from agentd.settings.tool_traits import BUILT_IN_TOOLS

MCP_PREFIX = "mcp__"

# Task is Claude Code's older name for Agent.
_BY_LOWER_CASE = {name.lower(): name for name in BUILT_IN_TOOLS} | {"task": "Agent"}


class ShortenedName(str):
    """The name of an MCP tool that had to be changed to suit the API. Rules and matchers also fit its `full_names`."""

    full_names: tuple[str, ...]

    def __new__(cls, name: str, full_names: tuple[str, ...] = ()) -> ShortenedName:
        shortened = super().__new__(cls, name)
        shortened.full_names = full_names
        return shortened


def names_of(tool: str) -> tuple[str, ...]:
    """Return every name by which a rule or a matcher may mean this tool."""
    return (tool, *tool.full_names) if isinstance(tool, ShortenedName) else (tool,)


def usual_spelling(tool: str) -> str:
    """Return the name that agentd has for the tool, or the pattern of tools, that the user wrote."""
    if not tool.lower().startswith(MCP_PREFIX):
        return _BY_LOWER_CASE.get(tool.lower(), tool)
    server, separator, rest = tool[len(MCP_PREFIX) :].partition("__")
    return MCP_PREFIX + (server_name(server) if server and "*" not in server else server) + separator + rest


def server_name(written: str) -> str:
    """Return a server's name without `__` or a final `_`, with which its tools would fit another server's rules."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", written)[:40].strip("_") or "server"
