"""What all methods share: the greeting, the common parameters, the answer, and what is said of any job."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from pydantic import Field

from agentd.protocol.basics import Data, JobState, Usage

ValueT = TypeVar("ValueT", covariant=True)


class Hello(Data):
    protocol: int
    version: str
    common_dir: str
    git_dir: str
    root: str | None
    env: dict[str, str] = Field(default={}, repr=False)
    lookup_env: dict[str, str] = Field(default={}, repr=False)
    """The client's other variables. Only the process that looks up its credentials gets them."""
    color: bool = False
    columns: int = 100


class Greeting(Data):
    """The result of `hello`."""

    serving: bool
    pid: int
    version: str
    protocol: int


class Nothing(Data):
    pass


class ById(Data):
    id: str


class AgentRequest(Data):
    """What every method that runs agents takes."""

    model: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    events: bool = False
    """Send every event, not only progress."""
    buffers: dict[str, str] = {}
    """The text of files that are open in an editor, by path."""


class ToolRequest(AgentRequest):
    """What a method also takes if its caller may choose the agents' tools."""

    allowed_tools: list[str] | None = None
    mcp_config: list[str] = []
    """Absolute paths of more MCP files, or their JSON."""


class Offer(Data):
    """The fix that a hook may offer on its terminal."""

    findings: list[str]
    proposal: str | None = None
    under_way: bool = False


class Answer(Data, Generic[ValueT]):
    """The result of every method but `hello`. A handler's annotation names the type of its value."""

    value: ValueT
    text: str = ""
    """The same for a person, safe to print."""
    exit_code: int = 0
    warnings: list[str] = []
    offer: Offer | None = None

    if TYPE_CHECKING:  # pydantic's mypy plugin would let any value through.

        def __init__(
            self,
            *,
            value: ValueT,
            text: str = ...,
            exit_code: int = ...,
            warnings: list[str] = ...,
            offer: Offer | None = ...,
        ) -> None: ...


class Shortfall(Data):
    """Something that a job was meant to do and did not. While one is unresolved, the job is incomplete."""

    key: str
    """What fell short, such as `agent:explore-1` or `mcp:github`. It is `job` if the whole job was stopped."""
    text: str
    next_step: str = ""
    proposal: str | None = None
    """The id of the proposal that this leaves unfinished."""


class JobRecord(Data):
    id: str
    kind: str
    title: str
    state: JobState
    background: bool
    created: float
    ended: float | None = None
    reason: str | None = None
    usage: Usage = Usage()
    root: str | None = None
    """The checkout that it was started in."""
    expired_requests: int = 0
    """How many of its agents' requests the user did not answer in time."""


class JobResult(Data):
    job: str | None
    status: Literal["complete", "incomplete"]
    reason: str | None
    """Why the job is incomplete, in one line."""
    shortfalls: list[Shortfall] = []
    """Everything that fell short and was not mended."""
    notices: list[str] = []
    """What the job went on without, such as the end of a long rules file, or settings that await trust."""
    usage: Usage
