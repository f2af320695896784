"""A request to the model and what comes back, in terms that need no SDK."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypedDict, TypeVar

from agentd.model.catalog import ModelInfo
from agentd.protocol import ModelErrorCause, Text, Usage

_T = TypeVar("_T")

Block = dict[str, Any]
"""A content block as the API has it. Replies are replayed exactly, unknown types included."""


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: list[Block]


class MessageCache(Generic[_T]):
    """Converts each message of a growing conversation only once. No message is ever changed in place."""

    def __init__(self, convert: Callable[[Message], _T]) -> None:
        self._convert = convert
        self._by_identity: dict[int, tuple[Message, _T]] = {}

    def converted(self, messages: Iterable[Message]) -> list[_T]:
        pairs = [self._by_identity.get(id(message)) or (message, self._convert(message)) for message in messages]
        self._by_identity = {id(pair[0]): pair for pair in pairs}
        return [converted for _, converted in pairs]


class Options(NamedTuple):
    edits: Sequence[Block] = ()
    """What the server is asked to clear."""
    room: int | None = None
    """The tokens that the window has left for the reply."""
    shared: tuple[int, int] = (0, 0)
    """The message and the block up to which other requests will be the same as this one."""
    no_tools: bool = False


@dataclass(frozen=True)
class Request:
    system: str
    tools: Sequence[Block]
    messages: Sequence[Message]
    max_tokens: int
    effort: str | None = None
    options: Options = Options()  # noqa: RUF009  It is immutable.


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: dict[str, Any] | None
    """This is None where the model did not send a whole JSON object."""


@dataclass(frozen=True)
class Reply:
    content: list[Block]
    calls: list[ToolCall]
    stop_reason: str
    stop_detail: str = ""
    input_tokens: int = 0
    """The size of the whole prompt, cached or not, after the server's edits."""
    cleared_tokens: int = 0

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")


@dataclass(eq=False)
class ModelError(Exception):
    cause: ModelErrorCause
    message: str
    retry_after: float | None = None
    status: int | None = None
    """The HTTP status, if the server answered with an error."""
    tokens: int | None = None
    window: int | None = None
    """For an overflow, the sizes that the server named."""
    features: Sequence[str] = ()
    """The features that the request used, and that the server seems to object to."""

    def __str__(self) -> str:
        return self.message


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    @property
    def lacks(self) -> set[str]:
        """The features that the server lists, but was seen to reject or ignore."""
        ...

    @property
    def fallback(self) -> Model | None:
        """The model to ask when this one refuses."""
        ...

    def stream(self, request: Request) -> AsyncGenerator[Text | Usage | Reply]:
        """Make one attempt. Yield text as it comes, the tokens whenever they change, and last the reply."""
        ...


def offers(model: Model, feature: str) -> bool:
    return feature in model.info.features and feature not in model.lacks


def withdraw(model: Model, error: ModelError) -> bool:
    """Remember the features that a server has rejected, and return whether there were any."""
    model.lacks.update(error.features)
    return bool(error.features)


def sendable(text: str) -> str:
    """Escape lone surrogates, which JSON cannot carry. A path that is not UTF-8 has them."""
    return text.encode(errors="backslashreplace").decode()
