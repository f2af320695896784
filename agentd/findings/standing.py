"""Which findings block, and in which order they are shown."""

from __future__ import annotations

from collections.abc import Iterable

from agentd.protocol import SEVERITIES, Finding
from agentd.settings.schema import ReviewSettings
from agentd.store.store import Store


def blocks(finding: Finding, settings: ReviewSettings) -> bool:
    return settings.block_on != "never" and SEVERITIES.index(finding.severity) <= SEVERITIES.index(settings.block_on)


def by_severity(finding: Finding) -> tuple[int, str, int]:
    return SEVERITIES.index(finding.severity), finding.path, finding.line


def still_open(ids: Iterable[str], store: Store) -> list[Finding]:
    """Return those of the findings that are not dismissed or refuted, with the gravest first."""
    known = (tracked.finding for tracked in map(store.known, ids) if tracked)
    return sorted((finding for finding in known if finding.state == "open"), key=by_severity)
