"""The tools with which a team's members keep their task list and write to each other."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentd.agent.prompting import prompt_file
from agentd.agent.tool import AnyTool, Done, InputT, ToolError, ToolInput, current_call
from agentd.orchestration.function_tool import FunctionTool, told_to_model
from agentd.orchestration.teams import prompts
from agentd.orchestration.teams.messages import (
    MAX_MESSAGE_CHARS,
    PlanResponse,
    ShutdownRequest,
    ShutdownResponse,
    Structured,
    composed,
    structured,
)
from agentd.orchestration.teams.team import Team
from agentd.orchestration.teams.teammate import PLAN, Teammate
from agentd.protocol.teams import LEAD, Task
from agentd.runner.delegation import send_to_subagent
from agentd.runner.merging import merge
from agentd.runner.session import AgentSession
from agentd.secrets import mask
from agentd.store.team_files.tasks import blockers, free_ids
from agentd.terminal import one_line

NO_TEAM = "There is no team. Make one with TeamCreate."

_CREATE = "Add a task to the team's list."
_UPDATE = "Change a task. Mark it completed only when all of it is done; that merges your changes."
_LIST = "List the team's tasks, and whether each teammate is working, idle, stopped or dead."
_CLAIM = "Take a task and begin it: the one named, or else the first that is free and not blocked."

TaskId = Annotated[str, BeforeValidator(lambda id: str(id).removeprefix("#") if isinstance(id, int | str) else id)]


class TaskCreateInput(ToolInput):
    subject: str = Field(min_length=1, max_length=300)
    description: str = Field(default="", description="All that its owner needs to know, and when it is done.")
    activeForm: str | None = Field(default=None, description='For the board, such as "Adding the parser".')
    blockedBy: list[TaskId] = Field(default=[], description="Tasks that must be completed first.")


class GetInput(ToolInput):
    taskId: TaskId


class ClaimInput(ToolInput):
    taskId: TaskId | None = None


class UpdateInput(GetInput):
    status: Literal["pending", "in_progress", "completed", "deleted"] | None = None
    owner: str | None = Field(default=None, description='A member, who is told. "" gives it back to the pool.')
    subject: str | None = Field(default=None, min_length=1, max_length=300)
    description: str | None = None
    addBlockedBy: list[TaskId] = Field(default=[])


class MessageInput(ToolInput):
    to: str = Field(min_length=1)
    message: str | dict[str, Any] = Field(min_length=1)
    summary: str | None = Field(default=None, max_length=200, description="A few words, for the board.")


@dataclass(frozen=True)
class TeamTools:
    """The tools of one agent."""

    session: AgentSession
    find_team: Callable[[], Team | None]
    """This returns the agent's team, which a lead may make or delete at any time."""
    deferred: bool

    def tool(
        self, name: str, description: str, input_model: type[InputT], act: Callable[[InputT], Awaitable[str | Done]]
    ) -> FunctionTool[InputT]:
        """Make a tool whose errors go to the model, and do not fail the job."""

        async def run(arguments: InputT) -> str | Done:
            with told_to_model():
                return await act(arguments)

        return FunctionTool(name, description, input_model, run, self.deferred, "team teammates coordinate tasks")

    def for_messages(self) -> AnyTool:
        tool = self.tool("SendMessage", prompt_file(prompts.__name__, "send_message"), MessageInput, self._send)
        return replace(tool, search_hint="team teammate resume continue sub-agent")

    def for_tasks(self) -> list[AnyTool]:
        return [
            self.tool("TaskCreate", _CREATE, TaskCreateInput, self._create),
            self.tool("TaskUpdate", _UPDATE, UpdateInput, self._update),
            self.tool("TaskGet", "Show one task in full.", GetInput, self._get),
            self.tool("TaskList", _LIST, ToolInput, lambda _: asyncio.to_thread(self.team.overview, None)),
            self.tool("TaskClaim", _CLAIM, ClaimInput, self._claim),
        ]

    @property
    def team(self) -> Team:
        if (team := self.find_team()) is None:
            raise ToolError(NO_TEAM)
        return team

    @property
    def me(self) -> str:
        return self.team.name_of(self.session)

    async def _create(self, arguments: TaskCreateInput) -> str:
        subject, description = mask(arguments.subject), mask(arguments.description)
        form = arguments.activeForm and mask(arguments.activeForm)
        task = await asyncio.to_thread(self.team.tasks.create, subject, description, form, arguments.blockedBy)
        self.team.known_tasks.add(task.id)
        return _shown(task)

    async def _get(self, arguments: GetInput) -> str:
        return _shown(await asyncio.to_thread(self.team.tasks.get, arguments.taskId))

    async def _claim(self, arguments: ClaimInput) -> str:
        task = await asyncio.to_thread(self.team.tasks.claim, self.me, arguments.taskId)
        if task is None:
            return "No task is free."
        if mate := self.team.mates.get(self.me):
            await mate.catch_up()
        return _shown(task)

    async def _update(self, arguments: UpdateInput) -> str:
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
            changes["owner"] = arguments.owner and self.team.reachable(arguments.owner)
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

    async def _send(self, arguments: MessageInput) -> str | Done:
        """Send a message. Approvals and shutdowns take effect here, where the sender is known, and never from text."""
        session, team = self.session, self.find_team()
        if len(str(arguments.message)) > MAX_MESSAGE_CHARS:
            raise ToolError(f"A message may have {MAX_MESSAGE_CHARS:,} characters. Name files instead of quoting them.")
        if team is None or (arguments.to in session.subagents.wakers and arguments.to not in team.mates):
            return send_to_subagent(session, arguments.to, str(arguments.message))
        message, names = composed(arguments.message, by_lead=self.me == LEAD), self._recipients(arguments.to)
        session.save()  # After a crash, the sender must remember the call under which its message is filed.
        if isinstance(message, str):
            for name in names:
                await team.delivery.send(name, self.me, message, arguments.summary, call=current_call.get())
            if (mate := team.mates.get(self.me)) and (peers := [name for name in names if name != LEAD]):
                mate.to_peers.append(f"to {', '.join(peers)}: {one_line(arguments.summary or message)[:100]}")
        else:
            if self.me != LEAD and names != [LEAD]:
                raise ToolError(f"A {message.type} goes to {LEAD}.")
            for name in names:
                mate = team.mates[name if self.me == LEAD else self.me]
                await self._act_on(message, mate)
                text = message.model_dump_json()
                await team.delivery.send(name, self.me, text, arguments.summary, call=current_call.get())
                if isinstance(message, ShutdownRequest):  # Only now, or it could miss a request that it never had.
                    mate.await_answer()
        return Done("You are shutting down.") if session.leaving else f"Sent to {', '.join(names) or 'nobody'}."

    def _recipients(self, address: str) -> list[str]:
        if address == "*":
            names = [LEAD, *(mate.name for mate in self.team.mates.values() if mate.active)]
            return [name for name in names if name != self.me]
        if (name := self.team.reachable(address)) == self.me:
            raise ToolError("That is you.")
        return [name]

    async def _act_on(self, message: Structured, mate: Teammate) -> None:
        """Carry out a structured message. `mate` is its sender or its recipient, whichever is not the lead."""
        match message:
            case ShutdownResponse():
                if not mate.shutdown:
                    raise ToolError("Nobody has asked you to shut down.")
                if not (message.approve or message.reason.strip()):
                    raise ToolError("A refusal needs a reason.")
                await mate.answer(approve=message.approve)
            case PlanResponse():
                if not (message.approve or message.feedback.strip()):
                    raise ToolError("A rejection needs feedback.")
                if message.approve:
                    mate.session.restraints.pop(PLAN, None)
                    await self.team.save_roster()


def _shown(task: Task) -> str:
    return json.dumps(task.model_dump(), ensure_ascii=False)
