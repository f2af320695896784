"""What lets a main agent lead a team: the tools, the team that it makes or takes up again, and the final account."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import JsonValue

from agentd.agent.prompting import prompt_file
from agentd.agent.tool import AnyTool, ToolError
from agentd.errors import AgentdError
from agentd.orchestration.teams import prompts
from agentd.orchestration.teams.listing import damaged_row
from agentd.orchestration.teams.send_message import SendMessage
from agentd.orchestration.teams.task_tools import task_tools
from agentd.orchestration.teams.team import Team
from agentd.orchestration.teams.team_tools import TeamCreate, TeamDelete
from agentd.protocol import LEAD, Member, Outcome, Roster
from agentd.runner.agent_tool import AgentInput
from agentd.runner.extension import Feature, Verdict
from agentd.runner.session import Worker
from agentd.store.team_files.team import Board, boards
from agentd.terminal import counted, one_line

_LISTED_TASKS = 20


class Leadership(Feature):
    lead: Worker

    def __init__(self, folder: Path, report: Callable[[str], None], *, wanted: bool) -> None:
        """`wanted` says that the user asked for a team."""
        self.team: Team | None = None
        self._folder, self._report, self._wanted = folder, report, wanted
        self._last_name: str | None = None

    def tools(self, worker: Worker) -> Sequence[AnyTool]:
        if worker.post.teammate:
            return [SendMessage(self, worker), *task_tools(self, worker)]
        tools: list[AnyTool] = [SendMessage(self, worker)] if worker.may_delegate else []
        if tools and not worker.post.depth:
            tools += [TeamCreate(self), TeamDelete(self), *task_tools(self, worker)]
        for tool in tools:
            tool.deferred = worker.post.depth > 0 or not self._wanted
        return [tool for tool in tools if tool.name == "SendMessage" or worker.authority().offers(tool.name)]

    def guidance(self, worker: Worker) -> str:
        return prompt_file(prompts.__name__, "lead") if self._wanted and not worker.post.depth else ""

    async def begin(self, main: Worker) -> None:
        self.lead = main
        main.subagents.hire_teammate = self._hire
        main.keeper.reminders.append(lambda: self.team.overview() if self.team else "")
        if main.resumed and (board := await asyncio.to_thread(self._earlier)):
            roster = await asyncio.to_thread(board.change, lambda old: old.model_copy(update={"job": main.voice.id}))
            self.team = Team(board, main, roster)
            await self.team.resume()

    def expects_news(self, worker: Worker) -> bool:
        return self.team is not None and worker is self.lead and self.team.moving

    def on_waiting(self, worker: Worker) -> None:
        if self.team and worker is self.lead:
            self.team.changed()

    async def before_finishing(self, worker: Worker) -> None:
        if self.team and worker is self.lead:
            await self.team.gather_work()

    async def objection(self, worker: Worker) -> tuple[str, str] | None:
        is_member = self.team is not None and (worker is self.lead or worker.post.teammate)
        return await self.current().objection(worker) if is_member else None

    def current(self, name: str | None = None) -> Team:
        if self.team is None:
            raise ToolError("There is no team. Make one with TeamCreate.")
        if name not in (None, self.team.name):
            raise ToolError(f"Your team is {self.team.name}, not {one_line(name)}.")
        return self.team

    async def create(self, name: str) -> Team:
        if self.team:
            raise ToolError(f"You lead {self.team.name} already, and cannot lead two teams.")
        board, lead = Board(self._folder, name, self._report), self.lead
        member = Member(name=LEAD, agent_id=f"{LEAD}@{name}", agent_type=LEAD, model=lead.model_name)
        facts = {"goal": lead.gate.requests[0], "job": lead.voice.id, "conversation": lead.family}
        roster = Roster(name=name, created=time.time(), members=[member], **facts)
        await asyncio.to_thread(board.create, roster)
        self.team = Team(board, lead, roster)
        return self.team

    async def delete(self, name: str | None) -> None:
        team = self.current(name)
        if active := [each.name for each in team.mates.values() if each.active]:
            raise ToolError(f"These members are still active: {', '.join(active)}. Send each a shutdown_request.")
        await team.close(deleting=True)
        await asyncio.to_thread(team.board.delete)
        self.team, self._last_name = None, team.name

    async def end(self) -> Verdict:
        if (team := self.team) is None:
            return Verdict({"team": self._last_name, "tasks_left": []} if self._wanted or self._last_name else {})
        self.team = None
        await team.close()
        left = [each for each in await asyncio.to_thread(team.board.tasks.all) if each.status != "completed"]
        rows = [one_line(f"Left: #{e.id} {e.subject} ({e.status}, {e.owner or 'no owner'})") for e in left]
        rows += [f"Left: {damaged_row(id)}" for id in team.board.tasks.damaged()]
        text = f"the team {team.name} stopped with {counted(len(rows), 'task')} left"
        stuck = Outcome(kind="stuck", text=text, hint=f"Go on with `agentd team resume {team.name}`.") if rows else None
        failure = next((each.ceiling for each in team.mates.values() if each.ceiling), stuck)
        facts: dict[str, JsonValue] = {"team": team.name, "tasks_left": [each.model_dump() for each in left]}
        return Verdict(facts, rows[:_LISTED_TASKS], failure)

    async def _hire(self, order: AgentInput) -> str:
        team = self.current(order.team_name)
        if order.name is None or order.fork:
            raise ToolError("A teammate needs a name, and cannot be a fork.")
        try:
            return await team.hire(order)
        except AgentdError as error:
            raise ToolError.of(error) from error

    def _earlier(self) -> Board | None:
        return next(
            (e for e in boards(self._folder, self._report) if e.roster().conversation == self.lead.family), None
        )
