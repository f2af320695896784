"""Run a process for a limited time, with bounded output, and leave nothing of it behind."""

from __future__ import annotations

import asyncio
import os
import re
import signal
import subprocess
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_DRAIN_SECONDS = 0.2
_LONGEST_SECRET_BYTES = 8192
# This script leads a process group, and kills it when its input ends. That happens however the daemon dies.
_WATCHDOG = """trap '' HUP INT TERM; read _; [ "$1" = 0 ] || { kill -s TERM 0; sleep "$1"; }; kill -s KILL 0"""

Watch = Callable[[int], Coroutine[None, None, str]]
"""A watcher is given the process's id, and stops the process by returning the limit that it has passed."""

OnOutput = Callable[[bytes], None]
"""A callback that is given each piece of the standard output as it comes, unmasked."""


@dataclass(frozen=True)
class Finished:
    exit_code: int | None
    """The exit code, or None if the process was stopped for taking too long, or by `watch`."""
    stdout: str
    stderr: str
    stopped_at: str | None = None
    """The limit that `watch` returned, if it did."""


class _Collector(asyncio.SubprocessProtocol):
    """Keeps the start and the end of each stream, which is where a command says what it is doing and what failed."""

    def __init__(self, limit: int, on_output: OnOutput | None) -> None:
        self._on_output = on_output
        self._half = limit // 2
        self._kept = {1: bytearray(), 2: bytearray()}
        self._dropped = {1: 0, 2: 0}
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1 and self._on_output:
            self._on_output(data)
        kept = self._kept[fd]
        kept += data
        if (excess := len(kept) - 2 * self._half) > 0:
            del kept[self._half : self._half + excess]
            self._dropped[fd] += excess

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def text(self, fd: int) -> str:
        kept = self._kept[fd]
        if self._dropped[fd]:
            head, tail = _without_cut_word(kept[: self._half][::-1])[::-1], _without_cut_word(kept[self._half :])
            dropped = self._dropped[fd] + len(kept) - len(head) - len(tail)
            kept = bytearray(b"\n").join([head, b"[about %d bytes not shown]" % dropped, tail])
        return kept.decode(errors="replace")


def _without_cut_word(data: bytearray) -> bytearray:
    """Drop the line or word that a cut went through, so that no part of a secret is left for the mask to miss."""
    for separator in (rb"\n", rb"\s", rb"[\"',;<>]"):
        if found := re.search(separator, data[:_LONGEST_SECRET_BYTES].rstrip()):
            return data[found.end() :]
    return data[_LONGEST_SECRET_BYTES:]


@contextmanager
def process_group(grace_seconds: int = 0) -> Iterator[int]:
    """Give a process group that is killed after the block, or `grace_seconds` after this process has died."""
    command = ["/bin/sh", "-c", _WATCHDOG, "agentd-watchdog", str(grace_seconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd="/", env={"PATH": os.defpath}, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            signal_group(leader.pid, signal.SIGKILL)


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def _wait(exited: asyncio.Event, seconds: float, watch: Watch | None, pid: int) -> str | None:
    """Wait until the process exits, the time is up, or `watch` returns. Return what `watch` returned, if anything."""
    watching = asyncio.create_task(watch(pid)) if watch else None
    tasks = [asyncio.create_task(exited.wait()), *([watching] if watching else [])]
    try:
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return watching.result() if watching and watching.done() else None
    finally:
        for task in tasks:
            task.cancel()


async def run(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    seconds: float,
    limit: int,
    stdin: bytes = b"",
    watch: Watch | None = None,
    on_output: OnOutput | None = None,
) -> Finished:
    """Run a command, or raise OSError. Its process group is killed when it ends, times out or is cancelled."""
    with process_group() as group:
        start = asyncio.get_running_loop().subprocess_exec(
            lambda: _Collector(limit, on_output),
            *command,
            cwd=cwd,
            env=env,
            process_group=group,
        )
        # Cancelled while it starts, asyncio would kill only the leader and then wait for the rest of the group.
        starting = asyncio.ensure_future(start)
        try:
            transport, collector = await asyncio.shield(starting)
            pipe = transport.get_pipe_transport(0)
            assert isinstance(pipe, asyncio.WriteTransport)
            pipe.write(stdin)
            pipe.close()
            stopped_at = await _wait(collector.exited, seconds, watch, transport.get_pid())
            exit_code = transport.get_returncode()
        finally:
            transport, collector = await starting
            signal_group(group, signal.SIGKILL)
            signal_group(transport.get_pid(), signal.SIGKILL)  # The command may have made a group of its own.
            try:
                with suppress(TimeoutError):  # A process that left the group may hold the pipes open.
                    await asyncio.wait_for(collector.closed.wait(), _DRAIN_SECONDS)
            finally:
                transport.close()
    return Finished(None if stopped_at else exit_code, collector.text(1), collector.text(2), stopped_at)
