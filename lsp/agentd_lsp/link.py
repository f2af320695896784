"""One checkout's connection to its daemon: calls, and a copy of its state that stays current through restarts."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agentd import async_client
from agentd.errors import AgentdError
from agentd.paths import Location, state_dir
from agentd.protocol import Finding, Overview, TeamView, Update

Json = dict[str, Any]

_RECONNECT_SECONDS = 0.3


class Link:
    def __init__(
        self, location: Location, on_change: Callable[[Link, set[str]], None], warn: Callable[[str], None]
    ) -> None:
        """`on_change` gets the paths whose findings changed."""
        assert location.root is not None
        self.root = Path(location.root)
        self.connected = False
        self.findings: dict[str, dict[str, Finding]] = {}
        """The open ones, by path and id."""
        self.overview = Overview()
        self.teams: list[TeamView] = []
        self._location = location
        self._on_change = on_change
        self._warn = warn
        self._paths: dict[str, str] = {}
        self._closed = False
        self._watching = asyncio.create_task(self._watch())

    def finding(self, finding_id: str) -> Finding | None:
        return self.findings.get(self._paths.get(finding_id, ""), {}).get(finding_id)

    def knows(self, name: str) -> bool:
        """Whether it has a finding, proposal, job or request with this id."""
        overview = self.overview
        ids = [each.id for each in overview.proposals] + [each.id for each in overview.jobs]
        return name in self._paths or name in ids or any(each.id == name for each, _ in overview.approvals)

    async def call(self, method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
        """Make a call on a connection of its own, so that no job holds up anything else."""
        with closing(await async_client.connect(self._location)) as connection:
            if on_event:
                await connection.share_environment()
            answer = await connection.call(method, params, on_event)
        for warning in answer["warnings"]:
            self._warn(warning)
        return answer

    def close(self) -> None:
        self._closed = True
        self._watching.cancel()

    async def _watch(self) -> None:
        # A repository that has never used agentd gets no daemon for being opened, and a stopped one stays stopped.
        connect = async_client.connect if os.path.isdir(state_dir(self._location.common_dir)) else async_client.find
        # Each update is a callback of its own, so that a failure to show one is logged and the next still arrives.
        soon = asyncio.get_running_loop().call_soon

        def take_soon(notification: Json) -> None:
            soon(self._take, notification)

        while True:
            with suppress(AgentdError):
                if connection := await connect(self._location):
                    with closing(connection):
                        await connection.call("watch", {}, take_soon)
            soon(self._lose)
            connect = async_client.find
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _lose(self) -> None:
        """There is no daemon. Its findings stay, as nothing can change them meanwhile."""
        if self.connected and not self._closed:
            self.connected = False
            self.overview = self.overview.model_copy(update={"jobs": [], "approvals": []})
            self.teams = []
            self._on_change(self, set())

    def _take(self, notification: Json) -> None:
        if self._closed:
            return
        update = Update.model_validate(notification)
        changed: set[str] = set()
        if not self.connected:  # The first update has everything.
            changed = set(self.findings)
            self.findings, self._paths = {}, {}
            self.connected = True
        for finding in update.findings:
            if old_path := self._paths.pop(finding.id, None):
                del self.findings[old_path][finding.id]
                changed.add(old_path)
            if finding.state == "open":
                self._paths[finding.id] = finding.path
                self.findings.setdefault(finding.path, {})[finding.id] = finding
                changed.add(finding.path)
        if update.overview:
            if update.overview.unread != self.overview.unread:
                changed.update(
                    path for each in (self.overview, update.overview) if each.unread for path in each.unread.paths
                )
            self.overview = update.overview
        if update.teams is not None:
            self.teams = update.teams
        self._on_change(self, changed)
