"""Findings as diagnostics and hovers, and the state that our own clients show."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Iterable
from pathlib import Path

from lsprotocol import types

from agentd.protocol import SEVERITIES, Finding
from agentd.terminal import one_line, visible
from agentd_lsp import teams
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.placing import place

_STATE_SECONDS = 0.05
_LOOK_AGAIN_SECONDS = 1
_PROOF_LINES = 15
_MENTION = re.compile(r"([\w./-]+\.\w+):(\d{1,7})\b")
_PASSES = {"base": "passes on the base", "fix": "passes with the fix", None: "has not passed"}
_SEVERITY = {
    "critical": types.DiagnosticSeverity.Error,
    "high": types.DiagnosticSeverity.Error,
    "medium": types.DiagnosticSeverity.Warning,
    "low": types.DiagnosticSeverity.Information,
}

Placed = list[tuple[Finding, range]]


class Diagnostics:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._placed: dict[tuple[Path, str], Placed] = {}
        self._published: dict[tuple[Path, str], str] = {}
        self._stamps: dict[tuple[Path, str], object] = {}
        self._state: Json | None = None
        self._state_due: asyncio.TimerHandle | None = None

    def at(self, link: Link, path: str, first: int, last: int) -> Placed:
        """The findings on some lines, counted from 0."""
        return [
            each for each in self._placed.get((link.root, path), ()) if each[1].start <= last and first < each[1].stop
        ]

    def refresh(self, link: Link, paths: Iterable[str]) -> None:
        for path in sorted(paths, key=lambda path: self._editor.buffer_version(link, path) is None):
            self._publish(link, path)
        if self._editor.is_ours and self._state_due is None:
            self._state_due = asyncio.get_running_loop().call_later(_STATE_SECONDS, self._send_state)

    def stop(self) -> None:
        if self._state_due:
            self._state_due.cancel()

    async def follow_disk(self) -> None:
        """A branch switch changes files that are not open, and not every client can say so."""
        while True:
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            for link in self._editor.links.values():
                paths = [path for path, findings in link.findings.items() if findings]
                if changed := [path for path in paths if self._stamps.get((link.root, path)) != _stamp(link, path)]:
                    self.refresh(link, changed)

    def _publish(self, link: Link, path: str) -> None:
        editor, key = self._editor, (link.root, path)
        findings, unread = link.findings.get(path, {}), link.overview.unread
        version = editor.buffer_version(link, path)
        missed = unread.reason if unread and path in unread.paths and version is not None else None
        if not (findings or missed or key in self._published):
            return
        self._stamps[key] = _stamp(link, path)
        text = editor.text(link, path)
        self._placed[key] = [(each, lines) for each in findings.values() if (lines := place(each, text))]
        shown = [self._diagnostic(link, finding, text.span(lines)) for finding, lines in self._placed[key]]
        if missed:
            message, severity = f"Not reviewed: {one_line(missed)}", types.DiagnosticSeverity.Information
            shown.append(types.Diagnostic(_start_of(0), message, severity, "incomplete", source="agentd"))
        uri, before = editor.uri(link, path), self._published.pop(key, None)
        if before and before != uri:  # The file was opened under another spelling.
            editor.text_document_publish_diagnostics(types.PublishDiagnosticsParams(before, []))
        if shown:
            self._published[key] = uri
        if shown or before == uri:
            editor.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, shown, version))

    def _diagnostic(self, link: Link, finding: Finding, span: types.Range) -> types.Diagnostic:
        related = []
        for path, line in dict.fromkeys(_MENTION.findall(finding.explanation)):
            if ".." not in path and os.path.isfile(link.root / path.lstrip("/")):
                location = types.Location(self._editor.uri(link, path.lstrip("/")), _start_of(max(int(line) - 1, 0)))
                related.append(types.DiagnosticRelatedInformation(location, "Named in the explanation"))
        disputes = "".join(f"\n{one_line(each.summary)}" for each in finding.disagreements)
        return types.Diagnostic(
            range=span,
            message=f"{one_line(finding.title)} ({finding.severity}, {finding.evidence}){disputes}",
            severity=_SEVERITY[finding.severity],
            code=finding.id,
            source="agentd",
            related_information=related or None,
        )

    def _send_state(self) -> None:
        self._state_due = None
        state = {"repositories": [self._repository(link) for link in self._editor.links.values()]}
        if state != self._state:
            self._state = state
            self._editor.protocol.notify("agentd/state", state)

    def _repository(self, link: Link) -> Json:
        placed = [each for (root, _), found in self._placed.items() if root == link.root for each in found]
        placed.sort(key=lambda each: (SEVERITIES.index(each[0].severity), each[0].path, each[1].start))
        overview = link.overview
        return {
            "uri": link.root.as_uri(),
            "connected": link.connected,
            "findings": [
                {
                    "id": finding.id,
                    "uri": self._editor.uri(link, finding.path),
                    "path": finding.path,
                    "line": lines.start + 1,
                    "severity": finding.severity,
                    "evidence": finding.evidence,
                    "title": one_line(finding.title),
                }
                for finding, lines in placed
            ],
            **listed(link),
            "incomplete": overview.unread and one_line(overview.unread.reason or ""),
            "costToday": overview.cost_today,
        }


def _start_of(line: int) -> types.Range:
    return types.Range(types.Position(line, 0), types.Position(line, 0))


def _stamp(link: Link, path: str) -> object:
    try:
        found = os.stat(os.path.join(link.root, path))
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def listed(link: Link) -> Json:
    def plain(fields: Json) -> Json:
        return {key: one_line(value) if isinstance(value, str) else value for key, value in fields.items()}

    return {
        "proposals": [plain(each.model_dump()) for each in link.overview.proposals],
        "jobs": [plain(each.model_dump()) for each in link.overview.jobs],
        "teams": list(map(teams.shown, link.teams)),
    }


def hover(placed: Placed) -> types.Hover | None:
    rows: list[str] = []
    for finding, _ in placed:
        rows += [f"{finding.title} ({finding.severity}, {finding.evidence}, {finding.id})", "", finding.explanation, ""]
        if finding.suggestion:
            rows += ["Suggested:", finding.suggestion, ""]
        if proof := finding.proof:
            rows.append(f"Reproduction (fails here, {_PASSES[proof.passes]}): {proof.command}")
            rows += [*proof.output.strip().split("\n")[-_PROOF_LINES:], ""]
    text = visible("\n".join(rows).strip())
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text)) if rows else None
