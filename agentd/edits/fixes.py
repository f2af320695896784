"""Fix several findings side by side, and combine the fixes into one proposal."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from agentd.agent.together import together
from agentd.edits import prompts
from agentd.edits.author import Assessment, Author
from agentd.jobs.context import JobContext
from agentd.proposals import proposals
from agentd.proposals.checks import Checks
from agentd.proposals.conclusion import being_judged
from agentd.proposals.merge import Conflict, merge_trees
from agentd.protocol import Outcome, Progress, Proposal, Usage
from agentd.review.reproductions import added_to, try_fix
from agentd.runner.job_agents import JobAgents
from agentd.store.records import Tracked

FIXES_AT_ONCE = 4
_NEAR_LINES = 40
_MAX_GROUP = 6


async def fix(job_agents: JobAgents, base: str, findings: Sequence[Tracked], *, keep_test: bool) -> Outcome | None:
    """Fix the findings. Each agent has a proposal of its own until all have ended, so a stopped job loses none."""
    context, slots, groups = job_agents.context, asyncio.Semaphore(FIXES_AT_ONCE), _close_together(findings)

    async def fix_group(group: Sequence[Tracked], start: str) -> Author:
        defects = [tracked.finding for tracked in group]
        name = f"fix-{defects[0].id}" if len(groups) > 1 else "agent"
        author = Author(job_agents, proposals.draft("fix", proposals.fix_title(defects), start), group, name=name)
        # A finding is a model's words, so the classifier must not take it for the user's request.
        request = "Fix a defect that a code review found, and test the fix."
        async with slots:
            await author.work(request, prompts.fix(defects))
        return author

    authors = await together(fix_group(group, base) for group in groups)
    proposal, failure = authors[0].proposal, authors[0].failure
    if len(authors) > 1:
        context.job.emit(Progress(message="combining the fixes"))
        repository, tree, parts = context.repository, context.repository.tree(base), list(authors)
        for position, group in enumerate(groups):
            try:
                tree = await asyncio.to_thread(merge_trees, repository, base, tree, parts[position].proposal.head)
            except Conflict:  # Two fixes changed the same lines, so the later one is made again on top of the other.
                parts[position] = await fix_group(group, repository.commit_tree(tree, [base], "Other fixes"))
                authors.append(parts[position])
                tree = repository.tree(parts[position].proposal.head)
        # A finding that its agent left alone has not been fixed by the others' work.
        worked_on = (group for group, author in zip(groups, authors, strict=False) if author.proposal.files)
        attempted = [tracked for group in worked_on for tracked in group]
        proposal, failure = await _combined(context, base, tree, findings, attempted, parts)
        # A first attempt stays if its second was cut short, and so does whatever the user has taken up meanwhile.
        stay = [
            first for first, part in zip(authors, parts, strict=False) if first is not part and part.proposal.partial
        ]
        stored = context.proposals.all()
        for author in authors:
            if author not in stay and author.proposal in stored:
                context.proposals.remove(author.proposal.id)
    await add_proofs(context, proposal, findings, Usage(), keep_test=keep_test)
    return failure


def _close_together(findings: Sequence[Tracked]) -> list[list[Tracked]]:
    """Group the findings that one agent should fix, as separate agents would read and edit the same lines."""
    groups: list[list[Tracked]] = []
    for tracked in sorted(findings, key=lambda tracked: (tracked.finding.path, tracked.finding.line)):
        finding, last = tracked.finding, groups[-1][-1].finding if groups else None
        is_near = last and last.path == finding.path and finding.line - last.end_line <= _NEAR_LINES
        if is_near and len(groups[-1]) < _MAX_GROUP:
            groups[-1].append(tracked)
        else:
            groups.append([tracked])
    return sorted(groups, key=lambda group: min(map(findings.index, group)))


async def _combined(
    context: JobContext,
    base: str,
    tree: str,
    findings: Sequence[Tracked],
    attempted: Sequence[Tracked],
    parts: Sequence[Author],
) -> tuple[Proposal, Outcome | None]:
    assessment = Assessment(context, base, attempted)
    title = proposals.fix_title([tracked.finding for tracked in findings])
    summaries = (f"{', '.join(part.proposal.fixes)}: {part.proposal.summary or part.proposal.reason}" for part in parts)
    notes = list(dict.fromkeys(note for part in parts for note in part.proposal.notes))
    proposal = proposals.draft("fix", title, base, summary="\n".join(summaries), notes=notes, jobs=[context.job.id])
    proposal = proposals.unjudged(proposal, attempted)
    proposal = await asyncio.to_thread(proposals.with_tree, context.repository, proposal, tree)
    reason = next((part.proposal.reason for part in parts if part.proposal.partial), None)
    proposal = proposals.finished(proposal, reason)
    if proposal.files:
        with being_judged(context, proposal):
            proposal = await assessment.final(proposal)
    fixes = {tracked.finding.id: proposal.fixes.get(tracked.finding.id, "remains") for tracked in findings}
    failure = next((part.failure for part in parts if part.proposal.partial), assessment.failure)
    return context.proposals.save(proposal, fixes=fixes, usage=context.job.budget.usage), failure


async def add_proofs(
    context: JobContext, proposal: Proposal, findings: Sequence[Tracked], spent_before: Usage, *, keep_test: bool
) -> None:
    """Run the findings' reproductions on a fix. They overrule the second review, and may complete a proof."""
    if not (findings and proposal.files) or proposal.partial:
        return
    fixes, notes = dict(proposal.fixes), list(proposal.notes)
    tree = unchanged = context.repository.tree(proposal.head)
    with being_judged(context, proposal):
        for tracked in findings:
            name, proof = tracked.finding.id, tracked.finding.proof
            if tracked.finding.rule == "secret" and tracked.finding.commit:
                notes.append(f"A commit still holds the secret of {name}: apply this with --amend, or revoke it.")
            if proof is None:
                if keep_test:
                    notes.append(f"{name} has no reproduction to keep; `agentd prove {name}` writes one.")
                continue
            passed, remark = await try_fix(context, tracked, proof, proposal.head)
            notes.append(f"The reproduction of {name} {remark}.")
            if passed is False:
                fixes[name] = "remains"
            elif passed and keep_test:
                tree = await added_to(context, tree, proof)
        if tree != unchanged:
            proposal = await asyncio.to_thread(proposals.with_tree, context.repository, proposal, tree)
            proposal = proposals.checked(proposal, await Checks(context, proposal.base).run(proposal.head))
    context.proposals.save(proposal, fixes=fixes, notes=notes, usage=spent_before + context.job.budget.usage)
