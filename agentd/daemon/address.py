"""The daemon's socket file, and the pointer by which clients find it.

The socket cannot live in the repository: its path would often be too long, and some file systems have no sockets.
"""

from __future__ import annotations

import hashlib
import os
import stat
from pathlib import Path

from agentd.errors import AgentdError
from agentd.files import replacing

_MAX_PATH_BYTES = 100  # macOS allows 103 and Linux 107.


class Address:
    def __init__(self, state_folder: Path) -> None:
        self._pointer = state_folder / "socket"
        stem = hashlib.sha256(os.fsencode(state_folder)).hexdigest()[:12]
        # A repository that is deleted and made again may briefly have two daemons.
        self.path = _private_folder() / f"{stem}-{os.urandom(3).hex()}.sock"
        for stale in self.path.parent.glob(f"{stem}-*.sock"):
            stale.unlink(missing_ok=True)

    def publish(self) -> None:
        with replacing(self._pointer, durable=False, sole_writer=True) as file:
            file.write(os.fsencode(self.path))

    def is_current(self) -> bool:
        """Return False once the repository has been moved or deleted, or the socket has been removed."""
        try:
            return self._pointer.read_bytes() == os.fsencode(self.path) and self.path.exists()
        except OSError:
            return False

    def withdraw(self) -> None:
        if self.is_current():
            self._pointer.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)


def _private_folder() -> Path:
    for parent in filter(None, (os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("TMPDIR"), "/tmp")):
        folder = Path(parent, f"agentd-{os.getuid()}")
        if not folder.is_absolute() or len(os.fsencode(folder)) + 25 > _MAX_PATH_BYTES:
            continue
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
        except OSError:
            continue
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return folder
    raise AgentdError("there is no private folder for the daemon's socket", "Point XDG_RUNTIME_DIR at one of yours.")
