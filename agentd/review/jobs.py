"""Reviews as jobs: answered from the store, joined, superseded, or put off until the model is back."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState, per_daemon
from agentd.protocol import Outcome, Review, Unread, Usage
from agentd.review.recording import record_findings
from agentd.review.run import Result, ReviewRun
from agentd.review.spec import ReviewSpec

RETRY_AFTER_OUTAGE_SECONDS = (60.0, 300.0, 900.0)
BURST_SECONDS = 1.5

_NO_CHANGE = Result(findings=[], resolved=[], coverage=[], notes=[], failure=None)


@dataclass
class Running:
    run: ReviewRun
    job: Job = field(init=False)
    result: Result | None = None


class Reviews:
    def __init__(self, daemon: DaemonState) -> None:
        self._changed = daemon.changed
        self._repository = daemon.repository
        self._store = daemon.store
        self._scheduler = daemon.scheduler
        self._indexer = daemon.indexer
        self._running: dict[object, Running] = {}
        self._tips: dict[str, str] = {}
        self._last_queued = 0.0
        self.queueing = asyncio.Lock()
        """Keeps background requests in the order of their commits."""

    def submit(self, spec: ReviewSpec, client: ClientSession, *, background: bool) -> Review | Running:
        """The answer if it is stored; otherwise the job that will find it, which may be running already."""
        change, root = spec.change, client.root
        identity = (spec.key, spec.no_cache, spec.endpoint, spec.settings.budget, spec.settings.context_window)
        self._running = {key: each for key, each in self._running.items() if not self._scheduler.is_ending(each.job)}
        if change.current and not change.snapshot:
            self._tips[change.branch] = spec.head_tree
            self._supersede(spec)
        if spec.base_tree == spec.head_tree and len(change.commits) <= 1 and not spec.leaking_messages:
            return self._record_findings(_NO_CHANGE, spec, root)
        if not spec.no_cache and (stored := self._store.result(Result, spec.key)):
            return self._record_findings(stored, spec, root).model_copy(update={"cached": True})
        if identity in self._running:
            return self._running[identity]

        # Commits that come close together, as from a cherry-pick, are probably not the last.
        in_burst = background and time.monotonic() - self._last_queued < BURST_SECONDS
        if background:
            self._last_queued = time.monotonic()
        running = self._running[identity] = Running(ReviewRun(spec, client))

        async def work(job: Job) -> Outcome | None:
            if in_burst:
                await job.rest("queued", BURST_SECONDS, "more commits may follow")
            running.result = await self._persevere(running, client, job)
            return running.result.failure

        limits = spec.settings.budget
        running.job = self._scheduler.start(
            "review", change.title, work, limits, client.spending, background=background
        )
        return running

    async def answer(self, running: Running, spec: ReviewSpec, root: Path | None, deadline: float | None) -> Review:
        """Wait for a job, but not past a monotonic `deadline` once its built-in checks are done."""
        job = running.job
        ended = asyncio.create_task(job.ended.wait())
        try:
            with job.waited_for():
                await asyncio.wait([ended], timeout=deadline and max(deadline - time.monotonic(), 0))
                while not (ended.done() or running.run.checked.is_set()):
                    await asyncio.wait([ended], timeout=0.02)
                if spec.depth == "checks":
                    await ended
        finally:
            ended.cancel()
        if job.ended.is_set():
            stopped = Outcome(kind="cancelled", text=job.record.reason or "")
        else:
            patience = spec.settings.review.wait_seconds
            text = f"the review took more than {patience:g} seconds, and goes on in the background"
            stopped = Outcome(kind="cancelled", text=text, hint=f"`agentd log {job.id} --follow` shows its progress.")
        review = self._record_findings(running.result or running.run.result(stopped), spec, root)
        reused = review.status == "complete" and job.budget.usage == Usage()
        cached = reused and any(each.read == "full" for each in review.coverage)
        return review.model_copy(update={"job": job.id, "usage": job.budget.usage, "cached": cached})

    def _supersede(self, spec: ReviewSpec) -> None:
        for each in self._running.values():
            older = each.run.spec
            outdated = older.change.branch == spec.change.branch and older.head_tree != spec.head_tree
            if outdated and each.job.record.background:
                self._scheduler.cancel(each.job, "superseded", "a newer commit took its place")

    async def _persevere(self, running: Running, client: ClientSession, job: Job) -> Result:
        spec, delays = running.run.spec, iter(RETRY_AFTER_OUTAGE_SECONDS)
        while True:
            began_in_background, job.was_alone = job.record.background, False
            result = await running.run.run(job)
            self._keep(result, spec, client.root)
            kind = result.failure and result.failure.kind
            if result.failure and kind == "outage" and job.was_alone and (delay := next(delays, None)):
                await job.rest("deferred", delay, result.failure.text)
            elif not (kind == "budget" and began_in_background and not job.record.background):
                return result
            # Otherwise a user arrived just as the background's share of the budget ran out, and has the rest.
            running.run = ReviewRun(spec, client)

    def _keep(self, result: Result, spec: ReviewSpec, root: Path | None) -> None:
        if spec.no_cache or spec.description or (spec.depth == "deep" and result.team):
            self._store.drop_results(Result)  # Some may rest on readings that this review has replaced.
        if result.failure is None:
            self._store.save_results({spec.key: result})
        self._record_findings(result, spec, root)
        change = spec.change
        if indexed := change.base if change.snapshot else change.head:
            self._indexer.advance(self._repository.tree(indexed))

    def _record_findings(self, result: Result, spec: ReviewSpec, root: Path | None) -> Review:
        change = spec.change
        if not change.snapshot and self._tips.get(change.branch) != spec.head_tree:
            spec = replace(spec, change=replace(change, current=False))  # The branch has moved on meanwhile.
        review = record_findings(result, spec, self._repository, self._store, root)
        if spec.change.current:
            self._note_gap(review, spec)
        return review

    def _note_gap(self, review: Review, spec: ReviewSpec) -> None:
        """A gap stays until a model has read the same work or the branch, and one in commits comes before any other."""
        change, no_gap = spec.change, Unread(reason=None, paths=[])
        earlier = self._store.result(Unread, change.branch) or no_gap
        snapshot = change.title if change.snapshot else None
        if review.reason and not (snapshot and earlier.reason and earlier.snapshot is None):
            paths = [each.path for each in review.coverage if each.read in ("none", "partial")]
            unread = Unread(reason=review.reason, paths=paths, snapshot=snapshot)
        elif not review.reason and spec.depth != "checks" and snapshot in (None, earlier.snapshot):
            unread = no_gap
        else:
            return
        if unread != earlier:
            self._store.save_results({change.branch: unread})
            self._changed()


@per_daemon
def reviews_of(daemon: DaemonState) -> Reviews:
    return Reviews(daemon)
