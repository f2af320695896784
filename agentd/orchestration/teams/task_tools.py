"""The tools for a team's task list."""

from __future__ import annotations

import asyncio
import json
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentd.agent.tool import Done, InputT, Tool, ToolError, ToolInput
from agentd.orchestration.function_tool import told_to_model
from agentd.orchestration.teams.listing import blockers, free_ids
from agentd.orchestration.teams.messages import structured
from agentd.orchestration.teams.team import Team
from agentd.protocol.teams import LEAD, Task
from agentd.runner.merging import merge
from agentd.runner.session import AgentSession
from agentd.secrets import mask

NO_TEAM = "There is no team. Make one with TeamCreate."

TaskId = Annotated[str, BeforeValidator(lambda id: str(id).removeprefix("#") if isinstance(id, int | str) else id)]


class MemberTool(Tool[InputT]):
    """A tool of a team's member. Its errors go to the model, and do not fail the job."""

    search_hint = "team teammates coordinate tasks"
    description: str

    def __init__(self, session: AgentSession, find_team: Callable[[], Team | None], *, deferred: bool) -> None:
        """`find_team` returns the agent's team, which a lead may make or delete at any time."""
        self.session, self.find_team, self.deferred = session, find_team, deferred

    def describe(self) -> str:
        return self.description

    async def run(self, arguments: InputT) -> str | Done:
        with told_to_model():
            return await self.act(arguments)

    @abstractmethod
    async def act(self, arguments: InputT) -> str | Done: ...

    @property
    def team(self) -> Team:
        if (team := self.find_team()) is None:
            raise ToolError(NO_TEAM)
        return team

    @property
    def me(self) -> str:
        return self.team.name_of(self.session)


def _shown(task: Task) -> str:
    return json.dumps(task.model_dump(), ensure_ascii=False)


class TaskCreateInput(ToolInput):
    subject: str = Field(min_length=1, max_length=300)
    description: str = Field(default="", description="All that its owner needs to know, and when it is done.")
    activeForm: str | None = Field(default=None, description='For the board, such as "Adding the parser".')
    blockedBy: list[TaskId] = Field(default=[], description="Tasks that must be completed first.")


class TaskCreate(MemberTool[TaskCreateInput]):
    name = "TaskCreate"
    input_model = TaskCreateInput
    description = "Add a task to the team's list."

    async def act(self, arguments: TaskCreateInput) -> str:
        subject, description = mask(arguments.subject), mask(arguments.description)
        form = arguments.activeForm and mask(arguments.activeForm)
        task = await asyncio.to_thread(self.team.tasks.create, subject, description, form, arguments.blockedBy)
        self.team.known_tasks.add(task.id)
        return _shown(task)


class GetInput(ToolInput):
    taskId: TaskId


class TaskGet(MemberTool[GetInput]):
    name = "TaskGet"
    input_model = GetInput
    description = "Show one task in full."

    async def act(self, arguments: GetInput) -> str:
        return _shown(await asyncio.to_thread(self.team.tasks.get, arguments.taskId))


class TaskList(MemberTool[ToolInput]):
    name = "TaskList"
    input_model = ToolInput
    description = "List the team's tasks, and whether each teammate is working, idle, stopped or dead."

    async def act(self, arguments: ToolInput) -> str:
        return await asyncio.to_thread(self.team.overview, None)


class ClaimInput(ToolInput):
    taskId: TaskId | None = None


class TaskClaim(MemberTool[ClaimInput]):
    name = "TaskClaim"
    input_model = ClaimInput
    description = "Take a task and begin it: the one named, or else the first that is free and not blocked."

    async def act(self, arguments: ClaimInput) -> str:
        task = await asyncio.to_thread(self.team.tasks.claim, self.me, arguments.taskId)
        if task is None:
            return "No task is free."
        if mate := self.team.mates.get(self.me):
            await mate.catch_up()
        return _shown(task)


class UpdateInput(GetInput):
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    owner: str | None = Field(default=None, description='A member, who is told. "" gives it back to the pool.')
    subject: str | None = Field(default=None, min_length=1, max_length=300)
    description: str | None = None
    addBlockedBy: list[TaskId] = Field(default=[])


class TaskUpdate(MemberTool[UpdateInput]):
    name = "TaskUpdate"
    input_model = UpdateInput
    description = "Change a task. Mark it completed only when all of it is done; that merges your changes."

    async def act(self, arguments: UpdateInput) -> str:
        team, me, tasks = self.team, self.me, self.team.tasks
        earlier = await asyncio.to_thread(tasks.all)
        before = next((task for task in earlier if task.id == arguments.taskId), None)
        if before and me != LEAD and before.owner not in (None, me):
            raise ToolError(f"Task {before.id} belongs to {before.owner}.")
        if arguments.status == "deleted":  # Even one whose file is damaged.
            await asyncio.to_thread(tasks.delete, arguments.taskId)
            await self._tell_owners(earlier, arguments.taskId)
            return f"Task {arguments.taskId} is deleted."
        before = before or await asyncio.to_thread(tasks.get, arguments.taskId)
        changes = self._changes(arguments, before)
        completes = arguments.status == "completed" and before.status != "completed"
        if completes:
            await self._before_completing(before, earlier)
        task = await asyncio.to_thread(tasks.update, before.id, by=None if me == LEAD else me, **changes)
        now = await self._tell_owners(earlier, task.id)
        if task.status == "in_progress" and task.owner == me and (mate := team.mates.get(me)):
            await mate.catch_up()
        return _shown(task) + (f"\nFree tasks: {', '.join(free)}." if completes and (free := free_ids(now)) else "")

    def _changes(self, arguments: UpdateInput, before: Task) -> dict[str, Any]:
        changes: dict[str, Any] = {"status": arguments.status, "add_blocked_by": arguments.addBlockedBy}
        changes |= {key: mask(text) for key in ("subject", "description") if (text := getattr(arguments, key))}
        if arguments.owner is not None:
            changes["owner"] = self.team.reachable(arguments.owner) if arguments.owner else None
        elif before.owner is None and arguments.status in ("in_progress", "completed"):
            changes["owner"] = self.me
        return changes

    async def _before_completing(self, task: Task, tasks: list[Task]) -> None:
        if waiting := blockers(tasks).get(task.id):
            raise ToolError(f"Task {task.id} is blocked by {', '.join(waiting)}.")
        mate = self.team.mates.get(task.owner or self.me)
        if mate and mate.name != self.me and mate.unmerged:
            await merge(self.session, mate.name)  # Tasks that wait for this one need its owner's work.
        if reason := await self.team.hook(self.session, "TaskCompleted", task):
            raise ToolError(f"Task {task.id} is not completed. The user's TaskCompleted hook says: {reason}")
        if mate and mate.name == self.me:
            await mate.merge_into_lead()

    async def _tell_owners(self, earlier: list[Task], changed: str) -> list[Task]:
        """Tell the owners who can begin a task because of the change, and return the tasks as they are now."""
        now = await asyncio.to_thread(self.team.tasks.all)
        waited, waiting = blockers(earlier), blockers(now)
        owners = {task.id: task.owner for task in earlier}
        for task in now:
            assigned = task.id == changed and task.owner != owners.get(task.id)
            mate = self.team.mates.get(task.owner or "")
            due = (assigned or changed in waited.get(task.id, ())) and not waiting[task.id]
            if due and mate and mate.active and mate.name != self.me and task.status != "completed":
                text = structured("task_assignment", taskId=task.id, subject=task.subject, description=task.description)
                await self.team.delivery.send(mate.name, self.me, text, f"task {task.id}")
        return now


TASK_TOOLS = (TaskCreate, TaskUpdate, TaskGet, TaskList, TaskClaim)
