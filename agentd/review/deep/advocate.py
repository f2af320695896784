"""A deep review's verifier is a devil's advocate, whose verdict is weighed against what the specialists said."""

from __future__ import annotations

from agentd.hashing import digest
from agentd.protocol import Data, Finding, Outcome, Position, Proof
from agentd.review import prompts
from agentd.review.agents.runner import ReviewAgents
from agentd.review.agents.verifiers import Verifier, Verifiers
from agentd.review.deep.positions import ADVOCATE, joined, overlap, weighed
from agentd.review.deep.report_tools import DeepReportVerdict, DeepVerdictInput, checked, position
from agentd.review.deep.team import ReviewTeam
from agentd.review.draft import ReviewDraft
from agentd.review.pack.packer import Pack, Packer
from agentd.review.team_notes import bearing_on
from agentd.store.records import Tracked


class Challenge(Data):
    """The advocate's result for one finding. It is stored for a second try at the change."""

    position: Position
    same_as: str | None
    proof: Proof | None = None
    unproven: str | None = None


class Advocate(Verifiers):
    form = DeepReportVerdict

    def __init__(self, draft: ReviewDraft, team: ReviewTeam) -> None:
        super().__init__(draft)
        self._team = team
        self._same_as: dict[str, str | None] = {}

    def awaits_verdict(self, finding: Finding) -> bool:
        return all(position.by != ADVOCATE for position in finding.positions)

    async def judge(self, verifier: Verifier, pack: Pack, prompt: list[str]) -> Tracked | Outcome:
        draft, finding = self._draft, verifier.tracked.finding
        key = digest(draft.spec.key, finding.path, finding.line, finding.title)
        challenge = None if draft.spec.no_cache else draft.store.result(Challenge, key)
        if challenge is None:
            others = (tracked.finding for tracked in draft.undecided if tracked.finding.id != finding.id)
            dispute = prompts.dispute(finding, [other for other in others if overlap(other, finding)])
            async with self._team.working(ADVOCATE):
                outcome = await verifier.ask(pack, [*prompt, dispute], "advocate", name=ADVOCATE)
            if outcome.kind != "complete":
                return outcome
            challenge = self._challenge_by(verifier)
            draft.store.save_results({key: challenge})
        self._same_as[finding.id] = challenge.same_as
        # One that a review at another depth left open has no specialist behind it.
        claims = finding.positions or [position("reviewer", finding.severity, finding.explanation, None)]
        known = draft.store.known(finding.id)
        proof = challenge.proof or (known and known.finding.proof)
        positions = [*claims, challenge.position]
        return weighed(verifier.tracked.with_finding(positions=positions, proof=proof, unproven=challenge.unproven))

    async def verify_all(self, agents: ReviewAgents, packer: Packer) -> None:
        before = len(self._draft.failures)
        await super().verify_all(agents, packer)
        self._merge_duplicates()
        failures = self._draft.failures[before:]
        await self._team.finish([ADVOCATE], {ADVOCATE: failures[-1].text} if failures else {})

    def _merge_duplicates(self) -> None:
        """Make one finding of each pair that the advocate has called the same defect."""
        draft = self._draft
        for name, same_as in self._same_as.items():
            pair = [tracked for tracked in draft.undecided if tracked.finding.id in (name, same_as)]
            if len(pair) == 2 and not any(self.awaits_verdict(tracked.finding) for tracked in pair):
                # An id that the user has seen is the one to keep.
                kept, duplicate = sorted(pair, key=lambda tracked: draft.store.known(tracked.finding.id) is None)
                if overlap(kept.finding, duplicate.finding):
                    kept = kept.with_finding(proof=kept.finding.proof or duplicate.finding.proof)
                    draft.revise(weighed(joined(kept, duplicate)), absorbed=[duplicate.finding.id])

    def _challenge_by(self, verifier: Verifier) -> Challenge:
        given, finding = verifier.report.given, verifier.tracked.finding
        assert isinstance(given, DeepVerdictInput)
        severity = (given.severity or finding.severity) if given.verdict == "confirmed" else None
        held = checked(position(ADVOCATE, severity, given.reason, given.evidence), finding, self._draft.tracker)
        if severity is None and given.settled_by in self._decisions(verifier.tracked):
            held = held.model_copy(update={"support": "decision"})
        elif verifier.proof and verifier.proof.passes:  # It has seen the consequence, which the others only read of.
            held = held.model_copy(update={"support": "proof"})
        return Challenge(position=held, same_as=given.same_as, proof=verifier.proof, unproven=verifier.report.unproven)

    def _decisions(self, tracked: Tracked) -> set[str]:
        """Return the ids of the dismissals and decisions that the advocate was shown."""
        draft = self._draft
        notes = (
            note.id for note in bearing_on(draft.spec.memory, draft.paths_about(tracked)) if note.kind == "decision"
        )
        return {*notes, *(dismissed.id for dismissed in draft.dismissed_near(tracked.finding))}
