"""The shape of lifecycle hooks: events, matchers and the four kinds of handler."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from agentd.settings.section import Address, ModelName, Rule, Section, Text, VariableName
from agentd.settings.tool_names import names_of, usual_spelling

HookEvent = Literal[
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "UserPromptSubmit",
    "Stop",
    "SessionStart",
    "SessionEnd",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "TeammateIdle",
    "TaskCompleted",
]
TOOL_EVENTS: tuple[HookEvent, ...] = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")


class _Handler(Section):
    condition: Rule | None = Field(default=None, alias="if")
    """A permission rule. The handler runs only for tool calls that match it."""
    timeout: float = Field(default=600, gt=0)
    """In seconds."""


class CommandHandler(_Handler):
    type: Literal["command"]
    command: Text
    """A shell command, or a program if there are `args`. It reads the event as JSON from standard input."""
    args: list[str] | None = None
    """With these, no shell is involved."""
    background: bool = Field(default=False, alias="async")
    """Do not wait for it. It decides nothing."""
    sandbox: bool = True
    """With false, it runs with all your rights, and so does any code of the agent's that it starts."""

    @property
    def words(self) -> list[str]:
        return [self.command, *(self.args or ())]


class HttpHandler(_Handler):
    type: Literal["http"]
    url: Address
    """The event is posted here as JSON."""
    headers: dict[str, str] = {}
    allowed_env_vars: list[VariableName] = []
    """The variables that `headers` may use, as $NAME or ${NAME}."""


class _ModelHandler(_Handler):
    prompt: Text
    """$ARGUMENTS stands for the event as JSON."""
    model: ModelName | None = None


class PromptHandler(_ModelHandler):
    type: Literal["prompt"]
    timeout: float = Field(default=30, gt=0)


class AgentHandler(_ModelHandler):
    type: Literal["agent"]
    timeout: float = Field(default=60, gt=0)


Handler = CommandHandler | HttpHandler | PromptHandler | AgentHandler


def exact_names(matcher: str) -> list[str]:
    """Return the names that a matcher lists, or none if it is a regular expression."""
    return re.findall(r"[\w-]+", matcher) if re.fullmatch(r"[\w\s,|-]+", matcher) else []


def _matcher(matcher: str) -> str:
    if (matcher := matcher.strip()) != "*":
        try:
            re.compile(matcher)
        except (re.error, OverflowError) as error:
            raise ValueError(f"should be names such as Edit|Write, or a regular expression ({error})") from error
    return matcher


class HookGroup(Section):
    matcher: Annotated[str, AfterValidator(_matcher)] | None = None
    """Names separated by | or commas, or a regular expression. Without it, everything matches."""
    hooks: list[Annotated[Handler, Field(discriminator="type")]]

    def covers(self, subject: str) -> bool:
        if not self.matcher or self.matcher == "*":
            return True
        if names := exact_names(self.matcher):
            return not {*names, *map(usual_spelling, names)}.isdisjoint(names_of(subject))
        return any(re.search(self.matcher, name) for name in names_of(subject))


Hooks = Mapping[HookEvent, Sequence[HookGroup]]


def handlers_of(hooks: Hooks) -> list[Handler]:
    return [handler for groups in hooks.values() for group in groups for handler in group.hooks]


def command_handlers(hooks: Hooks) -> list[CommandHandler]:
    return [handler for handler in handlers_of(hooks) if isinstance(handler, CommandHandler)]
