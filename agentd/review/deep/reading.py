"""The first stage of a deep review: every chosen specialist reads each shard, and their reports become one."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from agentd.agent.job import together
from agentd.git.repository import Repository
from agentd.hashing import digest
from agentd.protocol import Coverage, Outcome, Specialist
from agentd.review import prompts, readings
from agentd.review.agents import FINAL, ReviewAgents
from agentd.review.deep.duplicates import merged
from agentd.review.deep.reports import DeepReportFindings, checked
from agentd.review.deep.specialists import choose
from agentd.review.deep.team import ReviewTeam
from agentd.review.files import ChangedFile
from agentd.review.findings import Tracker
from agentd.review.model_review import ModelReview
from agentd.review.readings import Reading
from agentd.review.remembered import paths_of
from agentd.review.reviewers import ShardResult
from agentd.review.shards import Part, Shard, shard
from agentd.review.spec import ReviewSpec
from agentd.store.records import Tracked
from agentd.store.store import Store

SHARDS_AT_ONCE = 2


class Specialists(ModelReview):
    """A specialist's reading of a file is stored when it ends, and the team's when all of them have ended."""

    _team: ReviewTeam

    def __init__(
        self, spec: ReviewSpec, files: Sequence[ChangedFile], tracker: Tracker, store: Store, repository: Repository
    ) -> None:
        super().__init__(spec, files, tracker, store, repository)
        self._roster: list[Specialist] = []
        self._plain_keys: dict[str, str] = {}
        self._read_by: defaultdict[str, set[str]] = defaultdict(set)
        self._failure_of: dict[str, Outcome] = {}
        self._unmerged: dict[int, list[Tracked]] = {}
        self._shard_slots = asyncio.Semaphore(SHARDS_AT_ONCE)

    @property
    def specialists(self) -> list[Specialist]:
        def as_of_now(specialist: Specialist) -> Specialist:
            if failure := self._failed.get(specialist.name):
                return specialist.model_copy(update={"state": "failed", "failure": failure})
            finished = all(specialist.name in self._read_by[file.path] for file in self.unread)
            return (
                specialist.model_copy(update={"state": "finished"})
                if finished and specialist.name in self._chosen
                else specialist
            )

        return list(map(as_of_now, self._roster))

    def so_far(self) -> list[Tracked]:
        """Return the findings so far, including those of a shard that some specialist is still reading."""
        tracker = self._tracker.fork()
        early = (entry for reports in self._unmerged.values() for entry in self._merged(reports, tracker).items())
        return list((dict(early) | self.findings).values())

    def coverage(self, path: str) -> Coverage:
        if path in self._readings or not self._read_by[path]:
            return super().coverage(path)
        missing = ", ".join(name for name in self._chosen if name not in self._read_by[path] or name in self._failed)
        return Coverage(path=path, read="partial", why=f"missed by {missing}" if missing else None)

    def requests(self, pack: str, part_of: Shard) -> list[tuple[str, list[str]]]:
        shared = self.prompt(pack, part_of)
        return [("specialist", [*shared, prompts.speciality(name)]) for name in self._chosen]

    @property
    def _chosen(self) -> list[str]:
        return [specialist.name for specialist in self._roster if specialist.state != "not-chosen"]

    @property
    def _failed(self) -> dict[str, str]:
        """Why each failed specialist failed, by name. An overflow does not count if smaller shards avoided it."""
        stuck = any(outcome.kind == "overflow" for outcome in self.failures)
        return {name: outcome.text for name, outcome in self._failure_of.items() if stuck or outcome.kind != "overflow"}

    def _reading_keys(self) -> dict[str, str]:
        self._roster = choose(list(self._files.values()))
        self._plain_keys = super()._reading_keys()
        return {path: digest(key, self._chosen) for path, key in self._plain_keys.items()}

    def _save(self, paths: Iterable[str]) -> None:
        """A deep reading passes for a standard one, so that a push after it costs nothing."""
        pairs = ((keys[path], self._readings[path]) for path in paths for keys in (self._keys, self._plain_keys))
        self._store.save_results(dict(pairs))

    async def _shards(self, limit: int) -> list[Shard]:
        """Files that the same specialists have yet to read go together, so that nobody reads one twice."""
        whole = [Part(file, ()) for file in self.unread]
        stored = [self._stored(name, whole) for name in self._chosen]
        groups: defaultdict[tuple[bool, ...], list[ChangedFile]] = defaultdict(list)
        for file in self.unread:
            groups[tuple(file.path in by_path for by_path in stored)].append(file)
        return [part_of for files in groups.values() for part_of in await asyncio.to_thread(shard, files, limit)]

    async def _consult(self, part_of: Shard, pack: str, agents: ReviewAgents) -> ShardResult:
        stored = {name: self._stored(name, part_of) for name in self._chosen}
        due = [name for name in self._chosen if len(stored[name]) < len(part_of)]
        shared = self.prompt(pack, part_of)
        cached = asyncio.Event()
        reports = self._unmerged[id(part_of)] = []
        fixed: set[str] = set()

        async def read_as(name: str) -> Outcome:
            if name not in due:
                found = filter(None, map(self._tracker.moved, readings.standing(stored[name].values()).values()))
                result = ShardResult(
                    Outcome(kind="complete"), {tracked.finding.id: tracked for tracked in found}, set()
                )
            else:
                if name != due[0]:  # The shared prefix is in the cache once the first response has begun.
                    await cached.wait()
                result = await self._ask(name, shared, part_of, agents, cached)
                cached.set()
            reports.extend(result.found.values())
            fixed.update(result.fixed)
            if result.outcome.kind == "complete":
                for part in part_of:
                    self._read_by[part.file.path].add(name)
            elif name not in self._failed:
                self._failure_of[name] = result.outcome
            return result.outcome

        async with self._shard_slots:
            outcomes = dict(zip(self._chosen, await together(map(read_as, self._chosen)), strict=True))
        del self._unmerged[id(part_of)]
        return ShardResult(_combined(outcomes), self._merged(reports, self._tracker), fixed)

    async def _ask(
        self, name: str, shared: list[str], part_of: Shard, agents: ReviewAgents, cached: asyncio.Event
    ) -> ShardResult:
        report = DeepReportFindings(self._tracker.fork())  # Findings get their lasting ids once they are merged.
        prompt, paths = [*shared, prompts.speciality(name)], paths_of(part.file for part in part_of)
        async with self._team.working(name):
            outcome = await agents.ask("specialist", report, prompt, paths, member=name, on_response=cached.set)
            outcome = self._unless_refused(outcome, report, f"{name} specialist")
            found = {}
            for key, tracked in report.found.items():
                held = checked(tracked.finding.positions[0], tracked.finding, self._tracker)
                found[key] = tracked.with_finding(positions=[held.model_copy(update={"by": name})])
            if outcome.kind == "complete":
                own = readings.of_shard(part_of, found.values(), self._spec.description)
                self._store.save_results({self._key_of(name, part): own[part.file.path] for part in part_of})
        return ShardResult(outcome, found, report.fixed)

    def _merged(self, reports: Iterable[Tracked], tracker: Tracker) -> dict[str, Tracked]:
        in_turn = sorted(reports, key=lambda tracked: self._chosen.index(tracked.finding.positions[0].by))
        found = map(tracker.identified, merged(in_turn, {earlier.finding.title for earlier in self._earlier}))
        return {tracked.finding.id: tracked for tracked in found}

    def _stored(self, name: str, parts: Shard) -> dict[str, Reading]:
        return self._reusable({part.file.path: self._key_of(name, part) for part in parts})

    def _key_of(self, name: str, part: Part) -> str:
        return digest(self._plain_keys[part.file.path], name, part.of > 1 and [row.text for row in part.rows])


def _combined(outcomes: dict[str, Outcome]) -> Outcome:
    """Combine the specialists' outcomes. The failure that calls for a later try or for smaller shards wins."""
    failed = {name: outcome for name, outcome in outcomes.items() if outcome.kind != "complete"}
    if not failed:
        return Outcome(kind="complete")
    worst = max(failed.values(), key=lambda outcome: (outcome.kind in FINAL, outcome.kind == "overflow"))
    who = f"the {', '.join(failed)} specialist{'s' * (len(failed) > 1)}"
    return worst.model_copy(update={"text": f"{who} did not finish: {worst.text}"})
