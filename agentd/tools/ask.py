"""The AskUserQuestion tool."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from pydantic import Field

from agentd.agent.tool import Tool, ToolInput
from agentd.protocol import Approval, Response


class QuestionInput(ToolInput):
    question: str = Field(min_length=1, max_length=2000)
    choices: list[str] = Field(default=[], max_length=9, description="Likely answers, the one you would pick first.")


class AskUserQuestion(Tool[QuestionInput]):
    name = "AskUserQuestion"
    description = (
        "Ask the user something that only they can decide and that would change your work. "
        "Do not ask what the repository can tell you, and never for permission. Nobody may be there."
    )
    input_model = QuestionInput

    def __init__(self, agent: str, ask: Callable[[Approval], Awaitable[Response]]) -> None:
        self._agent = agent
        self._ask = ask

    async def run(self, arguments: QuestionInput) -> str:
        response = await self._ask(
            Approval(
                agent=self._agent, kind="question", tool=self.name, detail=arguments.question, choices=arguments.choices
            )
        )
        if response.verdict == "answer":
            return f"The user answered: {response.text}"
        said = f"The user declined to answer: {response.text}\n" if response.text else "The user gave no answer. "
        return f"{said}Make the most reasonable assumption, and state it in your final reply."
