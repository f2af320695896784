"""Ask the small model whether a command is safe, a hook's condition holds, or two findings are one defect."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agentd.agent import loop
from agentd.agent.prompting import prompt_file, quoted
from agentd.agent.state import Conversation
from agentd.agent.tool import AnyTool, Done, InputT, Tool, ToolInput
from agentd.errors import AgentdError
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.runner import prompts
from agentd.runner.build import build_agent
from agentd.runner.events import AgentEvents
from agentd.secrets import mask

_CLASSIFIER_SECONDS = 30
_MAX_COMMAND_CHARS = 20_000
_TURNS_WITH_TOOLS = 30


class Classification(ToolInput):
    reason: str
    decision: Literal["allow", "ask", "deny"]


class Judgement(ToolInput):
    reason: str = ""
    ok: bool


class _Answer(Tool[InputT]):
    """The tool with which a judge hands in its answer."""

    description = "Give your answer. This ends your work."

    def __init__(self, name: str, input_model: type[InputT]) -> None:
        self.name = name
        self.input_model = input_model
        self.given: InputT | None = None

    async def run(self, arguments: InputT) -> Done:
        self.given = arguments
        return Done("Recorded.")


@dataclass(frozen=True)
class Judges:
    """Puts questions to a model, at the job's cost. Each method returns None if it could get no answer."""

    context: JobContext
    events: Job | AgentEvents
    parent: str
    """The agent under whose name a judge's events are logged."""

    async def classify(self, request: str, command: str) -> Classification | None:
        """Have a model judge a command. It is shown no tool output, so nothing that the agent has read can sway it."""
        if len(command) > _MAX_COMMAND_CHARS or mask(command) != command:  # It cannot judge what it is not shown.
            return None
        sandbox = self.context.settings.sandbox
        opened = (["the network"] if sandbox.network else []) + [f"writing to {path}" for path in sandbox.write]
        rows = ["The user's request:", *quoted(request), "", "The command:", *quoted(command)]
        rows += ["", f"Also open in the sandbox: {', '.join(opened)}."] if opened else []
        try:
            async with asyncio.timeout(_CLASSIFIER_SECONDS):
                return await self._ask("classifier", _Answer("Decide", Classification), "\n".join(rows), [], None)
        except TimeoutError:
            return None

    async def judge(
        self, role: str, prompt: str, tools: Sequence[AnyTool] = (), model: str | None = None
    ) -> tuple[bool, str] | None:
        """Return whether a condition holds, and the reason. The `role` names the system prompt."""
        given = await self._ask(role, _Answer("Judge", Judgement), prompt, tools, model)
        return (given.ok, given.reason) if given else None

    async def _ask(
        self, role: str, answer: _Answer[InputT], prompt: str, tools: Sequence[AnyTool], model_name: str | None
    ) -> InputT | None:
        try:
            model = await self.context.model(model_name or self.context.settings.small_model)
        except AgentdError:
            return None
        agent = build_agent(
            self.context,
            system=prompt_file(prompts.__name__, role),
            tools=[*tools, answer],
            model=model,
            max_turns=_TURNS_WITH_TOOLS if tools else 2,
            final_tool=answer.name,
            attended=lambda: False,  # Asking the user is quicker than waiting out an outage.
        )
        conversation = Conversation.start(agent, mask(prompt))
        await loop.finish(agent, conversation, lambda event: self.events.emit(event, role, self.parent))
        return answer.given
