"""Talk to a repository's daemon from an event loop, as the chat, the language server and Temporal workers do.

It is apart from `agentd.client` because git hooks import that, and cannot wait for asyncio to load.
"""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

from agentd import client, wire
from agentd.paths import Location

Json = dict[str, Any]


class AsyncClient:
    """A connection takes one call at a time, since a notification does not say which call it belongs to."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, location: Location, daemon_pid: int
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._location = location
        self._calls = 0
        self.daemon_pid = daemon_pid

    async def call(self, method: str, params: Json, on_event: Callable[[Json], None] | None = None) -> Json:
        self._calls += 1
        self._writer.write(client.encode_request(self._calls, method, params))
        try:
            while "id" not in (message := await self._receive()):
                if on_event:
                    on_event(message["params"])
        except BaseException:
            self.close()  # The answer would otherwise be taken for that of the next call.
            raise
        return client.result_of(message)

    async def share_environment(self, mcp_config: list[str] | None = None) -> None:
        """Pass on the further variables that are named for the sandbox, lifecycle hooks and MCP servers."""
        wanted = await self.call("environment", {"mcp_config": mcp_config} if mcp_config else {})
        if env := {name: os.environ[name] for name in wanted["value"] if name in os.environ}:
            await self.call("environment", {"env": env})

    def close(self) -> None:
        self._writer.transport.abort()

    async def _receive(self) -> Json:
        try:
            message: Json = wire.decode(await self._reader.readuntil())
        except (OSError, asyncio.IncompleteReadError) as error:
            raise client.DaemonLost(self._location) from error
        return message


async def connect(location: Location, *, color: bool = False) -> AsyncClient:
    """Connect to the daemon, which is started if need be."""
    return await _take_over(await asyncio.to_thread(client.connect, location, color=color))


async def find(location: Location) -> AsyncClient | None:
    """Connect to the running daemon, unless there is none or it is an older one."""
    connection = await asyncio.to_thread(client.find, location)
    if connection and connection.daemon_is_older:
        connection.close()
        return None
    return await _take_over(connection) if connection else None


async def _take_over(connection: client.Client) -> AsyncClient:
    streams = await asyncio.open_unix_connection(sock=socket.socket(fileno=connection.detach()), limit=sys.maxsize)
    return AsyncClient(*streams, connection.location, connection.daemon["pid"])
