"""The methods for trust, for clean-up, and for the daemon's own state."""

from __future__ import annotations

import asyncio
import json
import sys
from collections import Counter
from contextlib import suppress
from importlib import import_module

from agentd.daemon.features import functions_for
from agentd.daemon.upkeep import prune, retention_days
from agentd.errors import AgentdError, UsageError
from agentd.git.pool import remove_orphans
from agentd.hashing import digest
from agentd.jobs.session import ClientSession
from agentd.model.endpoint import DEFAULT_URL, Endpoint
from agentd.model.messages import ModelError
from agentd.protocol import Answer, Nothing
from agentd.protocol.management import (
    DaemonStatus,
    DaemonStopped,
    TrustListing,
    TrustRequest,
    TrustState,
    UntrustedSetting,
)
from agentd.secrets import mask
from agentd.terminal import counted, one_line


async def trust(client: ClientSession, request: TrustRequest) -> Answer[TrustListing | TrustState]:
    """List what awaits trust, or accept a list by its digest, so that the user trusts exactly what they saw."""
    if request.revoke:
        client.trust.revoke()
        return Answer(value=TrustState(trusted=False), text="This repository's settings are no longer trusted.")

    claims = client.awaiting_trust()
    shown = digest([claim.digest for claim in claims])
    if request.accept is not None:
        if request.accept != shown:
            raise UsageError("the settings changed while you were reading them", "Run `agentd trust` again.")
        client.trust.add(claims)
    trusted = request.accept is not None or not claims
    rows = [
        one_line(mask(f"  {claim.source}: {claim.key} = {json.dumps(claim.value, ensure_ascii=False)}"))
        for claim in claims
    ]
    warning = "These settings can run commands, loosen rules, weaken reviews, spend more or redirect traffic:"
    lead = "Trusted:" if trusted else warning
    listed = [
        UntrustedSetting(file=claim.source, key=claim.key, value=mask(json.dumps(claim.value))) for claim in claims
    ]
    return Answer(
        value=TrustListing(trusted=trusted, digest=shown, settings=listed),
        text="\n".join([lead, *rows]) if claims else "Nothing in this repository's settings awaits trust.",
    )


async def gc(client: ClientSession, _: Nothing) -> Answer[dict[str, int]]:
    daemon = client.daemon
    removed = Counter(prune(daemon, retention_days(client.layers(), daemon.folder)))
    for collect in functions_for("on_gc"):
        removed.update(await collect(client))
    removed["worktrees"] = await daemon.pool.clear(client.worktree_folder)
    removed["worktrees"] += await asyncio.to_thread(remove_orphans, client.worktree_folder.parent)
    listed = ", ".join(counted(count, name[:-1]) for name, count in removed.items() if count)
    return Answer(value=dict(removed), text=f"Removed {listed}." if listed else "Nothing to remove.")


async def warm(client: ClientSession, request: Nothing) -> Answer[DaemonStatus]:
    """Get ready for a review: start on the index, and load the SDK and the tools."""
    daemon = client.daemon
    if head := await asyncio.to_thread(client.checkout.resolve, "HEAD"):
        daemon.indexer.advance(daemon.repository.tree(head))
    with suppress(AgentdError, ModelError):  # A review or `doctor` will report it.
        if endpoint := client.endpoint(client.merged().settings):
            # Opening an editor is no reason for a password manager to ask for its password.
            await daemon.connections.client(Endpoint(DEFAULT_URL, "unused") if endpoint.lookup else endpoint)
            import_module("agentd.runner.chain")
    return await status(client, request)


async def status(client: ClientSession, _: Nothing) -> Answer[DaemonStatus]:
    daemon = client.daemon
    value = DaemonStatus(
        **daemon.identity(),
        started=daemon.started,
        jobs=len(daemon.scheduler.jobs),
        indexing=daemon.indexer.busy,
        sdk_loaded="anthropic" in sys.modules,
    )
    return Answer(value=value, text=f"Running: pid {value.pid}, version {value.version}, {counted(value.jobs, 'job')}.")


async def stop(client: ClientSession, _: Nothing) -> Answer[DaemonStopped]:
    client.daemon.stopping.set()
    return Answer(value=DaemonStopped(), text="Stopped.")
