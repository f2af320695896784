"""The Read tool."""

from __future__ import annotations

from difflib import get_close_matches

from pydantic import Field

from agentd.agent.tool import ToolError, ToolInput
from agentd.code.source import Source, is_binary
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.pool import Worktree
from agentd.tools.workspace import ReadingTool, confine

MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_CHARS = 60_000


def load(worktree: Worktree, path: str) -> Source:
    file = confine(worktree, path)
    try:
        if file.is_dir():
            raise ToolError(f"{path} is a folder. Use Glob to list it.")
        if not file.is_file():
            names = [each.name for each in file.parent.iterdir()] if file.parent.is_dir() else []
            near = get_close_matches(file.name, names, n=1)
            raise ToolError(f"There is no file {path}." + (f" Its folder has {near[0]}." if near else ""))
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, which is too large to read.")
        data = file.read_bytes()
    except OSError as error:
        raise ToolError(f"Cannot read {path}: {error.strerror}.") from error
    if is_binary(data):
        raise ToolError(f"{path} is not text.")
    return Source(path, data)


def clipped(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[:limit]} [{len(line) - limit:,} more characters]"


class ReadInput(ToolInput):
    file_path: str = Field(description="Relative to the repository's root.")
    offset: int = Field(default=1, ge=0, description="The first line to read, counted from 1.")
    limit: int = Field(default=MAX_LINES, ge=1, description="How many lines to read.")


class Read(ReadingTool[ReadInput]):
    name = "Read"
    input_model = ReadInput

    def describe(self) -> str:
        return f"Read a text file, with line numbers, up to {MAX_LINES} lines a call. Ask for the range you need."

    def look(self, worktree: Worktree, arguments: ReadInput) -> str:
        lines = load(worktree, arguments.file_path).lines
        first = max(arguments.offset, 1)
        if not lines:
            return "(empty file)"
        if first > len(lines):
            raise ToolError(f"{arguments.file_path} has only {len(lines)} lines.")
        rows, size = [], 0
        for number, line in enumerate(lines[first - 1 : first - 1 + min(arguments.limit, MAX_LINES)], first):
            rows.append(f"{number:>5}\t{clipped(line, MAX_LINE_CHARS)}")
            size += len(rows[-1])
            if size > MAX_CHARS:
                break
        if (following := first + len(rows)) <= len(lines):
            rows.append(f"[lines {following}-{len(lines)} not shown]")
        return "\n".join(rows)
