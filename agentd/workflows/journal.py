"""What a run keeps on disk: how it was started, and the answer to each of its calls."""

from __future__ import annotations

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from agentd.errors import AgentdError, UsageError
from agentd.protocol import Data
from agentd.secrets import mask_all
from agentd.store.proposals import Proposals
from agentd.store.records import dump, load

FOLDER = "workflows"
FORMAT = 1
MAX_CALLS = 20_000


class Run(Data):
    format: int = FORMAT
    id: str
    script: str
    """A name, or an absolute path."""
    args: JsonValue = None
    jobs: list[str] = []
    proposal: str | None = None
    by_tool: bool = False
    complete: bool = False
    spent_usd: float = 0
    """By its jobs before the last."""
    model: str | None = None
    max_turns: int | None = None
    allowed_tools: list[str] | None = None


class Call(Data):
    number: int
    op: str
    key: str
    """A digest of what was asked."""
    place: str
    """Which of the script's tasks asked."""
    answer: dict[str, Any] | None = None


class Runs:
    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / FOLDER

    def save(self, run: Run) -> Run:
        path = self._folder / run.id / "run.json"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.with_suffix(".new").open("w") as file:
            file.write(dump(run.model_copy(update={"args": mask_all(run.args)})))
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)
        return run

    def read(self, name: str) -> Run | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            written = json.loads((self._folder / name / "run.json").read_bytes())
            if written["format"] > FORMAT:
                raise AgentdError(f"the workflow run {name} is from a newer agentd", "Upgrade agentd.")
            return Run.model_validate(written)
        return None

    def find(self, prefix: str) -> Run:
        """By its id or that of any of its jobs; without one, the latest that is not complete."""
        found = []
        for file in sorted(self._folder.glob("*/run.json"), key=lambda each: -each.stat().st_mtime):
            try:
                run = self.read(file.parent.name)
            except AgentdError:
                if prefix and file.parent.name.startswith(prefix):
                    raise
                continue
            if run and any(each.startswith(prefix) for each in (run.id, *run.jobs)):
                found += [run] if prefix or not (run.complete or run.by_tool) else []
        if not found:
            problem = f"no workflow run has the id {prefix!r}" if prefix else "no workflow run is unfinished"
            raise UsageError(problem, "`agentd jobs` lists them.")
        if prefix and len(found) > 1:
            raise UsageError(f"{prefix!r} fits several runs: {', '.join(e.id for e in found[:6])}", "Give more of it.")
        return found[0]

    def journal(self, run: Run) -> Journal:
        return Journal(self._folder / run.id / "journal.jsonl", complete=run.complete)

    def remove(self, name: str) -> None:
        shutil.rmtree(self._folder / name, ignore_errors=True)

    def prune(self, before: float, running: Collection[str], proposals: Proposals) -> int:
        """A run stays while its proposal waits, and goes with it, as its answers tell of that proposal's files."""
        states, removed = {each.id: each.state for each in proposals.all()}, 0
        for folder in self._folder.glob("*"):
            with suppress(AgentdError, OSError):
                run, old = self.read(folder.name), folder.stat().st_mtime < before
                if run and (any(job in running for job in run.jobs) or states.get(run.proposal or "") == "ready"):
                    continue
                if old or (run and run.proposal and run.proposal not in states):
                    self.remove(folder.name)
                    removed += 1
        return removed


class Journal:
    """A call is noted when it is made and again when it is answered, so identical calls keep their own answers."""

    def __init__(self, path: Path, *, complete: bool) -> None:
        self._path = path
        lines = list(load(Call, path.read_text(errors="replace").split("\n"))) if path.exists() else []
        # A look at the budget that led to no finished work is taken again, or more money could never help.
        last = (
            len(lines) if complete else max((n for n, e in enumerate(lines) if e.answer and e.op == "agent"), default=0)
        )
        calls = {
            each.number: each.model_copy(update={"answer": None}) if n >= last and each.op == "budget" else each
            for n, each in enumerate(lines)
        }
        self._count = max(calls, default=-1) + 1
        self._unclaimed: dict[str, list[Call]] = defaultdict(list)
        for each in calls.values():
            self._unclaimed[each.key].append(each)

    def claim(self, op: str, key: str, place: str) -> Call:
        """The earlier call that this one repeats, or a new one. Its place only chooses among identical calls."""
        if earlier := self._unclaimed.get(key):
            ranks = [(each.place != place, each.answer is None, n) for n, each in enumerate(earlier)]
            return earlier.pop(min(ranks)[2])
        if self._count >= MAX_CALLS:
            raise AgentdError(f"a run may make at most {MAX_CALLS:,} calls", "For more, use `agentd fanout`.")
        self._count += 1
        self._append(call := Call(number=self._count - 1, op=op, key=key, place=place), durably=False)
        return call

    def record(self, call: Call, answer: dict[str, Any]) -> None:
        self._append(call.model_copy(update={"answer": answer}), durably=call.op != "budget")

    def _append(self, call: Call, *, durably: bool) -> None:
        with self._path.open("a") as file:
            file.write(f"\n{dump(call)}")  # The line feed comes first, in case a crash tore the last line.
            file.flush()
            if durably:
                os.fsync(file.fileno())
