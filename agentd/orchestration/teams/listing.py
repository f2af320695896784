"""A task list as agents are told of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from agentd.protocol import Task
from agentd.store.team_files.tasks import waits_for
from agentd.terminal import one_line

_NAMED_FREE = 50


def blockers(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """What each task still waits for."""
    by_id = {each.id: each for each in tasks}
    return {each.id: waits_for(each, by_id) for each in tasks}


def free_ids(tasks: Sequence[Task]) -> list[str]:
    waiting = blockers(tasks)
    free = [each.id for each in tasks if each.status == "pending" and not (each.owner or waiting[each.id])]
    return free[:_NAMED_FREE]


def in_hand(tasks: Sequence[Task], owner: str) -> list[Task]:
    return [each for each in tasks if each.owner == owner and each.status == "in_progress"]


def damaged_row(id: str) -> str:
    return f"#{id} [damaged] Its file was set aside. Restore it, or delete the task."


def rows(tasks: Sequence[Task], limit: int | None = None) -> Iterator[str]:
    """With a limit, the unfinished come first."""
    waiting = blockers(tasks)
    for task in sorted(tasks, key=lambda each: each.status == "completed")[:limit] if limit else tasks:
        waits = f", blocked by {', '.join(waiting[task.id])}" if waiting[task.id] else ""
        yield one_line(f"#{task.id} [{task.status}, {task.owner or 'no owner'}{waits}] {task.subject}")
