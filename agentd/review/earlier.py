"""What the stored findings of earlier reviews mean for this change."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from agentd.hashing import digest
from agentd.review.files import ChangedFile
from agentd.review.findings import Tracker
from agentd.store.records import Tracked


@dataclass(frozen=True)
class Earlier:
    now: Tracked
    """On the lines that its code has now."""
    standing: Literal["open", "dismissed", "fixed", "pushed"]
    """`pushed` is open too, but belongs to work before this change, and so does not block it."""
    untouched: bool
    """Whether the function around it is as it was. If so, it holds until a reviewer says that it is fixed."""


def earlier_findings(stored: Iterable[Tracked], changed: Collection[str], tracker: Tracker) -> Iterator[Earlier]:
    """The model's findings that concern the changed files, and whose code is still there."""
    for old in stored:
        if old.finding.source == "check" or not any(map(changed.__contains__, map(tracker.renamed, old.causes))):
            continue
        if (now := tracker.moved(old)) is None:
            continue
        # Code that this change adds is its own on any branch. Other code takes the same line of work.
        added = not old.finding.removed and not tracker.was_in_base(old)
        if added or tracker.is_same_work(old):
            state = old.finding.state
            pushed = state == "open" and not added and not tracker.has_same_base(old)
            yield Earlier(now, "pushed" if pushed else state, now.surroundings == old.surroundings)


def changed_lines(files: Iterable[ChangedFile]) -> list[str]:
    """A short digest of each line that the files add or remove."""
    sides = (
        (file, side, numbers) for file in files for side, numbers in ((file.new, file.added), (file.old, file.removed))
    )
    return sorted(
        {
            digest(side is file.new, text)[:8]
            for file, side, numbers in sides
            if side
            for n in numbers
            for text in side.lines[n - 1 : n]
        }
    )
