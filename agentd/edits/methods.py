"""Jobs in which an agent writes: edit, run, revise, fix and prove."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial

from agentd.agent.prompting import reported
from agentd.codebase.source import Source
from agentd.edits import conversations, fixes, prompts, starts
from agentd.edits.author import Author
from agentd.errors import UsageError
from agentd.findings.listing import fixable_in, versions_of
from agentd.findings.severity import blocks
from agentd.findings.versions import Version
from agentd.git.diff import MAX_FILE_BYTES
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.proposals import proposals, render
from agentd.proposals.applier import applier_of, expect
from agentd.proposals.snapshot import snapshot
from agentd.protocol import WAITING, AgentRequest, Answer, EditRequest, Offer, Outcome, Proposal, Review, Usage
from agentd.protocol.conversations import (
    AgentResult,
    CompactRequest,
    EditResult,
    FixRequest,
    ProofResult,
    ProveRequest,
    RetryRequest,
)
from agentd.review.checks.leaks import is_only_in_history
from agentd.review.head_state import unread_work_warning
from agentd.review.prove import prove as prove_finding
from agentd.review.spec import ReviewSpec
from agentd.runner.extension import ExtensionResult
from agentd.runner.job_agents import JobAgents
from agentd.runner.start import job_answer, job_result, made_by, start_job, wait_for_job
from agentd.secrets import mask
from agentd.store.records import Tracked
from agentd.terminal import counted


async def edit(client: ClientSession, request: EditRequest) -> Answer[EditResult]:
    return await converse(client, request)


async def retry(client: ClientSession, request: RetryRequest) -> Answer[EditResult]:
    first = client.daemon.proposals.find(request.id)
    base = starts.first_snapshot(client, first)
    if first.kind == "fix":
        findings = list(map(client.daemon.store.finding, first.fixes))
        work = partial(fixes.fix, base=base, findings=findings, keep_test=False)
        return await _answer(client, request, start_job(client, request, work, kind="fix", title=first.title).job)
    fresh = proposals.draft(
        first.kind, first.title, base, root=first.root, branch=first.branch, base_ref=first.base_ref
    )
    return await converse(client, starts.repeated(client, first, request), fresh=fresh)


async def converse(
    client: ClientSession, request: EditRequest, *, team: bool = False, fresh: Proposal | None = None
) -> Answer[EditResult]:
    """Have a main agent work on a new proposal, which may be given as `fresh`, or go on with an earlier one."""
    conversations.check_instruction(request.instruction)
    if request.base is not None:
        if request.proposal is not None or request.resume is not None:
            raise UsageError("a base can be given only for a new proposal")
        await asyncio.to_thread(starts.base_commit, client, request.base)
    kept, repository = client.daemon.proposals, client.daemon.repository
    earlier = await _to_go_on_from(client, request)
    conversation = kept.conversation(earlier.id) if earlier else None
    additions: list[ExtensionResult] = []

    async def work(job_agents: JobAgents) -> Outcome | None:
        context = job_agents.context
        extensions = [extension for make in client.daemon.hooks.extensions for extension in make(job_agents, request)]
        conflicts: list[str] = []
        if earlier and earlier.waiting:
            proposal = earlier
            if not team:  # Teammates go on from the files that they had.
                proposal, conflicts = await asyncio.to_thread(starts.on_current_files, client, earlier, request.buffers)
            if (now := expect(kept.find(earlier.id), *WAITING)).taken != earlier.taken:
                raise UsageError(f"{now.id} was partly applied or undone just now", "Repeat the command.")
        else:  # What the agent did before is in the user's files by now, or was nothing.
            proposal = _after(earlier, fresh or await asyncio.to_thread(starts.new_proposal, client, request))
            if not team:
                kept.save_request(proposal.id, starts.to_repeat(request))
            if conversation and earlier and proposal.id != earlier.id:
                kept.conversation_file(proposal.id).save(conversation)
        fixing = list(filter(None, map(context.store.known, proposal.fixes)))
        author = Author(job_agents, proposal, fixing, extensions=extensions, in_chat=request.chat)
        briefing = earlier and prompts.going_on(
            repository, earlier, proposal, request.instruction, conversation, conflicts or proposal.conflicts
        )
        quoted = None if briefing or request.finding else request.selection
        try:
            briefing = briefing or _with_subject(client, request, proposal.base)
            if request.cursor:
                briefing = prompts.with_cursor(briefing or mask(request.instruction), request.cursor)
            session = await author.work(
                request.instruction, briefing, quoted=quoted, unmoved=earlier if earlier and earlier.waiting else None
            )
        finally:
            additions.extend(author.additions)
        if not author.failure:
            await fixes.add_proofs(context, author.proposal, fixing, proposal.usage, keep_test=False)
        if author.proposal.opened_at:
            await applier_of(client.daemon).current(proposal.id, client.checkout)
        if (
            request.chat
            and session
            and (idle := session.window.idle_delay(await session.agent(), session.conversation))
        ):
            later = CompactRequest(id=context.job.id, model=request.model, max_cost=request.max_cost)
            conversations.summarize_when_idle(client, later, author.proposal, idle)
        return author.failure

    kind: str = "team" if team else request.kind
    title = request.instruction.strip()[:60]
    if earlier and not (request.chat or team):
        kind, title = "revise", earlier.id
    agent = request.agent or (conversation.agent if conversation else None)
    started = start_job(client, request, work, kind=kind, title=title, agent=agent)
    return await _answer(client, request, started.job, additions=additions)


async def fix(client: ClientSession, request: FixRequest) -> Answer[EditResult | AgentResult]:
    store = client.daemon.store
    if request.ids is None:
        files, *_ = await asyncio.to_thread(versions_of, client.daemon.repository, client.checkout, request.buffers)
        stored = [tracked for tracked in store.findings() if tracked.finding.state == "open"]
        chosen = await asyncio.to_thread(fixable_in, files, stored)
    else:
        chosen = list({tracked.finding.id: tracked for tracked in map(store.finding, request.ids)}.values())
    if not chosen:
        text = "Your files hold no open finding that an edit could fix."
        if warning := await unread_work_warning(client):
            text = "\n".join([text, *client.style.paragraph(warning)])
        return Answer(value=AgentResult(**dict(job_result(None)), result=text, proposal=None), text=text)
    ids = [tracked.finding.id for tracked in chosen]
    job = None if request.keep_test or request.suggestion else _fix_under_way(client, ids)
    return await _answer(client, request, job or _start_fix(client, request, chosen), show_diff=request.show_diff)


async def prove(client: ClientSession, request: ProveRequest) -> Answer[ProofResult]:
    tracked = client.daemon.store.finding(request.id)
    verdicts: list[str] = []

    async def work(job_agents: JobAgents) -> Outcome | None:
        outcome = await prove_finding(job_agents.context, tracked)
        verdicts.append(outcome.text)
        return None if outcome.kind == "complete" else outcome

    started = start_job(client, request, work, kind="prove", title=tracked.finding.id, with_servers=False)
    failure = await wait_for_job(client, request, started.job)
    finding = (client.daemon.store.known(tracked.finding.id) or tracked).finding
    proven, result = finding.evidence == "proven", failure.text if failure else verdicts[0]
    rows = [] if failure else [render.proof(finding, result, client.style)]
    return Answer(
        value=ProofResult(**dict(job_result(started.job)), result=result, proposal=None, finding=finding),
        text="\n".join([*rows, *started.account.rows(client.style)]),
        exit_code=started.account.exit_code(blocked=not proven and started.account.status == "complete"),
    )


def offer(client: ClientSession, review: Review, spec: ReviewSpec) -> Offer | None:
    """Return what a hook says about fixing the blocking findings. Under `prepare`, this also starts the fix.

    The offer names no finding if the checkout's files hold none, as when their fix is applied and not yet committed.
    """
    settings, daemon = spec.settings.review, client.daemon
    ids = [finding.id for finding in review.findings if blocks(finding, settings) and not is_only_in_history(finding)]
    if not ids or settings.fix == "off" or spec.endpoint is None or client.root is None:
        return None
    tried = [proposal for proposal in daemon.proposals.all() if proposal.fixes.keys() >= set(ids)]
    if ready := next((proposal for proposal in tried if proposal.state == "ready"), None):
        return Offer(findings=ids, proposal=ready.id)
    stored = list(filter(None, map(daemon.store.known, ids)))
    files, *_ = versions_of(daemon.repository, client.checkout)
    fixable = {tracked.finding.id for tracked in fixable_in(files, stored)}
    stored = [tracked for tracked in stored if tracked.finding.id in fixable]
    ids = [tracked.finding.id for tracked in stored]
    # A fix that came to nothing, or that the user threw away, is not paid for again unasked.
    if settings.fix == "prepare" and ids and not tried and not _fix_under_way(client, ids):
        _start_fix(client, FixRequest(), stored, background=True)
    return Offer(findings=ids, under_way=bool(_fix_under_way(client, ids)))


def _with_subject(client: ClientSession, request: EditRequest, commit: str) -> str | None:
    """Return the instruction together with the finding or the selected code that it is about, if any."""
    if request.finding is not None:
        return f"{mask(request.instruction)}\n\n{reported(client.daemon.store.finding(request.finding).finding)}"
    if (selection := request.selection) is None:
        return None
    data = client.daemon.repository.file(commit, selection.path, MAX_FILE_BYTES)
    if data is None:
        raise UsageError(f"{selection.path} is ignored by git, or too large", "Select code in another file.")
    return f"{mask(request.instruction)}\n\n{prompts.selected(selection, Source(selection.path, data))}"


async def _to_go_on_from(client: ClientSession, request: EditRequest) -> Proposal | None:
    if request.proposal is not None:
        earlier = client.daemon.proposals.find(request.proposal)
    elif request.resume is not None:
        earlier = conversations.proposal_of(client, request.resume)
    else:
        return None
    await conversations.settled(client, earlier)
    current = partial(applier_of(client.daemon).current, earlier.id, client.checkout)
    seen = await current(buffers=request.buffers)
    # What the user has cut from an applied proposal, or has thrown away in a chat, is not brought back.
    is_over = (request.chat or seen.taken) and (await current()).state == "applied"
    earlier = await current(to_change=True, buffers=None if is_over else request.buffers)
    if request.chat and earlier.state == "discarded":
        return earlier
    return expect(earlier, *WAITING, "applied", "empty")


def _after(earlier: Proposal | None, fresh: Proposal) -> Proposal:
    """Continue the earlier conversation. An empty proposal is reused, so that a chat leaves none for each turn."""
    if earlier is None:
        return fresh
    carried = (
        ("id", "jobs", "usage", "opened_at", "opened_tree", "taken", "left_out") if earlier.state == "empty" else ()
    )
    same = {name: getattr(earlier, name) for name in carried}
    if carried and earlier.kind == "edit":  # A reply to the agent's question would make a poor title.
        same["title"] = earlier.title
    return fresh.changed(conversation=earlier.conversation, **same)


def _start_fix(
    client: ClientSession, request: FixRequest, chosen: Sequence[Tracked], *, background: bool = False
) -> Job:
    daemon, ids = client.daemon, [tracked.finding.id for tracked in chosen]
    title = f"{ids[0]} {chosen[0].finding.title}" if len(ids) == 1 else ", ".join(ids)
    by_agent = not request.suggestion

    async def work(job_agents: JobAgents) -> Outcome | None:
        base = await asyncio.to_thread(snapshot, daemon.repository, client.checkout, request.buffers)
        present = await asyncio.to_thread(fixable_in, Version(daemon.repository, base), chosen)
        gone = [name for name in ids if all(tracked.finding.id != name for tracked in present)]
        if gone and (request.ids or not present):
            hint = "`agentd findings ID` says where it is. A secret in a commit needs that commit rewritten."
            raise UsageError(f"the code of {', '.join(gone)} is not in your files, or is under a Read deny rule", hint)
        if by_agent:
            return await fixes.fix(job_agents, base, present, keep_test=request.keep_test)
        proposal = await fixes.take_suggestions(job_agents.context, base, present, insist=bool(request.ids))
        taken = [tracked for tracked in present if tracked.finding.id in proposal.fixes]
        await fixes.add_proofs(job_agents.context, proposal, taken, Usage(), keep_test=request.keep_test)
        return None

    return start_job(
        client,
        request,
        work,
        kind="fix",
        title=title,
        background=background,
        with_servers=by_agent,
        needs_model=by_agent,
        subject=("fix", client.root, frozenset(ids)) if by_agent else None,
    ).job


def _fix_under_way(client: ClientSession, ids: Sequence[str]) -> Job | None:
    return client.daemon.scheduler.working_on(("fix", client.root, frozenset(ids)))


async def _answer(
    client: ClientSession,
    request: AgentRequest,
    job: Job,
    *,
    show_diff: bool = False,
    additions: Sequence[ExtensionResult] = (),
) -> Answer[EditResult]:
    failure = await wait_for_job(client, request, job)
    made = made_by(client, job)
    summaries = [proposal.summary for proposal in made if proposal.agent is None and proposal.summary]
    shown = [proposal for proposal in made if show_diff and proposal.waiting]
    patches = [await asyncio.to_thread(proposals.patch, client.daemon.repository, proposal) for proposal in shown]
    heading = [render.patch(patch, client.style) for patch in patches]
    if expired := job.record.expired_requests:
        warning = f"{counted(expired, 'request')} of the agent expired unanswered. See `agentd log {job.id}`."
        heading.append(client.style.colored("yellow", warning))
    return job_answer(
        EditResult,
        client,
        job,
        made=made,
        result="\n".join(summaries) or (failure.text if failure else ""),
        heading=heading,
        additions=additions,
    )
