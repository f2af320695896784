"""A team as `agentd/state` has it: a row of words for itself, for each member and for each task."""

from __future__ import annotations

from agentd.protocol import TaskView, TeamView
from agentd.terminal import one_line
from agentd_lsp.link import Json

_MOST_TASKS = 100
_MOST_CHARACTERS = 200


def shown(team: TeamView) -> Json:
    done = sum(each.status == "completed" for each in team.tasks)
    kept = {each.id for each in sorted(team.tasks, key=lambda each: each.status == "completed")[:_MOST_TASKS]}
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
                "name": _words(each.name),
                "state": each.state,
                "status": one_line(each.status),
                "task": each.task and _words(each.task),
                "cost": each.usage.cost_usd,
            }
            for each in team.members
        ],
        "tasks": [_task(each) for each in team.tasks if each.id in kept],
    }


def _task(task: TaskView) -> Json:
    status = f"blocked by {', '.join(task.open_blockers)}" if task.open_blockers else task.status.replace("_", " ")
    return {
        "id": _words(task.id),
        "subject": _words(task.subject),
        "state": "blocked" if task.open_blockers else task.status,
        "status": _words(", ".join(filter(None, (status, task.owner)))),
    }


def _words(text: str) -> str:
    return one_line(" ".join(text.split())[:_MOST_CHARACTERS])
