"""What the runs of playbooks and workflows share: a folder each, with the record that `resume` goes on from."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from agentd.errors import UsageError, sole_match
from agentd.files import write
from agentd.git.repository import Repository
from agentd.protocol import Proposal, ToolRequest
from agentd.store.proposals import Proposals

FORMAT = 1
_KEPT_FLAGS = {"model", "allowed_tools", "max_turns", "args"}
"""A resumed run keeps those of these that its record has a field for."""

RequestT = TypeVar("RequestT", bound=ToolRequest)


class RunRecord(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    id: str
    jobs: list[str] = []
    proposal: str | None = None
    model: str | None = None
    allowed_tools: list[str] | None = None

    def keep_flags(self, request: RequestT) -> RequestT:
        """Record the flags that the request gives, and return it with the earlier ones for those that it leaves out."""
        kept = _KEPT_FLAGS & type(self).model_fields.keys()
        for name, value in request.model_dump(include=kept, exclude_none=True).items():
            setattr(self, name, value)
        return request.model_copy(update=self.model_dump(include=kept))

    def work_so_far(self, repository: Repository, proposals: Proposals) -> Proposal | None:
        """None if the run goes on from the user's files, as when they have applied its proposal."""
        found = next((each for each in proposals.all() if each.id == self.proposal), None)
        if found is None or found.state == "applied":
            return None
        if found.state == "working":
            raise UsageError(f"the run's proposal {found.id} is being worked on", "Wait for that job to end.")
        if repository.info(found.head):
            return found
        if found.files:  # Its finished agents would be taken at their word, without their work.
            raise UsageError(f"the files of the run's proposal {found.id} are no longer kept", "Start a new run.")
        return None


RecordT = TypeVar("RecordT", bound=RunRecord)


@dataclass(frozen=True)
class RunRecords(Generic[RecordT]):
    folder: Path
    kind: type[RecordT]
    hint: str
    """How the user can list them."""

    def save(self, run: RecordT) -> None:
        write(self._file(run.id), json.dumps(run.model_dump(by_alias=True)).encode())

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
        """Those that can be read, the latest first."""
        runs = []
        for file in self.folder.glob("*/run.json"):
            with suppress(UsageError, OSError):
                runs.append((file.stat().st_mtime_ns, self.read(file.parent.name)))
        return [run for _, run in sorted(runs, key=lambda each: -each[0])]

    def find(self, prefix: str, by_default: Callable[[RecordT], bool] = lambda _: True) -> RecordT:
        """By its id or that of any of its jobs. Without one, the latest that `by_default` takes."""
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
        old = [each.name for each in self.folder.glob("*") if not self._is_newer(each.name) and expired(each)]
        for id in old:
            self.remove(id)
        return len(old)

    def _file(self, id: str) -> Path:
        return self.folder / id / "run.json"

    def _is_newer(self, id: str) -> bool:
        with suppress(OSError, ValueError, TypeError, LookupError):
            return bool(json.loads(self._file(id).read_bytes())["format"] > FORMAT)
        return False
