"""Reviews as jobs: joined, superseded, deferred and budgeted. The daemon runs in the test's own process."""

import asyncio
import os
import threading
from contextlib import asynccontextmanager

import pytest

from agentd import __version__, wire
from agentd.daemon.features import open_daemon
from agentd.jobs.session import ClientSession
from agentd.protocol import Hello, ReviewRequest, Usage
from agentd.review import jobs, methods
from tests.support.model import Hold, error
from tests.support.project import BUG, BUGGY_CART, report, reviewer_that_knows

UNPUSHED = ReviewRequest(scope={"kind": "unpushed"}, depth="quick")


@pytest.fixture(autouse=True)
def a_bug_is_committed(project, monkeypatch):
    monkeypatch.setattr(jobs, "BURST_SECONDS", 0)
    project.commit({"cart.py": BUGGY_CART})


@asynccontextmanager
async def connected(project):
    daemon = open_daemon(project.state.parent)
    daemon.indexer.advance = lambda tree: None  # It costs a process, and search stands in for it.
    git_dir = os.fspath(project.state.parent)
    place = {"common_dir": git_dir, "git_dir": git_dir, "root": os.fspath(project.path)}
    try:
        yield ClientSession(
            daemon, Hello(protocol=wire.PROTOCOL, version=__version__, env=project.env, **place), lambda *_: None
        )
    finally:
        await daemon.scheduler.cancel_all("interrupted", "the test ended")
        await daemon.close()


async def after_commit(session):
    await methods.queue(session, UNPUSHED)
    return list(session.daemon.scheduler.jobs.values())[-1]


async def until(condition):
    if isinstance(condition, threading.Event):
        condition = condition.is_set
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def test_identical_reviews_join_one_job(project, model):
    model.script(held := Hold(report(BUG)))

    async def story():
        async with connected(project) as session:
            job = await after_commit(session)
            await until(held.reached)
            waiting = asyncio.gather(methods.review(session, UNPUSHED), methods.gate(session, UNPUSHED))
            await until(lambda: job._waiters == 2)
            held.release()
            reviewed, gated = await waiting
            assert reviewed.value.job == gated.value[0].job == job.id
            assert reviewed.exit_code == gated.exit_code == 1

    asyncio.run(story())
    assert len(model.requests) == 1


def test_a_newer_commit_supersedes_the_background_review_of_its_own_branch_only(project, model):
    model.script(held := Hold(report()))
    model.respond(reviewer_that_knows())

    async def story():
        async with connected(project) as session:
            older = await after_commit(session)
            await until(held.reached)
            project.git("switch", "--quiet", "--create", "side")
            project.commit({"side.py": "side = 1\n"})
            side = await after_commit(session)
            assert not session.daemon.scheduler.is_ending(older)

            project.git("switch", "--quiet", "main")
            project.commit({"tax.py": "rate = 1\n"})
            newer = await after_commit(session)
            await until(held.abandoned)
            await asyncio.gather(side.ended.wait(), newer.ended.wait())
            assert [job.record.state for job in (older, side, newer)] == ["superseded", "complete", "complete"]

    asyncio.run(story())


def test_a_review_that_a_user_waits_for_is_not_superseded(project, model):
    model.script(held := Hold(report(BUG)))
    model.respond(reviewer_that_knows())

    async def story():
        async with connected(project) as session:
            waiting = asyncio.create_task(methods.review(session, UNPUSHED))
            await until(held.reached)
            project.commit({"tax.py": "rate = 1\n"})
            await after_commit(session)
            held.release()
            assert (await waiting).value.status == "complete"

    asyncio.run(story())


def test_a_background_review_that_meets_an_overload_is_picked_up_by_a_push(project, model):
    model.script(error(529), report(BUG))

    async def story():
        async with connected(project) as session:
            job = await after_commit(session)
            await until(lambda: job.record.state == "deferred")
            assert len(model.requests) == 1

            gated = await methods.gate(session, UNPUSHED)
            assert (gated.exit_code, gated.value[0].job, job.record.state) == (1, job.id, "complete")

    asyncio.run(story())


@pytest.mark.parametrize(("last", "state"), [(report(BUG), "complete"), (error(529), "incomplete")])
def test_a_deferred_review_is_picked_up_by_its_timer_a_few_times(project, model, monkeypatch, last, state):
    monkeypatch.setattr(jobs, "RETRY_AFTER_OUTAGE_SECONDS", (0.01, 0.01))
    model.script(error(529), error(529), last)

    async def story():
        async with connected(project) as session:
            job = await after_commit(session)
            await job.ended.wait()
            events = [event.event for event in session.daemon.transcripts.read(job.id)]
            states = [event.state for event in events if event.type == "job"]
            assert states == ["running", "deferred", "running", "deferred", "running", state]

    asyncio.run(story())
    assert len(model.requests) == 3


def test_background_reviews_that_used_their_half_of_the_day_do_not_starve_a_push(project, model):
    model.script(report(BUG))

    async def story():
        async with connected(project) as session:
            session.spending.record("sonnet", Usage(cost_usd=5), background=True)
            job = await after_commit(session)
            await job.ended.wait()
            assert "their half" in job.record.reason
            assert model.requests == []

            gated = await methods.gate(session, UNPUSHED)
            assert (gated.exit_code, gated.value[0].status) == (1, "complete")
            assert session.spending.today_usd(only_background=True) == 5

    asyncio.run(story())


def test_a_home_that_cannot_keep_accounts_stops_the_model_but_not_the_checks(project, model):
    project.env["XDG_STATE_HOME"] = os.fspath(project.path / "cart.py")

    async def story():
        async with connected(project) as session:
            checked = await methods.review(session, UNPUSHED.model_copy(update={"depth": "checks"}))
            assert checked.value.status == "checks-only"
            asked = await methods.review(session, UNPUSHED)
            assert asked.exit_code == 3
            assert "cannot record spending" in asked.value.reason

    asyncio.run(story())
    assert model.requests == []
