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
from agentd.codebase.codebase import Codebase
from agentd.codebase.source import is_binary
from agentd.git.pool import Worktree
from agentd.git.run import NO_CONFIG, Git
from agentd.policy.paths import below
from agentd.tools.read import clipped, contents, shown_lines
from agentd.tools.workspace import ReadingTool, Sight, confine, limited, relative

MAX_ROWS = 200

_MAX_LINE_CHARS = 300
_SEARCH_SECONDS = 30
_MAX_ALTERNATIVES = 100
_FILES_AT_ONCE = 20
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

    def __init__(self, sight: Sight, codebase: Codebase | None = None) -> None:
        super().__init__(sight)
        self._codebase = codebase

    def look(self, worktree: Worktree, arguments: GrepInput) -> str:
        place = _place(worktree, arguments.path)
        matches_glob = _glob_matcher(worktree, arguments.glob or "*", place)

        def is_wanted(path: str) -> bool:
            return bool(path) and _is_in(place, path) and matches_glob(path) and not self.sight.hides(path)

        # git searches a file's bytes. They say nothing of what Read shows if it has secrets or another encoding.
        altered = {*_not_utf_8(worktree, place), *(self._codebase.paths_with_secrets if self._codebase else ())}
        altered = {path for path in altered if is_wanted(path) and _is_text_file(worktree, path)}
        notes = _unfetched_note(worktree, place, is_wanted)
        likely = set(filter(is_wanted, _grep(worktree.git, arguments, place, "-l", *_ALL_FILES))) - altered
        likely.update(path for path, _ in self._search_as_shown(worktree, sorted(altered), arguments, notes))
        paths = sorted(likely)
        rows: list[str] = []
        for path, found in self._search_as_shown(worktree, paths, arguments, notes):
            rows += found if arguments.output_mode == "content" else [path]
            if len(rows) > MAX_ROWS:
                cut, left = len(rows) - MAX_ROWS, len(paths) - paths.index(path) - 1
                is_content = arguments.output_mode == "content"
                more = f"{cut:,} more lines and {left:,} more files" if is_content else f"{cut + left:,} more"
                rows[MAX_ROWS:] = [f"[{more} not shown. Narrow the search.]"]
                break
        return "\n".join([*(rows or ["No matches."]), *notes[:MAX_ROWS]])

    def _search_as_shown(
        self, worktree: Worktree, paths: list[str], arguments: GrepInput, notes: list[str]
    ) -> Iterator[tuple[str, list[str]]]:
        """Yield each file whose masked text matches, with its rows. A file that cannot be read is added to `notes`."""
        for start in range(0, len(paths), _FILES_AT_ONCE):
            shown: dict[str, list[str]] = {}
            for path in paths[start : start + _FILES_AT_ONCE]:
                try:
                    shown[path] = shown_lines(self.sight, path, contents(worktree, path))
                except ToolError as error:
                    notes.append(f"[Not searched, and it may match: {error}]")
            for (path, lines), columns in zip(shown.items(), _matches(list(shown.values()), arguments), strict=True):
                if columns:
                    yield path, _rows(path, lines, columns, arguments.context)


def _matches(files: list[list[str]], arguments: GrepInput) -> list[dict[int, int]]:
    """Search each file's lines. Return, for each, the byte at which a match starts by the number of its line."""
    columns: list[dict[int, int]] = [{} for _ in files]
    with TemporaryDirectory() as folder:
        for index, lines in enumerate(files):
            Path(folder, str(index)).write_bytes("".join(f"{line}\n" for line in lines).encode(errors="replace"))
        found = _grep(Git(Path(folder), env=NO_CONFIG), arguments, ".", "-n", "--column", "--no-index")
    for row in filter(None, "\0".join(found).split("\n")):
        name, number, column, _ = row.split("\0", 3)
        columns[int(name)][int(number)] = int(column)
    return columns


def _rows(path: str, lines: list[str], columns: dict[int, int], context: int) -> list[str]:
    """Return a row for each line that matches, and for the lines around it."""
    around = {number + step for number in columns for step in range(-context, context + 1)}
    rows = []
    for number in sorted(around.intersection(range(1, len(lines) + 1))):
        line = lines[number - 1]
        start = _excerpt_start(line, columns.get(number, 1))
        rows.append(f"{path}{':' if number in columns else '-'}{number}:{clipped(line, _MAX_LINE_CHARS, start)}")
    return rows


def _grep(git: Git, arguments: GrepInput, path: str, *flags: str) -> list[str]:
    pattern = _PATTERN_PART.sub(lambda part: _ANCHORS.get(part[0], part[0]), arguments.pattern)
    case = ["-i"] if arguments.ignore_case else []
    # In any other locale, `.` matches one byte of a letter, and only ASCII has a case.
    found = git.with_env(LC_ALL="C.UTF-8").grep(pattern, path, "-Iz", *flags, *case, timeout=_SEARCH_SECONDS)
    return os.fsdecode(found).split("\0")


def _not_utf_8(worktree: Worktree, place: str) -> list[str]:
    found = worktree.git.with_env(LC_ALL="C").grep(_NOT_UTF_8, place, "-alz", *_ALL_FILES, timeout=_SEARCH_SECONDS)
    return os.fsdecode(found).split("\0")


def _is_text_file(worktree: Worktree, path: str) -> bool:
    """Return whether a path leads to text in any encoding. As in git's own search, no symlink is followed."""
    file = worktree.root.resolve() / path
    if not file.is_file() or file.resolve() != file:
        return False
    with file.open("rb") as opened:
        start = opened.read(8000)
    return start.startswith(_WIDE_MARKS) or not is_binary(start)


def _excerpt_start(line: str, column: int) -> int:
    """Choose where to show a long line from, so that its match is seen. `column` counts bytes."""
    position = len(line.encode(errors="replace")[: column - 1].decode(errors="replace"))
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
    return [path for path in worktree.unfetched if _is_in(place, path)]


def _is_in(place: str, path: str) -> bool:
    return place == "." or below(path, place) is not None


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
