"""What the daemon lends to a review. A stored answer and the checks do not wait for an agent's equipment to load."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.agent.context import Context
from agentd.agent.job import Job
from agentd.agent.tool import AnyTool
from agentd.agent.worktree import Leased
from agentd.codebase.codebase import Codebase
from agentd.git.pool import Worktree
from agentd.jobs.session import Session
from agentd.policy.hooks import named_files
from agentd.policy.rules import Places, Rules
from agentd.protocol import Depth, Finding, Outcome, ReviewRequest, Uncommitted
from agentd.review import run as review
from agentd.review.governing import Governing, governing_settings
from agentd.review.scope import Change
from agentd.review.spec import Order, place
from agentd.settings.layers import Layer, agent_flags, flag_layer
from agentd.settings.schema import Settings
from agentd.store.records import Tracked

if TYPE_CHECKING:
    from agentd.runner.equipment import Equipment


def rules_in_checkout(session: Session, settings: Settings, *, sandboxed: bool = True) -> Rules:
    root = session.folder
    places = Places(root, root, Path(session.env.get("HOME", "/")), named_files(settings, root))
    return Rules(settings.permissions, places, sandboxed=sandboxed)


def settings_for_review(session: Session, change: Change | None, *flags: Layer) -> Governing:
    repository, trusted = session.daemon.repository, session.trust.digests()
    return governing_settings(change, repository, session.checkout, session.env, trusted, flags)


def order_for(session: Session, change: Change, request: ReviewRequest) -> Order:
    def hiding(settings: Settings) -> Callable[[str], bool]:
        return rules_in_checkout(session, settings).hides

    flags = flag_layer({"review.depth": request.depth, **agent_flags(request)})
    governing = settings_for_review(session, change, flags)
    return place(change, request, session.daemon.repository, governing, session.env, session.memory, hiding)


async def review_fix(
    session: Session, job: Job, settings: Settings, head: str, base: str, depth: Depth, fixing: tuple[Finding, ...]
) -> review.Result:
    request = ReviewRequest(scope=Uncommitted(), depth=depth, model=settings.model, no_cache=True)
    order = await asyncio.to_thread(order_for, session, Change(base, head, "the fix", branch=""), request)
    return await review.ReviewRun(replace(order, fixing=fixing), review_services(session, settings, base)).run(job)


def review_services(session: Session, settings: Settings, base: str | None) -> review.Services:
    daemon = session.daemon
    equipment: dict[str, Equipment] = {}  # By job, as its reviewers share the worktree in which hooks run.

    def equip(
        job: Job, worktree: asyncio.Future[Worktree], codebase: Codebase, name: str, last: AnyTool, context: Context
    ) -> list[AnyTool]:
        from agentd.runner.equipment import Equipment
        from agentd.tools import reading_tools

        shared = equipment.setdefault(job.id, Equipment(session, job, settings))
        gate = shared.reviewer_gate(name, site := Leased(worktree), base)
        return context.equip(gate.guard([*reading_tools(site, codebase, gate.hides), last]), gate.guard)

    async def prove(job: Job, tracked: Tracked) -> Outcome:
        from agentd.review import proof
        from agentd.runner.equipment import Unattended

        return await proof.prove(Unattended(session, job, settings).services(), tracked)

    hides = rules_in_checkout(session, settings).hides
    pool, folder = daemon.pool, session.worktree_folder
    return review.Services(
        daemon.repository,
        daemon.store,
        daemon.connections,
        pool,
        folder,
        daemon.indexer.path,
        hides,
        equip,
        prove,
        partial(daemon.secret_files.learn_checkout, session.checkout.git),
    )
