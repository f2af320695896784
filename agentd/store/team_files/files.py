"""A folder that several processes share: its lock, whole writes, and what becomes of a damaged file."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from pydantic import ValidationError

from agentd.errors import AgentdError, UsageError
from agentd.files import replacing, take_lock
from agentd.invalid import validation_text

LOCK_SECONDS = 10.0
GRACE_SECONDS = 0.5
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

Report = Callable[[str], None]
T = TypeVar("T")


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise UsageError(f"{name[:80]!r} is not a valid name", "Use 1 to 64 letters, digits, '-' and '_'.")
    return name


def check_text(what: str, text: str | None, limit: int) -> None:
    try:
        size = len((text or "").encode())
    except UnicodeError:
        raise UsageError(f"the {what} is not valid Unicode") from None
    if size > limit:
        raise UsageError(f"the {what} has {size:,} bytes, and the limit is {limit:,}", "Shorten it, or name a file.")


def cause(error: ValueError) -> str:
    return validation_text(error, limit=1) if isinstance(error, ValidationError) else str(error)


def no_team(name: str) -> UsageError:
    return UsageError(f"there is no team named {name}", "`agentd team list` shows the teams.")


def unusable(path: Path, error: OSError) -> AgentdError:
    return AgentdError(f"cannot use {error.filename or path}: {error.strerror}", "Check permissions and free space.")


def stamp(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise unusable(folder, error) from error


def stems(folder: Path, suffix: str, pattern: re.Pattern[str] = NAME) -> list[str]:
    """Return the names of the files that have a suffix, without it. Names that do not fit the pattern are left out."""
    found = (name.removesuffix(suffix) for name in names(folder) if name.endswith(suffix))
    return list(filter(pattern.fullmatch, found))


def put(path: Path, data: bytes, mode: str = "wb") -> None:
    with open(path, mode) as file:
        _write_with_new_stamp(file, data)
        os.fsync(file.fileno())


def _write_with_new_stamp(file: IO[bytes], data: bytes) -> None:
    """Write with a new modification time. Inodes are reused and clocks are coarse, so versions could look alike."""
    file.write(data)
    file.flush()
    os.utime(file.fileno(), ns=(time.time_ns(),) * 2)


class SharedFolder:
    """A folder that is created on demand while the folder `team` exists. Every method but `peek` needs the lock."""

    def __init__(self, path: Path, team: Path, report: Report) -> None:
        self.path = path
        self._team = team
        self._report = report
        self._threads = threading.Lock()  # flock would do, but it has to be polled.
        self._damage: list[str] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        deadline = time.monotonic() + LOCK_SECONDS
        if not self._threads.acquire(timeout=LOCK_SECONDS):
            raise self._busy()
        try:
            if not self._team.is_dir():
                raise no_team(self._team.name)
            if not self.path.is_dir():
                self.path.mkdir(parents=True, exist_ok=True)
            with open(self.path / ".lock", "ab", buffering=0) as lock:
                if not take_lock(lock, deadline - time.monotonic()):
                    raise self._busy()
                if not os.fstat(lock.fileno()).st_nlink:  # The team was deleted meanwhile.
                    raise no_team(self._team.name)
                yield
        except OSError as error:
            raise unusable(self.path, error) from error
        finally:
            damage, self._damage = self._damage, []
            self._threads.release()
            for line in damage:  # Only now, since the listener may well send a message about it.
                self._report(line)

    def _busy(self) -> AgentdError:
        return AgentdError(
            f"{self.path / '.lock'} was still locked after {LOCK_SECONDS:g} s",
            "End the program that holds it, and try again.",
        )

    def write(self, name: str, data: bytes) -> None:
        with replacing(self.path / name, sole_writer=True) as file:
            _write_with_new_stamp(file, data)

    def peek(self, name: str, parse: Callable[[bytes], T]) -> T | None:
        """Return the content of an undamaged file. If that gives None, take the lock and call `read`."""
        with suppress(OSError, ValueError):
            return parse((self.path / name).read_bytes())
        return None

    def read(self, name: str, parse: Callable[[bytes], T], mend: Callable[[bytes], bytes] | None = None) -> T | None:
        """Return a file's content, or None. A file that `parse` refuses is set aside, and `mend` makes a new one."""
        path, deadline = self.path / name, time.monotonic() + GRACE_SECONDS
        while True:
            try:
                return parse(data := path.read_bytes())
            except FileNotFoundError:
                return None
            except IsADirectoryError:
                data, why = b"", "it is a folder"
            except ValueError as error:
                why = cause(error)
            # A program that writes in place may be half way through.
            if time.monotonic() > deadline or time.time() - path.stat().st_mtime > GRACE_SECONDS:
                break
            time.sleep(0.02)
        aside = path.rename(f"{path}.damaged-{time.time_ns()}")
        self._damage.append(f"{path} is damaged ({why}) and was set aside as {aside.name}")
        if mend is None:
            return None
        self.write(name, mended := mend(data))
        return parse(mended)
