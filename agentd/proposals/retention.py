"""Let go of old proposals and of snapshots. A proposal that is waiting for the user is never removed."""

from __future__ import annotations

import asyncio
import shutil

from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState
from agentd.protocol import WAITING

_OPEN = ("working", *WAITING)


def prune(daemon: DaemonState, before: float) -> dict[str, int]:
    """Remove old proposals, and then the conversations and objects that nothing refers to any more."""
    kept = daemon.proposals
    old = [proposal for proposal in kept.all() if proposal.state not in _OPEN and proposal.updated < before]
    for proposal in old:
        kept.remove(proposal.id)
    wanted = {*daemon.scheduler.jobs, *(proposal.conversation or proposal.id for proposal in kept.all())}
    for folder in daemon.conversations.glob("*"):
        if folder.name not in wanted:
            shutil.rmtree(folder, ignore_errors=True)
    return {"proposals": len(old), "objects": free_objects(daemon)}


async def on_gc(client: ClientSession) -> dict[str, int]:
    return {"objects": free_objects(client.daemon)}


def free_objects(daemon: DaemonState) -> int:
    """Delete the private objects that no record needs, and count them. While work is under way, this is put off."""
    if daemon.scheduler.jobs or any(request is not asyncio.current_task() for request in daemon.requests):
        daemon.when_idle.add(free_objects)
        return 0
    repository, store, kept = daemon.repository, daemon.store, daemon.proposals
    commits: list[str | None] = []
    for proposal in kept.all():
        if proposal.state in (*_OPEN, "applied"):
            unconfirmed = kept.unconfirmed(proposal.id)
            commits += [proposal.base, proposal.head, proposal.landed, unconfirmed.landed if unconfirmed else None]
    findings = store.findings()
    commits += [tracked.finding.proof.commit for tracked in findings if tracked.finding.proof]
    reviewed = {tree for tracked in findings for tree in (tracked.base, tracked.tree)}
    freed = repository.objects.retain([*repository.with_parents(filter(None, commits)), *filter(None, reviewed)])
    if freed:
        repository.close()  # Its reader still has the deleted packs open.
    return freed
