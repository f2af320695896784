"""A deep review from start to end: the specialists read, the advocate challenges, and grave findings go to proof."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from agentd.errors import UsageError
from agentd.git.repository import Repository
from agentd.hashing import digest
from agentd.protocol import Data, Finding, Notice, Outcome, Position, Progress
from agentd.review import prompts
from agentd.review.agents import FINAL, ReviewAgents
from agentd.review.deep.duplicates import joined, overlap
from agentd.review.deep.positions import ADVOCATE, weighed
from agentd.review.deep.reading import Specialists
from agentd.review.deep.reports import DeepReportVerdict, checked, position
from agentd.review.deep.team import PROVER, ReviewTeam
from agentd.review.files import ChangedFile
from agentd.review.findings import Tracker
from agentd.review.pack import Packer
from agentd.review.proof import prove
from agentd.review.remembered import bearing_on
from agentd.review.spec import ReviewSpec
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.store.store import Store
from agentd.store.team_files.team import TeamFiles

_PROVEN_SEVERITIES = ("critical", "high")


class Challenge(Data):
    """The advocate's and the prover's results for one finding. They are stored for a second try at the change."""

    position: Position
    same_as: str | None
    unproven: str | None = None


class DeepModelReview(Specialists):
    def __init__(
        self,
        spec: ReviewSpec,
        files: Sequence[ChangedFile],
        tracker: Tracker,
        store: Store,
        repository: Repository,
    ) -> None:
        super().__init__(spec, files, tracker, store, repository)
        self._challenges: dict[str, Challenge] = {}

    @property
    def pending(self) -> bool:
        return super().pending or bool(self._to_prove)

    async def form(self, agents: ReviewAgents, packer: Packer) -> None:
        def report(message: str) -> None:
            agents.job.emit(Notice(message=message))

        self.team = f"review-{os.urandom(4).hex()}"
        team = self._team = ReviewTeam(TeamFiles(self._store.folder, self.team, report), agents.spent, report)
        try:
            await team.lay_out(
                agents.job.id, mask(f"Review {self._spec.change.title}"), self._chosen, agents.model.info.id
            )
            await self._read_all(agents, packer)
            await team.finish(self._chosen, self._failed)
            for member, stage in ((ADVOCATE, self._challenge_all), (PROVER, self._prove_all)):
                before = len(self.failures)
                await stage(agents, packer)
                await team.finish([member], {member: self.failures[-1].text} if self.failures[before:] else {})
        finally:
            await team.disband()

    def _awaits_verdict(self, finding: Finding) -> bool:
        return all(position.by != ADVOCATE for position in finding.positions)

    async def _challenge_all(self, agents: ReviewAgents, packer: Packer) -> None:
        await self._verify_all(agents, packer)
        for name, challenge in self._challenges.items():
            pair = [tracked for tracked in self._standing if tracked.finding.id in (name, challenge.same_as)]
            if len(pair) == 2 and not any(self._awaits_verdict(tracked.finding) for tracked in pair):
                # An id that the user has seen is the one to keep.
                kept, duplicate = sorted(pair, key=lambda tracked: self._store.known(tracked.finding.id) is None)
                if overlap(kept.finding, duplicate.finding):
                    self._revise(weighed(joined(kept, duplicate)), absorbed=[duplicate.finding.id])

    async def _judge(
        self, tracked: Tracked, prompt: list[str], about: set[str], agents: ReviewAgents
    ) -> Tracked | Outcome:
        finding = tracked.finding
        challenge = None if self._spec.no_cache else self._store.result(Challenge, self._challenge_key(finding))
        if challenge is None:
            verdict = DeepReportVerdict()
            prompt = [*prompt, prompts.dispute(finding, self._beside(finding))]
            async with self._team.working(ADVOCATE):
                outcome = await agents.ask(ADVOCATE, verdict, prompt, about, member=ADVOCATE)
            if outcome.kind != "complete" or (given := verdict.given) is None:
                return outcome
            severity = (given.severity or finding.severity) if given.verdict == "confirmed" else None
            held = checked(position(ADVOCATE, severity, given.reason, given.evidence), finding, self._tracker)
            if severity is None and given.settled_by in self._decisions(finding, about):
                held = held.model_copy(update={"support": "decision"})
            challenge = Challenge(position=held, same_as=given.same_as)
        self._save_challenge(finding, challenge)
        # One that a review at another depth left open has no specialist behind it.
        claims = finding.positions or [position("reviewer", finding.severity, finding.explanation, None)]
        return self._with_proof(
            tracked.with_finding(positions=[*claims, challenge.position], unproven=challenge.unproven)
        )

    @property
    def _to_prove(self) -> list[Tracked]:
        grave = (tracked for tracked in self._standing if tracked.finding.severity in _PROVEN_SEVERITIES)
        untried = (tracked for tracked in grave if not (tracked.finding.proof or tracked.finding.unproven))
        return [tracked for tracked in untried if not self._awaits_verdict(tracked.finding)]

    async def _prove_all(self, agents: ReviewAgents, _: Packer) -> None:
        """Try to prove the serious findings one at a time, since each attempt runs the project's tests."""
        for tracked in self._to_prove:
            finding, before = tracked.finding, agents.job.budget.usage
            agents.job.emit(Progress(message=f"proving {finding.id}"))
            async with self._team.working(PROVER):
                try:
                    outcome = agents.halt or await prove(replace(agents.context, may_ask=False), tracked)
                except UsageError as error:
                    outcome = Outcome(kind="failed", text=error.message)
                agents.spent[PROVER] += agents.job.budget.usage - before
            tracked = self._with_proof(tracked)
            if outcome.kind in FINAL:
                text = f"{finding.id} could not be put to proof: {outcome.text}"
                self.failures.append(outcome.model_copy(update={"text": text}))
                self._revise(tracked)
                return
            unproven = None if tracked.finding.evidence == "proven" else mask(outcome.text)
            self._revise(tracked.with_finding(unproven=unproven))
            if challenge := self._challenges.get(finding.id):
                self._save_challenge(finding, challenge.model_copy(update={"unproven": unproven}))

    def _with_proof(self, tracked: Tracked) -> Tracked:
        """Return a finding weighed together with its proof, which is taken from the store and never from a model."""
        known = self._store.known(tracked.finding.id)
        return weighed(tracked.with_finding(proof=known and known.finding.proof))

    def _beside(self, finding: Finding) -> list[Finding]:
        others = (tracked.finding for tracked in self._standing if tracked.finding.id != finding.id)
        return [other for other in others if overlap(other, finding)]

    def _decisions(self, finding: Finding, about: set[str]) -> set[str]:
        """Return the ids of the dismissals and decisions that the advocate was shown."""
        notes = (note.id for note in bearing_on(self._spec.memory, about) if note.kind == "decision")
        return {*notes, *(dismissed.id for dismissed in self._dismissed_near(finding))}

    def _save_challenge(self, finding: Finding, challenge: Challenge) -> None:
        self._challenges[finding.id] = challenge
        self._store.save_results({self._challenge_key(finding): challenge})

    def _challenge_key(self, finding: Finding) -> str:
        return digest(self._spec.key, finding.path, finding.line, finding.title)
