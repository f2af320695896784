"""Ask the daemon, and print its answer in the format that was asked for."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from agentd import client, terminal
from agentd.paths import locate

Json = dict[str, Any]
Format = Annotated[Literal["text", "json"], Parameter(help="How to print the result.")]


def call(method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
    with closing(client.connect(locate(), color=terminal.wants_color(sys.stdout))) as connection:
        answer = connection.call(method, params, on_event)
    terminal.warn(answer)
    return answer


def call_and_wait(method: str, params: Json, format: str) -> int:
    """For a method that runs a job: progress while it lasts, or with `stream-json` every event."""
    if format == "stream-json":
        answer = call(method, {**params, "events": True}, print_line)
        print_line({"event": {"type": "result", "value": answer["value"]}})
        return int(answer["exit_code"])
    status = terminal.StatusLine()
    try:
        answer = call(method, params, status.show)
    except KeyboardInterrupt:
        status.clear()
        if status.job:
            terminal.write(sys.stderr, f"agentd: the job goes on. To stop it: agentd cancel {status.job}")
        raise
    finally:
        status.clear()
    return show(answer, format)


def show(answer: Json, format: str) -> int:
    terminal.write(sys.stdout, answer["text"] if format == "text" else json.dumps(answer["value"], indent=2))
    return int(answer.get("exit_code", 0))


def print_line(value: Json) -> None:
    print(json.dumps(value), flush=True)
