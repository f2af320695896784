"""What a user sees of a fan-out: a bar while it runs, and a summary when it has ended."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from agentd import terminal
from agentd.jobs.account import JobAccount
from agentd.orchestration.fanout.results import ResultJournal
from agentd.protocol import Answer, Tally, Usage
from agentd.protocol.fanout import FanoutResult
from agentd.style import Style

_WIDTH = 24
_ERROR_CHARS = 300


class Bar(terminal.StatusLine):
    """A progress bar on standard error, if that is a terminal. Call `clear` before printing anything else."""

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


def record_shortfalls(account: JobAccount, journal: ResultJournal) -> None:
    """Record how many items of an ended run are not complete, and name the first few. The results have them all."""
    tally = journal.tally
    counts = {"failed": tally.failed, "did not finish": tally.total - tally.complete - tally.failed}
    if parts := [f"{terminal.counted(count, 'item')} {how}" for how, count in counts.items() if count]:
        account.record("items", " and ".join(parts), "To run only what is not complete, add --resume.")
    for index, error in sorted(journal.first_errors.items()):
        account.record(f"item:{index}", f"item {index}: {error[:_ERROR_CHARS]}")


def summary(job: str | None, account: JobAccount, usage: Usage, journal: ResultJournal) -> Answer[FanoutResult]:
    tally, out = journal.tally, journal.out
    unfinished = tally.total - tally.complete - tally.failed
    counts = [f"{number:,} {how}" for number, how in ((tally.failed, "failed"), (unfinished, "not finished")) if number]
    said = ", ".join([f"{tally.complete:,} of {terminal.counted(tally.total, 'item')} complete", *counts])
    rows = [terminal.one_line(f"{said} (${usage.cost_usd:.2f}). Results: {out}")]
    if tally.proposals:
        rows.append(f"{terminal.counted(tally.proposals, 'item')} left a proposal: see `agentd proposals`.")
    value = FanoutResult(
        **dict(account.result(job, usage)),
        out=str(out),
        unfinished=unfinished,
        **tally.model_dump(exclude={"type", "cost_usd", "failing_checks"}),
    )
    text = "\n".join([*rows, *account.rows(Style())])
    return Answer(value=value, text=text, exit_code=account.exit_code(blocked=bool(tally.failing_checks)))
