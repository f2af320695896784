"""`agentd prove`: a review's verifier, asked about one finding on request."""

from __future__ import annotations

import asyncio
from contextlib import closing

from agentd.errors import UsageError
from agentd.jobs.context import JobContext
from agentd.proposals.scratch import confined, why_not_confinable
from agentd.protocol import Outcome, ReviewRequest, Uncommitted
from agentd.review import prompts
from agentd.review.agents.runner import ReviewAgents
from agentd.review.agents.verifiers import Verifier, pack_around
from agentd.review.files import changed_files
from agentd.review.pack.packer import Packer
from agentd.review.reproductions import WHERE, record_proof
from agentd.review.scope import Change
from agentd.review.skips import Skips
from agentd.review.spec import spec_for
from agentd.secrets import mask
from agentd.store.records import Tracked


async def prove(context: JobContext, tracked: Tracked) -> Outcome:
    """Try to prove a finding, and store the proof with it. The text of a complete outcome says what was seen."""
    client, repository, finding = context.client, context.repository, tracked.finding
    if repository.info(tracked.tree) is None:
        raise UsageError(f"git has removed the work in which {finding.id} was found", "Review it again.")
    head = repository.commit_tree(tracked.tree, [], "The change")
    base = tracked.base if tracked.base and repository.info(tracked.base) else tracked.tree
    request = ReviewRequest(scope=Uncommitted())
    spec = await asyncio.to_thread(spec_for, client, Change(base, head, "the change", branch=""), request)
    skips = Skips(spec.settings.review.ignore, spec.attributes, context.rules.hides)
    model = await context.model(context.settings.model)
    # The user is there to approve commands that cannot be confined.
    running = context if await why_not_confinable(context) else confined(context)

    with closing(context.codebase(head)) as codebase:
        files = await asyncio.to_thread(changed_files, spec.base_tree, codebase, skips)
        packer = Packer(spec, files, codebase, skips, context.settings.context_window or model.info.window)
        behind = [file for file in files if file.readable and file.path in (finding.path, *tracked.causes)]
        pack = await asyncio.to_thread(pack_around, finding, behind, packer)
        async with client.daemon.pool.lease(client.worktree_folder, head) as worktree:
            agents = ReviewAgents(context, spec, running=running, model=model, worktree=worktree, codebase=codebase)
            verifier = Verifier(agents, tracked)
            outcome = await verifier.ask(pack, [prompts.claim(finding, ())], "proving")
    if proof := verifier.proof:
        record_proof(context, tracked, proof)
    return outcome.model_copy(update={"text": _summary(verifier)}) if outcome.kind == "complete" else outcome


def _summary(verifier: Verifier) -> str:
    proof, given = verifier.proof, verifier.report.given
    assert given is not None
    if proof and proof.passes:
        return f"The reproduction fails on the change and passes {WHERE[proof.passes]}."
    if proof:
        return "The reproduction fails everywhere that it was run, which proves nothing until it passes with a fix."
    lead = "The verifier refutes it" if given.verdict == "refuted" else "The verifier wrote no reproduction"
    return verifier.report.unproven or f"{lead}: {mask(given.cannot_run or given.reason)}"
