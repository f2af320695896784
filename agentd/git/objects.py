"""agentd's private store of git objects, which holds its snapshots and proposals.

It is a folder of objects that no ref points to and that the user's git does not know of, so no push can carry them.
Commands that use it read the user's objects too, and write only to it. It never shrinks by itself: `retain` is told
which commits are still wanted.

Writing an object does not wait for the disk. Only `adopt` does, for the commits that a record is about to name.
"""

from __future__ import annotations

import os
import re
import shutil
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from agentd import paths
from agentd.files import replacing, sync
from agentd.git.run import Git

_WRITE_BACK_SECONDS = 300
"""By then the system has written a file to the disk unasked, with a wide margin."""
_CHUNK_BYTES = 1 << 16


class ObjectStore:
    def __init__(self, common_dir: Path, folder: Path | None = None) -> None:
        self.folder = folder or Path(paths.state_dir(str(common_dir)), "objects")
        self.users_folder = common_dir / "objects"
        self._users_git = Git(common_dir)
        self._git = self.attach(self._users_git)
        self._whole: set[str] = set()
        """The commits that are known to borrow nothing for their files."""
        # Parents are not made, or the old path of a moved repository would come back.
        for folder in (self.folder.parent, self.folder):
            with suppress(OSError):  # git reports it, if the folder is then missing.
                folder.mkdir(mode=0o700)

    def attach(self, git: Git) -> Git:
        """Return the same git, which now reads both stores and writes to the private one."""
        return _with_stores(git, self.folder, self.users_folder)

    def adopt(self, commits: Sequence[str], *, except_in: Sequence[str] = ()) -> None:
        """Make these commits and their files outlast a loss of power, and the user's `git gc`.

        git never writes an object that the user's store has, even an unreachable one, so those are copied.
        Earlier history stays borrowed, and so do the files that the commits `except_in` have.
        """
        whole = self._whole.intersection(commits)
        due = [commit for commit in commits if commit not in whole]
        wanted = self.contents(due, [*except_in, *whole])
        unsure = {name for name in wanted if not os.path.exists(f"{self.folder}/{name[:2]}/{name[2:]}")}
        if borrowed := unsure and unsure - self._own():  # What was written just now is loose, which saves the listing.
            self._keep_as_pack(borrowed)
        if loose := [self.folder / name[:2] / name[2:] for name in wanted - unsure]:
            for path in (*loose, *{file.parent for file in loose}, self.folder):
                sync(path)
        if not except_in:
            self._whole.update(due)

    def publish(self, trees: Sequence[str], *, except_in: Sequence[str] = ()) -> None:
        """Copy these trees and their files to the user's store, for a commit or an index of theirs."""
        if private := self.contents(trees, except_in) & self._own():
            pack = self._git.run("pack-objects", "--quiet", "--stdout", stdin=_lines(private))
            self._users_git.durable.run("unpack-objects", "-q", stdin=pack)

    def retain(self, wanted: Sequence[str]) -> int:
        """Delete all but these commits or trees and their files, and count what went. Nothing may write meanwhile."""
        self._whole.clear()
        self._hand_over_fetched()
        own = self._own()
        kept = own and own & self.contents(wanted)
        for garbage in own - kept:
            (self.folder / garbage[:2] / garbage[2:]).unlink(missing_ok=True)
        if own != kept and self._own() != kept:  # The rest is in packs.
            new_pack = self._keep_as_pack(kept) if kept else None
            # An index goes before its pack, so that a crash leaves none that promises what is gone.
            for file in sorted(self.folder.glob("pack/*")):
                if file.stem != new_pack:
                    file.unlink()
        return len(own - kept)

    def drop_damaged(self) -> bool:
        """Delete the loose objects that a loss of power has spoilt, and return whether there were any.

        git takes such a file for the object and never writes it again, so every later snapshot would lack that content.
        """
        last_check = self.folder.with_suffix(".checked")
        since = last_check.stat().st_mtime - _WRITE_BACK_SECONDS if last_check.exists() else 0
        damaged = [file for file in self.folder.glob("??/*") if file.stat().st_mtime > since and not _inflates(file)]
        for file in damaged:
            file.unlink()
        last_check.touch()
        return bool(damaged)

    def pack(self, objects: Iterable[str], folder: Path) -> str:
        """Write objects of either store as one pack in a folder of objects, and return the pack's name."""
        (folder / "pack").mkdir(parents=True, exist_ok=True)
        # git drafts a pack in its own folder of objects and then renames it, which cannot cross file systems.
        git = _with_stores(self._users_git, folder, self.folder, self.users_folder)
        command = ("-c", "pack.packSizeLimit=0", "pack-objects", "--quiet", "--window=0", "--delta-base-offset")
        return "pack-" + git.text(*command, str(folder / "pack/pack"), stdin=_lines(objects))

    def contents(self, tips: Sequence[str], except_in: Sequence[str] = ()) -> set[str]:
        """Return the ids of these commits or trees and of all their folders and files, as far as they exist."""
        names = [*(f"{tip}^{{tree}}" for tip in tips), *(f"^{other}^{{tree}}" for other in except_in)]
        flags = ("--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin")
        return {*tips, *self._git.text("rev-list", *flags, stdin=_lines(names)).split()}

    def _keep_as_pack(self, objects: Iterable[str]) -> str:
        name = self.pack(objects, self.folder)
        sync(self.folder / "pack")  # git syncs a pack's content, but not its name.
        return name

    def _hand_over_fetched(self) -> None:
        """Move what a partial clone fetched on our behalf to the user's store, so that it is still there offline."""
        for marker in list(self.folder.glob("pack/*.promisor")):
            files = [marker.with_suffix(suffix) for suffix in (".promisor", ".pack", ".idx")]
            if all(map(Path.exists, files)):
                for file in files:  # git sees a pack once it has an index, so that comes last.
                    with replacing(self.users_folder / "pack" / file.name, mode=0o444) as copy, file.open("rb") as data:
                        shutil.copyfileobj(data, copy)
            for file in sorted(self.folder.glob(f"pack/{marker.stem}.*")):
                file.unlink()

    def _own(self) -> set[str]:
        alone = _with_stores(self._git, self.folder)
        return set(alone.text("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)").split())


def _inflates(file: Path) -> bool:
    """Return whether a loose object is there to its end, where zlib has its checksum."""
    inflater = zlib.decompressobj()
    with suppress(zlib.error), file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            inflater.decompress(chunk)
    return inflater.eof


def _with_stores(git: Git, written: Path, *read: Path) -> Git:
    # In git's list of stores, a colon outside quotes would end a path.
    listed = ":".join('"' + re.sub(r'["\\]', r"\\\g<0>", str(folder)) + '"' for folder in read)
    return git.with_env(GIT_OBJECT_DIRECTORY=str(written), GIT_ALTERNATE_OBJECT_DIRECTORIES=listed)


def _lines(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\n" for name in names))
