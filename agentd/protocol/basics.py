"""The words and the base class that the rest of the protocol is made of."""

from __future__ import annotations

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Depth = Literal["auto", "checks", "quick", "standard", "deep"]
Evidence = Literal["reported", "verified", "proven"]
FindingState = Literal["open", "fixed", "dismissed", "refuted"]
JobState = Literal["queued", "running", "deferred", "complete", "incomplete", "cancelled", "superseded", "interrupted"]
ModelErrorCause = Literal[
    "rate_limit", "server", "connection", "credentials", "spend_cap", "overflow", "thinking", "request"
]


class Data(BaseModel):
    """Unknown fields are ignored, so that a later release can add some."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Usage(Data):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0.0
    saved_usd: float = 0.0
    """What the prompt cache saved, less the surcharge for writing to it."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in Usage.model_fields})

    def __sub__(self, other: Usage) -> Usage:
        return Usage(**{name: getattr(self, name) - getattr(other, name) for name in Usage.model_fields})
