"""One JSONL file of events for each job."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentd.protocol import Logged
from agentd.store.records import dump, load


class Transcripts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def append(self, logged: Logged) -> None:
        if not os.path.isdir(self._folder):
            self._folder.mkdir(mode=0o700, exist_ok=True)
        with open(self.path(logged.job), "ab") as file:
            file.write(dump(logged).encode() + b"\n")

    def end_torn_line(self, job: str) -> None:
        """End a line that a crash cut short, so that the next event is not lost with it."""
        with suppress(FileNotFoundError), self.path(job).open("rb+") as file:
            if not file.read().endswith(b"\n"):
                file.write(b"\n")

    def read(self, job: str) -> Iterator[Logged]:
        with suppress(FileNotFoundError), self.path(job).open(errors="replace") as file:
            yield from load(Logged, file)

    def prune(self, keep: set[str]) -> int:
        stale = [path for path in self._folder.glob("*.jsonl") if path.stem not in keep]
        for path in stale:
            path.unlink(missing_ok=True)
        return len(stale)

    def path(self, job: str) -> Path:
        return self._folder / f"{job}.jsonl"
