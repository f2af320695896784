"""The context pack: a shard of the diff, then what helps to judge it, the most useful first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from agentd.agent.prompting import quoted
from agentd.codebase.codebase import Codebase
from agentd.codebase.index import words
from agentd.codebase.source import Source
from agentd.git import history
from agentd.git.run import meanwhile
from agentd.review.files import ChangedFile, paths_of
from agentd.review.pack import code_rows
from agentd.review.pack.related import Callee, Related
from agentd.review.pack.shards import SMALLEST_BYTES, Shard
from agentd.review.pack.symbols import CodeEdit, comment_lines, is_import, main_edits
from agentd.review.skips import Skips
from agentd.review.spec import ReviewSpec
from agentd.secrets import mask

PACK_BYTES = 120_000

_USUAL_BYTES = 9_500
"""What the diff, its changed definitions and the related code may take together, unless the change is large."""
_TIMES_CORE = 1.7
"""A large change gets this many times the size of its diff and its changed definitions."""
_RELATED_BYTES = 12_000
_SURROUNDINGS_BYTES = 2_500
_AROUND_IN_LONG_FUNCTION = 50
_OPENING_LINES = 10
_AROUND_HUNK = 10
_FILE_HEAD_LINES = 150
_HISTORY_LINES = 3
_MESSAGES = 20
_MESSAGE_CHARS = 2000
_NAMED_FILES = 100


def pack_bytes(window: int | None) -> int:
    """A pack takes up to 40% of the window at three bytes a token. The rest is for exploring."""
    return min(PACK_BYTES, window * 6 // 5) if window else PACK_BYTES


def usual_pack_bytes(diff_size: int, window: int | None) -> int:
    """Estimate the size of the pack for a diff, without making the pack."""
    return min(pack_bytes(window), max(_USUAL_BYTES, round(diff_size * _TIMES_CORE)))


def diff_bytes(window: int | None) -> int:
    return pack_bytes(window) // 2


@dataclass(frozen=True)
class Pack:
    """The start of an agent's first message. Agents with the same pack share the prompt cache."""

    text: str
    paths: set[str]
    """The files whose rules go into the system prompt."""
    callees: Mapping[str, set[Callee]] = field(default_factory=dict)
    """The definitions that the changed lines of each file call, by that file's path."""


@dataclass(frozen=True)
class Packer:
    spec: ReviewSpec
    files: Sequence[ChangedFile]
    codebase: Codebase
    skips: Skips
    window: int | None

    def pack(self, shard: Shard) -> Pack:
        recent = meanwhile(self._history, shard)
        shown: defaultdict[str, set[int]] = defaultdict(set)
        diff = ["# The change", *self._not_sent(shard)]
        for part in shard:
            diff += ["", part.heading, *(row.text for row in part.rows)]
            shown[part.file.path].update(row.line for row in part.rows if row.mark in ("+", " "))
        edits = [CodeEdit(part) for part in shard]
        main = main_edits(edits)
        definitions = list(_enclosing(main, shown))
        surroundings = list(_surroundings(main, shown))
        core = code_rows.size(diff) + code_rows.size(definitions)
        room = min(_RELATED_BYTES, round(max(_USUAL_BYTES, core * _TIMES_CORE)) - core)
        related = Related(self.codebase, self.skips)
        context = [
            ("Changed definitions, as they are now", definitions),
            ("Related code", list(_related(related, edits, shown, room))),
            ("Earlier commits to these files", recent.result()),
            ("Surroundings", surroundings),
            ("What the author says", list(self._authors_words())),
        ]
        text = "\n".join([*diff, *_fitted(context, pack_bytes(self.window) - code_rows.size(diff))])
        callees = {edit.part.file.path: related.callees_of(edit) for edit in main}
        return Pack(text, paths_of(part.file for part in shard), callees)

    def after_overflow(self, pack: Pack) -> Packer:
        """Return a packer whose packs are half as large as `pack`, or this one if they can be no smaller."""
        window = max(len(pack.text.encode(errors="replace")) // 2, SMALLEST_BYTES) * 5 // 6
        return replace(self, window=window) if pack_bytes(window) < pack_bytes(self.window) else self

    def _not_sent(self, shard: Shard) -> Iterator[str]:
        here = {part.file.path for part in shard}
        others = [file for file in self.files if file.path not in here]
        left_out = [
            f"{code_rows.path_label(file.path)} ({file.skipped or file.unreadable})"
            for file in others
            if not file.readable
        ]
        if left_out:
            yield f"Also changed, not sent: {_some(left_out)}"
        if elsewhere := [code_rows.path_label(file.path) for file in others if file.readable]:
            yield f"Also changed, reviewed separately: {_some(elsewhere)}"

    def _history(self, shard: Shard) -> list[str]:
        base = self.spec.change.base
        paths = [part.file.diff.old.path for part in shard if part.file.diff.old]
        commits = history.recent_changes(self.codebase.repository, base, paths) if base and paths else []
        return [row for commit in commits[:_HISTORY_LINES] for row in quoted(mask(commit)[:200])]

    def _authors_words(self) -> Iterator[str]:
        commits = self.spec.change.commits
        for commit in reversed(commits[:_MESSAGES]):
            message = mask(history.message(self.codebase.repository, commit.id))
            yield from ("", f"Commit {commit.id[:8]}:", *quoted(message[:_MESSAGE_CHARS]))
            if len(message) > _MESSAGE_CHARS:
                yield "[rest of the message not shown]"
        if len(commits) > _MESSAGES:
            yield f"[{len(commits) - _MESSAGES} older commit messages not shown]"
        if self.spec.description:
            yield from ("", "Description of the change:", *quoted(self.spec.description))


def _related(
    related: Related, edits: Sequence[CodeEdit], shown: defaultdict[str, set[int]], room: int
) -> Iterator[str]:
    picked: dict[Source, tuple[set[int], dict[str, None]]] = {}
    passed_over: dict[str, None] = {}
    for candidate in related.candidates(edits):
        source = candidate.source
        fresh = candidate.lines - shown[source.path]
        if not fresh or not any(len(source.lines[line - 1].strip()) > 2 for line in fresh):
            continue
        if (needed := _size(source, fresh) + 60) > room:
            passed_over[candidate.why.partition(" ")[2]] = None
            continue
        room -= needed
        shown[source.path] |= fresh
        lines, reasons = picked.setdefault(source, (set(), {}))
        lines |= fresh
        reasons[candidate.why] = None
    for source, (lines, reasons) in picked.items():
        yield from ("", f"## {code_rows.path_label(source.path)} ({', '.join(reasons)})")
        yield from code_rows.excerpt(source, lines)
    if unshown := list(dict.fromkeys([*related.too_common, *passed_over])):
        yield from ("", f"[More uses or definitions exist than are shown of: {_some(unshown, 30)}]")


def _enclosing(edits: Sequence[CodeEdit], shown: defaultdict[str, set[int]]) -> Iterator[str]:
    for edit in edits:
        file = edit.part.file
        if (source := file.new) is None or file.old is None:
            continue
        lines: set[int] = set()
        for definition, whole in edit.enclosing():
            extent = code_rows.within(source, definition.start, definition.end)
            if definition.kind == "function" and definition not in edit.touched:  # Only a function inside it changed.
                lines.update(extent[: definition.line - definition.start + _OPENING_LINES])
            elif whole:
                lines.update(extent)
            elif definition.kind == "function":
                near = _near(source, edit.lines, _AROUND_IN_LONG_FUNCTION)
                lines.update(near.intersection(extent), extent[: definition.line - definition.start + _OPENING_LINES])
            else:
                lines.add(definition.line)
        names = [f"{touched.parent}.{touched.name}".lstrip(".") for touched in edit.touched]
        if names:
            yield from ("", f"## {code_rows.path_label(source.path)} (changes {_some(list(dict.fromkeys(names)), 30)})")
            unshown = list(_unless_shown(lines, shown[source.path]))
            rows = code_rows.excerpt(source, unshown, file.added, in_diff=shown[source.path])
            yield from rows if unshown else ["[in full in the diff]"]
            shown[source.path] |= lines


def _unless_shown(lines: set[int], shown: set[int]) -> Iterator[int]:
    """Yield each run of lines whole, since that reads best, unless the diff shows most of it already."""
    for _, numbered in groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0]):
        run = [line for _, line in numbered]
        fresh = [line for line in run if line not in shown]
        yield from fresh if 2 * len(fresh) < len(run) else run


def _surroundings(edits: Sequence[CodeEdit], shown: defaultdict[str, set[int]]) -> Iterator[str]:
    """Yield the imports of the names that the change uses, and the code around changes outside any function."""
    room = _SURROUNDINGS_BYTES
    for edit in edits:
        if (source := edit.part.file.new) is None:
            continue
        outside = set(edit.lines)
        for definition in edit.touched:
            if definition.kind == "function":
                outside.difference_update(range(definition.start, definition.end + 2))
        comments = comment_lines(source)
        around = _near(source, outside - comments, _AROUND_HUNK) - comments
        lines: set[int] = set()
        for wanted in (_imports_used(edit, source) - shown[source.path], around - shown[source.path]):
            if (needed := _size(source, wanted)) <= room:
                lines |= wanted
                room -= needed
        if any(source.lines[line - 1].strip() for line in lines):
            shown[source.path] |= lines
            yield from ("", f"## {code_rows.path_label(source.path)}", *code_rows.excerpt(source, lines))


def _imports_used(edit: CodeEdit, source: Source) -> set[int]:
    used = {*edit.names.called, *edit.names.other}
    head = enumerate(source.lines[:_FILE_HEAD_LINES], 1)
    return {line for line, text in head if is_import(text) and not used.isdisjoint(words(text))}


def _fitted(sections: Sequence[tuple[str, list[str]]], room: int) -> Iterator[str]:
    sections = [(title, rows) for title, rows in sections if rows]
    room -= 300  # For the line that says what was cut.
    for position, (title, rows) in enumerate(sections):
        section = ["", f"# {title}", *rows]
        if (needed := code_rows.size(section)) <= room:
            room -= needed
            yield from section
            continue
        for row in section:
            room -= code_rows.size([row])
            if room < 0:
                missing = "; ".join([f"the rest of {title}", *(later for later, _ in sections[position + 1 :])])
                yield f"[The pack is over its budget and was cut here. Left out: {missing}.]"
                return
            yield row


def _near(source: Source, lines: Iterable[int], reach: int) -> set[int]:
    near: set[int] = set()
    reached = 0
    for line in sorted(lines):
        near.update(code_rows.within(source, max(line - reach, reached), line + reach))
        reached = line + reach
    return near


def _size(source: Source, lines: Iterable[int]) -> int:
    text = source.lines
    return sum([min(len(text[line - 1]), 400) + 9 for line in lines])


def _some(items: Sequence[str], limit: int = _NAMED_FILES) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")
