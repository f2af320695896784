"""Use files safely: write them whole, lock them, and tell whether a path stays inside a folder."""

from __future__ import annotations

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from agentd.errors import AgentdError

# A folder may be writable and not readable, and some file systems cannot sync folders.
_CANNOT_SYNC = (errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.EBADF)


@contextmanager
def replacing(
    path: Path, *, mode: int | None = None, durable: bool = True, sole_writer: bool = False
) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all. A link at `path` is replaced, not written through.

    With `sole_writer` the temporary file always has the same name, so that killed writers leave at most one behind.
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
    if durable:
        sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file's content, or the names in a folder, would outlast a loss of power."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def make_folder(path: Path) -> None:
    """Make a private folder that outlasts a loss of power.

    Its parents are not made, since that would recreate the old path of a repository that has been moved.
    """
    with suppress(FileExistsError):
        path.mkdir(mode=0o700)
        sync(path.parent)


def write(path: Path, data: bytes) -> None:
    """Write a file whole, and make its folders. A failure is raised as an error for the user."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(data)
    except OSError as error:
        raise AgentdError(f"cannot write {path}: {error.strerror}", "Make its folder writable.") from error


def append_line(path: Path, line: str, *, durable: bool = True) -> None:
    with path.open("a") as file:
        if durable and not file.tell():
            sync(path.parent)
        file.write(f"\n{line}")  # The line feed comes first, in case a crash tore the last line.
        if durable:
            file.flush()
            os.fsync(file.fileno())


def take_lock(file: IO[bytes], seconds: float) -> bool:
    """Take an exclusive `flock`, which lasts until the file is closed. Return False if it is not free in time.

    The filelock package reopens the path and makes its folders, which would bring back one that the holder deleted.
    """
    deadline, pause = time.monotonic() + seconds, 0.0005
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 2, 0.01)


def path_inside(root: Path, path: Path) -> Path | None:
    """Follow the links of `path`, and return where it leads, relative to `root`. None means that it leads elsewhere."""
    real_root, real = Path(os.path.realpath(root)), Path(os.path.realpath(path))
    # At a loop of links `realpath` stops following them, and what it returns may then still lead anywhere.
    if not real.is_relative_to(real_root) or any(map(os.path.islink, (real, *real.parents))):
        return None
    return real.relative_to(real_root)
