"""The task list: one file for each task, and the rules for who may take which."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from agentd.errors import UsageError
from agentd.files import sync
from agentd.protocol.teams import Task, TaskStatus
from agentd.store.team_files.files import SharedFolder, check_name, check_text, names, stamp, stems

MAX_TASKS = 10_000
MAX_SUBJECT = 1_000
MAX_DESCRIPTION = 100_000
_MARK = ".highwatermark"
_ID = re.compile(r"[1-9][0-9]{0,17}")
_SET_ASIDE = re.compile(r"([0-9]+)\.json\.damaged-[0-9]+")
_TICK_NS = 20_000_000
_NAMED_FREE = 50


def waits_for(task: Task, tasks: Mapping[str, Task]) -> list[str]:
    """Return the tasks that still block this one. A blocker whose file is damaged or gone still counts."""
    return [id for id in task.blocked_by if id not in tasks or tasks[id].status != "completed"]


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


class Tasks:
    def __init__(self, folder: SharedFolder) -> None:
        self._folder = folder
        self._parsed: dict[str, tuple[object, Task]] = {}
        """The tasks that were last read, each with its file's stamp."""

    def all(self) -> list[Task]:
        if not self._folder.path.is_dir():
            return []
        with self._locked() as tasks:
            return list(tasks.values())

    def damaged(self) -> list[str]:
        """Return the ids of the tasks whose files were set aside, and have been neither restored nor deleted."""
        files = set(names(self._folder.path))
        ids = {found[1] for name in files if (found := _SET_ASIDE.fullmatch(name)) and f".{name}.deleted" not in files}
        return sorted((id for id in ids if f"{id}.json" not in files), key=int)

    def get(self, id: str) -> Task:
        with self._locked() as tasks:
            return _find(tasks, id)

    def create(
        self, subject: str, description: str, active_form: str | None = None, blocked_by: Iterable[str] = ()
    ) -> Task:
        _check_words(subject, description, active_form)
        with self._locked() as tasks:
            if len(tasks) >= MAX_TASKS:
                raise UsageError(f"a team can have {MAX_TASKS:,} tasks at most", "Delete some that are completed.")
            earlier = [_find(tasks, id).id for id in dict.fromkeys(blocked_by)]
            # Files that are damaged or deleted keep their number in their name.
            named = [name.partition(".json")[0] for name in os.listdir(self._folder.path)]
            used = map(int, filter(_ID.fullmatch, named + [id for task in tasks.values() for id in task.blocked_by]))
            id = str(max(0, self._folder.read(_MARK, _parse_mark) or 0, *used) + 1)
            self._folder.write(_MARK, f"{id}\n".encode())
            task = Task(id=id, subject=subject, description=description, active_form=active_form, blocked_by=earlier)
            return self._save(tasks, task)

    def update(
        self,
        id: str,
        *,
        by: str | None = None,
        status: TaskStatus | None = None,
        owner: str | None = None,
        subject: str | None = None,
        description: str | None = None,
        add_blocked_by: Iterable[str] = (),
    ) -> Task:
        """Update a task. An empty `owner` gives it back to the pool.

        With `by`, it must be that member's or unowned, and starting an unowned task claims it.
        """
        _check_words(subject, description)
        wanted = dict.fromkeys(add_blocked_by)
        with self._locked() if wanted else self._locked_around(id) as tasks:
            task = _find(tasks, id, by)
            added = [other for other in wanted if other not in task.blocked_by]
            for other in added:
                if id in _upstream(tasks, _find(tasks, other).id):
                    raise UsageError(f"task {id} cannot wait for task {other}: that would be a cycle")
            if owner is None:
                owner = task.owner or (by if status == "in_progress" else None)
            elif owner:
                check_name(owner)
            if status is None and task.status == "in_progress" and task.owner and not owner:
                status = "pending"  # Otherwise nobody would have it, and nobody could claim it.
            given = {"status": status, "subject": subject, "description": description}
            changes = {key: value for key, value in given.items() if value is not None}
            task = task.model_copy(update={**changes, "owner": owner or None, "blocked_by": task.blocked_by + added})
            if status in ("in_progress", "completed"):
                _check_unblocked(task, tasks)
            return self._save(tasks, task)

    def delete(self, id: str) -> None:
        """Delete a task. The id may also be that of a damaged task, whose file is kept."""
        with self._locked() as tasks:
            waiting = [task for task in tasks.values() if id in task.blocked_by]
            if not (waiting or id in self.damaged()):
                _find(tasks, id)
            for name in names(self._folder.path):
                if (found := _SET_ASIDE.fullmatch(name)) and found[1] == id:
                    self._folder.write(f".{name}.deleted", b"")  # It stays where the user was told to find it.
            for task in waiting:
                self._save(tasks, task, blocked_by=[other for other in task.blocked_by if other != id])
            if tasks.pop(id, None):
                folder = self._folder.path
                (folder / f"{id}.json").replace(folder / f"{id}.json.deleted")
                # The highest stays, as a second record of the ids that were used.
                for path in sorted(folder.glob("*.json.deleted"), key=lambda path: (len(path.name), path.name))[:-1]:
                    path.unlink()
                sync(folder)

    def claim(self, owner: str, id: str | None = None) -> Task | None:
        check_name(owner)
        with self._locked() as tasks:
            if id is None:
                pending = [task for task in tasks.values() if task.status == "pending"]
                free = [task for task in pending if task.owner == owner] + [task for task in pending if not task.owner]
                task = next((task for task in free if not waits_for(task, tasks)), None)
            else:
                task = _find(tasks, id, owner)
                if task.status == "completed":
                    raise UsageError(f"task {id} is already completed")
                _check_unblocked(task, tasks)
            return self._save(tasks, task, owner=owner, status="in_progress") if task else None

    def release(self, owner: str) -> list[Task]:
        with self._locked() as tasks:
            held = [task for task in tasks.values() if task.owner == owner and task.status != "completed"]
            return [self._save(tasks, task, owner=None, status="pending") for task in held]

    @contextmanager
    def _locked(self) -> Iterator[dict[str, Task]]:
        """Take the lock, and yield every task by its number."""
        with self._folder.locked():
            known, self._parsed, settled = self._parsed, {}, time.time_ns() - _TICK_NS
            tasks = {}
            for id in sorted(stems(self._folder.path, ".json", _ID), key=int):
                with suppress(FileNotFoundError):
                    stat = os.stat(f"{self._folder.path}/{id}.json")
                    if (cached := known.get(id)) and cached[0] == stamp(stat):
                        tasks[id], self._parsed[id] = cached[1], cached
                    elif task := self._read(id):
                        tasks[id] = task
                        # A file this fresh could change again within one tick of the clock, and keep its stamp.
                        if stat.st_ctime_ns < settled:
                            self._parsed[id] = stamp(stat), task
            self._mirror(tasks)
            yield tasks
            self._mirror(tasks)

    @contextmanager
    def _locked_around(self, id: str) -> Iterator[dict[str, Task]]:
        """Take the lock, and yield only this task and its blockers. On a long list, that frees the lock far sooner."""
        with self._folder.locked():
            task = self._read(id)
            yield {found.id: found for found in (task, *map(self._read, task.blocked_by)) if found} if task else {}

    def _read(self, id: str) -> Task | None:
        return self._folder.read(f"{id}.json", partial(_parse, id)) if _ID.fullmatch(id) else None

    def _mirror(self, tasks: dict[str, Task]) -> None:
        """Make `blocks` agree with `blockedBy`. This also finishes the work of a writer that was killed."""
        blocks: dict[str, list[str]] = {}
        for id, task in tasks.items():
            for blocker in task.blocked_by:
                blocks.setdefault(blocker, []).append(id)
        for task in [task for id, task in tasks.items() if task.blocks != blocks.get(id, [])]:
            self._save(tasks, task, blocks=blocks.get(task.id, []))

    def _save(self, tasks: dict[str, Task], task: Task, **changes: object) -> Task:
        task = tasks[task.id] = task.model_copy(update=changes)
        self._folder.write(f"{task.id}.json", task.model_dump_json(indent=2).encode() + b"\n")
        return task


def _parse(id: str, data: bytes) -> Task:
    task = Task.model_validate_json(data)
    if task.id != id:
        raise ValueError("its id is not that of its name")
    return task


def _parse_mark(data: bytes) -> int:
    if not re.fullmatch(rb"[0-9]{1,17}", data.strip()):
        raise ValueError("it is not a task's number")
    return int(data)


def _find(tasks: Mapping[str, Task], id: str, member: str | None = None) -> Task:
    """Return a task. If it is wanted for a member, it must not belong to another."""
    if id not in tasks:
        raise UsageError(f"there is no task {id!r:.80}", "List the tasks to see their ids.")
    if member and (owner := tasks[id].owner) and owner != member:
        raise UsageError(f"task {id} belongs to {owner}")
    return tasks[id]


def _upstream(tasks: Mapping[str, Task], id: str) -> set[str]:
    """Return the ids of the task and of all that it waits for, however indirectly."""
    seen, stack = set(), [id]
    while stack:
        if (id := stack.pop()) not in seen:
            seen.add(id)
            stack += tasks[id].blocked_by if id in tasks else []
    return seen


def _check_unblocked(task: Task, tasks: Mapping[str, Task]) -> None:
    if waiting := waits_for(task, tasks):
        listed = ", ".join(id if id in tasks else f"{id} (damaged or missing: restore or delete it)" for id in waiting)
        raise UsageError(f"task {task.id} is blocked by {listed}")


def _check_words(subject: str | None, description: str | None, active_form: str | None = None) -> None:
    if subject is not None and not subject.strip():
        raise UsageError("a task needs a subject")
    check_text("subject", subject, MAX_SUBJECT)
    check_text("description", description, MAX_DESCRIPTION)
    check_text("active form", active_form, MAX_SUBJECT)
