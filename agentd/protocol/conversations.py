"""Requests about a conversation, which is named by any job that took part in it."""

from __future__ import annotations

from agentd.protocol.requests import AgentRequest, ById


class TellRequest(ById):
    """Words for the main agent of a running job."""

    text: str


class CompactRequest(AgentRequest):
    id: str
    focus: str = ""


class CheckpointsRequest(ById):
    number: int | None = None
