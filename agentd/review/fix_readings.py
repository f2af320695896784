"""Count a file as read when a reviewer has read it up to a fix, and the fix's second review has read the rest."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from dataclasses import replace

from agentd.codebase.source import Source
from agentd.git.diff import Hunk, changed_entries, diff_blobs
from agentd.git.repository import Repository
from agentd.hashing import digest
from agentd.protocol import Data
from agentd.review.files import ChangedFile
from agentd.review.readings import Reading, reading_key, standing
from agentd.review.spec import ReviewSpec
from agentd.store.records import Tracked
from agentd.store.store import Store

_FIXES_IN_A_ROW = 8


class FixReading(Data):
    """What a second review made of one file that a fix changed. Its key has the file's blob after the fix."""

    old_blob: str
    fixed: list[str]
    findings: list[Tracked]


def save(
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


def reading_of(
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
    earlier = store.result(Reading, reading_key(spec, before)) or reading_of(spec, before, store, repository, steps - 1)
    if earlier is None:
        return None
    findings = standing([earlier]) | {tracked.finding.id: tracked for tracked in fix.findings}
    left = [tracked for name, tracked in findings.items() if name not in fix.fixed]
    return earlier.model_copy(update={"findings": left, "time": time.time()})
