"""The methods about playbooks and their runs."""

from __future__ import annotations

from pydantic import JsonValue

from agentd.protocol.basics import Data, Usage
from agentd.protocol.calls import ToolRequest
from agentd.protocol.conversations import EditResult
from agentd.protocol.reviews import Finding


class PlaybookRequest(Data):
    playbook: str = ""
    """A name, or a file's absolute path. Empty for all that have a name."""


class PlaybookRunRef(Data):
    run: str = ""
    """The id of a run or of one of its jobs, or the start of it. Empty for the latest."""


class PlaybookWork(ToolRequest):
    pause: bool = False
    """Stop after the next gate that passes."""


class PlaybookRunRequest(PlaybookWork):
    playbook: str
    goal: str | None = None
    inputs: dict[str, str] = {}


class PlaybookResumeRequest(PlaybookWork, PlaybookRunRef):
    message: str | None = None
    """An instruction for the orchestrator, which may replan the waves that have not begun."""


class PlaybookInput(Data):
    description: str
    default: str | None


class PlaybookBrief(Data):
    name: str
    source: str
    description: str = ""
    inputs: dict[str, PlaybookInput] = {}
    waves: int = 0
    tasks: int = 0
    needs_trust: bool = False
    error: str | None = None


class PlaybookRunId(Data):
    run: str | None
    """None if an orchestrator made no plan."""


class PlaybookRunBrief(PlaybookRunId):
    state: str
    goal: str
    playbook: str
    reason: str | None
    jobs: list[str]
    usage: Usage


class GateError(Data):
    """One reason why a gate did not pass."""

    problem: str
    output: str = ""
    tasks: list[str]
    """Who must mend it."""
    place: list[str | int] = []
    """Of the criterion or contract in the playbook."""


class GateFailure(Data):
    wave: str
    misses: list[GateError]
    sent_back: list[str]
    """Empty if the run stopped."""


class PlaybookProgress(PlaybookRunId):
    state: str
    plan: dict[str, JsonValue]
    """A plan.v1 artifact, as docs/playbooks.md describes it."""
    replies: dict[str, str]
    passed: list[str]
    failures: list[GateFailure]
    changed_data: dict[str, list[str]]
    synthesis: dict[str, JsonValue] | None
    notes: list[str]
    findings: list[Finding]
    playbook_file: str
    blackboard: str


class PlaybookStatus(PlaybookRunBrief, PlaybookProgress):
    pass


class PlaybookResult(EditResult, PlaybookProgress):
    pass
