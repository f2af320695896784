"""The record of a run, which is all that `resume` needs, kept beside its blackboard."""

from __future__ import annotations

from collections.abc import Collection
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from agentd.files import write
from agentd.jobs.state import DaemonState
from agentd.orchestration.playbooks.blackboard import Blackboard
from agentd.orchestration.playbooks.catalog import Author
from agentd.orchestration.playbooks.plan import Plan
from agentd.orchestration.runs import RunRecord, RunRecords
from agentd.orchestration.steps import PendingMerge
from agentd.protocol import Usage
from agentd.protocol.results import GateError, GateFailure


class PlaybookRun(RunRecord):
    playbook: str
    file: str | None = None
    """The playbook's own, if the user can edit it. The run's folder has a copy in any case."""
    author: Author
    goal: str | None = None
    inputs: dict[str, str] = {}
    plan: Plan
    agent: str | None = None
    """The orchestrator's type, which limits its tasks."""
    conversation: str
    state: Literal["running", "paused", "failed", "incomplete", "complete"] = "running"
    reason: str | None = None
    replies: dict[str, str] = {}
    """Of the tasks that are done."""
    merging: dict[str, PendingMerge] = {}
    """Of those that are done but for the merging of their files."""
    owed: dict[str, list[GateError]] = {}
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
        """A task that the user has changed is done again, and the gates from a changed wave on must pass again."""
        old, tasks = self.plan, plan.tasks
        same = {id for id, task in tasks.items() if task == old.tasks.get(id)}
        self.replies = {id: each for id, each in self.replies.items() if id in same or plan.waves == old.waves}
        self.merging = {id: each for id, each in self.merging.items() if id in same}
        self.passed = [wave.name for wave in takewhile(lambda e: e.name in self.passed and e in old.waves, plan.waves)]
        self.plan = plan.model_copy(update={"decisions": old.decisions})


def run_id(conversation: str) -> str:
    """A conversation has one blackboard, and at most one plan."""
    return f"r{conversation[-6:]}"


class PlaybookRuns(RunRecords[PlaybookRun]):
    def __init__(self, state_folder: Path) -> None:
        super().__init__(state_folder / "blackboard", PlaybookRun, "`agentd playbook runs` lists the runs.")

    def board(self, id: str) -> Blackboard:
        return Blackboard(self.folder / id)

    def copy(self, id: str) -> Path:
        return self.folder / id / "playbook.yaml"

    def ask_to_pause(self, id: str, wanted: bool) -> None:
        file = self.folder / id / "pause"
        if wanted:
            write(file, b"")
        else:
            file.unlink(missing_ok=True)

    def should_pause(self, id: str) -> bool:
        return (self.folder / id / "pause").exists()

    def prune(self, before: float, conversations: Collection[str]) -> int:
        """`conversations` are those that are at work, or have a proposal that waits for the user."""
        wanted = set(map(run_id, conversations))
        return self.remove_if(lambda folder: folder.name not in wanted and folder.stat().st_mtime < before)


def prune(daemon: DaemonState, before: float) -> dict[str, int]:
    waiting = [proposal for proposal in daemon.proposals.all() if (proposal.waiting or proposal.state == "working")]
    conversations = [proposal.conversation or proposal.id for proposal in waiting]
    return {"blackboards": PlaybookRuns(daemon.folder).prune(before, conversations)}
