"""Let go of old proposals and proofs. A proposal that is waiting for the user is never removed."""

from __future__ import annotations

import shutil
from pathlib import Path

from agentd.edits import proof, proposals
from agentd.git.repository import Repository
from agentd.store.proposals import Proposals
from agentd.store.store import Store


def prune_edits(repository: Repository, store: Store, kept: Proposals, before: float) -> int:
    """Returns how many proposals went."""
    old = [each for each in kept.all() if each.state not in ("working", "ready") and each.updated < before]
    for proposal in old:
        proposals.remove(repository, kept, proposal)
    for ref in repository.git.text("for-each-ref", "--format=%(refname)", proof.REFS).split():
        if store.known(ref.removeprefix(proof.REFS)) is None:
            repository.git.run("update-ref", "-d", ref)
    return len(old)


def prune_conversations(folder: Path, kept: Proposals, running: set[str]) -> None:
    """Each has the name of a job, or one that a proposal refers to."""
    wanted = running | {each.conversation or each.id for each in kept.all()}
    for each in folder.glob("*"):
        if each.name not in wanted:
            shutil.rmtree(each, ignore_errors=True)
