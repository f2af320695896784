"""Judge a change without asking a model: by the built-in checks, and by what models have read and found before."""

from __future__ import annotations

from dataclasses import replace

from agentd.jobs.session import ClientSession
from agentd.model.endpoint import CREDENTIALS_HINT, NO_CREDENTIALS
from agentd.protocol import Review
from agentd.review.backlog import backlog_of
from agentd.review.jobs import reviews_of
from agentd.review.spec import ReviewSpec


def without_model(spec: ReviewSpec) -> ReviewSpec:
    """Return the review as a user without credentials gets it: what a model has found before still counts."""
    if spec.depth == "checks":
        return spec
    review_settings = spec.settings.review.model_copy(update={"depth": "auto"})
    return replace(spec, endpoint=None, settings=spec.settings.model_copy(update={"review": review_settings}))


def misses_its_key(client: ClientSession) -> bool:
    """Return whether a review without credentials has failed. For a user who never had any, it has not."""
    is_in_ci = client.env.get("CI", "").lower() not in ("", "0", "false")
    return is_in_ci or backlog_of(client.daemon).has_had_a_model()


async def with_earlier_reads(client: ClientSession, found: Review, spec: ReviewSpec, *, needs_model: bool) -> Review:
    """Judge a review that had only the built-in checks, though its settings ask for a model."""
    if found.status != "checks-only" or spec.settings.review.depth == "checks":
        return found
    due = {file.path for file in found.coverage if file.read != "skipped"}
    backlog = backlog_of(client.daemon)
    unread = due if spec.no_cache else due.intersection(await backlog.unread_paths(spec.change, spec.trusted_skips))
    read = due - unread
    coverage = [file.model_copy(update={"read": "full"}) if file.path in read else file for file in found.coverage]
    if read and not unread:
        return found.model_copy(
            update={"status": "complete", "depth": "standard", "cached": True, "coverage": coverage}
        )
    if unread and needs_model:
        failure = {"status": "incomplete", "reason": NO_CREDENTIALS, "hint": CREDENTIALS_HINT, "cached": False}
        return found.model_copy(update={**failure, "depth": "standard", "coverage": coverage})
    return found


async def predict_gate(client: ClientSession, spec: ReviewSpec) -> Review:
    """Return what a hook would make of a change now. That is incomplete if a model has yet to read some of it."""
    checks = without_model(spec)
    reviews = reviews_of(client.daemon)
    # With no checkout named, looking at a stored result leaves a failed review of uncommitted work on record.
    found = await reviews.stored(spec, None) or await reviews.check(checks, client)
    return await with_earlier_reads(client, found, checks, needs_model=spec.depth != "checks" or misses_its_key(client))
