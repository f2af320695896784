"""Where a finding's code is in one version of the project, and how it compares with what the reviewer saw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agentd.codebase.source import Source
from agentd.protocol import Excerpt, Finding
from agentd.store.records import Sighting, Tracked

_EXCERPT_CONTEXT = 2
_EXCERPT_LINES = 12
_EXCERPT_CHARS = 200
_MAX_QUOTE_CHARS = 8000

Condition = Literal["same", "nearby", "edited", "restored"]
"""How code compares with what a reviewer saw. With `nearby` only the function around it differs, and with `restored`
its lines are back to what they were before the defect."""


@dataclass(frozen=True)
class Place:
    path: str
    lines: range
    condition: Condition


@dataclass(frozen=True)
class Found:
    """A finding as one version has it."""

    tracked: Tracked
    sighting: Sighting
    place: Place
    causes: Sequence[Place | None] = ()
    """Where each of the sighting's causes is."""

    @property
    def condition(self) -> Condition:
        """The condition of the code and its causes together."""
        conditions = [cause.condition if cause else "restored" for cause in self.causes]
        if conditions and set(conditions) != {"same"}:
            return "restored" if set(conditions) == {"restored"} else "edited"
        return self.place.condition

    @property
    def has_moved(self) -> bool:
        return self.place.path != self.sighting.trace.path


def at_lines(finding: Finding, source: Source, lines: range) -> Finding:
    """Return a finding with the place, the quote and the excerpt of these lines."""
    first = max(lines.start - _EXCERPT_CONTEXT, 1)
    shown = source.lines[first - 1 : lines[:_EXCERPT_LINES][-1] + _EXCERPT_CONTEXT]
    place = {
        "path": source.path,
        "line": lines.start,
        "end_line": lines[-1],
        "quote": "\n".join(source.lines[lines.start - 1 : lines[-1]])[:_MAX_QUOTE_CHARS],
        "excerpt": Excerpt(start=first, before=lines.start - first, lines=[line[:_EXCERPT_CHARS] for line in shown]),
    }
    return finding.model_copy(update=place)
