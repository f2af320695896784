"""A request as the model reads it: one run of blocks, each with a hash of all that leads up to it."""

import hashlib
import json
from dataclasses import dataclass

from tests.support.model.request import blocks_of

BYTES_PER_TOKEN = 4
THINKING = ("thinking", "redacted_thinking")
_canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Part:
    """One tool or block. The totals and hashes run from the start of the prompt through this part."""

    path: str = ""
    kind: str | None = None
    block: dict | None = None
    marks: tuple[dict, ...] = ()
    tokens: int = 0
    exact: str = ""
    without_thinking: str = ""

    def then(self, role, block, path="", loads=()):
        """The part that follows this one. `loads` are the deferred tools that the block brings in."""
        kind = block.get("type")
        bare, marks = _unmarked(block)
        if kind == "tool_result":
            inner = [_unmarked(part) for part in blocks_of(block.get("content"))]
            bare["content"] = [*(part for part, _ in inner), *loads]
            marks = (*(mark for _, found in inner for mark in found), *marks)
        data = _canonical(bare).encode(errors="surrogatepass")
        own = role + hashlib.sha256(data).hexdigest()
        tokens = self.tokens + len(data) // BYTES_PER_TOKEN
        visible = self.without_thinking if kind in THINKING else digest(self.without_thinking, own)
        return Part(path, kind, block, marks, tokens, digest(self.exact, own), visible)


def digest(*texts):
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:16]


def flatten(body):
    """Tools, then system, then messages. A deferred tool counts only where a result refers to it."""
    parts, deferred = [Part()], {}
    for index, tool in enumerate(body.get("tools", [])):
        if tool.get("defer_loading"):
            deferred[tool["name"]] = tool
        else:
            parts.append(parts[-1].then("tool", tool, f"tools.{index}"))
    for index, block in enumerate(blocks_of(body.get("system") or None)):
        parts.append(parts[-1].then("system", block, f"system.{index}"))
    for index, message in enumerate(body["messages"]):
        for position, block in enumerate(blocks_of(message.get("content"))):
            loads = [deferred[name] for name in _referred_to(block) if name in deferred]
            parts.append(parts[-1].then(message["role"], block, f"messages.{index}.content.{position}", loads))
    return parts[1:]


def _unmarked(block):
    bare = dict(block)
    mark = bare.pop("cache_control", None)
    return bare, (mark,) if mark else ()


def _referred_to(block):
    inner = blocks_of(block.get("content")) if block["type"] == "tool_result" else []
    return [block["tool_name"] for block in inner if block["type"] == "tool_reference"]
