"""The script's end of the pipes to the daemon: a JSON object a line."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import json
import os
import signal
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from typing import Any

MAX_MESSAGE_BYTES = 16 << 20


class Channel:
    def __init__(self) -> None:
        """Take over standard input and output, so that what the script reads or prints does not touch them."""
        self._in, self._out = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.opening: dict[str, Any] = json.loads(self._in.readline())
        self._waiting: dict[int, Future[dict[str, Any]]] = {}
        self._ids = count()
        threading.Thread(target=self._listen, args=[os.getcwd()], daemon=True).start()

    def send(self, op: str, **fields: object) -> None:
        line = json.dumps({"op": op, **fields}, allow_nan=False, default=_plain).encode()
        if len(line) >= MAX_MESSAGE_BYTES:
            raise ValueError(f"a prompt or result may have at most {MAX_MESSAGE_BYTES >> 20} MiB")
        self._out.write(line + b"\n")
        self._out.flush()

    def ask(self, op: str, **given: object) -> Future[dict[str, Any]]:
        """Make a call to the daemon. Cancelling the future stops it."""
        number, task = next(self._ids), asyncio.current_task()
        answer = self._waiting[number] = Future()
        self.send(op, id=number, place=task.get_name() if task else "", given=given)
        answer.add_done_callback(lambda _: self.send("cancel", id=number) if answer.cancelled() else None)
        return answer

    def _listen(self, folder: str) -> None:
        try:
            for line in self._in:
                with suppress(InvalidStateError):
                    answer = json.loads(line)
                    self._waiting.pop(answer["id"]).set_result(answer)
        finally:  # The daemon is gone. This is a thread so that a script that never yields dies too.
            with suppress(OSError):
                os.rmdir(folder)
            os.killpg(0, signal.SIGKILL)


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, os.PathLike | BaseException):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not JSON" + ": is an `await` missing?" * inspect.isawaitable(value))
