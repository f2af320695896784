"""Send `agentd/state`, from which our own clients draw their lists and their status item."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict

from agentd.protocol import SEVERITIES, WAITING, Finding
from agentd.protocol.proposals import Standing
from agentd.protocol.status import ProposalBrief
from agentd.protocol.teams import TaskView, TeamView
from agentd.terminal import ago, one_line
from agentd_lsp import details
from agentd_lsp.diagnostics import Diagnostics
from agentd_lsp.editor import Editor
from agentd_lsp.link import Json, Link
from agentd_lsp.markdown import inline

_GATHER_SECONDS = 0.05
_MINUTE = 60
_MOST_TASKS = 100
_MOST_CHARACTERS = 200
_LABELS = {"blocked": "push blocked", "running": "reviewing", "not-reviewed": "not reviewed", "reviewed": "reviewed"}


class StateSender:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.diagnostics = Diagnostics(editor, self._note_findings)
        self._findings: defaultdict[Link, dict[str, list[Json]]] = defaultdict(dict)
        """The rows of each checkout's findings, by path."""
        self._sent: Json | None = None
        self._is_due = False

    def _note_findings(self, link: Link, path: str, findings: list[Finding]) -> None:
        """Take a file's findings. Typing that leaves their rows as they were sends nothing."""
        fields = {"id", "path", "line", "severity", "evidence", "changed"}
        place = {"root": link.root.as_uri(), "uri": self._editor.uri(link, path)}
        is_open = self._editor.buffer_version(link, path) is not None
        rows = [
            finding.model_dump(include=fields)
            | place
            | {"title": one_line(finding.title), "thread": _thread(finding) if is_open else None}
            for finding in findings
        ]
        if rows != self._findings[link].get(path, []):
            self._findings[link][path] = rows
            self.send_soon()

    def send_soon(self) -> None:
        if self._editor.is_ours and not self._is_due:
            self._is_due = True
            self._editor.start(self._send())

    async def follow_clock(self) -> None:
        """Keep the ages of proposals current."""
        while True:
            await asyncio.sleep(_MINUTE)
            self.send_soon()

    async def _send(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        await self.diagnostics.wait_until_placed()  # Otherwise a review that just ended would look clean.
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
            "hooks": link.has_hooks,
            "credentials": link.status and link.status.credentials,
            "findings": findings,
            **listed(link),
            "incomplete": overview.unread and one_line(overview.unread.reason or ""),
            "costToday": overview.cost_today,
        }


def listed(link: Link) -> Json:
    """Return the rows of a checkout's proposals, latest conversation, jobs, failed jobs and teams."""

    def row(fields: Json) -> Json:
        plain = {key: one_line(value) if isinstance(value, str) else value for key, value in fields.items()}
        return plain | {"root": link.root.as_uri()}

    overview = link.overview
    return {
        "proposals": [proposal_row(link, brief, link.standings.get(brief.id)) for brief in link.proposals],
        "conversation": overview.conversation and row(overview.conversation.model_dump(include={"id", "title"})),
        "jobs": [row(job.model_dump()) for job in overview.jobs],
        "failures": [row(job.model_dump(include={"id", "kind", "title", "reason"})) for job in overview.failures],
        "teams": list(map(team_row, link.teams)),
    }


def proposal_row(link: Link, brief: ProposalBrief, standing: Standing | None) -> Json:
    """Describe a proposal. It is called ready only if it has no flaw and does not conflict with the user's files."""
    is_waiting, state = brief.state in WAITING, brief.state
    caveats = [brief.caveat] if is_waiting and brief.caveat else []
    if is_waiting and standing and standing.applies == "conflicts":
        state = "conflicting"
        caveats.insert(0, f"it conflicts with your {', '.join(standing.conflicts) or 'files'}")
    elif state == "ready" and standing is None:
        state = "checking"
    elif state == "applied" and standing and standing.applies == "absent":  # It was applied on another branch.
        state = "absent"
        caveats.append("your files do not hold it")
    if brief.awaits_editor:
        caveats.append(f"an editor may not have changed {', '.join(brief.awaits_editor)}")
    caveat = one_line(", and ".join(caveats)) or None
    place = [
        "partly taken" if is_waiting and brief.has_taken_parts else None,
        brief.branch and f"on {brief.branch}",
        ago(time.time() - brief.created) if brief.created else None,
    ]
    if brief.awaits_editor and not is_waiting:
        headline = "is partly applied"
    elif state == "ready":
        headline = f"is ready, but {caveat}" if caveat else "is ready"
    else:
        headline = f"is not ready, as {caveat}" if is_waiting and caveat else f"is {state}"
    return brief.model_dump(include={"id", "partial", "failing", "flaws", "files"}) | {
        "root": link.root.as_uri(),
        "title": one_line(brief.title),
        "state": state,
        "stage": "waiting" if is_waiting else brief.state,
        "partlyTaken": is_waiting and brief.has_taken_parts,
        "caveat": caveat,
        "headline": headline,
        "standing": one_line(", ".join(filter(None, place))),
    }


def _thread(finding: Finding) -> Json:
    return {
        "line": finding.end_line,
        "markdown": f"#### {inline(finding.title)}\n\n{details.of_finding(finding)}",
        "hasSuggestion": finding.suggestion is not None,
        "hasReproduction": finding.proof is not None,
    }


def _status(link: Link) -> Json:
    if status := link.status:
        remedy = None
        if status.unread or status.state == "not-reviewed":
            remedy = "credentials" if not status.credentials else "review" if status.unread else None
        label, text = _LABELS[status.state], one_line(status.text)
        return {"state": status.state, "label": label, "text": text, "since": status.since, "remedy": remedy}
    if link.is_starting:
        label, text = "starting", "agentd is starting."
    elif link.connected:
        label, text = "checking", "agentd is finding out what has been reviewed."
    elif link.is_used:
        label, text = "daemon not running", "The daemon is not running, so it is not known what has been reviewed."
    else:
        label, text = "not reviewed", "Nothing has been reviewed in this repository yet."
    remedy = None if link.connected or link.is_starting else "review"
    return {"state": "unknown", "label": label, "text": text, "since": None, "remedy": remedy}


def team_row(team: TeamView) -> Json:
    """Describe a team, with a row for every member and for every task."""
    done = sum(task.status == "completed" for task in team.tasks)
    kept = {task.id for task in sorted(team.tasks, key=lambda task: task.status == "completed")[:_MOST_TASKS]}
    state = team.state + (f" ({team.reason})" if team.reason else "")
    return {
        "id": team.name,
        "kind": team.kind,
        "title": _words(team.goal),
        "state": team.state,
        "status": f"{_words(state)}, {done}/{len(team.tasks)} tasks done",
        "cost": team.usage.cost_usd,
        "members": [
            {
                "name": _words(member.name),
                "state": member.state,
                "status": one_line(member.status),
                "task": member.task and _words(member.task),
                "cost": member.usage.cost_usd,
            }
            for member in team.members
        ],
        "tasks": [_task(task, is_running=team.state == "running") for task in team.tasks if task.id in kept],
    }


def _task(task: TaskView, *, is_running: bool) -> Json:
    if not is_running and task.status != "completed":
        return {"id": _words(task.id), "subject": _words(task.subject), "state": "pending", "status": "not finished"}
    status = f"blocked by {', '.join(task.open_blockers)}" if task.open_blockers else task.status.replace("_", " ")
    return {
        "id": _words(task.id),
        "subject": _words(task.subject),
        "state": "blocked" if task.open_blockers else task.status,
        "status": _words(", ".join(filter(None, (status, task.owner)))),
    }


def _words(text: str) -> str:
    return one_line(" ".join(text.split())[:_MOST_CHARACTERS])
