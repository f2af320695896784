"""Write files so that a crash leaves nothing half written."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from agentd.errors import AgentdError


@contextmanager
def replacing(
    path: Path, *, mode: int | None = None, durable: bool = True, sole_writer: bool = False
) -> Iterator[IO[bytes]]:
    """All or nothing. A link at `path` is replaced, not written through.

    A sole writer's draft always has the same name, so that being killed leaves no litter.
    """
    draft = path.with_name(f"{path.name}.agentd-new" if sole_writer else f".agentd-{os.urandom(8).hex()}")
    try:
        with draft.open("wb" if sole_writer else "xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def write(path: Path, data: bytes) -> None:
    """With any folders that it needs, and an error that is fit for the user."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(data)
    except OSError as error:
        raise AgentdError(f"cannot write {path}: {error.strerror}", "Make its folder writable.") from error


def append_line(path: Path, line: str, *, durable: bool = True) -> None:
    with path.open("a") as file:
        file.write(f"\n{line}")  # The line feed comes first, in case a crash tore the last line.
        if durable:
            file.flush()
            os.fsync(file.fileno())
