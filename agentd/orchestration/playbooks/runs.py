"""The record of a run, which is all that `resume` needs, kept beside its blackboard."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from agentd.files import write
from agentd.jobs.account import JobAccount
from agentd.jobs.state import DaemonState
from agentd.orchestration.playbooks.blackboard import Blackboard
from agentd.orchestration.playbooks.catalog import Author
from agentd.orchestration.playbooks.plan import Plan, Wave
from agentd.orchestration.runs import RunRecord, RunRecords
from agentd.orchestration.staleness import Changes
from agentd.orchestration.steps import PendingMerge
from agentd.proposals.merge import named
from agentd.protocol import Usage
from agentd.protocol.looks import Look
from agentd.protocol.playbooks import GateError, GateFailure

SYNTHESIS = "_synthesis"
"""The id of the task with which every run ends."""


class PlaybookRun(RunRecord):
    playbook: str
    file: str | None = None
    """The playbook's own file, if the user can edit it. The run's folder has a copy in any case."""
    schemas: dict[str, dict[str, Any]] = {}
    """The named schemas, since their files are not beside that copy."""
    author: Author
    users_commands: list[str] = []
    """The commands that the user wrote or trusted, once an orchestrator has replanned their playbook."""
    goal: str | None = None
    inputs: dict[str, str] = {}
    plan: Plan
    message: str | None = None
    """An instruction of the user's that the orchestrator has yet to consider."""
    instructions: list[str] = []
    """The instructions that it has considered. Every later task is told them."""
    agent: str | None = None
    """The orchestrator's type, which limits its tasks."""
    conversation: str
    state: Literal["running", "paused", "failed", "incomplete", "complete"] = "running"
    reason: str | None = None

    replies: dict[str, str] = {}
    """The last reply of each task that is done."""
    merging: dict[str, PendingMerge] = {}
    """The tasks that are done but for the merging of their files."""
    owed: dict[str, list[GateError]] = {}
    """What the tasks that were sent back must mend."""
    used: dict[str, list[str]] = {}
    """For each task, the tasks whose artifacts it read or whose changes it reviewed, whatever it `consumes`."""
    outdated: dict[str, list[str]] = {}
    """The tasks that must be done again because of others, each with those others."""
    looks: dict[str, list[Look]] = {}
    """What each task's result depends on. For a task that an earlier release ran, that is taken to be everything."""
    outdated_by_files: dict[str, str] = {}
    """The tasks that must be done again because files have changed, each with a text that names those."""
    left_on: str | None = None
    """The tree of the run's files when this record was saved."""
    writers: list[str] = []
    """The tasks that have changed files."""
    fell_short: list[str] = []
    """The tasks that delivered a result with a part missing. A resume does them again."""

    passed: list[str] = []
    """The waves whose gates have passed."""
    struck: list[str] = []
    """The waves whose gates have failed once since they last passed."""
    paused_after: list[str] = []
    began_on: dict[str, str] = {}
    """The commit of the run's files when each wave first began."""
    held_on: dict[str, str] = {}
    """The tree on which each wave's gate last passed."""
    failures: list[GateFailure] = []
    changed_data: dict[str, list[str]] = {}
    """For each gate command that fails without the run's changes to data files, those files."""
    changed_data_places: list[list[str | int]] = []
    """Where the playbook has the criteria of those commands."""

    synthesis: dict[str, Any] | None = None
    findings: list[str] = []
    notes: list[str] = []
    usage: Usage = Usage()

    @property
    def summary(self) -> str:
        return str(self.synthesis["summary"]) if self.synthesis else ""

    def end(self, account: JobAccount) -> None:
        self.reason = account.reason or (None if self.synthesis else "the job was stopped")
        if self.state not in ("paused", "failed"):
            self.state = "incomplete" if self.reason else "complete"

    def finish(self, task: str, reply: str) -> None:
        self.replies[task] = reply
        for pending in (self.owed, self.merging, self.outdated, self.outdated_by_files):
            pending.pop(task, None)

    def note_looks(self, task: str, looks: Iterable[Look]) -> None:
        """Add to what a task depends on. Earlier looks stay, as a repeated task may just check its earlier work."""
        self.looks[task] = list(dict.fromkeys([*self.looks.get(task, ()), *looks]))

    def redo_outdated(self, tasks: Iterable[str], changes: Changes) -> dict[str, str]:
        """Have those of these tasks done again whose results depend on the changes. Return them, with the files."""
        done = (task for task in tasks if task in self.replies or task in self.merging)
        affected = {task: changes.affecting(self.looks.get(task, [Look()])) for task in done}
        outdated = {task: named(paths) for task, paths in affected.items() if paths}
        self.outdated_by_files |= outdated
        self.redo(outdated)
        return outdated

    def tasks_after(self, task: str) -> list[str]:
        """Return the tasks of the waves that follow a task's own."""
        later = takewhile(lambda wave: all(other.id != task for other in wave.tasks), reversed(self.plan.waves))
        return [other.id for wave in later for other in wave.tasks]

    def begun_waves(self) -> list[Wave]:
        begun = {*self.replies, *self.merging, *self.owed, *self.outdated, *self.outdated_by_files, *self.writers}
        waves = list(self.plan.waves)
        while waves and begun.isdisjoint(task.id for task in waves[-1].tasks):
            waves.pop()
        return waves

    def redo(self, tasks: Iterable[str]) -> None:
        """Have these tasks done again, and all that built on them. The gates from their wave on must pass again."""
        wanted, again = set(tasks), set[str]()
        for index, wave in enumerate(self.plan.waves):
            earlier = set(again)
            for task in wave.tasks:
                sources = earlier.intersection([*task.consumes, *self.used.get(task.id, ())])
                if sources and task.id in self.replies:
                    self.outdated[task.id] = sorted(sources)
                if sources or task.id in wanted:
                    again.add(task.id)
            if again and not earlier:
                self.passed = self.passed[:index]
        for name in {*wanted, *again, SYNTHESIS} if wanted else ():
            self.replies.pop(name, None)
            self.merging.pop(name, None)
        if wanted:
            self.passed, self.synthesis = self.passed[: len(self.plan.waves)], None

    def resume(self, plan: Plan, schemas: dict[str, dict[str, Any]], message: str) -> None:
        """Go on with the playbook as it is now, and with the user's further instruction if there is one."""
        self.revise(plan)
        self.state, self.reason, self.schemas = "running", None, schemas
        self.changed_data, self.changed_data_places = {}, []
        self.message = "\n\n".join(filter(None, [self.message, message])) or None

    def revise(self, plan: Plan) -> None:
        """Follow a changed plan. A changed task is done again, and the gates from a changed wave on must pass again."""
        old, self.plan = self.plan, plan.model_copy(update={"decisions": self.plan.decisions})
        if plan.waves != old.waves:
            still_passed = takewhile(lambda wave: wave.name in self.passed and wave in old.waves, plan.waves)
            self.passed = [wave.name for wave in still_passed]
            self.redo([SYNTHESIS, *(name for name in old.tasks if old.tasks[name] != plan.tasks.get(name))])


def run_id(conversation: str) -> str:
    """Name a run after its conversation, which has one blackboard and at most one plan."""
    return f"r{conversation[-6:]}"


class PlaybookRuns(RunRecords[PlaybookRun]):
    def __init__(self, state_folder: Path) -> None:
        super().__init__(state_folder / "blackboard", PlaybookRun, "`agentd playbook runs` lists the runs.")

    def board(self, id: str) -> Blackboard:
        return Blackboard(self.folder / id)

    def copy(self, id: str) -> Path:
        return self.folder / id / "playbook.yaml"

    def save_copy(self, id: str, playbook: bytes) -> None:
        write(self.copy(id), playbook)

    def ask_to_pause(self, id: str, wanted: bool) -> None:
        file = self.folder / id / "pause"
        if wanted:
            write(file, b"")
        else:
            file.unlink(missing_ok=True)

    def should_pause(self, id: str) -> bool:
        return (self.folder / id / "pause").exists()


def prune(daemon: DaemonState, before: float) -> dict[str, int]:
    """Remove old runs, except those that are at work or have a proposal that waits."""
    waiting = [proposal for proposal in daemon.proposals.all() if proposal.waiting or proposal.state == "working"]
    wanted = {run_id(proposal.conversation or proposal.id) for proposal in waiting}

    def expired(folder: Path) -> bool:
        return folder.name not in wanted and folder.stat().st_mtime < before

    return {"blackboards": PlaybookRuns(daemon.folder).remove_if(expired)}
