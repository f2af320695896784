"""Offer the tools of an MCP server to an agent."""

from __future__ import annotations

import json
from contextlib import suppress

from agentd.agent.tool import AnyTool, Tool, ToolError, ToolInput
from agentd.mcp.listing import ServerListing, block_text, capped
from agentd.mcp.schemas import shape_of
from agentd.model.messages import Block


class ServerTool(Tool[ToolInput]):
    deferred = True

    def __init__(self, listing: ServerListing, name: str) -> None:
        self._listing, self._tool = listing, listing.tools[name]
        self._shape = shape_of(json.dumps(self._tool.input_schema, ensure_ascii=False))
        self.name, self.input_model = name, self._shape.input_model
        words = [listing.connection.server.name, self._tool.name, self._tool.title, *self._shape.schema["properties"]]
        self.search_hint = capped(" ".join(filter(None, words)), 300)

    def describe(self) -> str:
        said = capped(self._tool.description or self._tool.title or self._tool.name)
        return f"{said}\n\n{self._shape.note}".strip()

    def schema(self) -> Block:
        return self._shape.schema

    def concurrent(self, arguments: ToolInput) -> bool:
        """Let calls run side by side if the server says that they only read. The user's rules apply either way."""
        return bool(self._tool.annotations and self._tool.annotations.read_only_hint)

    async def run(self, arguments: ToolInput) -> str:
        result = await self._listing.ask(lambda client: client.call_tool(self._tool.name, arguments.model_extra))
        parts = [block_text(block) for block in result.content]
        if result.structured_content is not None and not _is_repeated(result.structured_content, parts):
            parts.append(json.dumps(result.structured_content, ensure_ascii=False))
        if result.is_error:
            raise ToolError("\n".join(parts) or "The tool failed, and did not say why.")
        return "\n".join(parts)


def _is_repeated(data: object, texts: list[str]) -> bool:
    """Return whether the text already holds the structured data. The Python SDK wraps a plain value in `result`."""
    values: list[object] = [*texts]
    for index, text in enumerate(texts):
        with suppress(ValueError, RecursionError):
            values[index] = json.loads(text)
    return data in values or any(data == {"result": value} for value in (*texts, *values, texts, values))


def tools_of(listing: ServerListing) -> list[AnyTool]:
    """Make a server's tools. Checking their schemas takes a while, so call this in a thread."""
    return [ServerTool(listing, name) for name in listing.tools]
