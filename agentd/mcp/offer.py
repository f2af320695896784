"""What one MCP server offers, as listed at the start of a job."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from agentd.model.messages import sendable
from agentd.secrets import mask
from agentd.settings.tool_names import ShortenedName

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Prompt, Tool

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
    """Both by the names that they have here."""
    has_resources: bool
    instructions: str
    whole: bool
    """False if a list was cut off."""

    async def ask(self, request: Callable[[Client], Awaitable[T]], *, retry: bool = False) -> T:
        return await self.connection.ask(request, self.call_seconds, retry=retry)


async def read_offer(connection: ServerConnection, call_seconds: float, client: Client) -> ServerListing:
    server, has = connection.server.name, client.server_capabilities
    tools, all_tools = await listed(client.list_tools, "tools") if has.tools else ([], True)
    prompts, all_prompts = await listed(client.list_prompts, "prompts") if has.prompts else ([], True)
    return ServerListing(
        connection,
        call_seconds,
        _by_name(server, tools),
        _by_name(server, prompts),
        has.resources is not None,
        capped(client.instructions),
        all_tools and all_prompts,
    )


async def listed(list_page: Callable[..., Awaitable[Any]], field: str) -> tuple[list[Any], bool]:
    """The items of every page, within limits, and whether that is all of them."""
    items: list[Any] = []
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            page = await list_page(cursor=cursor)
        except Exception as error:
            if getattr(error, "code", None) != _METHOD_NOT_FOUND:  # Many announce more than they have.
                raise
            return items, True
        items += getattr(page, field)
        if not (cursor := page.next_cursor) or len(items) > MAX_LISTED:
            break
    return items[:MAX_LISTED], not cursor and len(items) <= MAX_LISTED


def capped(text: str | None, limit: int = MAX_TEXT_CHARS) -> str:
    text = sendable(mask(text or "")).strip()
    return text if len(text) <= limit else f"{text[:limit]} [cut]"


def _by_name(server: str, items: Iterable[Any]) -> dict[str, Any]:
    """Names that the API takes. One that is valid as it is never goes to another item, which its rules would fit."""
    own = {f"mcp__{server}__{item.name}": item for item in items}
    named = {}
    for written in sorted(own):
        name = in_full = re.sub(r"[^A-Za-z0-9_-]", "_", written)
        is_taken = name != written and (name in own or name in named)
        if len(name) > _MAX_NAME or is_taken:
            name = f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(sendable(written).encode()).hexdigest()[:8]}"
        if name != written:
            name = ShortenedName(name)
            name.full_names = (written,) if is_taken else (written, in_full)
        named[name] = own[written]
    return named
