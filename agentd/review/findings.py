"""Make findings about one change, give them lasting ids, and move earlier ones to where their code is now."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from difflib import SequenceMatcher
from itertools import count
from typing import NamedTuple

from agentd.codebase.source import Source, is_binary
from agentd.findings.anchor import anchor_at, copies_in, find_quote, follow
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.hashing import digest
from agentd.protocol import SEVERITIES, Excerpt, Finding, Severity
from agentd.review import listing
from agentd.review.checks import Hit
from agentd.review.files import ChangedFile
from agentd.review.scope import Change
from agentd.review.spec import ReviewSpec
from agentd.review.symbols import is_comment
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.store.store import Store

_EXCERPT_CONTEXT = 2
_EXCERPT_LINES = 12
_EXCERPT_CHARS = 200
_MAX_QUOTE_CHARS = 8000
_SURROUNDING_LINES = 10
_SAME_TITLE = 0.6


def surroundings(source: Source, lines: range, reach: int = _SURROUNDING_LINES) -> list[str]:
    """The function that holds the lines or, outside any, the lines nearby."""
    function = next((each for each in reversed(source.enclosing(lines.start)) if each.kind == "function"), None)
    first, last = (function.start, function.end) if function else (lines.start - reach, lines.stop - 1 + reach)
    return source.lines[max(first, 1) - 1 : last]


class ReviewedTrees(NamedTuple):
    """What findings are about, where there is no review."""

    change: Change
    base_tree: str
    head_tree: str


class Tracker:
    def __init__(
        self, spec: ReviewSpec | ReviewedTrees, repository: Repository, store: Store, files: Sequence[ChangedFile] = ()
    ) -> None:
        self._spec = spec
        self._repository = repository
        self._store = store
        self._files = {file.path: file for file in files}
        self._renamed = {file.diff.old.path: file.path for file in files if file.diff.old}
        self._sources: dict[str, Source | None] = {file.path: file.new for file in files if file.new}
        self._named: dict[str, Tracked] = {}

    def fork(self) -> Tracker:
        """One whose ids bind nobody else."""
        fork = copy(self)
        fork._named = dict(self._named)
        return fork

    def content(self, path: str) -> bytes | None:
        return self._repository.file(self._spec.head_tree, path, MAX_FILE_BYTES)

    def source(self, path: str) -> Source | None:
        if path not in self._sources:
            data = self.content(path)
            self._sources[path] = None if data is None or is_binary(data) else Source(path, data)
        return self._sources[path]

    def renamed(self, path: str) -> str:
        return self._renamed.get(path, path)

    def was_in_base(self, tracked: Tracked) -> bool:
        """Whether the base held the finding's code at least as often as the file did when it was found."""
        data = self._repository.file(self._spec.base_tree, tracked.finding.path, MAX_FILE_BYTES)
        return (
            data is not None and copies_in(Source(tracked.finding.path, data), tracked.anchor) >= tracked.anchor.copies
        )

    def has_same_base(self, tracked: Tracked) -> bool:
        return tracked.base == self._spec.base_tree

    def is_same_work(self, tracked: Tracked) -> bool:
        """Found on this branch, on a commit that it holds, or on a branch that has since been renamed or deleted."""
        spec = self._spec
        if tracked.branch == spec.change.branch or tracked.tree in (each.tree for each in spec.change.commits):
            return True
        gone = tracked.branch.startswith("refs/heads/") and self._repository.info(tracked.branch) is None
        return gone and tracked.finding.state == "open"

    def has(self, path: str) -> bool:
        return path in self._files or self.source(path) is not None

    def from_hit(self, hit: Hit) -> Tracked:
        finding = Finding(
            id="",
            path=hit.source.path,
            line=hit.line,
            end_line=hit.end_line,
            quote="",
            severity=hit.severity,
            title=mask(hit.title),
            explanation=mask(hit.explanation),
            source="check",
            rule=hit.rule,
        )
        return self.identified(self._placed(finding, hit.source, range(hit.line, hit.end_line + 1)))

    def from_report(self, finding: Finding) -> Tracked | None:
        placed = self.placed(finding)
        return placed and self.identified(placed)

    def placed(self, finding: Finding) -> Tracked | None:
        """A reviewer's finding on the lines that hold its quote, or None if none do."""
        if finding.path not in self._files:  # The pack spells an unprintable path with quotes and escapes.
            labelled = (path for path in self._files if listing.path_label(path).strip('"') == finding.path.strip('"'))
            finding = finding.model_copy(update={"path": next(labelled, finding.path)})
        file, source = self._files.get(finding.path), self.source(finding.path)
        kept = source and find_quote(source, finding.quote, finding.line)
        gone = file and file.old and find_quote(file.old, finding.quote, finding.line, file.removed)
        if file and file.old and gone:
            off = abs(_stood_at(file, gone) - finding.line)
            if not kept or (finding.line not in kept and off < abs(kept.start - finding.line)):
                return self._removed(finding, file, file.old, gone)
        return self._placed(finding, source, kept) if source and kept else None

    def moved(self, tracked: Tracked) -> Tracked | None:
        """An earlier finding on the lines that its code has now, or None if that code is gone."""
        finding = tracked.finding
        finding = finding.model_copy(update={"path": self.renamed(finding.path)})
        file = self._files.get(finding.path)
        if finding.removed and not self._files:  # Without the diff, it stands for as long as nothing was put back.
            now = self.source(finding.path)
            still_gone = self.has_same_base(tracked) and not (now and follow(tracked.anchor, now))
            return tracked if still_gone else None
        source = (file and file.old) if finding.removed else self.source(finding.path)
        lines = source and follow(tracked.anchor, source)
        if not (source and lines):
            return None
        if file and finding.removed:
            placed = self._removed(finding, file, source, lines) if file.removed.intersection(lines) else None
        else:
            placed = self._placed(finding, source, lines)
        kept = {"causes": list(map(self.renamed, tracked.causes)), "cause_lines": tracked.cause_lines}
        return placed and placed.model_copy(update={**kept, "refuted": tracked.refuted})

    def _placed(self, finding: Finding, source: Source, lines: range) -> Tracked:
        shown = listing.within(source, lines.start - _EXCERPT_CONTEXT, lines[:_EXCERPT_LINES][-1] + _EXCERPT_CONTEXT)
        place = {
            "line": lines.start,
            "end_line": lines[-1],
            "quote": "\n".join(source.lines[lines.start - 1 : lines[-1]])[:_MAX_QUOTE_CHARS],
            "excerpt": Excerpt(
                start=shown.start,
                before=lines.start - shown.start,
                lines=[source.lines[n - 1][:_EXCERPT_CHARS] for n in shown],
            ),
        }
        change = self._spec.change
        return Tracked(
            finding=finding.model_copy(update=place),
            anchor=anchor_at(source, lines),
            surroundings=digest(_code_around(source, lines)) if finding.source == "model" else "",
            branch=change.branch,
            base=self._spec.base_tree,
            tree=self._spec.head_tree,
            snapshot=change.snapshot,
        )

    def _removed(self, finding: Finding, file: ChangedFile, old: Source, lines: range) -> Tracked:
        line = _stood_at(file, lines)
        return self._placed(finding, old, lines).with_finding(line=line, end_line=line, removed=True, suggestion=None)

    def identified(self, new: Tracked) -> Tracked:
        """With the id of the known finding that it is, or else a new id that its content decides."""
        finding = new.finding
        known = {each.finding.id: each for each in self._store.findings_like(finding.path, new.anchor.code)}
        same = [each for each in (known | self._named).values() if self._is_same(new, each)]
        if same:
            chosen = max(same, key=lambda each: _title_likeness(finding, each.finding)).finding.id
        else:
            ids = (digest(finding.path, finding.rule, new.anchor.code, salt)[:6] for salt in count())
            chosen = next(each for each in ids if each not in self._named and not self._store.known(each))
        self._named[chosen] = new.with_finding(id=chosen)
        return self._named[chosen]

    def _is_same(self, new: Tracked, old: Tracked) -> bool:
        a, b = new.finding, old.finding
        same_code = new.anchor.code == old.anchor.code
        if a.rule != b.rule or (a.path != b.path and not same_code):
            return False
        # One reviewer does not reword its own finding, so a second title is a second fault.
        alike = _title_likeness(a, b) >= (1 if b.id in self._named else _SAME_TITLE)
        if not alike and not self._may_be_reworded(new, old, same_code):
            return False
        if old.tree == new.tree:
            now: Tracked | None = old
        elif (now := self.moved(old)) is None:
            # Its code went to another file or function, or was touched up and still has the fault.
            return b.id not in self._named and (same_code or (alike and _is_near_copy(new, old)))
        return bool(
            now and now.finding.path == a.path and now.finding.line <= a.end_line and a.line <= now.finding.end_line
        )

    def _may_be_reworded(self, new: Tracked, old: Tracked, same_code: bool) -> bool:
        if old.finding.id in self._named:
            return False
        if old.finding.state != "dismissed":
            return same_code
        # A dismissal covers its lines as they were. It must hide neither a graver fault nor one that came later.
        return new.surroundings == old.surroundings and not _is_graver(new.finding.severity, old.finding.severity)


def _code_around(source: Source, lines: range) -> list[str]:
    return [line for line in surroundings(source, lines) if line.strip() and not is_comment(line)]


def _stood_at(file: ChangedFile, old_lines: range) -> int:
    if file.new is None:
        return old_lines.start
    hunk = next(hunk for hunk in file.hunks if hunk.old and hunk.old.stop > old_lines.start)
    return max(min(hunk.new.start, len(file.new.lines)), 1)


def _is_graver(a: Severity, b: Severity) -> bool:
    return SEVERITIES.index(a) < SEVERITIES.index(b)


def _is_near_copy(a: Tracked, b: Tracked) -> bool:
    """A secret that was replaced by another is a new secret."""
    return a.finding.source == "model" and SequenceMatcher(None, a.anchor.code, b.anchor.code).ratio() >= 0.8


def _title_likeness(a: Finding, b: Finding) -> float:
    return SequenceMatcher(None, a.title.lower(), b.title.lower()).ratio()
