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
    """What it leaves out stays as it was, but for `max_cost` and `mcp_config`."""

    id: str = ""
    """Of a run or one of its jobs. By default the latest run that is not complete."""
