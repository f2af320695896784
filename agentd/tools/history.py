"""The Log and Blame tools. Neither can see a commit later than the snapshot."""

from __future__ import annotations

import re

from pydantic import Field

from agentd.agent.tool import ToolError, ToolInput
from agentd.git.pool import Worktree
from agentd.secrets import mask
from agentd.tools.read import MAX_LINE_CHARS, clipped, load
from agentd.tools.workspace import ReadingTool, relative

_SECONDS = 30
_MAX_BLAMED_LINES = 200
_MAX_MESSAGE_CHARS = 1500
_MAX_SUMMARY_CHARS = 200


class LogInput(ToolInput):
    path: str = Field(default=".", description="Only commits that touched this file or folder.")
    search: str | None = Field(default=None, description="Only commits that added or removed this exact text.")
    limit: int = Field(default=10, ge=1, le=50)


class Log(ReadingTool[LogInput]):
    name = "Log"
    input_model = LogInput

    def describe(self) -> str:
        return "List commits with their messages, newest first. Use it to learn why code is the way it is."

    def look(self, worktree: Worktree, arguments: LogInput) -> str:
        flags = [f"--max-count={arguments.limit}", "-z", "--format=%h %as %B"]
        if arguments.search:
            flags.append(f"-S{arguments.search}")
        path = relative(worktree, arguments.path)
        output = worktree.git.run("log", *flags, worktree.commit, "--", *[path] * (path != "."), timeout=_SECONDS)
        commits = [mask(commit.strip()) for commit in output.decode(errors="replace").split("\0") if commit]
        return "\n\n".join(clipped(commit, _MAX_MESSAGE_CHARS) for commit in commits) or "No commits match."


class BlameInput(ToolInput):
    file_path: str
    line: int = Field(ge=1)
    end_line: int | None = Field(default=None, ge=1)


class Blame(ReadingTool[BlameInput]):
    name = "Blame"
    input_model = BlameInput

    def describe(self) -> str:
        return f"Show the commit that last changed each of up to {_MAX_BLAMED_LINES} lines."

    def look(self, worktree: Worktree, arguments: BlameInput) -> str:
        lines = load(worktree, arguments.file_path).lines
        first = arguments.line
        if first > len(lines):
            raise ToolError(f"{arguments.file_path} has only {len(lines)} lines.")
        wanted = min(max(arguments.end_line or first, first), len(lines))
        last = min(wanted, first + _MAX_BLAMED_LINES - 1)
        path = relative(worktree, arguments.file_path)
        output = worktree.git.run("blame", "--line-porcelain", f"-L{first},{last}", "--", path, timeout=_SECONDS)
        records = re.findall(r"(?ms)^([0-9a-f]{40,64}) \d+ (\d+).*?^summary (.*?)$", output.decode(errors="replace"))
        rows, previous = [], None
        for commit, number, summary in records:
            if commit != previous:
                rows.append(f"{commit[:8]} {clipped(mask(summary), _MAX_SUMMARY_CHARS)}")
            rows.append(f"{number:>5}\t{clipped(lines[int(number) - 1], MAX_LINE_CHARS)}")
            previous = commit
        if last < wanted:
            rows.append(f"[lines {last + 1}-{wanted} not shown]")
        return "\n".join(rows)
