"""The Read tool."""

from __future__ import annotations

import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path

from pydantic import Field

from agentd.agent.tool import ToolError, ToolInput, current_call
from agentd.codebase.source import Source, is_binary
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.pool import Worktree
from agentd.tools.document import Document
from agentd.tools.workspace import ReadingTool, Sight, confine, relative

MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_SINGLE_LINE_CHARS = 16_000
MAX_CHARS = 60_000
CLIPPED_LINE = re.compile(rf"^.{{{MAX_LINE_CHARS // 2},}} \[[\d,]+ more characters\]", re.MULTILINE)
"""This matches a long line as `clipped` shows it, even if the model has changed it a little."""


def contents(worktree: Worktree, path: str, hides: Callable[[str], bool] = lambda path: True) -> bytes:
    """Read a file, or raise ToolError. If it is missing, the error suggests a similar name that is not hidden."""
    file = confine(worktree, path)
    try:
        if file.is_dir():
            raise ToolError(f"{path} is a folder. Use Glob to list it.")
        if not file.is_file():
            if relative(worktree, path) in worktree.unfetched:
                raise ToolError(f"{path} is outside the user's sparse checkout, so it cannot be read.")
            names = [entry.name for entry in file.parent.iterdir()] if file.parent.is_dir() else []
            folder = Path(relative(worktree, path)).parent
            near = [name for name in get_close_matches(file.name, names) if not hides(str(folder / name))]
            raise ToolError(f"There is no file {path}." + (f" Its folder has {near[0]}." if near else ""))
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, which is too large to read.")
        return file.read_bytes()
    except OSError as error:
        raise ToolError(f"Cannot read {path}: {error.strerror}.") from error


def shown_lines(sight: Sight, path: str, data: bytes) -> list[str]:
    """Return a file's lines as the agent sees them, decoded and masked."""
    if sight.seen:
        return sight.seen.open(path, data).lines
    # A reviewer must quote lines as the diff shows them, so it gets the diff's decoding, which cannot read UTF-16.
    return Document(path, data, {}).lines if is_binary(data) else Source(path, data).lines


def clipped(line: str, limit: int, start: int = 0) -> str:
    """Show `limit` characters of a line from `start`, and say how many are left out on each side."""
    before = f"[{start:,} characters before] " if start else ""
    after = f" [{rest:,} more characters]" if (rest := len(line) - start - limit) > 0 else ""
    return before + line[start : start + limit] + after


def numbered(number: int, line: str, limit: int = MAX_LINE_CHARS, start: int = 0) -> str:
    return f"{number:>5}\t{clipped(line, limit, start)}"


class ReadInput(ToolInput):
    file_path: str = Field(description="Relative to the repository's root.")
    offset: int = Field(default=1, ge=0, description="The first line to read, counted from 1.")
    limit: int = Field(default=MAX_LINES, ge=1, description="How many lines to read.")
    column: int = Field(default=1, ge=1, description="For a very long line: the character to start it at.")


class Read(ReadingTool[ReadInput]):
    name = "Read"
    description = f"Read a text file, with line numbers, up to {MAX_LINES} lines a call. Ask for the range you need."
    input_model = ReadInput

    def look(self, worktree: Worktree, arguments: ReadInput) -> str:
        data = contents(worktree, arguments.file_path, self.sight.hides)
        lines = shown_lines(self.sight, arguments.file_path, data)
        first = max(arguments.offset, 1)
        if lines and first > len(lines):
            raise ToolError(f"{arguments.file_path} has only {len(lines)} lines.")
        asked = lines[first - 1 : first - 1 + min(arguments.limit, MAX_LINES)]
        width = MAX_SINGLE_LINE_CHARS if len(asked) == 1 else MAX_LINE_CHARS
        rows, size = [], 0
        whole: list[int] = []
        cut: list[tuple[int, int]] = []
        for number, line in enumerate(asked, first):
            start = min(arguments.column - 1, len(line)) if number == first else 0
            rows.append(numbered(number, line, width, start))
            if len(line) > start + width:
                cut.append((number, start + width + 1))
            elif not start:
                whole.append(number)
            size += len(rows[-1])
            if size > MAX_CHARS:
                break
        following = first + len(rows)
        if seen := self.sight.seen:
            seen.note_read(relative(worktree, arguments.file_path), data, len(lines), current_call.get(), whole)
        if not lines:
            return "(empty file)"
        if cut:
            number, column = cut[0]
            rows.append(f"[For the rest of a long line, read it alone: offset {number}, limit 1, column {column}]")
        if following <= len(lines):
            rows.append(f"[lines {following}-{len(lines)} not shown]")
        return "\n".join(rows)

    def cut_short(self, call: str, line: int) -> None:
        if self.sight.seen:
            self.sight.seen.note_cut(call, line)
