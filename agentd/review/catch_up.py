"""Have unread commits and pushes reviewed in the background, once the model can be asked again."""

from __future__ import annotations

import asyncio

from agentd.jobs.session import ClientSession
from agentd.protocol import ReviewRequest, Unpushed
from agentd.review.backlog import backlog_of
from agentd.review.estimate import within_ceiling
from agentd.review.jobs import Running, reviews_of
from agentd.review.spec import spec_for

MAX_FAILURES = 2
"""After this many attempts to catch up that came to nothing, a change waits until the user asks for its review."""


async def catch_up(client: ClientSession, just_tried: str | None = None) -> None:
    """Review the unread work, newest first, except that which ends in the commit `just_tried`.

    This stops at a failure that the next review would meet too, such as an outage.
    """
    reviews, backlog = reviews_of(client.daemon), backlog_of(client.daemon)
    if not backlog.has_unread_work():
        return
    async with reviews.catching_up:
        for gap in await backlog.gaps(await asyncio.to_thread(client.checkout.resolve, "HEAD")):
            if gap.work.skipped or gap.work.failures >= MAX_FAILURES:
                continue
            if gap.work.head == just_tried or reviews.running_for(gap.change):
                continue
            if not backlog.is_waiting(gap.work):  # A newer change has been reviewed meanwhile, and held this one.
                continue
            spec = await asyncio.to_thread(spec_for, client, gap.change, ReviewRequest(scope=Unpushed()))
            if spec.endpoint is None or spec.depth == "checks" or not spec.settings.review.background:
                continue
            [spec] = await within_ceiling(client, [spec])
            if spec.refusal:
                backlog.leave_to_user(spec.change, spec.refusal.text)
                continue
            submitted = await reviews.submit(spec, client, background=True)
            if isinstance(submitted, Running):
                await submitted.job.ended.wait()
                if not submitted.model_answered:
                    return
                backlog.count_failure(gap.work)
