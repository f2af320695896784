"""Apply and undo proposals, one at a time, and never while the pre-commit framework has stashed the user's edits."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agentd.errors import EXIT_BLOCKED, AgentdError, UsageError
from agentd.git.buffers import Buffers
from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.jobs.job import despite_a_full_disk
from agentd.jobs.state import DaemonState, per_daemon
from agentd.proposals import apply, journal, proposals
from agentd.proposals.merge import Conflict, named
from agentd.proposals.transfer import Transferred, as_applied, take_back, transfer
from agentd.protocol import WAITING, Proposal
from agentd.store.proposals import Proposals
from agentd.store.records import Tracked

_FRAMEWORK = re.compile(r"(\b|-m)(pre[-_]commit|prek)(\s|$)")


class Applier:
    def __init__(self, repository: Repository, kept: Proposals) -> None:
        self._repository = repository
        self._kept = kept
        self._lock = asyncio.Lock()
        self._frameworks: set[int] = set()

    def hold(self, pid: int) -> None:
        """Note that this process of the pre-commit framework has stashed the user's unstaged edits until it ends."""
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
            elif folder.exists() and proposal.state in (*WAITING, "applied"):
                try:
                    if (changed := apply.recover(folder)) is not None:
                        now = "applied" if apply.is_applied(folder) else "not applied"
                        rest = f"{now}, except perhaps in {named(changed)}, which you changed since"
                        result = rest if changed else f"wholly {now}"
                        yield f"an apply or undo of {proposal.id} was interrupted. It is now {result}."
                except (AgentdError, OSError) as error:
                    yield f"an interrupted apply or undo of {proposal.id} could not be rolled back: {error}"
                if apply.is_applied(folder) == proposal.waiting:
                    with despite_a_full_disk():
                        self._kept.save(proposal, state="applied" if proposal.waiting else "ready")

    async def apply(
        self,
        prefix: str,
        checkout: Checkout,
        *,
        message: str | None = None,
        amend: Sequence[Tracked] | None = None,
        force: bool = False,
    ) -> tuple[Proposal, apply.Applied]:
        """With a `message` the proposal is committed too, or with `amend` folded into those findings' commits."""
        async with self._lock:
            await self._refuse_under_framework()
            proposal = expect(self._kept.find(prefix), *WAITING)
            _refuse_flawed(proposal, strictly=(message is not None or amend is not None) and not force)
            self._kept.forget_unconfirmed(proposal.id)
            proposal = self._kept.save(proposal, applied_in=str(checkout.root))
            folder = self._kept.folder(proposal.id) / "applied"
            applied = await asyncio.to_thread(
                apply.apply,
                self._repository,
                checkout,
                proposal.base,
                proposal.head,
                folder,
                commit_message=message,
                amend=amend,
            )
            return self._kept.save(proposal, state="applied"), applied

    async def undo(self, prefix: str, checkout: Checkout) -> tuple[Proposal, apply.Applied]:
        async with self._lock:
            await self._refuse_under_framework()
            proposal = expect(self._kept.find(prefix), "applied")
            _expect_here(proposal, checkout)
            if proposal.landed:
                done = await self._transfer(proposal, checkout, {}, undo=True)
                self._kept.forget_unconfirmed(proposal.id)
                return self._kept.find(proposal.id), apply.Applied(done.written, None)
            self._kept.forget_unconfirmed(proposal.id)
            folder = self._kept.folder(proposal.id) / "applied"
            undone = await asyncio.to_thread(apply.undo, self._repository, checkout, folder)
            return self._kept.save(proposal, state="ready"), undone

    async def transfer(self, prefix: str, checkout: Checkout, buffers: Buffers, *, undo: bool) -> Transferred:
        """Apply or undo for an editor, which must call `take_back` if it cannot change its buffers."""
        written = journal.applied(self._kept.folder(self._kept.find(prefix).id) / "applied") if undo else None
        if written and written.amend:  # An amend went to the files on disk, and comes out of them with its commits.
            proposal, undone = await self.undo(prefix, checkout)
            return Transferred({}, undone.paths, proposal.head)
        async with self._lock:
            await self._refuse_under_framework()
            proposal = expect(self._kept.find(prefix), *(("applied",) if undo else WAITING))
            if undo:
                _expect_here(proposal, checkout)
            else:
                _refuse_flawed(proposal, strictly=False)
            return await self._transfer(proposal, checkout, buffers, undo=undo)

    async def take_back(self, prefix: str, checkout: Checkout, *, undo: bool) -> None:
        """Reverse an editor's last transfer, unless the proposal has been applied or undone elsewhere since."""
        async with self._lock:
            proposal = self._kept.find(prefix)
            before = self._kept.unconfirmed(proposal.id)
            earlier, later = (("applied",), WAITING) if undo else (WAITING, ("applied",))
            if before and before.state in earlier and proposal.state in later:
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
        """Make the transfer. The last apply's journal is copied, since git's objects lack what a filter stripped."""
        if undo:
            _keep_journal(folder / "applied", folder / "last")
            applied, deleted = as_applied(self._repository, checkout, base, head), apply.deleted_files(folder / "last")
            return transfer(self._repository, checkout, applied, base, buffers, folder / "transfer", deleted)
        done = transfer(self._repository, checkout, base, head, buffers, folder / "transfer", {})
        proposals.keep_commit(self._repository, done.commit)
        _keep_journal(folder / "transfer", folder / "last")
        return done

    def _recover_transfer(self, proposal: Proposal) -> None:
        """Roll back a transfer that wrote files but not its record, since the editor never got its part."""
        folder, before = self._kept.folder(proposal.id) / "transfer", self._kept.unconfirmed(proposal.id)
        apply.recover(folder)
        if before and before.waiting == proposal.waiting and (written := journal.applied(folder)):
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


class NotReady(AgentdError):
    """A proposal has flaws, and so was not committed. Nothing was changed."""

    exit_code = EXIT_BLOCKED


def _refuse_flawed(proposal: Proposal, *, strictly: bool) -> None:
    """Refuse a proposal with conflict markers, or if `strictly` one with any flaw."""
    name = proposal.id
    if proposal.conflicts:
        hint = f"Resolve them with `agentd revise {name}`. If they are meant, use `agentd diff {name} | git apply`."
        raise Conflict(proposal.conflicts, hint, cause=f"{name} has conflict markers")
    if strictly and proposal.flaws:
        raise NotReady(
            f"{name} is {' and '.join(proposal.flaws)}, so it was neither applied nor committed",
            f"`agentd proposals {name}` says why. Apply it to your files only, or add --force.",
        )


def _expect_here(proposal: Proposal, checkout: Checkout) -> None:
    """Refuse an undo in another checkout. One that no longer exists is assumed to have moved here."""
    if proposal.applied_in != str(checkout.root) and os.path.isdir(proposal.applied_in or ""):
        raise UsageError(f"{proposal.id} was applied in {proposal.applied_in}", "Undo it there.")


def expect(proposal: Proposal, *states: str) -> Proposal:
    """Return the proposal if it is in one of these states, and otherwise raise an error that says what to do."""
    name, job = proposal.id, proposal.jobs[-1] if proposal.jobs else ""
    problems = {
        "working": ("is still being worked on", f"Wait for it, or run `agentd cancel {job}`."),
        **dict.fromkeys(WAITING, ("is not applied", f"`agentd apply {name}` applies it.")),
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
