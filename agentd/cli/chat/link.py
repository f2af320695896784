"""The chat's connection to the daemon, which is made again when the daemon restarts."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import closing

from agentd import async_client, terminal
from agentd.async_client import AsyncClient, Json
from agentd.paths import locate


class ChatLink:
    """Jobs run on one lasting connection, by which the daemon knows that the user is still there."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._location = locate()
        self._lasting: AsyncClient | None = None

    async def ask(self, method: str, params: Json) -> Json:
        """Make a call on a connection of its own, as the lasting one may be in the middle of a job."""
        with closing(await self._connect()) as connection:
            await self._lasting_connection(connection.daemon_pid)
            return self._show_warnings(await connection.call(method, params))

    async def run(self, method: str, params: Json, on_event: Callable[[Json], None]) -> Json:
        """Run a job on the lasting connection."""
        with closing(await self._connect()) as current:
            connection = await self._lasting_connection(current.daemon_pid)
        await connection.share_environment(params.get("mcp_config"))
        return self._show_warnings(await connection.call(method, params, on_event))

    def close(self) -> None:
        if self._lasting:
            self._lasting.close()
            self._lasting = None

    async def _connect(self) -> AsyncClient:
        return await async_client.connect(self._location, color=terminal.wants_color(sys.stdout))

    async def _lasting_connection(self, daemon_pid: int) -> AsyncClient:
        """Return the lasting connection, which is made again if it led to another daemon than the running one."""
        if self._lasting and self._lasting.daemon_pid != daemon_pid:
            self.close()
            self._say("The daemon had stopped and runs again. The conversation is kept.")
        self._lasting = self._lasting or await self._connect()
        return self._lasting

    def _show_warnings(self, answer: Json) -> Json:
        for warning in answer["warnings"]:
            self._say(warning)
        return answer
