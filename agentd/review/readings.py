"""What a reviewer made of each file's changes, keyed by their content, so that nothing is read twice."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from agentd.codebase.source import Source, is_comment
from agentd.findings.traces import load_text, surroundings
from agentd.git.diff import Hunk, changed_entries, diff_blobs
from agentd.git.repository import Repository
from agentd.hashing import digest
from agentd.protocol import Data
from agentd.review.files import ChangedFile, paths_of
from agentd.review.pack.packer import Pack
from agentd.review.pack.related import Callee
from agentd.review.pack.shards import CONTEXT_LINES, Shard
from agentd.review.pack.symbols import definitions_of
from agentd.review.spec import ReviewSpec
from agentd.review.team_notes import bearing_on
from agentd.store.records import Tracked
from agentd.store.store import Store

_FIXES_IN_A_ROW = 8


class Reading(Data):
    """A file's review. It is stored only once every changed line has reached a reviewer who then reported."""

    time: float
    findings: list[Tracked]
    """The findings in the file, and those that its reviewer reported in files that it was not reading."""
    beside: dict[str, str]
    """The other files that the reviewer saw changed, each with its blob from before; empty for a new file."""
    description: str
    callees: list[Callee] = []
    """The definitions that its changed lines call."""
    trees: list[str] = []
    """The base and the head of the change in which it was read."""


def reading_key(spec: ReviewSpec, file: ChangedFile) -> str:
    """Return a key without line numbers or distant code, so that a rebase over unrelated work keeps it."""
    old, new = file.old.lines if file.old else [], file.new.lines if file.new else []
    hunks: list[object] = []
    seen: list[str] | None = None
    for hunk in file.hunks:
        nearby = surroundings(file.new, hunk.new, CONTEXT_LINES) if file.new and file.old else ()
        around = [new[number - 1] for number in nearby]
        removed, added = old[hunk.old.start - 1 : hunk.old.stop - 1], new[hunk.new.start - 1 : hunk.new.stop - 1]
        # The line above tells apart two places in one function.
        hunks.append([removed, added, new[max(hunk.new.start - 2, 0) : hunk.new.start - 1], around != seen and around])
        seen = around
    sides = [entry and (entry.path, entry.mode) for entry in (file.diff.old, file.diff.new)]
    memory = (note.model_dump() for note in bearing_on(spec.memory, paths_of([file])))
    rules = spec.rules.for_path(*sorted(paths_of([file])))
    return digest(spec.reader, sides, hunks, *memory, *rules.items())


def reusable(
    spec: ReviewSpec, keys: Mapping[str, str], readable: Collection[str], store: Store, repository: Repository
) -> dict[str, Reading]:
    """Return the stored readings that still hold, by path. `readable` has every such file of the change."""

    def was_undone(path: str, old_blob: str) -> bool:
        if path in readable:
            return False
        now = repository.info(f"{spec.head_tree}:{path}")
        return (now.id if now else "") == old_blob

    def is_as_read(callee: Callee, trees: Sequence[str]) -> bool:
        """If the change itself edits a callee, the reader of that edit sees its callers. So one side may differ."""
        then, now = (_blobs(repository, callee.path, side) for side in (trees, (spec.base_tree, spec.head_tree)))
        return bool(then & now or _definitions(repository, callee, then) & _definitions(repository, callee, now))

    def holds(reading: Reading) -> bool:
        # The file may have been right only together with a change beside it that has since been taken back.
        undone = any(was_undone(path, blob) for path, blob in reading.beside.items())
        if undone or spec.description not in ("", reading.description):
            return False
        return spec.base_tree in reading.trees or all(is_as_read(callee, reading.trees) for callee in reading.callees)

    stored = {} if spec.no_cache else {path: store.result(Reading, key) for path, key in keys.items()}
    return {path: reading for path, reading in stored.items() if reading and holds(reading)}


def findings_of(readings: Iterable[Reading]) -> dict[str, Tracked]:
    """Return the findings of some readings, by id. Where they disagree, the later one knew more."""
    findings: dict[str, Tracked] = {}
    for reading in sorted(readings, key=lambda reading: reading.time):
        findings.update((tracked.finding.id, tracked) for tracked in reading.findings)
    return findings


def of_shard(spec: ReviewSpec, shard: Shard, pack: Pack, found: Collection[Tracked]) -> dict[str, Reading]:
    """Divide the report on a shard into a reading for each path."""
    olds, now = {part.file.path: part.file.diff.old for part in shard}, time.time()
    beside = {path: old.blob if old and old.path == path else "" for path, old in olds.items()}
    return {
        path: Reading(
            time=now,
            findings=[
                tracked for tracked in found if tracked.finding.path == path or tracked.finding.path not in beside
            ],
            beside=beside,
            description=spec.description,
            callees=sorted(pack.callees.get(path, ())),
            trees=[spec.base_tree, spec.head_tree],
        )
        for path in beside
    }


def _blobs(repository: Repository, path: str, trees: Iterable[str]) -> set[str]:
    """Return the versions of a file in some trees. Where a tree lacks the file, that is an empty string."""
    infos = (repository.info(f"{tree}:{path}") for tree in trees if repository.info(tree))
    return {info.id if info else "" for info in infos}


def _definitions(repository: Repository, callee: Callee, blobs: Iterable[str]) -> set[str]:
    """Return a digest of a callee's code in each of some versions of its file."""

    def code_in(blob: str) -> list[str]:
        if not (text := blob and load_text(repository, callee.path, blob)):
            return []
        definitions = definitions_of(callee.name, text.source)
        lines = (line for found in definitions for line in text.source.lines[found.start - 1 : found.end])
        return [line for line in lines if line.strip() and not is_comment(line)]

    return {digest(code_in(blob)) for blob in blobs}


class FixReading(Data):
    """What a second review made of one file that a fix changed. Its key has the file's blob after the fix."""

    old_blob: str
    fixed: list[str]
    findings: list[Tracked]


def save_fix_review(
    spec: ReviewSpec, read: Collection[str], found: Iterable[Tracked], store: Store, repository: Repository
) -> None:
    """Record a second review that read these files in full, and found none of the findings that were being fixed."""
    fixed, findings = [finding.id for finding in spec.fixing], list(found)
    store.save_results(
        {
            digest(spec.reader, file.new): FixReading(old_blob=file.old.blob, fixed=fixed, findings=findings)
            for file in changed_entries(repository, spec.base_tree, spec.head_tree)
            if file.old and file.new and file.path in read
        }
    )


def reading_through_fixes(
    spec: ReviewSpec, file: ChangedFile, store: Store, repository: Repository, steps: int = _FIXES_IN_A_ROW
) -> Reading | None:
    """Join the reading of a file's changes from before a fix with that of the fix, if there are both."""
    fix = store.result(FixReading, digest(spec.reader, file.diff.new)) if steps else None
    if not (fix and file.diff.new and repository.info(fix.old_blob)):
        return None
    source, old = Source(file.path, repository.read(fix.old_blob)), file.diff.old
    whole = (Hunk(range(1, 1), range(1, len(source.lines) + 1)),)
    hunks = diff_blobs(repository, old.blob, fix.old_blob) if old else whole
    before = replace(
        file, diff=replace(file.diff, new=file.diff.new._replace(blob=fix.old_blob)), new=source, hunks=hunks
    )
    earlier = store.result(Reading, reading_key(spec, before)) or reading_through_fixes(
        spec, before, store, repository, steps - 1
    )
    if earlier is None:
        return None
    findings = findings_of([earlier]) | {tracked.finding.id: tracked for tracked in fix.findings}
    left = [tracked for name, tracked in findings.items() if name not in fix.fixed]
    return earlier.model_copy(update={"findings": left, "time": time.time()})
