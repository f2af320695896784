"""The daemon's end of a script's process."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agentd.orchestration.workflows.child.channel import MAX_MESSAGE_BYTES

# These isolate the process as -I does. That flag itself would also ignore PYTHONHASHSEED.
_FLAGS = ("-S", "-s", "-P", "-u", "-X", "utf8")
_ENV = {"PYTHONHASHSEED": "0", "TZ": "UTC", "PATH": os.defpath}
_START = (
    "import sys; sys.path.append(sys.argv.pop()); "
    "import agentd.orchestration.workflows.child.main as m; sys.path.pop(); m.main()"
)
_LAST_WORDS_SECONDS = 1


@dataclass(frozen=True)
class Child:
    process: asyncio.subprocess.Process

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        if not self.process.stdin.is_closing():
            self.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        """Return the script's next message, or None once its process has died."""
        assert self.process.stdout
        line = await self.process.stdout.readline()
        return json.loads(line) if line.endswith(b"\n") else None


@asynccontextmanager
async def spawned(on_print: Callable[[str], None]) -> AsyncIterator[Child]:
    """Start a script's process in an empty folder. At the end it is killed, with all that it has started."""

    async def relay(printed: asyncio.StreamReader) -> None:
        while not printed.at_eof():
            with suppress(ValueError):  # An endless line is dropped.
                if line := (await printed.readline()).decode(errors="replace").rstrip():
                    on_print(line)

    pipe, packages = asyncio.subprocess.PIPE, str(Path(__file__).parents[3])
    with TemporaryDirectory(prefix="agentd-workflow-", ignore_cleanup_errors=True) as folder:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, *_FLAGS, "-c", _START, packages),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=folder,
            env=_ENV | {"HOME": folder},
            start_new_session=True,
            limit=MAX_MESSAGE_BYTES,
        )
        assert process.stderr
        relaying = asyncio.create_task(relay(process.stderr))
        try:
            yield Child(process)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(relaying, process.wait()), _LAST_WORDS_SECONDS)
