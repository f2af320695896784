"""Requests about a conversation, which is named by any job that took part in it."""

from __future__ import annotations

from agentd.protocol.requests import AgentRequest, ById, Cursor


class TellRequest(ById):
    """Words for the agents of a running job."""

    text: str
    to: str | None = None
    """An agent's name. None means the main agents, or in a job without one, all that are at work."""
    cursor: Cursor | None = None


class CompactRequest(AgentRequest):
    id: str
    focus: str = ""


class CheckpointsRequest(ById):
    number: int | None = None
