"""What a user sees of a fan-out: a bar while it runs, and a summary when it has ended."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from agentd import terminal
from agentd.errors import exit_code_for
from agentd.protocol import Answer, Outcome, Tally, Usage
from agentd.protocol.results import FanoutResult

_WIDTH = 24


class Bar(terminal.StatusLine):
    """On standard error, and only on a terminal. Call `clear` before printing anything else."""

    def __init__(self, on_tally: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self._on_tally = on_tally
        self._start: tuple[float, int] | None = None

    def show(self, logged: dict[str, Any]) -> None:
        self.job = logged["job"]
        if logged["event"]["type"] == "tally":
            self._on_tally()
            self.draw(Tally.model_validate(logged["event"]))

    def draw(self, tally: Tally) -> None:
        ended = tally.complete + tally.failed
        since, before = self._start = self._start or (time.monotonic(), ended)
        left = (time.monotonic() - since) / (ended - before) * (tally.total - ended) if ended > before else None
        if terminal.is_screen(sys.stderr):
            sys.stderr.write(f"\r{line(tally, left, os.get_terminal_size(sys.stderr.fileno()).columns or 80)}\x1b[K")
            sys.stderr.flush()
            self._drawn = True


def line(tally: Tally, seconds_left: float | None, columns: int) -> str:
    facts = [f"{tally.complete:,}/{tally.total:,} complete", f"{tally.failed:,} failed", f"${tally.cost_usd:.2f}"]
    text = ", ".join(facts if seconds_left is None else [*facts, f"{timedelta(seconds=round(seconds_left))} left"])
    width = min(_WIDTH, columns - len(text) - 4)
    filled = width * (tally.complete + tally.failed) // max(tally.total, 1)
    return f"[{'#' * filled:-<{width}}] {text}" if width > 4 else text[: columns - 1]


def summary(
    job: str | None, usage: Usage, tally: Tally, out: Path, stop: Outcome | None, errors: list[str]
) -> Answer[FanoutResult]:
    """`stop` says why the run was cut short, and `errors` are the first few of the items'."""
    unfinished = tally.total - tally.complete - tally.failed
    counts = [f"{number:,} {how}" for number, how in ((tally.failed, "failed"), (unfinished, "not finished")) if number]
    said = ", ".join([f"{tally.complete:,} of {terminal.counted(tally.total, 'item')} complete", *counts])
    rows = [f"{said} (${usage.cost_usd:.2f}). Results: {out}", *(f"  {each}" for each in errors)]
    if tally.proposals:
        rows.append(f"{terminal.counted(tally.proposals, 'item')} left a proposal: see `agentd proposals`.")
    if stop := stop if unfinished else None:
        rows.append(f"Stopped: {stop.text.rstrip('.')}. {stop.hint}".strip())
    if counts:
        rows.append("To run only what is not complete, add --resume.")
    reason = stop.text if stop else f"{terminal.counted(tally.failed, 'item')} failed" if tally.failed else None
    value = FanoutResult(
        job=job,
        status="incomplete" if counts else "complete",
        reason=reason,
        usage=usage,
        out=str(out),
        unfinished=unfinished,
        **tally.model_dump(exclude={"type", "cost_usd"}),
    )
    return Answer(
        value=value,
        text="\n".join(map(terminal.one_line, rows)),
        exit_code=exit_code_for(blocked=tally.failed, incomplete=unfinished),
    )
