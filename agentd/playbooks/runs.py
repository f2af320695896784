"""The record of a run, which is all that `resume` needs, kept beside its blackboard."""

from __future__ import annotations

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from agentd.errors import UsageError
from agentd.memory.folders import write
from agentd.playbooks.blackboard import Blackboard
from agentd.playbooks.plan import Plan
from agentd.playbooks.shelf import Author
from agentd.protocol import Data, Usage

FORMAT = 1
_MAX_FAILURES = 50


class Miss(Data):
    """One reason why a gate did not pass."""

    problem: str
    output: str = ""
    tasks: list[str]
    """Who must mend it."""
    place: list[str | int] = []
    """Of the criterion or contract in the playbook."""


class GateFailure(Data):
    wave: str
    misses: list[Miss]
    sent_back: list[str]
    """Empty if the run stopped."""


class Run(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    id: str
    playbook: str
    file: str | None = None
    """The playbook's own, if the user can edit it. The run's folder has a copy in any case."""
    author: Author
    goal: str | None = None
    inputs: dict[str, str] = {}
    plan: Plan
    agent: str | None = None
    """The orchestrator's type, which limits its tasks."""
    model: str | None = None
    allowed_tools: list[str] | None = None
    conversation: str
    proposal: str = ""
    jobs: list[str] = []
    state: Literal["running", "paused", "failed", "incomplete", "complete"] = "running"
    reason: str | None = None
    replies: dict[str, str] = {}
    """Of the tasks that are done."""
    owed: dict[str, list[Miss]] = {}
    """What the tasks that were sent back must mend."""
    passed: list[str] = []
    struck: list[str] = []
    paused_after: list[str] = []
    """All three name waves. A gate that has failed once since it last passed is struck."""
    failures: list[GateFailure] = []
    synthesis: dict[str, Any] | None = None
    findings: list[str] = []
    notes: list[str] = []
    usage: Usage = Usage()

    @property
    def summary(self) -> str:
        return str(self.synthesis["summary"]) if self.synthesis else ""

    def begin(self, job: str) -> None:
        self.state, self.reason, self.jobs = "running", None, list(dict.fromkeys([*self.jobs, job]))

    def revise(self, plan: Plan) -> None:
        """A task that the user has changed is done again, and a changed wave meets its gate again."""
        old, tasks = self.plan, plan.tasks
        self.replies = {id: reply for id, reply in self.replies.items() if tasks.get(id) == old.tasks.get(id)}
        self.passed = [wave.name for wave in plan.waves if wave.name in self.passed and wave in old.waves]
        self.plan = plan.model_copy(update={"decisions": old.decisions})


def run_id(conversation: str) -> str:
    """A conversation has one blackboard, and at most one plan."""
    return f"r{conversation[-6:]}"


class Runs:
    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "blackboard"

    def board(self, id: str) -> Blackboard:
        return Blackboard(self._folder / id)

    def copy(self, id: str) -> Path:
        return self._folder / id / "playbook.yaml"

    def ask_to_pause(self, id: str, wanted: bool) -> None:
        file = self._folder / id / "pause"
        write(file, b"") if wanted else file.unlink(missing_ok=True)

    def should_pause(self, id: str) -> bool:
        return (self._folder / id / "pause").exists()

    def exists(self, id: str) -> bool:
        return (self._folder / id / "run.json").exists()

    def save(self, run: Run) -> None:
        del run.failures[:-_MAX_FAILURES]
        write(self._folder / run.id / "run.json", json.dumps(run.model_dump(by_alias=True)).encode())

    def all(self) -> list[Run]:
        """Those that can be read, the latest first."""
        runs = []
        for file in sorted(self._folder.glob("*/run.json"), key=lambda each: -each.stat().st_mtime):
            with suppress(UsageError):
                runs.append(_read(file))
        return runs

    def find(self, prefix: str) -> Run:
        prefix = prefix.lower()
        files = [each for each in self._folder.glob("*/run.json") if prefix and each.parent.name.startswith(prefix)]
        found = list(map(_read, files)) or [run for run in self.all() if any(j.startswith(prefix) for j in run.jobs)]
        if not found:
            message = f"no run has the id {prefix!r}" if prefix else "no playbook has been run"
            raise UsageError(message, "`agentd playbook runs` lists the runs.")
        if prefix and len(found) > 1:
            raise UsageError(f"{prefix!r} fits several runs: {', '.join(e.id for e in found[:6])}", "Give more of it.")
        return found[0]

    def prune(self, before: float, conversations: Collection[str]) -> int:
        """`conversations` are those that are at work, or have a proposal that waits for the user."""
        wanted = set(map(run_id, conversations))
        old = [
            folder
            for folder in self._folder.glob("*")
            if folder.name not in wanted and folder.stat().st_mtime < before and not _is_newer(folder / "run.json")
        ]
        for folder in old:
            shutil.rmtree(folder, ignore_errors=True)
        return len(old)


def _is_newer(file: Path) -> bool:
    with suppress(OSError, ValueError, TypeError, LookupError):
        return bool(json.loads(file.read_bytes())["format"] > FORMAT)
    return False


def _read(file: Path) -> Run:
    if _is_newer(file):
        raise UsageError(f"the run {file.parent.name} was made by a newer agentd", "Upgrade agentd.")
    try:
        return Run.model_validate(json.loads(file.read_bytes()))
    except (OSError, ValueError) as error:
        raise UsageError(f"{file} is damaged", "Run the playbook anew.") from error
