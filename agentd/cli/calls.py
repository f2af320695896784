"""Ask the daemon, and print its answer in the format that was asked for."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from agentd import client, terminal
from agentd.errors import UsageError
from agentd.paths import LASTING_ORIGIN, locate
from agentd.prompter import Prompter
from agentd.settings.rule_lists import split_rules

Json = dict[str, Any]
Format = Annotated[Literal["text", "json"], Parameter(help="How to print the result.")]
StreamFormat = Annotated[Literal["text", "json", "stream-json"], Parameter(help="How to print the result.")]
JobId = Annotated[str, Parameter(help="A job's id, or the start of it.")]
FindingId = Annotated[str, Parameter(help="A finding's id, or the start of it.")]
AllowedTools = Annotated[
    str | None,
    Parameter(help='Rules to allow, such as "Edit,Bash(pytest *)". Edit, Write and Bash are withheld unless named.'),
]
McpConfig = Annotated[list[str] | None, Parameter(help="A file of more MCP servers, or its JSON. May be repeated.")]

_ABOUT_PROPOSALS_OR_JOBS = (
    *("proposals", "diff", "open", "exec", "apply", "undo", "branch", "retry", "discard"),
    *("jobs", "log", "tell", "cancel", "approvals", "respond"),
)
_WAYS_ON = {
    **dict.fromkeys(("edit", "fix", "retry"), "`agentd proposals` and `agentd revise`"),
    **{kind: f"`agentd {kind} resume`" for kind in ("playbook", "team", "workflow")},
}
"""How to go on with each kind of job that would be paid for again if its command were repeated."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    model: Annotated[str | None, Parameter(help="A model id, or opus, sonnet or haiku.")] = None
    max_turns: Annotated[int | None, Parameter(help="The most replies that one agent may ask for.")] = None
    max_cost: Annotated[float | None, Parameter(help="The most that this job may spend, in dollars.")] = None

    def params(self) -> Json:
        return {"model": self.model, "max_turns": self.max_turns, "max_cost": self.max_cost}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AgentOptions(LimitOptions):
    format: StreamFormat = "text"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ToolOptions(AgentOptions):
    allowed_tools: AllowedTools = None
    mcp_config: McpConfig = None

    def params(self) -> Json:
        return super().params() | tool_params(self.allowed_tools, self.mcp_config)


NO_LIMITS = LimitOptions()
AGENT_DEFAULTS = AgentOptions()
TOOL_DEFAULTS = ToolOptions()


def tool_params(allowed_tools: str | None, mcp_config: list[str] | None) -> Json:
    """Return the parameters that choose an agent's tools. Paths are made absolute, as the daemon runs elsewhere."""
    sources = [source if source.lstrip().startswith("{") else os.path.abspath(source) for source in mcp_config or ()]
    return {"allowed_tools": None if allowed_tools is None else split_rules(allowed_tools), "mcp_config": sources}


def call(method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
    with connected(method, params) as connection:
        answer = connection.call(method, params, on_event)
    terminal.warn(answer)
    return answer


def call_with_progress(method: str, params: Json, format: str = "text") -> Json:
    """Call a method that runs a job. Show its progress and requests meanwhile or, as `stream-json`, every event."""
    with connected(method, params) as connection:
        if method != "review":  # Reviews get none of the variables named for the sandbox, hooks and MCP servers.
            connection.share_environment(params.get("mcp_config"))
        prompter = Prompter(connection)
        try:
            if format == "stream-json":
                answer = connection.call(method, params | {"events": True}, print_line)
            else:
                answer = prompter.call(method, params)
        except KeyboardInterrupt:
            if prompter.job and method != "exec":  # That one ends with its client.
                terminal.say(f"the job goes on. To stop it: agentd cancel {prompter.job}")
            raise
        except client.DaemonLost as lost:
            if prompter.job and (way_on := _WAYS_ON.get(method.partition("_")[0])):
                lost.hint = lost.hint.replace("Try again.", f"What was finished is kept. To go on, use {way_on}.")
            raise
    terminal.warn(answer)
    return answer


def call_and_wait(method: str, params: Json, options: AgentOptions) -> int:
    return show(call_with_progress(method, params | options.params(), options.format), options.format)


def connected(method: str = "", params: Json | None = None) -> closing[client.Client]:
    """Connect to the repository's daemon. From a proposal's lasting checkout, that is the one that opened it."""
    location = locate()
    if location.root and (pointer := Path(location.root, LASTING_ORIGIN)).is_file():
        origin = os.fsdecode(pointer.read_bytes())
        # A review or a new edit would seem to be about these files, and would get those of the other checkout.
        if method not in _ABOUT_PROPOSALS_OR_JOBS and not (params or {}).get("proposal"):
            raise UsageError("this is the checkout of a proposal", f"Run that command in {origin}.")
        location = locate(origin)
    return closing(client.connect(location, color=terminal.wants_color(sys.stdout)))


def show(answer: Json, format: str) -> int:
    if format == "stream-json":
        print_line({"event": {"type": "result", "value": answer["value"]}})
    else:
        terminal.write(sys.stdout, answer["text"] if format == "text" else json.dumps(answer["value"], indent=2))
    return int(answer.get("exit_code", 0))


def print_line(value: Json) -> None:
    print(json.dumps(value), flush=True)
