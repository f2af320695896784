"""List what one MCP server offers at the start of a job, and turn what it returns into text."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from agentd.agent.tool import ToolError
from agentd.model.messages import sendable
from agentd.secrets import mask
from agentd.settings.schema import McpSettings
from agentd.settings.tool_names import ShortenedName

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import BlobResourceContents, ContentBlock, Prompt, TextResourceContents, Tool

    from agentd.mcp.connection import ServerConnection

MAX_LISTED = 1000
MAX_PAGES = 200
MAX_TEXT_CHARS = 2048
_MAX_NAME = 64
_METHOD_NOT_FOUND = -32601

T = TypeVar("T")


@dataclass(frozen=True)
class ServerListing:
    connection: ServerConnection
    call_seconds: float
    tools: Mapping[str, Tool]
    prompts: Mapping[str, Prompt]
    """Tools and prompts are keyed by the names that they have in agentd."""
    has_resources: bool
    instructions: str

    async def ask(self, request: Callable[[Client], Awaitable[T]], *, retry: bool = False) -> T:
        return await self.connection.ask(request, self.call_seconds, retry=retry)


async def read_listing(
    connection: ServerConnection, settings: McpSettings, notice: Callable[[str], None]
) -> ServerListing:
    """List what a server offers. Raise ToolError if it does not start or list its tools; prompts are optional."""
    server = connection.server.name

    async def list_tools(client: Client) -> tuple[Client, tuple[list[Any], bool]]:
        return client, await listed(client.list_tools, "tools") if client.server_capabilities.tools else ([], True)

    async def list_prompts(client: Client) -> tuple[list[Any], bool]:
        return await listed(client.list_prompts, "prompts") if client.server_capabilities.prompts else ([], True)

    client, (tools, all_tools) = await connection.ask(list_tools, settings.start_seconds, retry=True)
    has_resources, instructions = client.server_capabilities.resources is not None, capped(client.instructions)
    try:
        prompts, all_prompts = await connection.ask(list_prompts, settings.start_seconds)
    except ToolError as error:
        prompts, all_prompts = [], True
        notice(f"A server's prompts are left out. {error}")
    if not (all_tools and all_prompts):
        notice(f'The MCP server "{server}" lists too many tools or prompts; the rest are left out.')
    return ServerListing(
        connection=connection,
        call_seconds=settings.call_seconds,
        tools=_by_name(server, tools),
        prompts=_by_name(server, prompts),
        has_resources=has_resources,
        instructions=instructions,
    )


async def listed(list_page: Callable[..., Awaitable[Any]], field: str) -> tuple[list[Any], bool]:
    """Return the items of every page, within limits, and whether that is all of them.

    An empty cursor is a cursor like any other. Some servers send one on their last page, and then begin again or fail.
    """
    items: dict[str, Any] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            page = await list_page(cursor=cursor)
        except Exception as error:
            # Many servers announce a capability whose list method they lack.
            if cursor == "" or getattr(error, "code", None) == _METHOD_NOT_FOUND:
                return list(items.values()), True
            raise
        count_before, cursor = len(items), page.next_cursor
        items |= {repr(item): item for item in getattr(page, field)}
        if len(items) > MAX_LISTED:
            break
        if cursor is None or (cursor == "" and len(items) == count_before):
            return list(items.values()), True
    return list(items.values())[:MAX_LISTED], False


def capped(text: str | None, limit: int = MAX_TEXT_CHARS) -> str:
    """Make a server's text fit to send to the model: masked, and at most `limit` characters long."""
    text = sendable(mask(text or "")).strip()
    return text if len(text) <= limit else f"{text[:limit]} [cut]"


def block_text(block: ContentBlock) -> str:
    """Binary content is replaced by its type and size."""
    if block.type == "text":
        return block.text
    if block.type == "resource":
        return f"[resource {block.resource.uri}]\n{resource_text(block.resource)}"
    if block.type == "resource_link":
        return f"[a link to the resource {block.uri}: {block.description or block.name}]"
    return _described(block.mime_type, block.data)


def resource_text(contents: TextResourceContents | BlobResourceContents) -> str:
    return contents.text if hasattr(contents, "text") else _described(contents.mime_type, contents.blob)


def _described(kind: str | None, base64: str) -> str:
    return f"[{kind or 'binary data'}, {len(base64.rstrip('=')) * 3 // 4:,} bytes, not shown]"


def _by_name(server: str, items: Iterable[Any]) -> dict[str, Any]:
    """Key the items by names that the API accepts. A name that had to be changed never displaces a valid one."""
    own = {f"mcp__{server}__{item.name}": item for item in items}
    named = {}
    for written in sorted(own):
        name = in_full = re.sub(r"[^A-Za-z0-9_-]", "_", written)
        is_taken = name != written and (name in own or name in named)
        if len(name) > _MAX_NAME or is_taken:
            name = f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(sendable(written).encode()).hexdigest()[:8]}"
        if name != written:
            name = ShortenedName(name, (written,) if is_taken else (written, in_full))
        named[name] = own[written]
    return named
