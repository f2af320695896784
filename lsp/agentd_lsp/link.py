"""One checkout's line to its daemon: calls, and a copy of its state that stays current through restarts."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agentd import client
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
        self._loop = asyncio.get_running_loop()
        self._closed = threading.Event()
        self._watching: client.Client | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def finding(self, finding_id: str) -> Finding | None:
        return self.findings.get(self._paths.get(finding_id, ""), {}).get(finding_id)

    def knows(self, name: str) -> bool:
        """Whether it has a finding, proposal, job or request with this id."""
        overview = self.overview
        ids = [each.id for each in overview.proposals] + [each.id for each in overview.jobs]
        return name in self._paths or name in ids or any(each.id == name for each, _ in overview.approvals)

    async def call(self, method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
        """On a connection and a thread of its own, so that no job holds up anything else."""
        answer: asyncio.Future[Json] = self._loop.create_future()

        def settle(result: Json | Exception) -> None:
            if answer.done():
                return
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)

        def ask() -> None:
            try:
                with closing(client.connect(self._location)) as connection:
                    if on_event:
                        connection.share_environment()
                    self._soon(settle, connection.call(method, params, lambda e: self._soon(on_event, e)))
            except Exception as error:
                self._soon(settle, error)

        threading.Thread(target=ask, daemon=True).start()
        for warning in (await answer)["warnings"]:
            self._warn(warning)
        return answer.result()

    def close(self) -> None:
        self._closed.set()
        if watching := self._watching:
            watching.hang_up()

    def _watch(self) -> None:
        # A repository that has never used agentd gets no daemon for being opened, and a stopped one stays stopped.
        connect = client.connect if os.path.isdir(state_dir(self._location.common_dir)) else client.find
        while not self._closed.is_set():
            with suppress(AgentdError):
                if connection := connect(self._location):
                    self._watching = connection
                    with closing(connection):
                        connection.call(
                            "watch", {}, lambda update: self._soon(self._take, Update.model_validate(update))
                        )
            self._soon(self._lose)
            connect = client.find
            self._closed.wait(_RECONNECT_SECONDS)

    def _lose(self) -> None:
        """There is no daemon. Its findings stay, as nothing can change them meanwhile."""
        if self.connected and not self._closed.is_set():
            self.connected = False
            self.overview = self.overview.model_copy(update={"jobs": [], "approvals": []})
            self.teams = []
            self._on_change(self, set())

    def _take(self, update: Update) -> None:
        if self._closed.is_set():
            return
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

    def _soon(self, callback: Callable[..., None] | None, *arguments: object) -> None:
        if callback:
            with suppress(RuntimeError):  # The server has exited.
                self._loop.call_soon_threadsafe(callback, *arguments)
