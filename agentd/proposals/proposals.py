"""A proposal's commit, which is kept in the private store, and its patch."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from typing import Literal

from agentd.git.buffers import decoded
from agentd.git.diff import MAX_DIFF_BYTES, MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.protocol import CheckResult, FileChange, Finding, Proposal
from agentd.secrets import mask
from agentd.store.records import Tracked

RESOLVE = "Resolve the conflict"
"""The instruction that agentd suggests for a proposal that conflicts."""

_ONLY_RESOLVES = re.compile(r"\s*(please )?resolve (the |this |these )?(merge )?conflicts?\W*", re.IGNORECASE)
_TITLE_CHARS = 72
_MARKER = "^(<{7}|>{7}) "
_DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--no-color")


def draft(kind: Literal["edit", "fix", "run"], title: str, base: str, **facts: object) -> Proposal:
    title = mask(title).strip().partition("\n")[0]
    if len(title) > _TITLE_CHARS:
        title = title[: _TITLE_CHARS - 3].rpartition(" ")[0] + "..." if " " in title[:60] else title[:_TITLE_CHARS]
    name = f"p{os.urandom(3).hex()}"
    proposal = Proposal(id=name, kind=kind, title=title, base=base, head=base, first_base=base, created=time.time())
    return proposal.changed(**facts)


def about_the_task(requests: Sequence[str]) -> list[str]:
    """Leave out the requests that ask for nothing but to resolve a conflict, which say nothing of the change itself."""
    return [request for request in requests if not _ONLY_RESOLVES.fullmatch(request)]


def fix_title(findings: Sequence[Finding]) -> str:
    return f"Fix: {findings[0].title}" if len(findings) == 1 else f"Fix {len(findings)} findings"


def with_tree(repository: Repository, proposal: Proposal, tree: str, touched: Sequence[str] | None = None) -> Proposal:
    """Return the proposal with this tree as its result. Naming the paths that were `touched` since saves a search."""
    if tree == repository.tree(proposal.base):
        return proposal.changed(head=proposal.base, files=[], conflicts=[])
    head = repository.commit_tree(tree, [proposal.base], proposal.title)
    keep_commit(repository, head)
    proposal = proposal.changed(head=head, files=counted_files(repository, proposal.base, head))
    if touched is not None and not (proposal.conflicts or any(_markers(repository, head, path) for path in touched)):
        return proposal
    return proposal.changed(conflicts=files_with_markers(repository, proposal))


def counted_files(repository: Repository, base: str, head: str) -> list[FileChange]:
    counts = repository.git.rows(*_DIFF, "--numstat", "-z", "--no-renames", base, head)
    rows = (row.split("\t", 2) for row in counts)
    # A binary file has dashes for its counts.
    return [
        FileChange(path=path, added=int(added.strip("-") or 0), removed=int(removed.strip("-") or 0))
        for added, removed, path in rows
    ]


def files_with_markers(repository: Repository, proposal: Proposal) -> list[str]:
    """Find the files to which a proposal adds conflict markers. In a file known to conflict, half a pair counts."""
    search = ("-M", "--name-status", "-z", "--diff-filter=d", f"-G{_MARKER}")
    fields = iter(repository.git.rows(*_DIFF, *search, proposal.base, proposal.head))
    found = []
    for status in fields:
        old_path = next(fields)
        path = next(fields) if status.startswith("R") else old_path
        added = _markers(repository, proposal.head, path) - _markers(repository, proposal.base, old_path)
        if added >= (1 if path in proposal.conflicts else 2):
            found.append(path)
    return found


def _markers(repository: Repository, commit: str, path: str) -> int:
    return len(re.findall(_MARKER.encode(), repository.file(commit, path, MAX_DIFF_BYTES) or b"", re.M))


def checked(proposal: Proposal, results: Sequence[CheckResult]) -> Proposal:
    return proposal.changed(checks=list(results), awaits_checks=False)


def unjudged(proposal: Proposal, fixing: Sequence[Tracked] | None = None) -> Proposal:
    """Forget a proposal's check results and verdicts. `fixing` replaces the findings that it is meant to fix."""
    fixes = dict.fromkeys(proposal.fixes if fixing is None else (tracked.finding.id for tracked in fixing), "unknown")
    return proposal.changed(checks=[], new_findings=[], fixes=fixes)


def to_check_again(proposal: Proposal, conflicts: Sequence[str]) -> Proposal:
    """Forget the results of a proposal that is about to change outside an agent's work, perhaps with conflicts."""
    awaits_checks = proposal.awaits_checks or bool(proposal.checks)
    return unjudged(proposal).changed(awaits_checks=awaits_checks, conflicts=sorted({*proposal.conflicts, *conflicts}))


def patch(repository: Repository, proposal: Proposal) -> str:
    """Return the masked patch, for a person to read."""
    return patch_with(repository, proposal)[0]


def patch_with(repository: Repository, proposal: Proposal, *flags: str) -> tuple[str, bool]:
    """Return the masked patch under git's `flags`, and whether it is exact: nothing was masked, and nothing cut."""
    output, whole = repository.git.first_bytes(MAX_DIFF_BYTES, *_DIFF, "-p", "-M", *flags, proposal.base, proposal.head)
    shown = mask(text := os.fsdecode(output)) + ("" if whole else f"\n[cut at {MAX_DIFF_BYTES >> 20} MiB]\n")
    return shown, shown == text


def keep_commit(repository: Repository, commit: str) -> None:
    """Make both sides of a commit's change independent of what the user rewrites and prunes."""
    repository.objects.adopt(repository.with_parents([commit]))


def sides(repository: Repository, proposal: Proposal) -> list[tuple[str, str | None, str | None]]:
    """List each changed file with its masked text before and after, which is None if absent or binary."""

    def text(commit: str, path: str) -> str | None:
        data = repository.file(commit, path, MAX_FILE_BYTES)
        return None if data is None or "\0" in (content := decoded(data)) else mask(content, path=path)

    return [(file.path, text(proposal.base, file.path), text(proposal.head, file.path)) for file in proposal.files]


def finished(proposal: Proposal, reason: str | None) -> Proposal:
    """End the work on a proposal. `reason` says why it ended early, if it did."""
    return proposal.changed(state="ready" if proposal.files else "empty", partial=reason is not None, reason=reason)
