"""Keep an editor up to date with a checkout, and tell it where findings are in the text that it has."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from agentd.errors import AgentdError
from agentd.findings.listing import list_findings, versions_of
from agentd.git.diff import changed_entries
from agentd.jobs.render import approval_request
from agentd.jobs.session import ClientSession
from agentd.model import keychain
from agentd.orchestration.teams import views as team_views
from agentd.proposals.standing import CheckoutView
from agentd.protocol import Answer, Finding, JobRecord, Nothing, Proposal, Unread, Usage
from agentd.protocol.findings import LocateRequest
from agentd.protocol.status import HoldRequest, Overview, StatusBrief, Update
from agentd.review.backlog import backlog_of
from agentd.review.head_state import last_failure
from agentd.review.jobs import reviews_of
from agentd.status.briefs import job_briefs, proposal_briefs
from agentd.status.methods import status_brief
from agentd.store.records import Tracked, path_key

_GATHER_SECONDS = 0.05
# Nothing tells the daemon that the user has switched branches, or has committed without its hooks.
_LOOK_AGAIN_SECONDS = 1
_FAILURE_SHOWN_SECONDS = 3600
_JOBS_SEARCHED = 20


async def locate(client: ClientSession, request: LocateRequest) -> Answer[list[Finding]]:
    """Answer with the open findings in some files, and the named ones wherever they are. No others are loaded."""
    store = client.daemon.store
    named = [*store.findings_with(list(map(path_key, request.paths))), *filter(None, map(store.known, request.ids))]
    candidates = {tracked.finding.id: tracked for tracked in named if tracked.finding.state == "open"}
    located = await asyncio.to_thread(_in_files, client, request, list(candidates.values())) if candidates else []
    return Answer(value=located)


def _in_files(client: ClientSession, request: LocateRequest, candidates: Sequence[Tracked]) -> list[Finding]:
    files, *_ = versions_of(client.daemon.repository, client.checkout, request.buffers)
    located, paths = [], set(request.paths)
    for found in files.holding(candidates):
        is_asked_for = found.place.path in paths or found.tracked.finding.id in request.ids
        if is_asked_for and not found.sighting.in_history:
            finding = files.shown(found)
            # A suggestion replaces whole lines, so it would wipe out a comment that the user has added to them.
            is_as_reviewed = finding.quote.split() == found.tracked.finding.quote.split()
            located.append(finding if is_as_reviewed else finding.model_copy(update={"suggestion": None}))
    return located


async def hold_unsaved(client: ClientSession, request: HoldRequest) -> Answer[None]:
    """Count a file as unsaved in an editor for as long as this call stays open.

    The editor closes it once the text is saved or dropped, and it also closes if the editor is killed.
    """
    holders, file = reviews_of(client.daemon).unsaved_holders, (client.root, request.path)
    holders[file] = holders.get(file, 0) + 1
    try:
        await asyncio.Event().wait()
        return Answer(value=None)
    finally:
        holders[file] -= 1


async def watch(client: ClientSession, _: Nothing) -> Answer[None]:
    """Send updates until the client leaves. This does not count as work, so an old daemon can still retire."""
    watcher = _Watcher(client)
    client.daemon.store.on_findings.add(watcher.note_saved)
    tasks: list[asyncio.Task[None]] = []
    try:
        await watcher.send_everything()
        # These run side by side, so that neither the built-in checks nor a lock on a team's files delays the rest.
        senders = (watcher.send_changes(), watcher.send_statuses(), team_views.inform_editor(client))
        tasks = list(map(asyncio.create_task, senders))
        await asyncio.gather(*tasks)
        return Answer(value=None)
    finally:
        for task in tasks:
            task.cancel()
        client.daemon.store.on_findings.discard(watcher.note_saved)


class _Watcher:
    """Tells one client what has changed. Each event of a job wakes it, so it asks git only if the answer may differ."""

    def __init__(self, client: ClientSession) -> None:
        self._client, self._daemon = client, client.daemon
        self._head: str | None = None
        self._paths: dict[str, str] = {}
        """The path that the client last got for each finding, by the finding's id."""
        self._unsent: set[str] = set()
        self._saves = 0
        self._overview = Overview()
        self._unread_commits: Unread | None = None
        self._history: object = None
        self._history_changes = 0
        self._proposals: list[Proposal] = []
        """The proposals in the states that are true for this checkout and its branch."""
        self._proposals_stamp: object = None

    def note_saved(self, findings: Sequence[Tracked]) -> None:
        self._unsent.update(tracked.finding.id for tracked in findings)
        self._saves += 1
        self._daemon.changed()

    async def send_everything(self) -> None:
        self._head = await asyncio.to_thread(self._client.checkout.resolve, "HEAD")
        await self._follow_history()
        listed = await list_findings(self._daemon, self._client.checkout)
        await self._follow_proposals()
        self._send([finding for finding in listed if finding.state == "open"], self._new_overview())

    async def send_changes(self) -> None:
        async for _ in self._daemon.wakeups(_GATHER_SECONDS, lambda: _LOOK_AGAIN_SECONDS):
            await self._follow_history()
            ids, self._unsent = self._unsent, set()
            stored = list(filter(None, map(self._daemon.store.known, ids)))
            listed = await list_findings(self._daemon, self._client.checkout, stored)
            await self._follow_proposals()
            if (overview := self._new_overview()) != self._overview or listed:
                self._send(listed, overview)

    async def send_statuses(self) -> None:
        sent, inputs, reviews = None, None, reviews_of(self._daemon)
        async for _ in self._daemon.wakeups(_GATHER_SECONDS, lambda: _LOOK_AGAIN_SECONDS):
            jobs = [(job.id, job.record.state) for job in self._daemon.scheduler.jobs.values()]
            uncommitted, keys = self._uncommitted_stamp(), keychain.logins(os.environ)
            if (now := (self._history_stamp(), self._saves, jobs, reviews.is_busy, uncommitted, keys)) == inputs:
                continue
            inputs = now
            try:
                status = await status_brief(self._client)
            except AgentdError as error:
                status = StatusBrief(state="not-reviewed", text=f"The status is not known: {error.in_full}")
            if status != sent:
                self._client.push("update", Update(status=(sent := status)))

    def _send(self, findings: list[Finding], overview: Overview) -> None:
        self._paths |= {finding.id: finding.path for finding in findings}
        self._overview = overview
        self._client.push("update", Update(findings=findings, overview=overview))

    async def _follow_history(self) -> None:
        """Bring up to date what depends on the refs: unread commits, and findings in the files that HEAD changed."""
        if (history := (self._history_stamp(), self._is_reviewing())) == self._history:
            return
        self._history = history
        self._history_changes += 1
        with suppress(AgentdError):
            failure = await last_failure(self._client)
            self._unread_commits = None if self._is_reviewing() else failure
            before, self._head = self._head, await asyncio.to_thread(self._client.checkout.resolve, "HEAD")
            if before and self._head and before != self._head and self._daemon.store.has_findings():
                files = await asyncio.to_thread(changed_entries, self._daemon.repository, before, self._head)
                paths = {file.path for file in files}
                stored = self._daemon.store.findings_with(list(map(path_key, paths)))
                self._unsent.update(tracked.finding.id for tracked in stored)
                self._unsent.update(finding_id for finding_id, path in self._paths.items() if path in paths)

    async def _follow_proposals(self) -> None:
        """An apply on one branch leaves a proposal waiting on another, which only git can tell."""
        kept = self._daemon.proposals.all()
        if (stamp := (self._history_changes, kept)) == self._proposals_stamp:
            return
        self._proposals_stamp, self._proposals = stamp, kept
        with suppress(AgentdError):
            place = CheckoutView(self._daemon.repository, self._client.checkout)
            self._proposals = await asyncio.to_thread(list, map(place.view, kept))

    def _is_reviewing(self) -> bool:
        """A commit is on record as unread while its review is being queued, which is no failure."""
        reviews = reviews_of(self._daemon)
        return reviews.is_busy or reviews.queueing.locked()

    def _history_stamp(self) -> object:
        """Return a value that changes with any ref, and with the record of what was read. It starts no process."""
        own, common = self._client.checkout.git.git_dir, self._daemon.repository.common_dir
        # Git replaces a ref's file by renaming another, which changes the time of its folder.
        folders = [Path(folder) for folder, _, _ in os.walk(common / "refs")]
        paths = (own / "HEAD", own / "reftable", common / "reftable", common / "packed-refs", *folders)
        return _times_of(paths), backlog_of(self._daemon).ledger.version

    def _uncommitted_stamp(self) -> object:
        """Return a value that changes with a failed review of uncommitted work, and when that work may have gone."""
        reviews = reviews_of(self._daemon)
        if (unread := reviews.unread_snapshot(self._client.root)) is None:
            return None
        return unread, _times_of(self._client.folder / path for path in unread.paths), dict(reviews.unsaved_holders)

    def _new_overview(self) -> Overview:
        client, daemon = self._client, self._daemon
        spent = Usage()
        with suppress(AgentdError):
            spent = sum(client.spending.by_model(1, everywhere=False).values(), spent)
        ended = [job for job in daemon.store.jobs(limit=_JOBS_SEARCHED) if job.root == str(client.root) and job.ended]
        return Overview(
            proposals=[brief for brief in proposal_briefs(client, self._proposals) if self._belongs_here(brief.root)],
            jobs=[brief for brief in job_briefs(client) if self._belongs_here(brief.root)],
            failures=_failures(ended),
            conversation=self._conversation(ended),
            history=self._history_changes,
            approvals=[(approval, approval_request(approval, client.style)) for approval in daemon.approvals.pending()],
            unread=self._unread_commits or reviews_of(daemon).unread_snapshot(client.root),
            cost_today=spent.cost_usd,
        )

    def _belongs_here(self, root: str | None) -> bool:
        """Tell whether work that was started in a checkout is this one's. Every checkout has that of a removed one."""
        return root is None or root == str(self._client.root) or not os.path.isdir(root)

    def _conversation(self, ended: Sequence[JobRecord]) -> JobRecord | None:
        latest = next((job for job in ended if job.kind in ("edit", "revise", "fix") and not job.background), None)
        if latest is None or latest.state != "complete":
            return None
        made = [proposal for proposal in self._proposals if latest.id in proposal.jobs]
        return latest if made and all(proposal.state == "empty" for proposal in made) else None


def _times_of(paths: Iterable[Path]) -> list[int]:
    times = []
    for path in paths:
        with suppress(OSError):
            times.append(path.stat().st_mtime_ns)
    return times


def _failures(ended: Sequence[JobRecord]) -> list[JobRecord]:
    """Return the jobs that have failed within the hour, and since the last one that succeeded."""
    failures = []
    for job in ended:
        if job.kind == "review":
            continue
        if job.state == "complete" or (job.ended or 0) < time.time() - _FAILURE_SHOWN_SECONDS:
            break
        if job.state in ("incomplete", "interrupted"):
            failures.append(job)
    return failures
