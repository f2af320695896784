"""Teams as text. Each section of a dashboard begins with what matters most, in case the screen is short."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from agentd.proposals import render
from agentd.protocol.teams import MemberView, MessageView, TaskView, TeamView
from agentd.style import Style, dollars
from agentd.terminal import one_line

_MESSAGES = 10
_BRIEF = 160
_COLORS = {"working": "green", "in_progress": "green", "dead": "red", "interrupted": "yellow"}
_TASK_ORDER = ("in_progress", "pending", "completed")
_ENVELOPE = ("type", "from", "timestamp", "requestId", "request_id")

_Row = tuple[Sequence[str], str | None]
"""A table's cells, and their colour."""


def listing(teams: Sequence[TeamView], style: Style) -> str:
    rows = [
        (
            team.name,
            time.strftime("%b %d %H:%M", time.localtime(team.created)),
            team.state,
            str(len(team.members)),
            _done(team),
            dollars(team.usage.cost_usd),
            _brief(team.goal, 60),
        )
        for team in teams
    ]
    heading = ("TEAM", "STARTED", "STATE", "MEMBERS", "TASKS", "COST", "GOAL")
    return style.table(heading, rows) if rows else "No teams yet. Start one: agentd team run GOAL"


def dashboard(team: TeamView, style: Style) -> str:
    head = [_title(team, style), *filter(None, [_brief(team.goal), _next_step(team, style)])]
    members = sorted(team.members, key=lambda member: (not member.waits_for_user, member.state == "stopped"))
    tasks = sorted(team.tasks, key=lambda task: _TASK_ORDER.index(task.status))
    messages = [_message(message, style) for message in team.messages[::-1][:_MESSAGES]]
    sections = [
        head,
        _table(("MEMBER", "TYPE", "TASK", "COST", "STATE"), list(map(_member_row, members)), style),
        _table(("TASK", "STATE", "OWNER", "SUBJECT"), list(map(_task_row, tasks)), style),
        [style.dim("MESSAGES, newest first"), *messages] if messages else [],
        _proposals(team),
    ]
    return "\n\n".join("\n".join(rows) for rows in sections if rows)


def changes(before: TeamView, team: TeamView, style: Style) -> str:
    """Return a line for each thing that has changed, other than the cost."""

    def facts(team: TeamView) -> list[str]:
        return [
            *(one_line(f"{member.name}: {member.status}") for member in team.members),
            *map(_task_line, team.tasks),
            *_proposals(team),
        ]

    known = set(facts(before))
    rows = [_message(message, style) for message in team.messages if message not in before.messages]
    now = style.dim(time.strftime("%H:%M:%S"))
    rows += [f"{now} {fact}" for fact in facts(team) if fact not in known]
    if team.state != before.state:
        rows.append(f"{now} {_title(team, style)}")
    return "\n".join(rows)


def status(member: MemberView) -> str:
    parts = [
        member.state + (f" ({_brief(member.reason)})" if member.reason else ""),
        member.waits_for_user and "waits for you",
        member.awaits_plan_approval and member.state in ("working", "idle") and "awaits plan approval",
        member.mode and f"{member.mode} mode",
    ]
    return ", ".join(part for part in parts if part)


def _title(team: TeamView, style: Style) -> str:
    name = style.bold(f"{'Deep review' if team.kind == 'review' else 'Team'} {one_line(team.name)}")
    state = team.state + (f" ({_brief(team.reason)})" if team.reason else "")
    job = style.dim(f" [job {one_line(team.job)}]") if team.job else ""
    return f"{name}: {state}, {_done(team)} tasks done, {dollars(team.usage.cost_usd)}{job}"


def _next_step(team: TeamView, style: Style) -> str:
    if any(member.waits_for_user for member in team.members):
        return style.colored("yellow", "To see what is asked of you: agentd approvals")
    if team.kind == "team" and team.state not in ("running", "complete"):
        return style.colored("yellow", f"To go on: agentd team resume {one_line(team.name)}")
    return ""


def _member_row(member: MemberView) -> _Row:
    cells = (member.name, member.agent_type, member.task or "", dollars(member.usage.cost_usd), member.status)
    return cells, "yellow" if member.waits_for_user else _COLORS.get(member.state)


def _task_row(task: TaskView) -> _Row:
    return (task.id, _task_state(task), task.owner or "", _brief(task.subject)), _COLORS.get(task.status)


def _table(heading: Sequence[str], rows: list[_Row], style: Style) -> list[str]:
    first, *rest = style.table(heading, [cells for cells, _ in rows]).split("\n")
    painted = [style.colored(color, line) if color else line for line, (_, color) in zip(rest, rows, strict=True)]
    return [first, *painted] if painted else []


def _done(team: TeamView) -> str:
    return f"{sum(task.status == 'completed' for task in team.tasks)}/{len(team.tasks)}"


def _task_state(task: TaskView) -> str:
    return f"blocked by {', '.join(task.open_blockers)}" if task.open_blockers else task.status.replace("_", " ")


def _task_line(task: TaskView) -> str:
    owner = f" ({task.owner})" if task.owner else ""
    return one_line(f"task {task.id}: {_task_state(task)}{owner}: {_brief(task.subject)}")


def _proposals(team: TeamView) -> list[str]:
    rows = []
    for proposal in team.proposals:
        author = f" of {proposal.agent}" if proposal.agent else ""
        rows.append(one_line(f"Proposal {proposal.id} ({render.state(proposal)}){author}: {proposal.title}"))
    return rows


def _message(message: MessageView, style: Style) -> str:
    when, text = " " * 8, message.text
    with suppress(ValueError, OverflowError):
        when = datetime.fromisoformat(message.timestamp).astimezone().strftime("%H:%M:%S")
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict) and isinstance(kind := fields.get("type"), str):
            said = (
                f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
                for key, value in fields.items()
                if key not in _ENVELOPE and value not in (None, "", [])
            )
            text = f"[{kind.replace('_', ' ')}] {'; '.join(said)}"
    return f"{style.dim(when)} {style.colored('cyan', one_line(f'{message.sender} > {message.to}'))}: {_brief(text)}"


def _brief(text: str, most: int = _BRIEF) -> str:
    text = " ".join(text.split())
    return one_line(text[:most]) + "..." * (len(text) > most)
