"""Review for the command line, for a hook that waits, and for a hook that does not."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from agentd.errors import EXIT_BLOCKED, EXIT_INCOMPLETE, EXIT_OK, UsageError, exit_code_for
from agentd.jobs.session import Session
from agentd.jobs.watching import watching
from agentd.protocol import Answer, Offer, Push, Review, ReviewRequest
from agentd.review import render as report
from agentd.review import sarif, scope
from agentd.review.jobs import Running
from agentd.review.run import ReviewRun
from agentd.review.services import order_for, review_services
from agentd.review.spec import Order
from agentd.terminal import visible


async def review(session: Session, request: ReviewRequest) -> Answer:
    if isinstance(request.scope, Push):
        raise UsageError("a push may hold several changes", "Call `gate` for it.")
    [order] = await _orders(session, request)
    if request.dry_run:
        return await _preview(session, order)
    [found] = await _reviews(session, request, [order], patient=True)
    return Answer(
        value=sarif.log(found, order.settings.review) if request.sarif else found.model_dump(),
        text=report.review(found, order, session.style),
        exit_code=exit_code_for(blocked=found.blocking, incomplete=found.status == "incomplete"),
    )


async def gate(session: Session, request: ReviewRequest) -> Answer:
    """The exit code is the hook's."""
    if request.framework_pid:
        session.daemon.applier.hold(request.framework_pid)
    orders = await _orders(session, request)
    pairs = list(zip(await _reviews(session, request, orders, patient=False), orders, strict=True))
    if orders:
        _tell_hooks(session, block_incomplete=any(order.settings.review.on_incomplete == "block" for order in orders))
    code = EXIT_OK
    if any(found.blocking for found, _ in pairs):
        code = EXIT_BLOCKED
    elif any(_stops_unread(found, order) for found, order in pairs):
        code = EXIT_INCOMPLETE
    action = "push" if isinstance(request.scope, Push) else "commit"
    offer = next(filter(None, (_offer(session, *pair) for pair in pairs)), None)
    text = report.gate(pairs, action, code, offer, session.style)
    return Answer(value=[found.model_dump() for found, _ in pairs], text=text, exit_code=code, offer=offer)


async def queue(session: Session, request: ReviewRequest) -> Answer:
    async with session.daemon.reviews.queueing:
        [order] = await _orders(session, request)
        _tell_hooks(session, block_incomplete=order.settings.review.on_incomplete == "block")
        submitted = _submit(session, order, background=True) if order.settings.review.background else None
    if order.settings.review.fix == "prepare" and isinstance(submitted, Running):
        await submitted.job.ended.wait()
        found = _submit(session, order, background=True) if submitted.job.record.state == "complete" else None
        if isinstance(found, Review):
            _offer(session, found, order)
    return Answer()


def _stops_unread(found: Review, order: Order) -> bool:
    """A rule that awaits trust must not get a change through by making its review incomplete."""
    is_strict = order.settings.review.on_incomplete == "block"
    return (is_strict and found.status == "incomplete") or bool(order.hidden_without_trust(found.coverage))


def _offer(session: Session, found: Review, order: Order) -> Offer | None:
    if not found.blocking or order.endpoint is None:
        return None
    from agentd.edits import methods as edits  # It loads all that an agent can do.

    return edits.offer(session, found, order)


async def _orders(session: Session, request: ReviewRequest) -> list[Order]:
    def gather() -> list[Order]:
        changes = scope.resolve(request.scope, session.daemon.repository, session.checkout, request.buffers)
        return [order_for(session, each, request) for each in changes]

    return await asyncio.to_thread(gather)


def _submit(session: Session, order: Order, *, background: bool) -> Review | Running:
    services = review_services(session, order.settings, order.change.base)
    return session.daemon.reviews.submit(order, services, session.spending, session.root, background=background)


async def _reviews(session: Session, request: ReviewRequest, orders: Sequence[Order], *, patient: bool) -> list[Review]:
    began = time.monotonic()

    async def one(order: Order, smaller: list[asyncio.Task[Review]]) -> Review:
        if smaller:  # What they read need not be read again.
            await asyncio.wait(smaller)
        submitted = _submit(session, order, background=False)
        if isinstance(submitted, Review):
            return submitted
        with watching(session, submitted.job, every_event=request.events):
            deadline = None if patient else began + order.settings.review.wait_seconds
            return await session.daemon.reviews.answer(submitted, order, session.root, deadline)

    tasks: dict[int, asyncio.Task[Review]] = {}
    for number, order in sorted(enumerate(orders), key=lambda pair: len(pair[1].change.commits)):
        commits = set(order.change.commits)
        stacked_on = [task for other, task in tasks.items() if not commits.isdisjoint(orders[other].change.commits)]
        tasks[number] = asyncio.create_task(one(order, stacked_on))
    return await asyncio.gather(*(tasks[number] for number in range(len(orders))))


async def _preview(session: Session, order: Order) -> Answer:
    requests = await ReviewRun(order, review_services(session, order.settings, order.change.base)).preview()
    rows = []
    for number, (system, prompt) in enumerate(requests, 1):
        rows += [session.style.bold("=== System prompt ==="), visible(system), ""] if number == 1 else []
        size = sum(len(text.encode(errors="replace")) for text in prompt)
        rows += [session.style.bold(f"=== Reviewer {number} of {len(requests)}: {size:,} bytes ===")]
        if number > 1 and len(prompt) > 1 and prompt[:-1] == requests[number - 2][1][:-1]:
            prompt = ["[The same pack as above, from the prompt cache.]", prompt[-1]]
        rows += [*map(visible, prompt), ""]
    value = {
        "base": order.change.base or order.base_tree,
        "head": order.change.head,
        "requests": [{"system": system, "prompt": "\n\n".join(prompt)} for system, prompt in requests],
    }
    return Answer.model_validate({"value": value, "text": "\n".join(rows) or "Nothing would go to the model."})


def _tell_hooks(session: Session, *, block_incomplete: bool) -> None:
    """A hook that cannot reach the daemon cannot read the settings either, and looks for this file."""
    marker = session.daemon.folder / "block-incomplete"
    with suppress(OSError):
        marker.touch() if block_incomplete else marker.unlink()
