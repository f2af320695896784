"""The chat's line to the daemon, which outlasts a restart."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from agentd import client, terminal
from agentd.paths import locate

Json = dict[str, Any]


class Link:
    """Jobs run on one lasting connection, by which the daemon knows that the user is still there."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._location = locate()
        self._lasting: client.Client | None = None

    async def ask(self, method: str, params: Json) -> Json:
        """On a connection of its own, as the lasting one may be in the middle of a call."""
        with closing(await self._connect()) as connection:
            return await self._call(connection, method, params)

    async def run(self, method: str, params: Json, on_event: Callable[[Json], None]) -> Json:
        (await self._connect()).close()
        connection = self._lasting
        assert connection
        loop = asyncio.get_running_loop()

        def pass_on(logged: Json) -> None:
            loop.call_soon_threadsafe(on_event, logged)

        await asyncio.to_thread(connection.share_environment, params.get("mcp_config"))
        return await self._call(connection, method, params, pass_on)

    def close(self) -> None:
        if self._lasting:
            self._lasting.hang_up()
            self._lasting.close()
            self._lasting = None

    async def _connect(self) -> client.Client:
        """A new connection. The lasting one is made anew too, if it leads to another daemon."""
        connect = partial(client.connect, self._location, color=terminal.wants_color(sys.stdout))
        fresh = await asyncio.to_thread(connect)
        if self._lasting and self._lasting.daemon["pid"] != fresh.daemon["pid"]:
            self.close()
            self._say("The daemon had stopped and runs again. The conversation is kept.")
        self._lasting = self._lasting or await asyncio.to_thread(connect)
        return fresh

    async def _call(
        self, connection: client.Client, method: str, params: Json, on_event: Callable[[Json], None] | None = None
    ) -> Json:
        try:
            answer = await asyncio.to_thread(connection.call, method, params, on_event)
        except asyncio.CancelledError:
            connection.hang_up()  # Or the thread would keep the process alive.
            raise
        for warning in answer["warnings"]:
            self._say(warning)
        return answer
