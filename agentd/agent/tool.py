"""What a tool is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from agentd.model.messages import Block


class ToolInput(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


InputT = TypeVar("InputT", bound=ToolInput)


current_call: ContextVar[str] = ContextVar("current_call", default="")
"""The id of the tool call that this task is running."""


class ToolError(Exception):
    """A failure that the model is told about, and can correct."""


@dataclass(frozen=True)
class Done:
    """A result that also ends the agent's work."""

    text: str


class Tool(ABC, Generic[InputT]):
    name: str
    harmless = False
    """True for a tool that changes nothing outside the conversation, and so needs no permission."""
    input_model: type[InputT]

    @abstractmethod
    def describe(self) -> str:
        """Called once, when a conversation starts."""

    def read_only(self, arguments: InputT) -> bool:
        """Whether this call changes nothing, so that it may run beside others."""
        return False

    def preview(self, arguments: InputT) -> str:
        """Exactly what the call would do, for the user who is asked to allow it. May raise ToolError."""
        return arguments.model_dump_json(exclude_unset=True)

    def restorer(self, arguments: InputT) -> Callable[[], None] | None:
        """Called before `run`: what would put things back as they are now, if anything can."""
        return None

    @abstractmethod
    async def run(self, arguments: InputT) -> str | Done:
        """Raise ToolError to answer the model with an error, or AgentdError to fail the job."""


AnyTool = Tool[Any]

_schemas: dict[type[ToolInput], Block] = {}


def definition(tool: AnyTool) -> Block:
    if tool.input_model not in _schemas:
        _schemas[tool.input_model] = _untitled(tool.input_model.model_json_schema())
    return {"name": tool.name, "description": tool.describe(), "input_schema": _schemas[tool.input_model]}


def _untitled(schema: Block) -> Block:
    """pydantic repeats every name as a title, which only costs tokens."""
    schema.pop("title", None)
    for inner in (*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()):
        _untitled(inner)
    return schema
