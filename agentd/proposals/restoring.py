"""Let an editor take back a discard, which is a single click there."""

from __future__ import annotations

import time

from agentd.errors import UsageError
from agentd.jobs.session import ClientSession
from agentd.proposals.applier import expect
from agentd.proposals.methods import discard
from agentd.protocol import WAITING, Answer, ById, Proposal

_RESTORABLE_SECONDS = 3600


async def discard_for_now(client: ClientSession, request: ById) -> Answer[Proposal]:
    """Discard a proposal, and keep its files for an hour."""
    kept = client.daemon.proposals
    kept.save(expect(kept.find(request.id), *WAITING), restorable_until=time.time() + _RESTORABLE_SECONDS)
    return await discard(client, request)


async def restore(client: ClientSession, request: ById) -> Answer[Proposal]:
    kept = client.daemon.proposals
    proposal = kept.find(request.id)
    if proposal.state != "discarded":
        raise UsageError(f"{proposal.id} is not discarded")
    if proposal.restorable_until < time.time():
        raise UsageError(f"{proposal.id} is gone for good", "Only an editor's discard can be undone, for an hour.")
    return Answer(value=kept.save(proposal, state="ready", restorable_until=0), text=f"Restored {proposal.id}.")
