"""The base class of every tool, and the wrappers that add behaviour to one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from agentd.errors import AgentdError
from agentd.model.messages import Block
from agentd.settings.tool_traits import ToolTraits, traits_of


class ToolInput(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


InputT = TypeVar("InputT", bound=ToolInput)


current_call: ContextVar[str] = ContextVar("current_call", default="")
"""The id of the tool call that this task is running."""


class ToolError(Exception):
    """A failure that the model is told about, and can correct."""

    @staticmethod
    def of(error: AgentdError) -> ToolError:
        return ToolError(error.in_full)


@dataclass(frozen=True)
class Done:
    """A result that also ends the agent's work."""

    text: str


class Tool(ABC, Generic[InputT]):
    name: str
    description: str
    deferred = False
    """The model sees only the name of a deferred tool, until it loads the tool with ToolSearch."""
    search_hint = ""
    """ToolSearch also finds the tool by these words."""
    input_model: type[InputT]

    @property
    def traits(self) -> ToolTraits:
        return traits_of(self.name)

    def describe(self) -> str:
        """Return the description for the model. A tool whose description depends on its agent overrides this."""
        return self.description

    def schema(self) -> Block:
        return schema_of(self.input_model)

    def concurrent(self, arguments: InputT) -> bool:
        """Return whether this call may run beside others."""
        return self.traits.read_only

    def preview(self, arguments: InputT) -> str:
        """Show exactly what the call would do, for the user who is asked to allow it. This may raise ToolError."""
        return arguments.model_dump_json(exclude_unset=True)

    def restorer(self, arguments: InputT) -> Callable[[], None] | None:
        """Return a function that would undo the call, if one can. This is called before `run`."""
        return None

    def cut_short(self, call: str, line: int) -> None:
        """Learn that the result's numbered lines, from this one on, did not reach the model."""
        return

    def on_broken_call(self) -> None:
        """Learn of a call that did not run, because its input was cut off or was not a JSON object."""
        return

    def on_prose(self, text: str) -> None:
        """Learn of a reply that the model gave in place of calling this, its final tool."""
        return

    @abstractmethod
    async def run(self, arguments: InputT) -> str | Done:
        """Raise ToolError to answer the model with an error, or AgentdError to fail the job."""


AnyTool = Tool[Any]
Guard = Callable[[Sequence[AnyTool]], list[AnyTool]]
"""A guard puts tools behind an agent's permission chain, and leaves out those that a rule takes away."""


class Wrapper(Tool[ToolInput]):
    """A tool that looks like another, and adds something to its calls."""

    def __init__(self, tool: AnyTool) -> None:
        self.tool = tool
        self.name, self.input_model = tool.name, tool.input_model
        self.deferred, self.search_hint = tool.deferred, tool.search_hint

    def describe(self) -> str:
        return self.tool.describe()

    def schema(self) -> Block:
        return self.tool.schema()

    def concurrent(self, arguments: ToolInput) -> bool:
        return self.tool.concurrent(arguments)

    def preview(self, arguments: ToolInput) -> str:
        return self.tool.preview(arguments)

    def restorer(self, arguments: ToolInput) -> Callable[[], None] | None:
        return self.tool.restorer(arguments)

    def cut_short(self, call: str, line: int) -> None:
        self.tool.cut_short(call, line)

    def on_broken_call(self) -> None:
        self.tool.on_broken_call()

    def on_prose(self, text: str) -> None:
        self.tool.on_prose(text)


class Refused(Wrapper):
    """A tool that refuses every call. It is listed only so that the agent shares its prompt cache with another."""

    def __init__(self, tool: AnyTool, why: str) -> None:
        super().__init__(tool)
        self._why = why

    def concurrent(self, arguments: ToolInput) -> bool:
        return True

    async def run(self, arguments: ToolInput) -> str:
        raise ToolError(self._why)


def definition(tool: AnyTool) -> Block:
    return {"name": tool.name, "description": tool.describe(), "input_schema": tool.schema()}


@cache
def schema_of(input_model: type[ToolInput]) -> Block:
    return _untitled(input_model.model_json_schema())


def _untitled(schema: Block) -> Block:
    """Remove the titles from a schema. pydantic repeats every name as one, which only costs tokens."""
    schema.pop("title", None)
    for inner in (*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()):
        _untitled(inner)
    return schema
