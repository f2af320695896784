"""The Grep and Glob tools."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Literal

from pathspec import GitIgnoreSpec
from pydantic import Field

from agentd.agent.tool import ToolError, ToolInput
from agentd.git.pool import Worktree
from agentd.tools.read import clipped, contents, shown_lines
from agentd.tools.workspace import ReadingTool, confine, limited, relative

MAX_ROWS = 200

_MAX_LINE_CHARS = 300
_SEARCH_SECONDS = 30
_MAX_ALTERNATIVES = 100
_PATH = Field(default=".", description="A folder or file to look in; the whole repository if left out.")


class GrepInput(ToolInput):
    pattern: str = Field(min_length=1, description="A Perl-compatible regular expression.")
    path: str = _PATH
    glob: str | None = Field(default=None, description="Only files that match, such as *.py or src/**/*.{ts,tsx}.")
    ignore_case: bool = False
    context: int = Field(default=0, ge=0, le=20, description="Lines to show around each match.")
    output_mode: Literal["content", "files_with_matches"] = "content"


class Grep(ReadingTool[GrepInput]):
    name = "Grep"
    input_model = GrepInput

    def describe(self) -> str:
        return f"Search the contents of files. Returns path:line:text for up to {MAX_ROWS} matches."

    def look(self, worktree: Worktree, arguments: GrepInput) -> str:
        place = _place(worktree, arguments.path)
        paths = _matching(self._grep(worktree, arguments, "-l", place), arguments.glob or "*", place)
        paths = [path for path in paths if not self.sight.hides(path)]
        if not paths:
            return "No matches."
        if arguments.output_mode == "files_with_matches":
            return limited(paths, MAX_ROWS, "Narrow the search.")
        rows: list[str] = []
        for done, path in enumerate(paths, 1):
            rows += self._rows(worktree, arguments, path)
            if len(rows) > MAX_ROWS:
                more = f"{len(rows) - MAX_ROWS:,} more lines and {len(paths) - done:,} more files"
                return "\n".join([*rows[:MAX_ROWS], f"[{more} not shown. Narrow the search.]"])
        return "\n".join(rows)

    def _rows(self, worktree: Worktree, arguments: GrepInput, path: str) -> list[str]:
        """git says where, and the masked file says what: a single line cannot show that it is part of a key."""
        try:
            lines = shown_lines(self.sight, path, contents(worktree, path))
        except ToolError as error:
            return [f"{path}: matches. {error}"]
        found = "\0".join(self._grep(worktree, arguments, "-hn", path)).split("\n")
        matches = {int(row.partition("\0")[0]) for row in found if row}
        around = range(-arguments.context, arguments.context + 1)
        shown = sorted({n + step for n in matches for step in around if 1 <= n + step <= len(lines)})
        return [f"{path}{':' if n in matches else '-'}{n}:{clipped(lines[n - 1], _MAX_LINE_CHARS)}" for n in shown]

    def _grep(self, worktree: Worktree, arguments: GrepInput, mode: str, path: str) -> list[str]:
        flags = ["-Iz", mode, "--untracked", "--no-exclude-standard", *(["-i"] if arguments.ignore_case else [])]
        output = worktree.git.grep(arguments.pattern, path, *flags, timeout=_SEARCH_SECONDS)
        return os.fsdecode(output).split("\0")


class GlobInput(ToolInput):
    pattern: str = Field(min_length=1, description="Such as **/*.py or src/*.{ts,tsx}. Without a slash, any depth.")
    path: str = _PATH


class Glob(ReadingTool[GlobInput]):
    name = "Glob"
    input_model = GlobInput

    def describe(self) -> str:
        return f"List up to {MAX_ROWS} files whose paths match a pattern."

    def look(self, worktree: Worktree, arguments: GlobInput) -> str:
        folder = _place(worktree, arguments.path)
        listed = worktree.git.text("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", folder)
        paths = _matching(listed.split("\0"), arguments.pattern, folder)
        paths = sorted(path for path in paths if not self.sight.hides(path) and os.path.lexists(worktree.root / path))
        return limited(paths, MAX_ROWS, "Narrow the pattern.") or "No files match."


def _place(worktree: Worktree, path: str) -> str:
    if not os.path.exists(confine(worktree, path)):
        raise ToolError(f"There is no file or folder {path}.")
    return relative(worktree, path)


def _matching(paths: Iterable[str], glob: str, folder: str) -> list[str]:
    """The glob may start at the root or at `folder`. With a leading `!` it picks the other paths."""
    excludes = glob.startswith("!")
    patterns = _alternatives(glob.removeprefix("!").removeprefix("./"))
    try:
        # In an ignore file, a leading # starts a comment.
        matches = GitIgnoreSpec.from_lines(re.sub("^#", r"\\#", pattern) for pattern in patterns).match_file
    except (ValueError, re.error) as error:
        raise ToolError(f"{glob} is not a valid pattern.") from error
    return [path for path in paths if path and (matches(path) or matches(path.removeprefix(f"{folder}/"))) != excludes]


def _alternatives(glob: str) -> list[str]:
    """Expand braces, which ignore files do not have."""
    patterns = [glob]
    while braces := re.search(r"\{([^{}]*)\}", patterns[0]):
        first = patterns.pop(0)
        patterns += [first[: braces.start()] + choice + first[braces.end() :] for choice in braces[1].split(",")]
        if len(patterns) > _MAX_ALTERNATIVES:
            raise ToolError(f"{glob} has more than {_MAX_ALTERNATIVES} alternatives.")
    return patterns
