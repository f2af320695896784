"""Several specialists' reports of one defect become one finding, which keeps what each of them said."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from agentd.protocol import Finding
from agentd.review.deep.positions import rank, weighed
from agentd.review.deep.specialists import words
from agentd.store.records import Tracked

_SAME_TITLE = 0.75
_SAME_STORY = 0.5
_STEM_LETTERS = 5
_FILLER = words("a an and are as at be by can for from if in instead is it its of on or so that the this to when with")


def merged(reports: Iterable[Tracked], known_titles: Collection[str]) -> list[Tracked]:
    """Merge the reports of the same defect. An earlier review's title wins, so that the finding keeps its id."""

    def precedence(tracked: Tracked) -> tuple[bool, tuple[int, int]]:
        return tracked.finding.title not in known_titles, rank(tracked.finding.positions[0])

    found: list[Tracked] = []
    for report in sorted(reports, key=precedence):
        same = next((number for number, tracked in enumerate(found) if _is_same(tracked.finding, report.finding)), None)
        if same is None:
            found.append(report)
        else:
            found[same] = joined(found[same], report)
    return [weighed(tracked) for tracked in found]


def joined(kept: Tracked, duplicate: Tracked) -> Tracked:
    reporters = {position.by for position in kept.finding.positions}
    more = [position for position in duplicate.finding.positions if position.by not in reporters]
    return kept.with_finding(positions=[*kept.finding.positions, *more])


def overlap(a: Finding, b: Finding) -> bool:
    return (a.path, a.removed) == (b.path, b.removed) and a.line <= b.end_line and b.line <= a.end_line


def _is_same(a: Finding, b: Finding) -> bool:
    """A wrong merge would hide a defect, so only plain cases merge here. The advocate is asked about the rest."""
    if not overlap(a, b):
        return False
    if a.title.lower() == b.title.lower():
        return True
    if any(position.by == b.positions[0].by for position in a.positions):  # Nobody rewords their own finding.
        return False
    titles = _likeness(a.title, b.title)
    stories = _likeness(a.explanation, b.explanation, but=f"{a.quote} {b.quote}")
    return titles >= _SAME_TITLE or min(titles, stories) >= _SAME_STORY


def _likeness(a: str, b: str, but: str = "") -> float:
    """Return the share of words in common, leaving out those in `but`: any two defects of a line share its names."""
    first, second = ({word[:_STEM_LETTERS] for word in words(text) - _FILLER - words(but)} for text in (a, b))
    return 2 * len(first & second) / max(len(first) + len(second), 1)
