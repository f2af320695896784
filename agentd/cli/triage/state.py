"""A copy of the daemon's findings, proposals and requests, which is kept current through its restarts."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress

from agentd import async_client
from agentd.async_client import Json
from agentd.errors import AgentdError
from agentd.paths import Location
from agentd.protocol import SEVERITIES, Finding, Proposal
from agentd.protocol.status import Overview, Update

_RECONNECT_SECONDS = 0.5
# The daemon sends no update when a branch other than this checkout's moves.
_RELOAD_SECONDS = 10
_STOPPED = "The daemon has stopped, so this may be out of date. Ctrl-R starts it."


class TriageState:
    def __init__(self, location: Location, on_change: Callable[[], None]) -> None:
        self.location = location
        self.findings: dict[str, Finding] = {}
        self.proposals: list[Proposal] = []
        self.overview = Overview()
        self.status = ""
        """What the daemon says of HEAD's review."""
        self.problem = "Loading the findings."
        """Why the findings here cannot be relied on, if that is so."""
        self.fixing: set[str] = set()
        """The ids of the findings whose fix was started here and has not ended."""
        self.seen_open: dict[str, Finding] = {}
        """Each finding as it was when first seen open, so that it keeps its row once it is cleared."""
        self._on_change = on_change
        self._stale = asyncio.Event()
        self._loading = asyncio.Lock()
        self._decisions = 0

    async def call(self, method: str, params: Json, where: Location | None = None) -> Json:
        """Make a call on a connection of its own, from this checkout or another."""
        with closing(await async_client.connect(where or self.location, color=True)) as connection:
            if method == "fix":
                await connection.share_environment()
            return await connection.call(method, params)

    async def fix(self, finding_id: str, where: Location, *, suggestion: bool) -> Json:
        """Have a finding fixed. If this is cancelled the job goes on, so the finding stays in `fixing`."""
        self.fixing.add(finding_id)
        self._on_change()
        try:
            answer = await self.call("fix", {"ids": [finding_id], "suggestion": suggestion}, where)
        except AgentdError:
            self.fixing.discard(finding_id)
            raise
        await self.reload()
        self.fixing.discard(finding_id)
        return answer

    async def decide(self, method: str, params: Json) -> Json:
        """Dismiss or restore a finding, and show that at once. A reload has to look at every branch."""
        answer = await self.call(method, params)
        decided = answer["value"]
        changes = {"state": decided["state"], "reason": decided["reason"]}
        if known := self.findings.get(decided["id"]):
            self.findings[known.id] = known.model_copy(update=changes)
        self._decisions += 1
        self._stale.set()
        self._on_change()
        return answer

    async def follow(self) -> None:
        await asyncio.gather(self._watch(), self._reload_when_stale())

    async def reload(self) -> None:
        """Fetch the lists again. A daemon that the user has stopped is not started for this."""
        async with self._loading:
            decisions = self._decisions
            try:
                if (connection := await async_client.find(self.location)) is None:
                    raise AgentdError(_STOPPED)
                with closing(connection):
                    findings = (await connection.call("findings", {"all": True}))["value"]
                    proposals = (await connection.call("proposals", {}))["value"]
            except AgentdError as error:
                self.problem = error.in_full if error.hint else error.message
            else:
                if decisions == self._decisions:  # Or this list is older than the user's last decision.
                    self.findings = {finding["id"]: Finding.model_validate(finding) for finding in findings}
                self.proposals = list(map(Proposal.model_validate, proposals))
                still_open = {finding.id: finding for finding in self.findings.values() if finding.state == "open"}
                self.seen_open, self.problem = still_open | self.seen_open, ""
        self._on_change()

    def branches_of(self, finding: Finding) -> list[str]:
        """Return the branches that hold a finding, or that held it before it was fixed."""
        return finding.branches or self.seen_open.get(finding.id, finding).branches

    def listed(self, branch: str | None, severity: str, *, with_closed: bool) -> list[Finding]:
        """Return the findings to show, by branch and then by severity. This checkout's come first."""
        wanted = [
            finding
            for finding in self.findings.values()
            if with_closed or finding.id in self.seen_open
            if branch is None or branch in self.branches_of(finding)
            if severity not in SEVERITIES[: SEVERITIES.index(finding.severity)]
        ]
        # Which come first is settled at the start, so that no row moves when the user switches branches.
        own = {tuple(first.branches) for first in self.seen_open.values() if first.here}

        def place(finding: Finding) -> tuple[bool, list[str], int, str, int]:
            first, branches = self.seen_open.get(finding.id, finding), self.branches_of(finding)
            return tuple(branches) not in own, branches, SEVERITIES.index(finding.severity), first.path, first.line

        return sorted(wanted, key=place)

    def proposal_for(self, finding: Finding) -> Proposal | None:
        """Return the latest fix of a finding that waits for the user, or else the latest that was applied."""
        fixes = [proposal for proposal in self.proposals if finding.id in proposal.fixes]
        usable = [proposal for proposal in fixes if proposal.waiting or proposal.state == "applied"]
        return max(usable, key=lambda proposal: (proposal.waiting, proposal.updated), default=None)

    async def _watch(self) -> None:
        while True:
            with suppress(AgentdError):
                if connection := await async_client.find(self.location):
                    self._stale.set()
                    with closing(connection):
                        await connection.call("watch", {}, self._take_update)
            if self.problem != _STOPPED:
                self.overview, self.status, self.problem = Overview(), "", _STOPPED
                self._on_change()
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _take_update(self, notification: Json) -> None:
        update = Update.model_validate(notification)
        overview = update.overview or self.overview
        if update.findings or update.status or overview.proposals != self.overview.proposals:
            self._stale.set()
        self.overview, self.status = overview, update.status.text if update.status else self.status
        self._on_change()

    async def _reload_when_stale(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), _RELOAD_SECONDS)
            self._stale.clear()
            await self.reload()
