"""Commits and a history without the files that the user's rules keep from agents."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence

from agentd.git.checkout import PathTest
from agentd.git.diff import SUBMODULE, Entry, changes_between
from agentd.git.pool import Worktree
from agentd.git.repository import Repository
from agentd.git.trees import files_of, with_entries

FOLDER = ".git/redacted"
"""In a worktree: the git folder that sandboxed commands get in place of the real one, where it exists."""

HISTORY_COMMITS = 200

_PLACEHOLDER = b"[The user's rules withhold this file.]\n"


def without(repository: Repository, tree: str, denied: PathTest | None) -> str:
    """Return the tree without the denied files."""
    return with_entries(repository.git, tree, dict.fromkeys(denied_entries(repository, tree, denied)))


def denied_entries(repository: Repository, tree: str, denied: PathTest | None) -> dict[str, Entry]:
    """Find the denied files in a tree or commit."""
    if denied is None:
        return {}
    return {entry.path: entry for entry in files_of(repository, tree) if denied(entry.path)}


def write_history(repository: Repository, worktree: Worktree, denied: PathTest) -> None:
    """Fill the worktree's redacted git folder. The worktree's own commit must have no denied file.

    The folder borrows nothing, since a store of objects gives up all that it holds, stashed and unreachable content
    included. It gets a copy of the latest commits with their real ids, and git's replacement refs put a placeholder
    wherever a denied file's content would be.
    """
    own, redacted, git = worktree.root / ".git", worktree.root / FOLDER, repository.git
    walk = ("rev-list", "--topo-order", "--parents", f"--max-count={HISTORY_COMMITS}")
    listed = worktree.git.text(*walk, worktree.commit, "--")
    parents = {commit: earlier for commit, *earlier in map(str.split, listed.splitlines())}
    withheld = _denied_blobs(repository, parents, denied)
    withheld -= {entry.blob for entry in files_of(repository, worktree.commit)}  # Such as the empty file.

    placeholder = git.text("hash-object", "-w", "--stdin", stdin=_PLACEHOLDER)
    refs = {f"refs/replace/{blob}": placeholder for blob in withheld}
    fields = "--format=%(refname) %(objectname) %(*objectname)"
    for row in git.text("for-each-ref", fields, "refs/heads", "refs/tags", "refs/remotes").split("\n"):
        name, *targets = row.rstrip(" ").split(" ")  # An annotated tag has two: itself and its commit.
        if targets and targets[-1] in parents:
            refs[name] = targets[0]

    staged = repository.objects.attach(worktree.git).write_tree()
    objects = repository.objects.contents([*parents, staged]) - withheld
    repository.objects.pack({*objects, *refs.values()}, redacted / "objects")
    for name in ("refs", "info"):
        (redacted / name).mkdir()
    for name in ("HEAD", "config", "index", "info/attributes", "info/exclude"):
        shutil.copy2(own / name, redacted / name)
    rows = "".join(f"{target} {name}\n" for name, target in refs.items())
    (redacted / "packed-refs").write_text(rows, errors="surrogateescape")
    ends = [commit for commit in parents if not set(repository.parents(commit)) <= parents.keys()]
    if ends:
        (redacted / "shallow").write_text("".join(f"{commit}\n" for commit in ends))


def _denied_blobs(repository: Repository, parents: Mapping[str, Sequence[str]], denied: PathTest) -> set[str]:
    """Find each version of a denied file, also under its earlier names. The commits come newest first."""
    pairs = [(parent, commit) for commit in parents for parent in parents[commit] if parent in parents]
    blobs: set[str] = set()
    earlier_names: set[str] = set()
    for file in changes_between(repository, pairs):
        sides = [entry for entry in (file.old, file.new) if entry and entry.mode != SUBMODULE]
        if denied(file.path) or file.path in earlier_names:
            earlier_names.update(entry.path for entry in sides)
        blobs.update(entry.blob for entry in sides if entry.path in earlier_names or denied(entry.path))
    return blobs
