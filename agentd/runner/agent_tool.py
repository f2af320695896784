"""The Agent tool."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from agentd.agent.prompting import prompt_file
from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.runner import prompts
from agentd.settings.schema import Mode
from agentd.terminal import one_line

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession

_DESCRIPTION_CHARS = 400


class AgentInput(ToolInput):
    description: str = Field(min_length=1, max_length=200, description="The task in a few words, for the user.")
    prompt: str = Field(pattern=r"\S")
    subagent_type: str | None = None
    model: str | None = Field(default=None, min_length=1)
    isolation: Literal["worktree"] | None = None
    fork: bool = Field(default=False, description="Start a copy of yourself that has this whole conversation.")
    run_in_background: bool = False
    name: str | None = None
    team_name: str | None = Field(default=None, description="With `name`: start a teammate, and return at once.")
    mode: Mode | None = Field(default=None, description="Narrows it. A teammate in plan mode needs your approval.")


class AgentTool(Tool[AgentInput]):
    name = "Agent"
    input_model = AgentInput
    harmless = True  # Each of the sub-agent's own calls is judged.

    def __init__(self, session: AgentSession) -> None:
        self._session = session

    def describe(self) -> str:
        authority, known = self._session.authority(), self._session.job_agents.agents.subagents.by_name.values()
        types = (each for each in known if authority.may_start(each.name))
        rows = (f"- {each.name}: {one_line(each.description)[:_DESCRIPTION_CHARS]}" for each in types)
        return "\n".join([prompt_file(prompts.__name__, "agent_tool"), *rows])

    def concurrent(self, arguments: AgentInput) -> bool:
        try:
            return not (arguments.team_name or self._session.subagents.shares_files(arguments, alone=self._alone()))
        except ToolError:
            return True

    async def run(self, arguments: AgentInput) -> str:
        if arguments.team_name:
            return await self._session.subagents.spawn_teammate(arguments)
        if arguments.fork and (arguments.subagent_type or arguments.model):
            raise ToolError("A fork has your own type and model. Leave out subagent_type and model, or fork.")
        return await self._session.subagents.start(arguments, alone=self._alone())

    def _alone(self) -> bool:
        """Whether the reply that is being acted on starts no other agent."""
        reply = next(each for each in reversed(self._session.conversation.messages) if each["role"] == "assistant")
        return sum(block["type"] == "tool_use" and block["name"] == self.name for block in reply["content"]) <= 1
