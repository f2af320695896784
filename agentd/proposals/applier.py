"""The only way to the user's files: one apply or undo at a time, and none while their edits are stashed away."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.errors import AgentdError, UsageError
from agentd.git.buffers import Buffers
from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.jobs.job import despite_a_full_disk
from agentd.jobs.state import DaemonState, per_daemon
from agentd.proposals import apply, journal, proposals
from agentd.proposals.transfer import Transferred, as_applied, take_back, transfer
from agentd.protocol import Proposal
from agentd.store.proposals import Proposals

_FRAMEWORK = re.compile(r"(\b|-m)(pre[-_]commit|prek)(\s|$)")


class Applier:
    def __init__(self, repository: Repository, kept: Proposals) -> None:
        self._repository = repository
        self._kept = kept
        self._lock = asyncio.Lock()
        self._frameworks: set[int] = set()

    def hold(self, pid: int) -> None:
        """The pre-commit framework has put the user's unstaged edits aside, until this process ends."""
        self._frameworks = {*sorted(self._frameworks)[-8:], pid}

    def recover(self) -> Iterator[str]:
        """Put right what a crash left, and say what the user should know of it."""
        for proposal in self._kept.all():
            folder = self._kept.folder(proposal.id) / "applied"
            with suppress(AgentdError, OSError):
                self._recover_transfer(proposal)
            if proposal.state == "working":
                with despite_a_full_disk():
                    self._kept.save(proposals.finished(proposal, "the daemon died"))
            elif folder.exists() and proposal.state in ("ready", "applied"):
                try:
                    if apply.recover(folder):
                        now = "applied" if apply.is_applied(folder) else "not applied"
                        yield f"an apply or undo of {proposal.id} was interrupted. It is now wholly {now}."
                except (AgentdError, OSError) as error:
                    yield f"an interrupted apply or undo of {proposal.id} could not be rolled back: {error}"
                state = "applied" if apply.is_applied(folder) else "ready"
                if state != proposal.state:
                    with despite_a_full_disk():
                        self._kept.save(proposal, state=state)

    async def apply(self, prefix: str, checkout: Checkout, *, commit: bool) -> tuple[Proposal, apply.Applied]:
        async with self._lock:
            await self._refuse_under_framework()
            proposal = expect(self._kept.find(prefix), "ready")
            self._kept.forget_unconfirmed(proposal.id)
            proposal = self._kept.save(proposal, applied_in=str(checkout.root))
            message = f"{proposal.title}\n\n{proposal.summary}".strip() if commit else None
            folder = self._kept.folder(proposal.id) / "applied"
            applied = await asyncio.to_thread(
                apply.apply, self._repository, checkout, proposal.base, proposal.head, folder, commit_message=message
            )
            return self._kept.save(proposal, state="applied"), applied

    async def undo(self, prefix: str, checkout: Checkout) -> tuple[Proposal, list[str]]:
        async with self._lock:
            await self._refuse_under_framework()
            proposal = expect(self._kept.find(prefix), "applied")
            _expect_here(proposal, checkout)
            if proposal.landed:
                done = await self._transfer(proposal, checkout, {}, undo=True)
                self._kept.forget_unconfirmed(proposal.id)
                return self._kept.find(proposal.id), done.written
            self._kept.forget_unconfirmed(proposal.id)
            folder = self._kept.folder(proposal.id) / "applied"
            paths = await asyncio.to_thread(apply.undo, self._repository, checkout, folder)
            return self._kept.save(proposal, state="ready"), paths

    async def transfer(self, prefix: str, checkout: Checkout, buffers: Buffers, *, undo: bool) -> Transferred:
        """An apply or undo for an editor, which must call `take_back` if it cannot change its buffers."""
        async with self._lock:
            await self._refuse_under_framework()
            proposal = expect(self._kept.find(prefix), "applied" if undo else "ready")
            if undo:
                _expect_here(proposal, checkout)
            return await self._transfer(proposal, checkout, buffers, undo=undo)

    async def take_back(self, prefix: str, checkout: Checkout, *, undo: bool) -> None:
        """Does nothing if the proposal has been applied or undone elsewhere since."""
        async with self._lock:
            proposal = self._kept.find(prefix)
            before = self._kept.unconfirmed(proposal.id)
            states = ("applied", "ready") if undo else ("ready", "applied")
            if before and (before.state, proposal.state) == states:
                folder = self._kept.folder(before.id) / "transfer"
                await asyncio.to_thread(take_back, self._repository, checkout, folder)
                self._kept.save(before)
                self._kept.forget_unconfirmed(before.id)

    async def _transfer(self, proposal: Proposal, checkout: Checkout, buffers: Buffers, *, undo: bool) -> Transferred:
        folder, ends = self._kept.folder(proposal.id), [proposal.base, proposal.head]
        if undo and proposal.landed:
            ends = [*self._repository.parents(proposal.landed), proposal.landed]
        apply.recover(folder / "transfer")
        shutil.rmtree(folder / "transfer", ignore_errors=True)
        self._kept.save_unconfirmed(proposal.model_copy(update={"landed": ends[1] if undo else None}))
        done = await asyncio.to_thread(self._carry, checkout, ends[0], ends[1], buffers, folder, undo=undo)
        # A journal from the command line no longer says what is in the files, so the proposal's own diff stands in.
        shutil.rmtree(folder / "applied", ignore_errors=True)
        landed = None if undo else done.commit
        self._kept.save(proposal, state="ready" if undo else "applied", landed=landed, applied_in=str(checkout.root))
        return done

    def _carry(
        self, checkout: Checkout, base: str, head: str, buffers: Buffers, folder: Path, *, undo: bool
    ) -> Transferred:
        """A copy of the last apply's journal is kept, since git's objects lack what a filter took from its files."""
        if undo:
            _keep_journal(folder / "applied", folder / "last")
            applied, deleted = as_applied(self._repository, checkout, base, head), apply.deleted_files(folder / "last")
            return transfer(self._repository, checkout, applied, base, buffers, folder / "transfer", deleted)
        done = transfer(self._repository, checkout, base, head, buffers, folder / "transfer", {})
        proposals.keep_commit(self._repository, done.commit)
        _keep_journal(folder / "transfer", folder / "last")
        return done

    def _recover_transfer(self, proposal: Proposal) -> None:
        """If files were written and the record was not, the editor never got its part."""
        folder, before = self._kept.folder(proposal.id) / "transfer", self._kept.unconfirmed(proposal.id)
        apply.recover(folder)
        if before and before.state == proposal.state and (written := journal.applied(folder)):
            take_back(self._repository, Checkout(Git(written.git_dir, written.root)), folder)

    async def _refuse_under_framework(self) -> None:
        for pid in list(self._frameworks):
            listed = await asyncio.to_thread(
                subprocess.run, ["ps", "-ww", "-o", "command=", "-p", str(pid)], capture_output=True
            )
            if _FRAMEWORK.search(listed.stdout.decode(errors="replace")):
                raise AgentdError("pre-commit is holding your unstaged edits", "Try again when it has finished.")
            self._frameworks.discard(pid)


def _keep_journal(folder: Path, copy: Path) -> None:
    if apply.is_applied(folder):
        shutil.copytree(folder, copy, dirs_exist_ok=True)


def _expect_here(proposal: Proposal, checkout: Checkout) -> None:
    """A checkout that is gone is taken to have moved here."""
    if proposal.applied_in != str(checkout.root) and os.path.isdir(proposal.applied_in or ""):
        raise UsageError(f"{proposal.id} was applied in {proposal.applied_in}", "Undo it there.")


def expect(proposal: Proposal, *states: str) -> Proposal:
    """The proposal, if it is in one of these states."""
    name, job = proposal.id, proposal.jobs[-1] if proposal.jobs else ""
    problems = {
        "working": ("is still being worked on", f"Wait for it, or run `agentd cancel {job}`."),
        "ready": ("is not applied", f"`agentd apply {name}` applies it."),
        "applied": ("is applied already", f"`agentd undo {name}` takes it back."),
        "discarded": ("was discarded", "`agentd proposals` lists the others."),
        "empty": ("changes nothing", "`agentd proposals` lists the others."),
    }
    if proposal.state not in states:
        problem, hint = problems[proposal.state]
        raise UsageError(f"{name} {problem}", hint)
    return proposal


@per_daemon
def applier_of(daemon: DaemonState) -> Applier:
    return Applier(daemon.repository, daemon.proposals)
