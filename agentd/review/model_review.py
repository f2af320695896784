"""The model's part of a review: once the reviewers have read, a verifier tries to refute each finding."""

from __future__ import annotations

import asyncio
from collections.abc import Collection

from agentd.agent.job import together
from agentd.protocol import Finding, Outcome, Progress
from agentd.review import prompts, remembered
from agentd.review.agents import ReviewAgents
from agentd.review.pack import Packer, diff_bytes
from agentd.review.reports import ReportVerdict
from agentd.review.reviewers import Reviewers
from agentd.review.shards import shard
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.terminal import counted

_NEAR_LINES = 10


class ModelReview(Reviewers):
    @property
    def unverified(self) -> list[Tracked]:
        """The findings that await a verdict. A quick review asks for one only where a quote was not found."""
        # A verifier would refute a finding that survives its fix, as one that this change did not introduce.
        survivors = {finding.title for finding in self._spec.fixing}
        return [
            tracked
            for tracked in self._standing
            if tracked.finding.title not in survivors
            and self._awaits_verdict(tracked.finding)
            and (self._spec.depth != "quick" or tracked.finding.unmatched_quote is not None)
        ]

    @property
    def pending(self) -> bool:
        """Whether anything is left for a model to do."""
        return bool(self.unread or self.unverified)

    async def form(self, agents: ReviewAgents, packer: Packer) -> None:
        await self._read_all(agents, packer)
        await self._verify_all(agents, packer)

    @property
    def _standing(self) -> list[Tracked]:
        def is_decided(finding: Finding) -> bool:
            known = self._store.known(finding.id)
            return known is not None and (known.finding.state == "dismissed" or known.overruled)

        return [tracked for tracked in self.findings.values() if not (tracked.refuted or is_decided(tracked.finding))]

    def _awaits_verdict(self, finding: Finding) -> bool:
        # One that has prevailed over a deep review's advocate has had its verdict.
        return finding.evidence == "reported" and all(position.severity for position in finding.positions)

    async def _verify_all(self, agents: ReviewAgents, packer: Packer) -> None:
        if unverified := self.unverified:
            agents.job.emit(Progress(message=f"verifying {counted(len(unverified), 'finding')}"))
        await together(self._verify(tracked, agents, packer) for tracked in unverified)

    async def _verify(self, tracked: Tracked, agents: ReviewAgents, packer: Packer) -> None:
        finding = tracked.finding
        async with agents.slots:
            pack = "" if agents.halt else await asyncio.to_thread(self._pack_for, tracked, packer)
            paths = [finding.path] if finding.path in self._files else tracked.causes
            about = {finding.path, *remembered.paths_of(filter(None, map(self._files.get, paths)))}
            prompt = [pack, *self._remembered(about), prompts.claim(finding, self._dismissed_near(finding))]
            judged = await self._judge(tracked, prompt, about, agents)
        if isinstance(judged, Tracked):
            self._revise(judged)
        elif judged.kind == "overflow" and (smaller := packer.after_overflow(pack)) is not packer:
            await self._verify(tracked, agents, smaller)
        else:
            self.failures.append(judged.model_copy(update={"text": f"a finding could not be verified: {judged.text}"}))

    async def _judge(
        self, tracked: Tracked, prompt: list[str], about: set[str], agents: ReviewAgents
    ) -> Tracked | Outcome:
        verdict = ReportVerdict()
        outcome = await agents.ask("verifier", verdict, prompt, about)
        if outcome.kind != "complete" or verdict.given is None:
            return outcome
        if verdict.given.verdict == "confirmed":
            return tracked.with_finding(evidence="verified")
        return tracked.with_finding(reason=mask(verdict.given.reason)).model_copy(update={"refuted": True})

    def _revise(self, judged: Tracked, absorbed: Collection[str] = ()) -> None:
        """Replace a finding by its judged form, and close its duplicates, whose ids are in `absorbed`."""
        replaced = {judged.finding.id, *absorbed}
        self.findings = {name: tracked for name, tracked in self.findings.items() if name not in absorbed}
        self.findings[judged.finding.id] = judged
        for name in absorbed:
            self._earlier_findings.clear(name)
        for path, reading in self._readings.items():
            others = [tracked for tracked in reading.findings if tracked.finding.id not in replaced]
            if len(others) < len(reading.findings):
                self._readings[path] = reading.model_copy(update={"findings": [*others, judged]})
                self._save([path])

    def _dismissed_near(self, finding: Finding) -> list[Finding]:
        dismissed = (earlier.finding for earlier in self._earlier if earlier.standing == "dismissed")
        return [
            other for other in dismissed if other.path == finding.path and abs(other.line - finding.line) <= _NEAR_LINES
        ]

    def _pack_for(self, tracked: Tracked, packer: Packer) -> str:
        """Return the pack of the finding's own file or, if that did not change, of the files that led to it."""
        finding = tracked.finding
        paths = (
            [finding.path] if finding.path in self._files else [path for path in tracked.causes if path in self._files]
        )
        shards = shard([self._files[path] for path in paths or self._files], diff_bytes(packer.window))
        holding = (
            part_of for part_of in shards if any(row.line >= finding.line for part in part_of for row in part.rows)
        )
        return packer.pack(next(holding, shards[-1]))
