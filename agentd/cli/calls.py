"""Ask the daemon, and print its answer in the format that was asked for."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from agentd import client, terminal
from agentd.paths import locate
from agentd.prompter import Prompter

Json = dict[str, Any]
Format = Annotated[Literal["text", "json"], Parameter(help="How to print the result.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    format: Annotated[Literal["text", "json", "stream-json"], Parameter(help="How to print the result.")] = "text"
    model: Annotated[str | None, Parameter(help="A model id, or opus, sonnet or haiku.")] = None
    max_turns: Annotated[int | None, Parameter(help="The most replies that one agent may ask for.")] = None
    max_cost: Annotated[float | None, Parameter(help="The most that this job may spend, in dollars.")] = None


def tool_rules(text: str | None) -> list[str] | None:
    """From --allowed-tools. A comma inside a rule's brackets does not end it."""
    return None if text is None else re.findall(r"[^,\s(]+(?:\(.*?\)(?=\s*(?:,|$)))?", text)


def mcp_sources(values: list[str] | None) -> list[str]:
    """From --mcp-config. The daemon is in another folder."""
    return [each if each.lstrip().startswith("{") else os.path.abspath(each) for each in values or ()]


def call(method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
    with _connection() as connection:
        answer = connection.call(method, params, on_event)
    terminal.warn(answer)
    return answer


def call_with_progress(method: str, params: Json, *, writes: bool, stream: bool = False) -> Json:
    """For a method that runs a job: progress and requests while it lasts or, with `stream`, every event."""
    with _connection() as connection:
        if writes:
            connection.share_environment(params.get("mcp_config"))
        prompter = Prompter(connection)
        try:
            answer = connection.call(method, params, print_line) if stream else prompter.call(method, params)
        except KeyboardInterrupt:
            if prompter.job:
                terminal.write(sys.stderr, f"agentd: the job goes on. To stop it: agentd cancel {prompter.job}")
            raise
    terminal.warn(answer)
    return answer


def call_and_wait(method: str, params: Json, options: AgentOptions, *, writes: bool = False) -> int:
    stream = options.format == "stream-json"
    flags = {"model": options.model, "max_turns": options.max_turns, "max_cost": options.max_cost, "events": stream}
    answer = call_with_progress(method, params | flags, writes=writes, stream=stream)
    if not stream:
        return show(answer, options.format)
    print_line({"event": {"type": "result", "value": answer["value"]}})
    return int(answer["exit_code"])


def _connection() -> closing[client.Client]:
    return closing(client.connect(locate(), color=terminal.wants_color(sys.stdout)))


def show(answer: Json, format: str) -> int:
    terminal.write(sys.stdout, answer["text"] if format == "text" else json.dumps(answer["value"], indent=2))
    return int(answer.get("exit_code", 0))


def print_line(value: Json) -> None:
    print(json.dumps(value), flush=True)
