"""The TeamCreate and TeamDelete tools, and what all of a team's tools share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable

from pydantic import Field

from agentd.agent.tool import Done, InputT, Tool, ToolError, ToolInput
from agentd.errors import AgentdError
from agentd.orchestration.teams.team import Team
from agentd.protocol import LEAD

NO_TEAM = "There is no team. Make one with TeamCreate."


class TeamTool(Tool[InputT]):
    search_hint = "team teammates coordinate tasks"
    description: str

    def __init__(self, *, deferred: bool) -> None:
        self.deferred = deferred

    def describe(self) -> str:
        return self.description

    async def run(self, arguments: InputT) -> str | Done:
        try:
            return await self.act(arguments)
        except AgentdError as error:
            raise ToolError.of(error) from error

    @abstractmethod
    async def act(self, arguments: InputT) -> str | Done: ...


class TeamCreateInput(ToolInput):
    team_name: str = Field(description="Letters, digits, - and _.")
    description: str = ""


class TeamCreate(TeamTool[TeamCreateInput]):
    name = "TeamCreate"
    input_model = TeamCreateInput
    description = "Make a team that you lead. Then add tasks with TaskCreate, and teammates with Agent."

    def __init__(self, create: Callable[[str], Awaitable[Team]], *, deferred: bool) -> None:
        super().__init__(deferred=deferred)
        self._create = create

    async def act(self, arguments: TeamCreateInput) -> str:
        return f"You lead {(await self._create(arguments.team_name)).name}, as {LEAD}."


class DeleteInput(ToolInput):
    team_name: str | None = None


class TeamDelete(TeamTool[DeleteInput]):
    name = "TeamDelete"
    input_model = DeleteInput
    description = (
        "Remove your team, with its tasks and messages, once all teammates have shut down. Their work is kept."
    )

    def __init__(self, delete: Callable[[str | None], Awaitable[None]], *, deferred: bool) -> None:
        super().__init__(deferred=deferred)
        self._delete = delete

    async def act(self, arguments: DeleteInput) -> str:
        await self._delete(arguments.team_name)
        return "The team is deleted."
