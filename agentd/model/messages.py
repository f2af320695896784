"""A request to the model and what comes back, in terms that need no SDK."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict

from agentd.model.catalog import ModelInfo
from agentd.protocol import Text, Usage

Block = dict[str, Any]
"""A content block as the API has it. Replies are replayed exactly, unknown types included."""

Cause = Literal["rate_limit", "server", "connection", "credentials", "spend_cap", "overflow", "thinking", "request"]


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: list[Block]


@dataclass(frozen=True)
class Request:
    system: str
    tools: Sequence[Block]
    messages: Sequence[Message]
    max_tokens: int


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: dict[str, Any] | None
    """None where the model did not send a whole JSON object."""


@dataclass(frozen=True)
class Reply:
    content: list[Block]
    calls: list[ToolCall]
    stop_reason: str
    stop_detail: str = ""

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")


class ModelError(Exception):
    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause: Cause = cause
        self.retry_after = retry_after


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def stream(self, request: Request) -> AsyncGenerator[Text | Usage | Reply]:
        """One attempt: text as it comes, the tokens so far whenever they change, then the reply or ModelError."""
        ...


def sendable(text: str) -> str:
    """A path that is not UTF-8 holds lone surrogates, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()
