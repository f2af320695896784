"""A table of mounts, and the bwrap arguments that make them."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentd.errors import AgentdError

NODE_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")


@dataclass(frozen=True)
class Mount:
    kind: Literal["read", "write", "private", "layer", "entries"]
    """Writes to a private mount last until the shell closes, and writes to a layer until the command ends.

    `entries` stands in for a layer where there are no overlays: a new folder that shows each entry read-only.
    """
    source: Path
    target: Path
    optional: bool = False
    """An optional mount is left out once a command has put something in its way."""

    def source_of(self, path: Path) -> Path:
        return self.source / path.relative_to(self.target)


class Mounts:
    """A table of mounts, in which a deeper one lies over a shallower one, whichever was added first."""

    def __init__(self, mounts: Iterable[Mount] = ()) -> None:
        self._by_target = {mount.target: mount for mount in mounts}

    def __iter__(self) -> Iterator[Mount]:
        return iter(sorted(self._by_target.values(), key=lambda mount: mount.target.parts))

    def add(self, mount: Mount) -> None:
        self._by_target[mount.target] = mount

    def with_files(self, files: Mapping[Path, Path]) -> "Mounts":
        """Return a copy that shows these files read-only, each at its key, unless another mount supplies that place."""
        more = Mounts(self)
        for target, file in files.items():
            source, below = Path(os.path.realpath(file)), self.at(target)
            if obstacle(below.source, target.relative_to(below.target).parts, is_folder=False):
                target = source  # The links that lead there are in the sandbox already.
            if source.is_file() and self.at(target).kind == "private":
                more.add(Mount("read", source, target))
        return more

    def at(self, path: Path) -> Mount:
        """Return the mount that supplies a path."""
        return next(self._by_target[place] for place in (path, *path.parents) if place in self._by_target)

    def places(self, source: Path) -> list[Path]:
        """Return every place at which a command would see this path of the host."""
        views = [
            (mount, mount.target / source.relative_to(mount.source))
            for mount in self
            if source.is_relative_to(mount.source)
        ]
        return [target for mount, target in views if self.at(target) is mount]

    def pin(self, target: Path) -> None:
        """Make mount points of the writable folders above a mount, so that no command can rename one to get past it."""
        below = self.at(target.parent)
        for folder in target.parents:
            if below.kind == "write" and below.target in folder.parents:
                self.add(Mount("write", below.source_of(folder), folder, self.at(target).optional))

    def arguments(self) -> Iterator[str]:
        """Yield bwrap's arguments. Call this for each command: bwrap would follow a symlink that the last one left."""
        made = Mounts()
        for mount in self:
            if mount.target.name and not _clear_way(made.at(mount.target), mount):
                continue
            made.add(mount)
            if mount.kind == "layer":
                yield from ("--overlay-src", str(mount.source), "--tmp-overlay", str(mount.target))
            elif mount.kind == "entries":
                yield from _entry_arguments(mount)
            else:
                flag = "--ro-bind" if mount.kind == "read" else "--bind"
                yield from (flag + "-try" * mount.optional, str(mount.source), str(mount.target))


def _entry_arguments(mount: Mount) -> Iterator[str]:
    yield from ("--tmpfs", str(mount.target))
    for entry in mount.source.glob("*"):
        if entry.is_symlink():
            yield from ("--symlink", str(entry.readlink()), str(mount.target / entry.name))
        elif entry.name not in NODE_CACHES:
            yield from ("--ro-bind-try", str(entry), str(mount.target / entry.name))


def obstacle(root: Path, names: Iterable[str], is_folder: bool = True) -> Path | None:
    """Return the first symlink on a way down from `root`, or the first file in place of a folder or the reverse."""
    end = root.joinpath(*names)
    for path in reversed([step for step in (end, *end.parents) if root in step.parents]):
        try:
            mode = path.lstat().st_mode
        except FileNotFoundError:
            return None
        if stat.S_ISLNK(mode) or stat.S_ISDIR(mode) != (is_folder or path != end):
            return path
    return None


def _clear_way(below: Mount, mount: Mount) -> bool:
    """Return whether a mount can be made on top of `below`. A private file or link that is in its way is removed."""
    found = obstacle(below.source, mount.target.relative_to(below.target).parts, mount.source.is_dir())
    if found is None:
        return True
    if below.kind == "private" and (found.is_symlink() or not found.is_dir()):
        found.unlink()
        return True
    if mount.optional:
        return False
    raise AgentdError(f"the sandbox cannot mount {mount.target}: {found} is in the way", "Remove it and try again.")
