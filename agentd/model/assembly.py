"""Put a reply together from its stream.

The SDK's own accumulator turns truncated tool JSON into a plausible object and takes an early end of the
stream for a finished reply. Here both are seen for what they are.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from agentd.model.messages import Block, ModelError, Reply, ToolCall
from agentd.protocol import Text, Usage

_TOKEN_FIELDS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}
_CHARS_PER_TOKEN = 4


class Assembly:
    def __init__(self) -> None:
        self._blocks: dict[int, Block] = {}
        self._json: dict[int, list[str]] = {}
        self._tokens = Usage(requests=1)
        self._stop: Block = {}
        self._line = ""
        self._chars = 0
        self._cleared = 0

    @property
    def is_thinking(self) -> bool:
        """Whether the latest block is thinking, during which the server may send nothing for a long time."""
        return bool(self._blocks) and self._blocks[max(self._blocks)]["type"].endswith("thinking")

    def add(self, event: Block) -> Iterator[Text | Usage]:
        match event["type"]:
            case "message_start":
                yield self._count(event["message"].get("usage"))
            case "message_delta":
                self._stop = event["delta"]
                edits = (event.get("context_management") or {}).get("applied_edits") or ()
                self._cleared += sum(edit.get("cleared_input_tokens") or 0 for edit in edits)
                yield self._count(event.get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                yield self._estimate(event["delta"])
                yield from self._extend(event["index"], event["delta"])
            case "content_block_stop" if self._line:
                yield Text(type=self._blocks[event["index"]]["type"], text=self._line)
                self._line = ""

    def reply(self) -> Reply:
        if self._stop.get("stop_reason") in (None, "server_timeout"):
            raise ModelError("connection", "the reply was cut off")
        calls = []
        for index, block in self._blocks.items():
            if "input" in block or block["type"] == "tool_use":
                sent = "".join(self._json.get(index, ()))
                arguments = _json_object(sent) if sent else block.get("input", {})
                block["input"] = arguments or {}
                if block["type"] == "tool_use":
                    calls.append(ToolCall(block["id"], block["name"], arguments))
        # The API sends empty text blocks, but refuses to take them back.
        content = [block for block in self._blocks.values() if block["type"] != "text" or block["text"].strip()]
        details = self._stop.get("stop_details") or {}
        detail = details.get("explanation") or details.get("category") or ""
        prompt = self._tokens.input_tokens + self._tokens.cache_read_tokens + self._tokens.cache_write_tokens
        return Reply(content, calls, self._stop["stop_reason"], detail, prompt, self._cleared)

    def _count(self, usage: Block | None) -> Usage:
        counts = {ours: count for theirs, ours in _TOKEN_FIELDS.items() if (count := (usage or {}).get(theirs))}
        self._tokens = self._tokens.model_copy(update=counts)
        return self._tokens

    def _estimate(self, delta: Block) -> Usage:
        """Estimate the output so far. The server counts it only at the end, which a cut stream never reaches."""
        self._chars += len(delta.get("text") or delta.get("thinking") or delta.get("partial_json") or "")
        return self._count({"output_tokens": self._chars // _CHARS_PER_TOKEN})

    def _extend(self, index: int, delta: Block) -> Iterator[Text]:
        block = self._blocks[index]
        match delta["type"]:
            case "text_delta" | "thinking_delta":
                kind = delta["type"].removesuffix("_delta")
                block[kind] += delta[kind]
                # Whole lines go out, so that no secret is split between two events and missed by the mask.
                lines, newline, self._line = (self._line + delta[kind]).rpartition("\n")
                if newline:
                    yield Text(type=kind, text=lines + newline)
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "input_json_delta":
                self._json.setdefault(index, []).append(delta["partial_json"])
            case "compaction_delta":
                block.update({name: value for name, value in delta.items() if name != "type"})
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # It must be fit to send back.
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
