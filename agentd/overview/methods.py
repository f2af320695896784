"""Keep an editor up to date: every open finding, then each change to them, and an overview whenever it changes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from agentd.errors import AgentdError
from agentd.findings.listing import list_findings
from agentd.jobs.render import approval_request
from agentd.jobs.session import ClientSession
from agentd.orchestration.teams import view_methods as team_views
from agentd.proposals.render import has_failures
from agentd.protocol import Answer, JobBrief, Nothing, Overview, ProposalBrief, Update, Usage
from agentd.review.jobs import reviews_of
from agentd.store.records import Tracked

_GATHER_SECONDS = 0.05
# Nothing tells the daemon that the user has switched branches.
_LOOK_AGAIN_SECONDS = 2
_APPLIED_SHOWN = 5


async def watch(client: ClientSession, _: Nothing) -> Answer[None]:
    """Never answers. It does not count as work, so it keeps no old daemon from retiring."""
    daemon, changed = client.daemon, asyncio.Event()

    saved: set[str] = set()

    def note_findings(findings: Sequence[Tracked]) -> None:
        saved.update(tracked.finding.id for tracked in findings)
        changed.set()

    async def send_findings(ids: Iterable[str]) -> None:
        if listed := await list_findings(daemon, client.checkout, list(filter(None, map(daemon.store.known, ids)))):
            client.push("update", Update(findings=listed))

    shown = _overview(client)
    client.push(
        "update",
        Update(
            findings=[finding for finding in await list_findings(daemon, client.checkout) if finding.state == "open"],
            overview=shown,
        ),
    )
    daemon.store.on_findings.add(note_findings)
    daemon.watchers.add(changed)
    # Apart from the overview, which must not wait for a lock on a team's files.
    teams = asyncio.create_task(team_views.inform_editor(client))
    try:
        branch = _branch(client)
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _LOOK_AGAIN_SECONDS)
                await asyncio.sleep(_GATHER_SECONDS)
            if changed.is_set() or branch != _branch(client):
                changed.clear()
                branch, ids = _branch(client), list(saved)
                saved.clear()
                await send_findings(ids)
                if (now := _overview(client)) != shown:
                    client.push("update", Update(overview=(shown := now)))
    finally:
        teams.cancel()
        daemon.store.on_findings.discard(note_findings)
        daemon.watchers.discard(changed)


def _overview(client: ClientSession) -> Overview:
    daemon = client.daemon
    kept = daemon.proposals.all()
    applied = [each for each in kept if each.state == "applied" and each.applied_in == str(client.root)]
    proposals = [*(each for each in kept if each.state in ("working", "ready")), *applied[:_APPLIED_SHOWN]]
    spent = Usage()
    with suppress(AgentdError):
        spent = sum(client.spending.by_model(1, everywhere=False).values(), spent)
    unread = reviews_of(daemon).unread_snapshots.get(client.root)
    return Overview(
        proposals=[
            ProposalBrief(
                **each.model_dump(include={"id", "title", "state", "partial"}),
                failing=has_failures(each),
                files=[file.path for file in each.files],
            )
            for each in proposals
        ],
        jobs=[
            JobBrief(
                **job.record.model_dump(include={"id", "kind", "title", "state"}),
                status=job.status,
                cost=job.budget.usage.cost_usd,
            )
            for job in daemon.scheduler.jobs.values()
        ],
        approvals=[(each, approval_request(each, client.style)) for each in daemon.approvals.pending()],
        unread=unread,
        cost_today=spent.cost_usd,
    )


def _branch(client: ClientSession) -> str:
    """As `Checkout.branch`, but cheap enough to repeat."""
    try:
        head = (client.checkout.git.git_dir / "HEAD").read_text(errors="surrogateescape").strip()
    except OSError:
        return "HEAD"
    if head.endswith("/.invalid"):  # The repository keeps its refs in a reftable.
        return client.checkout.branch()
    return head.removeprefix("ref: ") if head.startswith("ref: ") else "HEAD"
