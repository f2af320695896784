"""Find the uses that a merge breaks: one side removes a definition, and the other begins to use it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from agentd.codebase.codebase import Codebase
from agentd.git.diff import changed_entries
from agentd.git.history import merged_sides
from agentd.review.checks.hit import Hit
from agentd.review.checks.missing import missing_definitions
from agentd.review.files import changed_files
from agentd.review.skips import Skips


def broken_by_merge(
    base: str | None, codebase: Codebase, ignored: Callable[[str], bool], root: Path | None
) -> list[Hit]:
    """Judge the smaller side of a merged base as if it had been rebased. The change's own diff shows neither side."""
    repository = codebase.repository
    if not (sides := merged_sides(repository, base)):
        return []

    def hits_since(start: str, tree: Codebase) -> list[Hit]:
        hits = missing_definitions(changed_files(start, tree, Skips()), tree, ignored, root)
        return [hit for hit in hits if not ignored(hit.source.path)]

    larger, smaller = sorted(sides, key=lambda side: len(changed_entries(repository, side, codebase.tree)))
    if not (hits := hits_since(larger, codebase)):
        return []
    fork = repository.git.text("merge-base", *sides, ok=(0, 1)).strip() or repository.empty_tree
    with closing(Codebase(repository, repository.tree(smaller))) as alone:
        earlier = {(hit.source.path, hit.title) for hit in hits_since(fork, alone)}
    return [hit for hit in hits if (hit.source.path, hit.title) not in earlier]
