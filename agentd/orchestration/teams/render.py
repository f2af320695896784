"""Teams as text. Blank lines part a board's sections, and each begins with what matters most, for a short screen."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from agentd.proposals import render
from agentd.protocol import MemberView, MessageView, TaskView, TeamView
from agentd.style import Style, dollars
from agentd.terminal import one_line

_MESSAGES = 10
_BRIEF = 160
_COLORS = {"working": "green", "in_progress": "green", "dead": "red", "interrupted": "yellow"}
_TASK_ORDER = ("in_progress", "pending", "completed")
_ENVELOPE = ("type", "from", "timestamp", "requestId", "request_id")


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
    members = sorted(team.members, key=lambda each: (not each.waits_for_user, each.state == "stopped"))
    tasks = sorted(team.tasks, key=lambda each: _TASK_ORDER.index(each.status))
    messages = [_message(each, style) for each in team.messages[::-1][:_MESSAGES]]
    sections = [
        head,
        _table(
            ("MEMBER", "TYPE", "TASK", "COST", "STATE"),
            [(m.name, m.agent_type, m.task or "", dollars(m.usage.cost_usd), m.status) for m in members],
            ["yellow" if m.waits_for_user else _COLORS.get(m.state) for m in members],
            style,
        ),
        _table(
            ("TASK", "STATE", "OWNER", "SUBJECT"),
            [(each.id, _task_state(each), each.owner or "", _brief(each.subject)) for each in tasks],
            [_COLORS.get(each.status) for each in tasks],
            style,
        ),
        [style.dim("MESSAGES, newest first"), *messages] if messages else [],
        _proposals(team),
    ]
    return "\n\n".join("\n".join(rows) for rows in sections if rows)


def changes(before: TeamView, team: TeamView, style: Style) -> str:
    """A line for each thing that is new. A change of cost alone is not."""

    def facts(team: TeamView) -> list[str]:
        return [
            *(one_line(f"{each.name}: {each.status}") for each in team.members),
            *(
                one_line(f"task {t.id}: {_task_state(t)}{f' ({t.owner})' * bool(t.owner)}: {_brief(t.subject)}")
                for t in team.tasks
            ),
            *_proposals(team),
        ]

    known = set(facts(before))
    rows = [_message(each, style) for each in team.messages if each not in before.messages]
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
    if any(each.waits_for_user for each in team.members):
        return style.colored("yellow", "To see what is asked of you: agentd approvals")
    if team.kind == "team" and team.state not in ("running", "complete"):
        return style.colored("yellow", f"To go on: agentd team resume {one_line(team.name)}")
    return ""


def _table(heading: Sequence[str], rows: list[Sequence[str]], colors: list[str | None], style: Style) -> list[str]:
    first, *rest = style.table(heading, rows).split("\n")
    painted = [style.colored(color, row) if color else row for row, color in zip(rest, colors, strict=True)]
    return [first, *painted] if painted else []


def _done(team: TeamView) -> str:
    return f"{sum(each.status == 'completed' for each in team.tasks)}/{len(team.tasks)}"


def _task_state(task: TaskView) -> str:
    return f"blocked by {', '.join(task.open_blockers)}" if task.open_blockers else task.status.replace("_", " ")


def _proposals(team: TeamView) -> list[str]:
    return [
        one_line(f"Proposal {each.id} ({render.state(each)}){f' of {each.agent}' * bool(each.agent)}: {each.title}")
        for each in team.proposals
    ]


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
