"""Proof of a finding. An agent writes the reproduction; only exit codes that the daemon saw count."""

from __future__ import annotations

import asyncio
from contextlib import closing
from functools import partial
from typing import Literal

from pydantic import Field

from agentd.agent.prompting import prompt_file, reported
from agentd.agent.shell import CommandResult
from agentd.agent.tool import Done, Tool, ToolError, ToolInput
from agentd.definitions.rules import read_rules
from agentd.errors import UsageError
from agentd.findings.evidence import cleared, reopened
from agentd.findings.versions import Version
from agentd.git import redacted
from agentd.git.diff import changed_entries
from agentd.jobs.context import JobContext
from agentd.policy.chain import PermissionChain
from agentd.policy.consent import NoConsent
from agentd.proposals.checks import could_not_start, ending
from agentd.proposals.consent import require_consent
from agentd.proposals.merge import Conflict, merge_trees
from agentd.proposals.proposals import keep_commit
from agentd.proposals.workspace import Workspace, run_uncancellable, workspace
from agentd.protocol import Outcome, Progress, Proof
from agentd.review import prompts
from agentd.runner.build import permission_chain, run_to_report
from agentd.runner.hook_runners import writer_hooks
from agentd.runner.prompts import system
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.tools import writing_tools
from agentd.tools.ask import AskUserQuestion
from agentd.tools.workspace import Seen

MAX_ATTEMPTS = 3

_WHERE = {"base": "on the base", "fix": "with the fix"}
_REQUEST = "Write a small test that reproduces a defect that a code review found, and run it."


class Reproductions:
    """Every run is in a clean worktree, so nothing counts that is not among the reproduction's files."""

    def __init__(self, context: JobContext) -> None:
        self._context = context

    async def added_to(self, tree: str, proof: Proof) -> str:
        repository = self._context.repository
        [change] = repository.parents(proof.commit)
        return await asyncio.to_thread(merge_trees, repository, change, tree, proof.commit)

    async def run(self, proof: Proof, on: str, where: str, *, ask: bool = False) -> CommandResult:
        """`ask` is for a command that was permitted in another job, under whatever rules held then."""
        context = self._context
        context.job.emit(Progress(message=f"running the reproduction {where}"))
        # The same history everywhere, so that it cannot tell by git where it is.
        commit = context.repository.commit_tree(await self.added_to(on, proof), [], "Reproduction")
        async with workspace(context, commit) as place:
            command = proof.command
            if ask:
                permissions = _permissions(context, "proof", place)
                command = await permissions.permit(command, _REQUEST)
            try:
                await require_consent(context, command, place.worktree, context.checkout.resolve("HEAD"))
            except NoConsent as error:
                raise ToolError(error.in_full) from error
            return await place.shell.run(command, context.settings.check_seconds)

    async def try_fix(self, tracked: Tracked, fixed: str) -> tuple[bool | None, str]:
        """Whether it passes with a fix (None if it could not be run), and the same in words."""
        proof = tracked.finding.proof
        assert proof is not None
        try:
            ran = await self.run(proof, fixed, "with the fix", ask=True)
        except (Conflict, ToolError) as error:
            return None, f"was not run: {str(error).partition('. ')[0]}"
        if ran.exit_code == 0:
            self.record(tracked, proof.model_copy(update={"passes": proof.passes or "fix"}))
            self._record_verdict(tracked, fixed, is_fixed=True)
            return True, "fails on the change and passes with this fix"
        if proof.passes:  # One that has never passed may simply be wrong.
            self._record_verdict(tracked, fixed, is_fixed=False)
        return (False if proof.passes else None), "still fails with this fix"

    def _record_verdict(self, tracked: Tracked, commit: str, *, is_fixed: bool) -> None:
        """A reproduction overrules what a second review said of the same fix."""
        store, version = self._context.store, Version(self._context.repository, commit)
        known = store.known(tracked.finding.id) or tracked
        if is_fixed:
            store.save_findings(cleared(found, version) for found in version.holding([known]))
        else:
            store.save_findings([reopened(known, version)])

    def record(self, tracked: Tracked, proof: Proof) -> None:
        store = self._context.store
        now = store.known(tracked.finding.id) or tracked
        now = now.with_finding(proof=proof, evidence="proven" if proof.passes else now.finding.evidence)
        if proof.passes and now.finding.state == "refuted":  # A proof outweighs an argument.
            now = now.with_finding(state="open", reason=None).model_copy(update={"overruled": True})
        store.save_findings([now])


class ReproductionInput(ToolInput):
    command: str | None = Field(default=None, min_length=1, description="Run at the repository's root.")
    explanation: str = Field(default="", description="What it shows, or why there is none.")


class ReportReproduction(Tool[ReproductionInput]):
    name = "ReportReproduction"
    input_model = ReproductionInput

    def __init__(self, context: JobContext, tracked: Tracked, place: Workspace, permissions: PermissionChain) -> None:
        self._context = context
        self._tracked = tracked
        self._place = place
        self._permissions = permissions
        self._reproductions = Reproductions(context)
        self._attempts = 0
        self.verdict = ""

    def describe(self) -> str:
        return "Hand in your reproduction: the command, with the files that you added. This ends your work."

    async def run(self, arguments: ReproductionInput) -> Done:
        if arguments.command is None:
            self.verdict = f"The agent wrote no reproduction: {mask(arguments.explanation)}"
            return Done("Recorded.")
        self._attempts += 1
        try:
            self.verdict = await self._try(await self._permissions.permit(arguments.command, _REQUEST))
        except ToolError as error:
            if self._attempts < MAX_ATTEMPTS:
                raise
            self.verdict = str(error).partition("\n")[0]
        return Done(self.verdict)

    async def _try(self, command: str) -> str:
        repository, change = self._context.repository, self._place.worktree.commit
        tree = await run_uncancellable(self._place.capture)
        files = await asyncio.to_thread(changed_entries, repository, change, tree)
        if edited := [file.path for file in files if file.old]:
            raise ToolError(f"A reproduction may only add files, and this one changes {', '.join(edited)}.")
        if mask(command) != command:
            raise ToolError("The command holds a secret, and so cannot be kept.")
        commit = repository.commit_tree(tree, [change], "Reproduction")
        proof = Proof(command=command, output="", files=[file.path for file in files], commit=commit, passes=None)
        ran = await self._reproductions.run(proof, change, "on the change")
        if ran.limit:
            raise ToolError(f"The reproduction was stopped at {ran.limit}.\n{ending(ran.output)}")
        if not ran.exit_code or could_not_start(ran):
            what = "passes" if ran.exit_code == 0 else "timed out" if ran.exit_code is None else "could not start"
            raise ToolError(f"The reproduction {what} on the change, where it must fail.\n{ending(ran.output)}")

        passes, elsewhere = await self._find_a_pass(proof)
        if passes or not (self._tracked.finding.proof and self._tracked.finding.proof.passes):
            proof = proof.model_copy(update={"output": ending(ran.output), "passes": passes})
            await asyncio.to_thread(keep_commit, repository, commit)
            self._reproductions.record(self._tracked, proof)
        if passes:
            return f"The reproduction fails on the change and passes {_WHERE[passes]}."
        verdict = "The reproduction fails everywhere that it was run, which proves nothing until it passes with a fix."
        if self._attempts == 1:
            advice = "If the defect is in new code, that is expected: hand it in again. Otherwise correct it."
            raise ToolError(f"{verdict}\n{advice} Elsewhere it printed:\n{ending(elsewhere)}")
        return verdict

    async def _find_a_pass(self, proof: Proof) -> tuple[Literal["base", "fix"] | None, str]:
        name, output = self._tracked.finding.id, ""
        fixes = [
            p.head for p in self._context.proposals.all() if name in p.fixes and (p.waiting or p.state == "applied")
        ]
        places: dict[Literal["base", "fix"], str] = {"base": self._tracked.base}
        if fixes:
            places["fix"] = fixes[0]
        for kind, tree in places.items():
            if self._context.repository.info(tree):
                try:
                    ran = await self._reproductions.run(proof, tree, _WHERE[kind])
                except Conflict:
                    continue
                if ran.exit_code == 0:
                    return kind, ""
                output = ran.output
        return None, output


async def prove(context: JobContext, tracked: Tracked) -> Outcome:
    """When it is complete, its text says what was seen. The finding in the store has the proof."""
    repository = context.repository
    if repository.info(tracked.tree) is None:
        raise UsageError(f"git has removed the work in which {tracked.finding.id} was found", "Review it again.")
    denied = context.rules.denied_files("Read")
    tree = await asyncio.to_thread(redacted.without, repository, context.checkout, tracked.tree, denied)
    async with workspace(context, repository.commit_tree(tree, [], "The change")) as place:
        permissions = _permissions(context, "agent", place)
        report = ReportReproduction(context, tracked, place, permissions)
        rules = read_rules(repository, place.worktree.commit, hides=permissions.hides).always
        model = await context.model(context.settings.model)
        with closing(context.codebase(place.worktree.commit)) as codebase:
            tools = writing_tools(place.lazy_worktree, codebase, place.shell, permissions.hides, Seen())
            try:
                outcome = await run_to_report(
                    context,
                    permissions,
                    system=system(prompt_file(prompts.__name__, "prover"), rules),
                    prompt=["\n\n".join([reported(tracked.finding), *await permissions.begin(_REQUEST, ())])],
                    tools=[*tools, AskUserQuestion("agent", context.ask)],
                    report=report,
                    model=model,
                )
            finally:
                await permissions.end()
    return outcome.model_copy(update={"text": report.verdict}) if outcome.kind == "complete" else outcome


def _permissions(context: JobContext, agent: str, place: Workspace) -> PermissionChain:
    hooks = partial(writer_hooks, context, context.checkout.resolve("HEAD"))
    return permission_chain(context, agent, place.lazy_worktree, writes=True, hooks=hooks)
