"""Turn what a server returns into text. Binary content is replaced by its type and size."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp.types import BlobResourceContents, ContentBlock, TextResourceContents


def block_text(block: ContentBlock) -> str:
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
