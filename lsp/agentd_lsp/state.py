"""Send `agentd/state`, from which our own clients draw their lists and their status item."""

from __future__ import annotations

import asyncio
from collections import defaultdict

from agentd.protocol import SEVERITIES, Finding, StatusBrief
from agentd.terminal import one_line
from agentd_lsp import teams
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link

_GATHER_SECONDS = 0.05
_LABELS = {"blocked": "push blocked", "running": "reviewing", "not-reviewed": "not reviewed", "reviewed": "reviewed"}


class StateSender:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._findings: defaultdict[Link, dict[str, list[Json]]] = defaultdict(dict)
        """The rows of each checkout's findings, by path."""
        self._sent: Json | None = None
        self._is_due = False

    def note_findings(self, link: Link, path: str, findings: list[Finding]) -> None:
        """Take a file's findings. Typing that leaves their rows as they were sends nothing."""
        fields = {"id", "path", "line", "severity", "evidence", "changed"}
        place = {"root": link.root.as_uri(), "uri": self._editor.uri(link, path)}
        rows = [finding.model_dump(include=fields) | place | {"title": one_line(finding.title)} for finding in findings]
        if rows != self._findings[link].get(path, []):
            self._findings[link][path] = rows
            self.send_soon()

    def send_soon(self) -> None:
        if self._editor.is_ours and not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._send)

    def _send(self) -> None:
        self._is_due = False
        state = {"repositories": [self._repository(link) for link in self._editor.links.values()]}
        if state != self._sent:
            self._sent = state
            self._editor.protocol.notify("agentd/state", state)

    def _repository(self, link: Link) -> Json:
        findings = [row for rows in self._findings[link].values() for row in rows]
        findings.sort(key=lambda row: (SEVERITIES.index(row["severity"]), row["path"], row["line"]))
        overview = link.overview
        return {
            "uri": link.root.as_uri(),
            "gitDir": link.common_dir.as_uri(),
            "connected": link.connected,
            "status": _status(link),
            "findings": findings,
            **listed(link),
            "incomplete": overview.unread and one_line(overview.unread.reason or ""),
            "costToday": overview.cost_today,
        }


def listed(link: Link) -> Json:
    """Return the rows of a checkout's proposals, jobs, failed jobs and teams."""

    def row(fields: Json) -> Json:
        plain = {key: one_line(value) if isinstance(value, str) else value for key, value in fields.items()}
        return plain | {"root": link.root.as_uri()}

    overview = link.overview
    return {
        "proposals": [row(proposal.model_dump()) for proposal in overview.proposals],
        "jobs": [row(job.model_dump()) for job in overview.jobs],
        "failures": [row(job.model_dump(include={"id", "kind", "title", "reason"})) for job in overview.failures],
        "teams": list(map(teams.shown, link.teams)),
    }


def _status(link: Link) -> Json:
    if link.status:
        return _known_status(link.status)
    if link.connected:
        label, text = "checking", "agentd is finding out what has been reviewed."
    elif link.is_used:
        label, text = "daemon not running", "The daemon is not running, so it is not known what has been reviewed."
    else:
        label, text = "not reviewed", "Nothing has been reviewed in this repository yet."
    remedy = None if link.connected else "review"
    return {"state": "unknown", "label": label, "text": text, "since": None, "remedy": remedy}


def _known_status(status: StatusBrief) -> Json:
    remedy = None
    if status.unread or status.state == "not-reviewed":
        remedy = "credentials" if not status.credentials else "review" if status.unread else None
    return {
        "state": status.state,
        "label": _LABELS[status.state],
        "text": one_line(status.text),
        "since": status.since,
        "remedy": remedy,
    }
