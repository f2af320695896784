"""A worktree made ready for writing, and the capture of what was written there."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar

from agentd.agent.worktree import LazyWorktree
from agentd.definitions.skills import skill_folders
from agentd.files import path_inside
from agentd.git import redacted
from agentd.git.checkout import Checkout, PathTest
from agentd.git.diff import SUBMODULE, Entry, FileDiff, changed_entries
from agentd.git.filters import Filters
from agentd.git.pool import CHECKED_OUT, IsolationError, Worktree
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.git.sparse import forget_skipped, list_as_skipped, local_files
from agentd.git.trees import with_entries
from agentd.git.users_state import show_users_state
from agentd.jobs.context import JobContext
from agentd.policy.hooks.files import all_handlers, scripts_in
from agentd.policy.sandbox import WorktreeShell, open_shell
from agentd.policy.sandbox.layout import ReadDenials
from agentd.proposals.merge import named
from agentd.proposals.snapshot import origin_of
from agentd.proposals.strays import CACHES, Strays

INCLUDE_FILE = ".worktreeinclude"

_NAMED_PLACES = 50

T = TypeVar("T")


def denial_note(paths: Sequence[str]) -> str:
    return f"A change to {named(paths)} was left out: a deny rule covers it."


@dataclass
class Workspace:
    worktree: Worktree
    shell: WorktreeShell
    context: JobContext
    """The job's context, whose rules say which files may not be read or changed here."""
    start: str
    """The commit or tree that the worktree's changes are measured against."""
    withheld: Mapping[str, Entry]
    """The files that are not in the worktree, because a Read deny rule covers them."""
    copied: Sequence[str]
    filters: Filters
    """The git filters of the user's checkout, through which an apply will have to pass the files."""
    notes: dict[str, None] = field(default_factory=dict)
    taken_back: list[str] = field(default_factory=list)
    """The files whose changes were undone under a deny rule, of which the agent has not been told yet."""

    @property
    def repository(self) -> Repository:
        return self.context.repository

    @cached_property
    def strays(self) -> Strays:
        return Strays(self.repository, self._git, [*self.copied, *self.shell.borrowed], self.worktree.unfetched)

    @cached_property
    def changes(self) -> Callable[[str, str], list[FileDiff]]:
        """This lists the files that differ between two trees, with renames. A repeated question runs no git."""
        return lru_cache(maxsize=2)(partial(changed_entries, self.repository, renames=True))

    def capture(self) -> str:
        """Store the worktree's files as a tree in the private store."""
        git, edit_denied = self._git, self.context.rules.denied_files("Edit")
        git.add_all("--ignore-errors", ok=(0, 1))
        tree = git.write_tree()
        by_path = _without_renames(self.changes(self.repository.tree(self.start), tree))
        changed = sorted(by_path, key=lambda file: file.path)
        if denied := [file for file in changed if edit_denied and edit_denied(file.path)]:
            found, tree = tree, with_entries(self.repository.git, tree, {file.path: file.old for file in denied})
            # On disk too, or the checks would judge files that the proposal lacks. git refuses with 128 if a command
            # is changing one of them just now, and the next capture then tries again.
            git.run("read-tree", "-m", "-u", found, tree, ok=(0, 128))
            self.taken_back += (paths := [file.path for file in denied])
            self.notes[denial_note(paths)] = None
        unwanted = [file for file in changed if self._unwanted(file) or file.path in self.withheld]
        self.strays.reject([*denied, *unwanted])
        return with_entries(self.repository.git, tree, {**{file.path: file.old for file in unwanted}, **self.withheld})

    def restore(self, tree: str) -> None:
        """Make the worktree's files those of a tree. Ignored files stay."""
        git = self._git
        files = local_files(self.repository, with_entries(self.repository.git, tree, dict.fromkeys(self.withheld)))
        forget_skipped(self.repository, git)
        git.run("read-tree", "--reset", "-u", files.tree)
        git.run("clean", "-ffdq")
        list_as_skipped(git, files.unfetched)

    def start_over(self, tree: str) -> None:
        """Restore a tree that holds the work of other agents, who may change files that are denied to this one."""
        self.withheld = redacted.denied_entries(self.repository, tree, self.context.rules.denied_files("Read"))
        self.start = with_entries(self.repository.git, tree, dict.fromkeys(self.withheld))
        self.restore(tree)

    @property
    def _git(self) -> Git:
        """This git has an index of its own, so that the agent's `git diff` still shows its edits."""
        own = self.worktree.present().root / ".git"
        if not (own / CHECKED_OUT).is_file():
            raise IsolationError("a command removed the worktree's .git", "Use the sandbox: see `agentd doctor`.")
        if not (own / "captured").exists():
            shutil.copy2(own / CHECKED_OUT, own / "captured")
        return self.repository.objects.attach(self.worktree.git).with_env(GIT_INDEX_FILE=str(own / "captured"))

    def _unwanted(self, file: FileDiff) -> bool:
        is_submodule = any(entry and entry.mode == SUBMODULE for entry in (file.old, file.new))
        if is_submodule or file.path in self.context.protected:
            self.notes[f"A change to {file.path} was left out: agents may not make it."] = None
            return True
        # Their being ignored rests on files that the agent can edit.
        return file.path in self.copied or any(f"{file.path}/".startswith(f"{path}/") for path in self.shell.borrowed)


def _without_renames(files: Sequence[FileDiff]) -> Iterator[FileDiff]:
    for file in files:
        is_renamed = file.old and file.old.path != file.path
        yield from (FileDiff(file.old, None), FileDiff(None, file.new)) if is_renamed else (file,)


class LazyWorkspace(ABC):
    """A workspace that is leased only when a command or a write first needs it."""

    def __init__(self, shared_worktree: LazyWorktree | None) -> None:
        self.shared_worktree = shared_worktree
        """Another worktree with the same files, which does not change. Reading there saves leasing one."""
        self._place: Workspace | None = None
        self._lease = AsyncExitStack()

    @abstractmethod
    async def open(self) -> Workspace:
        """Lease the workspace, unless that has been done."""

    async def aclose(self) -> None:
        self._place = None
        await self._lease.aclose()

    async def ready(self, *, writing: bool = False) -> Worktree:
        if self.shared_worktree and not (writing or self._place):
            return await self.shared_worktree.ready()
        return (await self.open()).worktree.present()

    @property
    def worktree(self) -> Worktree:
        place = self._place or self.shared_worktree
        assert place is not None
        return place.worktree

    @property
    def sandboxed(self) -> bool:
        return self._place is not None and self._place.shell.sandboxed


async def run_uncancellable(function: Callable[..., T], *arguments: object) -> T:
    """Run in a thread. A cancelled caller waits for it, or what it did next would meet git's locks."""
    running = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


@asynccontextmanager
async def workspace(context: JobContext, commit: str) -> AsyncIterator[Workspace]:
    repository, checkout, client = context.repository, context.checkout, context.client
    read_denied = context.rules.denied_files("Read")
    origin = await asyncio.to_thread(origin_of, repository, commit)
    # A snapshot has no such file, but a commit of the user's may, and so may a proposal that is older than the rule.
    if withheld := await asyncio.to_thread(redacted.denied_entries, repository, commit, read_denied):
        tree = await asyncio.to_thread(with_entries, repository.git, commit, dict.fromkeys(withheld))
        commit = repository.commit_tree(tree, [commit], "Without the files that rules withhold")
    async with client.daemon.pool.lease(client.worktree_folder, commit, checkout=checkout.root) as ready:
        untracked = await asyncio.to_thread(checkout.untracked)  # While the worktree is being prepared.
        included = {} if context.confined else await asyncio.to_thread(_included, checkout, untracked)
        worktree = await asyncio.shield(ready)
        copied, skipped = await run_uncancellable(_copy, included, worktree, read_denied)
        if read_denied:  # The sandbox is laid out by whether this folder exists.
            (worktree.root / redacted.FOLDER).mkdir()
        try:
            await run_uncancellable(client.daemon.secret_files.learn_worktree, worktree, copied)
            with (
                closing(await _open_shell(context, worktree, untracked)) as shell,
                closing(Filters(checkout.private_git, {})) as filters,
            ):
                await run_uncancellable(share_ignore_rules, checkout, repository, worktree, [*copied, *shell.borrowed])
                show_state = partial(show_users_state, with_staged=origin.snapshot is not None, denied=read_denied)
                await run_uncancellable(show_state, repository, checkout, worktree, origin.head)
                if read_denied and shell.sandboxed:
                    await run_uncancellable(redacted.write_history, repository, worktree, read_denied)
                notes = {f"{path} {why}, so {INCLUDE_FILE} did not copy it.": None for path, why in skipped.items()}
                notes |= {f"The agent did not get {path}: {why}.": None for path, why in origin.left_out.items()}
                yield Workspace(
                    worktree, shell, context, worktree.commit, withheld, copied=copied, filters=filters, notes=notes
                )
        finally:  # Such files often hold secrets, which should not lie in the cache until the next job.
            for file in (worktree.root / path for path in copied):
                if path_inside(worktree.root, file.parent):
                    with suppress(OSError):
                        file.unlink()


async def _open_shell(context: JobContext, worktree: Worktree, untracked: Sequence[str]) -> WorktreeShell:
    client, settings = context.client, context.settings
    scripts = scripts_in(client.root, all_handlers(settings, context.agent_types)) if client.root else []
    scripts = [path for path in scripts if not context.rules.hides(str(path.relative_to(client.folder)))]
    denied, common_dir = context.rules.denied_files("Read"), context.repository.common_dir
    denials = ReadDenials(denied, context.rules.read_denied_starts()) if denied else None
    skills = [
        folder
        for folder in await asyncio.to_thread(skill_folders, client.root, client.config_folder)
        if not (denied and denied(str(folder / "SKILL.md")))
    ]
    if context.confined:
        scripts, skills = [], []
    shell = await open_shell(
        worktree,
        common_dir,
        client.env,
        settings.sandbox,
        context.protected,
        untracked,
        scripts,
        denials,
        skills,
        context.toolchain_scans,
    )
    context.shells[worktree.root] = shell
    return shell


def _included(checkout: Checkout, untracked: Sequence[str]) -> dict[str, Path]:
    """Find the ignored files that the user wants in a worktree, by their paths from the root."""
    root = checkout.root
    if root is None or not untracked or not (root / INCLUDE_FILE).is_file():
        return {}
    places = untracked if len(untracked) <= _NAMED_PLACES else ()  # Naming them saves a second walk of every folder.
    matching = ("--others", "--ignored", f"--exclude-from={root / INCLUDE_FILE}")
    listed = checkout.git.rows("ls-files", "-z", *matching, "--", *places)
    return {path: root / path for path in checkout.git.ignored(listed, "--no-index")}  # The rest is in the snapshot.


def _copy(
    included: Mapping[str, Path], worktree: Worktree, denied: PathTest | None
) -> tuple[list[str], dict[str, str]]:
    """Copy the included files, and return those that were copied and why each of the others was not."""
    copied: list[str] = []
    skipped: dict[str, str] = {}
    for path, source in included.items():
        target = worktree.root / path
        if os.path.lexists(target) or not path_inside(worktree.root, target):
            continue
        if denied and denied(path):
            skipped[path] = "is under a Read deny rule"
        elif source.is_symlink():
            skipped[path] = "is a symlink"
        elif source.is_file():
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target)
                copied.append(path)
            except OSError as error:
                skipped[path] = f"met an error ({error.strerror})"
    return copied, skipped


def share_ignore_rules(checkout: Checkout, repository: Repository, worktree: Worktree, foreign: Sequence[str]) -> None:
    """Make the worktree ignore what the user ignores, and the `foreign` paths that were put there."""
    own, env = worktree.root / ".git", checkout.git.env
    usual = Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME", "/"), ".config"), "git/ignore")
    personal = checkout.git.text("config", "--path", "core.excludesFile", ok=(0, 1)) or usual
    patterns = [pattern.encode() for pattern in CACHES]
    for file in (Path(checkout.root or "", personal), repository.common_dir / "info/exclude"):
        with suppress(OSError):
            patterns.append(file.read_bytes())
    patterns += [os.fsencode("/" + re.sub(r"([*?\[\\ ])", r"\\\1", path)) for path in foreign]
    (own / "info/exclude").write_bytes(b"\n".join(patterns) + b"\n")
