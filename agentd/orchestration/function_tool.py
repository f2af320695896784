"""A tool that needs no class of its own, because it only hands its input to a function."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agentd.agent.tool import Done, InputT, Tool, ToolError
from agentd.errors import AgentdError


@dataclass(eq=False)
class FunctionTool(Tool[InputT]):
    name: str
    description: str
    input_model: type[InputT]
    function: Callable[[InputT], Awaitable[str | Done]]
    deferred: bool = False
    search_hint: str = ""

    def describe(self) -> str:
        return self.description

    async def run(self, arguments: InputT) -> str | Done:
        return await self.function(arguments)


@contextmanager
def told_to_model() -> Iterator[None]:
    """Answer a tool's call with an AgentdError, which would otherwise fail the job."""
    try:
        yield
    except AgentdError as error:
        raise ToolError.of(error) from error
