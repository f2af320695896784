"""The rest of the changed files, in order of use to a reviewer: what shares rare names with the change, or is near."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from agentd.codebase.source import Source
from agentd.review import listing
from agentd.review.symbols import COMMON_LINES, ChangedDefinition, main_edits

_STRETCH_LINES = 5
_NAMES = 20
_HALF_AS_NEAR = 4
_REACH = 100
"""This and _HALF_AS_NEAR are distances, counted in stretches."""
_SPREAD = ((-2, 0.25), (-1, 0.5), (0, 1.0), (1, 0.5), (2, 0.25))
"""What a name in one stretch gives to those around it."""


def neighbours(edits: Sequence[ChangedDefinition]) -> Iterator[tuple[Source, range]]:
    """Yield stretches of a few lines, the most useful first. Together they make up the whole of a small file."""
    edited = [(edit, edit.part.file.new) for edit in main_edits(edits) if edit.rows and edit.part.file.old]
    scored = [(score, new, at) for edit, new in edited if new for at, score in _scores(edit, new).items()]
    for _, source, stretch in sorted(scored, key=lambda entry: entry[0], reverse=True):
        yield source, listing.within(source, stretch * _STRETCH_LINES, (stretch + 1) * _STRETCH_LINES - 1)


def _scores(edit: ChangedDefinition, source: Source) -> dict[int, float]:
    changed = sorted({line // _STRETCH_LINES for line in edit.lines})
    first, last = changed[0], changed[-1]
    distances = {at: first - at for at in range(max(first - _REACH, 0), first)}
    for above, below in pairwise(changed):
        distances |= {at: min(at - above, below - at) for at in range(above, below)}
    distances |= {at: at - last for at in range(last, min(last + _REACH, len(source.lines) // _STRETCH_LINES + 1))}
    scores = {at: _HALF_AS_NEAR / (_HALF_AS_NEAR + distance) for at, distance in distances.items()}

    names = edit.names
    for name in [*{**names.defined, **names.members, **names.constants, **names.called, **names.other}][:_NAMES]:
        if len(lines := source.lines_naming(name, COMMON_LINES)) < COMMON_LINES:
            stretches = {line // _STRETCH_LINES for line in lines if line not in edit.part.file.added}
            for at in stretches:
                for step, share in _SPREAD:
                    scores[at + step] = scores.get(at + step, 0) + share / len(stretches)
    return scores
