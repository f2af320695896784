"""Which commits make up a change, what they are measured against, and what came before them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from agentd.git.repository import Repository

_RECENT_COMMITS = 100


class Commit(NamedTuple):
    id: str
    tree: str


@dataclass(frozen=True)
class Span:
    commits: tuple[Commit, ...]
    """Newest first."""
    base: str | None
    """What the commits grew from; None when they start the history."""


def span(repository: Repository, tip: str, excluded: list[str]) -> Span:
    """The commits of `tip` that `excluded` (ids, or options such as `--remotes=origin`) do not reach."""
    output = repository.git.text(
        "rev-list", "--boundary", "--no-commit-header", "--format=%m %H %T", tip, "--not", *excluded, "--"
    )
    rows = [line.split() for line in output.splitlines()]
    commits = tuple(Commit(commit, tree) for mark, commit, tree in rows if mark != "-")
    boundary = [commit for mark, commit, _ in rows if mark == "-"]
    return Span(commits, combine(repository, boundary) if commits else tip)


def combine(repository: Repository, commits: list[str]) -> str | None:
    """One commit with the work of all, so that a diff from it leaves out what was merged from upstream."""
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
        base = repository.commit_tree(merged.partition("\n")[0], [base, other], "Merged base")
    return base


def message(repository: Repository, commit: str) -> str:
    return repository.read(commit).partition(b"\n\n")[2].decode(errors="replace").strip()


def recent_changes(repository: Repository, base: str, paths: list[str]) -> list[str]:
    """One line for each of the last commits up to `base` that touched these paths.

    `git log -- PATH` would walk the whole history for a file that rarely changes.
    """
    commits = repository.git.run("rev-list", f"--max-count={_RECENT_COMMITS}", base, "--")
    output = repository.git.run(
        "diff-tree", "--stdin", "--root", "-s", "--abbrev=8", "--format=%h %as %s", "--", *paths, stdin=commits
    )
    return output.decode(errors="replace").splitlines()
