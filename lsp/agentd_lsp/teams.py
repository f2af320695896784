"""Describe a team for `agentd/state`, with a row for the team, for every member and for every task."""

from __future__ import annotations

from agentd.protocol.teams import TaskView, TeamView
from agentd.terminal import one_line
from agentd_lsp.link import Json

_MOST_TASKS = 100
_MOST_CHARACTERS = 200


def shown(team: TeamView) -> Json:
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
