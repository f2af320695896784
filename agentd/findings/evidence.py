"""Record what a review saw: where a finding's code is, what caused it, and what fixed it."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import PurePosixPath

from agentd.codebase.source import Source
from agentd.findings.places import Found, Place
from agentd.findings.traces import FileText, load_text, searchable_words, surroundings
from agentd.findings.versions import Version
from agentd.git.diff import FileDiff, Hunk, diff_blobs, diff_trees
from agentd.git.history import commit_time
from agentd.git.repository import PRIVATE_COMMIT_TIME, Repository
from agentd.store.records import Clearing, Sighting, Trace, Tracked

_MAX_PARTS = 3
_MAX_SIGHTINGS = 8
_MAX_CLEARINGS = 20
_NAME = re.compile(r"[^\W\d]\w{2,}")


@dataclass(frozen=True, eq=False)
class _ChangedPart:
    """One hunk of a change, with both versions of its file."""

    path: str
    hunk: Hunk
    old: FileText | None
    new: FileText | None

    def trace(self) -> Trace:
        before = self.old.rows_of(self.hunk.old) if self.old else []
        if self.new is None:
            return Trace(path=self.path, blob="", line=1, end_line=0, code=[], above=[], below=[], before=before)
        return self.new.trace(self.hunk.new, before=before, earlier=self.old)

    @cached_property
    def rows(self) -> list[str]:
        sides = ((self.old, self.hunk.old), (self.new, self.hunk.new))
        return [row for text, lines in sides if text for row in text.rows_of(lines)]

    @cached_property
    def names(self) -> set[str]:
        enclosing = self.new.source.enclosing(self.hunk.new.start) if self.new else []
        module = [] if self.new else [PurePosixPath(self.path).stem]
        return {*_NAME.findall(" ".join(self.rows)), *(definition.name for definition in enclosing), *module}


class Difference:
    """What changed from one commit or tree to another. git is asked only once something needs it."""

    def __init__(self, repository: Repository, base: str | None, head: str) -> None:
        self._repository, self._base = repository, base
        self.head = Version(repository, head)
        self._parts = cache(self._read_parts)
        self._parts_in = cache(self._index_parts)

    def sighting(self, source: Source, lines: range, *, judged_by_model: bool, read: frozenset[str]) -> Sighting:
        """Record lines of the head. If the change did not add them, its parts in the `read` files caused the defect."""
        text = self.head.text(source.path)
        assert text is not None
        adding = [part for part in self._parts(source.path) if _overlap(part.hunk.new, lines)]
        causes = [] if adding else self.traces_near(text, lines, read)
        # Quoted lines that the change did not add were there before it too, and are no sign of the defect.
        kept = (line for line in lines if adding and not any(line in part.hunk.new for part in adding))
        before = [row for part in adding if part.old for row in part.old.rows_of(part.hunk.old)]
        before += [row for line in kept for row in text.rows_of(range(line, line + 1))]
        trace = text.trace(lines, before=before, earlier=adding[0].old if adding else None)
        return self._sighting(trace, causes, text.surroundings_digest(lines) if judged_by_model else "")

    def sighting_of_removal(self, path: str, old_lines: range) -> Sighting:
        """Record lines that the change removed, by what it left in their place."""
        part = next(part for part in self._parts(path) if _overlap(part.hunk.old, old_lines))
        removed = replace(part, hunk=Hunk(old_lines, part.hunk.new))
        return self._sighting(removed.trace(), [], "")

    def traces_near(self, text: FileText, lines: range, paths: frozenset[str]) -> list[Trace]:
        """Choose the few parts of the change that most probably bear on some lines, among those in `paths`.

        Those are the parts in the same function, or else those that share a name with the lines, or else any.
        """
        own_path, function = text.source.path, surroundings(text.source, lines)
        names = set(_NAME.findall(" ".join(text.rows_of(lines))))
        own = [part for part in self._parts(own_path) if part.rows]
        parts, positions = self._parts_in(paths)
        inside = [
            part
            for part in own
            if part.path == own_path and part.hunk.new.start <= function.stop and function.start <= part.hunk.new.stop
        ]
        related = [part for part in own if not names.isdisjoint(part.names)]
        related += (parts[at] for at in sorted({at for name in names for at in positions.get(name, ())}))
        chosen = list(dict.fromkeys(inside or related or own + parts))
        chosen.sort(key=lambda part: (part.path != own_path, abs(part.hunk.new.start - lines.start)))
        return [part.trace() for part in chosen[:_MAX_PARTS]]

    def removed_lines(self, path: str, rows: Sequence[str]) -> range | None:
        """Return the lines of the first hunk of a file that removed these rows."""
        hunks = (
            part.hunk.old for part in self._parts(path) if part.old and set(rows) & set(part.old.rows_of(part.hunk.old))
        )
        return next(hunks, None)

    @property
    def paths(self) -> list[str]:
        return list(self._files)

    def _sighting(self, trace: Trace, causes: list[Trace], surroundings: str) -> Sighting:
        head, repository = self.head.commit, self._repository
        base = self._base and repository.peel(self._base, "commit")
        return Sighting(
            trace=trace, causes=causes, surroundings=surroundings, commit=head, tree=repository.tree(head), base=base
        )

    @cached_property
    def _files(self) -> dict[str, FileDiff]:
        base = self._base or self._repository.empty_tree
        return {file.path: file for file in diff_trees(self._repository, base, self.head.commit)}

    def _index_parts(self, paths: frozenset[str]) -> tuple[list[_ChangedPart], dict[str, list[int]]]:
        """Return the parts of some files, and for each name the positions of the parts that have it."""
        parts = [part for path in sorted(paths) for part in self._parts(path) if part.rows]
        positions: dict[str, list[int]] = {}
        for position, part in enumerate(parts):
            for name in part.names:
                positions.setdefault(name, []).append(position)
        return parts, positions

    def _read_parts(self, path: str) -> list[_ChangedPart]:
        if (file := self._files.get(path)) is None:
            return []
        old, new = (entry and load_text(self._repository, entry.path, entry.blob) for entry in (file.old, file.new))
        hunks = file.hunks
        if hunks is None and old and new:  # An attribute made git take the file for binary.
            hunks = diff_blobs(self._repository, old.blob, new.blob)
        elif hunks is None:
            hunks = (Hunk(*(range(1, len(text.source.lines) + 1 if text else 1) for text in (old, new))),)
        parts = [_ChangedPart(path, hunk, old or None, new or None) for hunk in hunks if old or new]
        if old and old.source.path != path:  # To the code that uses it, a renamed file is a deleted one.
            parts.append(
                _ChangedPart(old.source.path, Hunk(range(1, len(old.source.lines) + 1), range(1, 1)), old, None)
            )
        return parts


def with_sighting(tracked: Tracked, sighting: Sighting) -> Tracked:
    """Add a sighting. The first is always kept, since older branches have the code as it was then."""
    others = [old for old in tracked.sightings if old.model_copy(update={"commit": sighting.commit}) != sighting]
    kept = [*others[: _MAX_SIGHTINGS - 2], *others[_MAX_SIGHTINGS - 2 :][-1:]]
    return tracked.model_copy(update={"sightings": [sighting, *kept]})


def sighted_again(found: Found, version: Version) -> Sighting:
    """Record where a finding's code has gone, and keep what the reviewer had seen of it."""

    def retraced(trace: Trace, place: Place | None) -> Trace:
        text = place and place.condition in ("same", "nearby") and version.text(place.path)
        if not (place and text and trace.code):
            return trace
        new = text.trace(place.lines, before=trace.before)
        new = new.model_copy(update={"twins": [*new.twins, *trace.twins][: len(new.twins) + 4]})
        # Its own blob would make the function pass for the one that the reviewer saw.
        return new if place.condition == "same" else new.model_copy(update={"blob": trace.blob or "?"})

    sighting = found.sighting
    changes = {
        "trace": retraced(sighting.trace, found.place),
        "causes": list(map(retraced, sighting.causes, found.causes)),
        "commit": version.commit,
        "tree": version.repository.tree(version.commit),
    }
    return sighting if sighting.in_history else sighting.model_copy(update=changes)


def cleared(found: Found, version: Version, read: Collection[str] = ()) -> Tracked:
    """Record that a finding does not hold in this version, nor in any other that has the same fix.

    `read` are the changed files that whoever cleared it had read.
    """
    repository, sighting = version.repository, found.sighting
    text = version.text(found.place.path)
    is_edited = text and sighting.trace.code and found.place.condition in ("edited", "restored")
    replacement = text.rows_of(found.place.lines) if text and is_edited else []
    pairs = zip(sighting.causes, found.causes, strict=True)
    fixes = [
        edited.trace(place.lines, before=trace.code)
        for trace, place in pairs
        if place and trace.code and place.condition in ("edited", "restored") and (edited := version.text(place.path))
    ]
    if text and not (replacement or fixes):
        since = sighting.tree if repository.info(sighting.tree) else sighting.base
        difference = Difference(repository, since if since and repository.info(since) else None, version.commit)
        fixes = difference.traces_near(text, found.place.lines, frozenset(read or difference.paths))
    clearing = Clearing(time=time.time(), commit=version.commit, replacement=replacement, fixes=fixes)
    return found.tracked.model_copy(update={"clearings": [clearing, *found.tracked.clearings][:_MAX_CLEARINGS]})


def reopened(tracked: Tracked, version: Version) -> Tracked:
    """Drop the clearings that hold in a version which has been shown to have the defect."""
    found = version.locate(tracked) if tracked.clearings else None
    mistaken = version.clearings_of(found) if found else []
    return tracked.model_copy(
        update={"clearings": [clearing for clearing in tracked.clearings if clearing not in mistaken]}
    )


def introducing_commit(repository: Repository, sighting: Sighting) -> str | None:
    """Return the commit that brought the defect, or None if only a snapshot or a proposal has it."""
    if sighting.in_history:
        return sighting.commit or None
    trace, git = next(iter(sighting.causes), sighting.trace), repository.git
    if not repository.peel(sighting.commit, "commit"):
        return None
    if trace.code:
        # One blame of the change serves all findings in a file. Only older lines need the rest of the history.
        change = f"{sighting.base}..{sighting.commit}"
        in_change = _blame(repository, trace.path, change) if sighting.base else {}
        lines = range(trace.line, trace.end_line + 1)
        if all(line in in_change for line in lines):
            commits = {in_change[line] for line in lines}
        else:
            only_these = f"-L{trace.line},{trace.end_line}"
            commits = set(_blame(repository, trace.path, "--root", only_these, sighting.commit).values())
    else:
        since = [f"^{sighting.base}"] if sighting.base else []
        removed = max(searchable_words(trace.before), key=len, default="")
        commits = set(
            git.text(
                "log", "-1", "--format=%H", f"-S{removed}", sighting.commit, *since, "--", trace.path, ok=(0, 128)
            ).split()
        )
    times = {commit: commit_time(repository, commit) for commit in commits}
    if not times or PRIVATE_COMMIT_TIME in times.values():
        return None
    if len(commits) > 1:  # The lines became a defect with the last of them.
        commits = set(git.text("merge-base", "--independent", *commits).split())
    return max(commits, key=times.__getitem__)


def _overlap(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


@lru_cache(maxsize=32)
def _blame(repository: Repository, path: str, *selection: str) -> dict[int, str]:
    """Return the commit that brought each line, by its number. Lines from before a selected range are left out."""
    flags = ("--porcelain", "--no-textconv", "--no-ignore-revs-file", "-M", "-C")
    blamed = repository.git.text("blame", *flags, *selection, "--", path, ok=(0, 128))
    commits, earlier, commit = {}, set(), ""
    for row in blamed.split("\n"):
        if header := re.match(r"([0-9a-f]{40,64}) \d+ (\d+)", row):
            commits[int(header[2])] = commit = header[1]
        elif row == "boundary":
            earlier.add(commit)
    return {line: commit for line, commit in commits.items() if commit not in earlier}
