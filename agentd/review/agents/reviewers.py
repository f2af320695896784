"""The reading step of a review: reviewers read the files that have no stored reading, one shard at a time."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from agentd.agent.together import together
from agentd.protocol import Coverage, Outcome, Progress, Specialist
from agentd.review import prompts, readings
from agentd.review.agents.report_tools import ReportFindings
from agentd.review.draft import ReviewDraft
from agentd.review.earlier_findings import EarlierFinding
from agentd.review.pack.packer import Pack, Packer, diff_bytes
from agentd.review.pack.shards import Shard, halved, into_shards
from agentd.review.readings import Reading
from agentd.store.records import Tracked
from agentd.terminal import counted

if TYPE_CHECKING:  # A review that needs no model does not wait for this to load.
    from agentd.review.agents.runner import ReviewAgents

_EARLIER_SHOWN = 30
_FROM_VERDICT = ("evidence", "severity", "raised", "regraded")


class ShardResult(NamedTuple):
    """The result of reading one shard: the findings by id, and the ids of the earlier ones that are fixed."""

    outcome: Outcome
    found: dict[str, Tracked]
    fixed: set[str]


class Reviewers:
    """The step in which every shard is read, here by one reviewer and in a deep review by several specialists.

    The readings and findings go into the draft.
    """

    form: type[ReportFindings] = ReportFindings

    def __init__(self, draft: ReviewDraft) -> None:
        self.draft = draft
        self._parts_due: Counter[str] = Counter()
        self._parts_read: defaultdict[str, list[Reading]] = defaultdict(list)

    @property
    def specialists(self) -> list[Specialist]:
        return []

    def reading_keys(self) -> list[dict[str, str]]:
        """Return the keys under which each file's reading is stored, as `ReviewDraft.recall` takes them."""
        return [{path: readings.reading_key(self.draft.spec, file) for path, file in self.draft.files.items()}]

    def roles(self) -> list[list[str]]:
        """Return the role prompt of each agent that reads a shard, which ends that agent's first message."""
        next_step = "nobody_follows" if self.draft.spec.depth == "quick" else "verifier_follows"
        return [[prompts.role("reviewer", next_step)]]

    def early_findings(self) -> dict[str, Tracked]:
        """Return what has been found in the shards that are still being read."""
        return {}

    def coverage(self, path: str) -> Coverage:
        read = path in self.draft.readings
        return Coverage(path=path, read="full" if read else "partial" if self._parts_read[path] else "none")

    async def shards(self, limit: int) -> list[Shard]:
        return await asyncio.to_thread(into_shards, self.draft.unread, limit)

    async def consult(self, shard: Shard, pack: Pack, prompt: Sequence[str], agents: ReviewAgents) -> ShardResult:
        report, [role] = self.form(self.draft.tracker), self.roles()
        outcome = await agents.ask("reviewer", report, [*prompt, *role], pack.paths)
        return ShardResult(self.unless_refused(outcome, report, "reviewer"), report.found, report.fixed)

    def unless_refused(self, outcome: Outcome, report: ReportFindings, who: str) -> Outcome:
        """Return an agent's outcome, which is a failure if one of its claims was refused and never corrected."""
        self.draft.notes += [
            f"The {who} reported this, which could not be used ({refusal.problem}): {refusal.claim}"
            for refusal in report.refused
        ]
        if outcome.kind == "complete" and report.refused:
            text = f"the {who} made {counted(len(report.refused), 'claim')} that could not be used"
            return Outcome(kind="unusable", text=text, hint="Read the claim below, or try again.")
        return outcome

    def prompt(self, pack: Pack, shard: Shard) -> list[str]:
        """Return the first message about a shard, up to the role."""
        spec = self.draft.spec
        parts = [pack.text, *self.draft.notes_on(pack.paths)]
        if spec.fixing:
            return [*parts, prompts.listed("fixing", [("open", finding) for finding in spec.fixing])]
        shown = [old for old in self._in_view(shard) if old.standing == "dismissed" or not spec.no_cache]
        return [*parts, prompts.listed("earlier", [(old.standing, old.finding) for old in shown])] if shown else parts

    async def read_all(self, agents: ReviewAgents, packer: Packer) -> None:
        shards = await self.shards(diff_bytes(packer.window))
        self._parts_due = _parts_by_file(shards)
        if shards:
            agents.job.emit(Progress(message=f"reviewing {counted(len(self.draft.unread), 'file')}"))
        await together(self._read(shard, agents, packer) for shard in shards)

    def _in_view(self, shard: Shard) -> list[EarlierFinding]:
        """A change to one file can fix a finding in another, so those in files not being read are shown to all."""
        elsewhere = {file.path for file in self.draft.unread} - {part.file.path for part in shard}
        shown = (old for old in self.draft.earlier if old.finding.path not in elsewhere)
        return sorted(shown, key=lambda old: (not old.edited_paths, old.standing != "open"))[:_EARLIER_SHOWN]

    async def _read(self, shard: Shard, agents: ReviewAgents, packer: Packer) -> None:
        draft = self.draft
        async with agents.slots:
            pack = Pack("", set()) if agents.halt else await asyncio.to_thread(packer.pack, shard)
            in_view = self._in_view(shard)
            result = await self.consult(shard, pack, self.prompt(pack, shard), agents)
        if result.outcome.kind == "complete":
            found = self._with_earlier(result, in_view, shard)
            draft.findings |= found
            draft.packs |= dict.fromkeys(found, pack)
            self._record(shard, pack, found.values())
            agents.job.emit(Progress(message=f"reviewed {len(draft.readings)} of {counted(len(draft.files), 'file')}"))
            return
        draft.findings |= result.found
        halves, smaller = halved(shard), packer.after_overflow(pack)
        if result.outcome.kind == "overflow" and (len(halves) > 1 or smaller is not packer):
            self._parts_due += _parts_by_file(halves) - _parts_by_file([shard])
            await together(self._read(half, agents, smaller) for half in halves)
        else:
            draft.failures.append(result.outcome)

    def _with_earlier(self, result: ShardResult, in_view: Iterable[EarlierFinding], shard: Shard) -> dict[str, Tracked]:
        """Clear the earlier findings that a report shows to be gone, and return its own with those that remain."""
        draft, found = self.draft, dict(result.found)
        for earlier in in_view:
            before = earlier.finding
            is_said_gone = before.id in result.fixed or self._is_cleared_by_silence(earlier, shard)
            if again := found.get(before.id):
                if not before.changed and before.title == again.finding.title and before.evidence != "reported":
                    found[before.id] = again.with_finding(**{name: getattr(before, name) for name in _FROM_VERDICT})
            elif is_said_gone and before.id not in draft.reproduced:
                draft.clear(before.id, {part.file.path for part in shard})
            elif earlier.standing == "open" and not before.changed and before.id not in draft.findings:
                # It blocks in any case, but this review's verifier or advocate may still have to judge it.
                found |= {before.id: moved} if (moved := draft.tracker.moved(earlier.found.tracked)) else {}
        return found

    def _is_cleared_by_silence(self, earlier: EarlierFinding, shard: Shard) -> bool:
        """Silence clears a finding only if the reviewer read an edit of its very code, or is a second opinion."""
        path = earlier.finding.path
        if self.draft.spec.no_cache and earlier.standing == "open":
            return path in {part.file.path for part in shard} or path not in self.draft.files
        whole = {part.file.path for part in shard if part.of == 1}
        shown = {part.file.path for part in shard if any(row.line == earlier.finding.line for row in part.rows)}
        return earlier.standing != "dismissed" and not earlier.edited_paths.isdisjoint(whole | shown)

    def _record(self, shard: Shard, pack: Pack, found: Collection[Tracked]) -> None:
        """Save the reading of each file whose last part was in this shard."""
        own = readings.of_shard(self.draft.spec, shard, pack, found)
        finished = {}
        for path in (part.file.path for part in shard):
            parts = self._parts_read[path]
            parts.append(own[path])
            if len(parts) == self._parts_due[path]:
                findings = list(readings.findings_of(parts).values())
                callees = sorted({callee for part in parts for callee in part.callees})
                finished[path] = own[path].model_copy(update={"findings": findings, "callees": callees})
        self.draft.save(finished)


def _parts_by_file(shards: Iterable[Shard]) -> Counter[str]:
    return Counter(part.file.path for shard in shards for part in shard)
