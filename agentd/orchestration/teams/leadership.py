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
from agentd.protocol import LEAD, EditRequest, Member, Outcome, Roster
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentSession, Extension, ExtensionResult
from agentd.runner.subagents import AgentInput
from agentd.store.team_files.team import TeamFiles, all_team_files
from agentd.terminal import counted, one_line

_LISTED_TASKS = 20


class Leadership(Extension):
    lead: AgentSession

    def __init__(self, folder: Path, report: Callable[[str], None], *, wanted: bool) -> None:
        """`wanted` says that the user asked for a team."""
        self.team: Team | None = None
        self._folder, self._report, self._wanted = folder, report, wanted
        self._last_name: str | None = None

    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        if session.config.teammate:
            return [SendMessage(self, session), *task_tools(self, session)]
        tools: list[AnyTool] = [SendMessage(self, session)] if session.may_delegate else []
        if tools and not session.config.depth:
            tools += [TeamCreate(self), TeamDelete(self), *task_tools(self, session)]
        for tool in tools:
            tool.deferred = session.config.depth > 0 or not self._wanted
        return [tool for tool in tools if tool.name == "SendMessage" or session.authority().offers(tool.name)]

    def guidance(self, session: AgentSession) -> str:
        return prompt_file(prompts.__name__, "lead") if self._wanted and not session.config.depth else ""

    async def begin(self, main: AgentSession) -> None:
        self.lead = main
        main.reminders.append(lambda: self.team.overview() if self.team else "")
        if main.config.saved and (team_files := await asyncio.to_thread(self._earlier)):
            roster = await asyncio.to_thread(
                team_files.change, lambda old: old.model_copy(update={"job": main.events.id})
            )
            self.team = Team(team_files, main, roster)
            await self.team.resume()

    def expects_messages(self, session: AgentSession) -> bool:
        return self.team is not None and session is self.lead and self.team.moving

    def on_waiting(self, session: AgentSession) -> None:
        if self.team and session is self.lead:
            self.team.changed()

    async def before_finishing(self, session: AgentSession) -> None:
        if self.team and session is self.lead:
            await self.team.gather_work()

    async def objection(self, session: AgentSession) -> tuple[str, str] | None:
        is_member = self.team is not None and (session is self.lead or session.config.teammate)
        return await self.current().objection(session) if is_member else None

    def current(self, name: str | None = None) -> Team:
        if self.team is None:
            raise ToolError("There is no team. Make one with TeamCreate.")
        if name not in (None, self.team.name):
            raise ToolError(f"Your team is {self.team.name}, not {one_line(name)}.")
        return self.team

    async def create(self, name: str) -> Team:
        if self.team:
            raise ToolError(f"You lead {self.team.name} already, and cannot lead two teams.")
        team_files, lead = TeamFiles(self._folder, name, self._report), self.lead
        member = Member(name=LEAD, agent_id=f"{LEAD}@{name}", agent_type=LEAD, model=lead.model_name)
        facts = {"goal": lead.permissions.requests[0], "job": lead.events.id, "conversation": lead.conversation_id}
        roster = Roster(name=name, created=time.time(), members=[member], **facts)
        await asyncio.to_thread(team_files.create, roster)
        self.team = Team(team_files, lead, roster)
        return self.team

    async def delete(self, name: str | None) -> None:
        team = self.current(name)
        if active := [each.name for each in team.mates.values() if each.active]:
            raise ToolError(f"These members are still active: {', '.join(active)}. Send each a shutdown_request.")
        await team.close(deleting=True)
        await asyncio.to_thread(team.team_files.delete)
        self.team, self._last_name = None, team.name

    async def end(self) -> ExtensionResult:
        if (team := self.team) is None:
            return ExtensionResult(
                {"team": self._last_name, "tasks_left": []} if self._wanted or self._last_name else {}
            )
        self.team = None
        await team.close()
        left = [each for each in await asyncio.to_thread(team.team_files.tasks.all) if each.status != "completed"]
        rows = [one_line(f"Left: #{e.id} {e.subject} ({e.status}, {e.owner or 'no owner'})") for e in left]
        rows += [f"Left: {damaged_row(id)}" for id in team.team_files.tasks.damaged()]
        text = f"the team {team.name} stopped with {counted(len(rows), 'task')} left"
        stuck = Outcome(kind="stuck", text=text, hint=f"Go on with `agentd team resume {team.name}`.") if rows else None
        failure = next((each.ceiling for each in team.mates.values() if each.ceiling), stuck)
        facts: dict[str, JsonValue] = {"team": team.name, "tasks_left": [each.model_dump() for each in left]}
        return ExtensionResult(facts, rows[:_LISTED_TASKS], failure)

    async def start_teammate(self, lead: AgentSession, request: AgentInput) -> str | None:
        if lead.config.depth:
            return None
        team = self.current(request.team_name)
        if request.name is None or request.fork:
            raise ToolError("A teammate needs a name, and cannot be a fork.")
        try:
            return await team.spawn(request)
        except AgentdError as error:
            raise ToolError.of(error) from error

    def _earlier(self) -> TeamFiles | None:
        return next(
            (
                e
                for e in all_team_files(self._folder, self._report)
                if e.roster().conversation == self.lead.conversation_id
            ),
            None,
        )


def extensions(job_agents: JobAgents, request: EditRequest) -> list[Extension]:
    context = job_agents.context
    return [
        Leadership(context.client.daemon.folder, context.client.daemon.warn, wanted=context.job.record.kind == "team")
    ]
