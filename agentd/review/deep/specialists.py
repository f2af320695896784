"""The first stage of a deep review: every chosen specialist reads each shard, and their reports become one."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from agentd.agent.together import together
from agentd.hashing import digest
from agentd.protocol import Coverage, Outcome, Specialist
from agentd.review import prompts, readings
from agentd.review.agents.reviewers import Reviewers, ShardResult
from agentd.review.agents.runner import HALTING, ReviewAgents
from agentd.review.deep.positions import merged
from agentd.review.deep.report_tools import DeepReportFindings, checked
from agentd.review.deep.roster import choose
from agentd.review.deep.team import ReviewTeam
from agentd.review.draft import ReviewDraft
from agentd.review.files import ChangedFile
from agentd.review.pack.packer import Pack, Packer
from agentd.review.pack.shards import Part, Shard, into_shards
from agentd.review.readings import Reading
from agentd.review.tracker import Tracker
from agentd.store.records import Tracked

SHARDS_AT_ONCE = 2


class Specialists(Reviewers):
    """A specialist's reading of a file is stored when it ends, and the team's when all of them have ended."""

    form = DeepReportFindings

    def __init__(self, draft: ReviewDraft, team: ReviewTeam) -> None:
        super().__init__(draft)
        self._team = team
        self._roster: list[Specialist] = []
        self._plain_keys: dict[str, str] = {}
        self._read_by: defaultdict[str, set[str]] = defaultdict(set)
        self._failure_of: dict[str, Outcome] = {}
        self._unmerged: dict[int, list[Tracked]] = {}
        self._shard_slots = asyncio.Semaphore(SHARDS_AT_ONCE)

    @property
    def specialists(self) -> list[Specialist]:
        def as_of_now(specialist: Specialist) -> Specialist:
            if failure := self.failed.get(specialist.name):
                return specialist.model_copy(update={"state": "failed", "failure": failure})
            has_read_all = all(specialist.name in self._read_by[file.path] for file in self.draft.unread)
            is_finished = has_read_all and specialist.name in self.chosen
            return specialist.model_copy(update={"state": "finished"}) if is_finished else specialist

        return list(map(as_of_now, self._roster))

    def early_findings(self) -> dict[str, Tracked]:
        tracker = self.draft.tracker.fork()
        return dict(entry for reports in self._unmerged.values() for entry in self._merged(reports, tracker).items())

    def coverage(self, path: str) -> Coverage:
        if path in self.draft.readings or not self._read_by[path]:
            return super().coverage(path)
        missing = ", ".join(name for name in self.chosen if name not in self._read_by[path] or name in self.failed)
        return Coverage(path=path, read="partial", why=f"missed by {missing}" if missing else None)

    def roles(self) -> list[list[str]]:
        return [_role(name) for name in self.chosen]

    @property
    def chosen(self) -> list[str]:
        return [specialist.name for specialist in self._roster if specialist.state != "not-chosen"]

    @property
    def failed(self) -> dict[str, str]:
        """Why each failed specialist failed, by name. An overflow does not count if smaller shards avoided it."""
        stuck = any(outcome.kind == "overflow" for outcome in self.draft.failures)
        return {name: outcome.text for name, outcome in self._failure_of.items() if stuck or outcome.kind != "overflow"}

    def reading_keys(self) -> list[dict[str, str]]:
        """A deep reading also passes for a standard one, so that a push after it costs nothing."""
        self._roster = choose(list(self.draft.files.values()))
        [self._plain_keys] = super().reading_keys()
        return [{path: digest(key, self.chosen) for path, key in self._plain_keys.items()}, self._plain_keys]

    async def shards(self, limit: int) -> list[Shard]:
        """Files that the same specialists have yet to read go together, so that nobody reads one twice."""
        whole = [Part(file, ()) for file in self.draft.unread]
        stored = [self._stored(name, whole) for name in self.chosen]
        groups: defaultdict[tuple[bool, ...], list[ChangedFile]] = defaultdict(list)
        for file in self.draft.unread:
            groups[tuple(file.path in by_path for by_path in stored)].append(file)
        return [shard for files in groups.values() for shard in await asyncio.to_thread(into_shards, files, limit)]

    async def consult(self, shard: Shard, pack: Pack, prompt: Sequence[str], agents: ReviewAgents) -> ShardResult:
        stored = {name: self._stored(name, shard) for name in self.chosen}
        due = [name for name in self.chosen if len(stored[name]) < len(shard)]
        cached = asyncio.Event()
        reports = self._unmerged[id(shard)] = []
        fixed: set[str] = set()

        async def read_as(name: str) -> Outcome:
            if name not in due:
                found = self.draft.findings_in(stored[name].values())
                result = ShardResult(Outcome(kind="complete"), found, set())
            else:
                if name != due[0]:  # The shared prefix is in the cache once the first response has begun.
                    await cached.wait()
                result = await self._ask(name, shard, pack, prompt, agents, cached)
                cached.set()
            reports.extend(result.found.values())
            fixed.update(result.fixed)
            if result.outcome.kind == "complete":
                for part in shard:
                    self._read_by[part.file.path].add(name)
            elif name not in self.failed:
                self._failure_of[name] = result.outcome
            return result.outcome

        async with self._shard_slots:
            outcomes = dict(zip(self.chosen, await together(map(read_as, self.chosen)), strict=True))
        del self._unmerged[id(shard)]
        return ShardResult(_combined(outcomes), self._merged(reports, self.draft.tracker), fixed)

    async def read_all(self, agents: ReviewAgents, packer: Packer) -> None:
        await super().read_all(agents, packer)
        await self._team.finish(self.chosen, self.failed)

    async def _ask(
        self, name: str, shard: Shard, pack: Pack, prompt: Sequence[str], agents: ReviewAgents, cached: asyncio.Event
    ) -> ShardResult:
        report = self.form(self.draft.tracker.fork())  # Findings get their lasting ids once they are merged.
        async with self._team.working(name):
            outcome = await agents.ask(name, report, [*prompt, *_role(name)], pack.paths, on_response=cached.set)
            outcome = self.unless_refused(outcome, report, f"{name} specialist")
            found = {}
            for key, tracked in report.found.items():
                held = checked(tracked.finding.positions[0], tracked.finding, self.draft.tracker)
                found[key] = tracked.with_finding(positions=[held.model_copy(update={"by": name})])
            if outcome.kind == "complete":
                own = readings.of_shard(self.draft.spec, shard, pack, found.values())
                self.draft.store.save_results({self._key_of(name, part): own[part.file.path] for part in shard})
        return ShardResult(outcome, found, report.fixed)

    def _merged(self, reports: Iterable[Tracked], tracker: Tracker) -> dict[str, Tracked]:
        in_turn = sorted(reports, key=lambda tracked: self.chosen.index(tracked.finding.positions[0].by))
        found = map(tracker.identified, merged(in_turn, {earlier.finding.title for earlier in self.draft.earlier}))
        return {tracked.finding.id: tracked for tracked in found}

    def _stored(self, name: str, parts: Shard) -> dict[str, Reading]:
        return self.draft.reusable({part.file.path: self._key_of(name, part) for part in parts})

    def _key_of(self, name: str, part: Part) -> str:
        return digest(self._plain_keys[part.file.path], name, part.of > 1 and [row.text for row in part.rows])


def _role(speciality: str) -> list[str]:
    return [prompts.role("reviewer", "verifier_follows", "specialist"), prompts.speciality(speciality)]


def _combined(outcomes: dict[str, Outcome]) -> Outcome:
    """Combine the specialists' outcomes. The failure that calls for a later try or for smaller shards wins."""
    failed = {name: outcome for name, outcome in outcomes.items() if outcome.kind != "complete"}
    if not failed:
        return Outcome(kind="complete")
    worst = max(failed.values(), key=lambda outcome: (outcome.kind in HALTING, outcome.kind == "overflow"))
    who = f"the {', '.join(failed)} specialist{'s' * (len(failed) > 1)}"
    return worst.model_copy(update={"text": f"{who} did not finish: {worst.text}"})
