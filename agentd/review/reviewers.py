"""The first stage of the model's opinion: reuse what was read before, and have reviewers read the rest."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from agentd.agent.job import together
from agentd.git.repository import Repository
from agentd.protocol import Coverage, Outcome, Progress, Specialist
from agentd.review import fix_readings, prompts, readings, remembered
from agentd.review.agents import ReviewAgents
from agentd.review.earlier import Earlier, EarlierFindings
from agentd.review.files import ChangedFile
from agentd.review.findings import Tracker
from agentd.review.pack import Packer, diff_bytes
from agentd.review.readings import Reading
from agentd.review.reports import ReportFindings
from agentd.review.shards import Shard, halved, shard
from agentd.review.spec import ReviewSpec
from agentd.store.records import Tracked
from agentd.store.store import Store
from agentd.terminal import counted

_EARLIER_SHOWN = 30


class ShardResult(NamedTuple):
    """What came of reading one shard."""

    outcome: Outcome
    found: dict[str, Tracked]
    fixed: set[str]


class Reviewers:
    """Valid at every moment, so that a client which stops waiting can be told what is known so far."""

    def __init__(
        self, spec: ReviewSpec, files: Sequence[ChangedFile], tracker: Tracker, store: Store, repository: Repository
    ) -> None:
        self._spec = spec
        self._files = {file.path: file for file in files if file.readable}
        self._tracker = tracker
        self._store = store
        self._repository = repository
        self._keys: dict[str, str] = {}
        self._readings: dict[str, Reading] = {}
        self._parts_read: Counter[str] = Counter()
        self._parts_due: Counter[str] = Counter()
        self._partial: defaultdict[str, list[Reading]] = defaultdict(list)
        self._earlier_findings = EarlierFindings(spec, repository, store)
        self._earlier: list[Earlier] = []
        self.findings: dict[str, Tracked] = {}
        self.failures: list[Outcome] = []
        self.notes: list[str] = []
        self.team: str | None = None

    async def recall(self) -> None:
        self._keys = await asyncio.to_thread(self._reading_keys)
        self._readings = self._reusable(self._keys)
        if joined := self._read_with_fixes():
            self._store.save_results(joined)
            self._readings = self._reusable(self._keys)
        moved = filter(None, map(self._tracker.moved, readings.standing(self._readings.values()).values()))
        standing = (tracked for tracked in moved if not self._earlier_findings.was_cleared_since(tracked))
        self.findings = {tracked.finding.id: tracked for tracked in standing}
        if self.unread and not self._spec.fixing:
            earlier = self._earlier_findings.standing()
            self._earlier = [old for old in earlier if old.finding.source == "model" and old.standing != "refuted"]

    @property
    def unread(self) -> list[ChangedFile]:
        return [file for path, file in self._files.items() if path not in self._readings]

    @property
    def specialists(self) -> list[Specialist]:
        return []

    def so_far(self) -> list[Tracked]:
        return list(self.findings.values())

    def coverage(self, path: str) -> Coverage:
        return Coverage(
            path=path, read="full" if path in self._readings else "partial" if self._parts_read[path] else "none"
        )

    def prompt(self, pack: str, part_of: Shard) -> list[str]:
        parts = [pack, *self._remembered(remembered.paths_of(part.file for part in part_of))]
        if self._spec.fixing:
            return [*parts, prompts.fixing(self._spec.fixing)]
        shown = [each for each in self._in_view(part_of) if each.standing == "dismissed" or not self._spec.no_cache]
        return [*parts, prompts.earlier([(each.standing, each.finding) for each in shown])] if shown else parts

    def requests(self, pack: str, part_of: Shard) -> list[tuple[str, list[str]]]:
        """The role and the first message of each agent that would read a shard."""
        return [("reviewer", self.prompt(pack, part_of))]

    def _reading_keys(self) -> dict[str, str]:
        return {path: readings.reading_key(self._spec, file) for path, file in self._files.items()}

    def _read_with_fixes(self) -> dict[str, Reading]:
        """Return readings, by key, for the unread files that were read before a fix and in its second review."""
        spec, files = self._spec, [] if self._spec.no_cache else self.unread
        found = ((file, fix_readings.reading_of(spec, file, self._store, self._repository)) for file in files)
        return {readings.reading_key(spec, file): reading for file, reading in found if reading}

    def _reusable(self, keys: Mapping[str, str]) -> dict[str, Reading]:
        stored = readings.reusable(self._spec, keys, self._files, self._store, self._repository)
        # A finding that cannot be found again in lines that did not change is not dropped: the file is read again.
        return {
            path: reading
            for path, reading in stored.items()
            if all(self._tracker.moved(each) for each in reading.findings if each.finding.path == path)
        }

    def _save(self, paths: Iterable[str]) -> None:
        self._store.save_results({self._keys[path]: self._readings[path] for path in paths})

    async def _shards(self, limit: int) -> list[Shard]:
        return await asyncio.to_thread(shard, self.unread, limit)

    async def _read_all(self, agents: ReviewAgents, packer: Packer) -> None:
        shards = await self._shards(diff_bytes(packer.window))
        self._parts_due = _parts_by_file(shards)
        if shards:
            agents.job.emit(Progress(message=f"reviewing {counted(len(self.unread), 'file')}"))
        await together(self._read(each, agents, packer) for each in shards)

    def _remembered(self, paths: set[str]) -> list[str]:
        return remembered.prompt(self._spec.memory, paths, self._tracker.content)

    def _in_view(self, part_of: Shard) -> list[Earlier]:
        """A change to one file can fix a finding in another, so those in files not being read are shown to all."""
        here, unread = {part.file.path for part in part_of}, {file.path for file in self.unread}
        elsewhere = unread - here
        shown = (each for each in self._earlier if each.finding.path not in elsewhere)
        return sorted(shown, key=lambda each: (not each.edited_paths, each.standing != "open"))[:_EARLIER_SHOWN]

    async def _consult(self, part_of: Shard, pack: str, agents: ReviewAgents) -> ShardResult:
        report, paths = ReportFindings(self._tracker), remembered.paths_of(part.file for part in part_of)
        outcome = await agents.ask("reviewer", report, self.prompt(pack, part_of), paths)
        return ShardResult(self._unless_refused(outcome, report, "reviewer"), report.found, report.fixed)

    def _unless_refused(self, outcome: Outcome, report: ReportFindings, who: str) -> Outcome:
        """Return an agent's outcome, which is a failure if one of its claims was refused and never corrected."""
        self.notes += [
            f"The {who} reported this, which could not be used ({refusal.problem}): {refusal.claim}"
            for refusal in report.refused
        ]
        if outcome.kind == "complete" and report.refused:
            text = f"the {who} made {counted(len(report.refused), 'claim')} that could not be used"
            return Outcome(kind="unusable", text=text, hint="Read the claim below, or try again.")
        return outcome

    async def _read(self, part_of: Shard, agents: ReviewAgents, packer: Packer) -> None:
        async with agents.slots:
            pack = "" if agents.halt else await asyncio.to_thread(packer.pack, part_of)
            in_view = self._in_view(part_of)
            outcome, found, said_fixed = await self._consult(part_of, pack, agents)
        if outcome.kind == "overflow":
            halves, smaller = halved(part_of), packer.after_overflow(pack)
            if len(halves) > 1 or smaller is not packer:
                self.findings |= found
                self._parts_due += _parts_by_file(halves) - _parts_by_file([part_of])
                await together(self._read(each, agents, smaller) for each in halves)
                return
        if outcome.kind != "complete":
            self.findings |= found
            self.failures.append(outcome)
            return

        read = {part.file.path for part in part_of}
        for earlier in in_view:
            before = earlier.finding
            if (again := found.get(before.id)) is None:
                if before.id in said_fixed or self._is_cleared_by_silence(earlier, part_of):
                    self._earlier_findings.clear(before.id, read)
                    self.findings.pop(before.id, None)
                elif earlier.standing == "open" and not before.changed and before.id not in self.findings:
                    # It blocks in any case, but this review's verifier or advocate may still have to judge it.
                    found |= {before.id: moved} if (moved := self._tracker.moved(earlier.found.tracked)) else {}
            elif not before.changed and before.title == again.finding.title:
                found[before.id] = again.with_finding(evidence=before.evidence)
        self.findings |= found
        self._record(part_of, found.values())
        agents.job.emit(Progress(message=f"reviewed {len(self._readings)} of {counted(len(self._files), 'file')}"))

    def _is_cleared_by_silence(self, earlier: Earlier, part_of: Shard) -> bool:
        """Silence clears a finding only if the reviewer read an edit of its very code, or is a second opinion."""
        if self._spec.no_cache and earlier.standing == "open":
            return (
                earlier.finding.path in {part.file.path for part in part_of} or earlier.finding.path not in self._files
            )
        whole = {part.file.path for part in part_of if part.of == 1}
        shown = {part.file.path for part in part_of if any(row.line == earlier.finding.line for row in part.rows)}
        return earlier.standing != "dismissed" and not earlier.edited_paths.isdisjoint(whole | shown)

    def _record(self, part_of: Shard, found: Collection[Tracked]) -> None:
        own = readings.of_shard(part_of, found, self._spec.description)
        finished = []
        for path in (part.file.path for part in part_of):
            reading = own[path]
            self._parts_read[path] += 1
            self._partial[path].append(reading)
            if self._parts_read[path] == self._parts_due[path]:
                parts = self._partial.pop(path)
                self._readings[path] = reading.model_copy(update={"findings": list(readings.standing(parts).values())})
                finished.append(path)
        self._save(finished)


def _parts_by_file(shards: Iterable[Shard]) -> Counter[str]:
    return Counter(part.file.path for each in shards for part in each)
