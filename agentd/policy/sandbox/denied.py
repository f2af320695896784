"""Find the files outside the worktree that the sandbox would show, although a Read deny rule covers them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentd.policy.sandbox.mounts import Mounts
from agentd.policy.sandbox.toolchains import resolved


@dataclass(frozen=True)
class ReadDenials:
    covers: Callable[[str], bool]
    """Returns whether a rule covers the file at an absolute path."""
    starts: Sequence[Path]
    """The rules' paths, each up to its first wildcard."""

    def shown_by(self, mounts: Mounts, opened: Sequence[Path]) -> Iterator[Path]:
        """Yield the denied files and folders that the mounts would show.

        Only the folders that the user has `opened` and those that a rule names are searched. So `*.pem` takes nothing
        out of a virtualenv or a toolchain, whose programs need their own files.
        """
        named = [start for start in self.starts if mounts.places(resolved(start))]
        reached = [folder for folder in opened if any(map(folder.is_relative_to, self.starts))]
        for path in filter(os.path.exists, {*named, *reached}):
            yield from map(resolved, self._under(path))

    def _under(self, path: Path) -> Iterator[Path]:
        # No file is named NUL, so only a rule for all of a folder's files covers that name.
        if self.covers(str(path)) or self.covers(f"{path}/\0"):
            yield path
        elif os.path.isdir(path) and os.access(path, os.R_OK):
            for child in path.iterdir():
                if not child.is_symlink():  # Its target is judged where it is.
                    yield from self._under(child)
