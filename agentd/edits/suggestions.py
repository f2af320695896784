"""Make a proposal from the reviewer's suggestions, without a model."""

from __future__ import annotations

import asyncio
import io
from collections.abc import Sequence

from agentd.encoding import decode
from agentd.errors import UsageError
from agentd.git.diff import MAX_FILE_BYTES, Entry
from agentd.git.trees import with_entries
from agentd.jobs.context import JobContext
from agentd.proposals import proposals
from agentd.proposals.conversion import refuse_losses
from agentd.protocol import Finding, Proposal
from agentd.store.records import Tracked
from agentd.suggestion import suggested_lines


async def propose(context: JobContext, base: str, findings: Sequence[Tracked], *, insist: bool) -> Proposal:
    """Save a proposal with each finding's suggestion. Unless `insist`, one that cannot be used is only noted."""
    taken: list[Tracked] = []
    problems: dict[str, str] = {}
    for tracked in findings:
        if problem := _why_unusable(context, tracked.finding, [other.finding for other in taken]):
            problems[tracked.finding.id] = f"{tracked.finding.id} {problem}"
        else:
            taken.append(tracked)
    hint = f"`agentd fix {' '.join(problems)}` has an agent write the fix."
    if problems and (insist or not taken):
        raise UsageError("; ".join(problems.values()), hint)
    chosen = [tracked.finding for tracked in taken]
    tree = await asyncio.to_thread(_with_suggestions, context, base, chosen)
    proposal = proposals.draft("fix", proposals.fix_title(chosen), base, jobs=[context.job.id]).changed(
        fixes={finding.id: "suggested" for finding in chosen},
        notes=[f"Left out: {'; '.join(problems.values())}. {hint}"] if problems else [],
        awaits_checks=context.has_checks,
    )
    proposal = await asyncio.to_thread(proposals.with_tree, context.repository, proposal, tree)
    return context.proposals.save(proposals.finished(proposal, None))


def _why_unusable(context: JobContext, finding: Finding, taken: Sequence[Finding]) -> str | None:
    """Say why a finding's suggestion cannot replace the lines that the finding has now, if it cannot."""
    reviewed = context.store.finding(finding.id).finding
    if reviewed.suggestion is None:
        return "has no suggestion"
    # A suggestion replaces whole lines, so it would wipe out a comment that the user has added to them.
    if finding.suggestion is None or finding.quote.split() != reviewed.quote.split():
        return "has a suggestion for code that has been edited since"
    if "\ufffd" in finding.suggestion or finding.quote.count("\n") != finding.end_line - finding.line:
        return "has a suggestion that was made without the exact text"
    if (is_denied := context.rules.denied_files("Edit")) and is_denied(finding.path):
        return "is in a file under an Edit deny rule"
    for other in taken:
        if other.path == finding.path and other.line <= finding.end_line and finding.line <= other.end_line:
            return f"has a suggestion for the same lines as {other.id}"
    return None


def _with_suggestions(context: JobContext, base: str, findings: Sequence[Finding]) -> str:
    repository, checkout = context.repository, context.checkout
    contents: dict[str, bytes] = {}
    for finding in sorted(findings, key=lambda finding: -finding.line):  # From the end, so that no line moves.
        data = contents.get(finding.path) or repository.file(base, finding.path, MAX_FILE_BYTES) or b""
        contents[finding.path] = _replaced(data, finding)
    entries = {}
    for path, data in contents.items():
        mode = repository.git.text("ls-tree", "--format=%(objectmode)", base, "--", path)
        entries[path] = Entry(path, mode, repository.write_blob(data))
    tree = with_entries(repository.git, repository.tree(base), entries)
    refuse_losses(repository, checkout, base, tree)
    return tree


def _replaced(data: bytes, finding: Finding) -> bytes:
    """Put a suggestion in the place of its lines, in the file's own encoding and with its line endings."""
    saved = decode(data)
    lines = io.StringIO(saved.text, newline="\n").readlines()
    old = "".join(lines[finding.line - 1 : finding.end_line])
    new = suggested_lines(finding.suggestion or "", old)
    if new and old.endswith("\n"):
        new += "\n"
    if "\r\n" in (old if "\n" in old else saved.text):
        new = new.replace("\n", "\r\n")
    try:
        return saved.encode("".join([*lines[: finding.line - 1], new, *lines[finding.end_line :]]))
    except UnicodeEncodeError:
        problem = f"{finding.id} has a suggestion with a character that the encoding of {finding.path} lacks"
        raise UsageError(problem, f"`agentd fix {finding.id}` has an agent write the fix.") from None
