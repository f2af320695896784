"""Adapt pygls to requests that are cancelled while they run, and to an editor that goes away."""

from __future__ import annotations

import asyncio
import os
import sys
from contextlib import suppress
from functools import cached_property

from pygls.exceptions import JsonRpcRequestCancelled
from pygls.protocol import LanguageServerProtocol

_LOOK_AGAIN_SECONDS = 2


class Protocol(LanguageServerProtocol):
    """Lets a command decide where it can stop. pygls would answer that it was cancelled, and let it carry on."""

    @cached_property
    def _cancelled(self) -> set[int | str]:
        return set()

    def stop_if_cancelled(self) -> None:
        """End the request that is being served, if the editor has cancelled it."""
        if self.msg_id in self._cancelled:
            raise JsonRpcRequestCancelled

    def _handle_cancel_notification(self, msg_id: int | str) -> None:
        if request := self._request_futures.get(msg_id):
            self._cancelled.add(msg_id)
            request.add_done_callback(lambda _: self._cancelled.discard(msg_id))


class EditorOutput:
    """Standard output, which drops what is written once the editor has gone.

    pygls reports a failure to write by writing another message, which fails in its turn.
    """

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[os.write(sys.stdout.fileno(), unwritten) :]

    def flush(self) -> None:
        """Nothing is buffered."""

    def close(self) -> None:
        """The process's end closes it."""


async def exit_with(process_id: int) -> None:
    """End the server when the editor's process has ended."""
    while is_running(process_id):
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
    os._exit(1)  # An ordinary exit would wait for the thread that reads standard input.


def is_running(process_id: int) -> bool:
    with suppress(OSError, OverflowError):
        os.kill(process_id, 0)
        return True
    return False
