"""A proposal in the making, with the worktree in which it is written. That is leased when a tool first needs it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath

from agentd.agent.worktree import CommandResult, LazyWorktree
from agentd.git.diff import FileDiff
from agentd.git.filters import ATTRIBUTES_FILE
from agentd.git.trees import with_entries
from agentd.jobs.context import JobContext
from agentd.policy.hooks.files import all_handlers
from agentd.proposals import proposals
from agentd.proposals.checks import Checks
from agentd.proposals.conversion import Loss, converting
from agentd.proposals.merge import Conflict, merge_marking, named
from agentd.proposals.workspace import LazyWorkspace, Workspace, run_uncancellable, workspace
from agentd.protocol import Proposal, Usage


class Draft(LazyWorkspace):
    def __init__(
        self,
        context: JobContext,
        proposal: Proposal,
        shared_worktree: LazyWorktree | None = None,
        deny: Sequence[str] = (),
    ) -> None:
        """`deny` are the deny rules of the agent that writes here. Its worktree follows them as well as the job's."""
        super().__init__(shared_worktree)
        self.proposal = proposal if proposal.root else proposal.changed(**context.place)
        self.write_lock = asyncio.Lock()
        """Whatever changes the draft's files holds this lock."""
        self._context, self._deny = context, deny
        self._usage = proposal.usage
        self._leases = 0
        self._refusal: str | None = None
        self._lock = asyncio.Lock()
        self._notes_taken_over: list[str] = []
        self._left_out_earlier = dict(proposal.left_out)
        """The files that the proposal could not hold in its earlier worktrees, with their blobs' ids."""
        self._held_back: list[str] = []
        """The files that are deleted or emptied in the worktree, and that the proposal leaves as they were."""
        self._stored = proposal.agent is None or bool(proposal.files)
        self._is_captured = False
        """Whether no call has written in the worktree since its last capture, which has to look at every file."""
        self._may_change_unseen = any(all_handlers(context.settings, context.agent_types))
        """Whether something may write there at any time: a hook, or a process that was left outside a sandbox."""

    def branch(self, agent: str, title: str, deny: Sequence[str], *, share_worktree: bool = False) -> Draft:
        """Start another agent's draft from these files. Use `share_worktree` only if they will not change meanwhile."""
        facts = self.proposal.model_dump(include={"conversation", "root", "branch", "base_ref"})
        proposal = proposals.draft("run", title, self.proposal.head, **facts, agent=agent, jobs=[self._context.job.id])
        return Draft(self._context, proposal, self if share_worktree else None, deny)

    async def run(self, command: str, seconds: float) -> CommandResult:
        shell = (await self.open()).shell
        self._may_change_unseen |= not shell.sandboxed
        with self.writing():
            return await shell.run(command, seconds)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Surround whatever may change the worktree's files, so that the next `keep` looks at them."""
        try:
            yield
        finally:
            self._is_captured = False

    async def open(self) -> Workspace:
        if self._place is None:
            async with self._lock:
                if self._place is None:
                    context = self._context.denying(self._deny)
                    self._place = await self._lease.enter_async_context(workspace(context, self.proposal.head))
                    self.shared_worktree = None
                    self._leases += 1
                    self._left_out_earlier |= self.proposal.left_out
        return self._place

    async def release(self, *, keep: bool = True) -> None:
        """Keep what was written, and give the worktree back. A later call leases another."""
        try:
            if keep:
                await self.keep()
        finally:
            await self.aclose()

    async def keep(self, command: str = "") -> str:
        """Bring the proposal up to date with the files, and return its commit. `command` is what has just run."""
        async with self._lock:
            if (place := self._place) and (self._may_change_unseen or not self._is_captured):
                self._is_captured = True  # Before it begins, since a write that ends meanwhile may be missed.
                try:
                    tree, touched = await run_uncancellable(self._capture, place, command)
                    if tree != self._context.repository.tree(self.proposal.head):
                        await self.hold(tree, touched)
                    self._store_with_omissions(place)
                except BaseException:
                    self._is_captured = False
                    raise
        return self.proposal.head

    def _capture(self, place: Workspace, command: str) -> tuple[str, list[str]]:
        """Return the tree that the proposal may have, and the paths that the last call changed in it.

        A call that would lose data is undone, and the agent is told.
        """
        repository, strays = self._context.repository, place.strays
        base, previous = map(repository.tree, (self.proposal.base, self.proposal.head))
        tree = place.capture()
        changes = place.changes(base, tree)
        recent = [file for file in place.changes(previous, tree) if file.path not in self._held_back]
        if refusal := strays.refusal_of_move(recent, command) or self._loss(place, changes, recent):
            place.restore(previous)
            self._refusal, self._held_back = refusal, []
            return previous, []
        warnings = [self._refusal, command and strays.warning_after(command)]
        homeless = strays.homeless(changes, self._left_out_earlier)
        if news := sorted(homeless.keys() - self._held_back):
            warnings.append(
                f"The user keeps {named(news)} unchanged, since its content may be in a file that your change "
                "cannot hold. Give the content a path that git tracks, or delete any untracked copy that you made."
            )
        self._refusal, self._held_back = "\n".join(filter(None, warnings)) or None, sorted(homeless)
        return with_entries(repository.git, tree, homeless), [file.path for file in recent]

    def _loss(self, place: Workspace, changes: Sequence[FileDiff], recent: Sequence[FileDiff]) -> str | None:
        """Say why one of the `recent` changes could never be applied, if that is so."""
        paths = {entry.path for file in recent for entry in (file.old, file.new) if entry}
        affects_all = any(PurePosixPath(path).name == ATTRIBUTES_FILE for path in paths)
        try:
            with converting(place.repository, self._context.checkout, changes, place.filters) as conversion:
                conversion.rehearse(file for file in changes if affects_all or file.path in paths)
        except Loss as loss:
            place.notes[f"A change was refused, because {loss.message}"] = None
            return f"What this call changed was undone, because {loss.in_full}"
        return None

    def _store_with_omissions(self, place: Workspace) -> None:
        """Note what the proposal lacks. The work is incomplete while a file lies where it will be lost."""
        name, proposed = self.proposal.id, {file.path for file in self.proposal.files}
        lost, unkept = list(place.strays.lost(proposed)), place.strays.unkept(proposed)
        shortfalls = {
            "untracked": lost and f"{named(lost)} could not be kept, because git does not track that path",
            "unmoved": self._held_back and f"{named(self._held_back)} was not removed, as its new home was left out",
        }
        for kind, text in shortfalls.items():
            key = f"{kind}:{name}:{self._leases}"  # A later worktree lacks the file, which mends nothing.
            if text:
                next_step = "Ask for a path that agents may write, and that is neither ignored nor inside a submodule."
                self._context.account.record(key, text, next_step, proposal=name)
            else:
                self._context.account.resolve(key)
        notes = [*place.notes]
        if unkept:
            notes.append(f"What the agent wrote to {named(sorted(unkept))} was not kept: git does not track it.")
        left_out = {**unkept, **self._left_out_earlier, **place.strays.rejected}
        self.store(notes=list(dict.fromkeys([*notes, *self._notes_taken_over])), left_out=left_out)

    async def refusal_to_write(self, path: str) -> str | None:
        """Say why a tool may not write the file at this path from the worktree's root, if it may not."""
        place = await self.open()
        if any(file.path == path and file.added for file in self.proposal.files):
            return None
        with self.writing():  # A refusal changes what is left out.
            return await run_uncancellable(place.strays.refusal_to_write, path)

    def take_refusal(self) -> str | None:
        """Return what to tell the agent about changes that the proposal could not take, and then forget it."""
        refusal, self._refusal = self._refusal, None
        return refusal

    def news_of_denied_changes(self) -> str | None:
        """Return what to tell the agent about changes that a deny rule undid, and then forget it."""
        if not (self._place and self._place.taken_back):
            return None
        paths, self._place.taken_back = self._place.taken_back, []
        return f"The user's rules deny changes to these files, so yours were undone: {named(paths)}"

    async def hold(self, tree: str, touched: Sequence[str] | None = None) -> None:
        repository = self._context.repository
        proposal = self.proposal if tree == repository.tree(self.proposal.head) else self._unjudged()
        self.proposal = await run_uncancellable(proposals.with_tree, repository, proposal, tree, touched)

    async def check(self) -> None:
        """Run the project's checks on work that no agent will mend, unless they have passed on these very files."""
        context = self._context
        async with self.write_lock:
            head = await self.keep()
            passed = [check.command for check in self.proposal.checks if check.status == "passed"]
            if self.proposal.files and (context.settings.checks != passed or context.untrusted_checks):
                results = await Checks(context, self.proposal.base).run(head)
                self.store(proposals.checked(self.proposal, results))

    def _unjudged(self) -> Proposal:
        return proposals.unjudged(self.proposal).changed(awaits_checks=self._context.has_checks)

    async def merge(self, other: Draft, *, leave_markers: bool = True) -> None:
        """Merge another draft into this one. On a Conflict this one is unchanged, and the other gets markers."""
        repository = self._context.repository
        async with other.write_lock:
            await other.keep()
            self._notes_taken_over += other.proposal.notes
            self._left_out_earlier |= other.proposal.left_out
            self._is_captured = False
            if not (work := other.proposal).files:
                return
            if work.conflicts:
                raise Conflict(work.conflicts, cause="conflict markers are still there")
            async with self.write_lock:
                head = await self.keep()
                tree, conflicts = await run_uncancellable(merge_marking, repository, work.base, head, work.head)
                if not conflicts:
                    await self._become(tree)
            if conflicts:
                if leave_markers:
                    await other.move_onto(head)
                raise Conflict(conflicts)
            self._context.account.merged(work.id, self.proposal.id)
            other.store(base=work.head, files=[], conflicts=[])

    async def move_onto(self, base: str, *, unless_conflict: bool = False) -> None:
        """Redo this draft's changes on top of `base`, with markers where they conflict."""
        if base == self.proposal.base:
            return
        if not (self._place or self.proposal.files):
            self.shared_worktree, self.proposal = None, self.proposal.changed(base=base, head=base)
            return
        repository, head = self._context.repository, await self.keep()
        tree, conflicts = await run_uncancellable(merge_marking, repository, self.proposal.base, head, base)
        if not (conflicts and unless_conflict):
            await self._become(tree, base=base, conflicts=sorted({*self.proposal.conflicts, *conflicts}))

    def charge(self, usage: Usage) -> None:
        """Count what the sub-agent that owns this draft has spent. A job's main draft counts all of the job's."""
        self._usage += usage

    def store(self, proposal: Proposal | None = None, **changes: object) -> None:
        """Save the proposal. That of a sub-agent is on record only while it changes something."""
        usage = self._usage + self._context.job.budget.usage if self.proposal.agent is None else self._usage
        self.proposal = (proposal or self.proposal).changed(**{**changes, "usage": usage})
        if self.proposal.files or self.proposal.agent is None:
            self.proposal, self._stored = self._context.proposals.save(self.proposal), True
        elif self._stored:
            self._context.proposals.remove(self.proposal.id)
            self._stored = False

    async def _become(self, tree: str, **changes: object) -> None:
        """Change the record and the worktree together even if cancelled, or the next capture would undo it."""
        repository = self._context.repository

        def change(proposal: Proposal) -> None:
            if self._place and "base" in changes:
                self._place.start_over(tree)
            elif self._place:
                self._place.restore(tree)
            self.shared_worktree, self.proposal = None, proposals.with_tree(repository, proposal, tree)

        async with self._lock:
            try:
                await run_uncancellable(change, self._unjudged().changed(**changes))
            finally:
                self.store()
