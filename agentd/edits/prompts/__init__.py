"""What an agent that edits or fixes is asked, and the feedback that it gets."""

from __future__ import annotations

from collections.abc import Sequence

from agentd.agent.prompting import described, prompt_file, quoted, reported
from agentd.codebase.source import Source
from agentd.git.repository import Repository
from agentd.protocol import CheckResult, Cursor, Finding, Proposal, Selection
from agentd.secrets import mask
from agentd.store.conversations import SavedConversation
from agentd.terminal import one_line

SELECTED_LINES = 400


def fix(findings: Sequence[Finding]) -> str:
    several = [f"There are {len(findings)} defects. Do this for each of them."] if len(findings) > 1 else []
    return "\n\n".join([prompt_file(__name__, "fix"), *several, *map(reported, findings)])


def selected(selection: Selection, source: Source) -> str:
    lines = source.lines[selection.line - 1 : selection.end_line]
    place = f"lines {selection.line}-{selection.end_line} of {one_line(selection.path)}"
    more = ["(Read the file for the rest.)"] if len(lines) > SELECTED_LINES else []
    return "\n".join([f"The user has selected {place}:", *quoted("\n".join(lines[:SELECTED_LINES])), *more])


def with_cursor(text: str, cursor: Cursor | None) -> str:
    """Add where the user was, so that "this file" and "here" mean something."""
    if cursor is None:
        return text
    return f"{text}\n\nThe user's cursor is on line {cursor.line} of {one_line(cursor.path)}."


def going_on(
    repository: Repository,
    earlier: Proposal,
    now: Proposal,
    instruction: str,
    saved: SavedConversation | None,
    conflicts: Sequence[str],
) -> str:
    """Brief an agent on a further instruction. A proposal that combines fixes has no saved conversation."""
    rows = [] if saved else ["Earlier work, which its authors described like this:", *quoted(earlier.summary)]
    if not repository.info(earlier.head) or repository.tree(earlier.head) != repository.tree(now.head):
        with_change = ", with your change on top" if earlier.waiting else ""
        rows.append(
            f"You now have a fresh copy of the user's files, which differ from those that you had{with_change}."
        )
    elif not saved and earlier.waiting:
        rows.append("It is in your files, where `git status` lists it together with the user's uncommitted work.")
    if conflicts:
        rows += [
            "Your change conflicts with other work, such as what the user has done since, in:",
            *quoted("\n".join(conflicts)),
        ]
        rows.append(
            "Resolve each conflict so that both intentions hold, and leave no markers. "
            "A file without markers is binary, or one side deleted or moved it."
        )
    if earlier.opened_at and earlier.waiting:
        rows.append("The user may have edited your change by hand. Keep their edits, unless they say otherwise.")
    if rows or (saved and not saved.state):  # What it had read was not always recorded.
        rows += ["Read any file again before you edit it. The user says:", ""]
    return "\n".join([*rows, mask(instruction)])


def failed_checks(checks: Sequence[CheckResult]) -> str:
    rows = ["The project's checks ran on your change. Mend what you broke, then finish again."]
    for check in checks:
        verdict = (
            "failed"
            if check.status == "failed"
            else "failed, as it did before your change; mend it only if that is your task"
        )
        rows += ["", f"This {verdict}:", *quoted(check.command), "It printed:", *quoted(check.output)]
    return "\n".join(rows)


def second_review(findings: Sequence[Finding]) -> str:
    lead = "A reviewer judged your change and found the following. Mend each, or explain why it is mistaken."
    return "\n\n".join([lead, *map(described, findings)])
