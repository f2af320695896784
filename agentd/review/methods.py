"""Review for the command line, for a hook that waits, and for a hook that does not."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from agentd.errors import EXIT_BLOCKED, EXIT_INCOMPLETE, EXIT_OK, UsageError, exit_code_for
from agentd.jobs.session import ClientSession
from agentd.jobs.watching import watching
from agentd.proposals.applier import applier_of
from agentd.protocol import Answer, Offer, Push, Review, ReviewerPrompt, ReviewPreview, ReviewRequest, SarifLog
from agentd.review import render as report
from agentd.review import sarif, scope
from agentd.review.jobs import Running, reviews_of
from agentd.review.run import ReviewRun
from agentd.review.spec import ReviewSpec, spec_for
from agentd.terminal import visible


async def review(client: ClientSession, request: ReviewRequest) -> Answer[Review | SarifLog | ReviewPreview]:
    if isinstance(request.scope, Push):
        raise UsageError("a push may hold several changes", "Call `gate` for it.")
    [spec] = await _specs(client, request)
    if request.dry_run:
        return await _preview(client, spec)
    [found] = await _reviews(client, request, [spec], patient=True)
    return Answer(
        value=sarif.log(found, spec.settings.review) if request.sarif else found,
        text=report.review(found, spec, client.style),
        exit_code=exit_code_for(blocked=found.blocking, incomplete=found.status == "incomplete"),
    )


async def gate(client: ClientSession, request: ReviewRequest) -> Answer[list[Review]]:
    """The exit code is the hook's."""
    if request.framework_pid:
        applier_of(client.daemon).hold(request.framework_pid)
    specs = await _specs(client, request)
    pairs = list(zip(await _reviews(client, request, specs, patient=False), specs, strict=True))
    if specs:
        _tell_hooks(client, block_incomplete=any(spec.settings.review.on_incomplete == "block" for spec in specs))
    code = EXIT_OK
    if any(found.blocking for found, _ in pairs):
        code = EXIT_BLOCKED
    elif any(_stops_unread(found, spec) for found, spec in pairs):
        code = EXIT_INCOMPLETE
    action = "push" if isinstance(request.scope, Push) else "commit"
    offer = next(filter(None, (_offer(client, *pair) for pair in pairs)), None)
    text = report.gate(pairs, action, code, offer, client.style)
    return Answer(value=[found for found, _ in pairs], text=text, exit_code=code, offer=offer)


async def queue(client: ClientSession, request: ReviewRequest) -> Answer[None]:
    async with reviews_of(client.daemon).queueing:
        [spec] = await _specs(client, request)
        _tell_hooks(client, block_incomplete=spec.settings.review.on_incomplete == "block")
        submitted = (
            reviews_of(client.daemon).submit(spec, client, background=True) if spec.settings.review.background else None
        )
    if spec.settings.review.fix == "prepare" and isinstance(submitted, Running):
        await submitted.job.ended.wait()
        found = (
            reviews_of(client.daemon).submit(spec, client, background=True)
            if submitted.job.record.state == "complete"
            else None
        )
        if isinstance(found, Review):
            _offer(client, found, spec)
    return Answer(value=None)


def _stops_unread(found: Review, spec: ReviewSpec) -> bool:
    """A rule that awaits trust must not get a change through by making its review incomplete."""
    is_strict = spec.settings.review.on_incomplete == "block"
    return (is_strict and found.status == "incomplete") or bool(spec.hidden_without_trust(found.coverage))


def _offer(client: ClientSession, found: Review, spec: ReviewSpec) -> Offer | None:
    if not found.blocking or spec.endpoint is None:
        return None
    return client.daemon.hooks.offer_fix(client, found, spec)


async def _specs(client: ClientSession, request: ReviewRequest) -> list[ReviewSpec]:
    def gather() -> list[ReviewSpec]:
        changes = scope.resolve(request.scope, client.daemon.repository, client.checkout, request.buffers)
        return [spec_for(client, each, request) for each in changes]

    return await asyncio.to_thread(gather)


async def _reviews(
    client: ClientSession, request: ReviewRequest, specs: Sequence[ReviewSpec], *, patient: bool
) -> list[Review]:
    began = time.monotonic()

    async def one(spec: ReviewSpec, smaller: list[asyncio.Task[Review]]) -> Review:
        if smaller:  # What they read need not be read again.
            await asyncio.wait(smaller)
        submitted = reviews_of(client.daemon).submit(spec, client, background=False)
        if isinstance(submitted, Review):
            return submitted
        with watching(client, submitted.job, every_event=request.events):
            deadline = None if patient else began + spec.settings.review.wait_seconds
            return await reviews_of(client.daemon).answer(submitted, spec, client.root, deadline)

    tasks: dict[int, asyncio.Task[Review]] = {}
    for number, spec in sorted(enumerate(specs), key=lambda pair: len(pair[1].change.commits)):
        commits = set(spec.change.commits)
        stacked_on = [task for other, task in tasks.items() if not commits.isdisjoint(specs[other].change.commits)]
        tasks[number] = asyncio.create_task(one(spec, stacked_on))
    return await asyncio.gather(*(tasks[number] for number in range(len(specs))))


async def _preview(client: ClientSession, spec: ReviewSpec) -> Answer[ReviewPreview]:
    requests = await ReviewRun(spec, client).preview()
    rows = []
    for number, (system, prompt) in enumerate(requests, 1):
        rows += [client.style.bold("=== System prompt ==="), visible(system), ""] if number == 1 else []
        size = sum(len(text.encode(errors="replace")) for text in prompt)
        rows += [client.style.bold(f"=== Reviewer {number} of {len(requests)}: {size:,} bytes ===")]
        if number > 1 and len(prompt) > 1 and prompt[:-1] == requests[number - 2][1][:-1]:
            prompt = ["[The same pack as above, from the prompt cache.]", prompt[-1]]
        rows += [*map(visible, prompt), ""]
    value = ReviewPreview(
        base=spec.change.base or spec.base_tree,
        head=spec.change.head,
        requests=[ReviewerPrompt(system=system, prompt="\n\n".join(prompt)) for system, prompt in requests],
    )
    return Answer(value=value, text="\n".join(rows) or "Nothing would go to the model.")


def _tell_hooks(client: ClientSession, *, block_incomplete: bool) -> None:
    """A hook that cannot reach the daemon cannot read the settings either, and looks for this file."""
    marker = client.daemon.folder / "block-incomplete"
    with suppress(OSError):
        marker.touch() if block_incomplete else marker.unlink()
