"""The diff that the built-in `reviewer` and `verifier` get with their task, so that they see it without a shell."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from agentd.agent.prompting import quoted
from agentd.findings.traces import load_text
from agentd.git.diff import FileDiff, diff_trees
from agentd.git.repository import Repository
from agentd.proposals.snapshot import origin_of
from agentd.terminal import one_line

_MAX_CHARS = 30_000


def diff_prompt(repository: Repository, head: str, hides: Callable[[str], bool]) -> str:
    """Show what an agent's files, whose commit is `head`, have beyond the user's last commit, or else that commit."""
    origin = origin_of(repository, head)

    def visible_changes(base: str) -> list[FileDiff]:
        return [
            file
            for file in diff_trees(repository, base, head)
            if file.path not in origin.left_out and not any(hides(side.path) for side in (file.old, file.new) if side)
        ]

    subject, files = "the uncommitted change", visible_changes(origin.head or repository.empty_tree)
    if not files and origin.head and (parents := repository.parents(origin.head)) and repository.info(parents[0]):
        subject, files = "the last commit, as nothing is uncommitted", visible_changes(parents[0])
    if not files:
        return ""
    rows, room = [f"In case your task is about it, this is the diff of {subject}:"], _MAX_CHARS
    for row in (row for file in files for row in _rows(repository, file)):
        if (room := room - len(row)) < 0:
            rows.append("The diff is cut short here. Read the remaining files yourself.")
            break
        rows += quoted(row)
    return "\n".join(rows)


def _rows(repository: Repository, file: FileDiff) -> Iterator[str]:
    """The lines come from whole files and not from git's patch, since a part of a secret would not be masked."""
    old, new = (side and load_text(repository, side.path, side.blob) for side in (file.old, file.new))
    yield f"--- {one_line(file.old.path) if file.old else '/dev/null'}"
    yield f"+++ {one_line(file.new.path) if file.new else '/dev/null'}"
    if file.hunks is None:
        yield "[binary or too large, and not shown]"
    for hunk in file.hunks or ():
        yield f"@@ -{hunk.old.start},{len(hunk.old)} +{hunk.new.start},{len(hunk.new)} @@"
        for mark, text, lines in (("-", old, hunk.old), ("+", new, hunk.new)):
            if text:
                yield from (mark + line for line in text.source.lines[lines.start - 1 : lines.stop - 1])
