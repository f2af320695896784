"""Note which files each result of a fan-out rests on, and find the results whose files have changed since."""

from __future__ import annotations

import os
from pathlib import Path

from agentd.git.diff import changed_entries
from agentd.git.trees import with_entries
from agentd.hashing import digest
from agentd.jobs.context import JobContext
from agentd.orchestration.fanout.results import ResultJournal, beside
from agentd.orchestration.staleness import Changes, files_changed_by
from agentd.proposals.snapshot import origin_of
from agentd.protocol.fanout import FanoutRequest, ItemBasis
from agentd.protocol.looks import Look


class FanoutFiles:
    """The files that a job's items start from, without the run's items, results and applied proposals."""

    def __init__(self, context: JobContext, base: str, request: FanoutRequest, journal: ResultJournal) -> None:
        self._repository = repository = context.repository
        self._commit = origin_of(repository, base).head or repository.empty_tree
        out, root = Path(request.out), os.path.realpath(context.client.folder)
        own_files = [out, *(beside(out, suffix) for suffix in ("journal", "lock", "earlier"))]
        self._ignored = {
            os.path.relpath(str(path), root) for path in (request.items_source or request.items, *own_files)
        }
        made = (context.proposals.get(result.proposal) for result in journal if result.proposal)
        applied = files_changed_by(repository, (work for work in made if work and work.state == "applied"))
        now = (
            {file.path: file.new for file in changed_entries(repository, repository.empty_tree, base)}
            if applied
            else {}
        )
        undone = {file.path: file.old for file in applied if now.get(file.path) == file.new}
        self._tree = with_entries(repository.git, base, undone)
        self._changes: dict[str, Changes] = {}
        """How the files differ from each commit."""

    def basis(self, looks: list[Look]) -> ItemBasis | None:
        return ItemBasis(looks=looks, commit=self._commit, digest=self._digest(looks, self._commit)) if looks else None

    def reopen_outdated(self, journal: ResultJournal) -> int:
        """Mark the items whose results no longer hold as not finished, and count them."""
        count = 0
        for result in journal:
            if (basis := result.basis) and basis.digest != self._digest(basis.looks, basis.commit):
                journal.record(result.model_copy(update={"status": "incomplete", "checks": None}))
                count += 1
        return count

    def _digest(self, looks: list[Look], commit: str) -> str:
        if commit not in self._changes:
            self._changes[commit] = Changes(self._repository, commit, self._tree, ignored=self._ignored)
        paths = set((changes := self._changes[commit]).affecting(looks))
        return digest([(file.path, file.new) for file in changes.files if file.path in paths])
