"""Run reproductions. A verifier writes them, but only the exit codes that the daemon saw prove a finding."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Literal

from agentd.agent.tool import ToolError
from agentd.agent.worktree import CommandResult, LazyWorktree
from agentd.failure_lines import failure_lines
from agentd.findings.evidence import cleared, reopened
from agentd.findings.severity import with_proof
from agentd.findings.versions import Version
from agentd.git.trees import with_entries
from agentd.jobs.context import JobContext
from agentd.policy.consent import NoConsent
from agentd.policy.hooks import HookRunner
from agentd.proposals.checks import could_not_start, ending
from agentd.proposals.consent import require_consent
from agentd.proposals.merge import Conflict, merge_trees, named
from agentd.proposals.proposals import keep_commit
from agentd.proposals.scratch import Scratch, authority_of, confined, why_not_confinable
from agentd.protocol import Progress, Proof
from agentd.runner.chain import PermissionChain
from agentd.runner.hook_runners import writer_hooks
from agentd.secrets import mask
from agentd.store.records import Tracked

REQUEST = "Write a small test that reproduces a defect that a code review found, and run it."
"""What the classifier is told that the user wants, where commands are not confined."""

WHERE = {"base": "on the base", "fix": "with the fix"}

# A test that fails half of the time gets through one round once in eight tries, and through three once in 128.
_ROUNDS = 3

_Pass = tuple[Literal["base", "fix"], str]
"""Where a reproduction has passed, and the tree of that place."""


class Reproductions:
    """Every run is in a clean worktree, so nothing counts that is not among the reproduction's files."""

    def __init__(self, context: JobContext, hooks: Callable[[LazyWorktree], Awaitable[HookRunner]]) -> None:
        self._context, self._hooks = context, hooks
        self._permitted: dict[str, str] = {}
        """Each command that has passed the permission chain, with what the user's hooks made of it."""

    async def establish(self, tracked: Tracked, command: str, scratch: Scratch) -> Proof:
        """Try a verifier's command with the files that it added. Raise ToolError unless it fails on the change."""
        context, repository = self._context, self._context.repository
        if mask(command) != command:
            raise ToolError("The command holds a secret, and so cannot be kept.")
        change, files = await scratch.changes()
        added = {file.path: file.new for file in files if not file.old}
        tree = await asyncio.to_thread(with_entries, context.repository.git, change, added)
        commit = repository.commit_tree(tree, [repository.commit_tree(change, [], "The change")], "Reproduction")
        proof = Proof(command=command, output="", files=[*added], commit=commit, passes=None, confined=context.confined)

        ran = await self._run(proof, change, "on the change")
        if problem := _why_no_failure(ran):
            edited = [file.path for file in files if file.old]
            caveat = f" It may only add files, so it ran without your edits of {named(edited)}." if edited else ""
            raise ToolError(
                f"The reproduction {problem} on the change, where it must fail.{caveat}\n{ending(ran.output)}"
            )
        passed = await self._find_a_pass(tracked, proof)
        await self._fail_again(proof, change)
        if passed:
            for _ in range(_ROUNDS - 1):
                await self._pass_again(proof, *passed)
                await self._fail_again(proof, change)
        await asyncio.to_thread(keep_commit, repository, commit)
        return proof.model_copy(update={"output": ending(ran.output), "passes": passed[0] if passed else None})

    async def replay(self, tracked: Tracked, tree: str) -> Literal["passes", "fails", "unclear"]:
        """Run a stored reproduction on later code. Another kind of failure is unclear, since it may be out of date."""
        if (proof := tracked.finding.proof) is None:
            return "unclear"
        with suppress(Conflict, ToolError):
            ran = await self._run(proof, tree, f"of {tracked.finding.id}")
            if ran.exit_code == 0:
                await self._accept_pass(tracked, proof, tree)
                return "passes"
            if proof.passes and not _why_no_failure(ran) and _symptom(ran.output) == _symptom(proof.output):
                return "fails"
        return "unclear"

    async def try_fix(self, tracked: Tracked, proof: Proof, fixed: str) -> tuple[bool | None, str]:
        """Return whether a reproduction passes with a fix (None if that shows nothing), and the same in words."""
        try:
            ran = await self._run(proof, fixed, WHERE["fix"])
        except (Conflict, ToolError) as error:
            return None, f"was not run: {str(error).partition('. ')[0]}"
        # A reproduction overrules what a second review said of the same fix.
        store, version = self._context.store, Version(self._context.repository, fixed)
        if ran.exit_code == 0:
            try:
                tracked = await self._accept_pass(tracked, proof, fixed)
            except (Conflict, ToolError):
                return None, "passes with this fix, which shows nothing, as its results differ from run to run"
            store.save_findings(cleared(found, version) for found in version.holding([tracked]))
            return True, "fails on the change and passes with this fix"
        if proof.passes:  # One that has never passed may simply be wrong.
            store.save_findings([reopened(store.known(tracked.finding.id) or tracked, version)])
        return (False if proof.passes else None), "still fails with this fix"

    async def _accept_pass(self, tracked: Tracked, proof: Proof, fixed: str) -> Tracked:
        """Record that a reproduction has passed on later code, which completes the proof of a defect in new code.

        This raises ToolError if the pass shows nothing.
        """
        if self._context.confined and not proof.confined:  # It may skip itself here, and so pass on any code.
            [change] = self._context.repository.parents(proof.commit)
            await self._fail_again(proof, change)
        if not proof.passes:
            for _ in range(_ROUNDS - 1):
                await self._pass_again(proof, "fix", fixed)
        return record_proof(self._context, tracked, proof.model_copy(update={"passes": proof.passes or "fix"}))

    async def _fail_again(self, proof: Proof, change: str) -> None:
        if problem := _why_no_failure(await self._run(proof, change, "on the change again")):
            raise ToolError(f"The reproduction is flaky: it failed on the change, and {problem} when repeated.")

    async def _pass_again(self, proof: Proof, kind: str, tree: str) -> None:
        if (await self._run(proof, tree, WHERE[kind])).exit_code != 0:
            raise ToolError(f"The reproduction is flaky: it passed {WHERE[kind]}, but not when repeated.")

    async def _find_a_pass(self, tracked: Tracked, proof: Proof) -> _Pass | None:
        proposals = (proposal for proposal in self._context.proposals.all() if tracked.finding.id in proposal.fixes)
        fixes = (proposal.head for proposal in proposals if proposal.waiting or proposal.state == "applied")
        places: list[_Pass] = [("base", tracked.base), ("fix", next(fixes, ""))]
        for kind, tree in places:
            with suppress(Conflict):
                is_stored = tree and self._context.repository.info(tree)
                if is_stored and (await self._run(proof, tree, WHERE[kind])).exit_code == 0:
                    return kind, tree
        return None

    async def _run(self, proof: Proof, tree: str, where: str) -> CommandResult:
        context = self._context
        context.job.emit(Progress(message=f"running the reproduction {where}"))
        # It gets no history, so that it cannot tell by git where it is.
        async with aclosing(Scratch(context, await added_to(context, tree, proof))) as scratch:
            if proof.command not in self._permitted:
                chain = PermissionChain(
                    context=context,
                    agent="proof",
                    events=context.job,
                    lazy_worktree=scratch,
                    writes=True,
                    authority=partial(authority_of, context),
                    hook_runner=self._hooks,
                    requests=[REQUEST],
                )
                self._permitted[proof.command] = await chain.permit(proof.command)
            command = self._permitted[proof.command]
            try:
                await require_consent(context, command, await scratch.ready(), context.checkout.resolve("HEAD"))
            except NoConsent as error:
                raise ToolError(error.in_full) from error
            return await scratch.run(command, context.settings.check_seconds)


async def try_fix(context: JobContext, tracked: Tracked, proof: Proof, fixed: str) -> tuple[bool | None, str]:
    """Run a reproduction on a fix, in confinement if it was made there, and otherwise like any command of the job."""
    hooks = partial(writer_hooks, context, context.checkout.resolve("HEAD"))
    if proof.confined and not await why_not_confinable(context):
        context = confined(context)
    return await Reproductions(context, hooks).try_fix(tracked, proof, fixed)


async def added_to(context: JobContext, tree: str, proof: Proof) -> str:
    """Return a tree with a reproduction's files added. This raises Conflict if it has others of the same name."""
    repository = context.repository
    if repository.info(proof.commit) is None:
        raise ToolError("its files are no longer stored")
    [change] = repository.parents(proof.commit)
    return await asyncio.to_thread(merge_trees, repository, change, tree, proof.commit)


def record_proof(context: JobContext, tracked: Tracked, proof: Proof) -> Tracked:
    """Store a proof with its finding, and return the finding as it is then."""
    known = context.store.known(tracked.finding.id) or tracked
    known = known.model_copy(update={"finding": with_proof(known.finding, proof, context.settings.review)})
    if proof.passes and known.finding.state == "refuted":  # A proof outweighs an argument.
        known = known.with_finding(state="open", reason=None).model_copy(update={"overruled": True})
    context.store.save_findings([known])
    return known


def _why_no_failure(ran: CommandResult) -> str | None:
    """Return what a run did instead of failing, or None if it failed."""
    if ran.exit_code is None:
        return f"was stopped at {ran.limit}" if ran.limit else "timed out"
    return "passes" if ran.exit_code == 0 else "could not start" if could_not_start(ran) else None


def _symptom(output: str) -> list[str]:
    """Return the lines that show a failure, without their numbers, since times and line numbers vary."""
    return [re.sub(r"0x[0-9a-f]+|\d+", "", line) for line in failure_lines(ending(output))]
