"""The Grep and Glob tools."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pathspec import GitIgnoreSpec
from pydantic import Field

from agentd.agent.tool import ToolError, ToolInput
from agentd.codebase.source import is_binary
from agentd.git.pool import Worktree
from agentd.git.run import NO_CONFIG, Git
from agentd.tools.read import clipped, contents, shown_lines
from agentd.tools.workspace import ReadingTool, confine, limited, relative

MAX_ROWS = 200

_MAX_LINE_CHARS = 300
_SEARCH_SECONDS = 30
_MAX_ALTERNATIVES = 100
_ALL_FILES = ("--untracked", "--no-exclude-standard")
_NOT_UTF_8 = os.fsdecode(
    b"[\xc0-\xff]([^\x80-\xbf]|$)|[\xe0-\xff][\x80-\xbf]([^\x80-\xbf]|$)|(^|[^\x80-\xff])[\x80-\xbf]"
)
"""This matches a UTF-8 sequence that ends too soon or has no start, such as the byte-order mark of UTF-16."""
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# An escape, a class or a look-behind, in which `^` and `$` are left alone, or else one of those anchors.
_PATTERN_PART = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?<[=!][^)]*\)|[$^]")
_ANCHORS = {"^": "^[\ufeff]*", "$": "\r?$"}
"""git sees a byte-order mark and a carriage return as part of a line. These anchors skip them, as Read does."""
_BRACKETED = re.compile(r"(?<!\\)(?:\[+[^\]/]+\]+|\{+[^}/]+\}+)")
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
    description = f"Search the contents of files. Returns path:line:text for up to {MAX_ROWS} matches."
    input_model = GrepInput

    def look(self, worktree: Worktree, arguments: GrepInput) -> str:
        place = _place(worktree, arguments.path)
        matches_glob = _glob_matcher(worktree, arguments.glob or "*", place)

        def is_wanted(path: str) -> bool:
            return bool(path) and matches_glob(path) and not self.sight.hides(path)

        # git searches bytes, so it is given a UTF-8 copy of each file in another encoding.
        with TemporaryDirectory() as folder:
            copies = Git(Path(folder), env=NO_CONFIG)
            others = list(_in_other_encodings(worktree, place, is_wanted))
            notes = self._copy_as_shown(worktree, others, Path(folder))
            notes += _unfetched_note(worktree, place, is_wanted)
            sources = dict.fromkeys(_grep(worktree.git, arguments, place, "-l", *_ALL_FILES), worktree.git)
            if others:
                sources |= dict.fromkeys(_grep(copies, arguments, ".", "-l", "--no-index"), copies)
            paths = sorted(filter(is_wanted, sources))
            if arguments.output_mode == "files_with_matches":
                return "\n".join([limited(paths, MAX_ROWS, "Narrow the search.") or "No matches.", *notes])
            rows: list[str] = []
            for done, path in enumerate(paths, 1):
                scope = ["--no-index"] if sources[path] is copies else _ALL_FILES
                found = _grep(sources[path], arguments, path, "-hn", "--column", *scope)
                rows += self._rows(worktree, path, "\0".join(found), arguments.context)
                if len(rows) > MAX_ROWS:
                    more = f"{len(rows) - MAX_ROWS:,} more lines and {len(paths) - done:,} more files"
                    rows[MAX_ROWS:] = [f"[{more} not shown. Narrow the search.]"]
                    break
        return "\n".join([*(rows or ["No matches."]), *notes])

    def _copy_as_shown(self, worktree: Worktree, paths: list[str], folder: Path) -> list[str]:
        """Write the text that Read shows of each file under `folder`. Return notes on those that it cannot show."""
        notes = []
        for path in paths:
            try:
                text = "\n".join(shown_lines(self.sight, path, contents(worktree, path)))
            except ToolError as error:
                notes.append(f"[Not searched as text, since it is not UTF-8: {error}]")
            else:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode(errors="replace"))
        return notes[:MAX_ROWS]

    def _rows(self, worktree: Worktree, path: str, found: str, context: int) -> list[str]:
        """Return a row for each match that git `found`, and for the lines around it.

        The rows come from the masked file, because a line that is seen alone may not look like a secret.
        """
        try:
            lines = shown_lines(self.sight, path, contents(worktree, path))
        except ToolError as error:
            return [f"{path}: matches. {error}"]
        places = (row.split("\0", 2) for row in found.split("\n") if row)
        matches = {int(number): (int(column), raw) for number, column, raw in places}
        around = {number + step for number in matches for step in range(-context, context + 1)}
        rows = []
        for number in sorted(around.intersection(range(1, len(lines) + 1))):
            line = lines[number - 1]
            start = _excerpt_start(line, *matches[number]) if number in matches else 0
            rows.append(f"{path}{':' if number in matches else '-'}{number}:{clipped(line, _MAX_LINE_CHARS, start)}")
        return rows


def _grep(git: Git, arguments: GrepInput, path: str, *flags: str) -> list[str]:
    pattern = _PATTERN_PART.sub(lambda part: _ANCHORS.get(part[0], part[0]), arguments.pattern)
    case = ["-i"] if arguments.ignore_case else []
    # In any other locale, `.` matches one byte of a letter, and only ASCII has a case.
    found = git.with_env(LC_ALL="C.UTF-8").grep(pattern, path, "-Iz", *flags, *case, timeout=_SEARCH_SECONDS)
    return os.fsdecode(found).split("\0")


def _in_other_encodings(worktree: Worktree, place: str, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    """Find the text files that are not UTF-8."""
    found = worktree.git.with_env(LC_ALL="C").grep(_NOT_UTF_8, place, "-alz", *_ALL_FILES, timeout=_SEARCH_SECONDS)
    for path in filter(is_wanted, os.fsdecode(found).split("\0")):
        with confine(worktree, path).open("rb") as file:
            start = file.read(8000)
        if start.startswith(_WIDE_MARKS) or not is_binary(start):
            yield path


def _excerpt_start(line: str, column: int, raw: str) -> int:
    """Choose where to show a long line from, so that its match is seen. `column` counts the bytes of `raw`."""
    if len(line) <= _MAX_LINE_CHARS:
        return 0
    position = len(os.fsdecode(os.fsencode(raw)[: column - 1]))
    if line != raw and (moved := line.find(raw[position : position + 20])) >= 0:  # Masks have other lengths.
        position = moved
    return max(min(position - _MAX_LINE_CHARS // 3, len(line) - _MAX_LINE_CHARS), 0)


class GlobInput(ToolInput):
    pattern: str = Field(min_length=1, description="Such as **/*.py or src/*.{ts,tsx}. Without a slash, any depth.")
    path: str = _PATH


class Glob(ReadingTool[GlobInput]):
    name = "Glob"
    description = f"List up to {MAX_ROWS} files whose paths match a pattern."
    input_model = GlobInput

    def look(self, worktree: Worktree, arguments: GlobInput) -> str:
        folder = _place(worktree, arguments.path)
        matches_glob = _glob_matcher(worktree, arguments.pattern, folder)
        paths = filter(matches_glob, _files(worktree, folder))
        shown = sorted(path for path in paths if not self.sight.hides(path) and os.path.lexists(worktree.root / path))
        notes = _unfetched_note(worktree, folder, lambda path: matches_glob(path) and not self.sight.hides(path))
        return "\n".join([limited(shown, MAX_ROWS, "Narrow the pattern.") or "No files match.", *notes])


def _unfetched_note(worktree: Worktree, place: str, is_wanted: Callable[[str], bool]) -> list[str]:
    count = sum(map(is_wanted, _unfetched_in(worktree, place)))
    return [f"[Not searched, since they are outside the user's sparse checkout: {count:,} files.]"] if count else []


def _unfetched_in(worktree: Worktree, place: str) -> list[str]:
    return [path for path in worktree.unfetched if place == "." or f"{path}/".startswith(f"{place}/")]


def _place(worktree: Worktree, path: str) -> str:
    """Return the file or folder to search, relative to the root, or raise ToolError if there is none."""
    if not os.path.exists(confine(worktree, path)) and not _unfetched_in(worktree, relative(worktree, path)):
        raise ToolError(f"There is no file or folder {path}.")
    return relative(worktree, path)


def _files(worktree: Worktree, folder: str) -> list[str]:
    listed = worktree.git.text("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", folder)
    return [path for path in listed.split("\0") if path]


def _glob_matcher(worktree: Worktree, glob: str, folder: str) -> Callable[[str], bool]:
    """Make a test for paths. The glob is absolute, or starts at the root or at `folder`. A leading `!` negates it."""
    excludes = glob.startswith("!")
    written = glob.removeprefix("!").removeprefix("./")
    for home in worktree.homes:
        if written.startswith(f"{home}/"):
            written = written.removeprefix(str(home))
    if _BRACKETED.search(written):  # If a path has `[slug]` or `{{name}}` in it, that part is taken literally.
        paths = "\0".join(_files(worktree, folder))
        written = _BRACKETED.sub(lambda part: re.escape(part[0]) if part[0] in paths else part[0], written)
    patterns = _alternatives(written)
    try:
        # In an ignore file, a leading # starts a comment.
        matches = GitIgnoreSpec.from_lines(re.sub("^#", r"\\#", pattern) for pattern in patterns).match_file
    except (ValueError, re.error) as error:
        raise ToolError(f"{glob} is not a valid pattern.") from error
    return lambda path: (matches(path) or matches(path.removeprefix(f"{folder}/"))) != excludes


def _alternatives(glob: str) -> list[str]:
    """Expand a glob's braces, which the syntax of .gitignore lacks."""
    patterns = [glob]
    while braces := re.search(r"(?<!\\)\{((?:\\.|[^{}\\])*)\}", patterns[0]):
        first = patterns.pop(0)
        patterns += [first[: braces.start()] + choice + first[braces.end() :] for choice in braces[1].split(",")]
        if len(patterns) > _MAX_ALTERNATIVES:
            raise ToolError(f"{glob} has more than {_MAX_ALTERNATIVES} alternatives.")
    return patterns
