"""Keep a running team's roster file up to date, without making anyone wait for the disk."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from agentd.errors import AgentdError
from agentd.protocol.teams import Member, Roster
from agentd.store.team_files.team import TeamFiles

# Writing the roster at once would slow down the request of a teammate that has just been woken.
_GATHER_SECONDS = 0.1

_log = logging.getLogger(__name__)


class RosterWriter:
    def __init__(self, team_files: TeamFiles, first_roster: Roster, members: Callable[[], list[Member]]) -> None:
        self._team_files, self._first_roster, self._members = team_files, first_roster, members
        self._stale = False
        self._hurry = asyncio.Event()
        self._writing: asyncio.Task[None] | None = None
        self._stamp = team_files.stamp()

    def changed(self) -> None:
        self._stale = True
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write())

    def check(self) -> None:
        """Write the roster again if another process has changed or damaged the file."""
        if self._team_files.stamp() != self._stamp:
            self.changed()

    async def flush(self) -> None:
        self.changed()
        self._hurry.set()
        assert self._writing
        await asyncio.shield(self._writing)

    async def _write(self) -> None:
        while self._stale:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _GATHER_SECONDS)
            self._stale = False
            try:
                await asyncio.to_thread(self._merge, self._members())
            except (AgentdError, OSError) as error:
                _log.warning("could not record the team %s: %s", self._team_files.name, error)
        self._hurry.clear()

    def _merge(self, ours: list[Member]) -> None:
        """Write our members to the roster. What another program has added stays, and a damaged file is replaced."""

        def merged(filed: Roster) -> Roster:
            members = {member.name: member for member in filed.members}
            for member in ours:
                members[member.name] = members.get(member.name, member).model_copy(update=dict(member))
            return (filed if filed.job else self._first_roster).model_copy(update={"members": list(members.values())})

        self._team_files.change(merged)
        self._stamp = self._team_files.stamp()
