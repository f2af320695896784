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
from agentd.protocol import WAITING, Answer, Nothing, Overview, Unread, Update, Usage
from agentd.review.backlog import backlog_of
from agentd.review.head import last_failure
from agentd.review.jobs import reviews_of
from agentd.status.briefs import job_briefs, proposal_briefs
from agentd.store.records import Tracked

_GATHER_SECONDS = 0.05
# Nothing tells the daemon that the user has switched branches.
_LOOK_AGAIN_SECONDS = 2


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

    daemon.store.on_findings.add(note_findings)
    daemon.watchers.add(changed)
    teams = None
    try:
        branch, overviews = _branch(client), _Overviews(client)
        shown, listed = await overviews.now(branch), await list_findings(daemon, client.checkout)
        client.push(
            "update", Update(findings=[finding for finding in listed if finding.state == "open"], overview=shown)
        )
        # Apart from the overview, which must not wait for a lock on a team's files.
        teams = asyncio.create_task(team_views.inform_editor(client))
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _LOOK_AGAIN_SECONDS)
                await asyncio.sleep(_GATHER_SECONDS)
            if changed.is_set() or branch != _branch(client):
                changed.clear()
                branch, ids = _branch(client), list(saved)
                saved.clear()
                await send_findings(ids)
                if (now := await overviews.now(branch)) != shown:
                    client.push("update", Update(overview=(shown := now)))
    finally:
        if teams:
            teams.cancel()
        daemon.store.on_findings.discard(note_findings)
        daemon.watchers.discard(changed)


class _Overviews:
    """Makes one client's overviews. Every event of a job leads to one, so git is asked only when needed."""

    def __init__(self, client: ClientSession) -> None:
        self._client = client
        self._asked_at: tuple[str, int] | None = None
        self._unread_commits: Unread | None = None

    async def now(self, branch: str) -> Overview:
        client, daemon = self._client, self._client.daemon
        spent = Usage()
        with suppress(AgentdError):
            spent = sum(client.spending.by_model(1, everywhere=False).values(), spent)
        if (moment := (branch, backlog_of(daemon).ledger.version)) != self._asked_at:
            self._asked_at = moment
            with suppress(AgentdError):
                self._unread_commits = await last_failure(client)
        return Overview(
            # An editor offers the same actions for every waiting proposal, and shows its flaws beside them.
            proposals=[
                brief.model_copy(update={"state": "ready"}) if brief.state in WAITING else brief
                for brief in proposal_briefs(client)
            ],
            jobs=job_briefs(client),
            approvals=[(approval, approval_request(approval, client.style)) for approval in daemon.approvals.pending()],
            unread=self._unread_commits or reviews_of(daemon).unread_snapshots.get(client.root),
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
