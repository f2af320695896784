"""A pool of detached worktrees in the user's cache folder.

Each worktree is a small repository of its own that borrows the user's objects and agentd's. So it adds
nothing to `git worktree list`, runs none of the user's hooks or filters, and shows no branch and no commit later than
its own. It has every file, except for those that a sparse, partial clone has not fetched.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from agentd.errors import AgentdError
from agentd.git.history import history_ends
from agentd.git.repository import Repository
from agentd.git.run import NO_CONFIG, Git, GitError, meanwhile
from agentd.git.sparse import LocalFiles, forget_skipped, list_as_skipped, local_files

IDLE_WORKTREES = 4
SURPLUS_SECONDS = 20.0
CHECKED_OUT = "checked-out"
"""In a worktree's git folder: the index as it was checked out, for when the usual one shows the user's state."""

_NAMED_STRAYS = 50
# Files hold exactly the bytes of their blobs, whatever the repository's .gitattributes say.
_RAW_BYTES = "* -text -filter -ident -working-tree-encoding !diff\n"


class IsolationError(AgentdError):
    """No worktree could be made. Nothing ever falls back on the user's checkout."""


@dataclass(frozen=True)
class Worktree:
    root: Path
    commit: str
    checkout: Path | None = None
    """The user's checkout that it stands in for. Commands see the worktree at that path, so tools accept it too."""
    unfetched: frozenset[str] = field(default=frozenset(), compare=False)
    """The commit's files that are not here, because the user's sparse, partial clone does not have them."""

    @property
    def git(self) -> Git:
        return Git(self.root / ".git", self.root, NO_CONFIG)

    def present(self) -> Worktree:
        """Raise if the cache folder was deleted, which an agent would take for a project without files."""
        if not self.root.is_dir():
            raise IsolationError(f"the job's worktree was deleted from {self.root.parent}", "Run the command again.")
        return self

    @cached_property
    def homes(self) -> list[Path]:
        """List every path that its root goes by, with the real one first."""
        given = filter(None, (self.root, self.checkout))
        return [home for path in given for home in (Path(os.path.realpath(path)), path)]


class WorktreePool:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._busy: set[Path] = set()
        self._expiries: dict[Path, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def lease(
        self, folder: Path, commit: str, after: asyncio.Event | None = None, checkout: Path | None = None
    ) -> AsyncIterator[asyncio.Future[Worktree]]:
        """Prepare a worktree under `folder`, now or `after` an event. The caller awaits it when it needs it."""

        async def prepare() -> Worktree:
            if after:
                await after.wait()
            return await asyncio.to_thread(self.prepare, Worktree(root, commit, checkout))

        root = next(slot for number in range(len(self._busy) + 1) if (slot := folder / str(number)) not in self._busy)
        self._busy.add(root)
        ready = asyncio.ensure_future(prepare())
        try:
            yield ready
        finally:
            if after:
                after.set()
            if ready.done():
                self._release(root, ready)
            else:  # git is still writing there, and a thread cannot be cancelled.
                ready.add_done_callback(lambda _: self._release(root, ready))

    def folder(self, cache: Path) -> Path:
        return cache / "worktrees" / hashlib.sha256(os.fsencode(self._repository.common_dir)).hexdigest()[:16]

    async def clear(self, folder: Path, keep: int = 0) -> int:
        """Remove the worktrees that nobody is using, but for the first few, and count them."""
        spared = self._busy | {folder / str(number) for number in range(keep)}
        idle = [root for root in folder.glob("*") if root not in spared]
        await asyncio.gather(*map(self._remove, idle))
        with suppress(OSError):
            folder.rmdir()
        return len(idle)

    def _release(self, root: Path, ready: asyncio.Future[Worktree]) -> None:
        failed = ready.cancelled() or ready.exception() is not None
        if failed:
            self._remove(root)
            return
        self._busy.discard(root)
        if int(root.name) >= IDLE_WORKTREES:  # The next item of a fan-out will want it, so it stays for a while.
            if earlier := self._expiries.get(root):
                earlier.cancel()
            self._expiries[root] = asyncio.get_running_loop().call_later(SURPLUS_SECONDS, self._remove_if_idle, root)

    def _remove_if_idle(self, root: Path) -> None:
        if root not in self._busy:
            self._remove(root)

    def _remove(self, root: Path) -> asyncio.Future[None]:
        self._busy.add(root)
        removal = asyncio.get_running_loop().run_in_executor(None, delete, root)
        removal.add_done_callback(lambda _: self._busy.discard(root))
        return removal

    def prepare(self, worktree: Worktree) -> Worktree:
        """Make a worktree hold its commit and nothing else. Whatever else is in its folder is deleted."""
        try:
            files = local_files(self._repository, worktree.commit)
            try:
                self._check_out(worktree, files)
            except (GitError, OSError):
                delete(worktree.root)
                # A partial clone may lack blobs, and only the user's repository can fetch them.
                self._repository.git.run("diff", "--shortstat", self._repository.empty_tree, files.tree)
                self._check_out(worktree, files)
        except (GitError, OSError) as error:
            raise IsolationError(
                f"could not make a worktree in {worktree.root.parent}: {error}",
                "Check that the folder is writable and has room, or point XDG_CACHE_HOME elsewhere.",
            ) from error
        return replace(worktree, unfetched=frozenset(files.unfetched))

    def _check_out(self, worktree: Worktree, files: LocalFiles) -> None:
        git, own, objects = worktree.git, worktree.root / ".git", self._repository.objects
        if not (own / "index").exists():  # It is written last, and says which files are there.
            delete(worktree.root)
            worktree.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            worktree.root.mkdir()
        with suppress(FileNotFoundError):
            os.replace(own / CHECKED_OUT, own / "index")
        # Only the index is kept from the last use, in which an agent may have had its way with the rest.
        for entry in own.glob("*"):
            if entry.name != "index":
                delete(entry)
        hash_name = "sha256" if len(worktree.commit) == 64 else "sha1"
        git.run("init", "--quiet", "--template=", f"--object-format={hash_name}")
        (own / "info").mkdir()
        (own / "info/attributes").write_text(_RAW_BYTES)
        (own / "objects/info/alternates").write_bytes(os.fsencode(f"{objects.users_folder}\n{objects.folder}\n"))
        if ends := history_ends(self._repository, worktree.commit):
            (own / "shallow").write_text("".join(f"{commit}\n" for commit in ends))
        forget_skipped(self._repository, git)
        _reset(worktree, files.tree)
        list_as_skipped(git, files.unfetched)
        (own / "HEAD").write_text(worktree.commit + "\n")


def _reset(worktree: Worktree, tree: str) -> None:
    """Update the files and remove the others. Both steps walk every folder, so they run side by side."""
    git = worktree.git
    had_submodules = (worktree.root / ".gitmodules").exists()  # The search does not look into their folders.
    search = meanwhile(git.rows, "ls-files", "-z", "--others", "--directory")
    try:
        git.run("read-tree", "--reset", "-u", tree)
    finally:
        failed = search.exception()
    if failed or had_submodules:
        git.run("clean", "-ffdxq")
    elif strays := [name.rstrip("/") for name in search.result()]:
        # Files of the new commit may be among them, which `clean` knows to leave.
        git.run("clean", "-ffdxq", "--", *(strays if len(strays) <= _NAMED_STRAYS else ()))


def remove_orphans(pools: Path) -> int:
    """Remove the worktrees of repositories that have been moved or deleted, and count them."""
    orphans = [
        pointer.parents[3]
        for pointer in pools.glob("*/*/.git/objects/info/alternates")
        if (objects := pointer.read_bytes().partition(b"\n")[0]) and not os.path.isdir(objects)
    ]
    for root in orphans:
        delete(root)
    return len(orphans)


def delete(root: Path) -> None:
    """Remove whatever is there, following no link. Some tools, such as Go, leave folders that must be opened first."""
    if os.path.islink(root) or not os.path.isdir(root):
        with suppress(OSError):
            root.unlink()
        return
    shutil.rmtree(root, ignore_errors=True)
    with suppress(OSError):  # Usually it is gone by now.
        root.chmod(0o700)
        for parent, folders, _ in os.walk(root):
            for folder in (Path(parent, name) for name in folders):
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
        shutil.rmtree(root, ignore_errors=True)
