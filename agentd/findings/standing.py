"""Which stored findings are still open or still there, which come first, and which block."""

from __future__ import annotations

from collections.abc import Iterable

from agentd.codebase.source import Source
from agentd.findings.anchor import follow
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.protocol import SEVERITIES, Finding
from agentd.settings.schema import ReviewSettings
from agentd.store.records import Tracked
from agentd.store.store import Store


def blocks(finding: Finding, settings: ReviewSettings) -> bool:
    return settings.block_on != "never" and SEVERITIES.index(finding.severity) <= SEVERITIES.index(settings.block_on)


def by_severity(finding: Finding) -> tuple[int, str, int]:
    return SEVERITIES.index(finding.severity), finding.path, finding.line


def still_open(ids: Iterable[str], store: Store) -> list[Finding]:
    """The gravest first."""
    known = (each.finding for each in map(store.known, ids) if each)
    return sorted((each for each in known if each.state == "open"), key=by_severity)


def still_there(tracked: Tracked, repository: Repository, commit: str) -> Tracked | None:
    """A finding with the lines that its code has in a commit, or None if that code is gone."""
    finding = tracked.finding
    if finding.removed:
        return tracked
    data = repository.file(commit, finding.path, MAX_FILE_BYTES)
    lines = None if data is None else follow(tracked.anchor, Source(finding.path, data))
    return tracked.with_finding(line=lines.start, end_line=lines[-1]) if lines else None
