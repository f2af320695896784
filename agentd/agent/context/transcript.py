"""Save messages before they are cleared or summarised, and let the agent search them."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.spill import Spills, folded, lines_of, within
from agentd.agent.state import Conversation
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.model.messages import Message
from agentd.secrets import mask

SEARCH_TRANSCRIPT = "SearchTranscript"

_MAX_MATCHES = 30
_AROUND_CHARS = 200


def archive(conversation: Conversation, folder: ConversationFolder) -> None:
    """Save all but the last message, which may still grow. Raises OSError."""
    lasting = conversation.lasting
    if messages := conversation.messages[lasting.archived : -1]:
        lasting.archive.append(folder.save_transcript(_rendered(messages)).name)
        lasting.archived += len(messages)


class SearchTranscriptInput(ToolInput):
    query: str = Field(pattern=r"\S", description="Words that must all be in one line, in any order and case.")


class SearchTranscript(Tool[SearchTranscriptInput]):
    name = SEARCH_TRANSCRIPT
    description = "Search the full transcript of this conversation, including what was cleared or summarised."
    input_model = SearchTranscriptInput
    deferred = True
    search_hint = "history earlier conversation recall forgotten summary compacted"

    def __init__(self, spills: Spills, conversation: Callable[[], Conversation | None]) -> None:
        self._spills = spills
        self._conversation = conversation

    async def run(self, arguments: SearchTranscriptInput) -> str:
        conversation = self._conversation()
        assert conversation, "a call follows a request"
        messages, lasting = conversation.messages, conversation.lasting
        this_call = max(number for number, message in enumerate(messages) if message["role"] == "assistant")
        recent = messages[lasting.archived : this_call]
        return await asyncio.to_thread(self._search, list(lasting.archive), recent, arguments.query.lower().split())

    def _search(self, names: Sequence[str], recent: Sequence[Message], words: Sequence[str]) -> str:
        folder = self._spills.folder
        files = [*(folder.texts / name for name in names), folder.save_result(_rendered(recent))]
        rows: list[str] = []
        count = 0
        for file in files:  # The list grows by the long results that a file mentions.
            with suppress(ToolError):
                lines = lines_of(file)
                files += [path for path in dict.fromkeys(folder.mentioned("\n".join(lines))) if path not in files]
                matches = list(_matches(file, lines, words))
                rows += matches[: _MAX_MATCHES - len(rows)]
                count += len(matches)
        page = within(rows, self._spills.limit)
        more = [f"[{count - len(page):,} more not shown. Add words.]"] if count > len(page) else []
        return "\n".join([*page, *more]) or "No matches."


def _matches(file: Path, lines: Sequence[str], words: Sequence[str]) -> Iterator[str]:
    row = 1
    for line in lines:
        lowered = line.lower()
        if all(word in lowered for word in words):
            start = max(lowered.index(words[0]) - _AROUND_CHARS, 0)
            yield f"{file}:{row + len(list(folded(line[:start]))) - 1}: {line[start : start + 2 * _AROUND_CHARS]}"
        row += len(list(folded(line)))


def _rendered(messages: Sequence[Message]) -> str:
    parts = []
    for message in messages:
        for block in message["content"]:
            match block:
                case {"type": "text", "text": text}:
                    parts.append(f"[{message['role']}] {text}")
                case {"type": "tool_use", "name": name, "input": given}:
                    parts.append(f"[call] {name} {json.dumps(given, ensure_ascii=False)}")
                case {"type": "tool_result", "content": str(text)}:
                    parts.append(f"[result] {text}")
    return mask("\n\n".join(parts))
