"""Start, end and cancel jobs. However a job ends, its record says so."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Hashable
from pathlib import Path

from agentd.agent.budget import Account
from agentd.agent.rate_limiter import RateLimiter
from agentd.errors import AgentdError
from agentd.jobs.job import Job, Queue, despite_a_full_disk
from agentd.protocol import JobChanged, JobRecord, JobState, Logged, Outcome
from agentd.secrets import mask
from agentd.settings.schema import BudgetSettings
from agentd.store.store import Store
from agentd.store.transcripts import Transcripts

Work = Callable[[Job], Awaitable[Outcome | None]]
"""A job's work returns why it ended early, or None. It records any lesser shortfall in the job's account."""


class Scheduler:
    def __init__(
        self,
        store: Store,
        transcripts: Transcripts,
        explain: Callable[[Exception], AgentdError],
        *,
        on_event: Callable[[Logged], None] = lambda _: None,
    ) -> None:
        self._store = store
        self._transcripts = transcripts
        self._explain = explain
        self._queue = Queue()
        self._tasks: dict[str, asyncio.Task[Outcome | None]] = {}
        self._endings: dict[str, tuple[JobState, str]] = {}
        self.jobs: dict[str, Job] = {}
        """The jobs that have not ended, by id."""
        self.unsettled: dict[str, JobRecord] = {}
        """Ended jobs whose last writes a full disk may have refused."""
        self._on_event = on_event
        self.interrupted = store.jobs(unfinished=True)
        """The jobs that were running when the last daemon died."""
        for record in self.interrupted:
            with despite_a_full_disk():
                self._mark_interrupted(record)

    def start(
        self,
        kind: str,
        title: str,
        work: Work,
        limits: BudgetSettings,
        spending: Account,
        *,
        background: bool,
        root: Path | None = None,
        rate_limiter: RateLimiter | None = None,
        subject: Hashable = None,
    ) -> Job:
        record = JobRecord(
            id=os.urandom(4).hex(),
            kind=kind,
            title=" ".join(mask(title).split()),
            state="running",
            background=background,
            created=time.time(),
            root=str(root) if root else None,
        )
        limiter = rate_limiter or RateLimiter()
        job = Job(record, limits, spending, limiter, self._queue, self._store, self._transcripts, subject=subject)
        self.jobs[job.id] = job
        job.listeners.add(self._on_event)
        job.enter("running")

        async def run() -> Outcome | None:
            async with job.resources:
                return await work(job)

        task = self._tasks[job.id] = asyncio.ensure_future(run())
        task.add_done_callback(lambda _: self._end(job))
        return job

    def cancel(self, job: Job, state: JobState, reason: str) -> None:
        if job.id in self._tasks and job.id not in self._endings:
            self._endings[job.id] = state, reason
            self._tasks[job.id].cancel()

    def working_on(self, subject: Hashable) -> Job | None:
        """Return the latest job with this subject that has not ended."""
        return next((job for job in reversed(self.jobs.values()) if job.subject == subject), None)

    def is_ending(self, job: Job) -> bool:
        return job.id in self._endings or job.id not in self._tasks or self._tasks[job.id].done()

    async def cancel_all(self, state: JobState, reason: str) -> list[Job]:
        jobs = list(self.jobs.values())
        for job in jobs:
            self.cancel(job, state, reason)
        for job in jobs:
            await job.ended.wait()
        return jobs

    def _mark_interrupted(self, record: JobRecord) -> None:
        """End a dead daemon's job. It cannot go on by itself, since its credentials were never stored."""
        seq, last_alive = max(
            ((logged.seq, logged.time) for logged in self._transcripts.read(record.id)), default=(0, record.created)
        )
        ending = JobChanged(state="interrupted", reason="the daemon died")
        changes = {"state": ending.state, "reason": ending.reason, "ended": last_alive}
        self.unsettled[record.id] = record = record.model_copy(update=changes)
        self._store.save_job(record)
        self._transcripts.end_torn_line(record.id)
        self._transcripts.append(Logged(job=record.id, seq=seq + 1, time=last_alive, event=ending))

    def _end(self, job: Job) -> None:
        task, ending = self._tasks.pop(job.id), self._endings.pop(job.id, None)
        del self.jobs[job.id]
        account = job.account
        state, reason = ending or ("cancelled", "the job was cancelled")
        if task.cancelled():
            account.stop = Outcome(kind="cancelled", text=reason)
        elif isinstance(failure := task.exception(), Exception):
            account.stop = Outcome(kind="failed", text=self._explain(failure).in_full)
        else:
            account.stop = task.result()
        for callback in job.when_ended:
            try:
                callback()
            except Exception as error:  # Its waiters must still be told that the job has ended.
                account.record("ending", self._explain(error).in_full)
        if task.cancelled():
            job.enter(state, reason, final=True)
        else:
            job.enter(account.status, account.reason, final=True)
        if job.record.state == "incomplete" or job.unrecorded:
            self.unsettled[job.id] = job.record
