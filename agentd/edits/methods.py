"""Jobs in which an agent writes: edit, run, revise, fix and prove."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from agentd.codebase.source import Source
from agentd.edits import conversations, fixes, prompts
from agentd.edits.author import Author
from agentd.errors import EXIT_BLOCKED, EXIT_INCOMPLETE, EXIT_OK, UsageError, exit_code_for
from agentd.git.diff import MAX_FILE_BYTES
from agentd.jobs.session import ClientSession
from agentd.orchestration.playbooks import run_methods as playbook_runs
from agentd.orchestration.teams.leadership import Leadership
from agentd.orchestration.workflows import methods as workflows
from agentd.proposals import proposals, render
from agentd.proposals.applier import expect
from agentd.proposals.workspace import snapshot
from agentd.protocol import (
    AgentRequest,
    Answer,
    CompactRequest,
    EditRequest,
    FixRequest,
    Offer,
    Outcome,
    Proposal,
    ProveRequest,
    Review,
)
from agentd.review import proof
from agentd.review.again import still_there
from agentd.review.recording import blocks, by_severity
from agentd.review.spec import ReviewSpec
from agentd.runner.equipment import Equipment
from agentd.runner.extension import ExtensionResult
from agentd.runner.start import StartedJob, made_by, start, summed_up, wait
from agentd.secrets import mask
from agentd.store.records import Tracked


async def edit(client: ClientSession, request: EditRequest) -> Answer:
    return await converse(client, request)


async def converse(client: ClientSession, request: EditRequest, *, team: bool = False) -> Answer:
    conversations.check_instruction(request.instruction)
    kept, repository = client.daemon.proposals, client.daemon.repository
    earlier = await _to_go_on_from(client, request)
    conversation = kept.conversation(earlier.id) if earlier else None
    verdicts: list[ExtensionResult] = []

    async def work(equipment: Equipment) -> Outcome | None:
        context = equipment.context()
        job_agents = equipment.job_agents
        job_agents.chat, job_agents.verdicts = request.chat, verdicts
        job_agents.extensions = [
            Leadership(client.daemon.folder, client.daemon.warn, wanted=team),
            workflows.extension(client),
            *playbook_runs.extensions(equipment, request.allowed_tools),
        ]
        if earlier and earlier.state == "ready":
            proposal = earlier
        else:  # What the agent did before is in the user's files by now, or was nothing.
            base = await asyncio.to_thread(snapshot, repository, client.checkout, request.buffers)
            proposal = _after(earlier, proposals.draft(request.kind, request.instruction, base))
            if conversation and earlier and proposal.id != earlier.id:
                kept.save_conversation(proposal.id, conversation)
        fixing = list(filter(None, map(context.store.known, proposal.fixes)))
        author = Author(context, proposal, fixing)
        briefing = earlier and prompts.going_on(repository, earlier, proposal, request.instruction, conversation)
        await author.work(request.instruction, briefing or _with_subject(client, request, proposal.base))
        if not author.failure:
            await fixes.add_proofs(context, author.proposal, fixing, proposal.usage, keep_test=False)
        main = job_agents.main
        if request.chat and main and main.prepared and (idle := main.window.idle_delay(main.agent, main.conversation)):
            later = CompactRequest(id=context.job.id, model=request.model, max_cost=request.max_cost)
            conversations.summarize_when_idle(client, later, author.proposal, idle)
        return author.failure or next((each.failure for each in verdicts if each.failure), None)

    kind, title = "team" if team else request.kind, request.instruction.strip()[:60]
    kind_and_title = ("revise", earlier.id) if earlier and not (request.chat or team) else (kind, title)
    agent = request.agent or (conversation.agent if conversation else None)
    allowed, mcp = request.allowed_tools, request.mcp_config
    started = start(client, request, *kind_and_title, work, allowed_tools=allowed, mcp_config=mcp, agent=agent)
    return await _answer(client, request, started, verdicts=verdicts)


async def fix(client: ClientSession, request: FixRequest) -> Answer:
    store = client.daemon.store
    if request.ids is None:
        branch = await asyncio.to_thread(client.checkout.branch)
        chosen = sorted((f for f in store.findings() if f.branch == branch), key=lambda f: by_severity(f.finding))
    else:
        chosen = list({each.finding.id: each for each in map(store.finding, request.ids)}.values())
    if not chosen:
        text = "This branch has no open findings."
        return Answer(value=summed_up(None, None) | {"result": text, "proposal": None}, text=text)
    work = None if request.keep_test else client.daemon.fixes.get(frozenset(each.finding.id for each in chosen))
    return await _answer(client, request, work or _start_fix(client, request, chosen), show_diff=request.show_diff)


async def prove(client: ClientSession, request: ProveRequest) -> Answer:
    tracked = client.daemon.store.finding(request.id)
    verdicts: list[str] = []

    async def work(equipment: Equipment) -> Outcome | None:
        outcome = await proof.prove(equipment.context(), tracked)
        verdicts.append(outcome.text)
        return None if outcome.kind == "complete" else outcome

    started = start(client, request, "prove", tracked.finding.id, work, servers=False)
    failure = await wait(client, request, started)
    finding = (client.daemon.store.known(tracked.finding.id) or tracked).finding
    proven, result = finding.evidence == "proven", failure.text if failure else verdicts[0]
    return Answer(
        value=summed_up(started.job, failure) | {"result": result, "proposal": None, "finding": finding.model_dump()},
        text=render.proof(finding, result, failure, client.style),
        exit_code=EXIT_INCOMPLETE if failure else EXIT_OK if proven else EXIT_BLOCKED,
    )


def offer(client: ClientSession, review: Review, spec: ReviewSpec) -> Offer | None:
    """What a hook says about fixing a review's blocking findings. Under `prepare`, this starts on the fix."""
    settings, daemon = spec.settings.review, client.daemon
    ids = [finding.id for finding in review.findings if blocks(finding, settings)]
    if not ids or settings.fix == "off" or spec.endpoint is None or client.root is None:
        return None
    tried = [each for each in daemon.proposals.all() if each.fixes.keys() >= set(ids)]
    if ready := next((each for each in tried if render.state(each) == "ready"), None):
        return Offer(findings=ids, proposal=ready.id)
    # A fix that came to nothing, or that the user threw away, is not paid for again unasked.
    if settings.fix == "prepare" and not tried and frozenset(ids) not in daemon.fixes:
        _start_fix(client, FixRequest(), list(filter(None, map(daemon.store.known, ids))), background=True)
    return Offer(findings=ids, under_way=frozenset(ids) in daemon.fixes)


def _with_subject(client: ClientSession, request: EditRequest, commit: str) -> str | None:
    """The instruction, with the finding or the selected code that it is about."""
    if request.finding is not None:
        return (
            f"{mask(request.instruction)}\n\n{prompts.reported(client.daemon.store.finding(request.finding).finding)}"
        )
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
    earlier = await conversations.settled(client, earlier)
    if request.chat and earlier.state == "discarded":
        return earlier
    return expect(earlier, "ready", "applied", "empty")


def _after(earlier: Proposal | None, fresh: Proposal) -> Proposal:
    """One that changed nothing is used again, so that a long chat leaves no copy of itself for each turn."""
    if earlier is None:
        return fresh
    same = {"id": earlier.id, "jobs": earlier.jobs, "usage": earlier.usage} if earlier.state == "empty" else {}
    return fresh.model_copy(update={"conversation": earlier.conversation, **same})


def _start_fix(
    client: ClientSession, request: FixRequest, chosen: Sequence[Tracked], *, background: bool = False
) -> StartedJob:
    daemon, ids = client.daemon, [each.finding.id for each in chosen]
    title = f"{ids[0]} {chosen[0].finding.title}" if len(ids) == 1 else ", ".join(ids)

    async def work(equipment: Equipment) -> Outcome | None:
        try:
            base = await asyncio.to_thread(snapshot, daemon.repository, client.checkout, request.buffers)
            present = [now for each in chosen if (now := still_there(each, daemon.repository, base))]
            gone = [name for name in ids if all(each.finding.id != name for each in present)]
            if gone and (request.ids or not present):
                hint = "Check out its branch, or run `agentd review` to close it."
                raise UsageError(
                    f"the code of {', '.join(gone)} is not in your files, or is under a Read deny rule", hint
                )
            return await fixes.fix(equipment.context(), base, present, keep_test=request.keep_test)
        finally:
            daemon.fixes.pop(frozenset(ids), None)

    started = start(client, request, "fix", title, work, background=background)
    daemon.fixes[frozenset(ids)] = started
    return started


async def _answer(
    client: ClientSession,
    request: AgentRequest,
    work: StartedJob,
    *,
    show_diff: bool = False,
    verdicts: Sequence[ExtensionResult] = (),
) -> Answer:
    failure = await wait(client, request, work)
    made = made_by(client, work.job)
    ready = [each for each in made if each.state == "ready"]
    mains = [each for each in made if each.agent is None]
    result = "\n".join(filter(None, (each.summary for each in mains))) or (failure.text if failure else "")
    patches = [await asyncio.to_thread(proposals.patch, client.daemon.repository, each) for each in ready if show_diff]
    proposal = next((each.id for each in mains if each.state == "ready"), None)
    value = summed_up(work.job, failure) | {"result": result, "proposal": proposal}
    value |= {name: fact for each in verdicts for name, fact in each.facts.items()}
    rows = [render.patch(each, client.style) for each in patches]
    rows += [render.outcome(made, failure, client.style), *(row for each in verdicts for row in each.rows)]
    fails = any(render.has_failures(each) or (each.kind == "fix" and not each.files) for each in made)
    blocked = any(each.blocks for each in verdicts) or (fails and not failure)
    return Answer(
        value=value | {"proposals": [each.model_dump() for each in ready]},
        text="\n".join(rows),
        exit_code=exit_code_for(blocked=blocked, incomplete=failure),
    )
