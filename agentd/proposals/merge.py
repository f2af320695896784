"""Merge three ways, by git's own rules and none of the user's."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from agentd.errors import EXIT_BLOCKED, AgentdError
from agentd.git.diff import MAX_DIFF_BYTES, SYMLINK, Entry
from agentd.git.repository import Repository
from agentd.git.run import NO_CONFIG, Git, GitError
from agentd.git.trees import files_of, with_entries
from agentd.protocol import ConflictPlace

_MAX_NAMED = 20


class Conflict(AgentdError):
    """Two changes cannot both be kept. Nothing was changed."""

    exit_code = EXIT_BLOCKED

    def __init__(self, paths: Iterable[str], hint: str = "", *, cause: str = "the changes conflict") -> None:
        self.paths = sorted(set(paths))
        super().__init__(f"{cause}: {named(self.paths)}", hint)


class Diverged(Conflict):
    """Both sides changed the same lines, or the same file, which conflict markers could show."""


def named(paths: Sequence[str]) -> str:
    """Name the first few paths, and count the rest."""
    more = f" and {len(paths) - _MAX_NAMED:,} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(paths[:_MAX_NAMED]) + more


class Content(NamedTuple):
    data: bytes
    is_link: bool


Files = Mapping[str, Content]


def merge_trees(repository: Repository, base: str, ours: str, theirs: str) -> str:
    """Merge commits or trees and return the tree, or raise Conflict."""
    tree, conflicts = merge_marking(repository, base, ours, theirs)
    if conflicts:
        raise Diverged(conflicts)
    return tree


def merge_for_user(
    repository: Repository, base: str, files: str, head: str, *, marking: bool
) -> tuple[str, list[ConflictPlace]]:
    """Merge a change into the user's files. A conflict is an error unless `marking`, which returns where each is."""
    if not marking:
        return merge_trees(repository, base, files, head), []
    tree, paths = merge_marking(repository, base, files, head, labels=("yours", "proposal"))
    places = []
    for path in paths:
        lines = (repository.file(tree, path, MAX_DIFF_BYTES) or b"").split(b"\n")
        numbers: list[int | None] = [
            number for number, line in enumerate(lines, 1) if line.startswith(b"<<<<<<< yours")
        ]
        places += [ConflictPlace(path=path, line=number) for number in numbers or [None]]
    return tree, places


def merge_marking(
    repository: Repository, base: str, ours: str, theirs: str, *, labels: tuple[str, str] | None = None
) -> tuple[str, list[str]]:
    """Return the merged tree, and the paths that conflict. Their markers name the sides by `labels`, or by id."""
    base, ours, theirs = map(repository.tree, (base, ours, theirs))
    if ours == base:
        return theirs, []
    if theirs in (base, ours):
        return ours, []
    # merge-tree has no --merge-base before git 2.40, so the two sides get a parent in common.
    parent = repository.commit_tree(base, [], "base")
    sides = [repository.commit_tree(tree, [parent], "side") for tree in (ours, theirs)]
    # In the user's repository a merge driver, such as `union` or `ours`, could hide a conflict.
    with _scratch(len(base)) as git:
        if labels:
            for label, side in zip(labels, sides, strict=True):
                (git.git_dir / "refs/heads" / label).write_text(f"{side}\n")
            sides = list(labels)
        output = repository.objects.attach(git).text(
            *("-c", "merge.directoryRenames=false", "merge-tree", "--write-tree", "-z", "--name-only", *sides),
            ok=(0, 1),
        )
    # Only a conflict has a list of paths, and then messages, after the tree.
    listed, conflicted, _ = output.partition("\0\0")
    tree, *paths = listed.removesuffix("\0").split("\0")
    if conflicted and not paths:
        raise Conflict(())
    if not tree:
        raise GitError("git merge-tree could not read what it was to merge", "Run `git fsck`.")
    # A file that is in the way of a folder is listed with its side's name added.
    return tree, [re.sub(f"~({'|'.join(sides)})$", "", path) for path in paths]


def merge_files(repository: Repository, base: Files, ours: Files, theirs: Files) -> Files:
    """Merge files as they are on disk. They stay out of the repository, where a filter may encrypt them."""
    if ours == base:
        return theirs
    with _scratch(len(repository.empty_tree)) as git, closing(Repository(git.git_dir)) as scratch:
        merged = merge_trees(scratch, *(_write_tree(scratch, files) for files in (base, ours, theirs)))
        entries = files_of(scratch, merged)
        return {entry.path: Content(scratch.read(entry.blob), entry.mode == SYMLINK) for entry in entries}


def _write_tree(repository: Repository, files: Files) -> str:
    entries = {
        path: Entry(path, SYMLINK if is_link else "100644", repository.write_blob(data))
        for path, (data, is_link) in files.items()
    }
    return with_entries(repository.git, repository.empty_tree, entries)


@contextmanager
def _scratch(id_length: int) -> Iterator[Git]:
    """Make a temporary, empty repository that has no settings."""
    with tempfile.TemporaryDirectory(prefix="agentd-") as folder:
        git = Git(Path(folder), env=NO_CONFIG)
        hash_name = "sha256" if id_length == 64 else "sha1"
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={hash_name}")
        Path(folder, "info").mkdir()
        Path(folder, "info/attributes").write_text("* !merge\n")  # ~/.config/git/attributes is read regardless.
        yield git
