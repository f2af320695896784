"""A team's task list as text for its agents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from agentd.protocol.teams import Task
from agentd.store.team_files.tasks import waits_for
from agentd.terminal import one_line

_NAMED_FREE = 50


def blockers(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """Return the ids of the unfinished tasks that each task waits for."""
    by_id = {task.id: task for task in tasks}
    return {task.id: waits_for(task, by_id) for task in tasks}


def free_ids(tasks: Sequence[Task]) -> list[str]:
    waiting = blockers(tasks)
    free = [task.id for task in tasks if task.status == "pending" and not (task.owner or waiting[task.id])]
    return free[:_NAMED_FREE]


def in_progress(tasks: Sequence[Task], owner: str) -> list[Task]:
    return [task for task in tasks if task.owner == owner and task.status == "in_progress"]


def damaged_row(id: str) -> str:
    return f"#{id} [damaged] Its file was set aside. Restore it, or delete the task."


def rows(tasks: Sequence[Task], limit: int | None = None) -> Iterator[str]:
    """Yield a line for each task. With a limit, the unfinished tasks come first."""
    waiting = blockers(tasks)
    for task in sorted(tasks, key=lambda task: task.status == "completed")[:limit] if limit else tasks:
        waits = f", blocked by {', '.join(waiting[task.id])}" if waiting[task.id] else ""
        yield one_line(f"#{task.id} [{task.status}, {task.owner or 'no owner'}{waits}] {task.subject}")
