"""What a run keeps on disk: how it was started, and the answer to each of its calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from agentd.errors import AgentdError
from agentd.files import append_line
from agentd.jobs.account import JobAccount
from agentd.jobs.state import DaemonState
from agentd.orchestration.runs import RunRecord, RunRecords
from agentd.orchestration.staleness import Changes
from agentd.orchestration.steps import PendingMerge
from agentd.proposals.merge import named
from agentd.protocol import Data
from agentd.protocol.looks import Look
from agentd.secrets import mask_all
from agentd.store.records import dump, load

MAX_CALLS = 20_000


class WorkflowRun(RunRecord):
    script: str
    """A name, or an absolute path."""
    args: JsonValue = None
    by_tool: bool = False
    complete: bool = False
    spent_usd: float = 0
    """What its jobs before the last one have spent."""
    max_turns: int | None = None

    def end(self, account: JobAccount) -> None:
        self.complete &= not account.unresolved()


class JournaledCall(Data):
    number: int
    op: str
    key: str
    """A digest of what was asked."""
    place: str
    """Which of the script's tasks asked."""
    answer: dict[str, Any] | None = None
    head: str | None = None
    """The tree or commit of the run's files when it was answered."""
    merging: PendingMerge | None = None
    """The work of an agent that has finished, until its files are merged and the call is answered."""
    looks: list[Look] | None = None
    """What its answer depends on. An entry of an earlier release does not say."""
    outdated_by: str = ""
    """This names the changed files for which its answer was dropped."""

    @property
    def depends_on(self) -> list[Look]:
        if self.looks is None:
            return [Look()] if self.op in ("agent", "files", "diff") else []
        return self.looks

    def with_looks(self, looks: Sequence[Look]) -> JournaledCall:
        """Return the call with what its answer depends on.

        An agent that is asked again may just check its earlier work, so the earlier looks are kept too.
        """
        earlier = self.depends_on if self.outdated_by else []
        return self.model_copy(update={"looks": list(dict.fromkeys([*earlier, *looks]))})


class WorkflowRuns(RunRecords[WorkflowRun]):
    def __init__(self, state_folder: Path) -> None:
        super().__init__(state_folder / "workflows", WorkflowRun, "`agentd jobs` lists the runs.")

    def save(self, run: WorkflowRun) -> None:
        super().save(run.model_copy(update={"args": mask_all(run.args)}))

    def journal(self, run: WorkflowRun) -> CallJournal:
        return CallJournal(self.folder / run.id / "journal.jsonl", complete=run.complete)


class CallJournal:
    """A call is noted when it is made and again when it is answered, so identical calls keep their own answers."""

    def __init__(self, path: Path, *, complete: bool) -> None:
        self._path = path
        lines = list(load(JournaledCall, path.read_text(errors="replace").split("\n"))) if path.exists() else []
        # Budget calls after the last finished agent are answered anew, or raising the budget could never help.
        finished = (index for index, call in enumerate(lines) if call.op == "agent" and (call.answer or call.merging))
        last = len(lines) if complete else max(finished, default=0)
        calls = {
            call.number: call.model_copy(update={"answer": None}) if index >= last and call.op == "budget" else call
            for index, call in enumerate(lines)
        }
        self._count = max(calls, default=-1) + 1
        self.last_head = next((call.head for call in reversed(lines) if call.answer), None)
        """The run's files when the last of the earlier answers was given."""
        self.being_merged = [call.merging.work for call in calls.values() if call.merging]
        """The work that may have reached the run's files after that."""
        self._unclaimed: dict[str, list[JournaledCall]] = defaultdict(list)
        for call in calls.values():
            self._unclaimed[call.key].append(call)

    def claim(self, op: str, key: str, place: str) -> JournaledCall:
        """Return the earlier call that this one repeats, or a new one. Its place only chooses among identical calls."""
        if earlier := self._unclaimed.get(key):
            best = min(earlier, key=lambda call: (call.place != place, call.answer is None, call.merging is None))
            earlier.remove(best)
            return best
        if self._count >= MAX_CALLS:
            raise AgentdError(f"a run may make at most {MAX_CALLS:,} calls", "For more, use `agentd fanout`.")
        call = JournaledCall(number=self._count, op=op, key=key, place=place)
        self._count += 1
        append_line(self._path, dump(call), durable=False)
        return call

    def record(
        self, call: JournaledCall, answer: dict[str, Any], head: str | None = None, looks: Sequence[Look] = ()
    ) -> None:
        facts = {"answer": answer, "head": head, "merging": None, "outdated_by": ""}
        append_line(self._path, dump(call.with_looks(looks).model_copy(update=facts)), durable=call.op != "budget")

    def expect_merge(self, call: JournaledCall, pending_merge: PendingMerge) -> None:
        merging = call.with_looks(pending_merge.looks).model_copy(update={"merging": pending_merge})
        append_line(self._path, dump(merging))

    def drop_outdated(self, changes: Changes) -> None:
        """Drop the stored answers that are not replayed yet and depend on these changes, so those calls run again."""
        for calls in self._unclaimed.values():
            for index, call in enumerate(calls):
                if (call.answer or call.merging) and (paths := changes.affecting(call.depends_on)):
                    facts = {"answer": None, "merging": None, "outdated_by": named(paths)}
                    calls[index] = call.model_copy(update=facts)
                    append_line(self._path, dump(calls[index]))


def prune(daemon: DaemonState, before: float) -> dict[str, int]:
    """Remove old runs. One stays while its proposal waits, and goes with it, as its answers tell of those files."""
    records = WorkflowRuns(daemon.folder)
    runs = {run.id: run for run in records.all()}

    def expired(folder: Path) -> bool:
        run = runs.get(folder.name)
        if run and any(job in daemon.scheduler.jobs for job in run.jobs):
            return False
        if run and run.proposal and ((proposal := daemon.proposals.get(run.proposal)) is None or proposal.waiting):
            return proposal is None
        return folder.stat().st_mtime < before

    return {"workflows": records.remove_if(expired)}
