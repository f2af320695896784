"""The tools that list and read the resources of MCP servers."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import Field

from agentd.agent.tool import InputT, Tool, ToolError, ToolInput
from agentd.mcp.listing import ServerListing, capped, listed, resource_text
from agentd.terminal import one_line

if TYPE_CHECKING:
    from mcp import Client


class ListInput(ToolInput):
    server: str | None = Field(default=None, description="Leave it out for every server.")


class ReadResourceInput(ToolInput):
    server: str
    uri: str


class _ResourceTool(Tool[InputT]):
    deferred = True
    search_hint = "mcp server resources templates documents data uri"

    def __init__(self, listings: Mapping[str, ServerListing]) -> None:
        self._listings = listings

    def concurrent(self, arguments: InputT) -> bool:
        return True

    def _listing(self, server: str) -> ServerListing:
        if server not in self._listings:
            raise ToolError(f'"{server}" is not among the servers with resources: {", ".join(self._listings)}.')
        return self._listings[server]


class ListMcpResources(_ResourceTool[ListInput]):
    name = "ListMcpResources"
    description = "List the resources that MCP servers offer, and the templates from which more URIs can be made."
    input_model = ListInput

    async def run(self, arguments: ListInput) -> str:
        async def section(server: str) -> str:
            try:
                rows = await self._listing(server).ask(_rows, retry=True)
            except ToolError as error:
                if arguments.server:
                    raise
                rows = [str(error)]
            return "\n".join([f"Server {server}:", *(rows or ["(none)"])])

        return "\n\n".join(
            await asyncio.gather(*map(section, [arguments.server] if arguments.server else self._listings))
        )


class ReadMcpResource(_ResourceTool[ReadResourceInput]):
    name = "ReadMcpResource"
    description = "Read a resource of an MCP server by its URI, which ListMcpResources or one of its templates gives."
    input_model = ReadResourceInput

    async def run(self, arguments: ReadResourceInput) -> str:
        result = await self._listing(arguments.server).ask(lambda client: client.read_resource(arguments.uri))
        several = len(result.contents) > 1
        return "\n\n".join(
            f"[resource {contents.uri}]\n" * several + resource_text(contents) for contents in result.contents
        )


async def _rows(client: Client) -> list[str]:
    resources, all_resources = await listed(client.list_resources, "resources")
    templates, all_templates = await listed(client.list_resource_templates, "resource_templates")
    found = [(resource.uri, resource) for resource in resources]
    found += [(f"{template.uri_template} (template)", template) for template in templates]
    rows = [one_line(f"- {uri}: {capped(item.description or item.name, 200)}") for uri, item in found]
    return rows if all_resources and all_templates else [*rows, "[the server lists more than this]"]
