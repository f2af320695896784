"""The verifying step of a review: a fresh agent tries to refute each finding, and to reproduce it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING

from agentd.agent.together import together
from agentd.protocol import Finding, Outcome, Progress, Proof
from agentd.review import prompts
from agentd.review.agents.report_tools import ReportVerdict
from agentd.review.draft import ReviewDraft
from agentd.review.files import ChangedFile, paths_of
from agentd.review.pack.packer import Pack, Packer, diff_bytes
from agentd.review.pack.shards import into_shards
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.terminal import counted, one_line

if TYPE_CHECKING:  # A review that needs no model does not wait for this to load.
    from agentd.review.agents.runner import ReviewAgents


class Verifier:
    """One agent that judges one finding."""

    def __init__(self, agents: ReviewAgents, tracked: Tracked, form: type[ReportVerdict] = ReportVerdict) -> None:
        self.tracked, self.scratch = tracked, agents.scratch()
        reproductions = agents.reproductions
        self.report = form(partial(reproductions.establish, tracked, scratch=self.scratch) if reproductions else None)
        self._agents = agents

    async def ask(self, pack: Pack, prompt: Sequence[str], *additions: str, name: str = "verifier") -> Outcome:
        """Run the agent. `additions` name the prompt files that add to its role."""
        runs_code = self._agents.reproductions is not None
        role = prompts.role("verifier", "running" if runs_code else "reading", *additions)
        async with aclosing(self.scratch):
            scratch = self.scratch if runs_code else None
            return await self._agents.ask(name, self.report, [pack.text, *prompt, role], pack.paths, scratch=scratch)

    @property
    def proof(self) -> Proof | None:
        given, proof = self.report.given, self.report.proof
        if proof is None or given is None:
            return None
        return proof.model_copy(update={"severity": given.severity or self.tracked.finding.severity})

    @property
    def judged(self) -> Tracked:
        """The finding as the latest verdict leaves it."""
        tracked, given = self.tracked, self.report.given
        if given is None:
            return tracked
        if given.verdict == "refuted":
            return tracked.with_finding(reason=mask(given.reason)).model_copy(update={"refuted": True})
        if given.severity and given.severity != tracked.finding.severity:
            why = f"The verifier changed the severity from {tracked.finding.severity}: {mask(given.reason)}"
            tracked = tracked.with_finding(severity=given.severity, raised=False, regraded=why)
        return tracked.with_finding(evidence="verified", proof=self.proof, unproven=self.report.unproven)


class Verifiers:
    """The step in which each finding gets a verdict, which goes into the draft. A deep review weighs it first."""

    form: type[ReportVerdict] = ReportVerdict

    def __init__(self, draft: ReviewDraft) -> None:
        self._draft = draft
        self._at_work: set[Verifier] = set()
        self.has_begun = False
        self.cannot_run: str | None = None
        """Why a verifier could not run the project's code."""

    @property
    def unverified(self) -> list[Tracked]:
        """The findings that await a verdict. A quick review asks for one only where a quote was not found."""
        spec = self._draft.spec
        # A verifier would refute a finding that survives its fix, as one that this change did not introduce.
        survivors = {finding.title for finding in spec.fixing}
        return [
            tracked
            for tracked in self._draft.undecided
            if tracked.finding.title not in survivors
            and self.awaits_verdict(tracked.finding)
            and (spec.depth != "quick" or tracked.finding.unmatched_quote is not None)
        ]

    @property
    def are_running_code(self) -> bool:
        return any(verifier.scratch.in_use for verifier in self._at_work)

    def early_findings(self) -> dict[str, Tracked]:
        """Return the findings that verifiers are at work on. One is confirmed already while its reproduction runs."""
        judged = (verifier.judged for verifier in self._at_work)
        return {tracked.finding.id: tracked for tracked in judged if not tracked.refuted}

    def awaits_verdict(self, finding: Finding) -> bool:
        # One that has prevailed over a deep review's advocate has had its verdict.
        return finding.evidence == "reported" and all(position.severity for position in finding.positions)

    async def judge(self, verifier: Verifier, pack: Pack, prompt: list[str]) -> Tracked | Outcome:
        outcome = await verifier.ask(pack, prompt)
        return verifier.judged if outcome.kind == "complete" else outcome

    async def verify_all(self, agents: ReviewAgents, packer: Packer) -> None:
        if unverified := self.unverified:
            self.has_begun = True
            agents.job.emit(Progress(message=f"verifying {counted(len(unverified), 'finding')}"))
        packs = self._draft.packs
        await together(self._verify(tracked, packs.get(tracked.finding.id), agents, packer) for tracked in unverified)

    async def _verify(self, tracked: Tracked, shared: Pack | None, agents: ReviewAgents, packer: Packer) -> None:
        """Unless it has a pack that is `shared` with the reviewer, the verifier gets one of the finding's own file."""
        draft, finding = self._draft, tracked.finding
        verifier = Verifier(agents, tracked, self.form)
        async with agents.slots:
            files = draft.files_behind(tracked) or list(draft.files.values())
            pack = shared or await asyncio.to_thread(pack_around, finding, files, packer)
            notes = draft.notes_on(draft.paths_about(tracked))
            self._at_work.add(verifier)
            try:
                claim = prompts.claim(finding, draft.dismissed_near(finding))
                judged = await self.judge(verifier, pack, [*notes, claim])
            finally:
                self._at_work.remove(verifier)
        given = verifier.report.given
        if not verifier.proof and (why := verifier.scratch.problem or (given and given.cannot_run)):
            self.cannot_run = one_line(mask(why))
        if isinstance(judged, Tracked):
            draft.revise(judged)
        elif judged.kind == "overflow" and ((smaller := packer.after_overflow(pack)) is not packer or shared):
            await self._verify(tracked, None, agents, smaller)
        else:
            draft.failures.append(judged.model_copy(update={"text": f"a finding could not be verified: {judged.text}"}))


def pack_around(finding: Finding, files: Sequence[ChangedFile], packer: Packer) -> Pack:
    """Return the pack for the shard of some changed files that holds a finding's line."""
    if not (shards := into_shards(files, diff_bytes(packer.window))):
        return Pack("# The change\nThere is no diff to show. Judge the code as it is.", {finding.path})
    holding = (shard for shard in shards if any(row.line >= finding.line for part in shard for row in part.rows))
    return Pack(packer.pack(next(holding, shards[-1])).text, {finding.path, *paths_of(files)})
