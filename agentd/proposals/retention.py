"""Let go of old proposals and of snapshots. A proposal that is waiting for the user is never removed."""

from __future__ import annotations

import shutil
from pathlib import Path

from agentd.git.repository import Repository
from agentd.store.proposals import Proposals
from agentd.store.store import Store

_WAITING = ("working", "ready")


def prune_proposals(kept: Proposals, before: float) -> int:
    """Returns how many proposals went."""
    old = [proposal for proposal in kept.all() if proposal.state not in _WAITING and proposal.updated < before]
    for proposal in old:
        kept.remove(proposal.id)
    return len(old)


def free_objects(repository: Repository, store: Store, kept: Proposals) -> int:
    """Delete every private object that no record needs, and count them. No job or request may be under way."""
    commits: list[str | None] = []
    for proposal in kept.all():
        if proposal.state in (*_WAITING, "applied"):
            unconfirmed = kept.unconfirmed(proposal.id)
            commits += [proposal.base, proposal.head, proposal.landed, unconfirmed.landed if unconfirmed else None]
    findings = store.findings(only_open=False)
    commits += [tracked.finding.proof.commit for tracked in findings if tracked.finding.proof]
    unfixed = [tracked for tracked in findings if tracked.finding.state != "fixed"]
    reviewed = {tree for tracked in unfixed for tree in (tracked.base, tracked.tree)}
    freed = repository.objects.retain([*repository.with_parents(filter(None, commits)), *filter(None, reviewed)])
    if freed:
        repository.close()  # Its reader still has the deleted packs open.
    return freed


def prune_conversations(folder: Path, kept: Proposals, running: set[str]) -> None:
    """Each has the name of a job, or one that a proposal refers to."""
    wanted = running | {each.conversation or each.id for each in kept.all()}
    for each in folder.glob("*"):
        if each.name not in wanted:
            shutil.rmtree(each, ignore_errors=True)
