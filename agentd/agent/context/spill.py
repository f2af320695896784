"""Save a long tool result to a file. The model gets its start and its end, and can read or search the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from agentd.agent.context.folder import ConversationFolder
from agentd.agent.context.limits import RESULT_BYTES
from agentd.agent.state import Conversation
from agentd.agent.token_count import BYTES_PER_TOKEN, size
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.git.run import NO_CONFIG, Git, GitError
from agentd.model.messages import sendable
from agentd.secrets import mask

READ_RESULT = "ReadResult"

_PREVIEW_BYTES = 2000
_NOTE_BYTES = 400
_ROW_CHARS = 500
_SEARCH_SECONDS = 30


class Spills:
    """The long results of one agent, which are "spilled" to files."""

    def __init__(self, folder: ConversationFolder, reader: str = "Read") -> None:
        """`reader` names the tool with which the agent opens a saved result."""
        self.folder, self._reader = folder, reader
        self.limit = RESULT_BYTES
        """A result of more bytes than this is saved to a file. A small window lowers the limit."""

    async def fitted(self, text: str) -> str:
        """Return the masked text, or only its two ends and the path of a copy if it is too long."""
        if len(text) <= self.limit:  # Masking so little takes less time than passing it to a thread.
            return self._fitted(text)
        return await asyncio.to_thread(self._fitted, text)

    def squeeze(self, conversation: Conversation, room: int) -> list[str]:
        """Spill the largest fresh results until together they fit in `room`, and return their calls' ids."""
        results = sorted(
            ((size(result), result) for result in conversation.fresh_results()), key=lambda sized: -sized[0]
        )
        excess = sum(tokens for tokens, _ in results) - room
        share = max(room, 0) * BYTES_PER_TOKEN // max(len(results), 1)
        spilled = []
        for before, result in results:
            if excess > 0 and isinstance(text := result["content"], str) and len(text) > _NOTE_BYTES:
                preview = self._spill(text, min(share, len(text) // 2))
                conversation.amend(result["tool_use_id"], preview)
                excess -= before - size({**result, "content": preview})
                spilled.append(result["tool_use_id"])
        return spilled

    def read(self, file: Path, given: dict[str, Any]) -> str:
        rows = [row for line in lines_of(file) for row in folded(line)]
        first = max(given.get("offset", 1), 1)
        if first > len(rows):
            raise ToolError(f"{file} has only {len(rows)} lines.")
        asked = enumerate(rows[first - 1 : first - 1 + given.get("limit", len(rows))], first)
        page = within((f"{number:>5}\t{row}" for number, row in asked), self.limit)
        following = first + len(page)
        return "\n".join([*page, *([go_on(following)] if following <= len(rows) else [])])

    def search(self, file: Path, given: dict[str, Any]) -> str:
        """Search a saved result. git does the matching, since it can be stopped where a pattern would run for ever."""
        lines, matches = lines_of(file), _grep(file, given["pattern"], given.get("ignore_case", False))
        rows: list[str] = []
        hits = set()
        for number, line in enumerate(lines, 1):
            if number in matches:
                hits.add(len(rows) + len(line.encode()[: matches[number] - 1].decode(errors="ignore")) // _ROW_CHARS)
            rows += folded(line)
        around = range(-given.get("context", 0), given.get("context", 0) + 1)
        shown = sorted({hit + step for hit in hits for step in around if 0 <= hit + step < len(rows)})
        page = within((f"{index + 1}{':' if index in hits else '-'}{rows[index]}" for index in shown), self.limit)
        more = [f"[{len(shown) - len(page):,} more not shown. Narrow the search.]"] if len(shown) > len(page) else []
        return "\n".join([*page, *more]) or "No matches."

    def _fitted(self, text: str) -> str:
        text = sendable(mask(text))
        return text if len(text.encode()) <= self.limit else self._spill(text, self.limit // 2)

    def _spill(self, text: str, room: int) -> str:
        data = text.encode()
        try:
            rest = f"{self._reader} shows all of it: {self.folder.save_result(text)}"
        except OSError as error:
            rest = f"The rest could not be saved: {error.strerror}."
        half = max(min(room - _NOTE_BYTES, _PREVIEW_BYTES), 0) // 2
        head, tail = (end.decode(errors="ignore") for end in (data[:half], data[len(data) - half :]))
        return f"{head}\n[This result is {len(data):,} bytes long, and is cut here. {rest} ]\n{tail}".strip()


class ReadResultInput(ToolInput):
    file_path: str
    offset: int = Field(default=1, ge=0, description="The first line to read, counted from 1.")


class ReadResult(Tool[ReadResultInput]):
    """The tool with which an agent that has no Read opens a saved result."""

    name = READ_RESULT
    description = "Read a long tool result that was saved to a file. It opens no other file."
    input_model = ReadResultInput

    def __init__(self, spills: Spills, *, deferred: bool) -> None:
        self._spills, self.deferred = spills, deferred

    async def run(self, arguments: ReadResultInput) -> str:
        if not (file := self._spills.folder.saved(arguments.file_path)):
            raise ToolError(f"{arguments.file_path} is not a saved result.")
        return await asyncio.to_thread(self._spills.read, file, dict(arguments))


def go_on(line: int) -> str:
    return f"[More follows. Go on with offset {line}.]"


def within(rows: Iterable[str], limit: int) -> list[str]:
    """Return as many rows as fit in `limit` bytes together with a note, and at least one."""
    taken: list[str] = []
    room = limit - 100
    for row in rows:
        if (room := room - len(row.encode(errors="replace")) - 1) < 0 and taken:
            break
        taken.append(row)
    return taken


def lines_of(file: Path) -> list[str]:
    try:
        return file.read_bytes().decode(errors="replace").removesuffix("\n").split("\n")
    except OSError as error:
        raise ToolError(f"{file} is no longer kept. Make the call again.") from error


def folded(line: str) -> Iterator[str]:
    """Split a long line into rows, so that all of it can be reached."""
    return (line[start : start + _ROW_CHARS] for start in range(0, len(line) or 1, _ROW_CHARS))


def _grep(file: Path, pattern: str, ignore_case: bool) -> dict[int, int]:
    """Return the byte at which each matching line's first match begins, by line number. Both count from 1."""
    if "\0" in pattern:
        raise ToolError("A pattern cannot hold a NUL character.")
    flags = ["--no-index", "-ahn", "--column", *(["-i"] if ignore_case else [])]
    try:
        found = Git(file.parent, env=NO_CONFIG).grep(pattern, file.name, *flags, timeout=_SEARCH_SECONDS)
    except GitError as error:
        raise ToolError(error.message) from error
    places = (row.split(b":", 2) for row in found.split(b"\n") if row)
    return {int(line): int(column) for line, column, _ in places}
