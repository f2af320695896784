"""Send a client the output of a command while it runs."""

from __future__ import annotations

import time

from agentd.jobs.context import JobContext
from agentd.protocol import Logged, Output
from agentd.secrets import mask_output
from agentd.terminal import visible

MAX_STREAMED_BYTES = 8 << 20

_CONTEXT_LINES = 200
_CONTEXT_CHARS = 16_000
_LAST_LINES = 200


class OutputStream:
    """Sends whole lines only, since a part of a secret would get past the mask."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._unsent = bytearray()
        self._received = 0
        self._earlier = ""
        """The last lines that were sent, which may be what shows that the next ones are secret, as in a private key."""

    def add(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_STREAMED_BYTES:
            return
        self._unsent += data
        if b"\n" in data:
            lines, _, self._unsent = self._unsent.rpartition(b"\n")
            event = Output(text=self._shown(lines + b"\n"))
            self._context.client.notify(Logged(job=self._context.job.id, seq=0, time=time.time(), event=event))

    def rest(self, output: str) -> str:
        """Return what is left to show once the command has ended with this masked output."""
        if self._received <= MAX_STREAMED_BYTES:
            return self._shown(self._unsent)
        gap = f"[The output passed {MAX_STREAMED_BYTES >> 20} MiB. These are its last lines.]"
        return "\n".join([gap, *map(visible, output.split("\n")[-_LAST_LINES:])])

    def _shown(self, lines: bytearray) -> str:
        text, skipped = self._earlier + lines.decode(errors="replace"), self._earlier.count("\n")
        self._earlier = "\n".join(text[-_CONTEXT_CHARS:].split("\n")[-_CONTEXT_LINES:])
        return visible(mask_output(text).split("\n", skipped)[-1])
