"""Listen for clients, and decide when to stop."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import tempfile
import time
from contextlib import suppress

from agentd import __version__
from agentd.daemon.address import Address
from agentd.daemon.connection import Connection
from agentd.daemon.upkeep import Upkeep
from agentd.errors import AgentdError
from agentd.jobs.state import DaemonState
from agentd.protocol import Hello
from agentd.wire import MAX_REQUEST_BYTES, release

_WATCH_SECONDS = 1.0
_WORTH_COLLECTING = 2000


class Server:
    def __init__(self, daemon: DaemonState) -> None:
        self._daemon = daemon
        self._address = Address(daemon.folder)
        self._requests = daemon.requests
        self._clients: set[Connection] = set()
        self._upkeep = Upkeep(daemon)
        self._retiring = False

    async def listen(self) -> None:
        try:
            self._server = await asyncio.start_unix_server(
                self._serve_client, self._address.path, limit=MAX_REQUEST_BYTES
            )
            self._address.publish()
        except OSError as error:
            raise AgentdError(f"the daemon cannot listen: {error}", "Check that the disk has room.") from error
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._daemon.stopping.set)

    async def serve(self) -> bool:
        """Serve until it is time to stop, and return whether every request had ended by then."""
        daemon, last_active, reason = self._daemon, time.monotonic(), "the daemon was stopped"
        await self._upkeep.clear_leftovers()
        while not daemon.stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(daemon.stopping.wait(), _WATCH_SECONDS)
            if not self._address.is_current():
                reason = "the repository was moved or deleted, or the daemon's socket was"
                break
            if self._outdated and not self._busy:
                break
            if self._busy or self._clients or daemon.indexer.busy:
                last_active = time.monotonic()
            elif time.monotonic() - max(last_active, self._upkeep.last_visit) > self._upkeep.idle_seconds():
                break
            else:
                self._upkeep.tidy_now_and_then()
            if not self._busy:
                self._upkeep.while_idle()
            self._free_memory()
        self._server.close()
        self._address.withdraw()
        await daemon.scheduler.cancel_all("interrupted", reason)
        if self._requests:  # Clients that waited for a job are told how it ended.
            await asyncio.wait(self._requests, timeout=1)
        await daemon.close()
        return not self._requests

    @property
    def _outdated(self) -> bool:
        """Whether a new daemon would do better. A cleaner of old files may have taken the temporary folder."""
        return self._retiring or self._daemon.replaced or not os.path.isdir(tempfile.gettempdir())

    @property
    def _busy(self) -> bool:
        return bool(self._requests or self._daemon.scheduler.jobs)

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(self._daemon, writer, self._greet, self._upkeep.visit)
        self._clients.add(connection)
        try:
            await connection.serve(reader)
        finally:
            self._clients.discard(connection)
            self._free_memory()

    def _free_memory(self) -> None:
        """Collect garbage while idle. The collector counts objects, and misses that a few cycles hold whole files."""
        young, older, _ = gc.get_count()
        if not self._busy and (older or young > _WORTH_COLLECTING):
            gc.collect()

    def _greet(self, hello: Hello) -> bool:
        """Return whether to serve a client. Only a newer one retires a daemon, so two versions never take turns."""
        if hello.common_dir != str(self._daemon.repository.common_dir):
            return False
        self._retiring |= release(hello.version) > release(__version__)
        if self._outdated and not self._busy:
            self._daemon.stopping.set()
        return not self._daemon.stopping.is_set()
