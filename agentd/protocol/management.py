"""The methods about jobs, permissions, spending, trust and the daemon itself."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, JsonValue

from agentd.protocol.basics import Data, Usage
from agentd.protocol.calls import ById
from agentd.protocol.edits import Response


class JobsRequest(Data):
    limit: int = Field(default=20, ge=0)
    """0 lists all."""


class LogRequest(ById):
    follow: bool = False
    after: int = 0


class CancelRequest(Data):
    id: str | None = None
    """None cancels every job."""


class Costs(Data):
    today: Usage
    today_everywhere: Usage
    last_30_days: Usage
    models: dict[str, Usage]
    """The last 30 days, by model."""
    day_usd: float
    background_today_usd: float


class RespondRequest(ById):
    response: Response


class PermissionRequest(Data):
    tool: str
    input: dict[str, JsonValue]


class PermissionVerdict(Data):
    decision: str
    layer: str
    rule: str | None
    why: str
    sandboxed: bool


class EnvironmentRequest(Data):
    env: dict[str, str] = Field(default={}, repr=False)
    mcp_config: list[str] = []
    """That of the request which is to follow."""


class TrustRequest(Data):
    accept: str | None = None
    """The digest that was shown to the user; None only lists what would be trusted."""
    revoke: bool = False


class TrustState(Data):
    trusted: bool


class UntrustedSetting(Data):
    file: str
    key: str
    value: str
    """The value as JSON text, with secrets masked."""


class TrustListing(TrustState):
    digest: str
    settings: list[UntrustedSetting]


class Diagnosis(Data):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


class DaemonStatus(Data):
    running: Literal[True] = True
    pid: int
    version: str
    protocol: int
    started: float
    jobs: int
    indexing: bool
    sdk_loaded: bool


class DaemonStopped(Data):
    running: Literal[False] = False
    pid: None = None
