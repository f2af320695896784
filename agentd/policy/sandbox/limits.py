"""Stop a sandboxed command that uses too much memory, too many processes or too much disk.

Use is measured from outside, ten times a second. The kernel's own limits do not fit: an ordinary user may have no
cgroup, and the limits on address space and file size break runtimes that reserve far more than they use.
"""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from agentd.policy.sandbox.mounts import Mounts
from agentd.settings.schema import SandboxSettings

_MB = 1 << 20
_POLL_SECONDS = 0.1
_DEFAULT_MEMORY = 16_384 * _MB
_SPARE_PROCESSES = 1024
_SMALLEST_FILE = 4096
"""Even an empty file counts for this many bytes, so that a command cannot use up the inodes."""

# The limit on processes is -u in bash and -p in dash. The score makes the kernel end these processes first, if the
# machine runs out of memory.
_KERNEL_LIMITS = '{ ulimit -u "$0" || ulimit -p "$0"; echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$@"'
_NUMBER_FIELD = re.compile(rb"^(\w+):\s+(\d+)", re.MULTILINE)


class ResourceLimits:
    """The limits of one shell. Memory and processes count for each command, and disk for all its commands together."""

    def __init__(self, settings: SandboxSettings, mounts: Mounts) -> None:
        machine_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._memory = (settings.memory_mb or 0) * _MB or min(_DEFAULT_MEMORY, machine_memory * 3 // 4)
        self._processes = settings.processes
        self._layers = [mount.target for mount in mounts if mount.kind == "layer"]
        writable = {mount.source for mount in mounts if mount.kind in ("write", "private")}
        by_device: dict[int, list[Path]] = {}
        for path in writable:
            if writable.isdisjoint(path.parents):
                by_device.setdefault(path.stat().st_dev, []).append(path)
        self._disks = [_Disk(paths, settings.disk_mb * _MB) for paths in by_device.values()]

    def launcher(self) -> list[str]:
        """Return the words that go before a sandboxed command, to limit what it can do between two measurements.

        Before Linux 5.14 the kernel counts all of the user's processes, so its limit leaves room for the machine's.
        """
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        return ["/bin/sh", "-c", _KERNEL_LIMITS, str(self._processes + running + _SPARE_PROCESSES)]

    def begin_command(self) -> None:
        """Start counting disk use from now, so that what other programs wrote between commands does not count."""
        for disk in self._disks:
            disk.ignore_growth_so_far()

    async def watch(self, bwrap_pid: int) -> str:
        """Return once the command has passed a limit, and say which."""
        root: Path | None = None
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if root is None:
                root = await asyncio.to_thread(_sandbox_root, bwrap_pid)
            if root and (exceeded := await asyncio.to_thread(self._exceeded, root)):
                return exceeded

    def disk_exceeded(self, processes: Sequence[Path] = ()) -> str | None:
        return next(filter(None, (disk.exceeded(processes) for disk in self._disks)), None)

    def _exceeded(self, root: Path) -> str | None:
        processes = [root / "proc" / name for name in _listing(root / "proc") if name.isdigit()]
        too_many = f"the sandbox's limit of {self._processes:,} processes and threads (`sandbox.processes`)"
        if len(processes) > self._processes:
            return too_many
        statuses = {process: _numbers(process / "status") for process in processes}
        if sum(status.get(b"Threads", 0) for status in statuses.values()) > self._processes:
            return too_many
        # /dev, with /dev/shm, is in memory, and so is the one file system that takes the writes to every layer.
        in_files = sum(_used_bytes(root / path.relative_to("/")) for path in (Path("/dev"), *self._layers[:1]))
        # The quick sum counts a page once for each forked process that shares it. The exact one is slow.
        if in_files + sum(map(_resident_bytes, statuses.values())) > self._memory:
            shares = (_share_bytes(process, status) for process, status in statuses.items())
            if in_files + sum(shares) > self._memory:
                return f"the sandbox's limit of {self._memory // _MB:,} MB of memory (`sandbox.memoryMb`)"
        return self.disk_exceeded(processes)


class _Disk:
    """Measures what commands have written to one file system.

    Adding up files is slow, so that is done only when the whole file system has grown by more than the room left.
    """

    def __init__(self, paths: Sequence[Path], limit: int) -> None:
        self._paths = paths
        self._device = paths[0].stat().st_dev
        self._since = time.time() - _POLL_SECONDS  # The clock that stamps files runs a little behind.
        usage = os.statvfs(paths[0])
        self._limit = min(limit, usage.f_bavail * usage.f_frsize * 9 // 10)
        self._cause = "`sandbox.diskMb`" if self._limit == limit else "nine tenths of the free space"
        self._room = self._limit
        self._used = _used_bytes(paths[0])

    def ignore_growth_so_far(self) -> None:
        self._used = _used_bytes(self._paths[0])

    def exceeded(self, processes: Sequence[Path]) -> str | None:
        before, self._used = self._used, _used_bytes(self._paths[0])
        self._room -= max(0, self._used - before)
        if self._room >= 0:
            return None
        # Other programs write to this file system too, and files may have been deleted again.
        written = sum(self._sizes(chain(_tree(self._paths), _deleted_but_open(processes))))
        # Some room always remains, so that the next command can delete files.
        self._room = max(self._limit - written, self._limit // 100)
        if written <= self._limit:
            return None
        return f"the sandbox's limit of {self._limit // _MB:,} MB of files written ({self._cause})"

    def _sizes(self, files: Iterable[os.stat_result]) -> Iterable[int]:
        changed = (file for file in files if file.st_dev == self._device and file.st_ctime >= self._since)
        return {file.st_ino: max(file.st_blocks * 512, _SMALLEST_FILE) for file in changed}.values()


def _sandbox_root(bwrap_pid: int) -> Path | None:
    """Return the sandbox's root, whose /proc lists only its own processes, or None until bubblewrap has made it."""
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    for pid in sorted(pids, key=lambda pid: (pid < bwrap_pid, pid)):  # The child is usually the next one.
        if _numbers(Path(f"/proc/{pid}/status")).get(b"PPid") == bwrap_pid:
            with suppress(OSError):
                if os.stat(f"/proc/{pid}/root/proc/1").st_dev != os.stat("/proc").st_dev:
                    return Path(f"/proc/{pid}/root")
            break
    return None


def _numbers(path: Path) -> dict[bytes, int]:
    """Return the numeric fields of a file in /proc. There are none if its process has ended."""
    try:
        return {name: int(value) for name, value in _NUMBER_FIELD.findall(path.read_bytes())}
    except OSError:
        return {}


def _resident_bytes(status: dict[bytes, int]) -> int:
    """Return the memory in use, without mapped files and without address space that is only reserved."""
    return 1024 * sum(status.get(name, 0) for name in (b"RssAnon", b"RssShmem", b"VmSwap"))


def _share_bytes(process: Path, status: dict[bytes, int]) -> int:
    """Return the memory in use, with each shared page divided among the processes that have it."""
    totals = _numbers(process / "smaps_rollup")
    if not totals:
        return _resident_bytes(status) if process.exists() else 0
    return 1024 * (totals[b"Pss"] - totals.get(b"Pss_File", 0) + totals.get(b"SwapPss", 0))


def _used_bytes(path: Path) -> int:
    """Return how many bytes are used on the file system at `path`."""
    try:
        usage = os.statvfs(path)
    except OSError:
        return 0
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (usage.f_files - usage.f_ffree) * _SMALLEST_FILE


def _tree(paths: Sequence[Path]) -> Iterator[os.stat_result]:
    waiting = list(paths)
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            yield path.lstat()
            if not path.is_symlink() and path.is_dir():
                waiting += path.iterdir()


def _deleted_but_open(processes: Sequence[Path]) -> Iterator[os.stat_result]:
    """Find the files that are deleted but still open, as temporary files often are."""
    for process in processes:
        for name in _listing(process / "fd"):
            with suppress(OSError):
                if (file := (process / "fd" / name).stat()).st_nlink == 0:
                    yield file


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
