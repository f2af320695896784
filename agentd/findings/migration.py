"""Give sightings to the findings of 0.1.0 and 0.2.0, which tied each to a branch and stored `fixed`."""

from __future__ import annotations

from contextlib import suppress

from agentd.codebase.source import Source
from agentd.errors import AgentdError
from agentd.findings.evidence import Difference
from agentd.findings.traces import FileText, normal
from agentd.git.repository import Repository
from agentd.jobs.state import DaemonState
from agentd.store.records import Sighting, Tracked


def migrate(daemon: DaemonState) -> None:
    if old := daemon.store.findings_without_keys():
        differences: dict[tuple[str, str], Difference] = {}
        daemon.store.save_findings(_migrated(tracked, daemon.repository, differences) for tracked in old)


def _migrated(tracked: Tracked, repository: Repository, differences: dict[tuple[str, str], Difference]) -> Tracked:
    """Return a finding in the present form.

    The old releases also called a finding fixed when its file was renamed or its branch was deleted.
    Such a finding is open again wherever its very code still is. Where that was edited, it stays fixed.
    """
    if tracked.sightings:
        return tracked
    finding, trees = tracked.finding, (tracked.base, tracked.tree)
    sighting = None
    if all(tree and repository.info(tree) for tree in trees):
        with suppress(AgentdError):
            sighting = _from_trees(tracked, differences.setdefault(trees, Difference(repository, *trees)))
    facts = {"surroundings": "" if finding.removed else tracked.surroundings, "exact_only": finding.state == "fixed"}
    sighting = (sighting or _from_excerpt(tracked)).model_copy(update=facts)
    tracked = tracked.with_finding(state="open") if finding.state == "fixed" else tracked
    return tracked.model_copy(update={"sightings": [sighting]})


def _from_trees(tracked: Tracked, difference: Difference) -> Sighting | None:
    finding, lines = tracked.finding, range(tracked.finding.line, tracked.finding.end_line + 1)
    text = difference.head.text(finding.path)
    if finding.removed:
        removed = difference.removed_lines(
            finding.path, [row for line in finding.quote.split("\n") if (row := normal(line))]
        )
        return difference.sighting_of_removal(finding.path, removed) if removed else None
    if text is None or lines[-1] > len(text.source.lines):
        return None
    return difference.sighting(text.source, lines, judged_by_model=False, read=frozenset(tracked.causes))


def _from_excerpt(tracked: Tracked) -> Sighting:
    """Without the reviewed files, the lines that were shown with the finding must do."""
    finding, excerpt = tracked.finding, tracked.finding.excerpt
    quoted = finding.quote.split("\n")
    above = excerpt.lines[: excerpt.before] if excerpt else []
    below = excerpt.lines[excerpt.before + len(quoted) :] if excerpt else []
    text = FileText(Source(finding.path, "\n".join([*above, *quoted, *below, ""]).encode(errors="replace")), "unknown")
    trace = text.trace(range(len(above) + 1, len(above) + len(quoted) + 1))
    changes: dict[str, object] = {"line": finding.line, "end_line": finding.end_line}
    if finding.removed:
        changes |= {"code": [], "before": trace.code}
    return Sighting(trace=trace.model_copy(update=changes), commit="", tree=tracked.tree)
