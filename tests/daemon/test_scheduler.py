"""Turns at the model, and how jobs end."""

import asyncio
from contextlib import closing

import pytest

from agentd.errors import AgentdError
from agentd.jobs.job import ATTENDED_AT_ONCE, Queue
from agentd.jobs.scheduler import Scheduler
from agentd.settings.schema import BudgetSettings
from agentd.store.store import Store
from agentd.store.transcripts import Transcripts


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


@pytest.fixture
def transcripts(tmp_path):
    return Transcripts(tmp_path / "transcripts")


@pytest.fixture
def scheduler(store, transcripts):
    return Scheduler(store, transcripts, lambda error: AgentdError(str(error), "Try again."))


async def hold_a_turn(job):
    async with job.turn():
        await asyncio.Event().wait()


def start(scheduler, work=hold_a_turn):
    return scheduler.start("review", "main", work, BudgetSettings(), None, background=True)


async def states(*jobs):
    for _ in range(10):  # Turns of the event loop, in which every task gets as far as it can.
        await asyncio.sleep(0)
    return [job.record.state for job in jobs]


def test_a_waiting_user_goes_before_background_work(scheduler):
    async def story():
        first, second, wanted = start(scheduler), start(scheduler), start(scheduler)
        assert await states(first, second, wanted) == ["running", "queued", "queued"]

        with wanted.waited_for():
            assert await states(first, second, wanted) == ["running", "queued", "running"]
            scheduler.cancel(first, "cancelled", "Enough.")
            assert await states(first, second, wanted) == ["cancelled", "queued", "running"]
        scheduler.cancel(wanted, "cancelled", "Enough.")
        assert await states(second) == ["running"]

    asyncio.run(story())


def test_a_user_who_stops_waiting_gives_their_place_to_the_next(scheduler):
    async def story():
        jobs = [start(scheduler) for _ in range(ATTENDED_AT_ONCE + 1)]
        waits = [job.waited_for() for job in jobs]
        for wait in waits:
            wait.__enter__()
        assert await states(*jobs) == ["running"] * ATTENDED_AT_ONCE + ["queued"]

        waits[0].__exit__(None, None, None)
        assert await states(jobs[-1]) == ["running"]

    asyncio.run(story())


def test_a_job_that_raises_is_recorded_as_incomplete(scheduler, store):
    async def fail(job):
        raise OSError("no room")

    async def story():
        await start(scheduler, fail).ended.wait()

    asyncio.run(story())
    assert [(job.state, job.reason) for job in store.jobs()] == [("incomplete", "no room. Try again.")]


def test_the_next_daemon_ends_the_log_of_an_interrupted_job_even_after_a_torn_line(scheduler, store, transcripts):
    async def story():
        job = start(scheduler)
        with (store.folder / f"transcripts/{job.id}.jsonl").open("a") as file:
            file.write('{"job": "')

        Scheduler(store, transcripts, None)

        events = [(event.seq, event.event.state) for event in transcripts.read(job.id)]
        assert events == [(1, "running"), (2, "interrupted")]
        assert store.jobs(unfinished=True) == []

    asyncio.run(story())


def test_a_job_that_is_stuck_in_its_turn_holds_up_no_other(monkeypatch):
    monkeypatch.setattr("agentd.jobs.job.TURN_SECONDS", 0.01)

    async def story():
        turns = Queue()
        with turns.ticket(lambda: False) as stuck, turns.ticket(lambda: False) as behind:
            assert stuck.is_set() and not behind.is_set()
            await asyncio.wait_for(behind.wait(), 30)

    asyncio.run(story())
