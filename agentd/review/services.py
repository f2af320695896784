"""What the daemon lends to a review. A stored answer and the checks do not wait for an agent's equipment to load."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentd.agent.context import ContextWindow
from agentd.agent.job import AgentJob
from agentd.agent.tool import AnyTool
from agentd.agent.worktree import LeasedWorktree
from agentd.codebase.codebase import Codebase
from agentd.git.pool import Worktree
from agentd.jobs.session import ClientSession
from agentd.policy.hooks import named_files
from agentd.policy.rules import PermissionRules, Places
from agentd.protocol import Depth, Finding, Outcome, ReviewRequest, Uncommitted
from agentd.review import run as review
from agentd.review.governing import Governing, governing_settings
from agentd.review.scope import Change
from agentd.review.spec import ReviewSpec, place
from agentd.settings.layers import Layer, agent_flags, flag_layer
from agentd.settings.schema import Settings
from agentd.store.records import Tracked

if TYPE_CHECKING:
    from agentd.runner.equipment import Equipment


def rules_in_checkout(client: ClientSession, settings: Settings, *, sandboxed: bool = True) -> PermissionRules:
    root = client.folder
    places = Places(root, root, Path(client.env.get("HOME", "/")), named_files(settings, root))
    return PermissionRules(settings.permissions, places, sandboxed=sandboxed)


def settings_for_review(client: ClientSession, change: Change | None, *flags: Layer) -> Governing:
    repository, trusted = client.daemon.repository, client.trust.digests()
    return governing_settings(change, repository, client.checkout, client.env, trusted, flags)


def spec_for(client: ClientSession, change: Change, request: ReviewRequest) -> ReviewSpec:
    def hiding(settings: Settings) -> Callable[[str], bool]:
        return rules_in_checkout(client, settings).hides

    flags = flag_layer({"review.depth": request.depth, **agent_flags(request)})
    governing = settings_for_review(client, change, flags)
    return place(change, request, client.daemon.repository, governing, client.env, client.memory, hiding)


async def review_fix(
    client: ClientSession,
    job: AgentJob,
    settings: Settings,
    head: str,
    base: str,
    depth: Depth,
    fixing: tuple[Finding, ...],
) -> review.Result:
    request = ReviewRequest(scope=Uncommitted(), depth=depth, model=settings.model, no_cache=True)
    spec = await asyncio.to_thread(spec_for, client, Change(base, head, "the fix", branch=""), request)
    return await review.ReviewRun(replace(spec, fixing=fixing), review_services(client, settings, base)).run(job)


def review_services(client: ClientSession, settings: Settings, base: str | None) -> review.Services:
    daemon = client.daemon
    equipment: dict[str, Equipment] = {}  # By job, as its reviewers share the worktree in which hooks run.

    def equip(
        job: AgentJob,
        worktree: asyncio.Future[Worktree],
        codebase: Codebase,
        name: str,
        last: AnyTool,
        context: ContextWindow,
    ) -> list[AnyTool]:
        from agentd.runner.equipment import Equipment
        from agentd.tools import reading_tools

        shared = equipment.setdefault(job.id, Equipment(client, job, settings))
        permissions = shared.reviewer_gate(name, lazy_worktree := LeasedWorktree(worktree), base)
        return context.equip(
            permissions.guard([*reading_tools(lazy_worktree, codebase, permissions.hides), last]), permissions.guard
        )

    async def prove(job: AgentJob, tracked: Tracked) -> Outcome:
        from agentd.review import proof
        from agentd.runner.equipment import Unattended

        return await proof.prove(Unattended(client, job, settings).services(), tracked)

    hides = rules_in_checkout(client, settings).hides
    pool, folder = daemon.pool, client.worktree_folder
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
        partial(daemon.secret_files.learn_checkout, client.checkout.git),
    )
