"""What the runs of playbooks and workflows share: a folder each, with the record that `resume` goes on from."""

from __future__ import annotations

import asyncio
import json
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from agentd.errors import UsageError, sole_match
from agentd.files import write
from agentd.findings.listing import list_findings
from agentd.findings.severity import by_severity
from agentd.git.diff import changed_entries
from agentd.git.repository import Repository
from agentd.jobs.account import JobAccount
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.proposals import proposals
from agentd.proposals.snapshot import snapshot
from agentd.protocol import Finding, Proposal, ToolRequest
from agentd.store.proposals import Proposals

FORMAT = 1
_KEPT_FLAGS = {"model", "allowed_tools", "max_turns", "args"}
"""A resumed run keeps these flags, as far as its record has fields for them."""

RequestT = TypeVar("RequestT", bound=ToolRequest)


class RunRecord(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    id: str
    jobs: list[str] = []
    proposal: str | None = None
    applied: list[Proposal] = []
    """The run's earlier proposals, which the user applied before it went on."""
    model: str | None = None
    allowed_tools: list[str] | None = None

    def keep_flags(self, request: RequestT) -> RequestT:
        """Record the flags that the request gives, and return it with the earlier ones for those that it leaves out."""
        kept = _KEPT_FLAGS & type(self).model_fields.keys()
        for name, value in request.model_dump(include=kept, exclude_none=True).items():
            setattr(self, name, value)
        return request.model_copy(update=self.model_dump(include=kept))

    def work_so_far(self, repository: Repository, store: Proposals) -> Proposal | None:
        """Return the proposal that the run goes on from, or None if it goes on from the user's files."""
        if (found := store.get(self.proposal) if self.proposal else None) is None:
            return None
        self.applied = [proposal for proposal in self.applied if proposal.id != found.id]
        if found.state == "applied":
            self.applied.append(found)
            return None
        if found.state == "discarded":
            raise UsageError(f"you discarded the run's proposal {found.id}, so it cannot go on", "Start a new run.")
        if found.state == "working":
            raise UsageError(f"the run's proposal {found.id} is being worked on", "Wait for that job to end.")
        if not found.files:  # The user may have changed their files since, and the run has nothing of its own to keep.
            return None
        if not repository.info(found.head):  # Its finished agents would be taken at their word, without their work.
            raise UsageError(f"the files of the run's proposal {found.id} are no longer kept", "Start a new run.")
        return found

    async def new_proposal(self, client: ClientSession, request: ToolRequest, title: str) -> Proposal:
        """Begin a proposal on the user's files, which must hold what the run's finished agents last wrote."""
        repository = client.daemon.repository
        base = await asyncio.to_thread(snapshot, repository, client.checkout, request.buffers)
        if self.applied and repository.info((last := self.applied[-1]).base):
            changed = {file.path for file in changed_entries(repository, last.base, base)}
            if changed.isdisjoint(file.path for file in last.files):
                raise UsageError(
                    f"the run's proposal {last.id} was applied, but your files no longer hold any of it",
                    "Bring it back, as with `git stash pop` or `git switch`, or start a new run.",
                )
        return proposals.draft("run", title, base)

    @abstractmethod
    def end(self, account: JobAccount) -> None:
        """Note how the run ended, by the account of its job."""


async def open_findings(client: ClientSession, ids: Iterable[str]) -> list[Finding]:
    """Return the findings that a run filed and that are still open, as `agentd findings` shows them."""
    stored = list(filter(None, map(client.daemon.store.known, ids)))
    listed = await list_findings(client.daemon, client.checkout, stored)
    return sorted((finding for finding in listed if finding.state == "open"), key=by_severity)


RecordT = TypeVar("RecordT", bound=RunRecord)


@dataclass(frozen=True)
class RunRecords(Generic[RecordT]):
    folder: Path
    kind: type[RecordT]
    hint: str
    """How the user can list the runs."""

    def save(self, run: RecordT) -> None:
        write(self._file(run.id), json.dumps(run.model_dump(by_alias=True)).encode())

    def begin(self, run: RecordT, job: Job) -> None:
        """Record that a job carries out the run, and later how that job ended."""

        def record_end() -> None:
            run.end(job.account)
            self.save(run)

        run.jobs.append(job.id)
        job.when_ended.append(record_end)
        self.save(run)

    def exists(self, id: str) -> bool:
        return self._file(id).exists()

    def read(self, id: str) -> RecordT:
        if self._is_newer(id):
            raise UsageError(f"the run {id} was made by a newer agentd", "Upgrade agentd.")
        try:
            return self.kind.model_validate(json.loads(self._file(id).read_bytes()))
        except (OSError, ValueError) as error:
            raise UsageError(f"{self._file(id)} is damaged", "Start a new run.") from error

    def all(self) -> list[RecordT]:
        """Return the runs that can be read, the latest first."""
        runs = []
        for file in self.folder.glob("*/run.json"):
            with suppress(UsageError, OSError):
                runs.append((file.stat().st_mtime_ns, self.read(file.parent.name)))
        return [run for _, run in sorted(runs, key=lambda dated: -dated[0])]

    def find(self, prefix: str, by_default: Callable[[RecordT], bool] = lambda _: True) -> RecordT:
        """Find a run by its id or that of one of its jobs. Without an id, find the latest that `by_default` accepts."""
        if not prefix:
            runs = self.all()
            if latest := next(filter(by_default, runs), None):
                return latest
            raise UsageError("no run is unfinished" if runs else "nothing has been run", self.hint)
        ids = [file.parent.name for file in self.folder.glob("*/run.json")]
        if any(id.startswith(prefix.lower()) for id in ids):
            return self.read(sole_match("run", prefix, ids, self.hint))
        by_job = {job: run for run in self.all() for job in run.jobs}
        return by_job[sole_match("run", prefix, by_job, self.hint)]

    def remove(self, id: str) -> None:
        shutil.rmtree(self.folder / id, ignore_errors=True)

    def remove_if(self, expired: Callable[[Path], bool]) -> int:
        old = [folder.name for folder in self.folder.glob("*") if not self._is_newer(folder.name) and expired(folder)]
        for id in old:
            self.remove(id)
        return len(old)

    def _file(self, id: str) -> Path:
        return self.folder / id / "run.json"

    def _is_newer(self, id: str) -> bool:
        with suppress(OSError, ValueError, TypeError, LookupError):
            return bool(json.loads(self._file(id).read_bytes())["format"] > FORMAT)
        return False
