"""The methods about workflows."""

from __future__ import annotations

from pydantic import JsonValue

from agentd.protocol.basics import Data
from agentd.protocol.calls import ToolRequest
from agentd.protocol.conversations import EditResult
from agentd.protocol.reviews import Finding


class WorkflowRequest(ToolRequest):
    args: JsonValue = None


class WorkflowRunRequest(WorkflowRequest):
    workflow: str
    """A name, or an absolute path."""


class WorkflowResumeRequest(WorkflowRequest):
    """A request to go on with a run. What it leaves out stays as it was, except `max_cost` and `mcp_config`."""

    id: str = ""
    """The id of a run or of one of its jobs. By default it is the latest run that is not complete."""


class WorkflowArgument(Data):
    description: str = ""
    required: bool = False
    default: JsonValue = None


class WorkflowBrief(Data):
    name: str
    description: str = ""
    phases: list[JsonValue] = []
    args: dict[str, WorkflowArgument] = {}
    error: str | None = None
    source: str
    trusted: bool


class WorkflowProgress(Data):
    run: str
    workflow: str
    proposal: str | None
    findings: list[Finding]
    failures: list[str]
    phases: list[str]
    agents: dict[str, int]
    """How many agents ran, were replayed and failed."""


class WorkflowResult(EditResult, WorkflowProgress):
    pass


class IncompleteWorkflows(Data):
    incomplete_workflows: dict[str, str]
    """Why each did not finish, by its name."""
