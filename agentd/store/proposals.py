"""Proposals, each a folder of plain files: its record, its agent's conversation, and what `undo` needs."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from agentd.errors import UsageError, sole_match
from agentd.files import make_folder, replacing
from agentd.protocol import Data, EditRequest, Proposal
from agentd.store.conversations import ConversationFile, SavedConversation
from agentd.store.records import DataT, dump, load


class Proposals:
    def __init__(self, folder: Path, on_change: Callable[[], None] = lambda: None) -> None:
        self._folder = folder
        self._on_change = on_change
        self._jobs: dict[str, list[str]] = {}
        """The ids of each proposal's jobs, for the proposals that were saved through this object."""

    def folder(self, proposal_id: str) -> Path:
        return self._folder / proposal_id

    def save(self, proposal: Proposal, **changes: object) -> Proposal:
        proposal = proposal.changed(**changes, updated=time.time())
        self._write(proposal.id, "proposal.json", proposal)
        self._jobs[proposal.id] = proposal.jobs
        self._on_change()
        return proposal

    def all(self) -> list[Proposal]:
        """Return every proposal, newest first."""
        return self._newest_first(folder.name for folder in self._folder.glob("*"))

    def of_job(self, job: str) -> list[Proposal]:
        """Return the proposals of a job that this daemon ran, without reading all the others."""
        return self._newest_first(name for name, jobs in list(self._jobs.items()) if job in jobs)

    def _newest_first(self, ids: Iterable[str]) -> list[Proposal]:
        return sorted(filter(None, map(self.get, ids)), key=lambda proposal: -proposal.updated)

    def get(self, proposal_id: str) -> Proposal | None:
        stored = self._read(Proposal, proposal_id, "proposal.json")
        return stored.changed() if stored else None  # Up to 0.2.0, every waiting proposal was stored as ready.

    def find(self, prefix: str) -> Proposal:
        ids = sorted(folder.name for folder in self._folder.glob("*"))
        hint = "`agentd proposals` lists them."
        if proposal := self.get(name := sole_match("proposal", prefix, ids, hint)):
            return proposal
        if (record := self.folder(name) / "proposal.json").exists():
            raise UsageError(f"the record of {name} is damaged: {record}", "Run the command that made it again.")
        raise UsageError(f"no proposal has the id {prefix!r}", hint)

    def conversation_file(self, proposal_id: str) -> ConversationFile:
        return ConversationFile(self.folder(proposal_id) / "conversation.json")

    def conversation(self, proposal_id: str) -> SavedConversation | None:
        return self.conversation_file(proposal_id).load()

    def save_request(self, proposal_id: str, request: EditRequest) -> None:
        self._write(proposal_id, "request.json", request)

    def request(self, proposal_id: str) -> EditRequest | None:
        """Return the request with which a proposal began."""
        return self._read(EditRequest, proposal_id, "request.json")

    def save_unconfirmed(self, before: Proposal) -> None:
        """Save the record as it was before an apply or undo that an editor may yet refuse."""
        self._write(before.id, "unconfirmed.json", before)

    def unconfirmed(self, proposal_id: str) -> Proposal | None:
        return self._read(Proposal, proposal_id, "unconfirmed.json")

    def forget_unconfirmed(self, proposal_id: str) -> None:
        (self.folder(proposal_id) / "unconfirmed.json").unlink(missing_ok=True)

    def remove(self, proposal_id: str) -> None:
        shutil.rmtree(self.folder(proposal_id), ignore_errors=True)
        self._jobs.pop(proposal_id, None)
        self._on_change()

    def _read(self, kind: type[DataT], proposal_id: str, name: str) -> DataT | None:
        with suppress(OSError):
            return next(load(kind, [(self.folder(proposal_id) / name).read_text(errors="replace")]), None)
        return None

    def _write(self, proposal_id: str, name: str, record: Data) -> None:
        path = self.folder(proposal_id) / name
        for folder in (self._folder, path.parent):
            make_folder(folder)
        with replacing(path, sole_writer=True) as file:
            file.write(dump(record).encode())
