"""The parameters of each method."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from agentd.protocol.basics import Data, Severity
from agentd.protocol.edits import Response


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


class PushedRef(Data):
    local_ref: str
    local_id: str
    remote_ref: str
    remote_id: str


class Push(Data):
    kind: Literal["push"] = "push"
    remote: str
    refs: list[PushedRef]
    remote_has: list[str] | None = None
    """More commits that the remote has said it has. With None, its tracking refs stand in for those."""


class Unpushed(Data):
    """What a push of the current branch would send."""

    kind: Literal["unpushed"] = "unpushed"
    commit: str | None = None
    branch: str | None = None
    """A hook names both, as the checkout may have moved on by the time that the daemon looks."""


class Revision(Data):
    kind: Literal["revision"] = "revision"
    revision: str


class Branch(Data):
    """All that a branch adds to the default branch."""

    kind: Literal["branch"] = "branch"
    name: str


class Staged(Data):
    kind: Literal["staged"] = "staged"
    index: str | None = None


class Uncommitted(Data):
    kind: Literal["uncommitted"] = "uncommitted"


class Selection(Data):
    """Some lines of a file as the user has it now, counted from 1."""

    kind: Literal["selection"] = "selection"
    path: str
    line: int = Field(ge=1)
    end_line: int = Field(ge=1)


Scope = Push | Unpushed | Revision | Branch | Staged | Uncommitted | Selection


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


class ReviewRequest(AgentRequest):
    scope: Annotated[Scope, Field(discriminator="kind")]
    depth: str | None = None
    description: str = ""
    no_cache: bool = False
    dry_run: bool = False
    sarif: bool = False
    report: bool = False
    """For `review`: answer with a ReviewReport."""
    checks_only: bool = False
    """For `gate`: go on without a model this once. What a model has found before still blocks."""
    framework_pid: int | None = None
    """The pre-commit framework's process, which holds the user's unstaged edits while it lives."""


class ById(Data):
    id: str


class Cursor(Data):
    """Where the user was when they gave an instruction."""

    path: str
    line: int = Field(ge=1)


class EditRequest(ToolRequest):
    instruction: str
    kind: Literal["edit", "run"] = "edit"
    proposal: str | None = None
    resume: str | None = None
    """A proposal to revise, or a job to go on from."""
    selection: Selection | None = None
    finding: str | None = None
    """What the instruction is about."""
    cursor: Cursor | None = None
    base: str | None = None
    """A ref to start from, in place of the user's files."""
    agent: str | None = None
    """The definition that the main agent follows."""
    chat: bool = False
    """The user may well go on, so the conversation is looked after while this client stays."""


class FixRequest(AgentRequest):
    ids: list[str] | None = None
    """None fixes every open finding of the branch."""
    keep_test: bool = False
    suggestion: bool = False
    """Whether to take the reviewer's suggestion, and ask no model."""
    show_diff: bool = False


class ProveRequest(AgentRequest):
    id: str


class CompareRequest(AgentRequest):
    bug: str
    findings: list[str]


class ProposalsRequest(Data):
    id: str | None = None
    all: bool = False
    buffers: dict[str, str] = {}
    """The text of an editor's unsaved files, by path, against which a proposal's standing is judged."""


class DiffRequest(ById):
    other: str | None = None
    """A second proposal, which is then compared with the first."""


class PreviewRequest(DiffRequest):
    buffers: dict[str, str] = {}


class TakeRequest(ById):
    """What to bring into the user's files. With neither paths nor hunks, that is the whole proposal."""

    paths: list[str] = []
    """Files or folders, from the repository's root."""
    hunks: list[str] = []
    """The ids of hunks, from a preview."""
    merge: bool = False
    """Write conflict markers where the proposal conflicts with the user's files."""
    force: bool = False


class ApplyRequest(TakeRequest):
    commit: bool = False
    amend: bool = False
    """Whether to fold it into the unpushed commits that introduced its findings."""
    message: str | None = None
    """The message of the new or the amended commit."""


class TransferRequest(TakeRequest):
    buffers: dict[str, str] = {}
    undo: bool = False


class BranchRequest(ById):
    name: str
    message: str | None = None


class ExecRequest(ById):
    command: str | None = None
    """A shell command. None runs the project's checks, and records their results."""
    stream: bool = False
    """Whether the command's output comes in `output` events, and the answer's text has only what they lack."""


class RetryRequest(AgentRequest):
    id: str


class RespondRequest(ById):
    response: Response


class PermissionRequest(Data):
    tool: str
    input: dict[str, JsonValue]


class EnvironmentRequest(Data):
    env: dict[str, str] = Field(default={}, repr=False)
    mcp_config: list[str] = []
    """That of the request which is to follow."""


class FindingsRequest(Data):
    id: str | None = None
    all: bool = False
    here: bool = False
    severity: Severity | None = None
    """The least severity to list."""
    path: str | None = None
    """A file or a folder, from the repository's root."""


class RestoreRequest(ById):
    more_ids: list[str] = []
    """With any of these, the answer is a list."""


class DismissRequest(RestoreRequest):
    reason: str | None = None
    share: bool = False
    """Also write a file to commit, with which the dismissal holds in every clone."""


class JobsRequest(Data):
    limit: int = Field(default=20, ge=0)
    """0 lists all."""


class LogRequest(ById):
    follow: bool = False
    after: int = 0


class CancelRequest(Data):
    id: str | None = None
    """None cancels every job."""


class TrustRequest(Data):
    accept: str | None = None
    """The digest that was shown to the user; None only lists what would be trusted."""
    revoke: bool = False


class Nothing(Data):
    pass
