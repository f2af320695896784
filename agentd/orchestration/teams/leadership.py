"""The extension that lets a main agent create, resume and lead a team."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from agentd.agent.prompting import prompt_file
from agentd.agent.tool import AnyTool, ToolError, ToolInput
from agentd.orchestration.function_tool import told_to_model
from agentd.orchestration.teams import prompts
from agentd.orchestration.teams.team import Team
from agentd.orchestration.teams.tools import NO_TEAM, TeamTools
from agentd.protocol import EditRequest
from agentd.protocol.teams import LEAD, Member, Roster, Task, TeamEnding
from agentd.runner.extension import Extension, ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.session import AgentSession
from agentd.runner.subagents import AgentInput
from agentd.store.team_files.team import TeamFiles, all_team_files
from agentd.terminal import counted, one_line

_LISTED_TASKS = 20
_CREATE = "Make a team that you lead. Then add tasks with TaskCreate, and teammates with Agent."
_DELETE = "Remove your team, with its tasks and messages, once all teammates have shut down. Their work is kept."


class CreateInput(ToolInput):
    team_name: str = Field(description="Letters, digits, - and _.")
    description: str = ""


class DeleteInput(ToolInput):
    team_name: str | None = None


class Leadership(Extension[AgentSession]):
    def __init__(self, folder: Path, report: Callable[[str], None], *, wanted: bool) -> None:
        """`wanted` says that the user asked for a team."""
        self.team: Team | None = None
        self._folder, self._report, self._wanted = folder, report, wanted
        self._last_name: str | None = None

    def tools(self, session: AgentSession) -> Sequence[AnyTool]:
        is_teammate = session.config.teammate
        if not (is_teammate or session.may_delegate):
            return []
        deferred = not is_teammate and (session.config.depth > 0 or not self._wanted)
        tools = TeamTools(session, partial(self._team_of, session), deferred)
        if session.config.depth:
            return [tools.for_messages(), *(tools.for_tasks() if is_teammate else ())]
        for_lead: list[AnyTool] = [
            tools.tool("TeamCreate", _CREATE, CreateInput, partial(self._create, session)),
            tools.tool("TeamDelete", _DELETE, DeleteInput, self._delete),
            *tools.for_tasks(),
        ]
        return [tools.for_messages(), *(tool for tool in for_lead if session.authority().offers(tool.name))]

    def guidance(self, session: AgentSession) -> str:
        return prompt_file(prompts.__name__, "lead") if self._wanted and not session.config.depth else ""

    def reminder(self, session: AgentSession) -> str:
        return team.overview() if (team := self._team_of(session)) else ""

    async def begin(self, main: AgentSession) -> None:
        if main.config.saved and (team_files := await asyncio.to_thread(self._earlier, main.conversation_id)):
            job = main.context.job.id
            roster = await asyncio.to_thread(team_files.change, lambda old: old.model_copy(update={"job": job}))
            self.team = Team(team_files, main, roster)
            await self.team.resume()

    def expects_messages(self, session: AgentSession) -> bool:
        return self.team is not None and session is self.team.lead and self.team.busy

    async def before_finishing(self, session: AgentSession) -> None:
        if self.team and session is self.team.lead:
            await self.team.gather_work()

    async def objection(self, session: AgentSession) -> tuple[str, str] | None:
        return await team.objection(session) if (team := self._team_of(session)) else None

    async def end(self, main: AgentSession) -> ExtensionResult:
        if (team := self.team) is None:
            had_team = self._wanted or self._last_name
            return ExtensionResult(TeamEnding(team=self._last_name, tasks_left=[]) if had_team else None)
        self.team = None
        await team.close()
        left = await _tasks_left(team)
        rows = [
            one_line(f"Left: #{task.id} {task.subject} ({task.status}, {task.owner or 'no owner'})") for task in left
        ]
        rows += [f"Left: {row}" for row in team.damaged_rows()]
        if rows:
            main.job_agents.context.account.record(
                f"team:{team.name}",
                f"the team {team.name} stopped with {counted(len(rows), 'task')} left",
                f"Go on with `agentd team resume {team.name}`.",
                proposal=main.draft.proposal.id,
            )
        return ExtensionResult(TeamEnding(team=team.name, tasks_left=left), rows[:_LISTED_TASKS])

    async def start_teammate(self, lead: AgentSession, request: AgentInput) -> str | None:
        if lead.config.depth:
            return None
        team = self._current(request.team_name)
        if request.name is None or request.fork:
            raise ToolError("A teammate needs a name, and cannot be a fork.")
        with told_to_model():
            return await team.spawn(request)

    def _team_of(self, session: AgentSession) -> Team | None:
        """Return the team of which an agent is a member. A member's own sub-agents are not members."""
        return self.team if self.team and (session is self.team.lead or session.config.teammate) else None

    def _current(self, name: str | None) -> Team:
        if self.team is None:
            raise ToolError(NO_TEAM)
        if name not in (None, self.team.name):
            raise ToolError(f"Your team is {self.team.name}, not {one_line(name)}.")
        return self.team

    async def _create(self, lead: AgentSession, arguments: CreateInput) -> str:
        if self.team:
            raise ToolError(f"You lead {self.team.name} already, and cannot lead two teams.")
        name = arguments.team_name
        member = Member(name=LEAD, agent_id=f"{LEAD}@{name}", agent_type=LEAD, model=lead.model_name)
        facts = {"goal": lead.permissions.requests[0], "job": lead.context.job.id, "conversation": lead.conversation_id}
        roster = Roster(name=name, created=time.time(), members=[member], **facts)
        team_files = TeamFiles(self._folder, name, self._report)
        await asyncio.to_thread(team_files.create, roster)
        self.team = Team(team_files, lead, roster)
        return f"You lead {name}, as {LEAD}."

    async def _delete(self, arguments: DeleteInput) -> str:
        team = self._current(arguments.team_name)
        if active := [mate.name for mate in team.mates.values() if mate.active]:
            raise ToolError(f"These members are still active: {', '.join(active)}. Send each a shutdown_request.")
        await team.close(deleting=True)
        left = await _tasks_left(team)
        await asyncio.to_thread(team.team_files.delete)
        if left:
            subjects = ", ".join(task.subject for task in left[:_LISTED_TASKS])
            team.lead.job_agents.context.account.record(
                f"team:{team.name}:deleted",
                f"the team {team.name} was deleted with {counted(len(left), 'task')} left: {subjects}",
                "Ask for that work again.",
                proposal=team.lead.draft.proposal.id,
                tell_model=True,
            )
        self.team, self._last_name = None, team.name
        return "The team is deleted."

    def _earlier(self, conversation: str) -> TeamFiles | None:
        teams = all_team_files(self._folder, self._report)
        return next((team_files for team_files in teams if team_files.roster().conversation == conversation), None)


async def _tasks_left(team: Team) -> list[Task]:
    return [task for task in await asyncio.to_thread(team.tasks.all) if task.status != "completed"]


def extensions(job_agents: JobAgents, request: EditRequest) -> list[Extension[AgentSession]]:
    daemon, job = job_agents.context.client.daemon, job_agents.context.job
    return [Leadership(daemon.folder, daemon.warn, wanted=job.record.kind == "team")]
