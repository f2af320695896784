"""Find the commits that make up a change, what they are measured against, and what came before them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agentd.git.repository import Repository

_RECENT_COMMITS = 100
_MERGED_BASE = "Merged base"
_PRIVATE_COMMITS = 20


class Commit(NamedTuple):
    id: str
    tree: str


@dataclass(frozen=True)
class Span:
    commits: tuple[Commit, ...]
    """The newest commit comes first."""
    base: str | None
    """What the commits grew from; None when they start the history."""


def span(repository: Repository, tip: str, excluded: list[str]) -> Span:
    """Return the commits of `tip` that `excluded` (ids, or options such as `--remotes=origin`) do not reach."""
    options = [name for name in excluded if name.startswith("--")]
    ids = "".join(f"^{name}\n" for name in excluded if name not in options)  # A remote may have very many refs.
    shape = ("--boundary", "--no-commit-header", "--format=%m %H %T")
    output = repository.git.text("rev-list", *shape, tip, "--stdin", "--not", *options, "--", stdin=ids.encode())
    rows = [line.split() for line in output.splitlines()]
    commits = tuple(Commit(commit, tree) for mark, commit, tree in rows if mark != "-")
    boundary = [commit for mark, commit, _ in rows if mark == "-"]
    return Span(commits, combine(repository, boundary) if commits else tip)


def reached(repository: Repository, commits: Collection[str], tips: Iterable[str]) -> set[str]:
    """Return those of some commits that `tips` reach, which are ids or options such as `--remotes`."""
    listed = "".join(f"{commit}\n" for commit in commits).encode()
    command = ("rev-list", "--ignore-missing", "--stdin", "--not", *tips, "--")
    return set(commits).difference(repository.git.text(*command, stdin=listed).split() if commits else ())


def combine(repository: Repository, commits: list[str]) -> str | None:
    """Return one commit with the work of all, so that a diff from it leaves out what was merged from upstream."""
    if len(commits) > 1:
        commits = repository.git.text("merge-base", "--independent", *commits).split()
    if not commits:
        return None
    base, *others = commits
    for other in others:
        # Exit 1 is a conflict. The tree then holds markers, and the diff shows how they were resolved.
        merged = repository.git.text(
            "merge-tree", "--write-tree", "--allow-unrelated-histories", base, other, ok=(0, 1)
        )
        base = repository.commit_tree(merged.partition("\n")[0], [base, other], _MERGED_BASE)
    return base


def merged_sides(repository: Repository, base: str | None) -> list[str]:
    """Return the two commits from which `combine` made `base`, or none if it is anything else."""
    commit = base and repository.peel(base, "commit")
    return list(repository.parents(commit)) if commit and message(repository, commit) == _MERGED_BASE else []


def history_ends(repository: Repository, tip: str) -> list[str]:
    """Return the commits whose parents git must not look for.

    Those are the ends of a shallow clone, and the last of the few private commits under `tip` if the user has since
    rewritten and pruned the history that it grew from.
    """
    shallow = repository.common_dir / "shallow"
    ends, commit = shallow.read_text().split() if shallow.exists() else [], tip
    for _ in range(_PRIVATE_COMMITS):
        if commit in ends or not (parents := repository.parents(commit)):
            break
        if not all(map(repository.info, parents)):
            return [*ends, commit]
        commit = parents[0]
    return ends


def message(repository: Repository, commit: str) -> str:
    return repository.read(commit).partition(b"\n\n")[2].decode(errors="replace").strip()


def recent_changes(repository: Repository, base: str, paths: list[str]) -> list[str]:
    """Return one line for each of the last commits up to `base` that touched these paths.

    `git log -- PATH` would walk the whole history for a file that rarely changes.
    """
    # An old proposal may outlive the history under it, and git then stops there with 128.
    commits = repository.git.run("rev-list", f"--max-count={_RECENT_COMMITS}", base, "--", ok=(0, 128))
    output = repository.git.run(
        "diff-tree", "--stdin", "--root", "-s", "--abbrev=8", "--format=%h %as %s", "--", *paths, stdin=commits
    )
    return output.decode(errors="replace").splitlines()


def commit_time(repository: Repository, name: str) -> int:
    """Return when a commit was made. That is 0 for a tree, or for a commit that git no longer has."""
    commit = repository.peel(name, "commit")
    found = commit and re.search(rb"(?m)^committer .* (\d+) \S+$", repository.read(commit))
    return int(found[1]) if found else 0
