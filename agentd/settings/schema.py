"""Every setting, with its default. `agentd schema` prints this as a JSON Schema."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from agentd.protocol import Depth, Severity
from agentd.settings.hooks import HookEvent, HookGroup, HttpHandler, handlers_of
from agentd.settings.section import (
    Address,
    Count,
    IgnorePattern,
    ModelName,
    Rule,
    Section,
    Text,
    Tokens,
    VariableName,
    whole,
)

Effort = Literal["low", "medium", "high", "xhigh", "max"]


class ReviewSettings(Section):
    depth: Depth = "auto"
    """`auto` is `standard` with credentials and `checks` without."""
    block_on: Literal[Severity, "never"] = "high"
    """The lowest severity that stops a push."""
    block_regressions: bool = True
    """Raise a `medium` finding to `high` if its reproduction passes before the change and fails after it."""
    run_code: bool = True
    """Let verifiers run the change's code in the sandbox."""
    effort: Effort = "high"
    """How hard reviewers and verifiers think, where the model has such a setting."""
    on_incomplete: Literal["warn", "block"] = "block"
    """What a hook does when the review could not be finished."""
    background: bool = True
    """Review after each commit."""
    wait_seconds: float = Field(default=120, ge=0)
    """How long a hook waits for the model."""
    ignore: list[IgnorePattern] = []
    """Files that are neither reviewed nor checked, in gitignore syntax."""
    fix: Literal["off", "offer", "prepare"] = "offer"
    """What a hook does about fixing a blocking finding."""
    accept_dismissals: bool = False
    """Whether a shared dismissal counts before it has reached the default branch."""


class BudgetSettings(Section):
    job_usd: float = Field(default=3, ge=0)
    """The most that one job may spend."""
    day_usd: float = Field(default=10, ge=0)
    """The most that all your repositories may spend in a day. Background reviews get half."""
    max_turns: Count = 100
    """The most replies that one agent may ask for."""


class ProviderSettings(Section):
    name: Literal["anthropic", "bedrock", "vertex", "foundry"] = "anthropic"
    """Whose API and credentials are used. Gateways and local servers count as `anthropic`."""
    region: Text | None = None
    """For Bedrock and Vertex."""
    project: Text | None = None
    """For Vertex."""
    resource: Text | None = None
    """For Foundry."""


class ModelContext(Section):
    model: ModelName
    """A model id, or one of the aliases opus, sonnet and haiku."""
    auto_compact_window: Tokens


class ContextSettings(Section):
    auto_compact_window: Tokens | None = None
    """Clear and summarise as if the window were this small. A summary begins at 80% of it."""
    models: list[ModelContext] = []
    """Such a window for single models. The first entry that fits wins."""
    idle_summary: bool = True
    """Summarise a large idle chat just before its prompt cache expires."""


class AgentSettings(Section):
    max_depth: Annotated[int, Field(ge=0), BeforeValidator(whole)] = 3
    """How many levels of sub-agents there may be below the main agent."""


class TeamSettings(Section):
    max_members: Count = 64
    """How many teammates may be working or idle at once."""
    shutdown_seconds: float = Field(default=30, ge=0)
    """How long a teammate has to answer a request to shut down, before it is stopped."""


Enforcement = Literal["gate", "warn", "off"]


class OrchestrationSettings(Section):
    enforcement: Enforcement | None = None
    """What becomes of a sub-agent's reply that is too long. Unset, it is `gate` in orchestrated runs, else `off`."""
    handoff_summary_token_budget: Count = 300
    """The length of reply that sub-agents are asked for. Three times as much is too long."""


class McpSettings(Section):
    start_seconds: float = Field(default=30, gt=0)
    """How long a server may take to start and list its tools."""
    call_seconds: float = Field(default=120, gt=0)
    """How long one call may take."""


Mode = Literal["plan", "dontAsk", "default", "manual", "acceptEdits", "auto", "bypassPermissions"]
MODES: tuple[Mode, ...] = get_args(Mode)
"""The modes, from the strictest to the loosest."""


class PermissionSettings(Section):
    default_mode: Mode = "acceptEdits"
    allow: list[Rule] = []
    ask: list[Rule] = []
    deny: list[Rule] = []
    classifier: bool = True
    """Let the small model judge shell commands that no rule decides."""
    ask_seconds: float = Field(default=120, ge=0)
    """How long a permission request waits before it counts as denied."""


class SandboxSettings(Section):
    enabled: bool = True
    """Run shell commands, checks and reproductions in the sandbox."""
    network: bool = False
    """Let them use the network."""
    read: list[Text] = []
    """More paths that they may read."""
    write: list[Text] = []
    """More paths that they may write."""
    env: list[VariableName] = []
    """More of your environment variables that they get."""
    memory_mb: Count | None = None
    """The most memory that one command may use. Unset, it is 16,384 or three quarters of the machine's, if less."""
    processes: Count = 8192
    """The most processes and threads that one command may have at once."""
    disk_mb: Count = 20_480
    """The most that the commands in one worktree may write to a disk."""


class Settings(Section):
    schema_url: str | None = Field(default=None, alias="$schema")
    model: ModelName = "sonnet"
    """A model id, or one of the aliases opus, sonnet and haiku."""
    small_model: ModelName = "haiku"
    base_url: Address | None = None
    """A server that speaks the Messages API. It wins over ANTHROPIC_BASE_URL."""
    api_key_helper: Text | None = None
    """A shell command that prints the API key. It runs in your home folder."""
    provider: ProviderSettings = ProviderSettings()
    stall_seconds: float = Field(default=90, gt=0)
    """How long a reply may make no progress before it is asked for again. Thinking gets five times as long."""
    context_window: Tokens | None = None
    """The model's window in tokens, for a server that does not report it."""
    parallel_tools: Count = 10
    """How many read-only tool calls may run together."""
    idle_minutes: float = Field(default=30, gt=0)
    """How long the daemon stays with nothing to do."""
    retention_days: float = Field(default=30, gt=0)
    """How long jobs, transcripts, stored results and closed findings are kept."""
    context: ContextSettings = ContextSettings()
    agents: AgentSettings = AgentSettings()
    teams: TeamSettings = TeamSettings()
    orchestration: OrchestrationSettings = OrchestrationSettings()
    mcp: McpSettings = McpSettings()
    review: ReviewSettings = ReviewSettings()
    budget: BudgetSettings = BudgetSettings()
    checks: list[str] = []
    """The project's own commands that a proposal must pass."""
    check_seconds: float = Field(default=600, gt=0)
    """How long one of those commands may take."""
    check_rounds: Annotated[int, Field(ge=0), BeforeValidator(whole)] = 3
    """How many times failed checks go back to the agent."""
    permissions: PermissionSettings = PermissionSettings()
    sandbox: SandboxSettings = SandboxSettings()
    hooks: dict[HookEvent, list[HookGroup]] = {}
    """For each event, its groups of hooks."""
    disable_all_hooks: bool = False
    """Run no lifecycle hook, whether a settings file or an agent's definition has it."""


def wanted_variables(settings: Settings) -> list[str]:
    """Return the names of the environment variables that the sandbox and the HTTP hooks ask for."""
    handlers = handlers_of(settings.hooks)
    in_headers = [name for handler in handlers if isinstance(handler, HttpHandler) for name in handler.allowed_env_vars]
    return list(dict.fromkeys([*settings.sandbox.env, *in_headers]))
