"""Every setting, with its default. `agentd schema` prints this as a JSON Schema."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel

from agentd.protocol import Depth, Severity


def _pattern(pattern: str) -> str:
    try:
        GitIgnoreSpec.from_lines([pattern])
    except ValueError as error:
        raise ValueError("should be a gitignore pattern") from error
    return pattern


def _address(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url := url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("should be an address such as http://localhost:8080")


def _model_name(name: str) -> str:
    name = name.strip()
    return name.lower() if name.lower() in ("opus", "sonnet", "haiku") else name


def _whole(number: object) -> object:
    """JSON has one kind of number, and its schemas take 40.0 for an integer."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Count = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
ModelName = Annotated[str, Field(min_length=1), AfterValidator(_model_name)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        alias_generator=to_camel,
        use_attribute_docstrings=True,
    )


class ReviewSettings(Section):
    depth: Depth = "auto"
    """`auto` is `standard` with credentials and `checks` without."""
    block_on: Literal[Severity, "never"] = "high"
    """The lowest severity that stops a push."""
    on_incomplete: Literal["warn", "block"] = "warn"
    """What a hook does when the review could not be finished."""
    background: bool = True
    """Review after each commit."""
    wait_seconds: float = Field(default=120, ge=0)
    """How long a hook waits for the model."""
    ignore: list[Annotated[str, AfterValidator(_pattern)]] = []
    """Files that are neither reviewed nor checked, in gitignore syntax."""
    fix: Literal["off", "offer", "prepare"] = "offer"
    """What a hook does about fixing a blocking finding."""


class BudgetSettings(Section):
    job_usd: float = Field(default=3, ge=0)
    """The most that one job may spend."""
    day_usd: float = Field(default=10, ge=0)
    """The most that all your repositories may spend in a day. Background reviews get half."""
    max_turns: Count = 100
    """The most replies that one agent may ask for."""


class PermissionSettings(Section):
    default_mode: Literal["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"] = (
        "acceptEdits"
    )
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    classifier: bool = True
    """Let the small model judge shell commands that no rule decides."""
    ask_seconds: float = Field(default=120, ge=0)
    """How long a permission request waits before it counts as denied."""


class Settings(Section):
    schema_url: str | None = Field(default=None, alias="$schema")
    model: ModelName = "sonnet"
    """A model id, or one of the aliases opus, sonnet and haiku."""
    small_model: ModelName = "haiku"
    base_url: Annotated[str, AfterValidator(_address)] | None = None
    """A server that speaks the Messages API. It wins over ANTHROPIC_BASE_URL."""
    context_window: Annotated[int, Field(ge=2048), BeforeValidator(_whole)] | None = None
    """The model's window in tokens, for a server that does not report it."""
    parallel_tools: Count = 10
    """How many read-only tool calls may run together."""
    idle_minutes: float = Field(default=30, gt=0)
    """How long the daemon stays with nothing to do."""
    retention_days: float = Field(default=30, gt=0)
    """How long jobs, transcripts, stored results and closed findings are kept."""
    review: ReviewSettings = ReviewSettings()
    budget: BudgetSettings = BudgetSettings()
    checks: list[str] = []
    """The project's own commands that a proposal must pass."""
    permissions: PermissionSettings = PermissionSettings()
    hooks: dict[Annotated[str, Field(pattern=r"^\w+$")], list[dict[str, JsonValue]]] = {}
    """For each event, its groups of hooks."""
