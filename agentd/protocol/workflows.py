"""The requests about workflows."""

from __future__ import annotations

from pydantic import JsonValue

from agentd.protocol.requests import ToolRequest


class WorkflowRequest(ToolRequest):
    args: JsonValue = None


class WorkflowRunRequest(WorkflowRequest):
    workflow: str
    """A name, or an absolute path."""


class WorkflowResumeRequest(WorkflowRequest):
    """A request to go on with a run. What it leaves out stays as it was, except `max_cost` and `mcp_config`."""

    id: str = ""
    """The id of a run or of one of its jobs. By default it is the latest run that is not complete."""
