"""Jobs in which an agent writes: edit, run, revise, fix and prove."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from agentd.code.source import Source
from agentd.daemon.applier import expect
from agentd.daemon.equipment import Equipment
from agentd.daemon.job import Job
from agentd.daemon.render import proposal as render
from agentd.daemon.session import Session
from agentd.daemon.watching import watching
from agentd.edits import fixes, prompts, proof, proposals
from agentd.edits.author import WRITING_TOOLS, Author
from agentd.edits.services import Services
from agentd.edits.workspace import snapshot
from agentd.errors import EXIT_BLOCKED, EXIT_INCOMPLETE, EXIT_OK, AgentdError, UsageError
from agentd.git.diff import MAX_FILE_BYTES
from agentd.model.endpoint import CREDENTIALS_HINT, NO_CREDENTIALS, endpoint_from
from agentd.protocol import (
    AgentRequest,
    Answer,
    EditRequest,
    FixRequest,
    Notice,
    Offer,
    Outcome,
    Proposal,
    ProveRequest,
    Review,
    Usage,
)
from agentd.review.again import still_there
from agentd.review.ledger import blocks, by_severity
from agentd.review.order import Order
from agentd.secrets import mask
from agentd.settings.layers import agent_flags, flag_layer
from agentd.store.records import Tracked

MAX_INSTRUCTION_CHARS = 100_000


@dataclass
class Work:
    job: Job = field(init=False)
    failure: Outcome | None = None
    mistake: UsageError | None = None


async def edit(session: Session, request: EditRequest) -> Answer:
    if not request.instruction.strip() or len(request.instruction) > MAX_INSTRUCTION_CHARS:
        raise UsageError(f"an instruction must have 1 to {MAX_INSTRUCTION_CHARS:,} characters", "Say what to do.")
    kept, repository = session.daemon.proposals, session.daemon.repository
    earlier = _to_go_on_from(session, request)

    async def work(services: Services) -> Outcome | None:
        conversation = earlier and kept.conversation(earlier.id)
        if earlier and earlier.state == "ready":
            proposal = earlier
        else:  # What the agent did before is in the user's files by now, or was nothing.
            base = await asyncio.to_thread(snapshot, repository, session.checkout, request.buffers)
            proposal = proposals.draft(request.kind, request.instruction, base)
            if conversation:
                kept.save_conversation(proposal.id, conversation)
        fixing = list(filter(None, map(services.store.known, proposal.fixes)))
        author = Author(services, proposal, fixing)
        briefing = prompts.going_on(earlier, request.instruction, remembers=bool(conversation)) if earlier else None
        await author.work(request.instruction, briefing or _with_subject(session, request, proposal.base))
        if not author.failure:
            await fixes.add_proofs(services, author.proposal, fixing, proposal.usage, keep_test=False)
        return author.failure

    kind, title = ("revise", earlier.id) if earlier else (request.kind, request.instruction.strip()[:60])
    return await _answer(session, request, _start(session, request, kind, title, work, request.allowed_tools))


async def fix(session: Session, request: FixRequest) -> Answer:
    store = session.daemon.store
    if request.ids is None:
        branch = await asyncio.to_thread(session.checkout.branch)
        chosen = sorted((f for f in store.findings() if f.branch == branch), key=lambda f: by_severity(f.finding))
    else:
        chosen = list({each.finding.id: each for each in map(store.finding, request.ids)}.values())
    if not chosen:
        text = "This branch has no open findings."
        return Answer(value=_value(None, None, text, None, Usage()), text=text)
    work = None if request.keep_test else session.daemon.fixes.get(frozenset(each.finding.id for each in chosen))
    return await _answer(session, request, work or _start_fix(session, request, chosen), show_diff=request.show_diff)


async def prove(session: Session, request: ProveRequest) -> Answer:
    tracked = session.daemon.store.finding(request.id)
    verdicts: list[str] = []

    async def work(services: Services) -> Outcome | None:
        outcome = await proof.prove(services, tracked)
        verdicts.append(outcome.text)
        return None if outcome.kind == "complete" else outcome

    started = _start(session, request, "prove", tracked.finding.id, work)
    failure = await _wait(session, request, started)
    finding = (session.daemon.store.known(tracked.finding.id) or tracked).finding
    proven, result = finding.evidence == "proven", failure.text if failure else verdicts[0]
    return Answer(
        value=_value(started.job.id, failure, result, None, started.job.budget.usage)
        | {"finding": finding.model_dump()},
        text=render.proof(finding, result, failure, session.style),
        exit_code=EXIT_INCOMPLETE if failure else EXIT_OK if proven else EXIT_BLOCKED,
    )


def offer(session: Session, review: Review, order: Order) -> Offer | None:
    """What a hook says about fixing a review's blocking findings. Under `prepare`, this starts on the fix."""
    settings, daemon = order.settings.review, session.daemon
    ids = [finding.id for finding in review.findings if blocks(finding, settings)]
    if not ids or settings.fix == "off" or order.endpoint is None or session.root is None:
        return None
    tried = [each for each in daemon.proposals.all() if each.fixes.keys() >= set(ids)]
    if ready := next((each for each in tried if render.state(each) == "ready"), None):
        return Offer(findings=ids, proposal=ready.id)
    # A fix that came to nothing, or that the user threw away, is not paid for again unasked.
    if settings.fix == "prepare" and not tried and frozenset(ids) not in daemon.fixes:
        _start_fix(session, FixRequest(), list(filter(None, map(daemon.store.known, ids))), background=True)
    return Offer(findings=ids, under_way=frozenset(ids) in daemon.fixes)


def _with_subject(session: Session, request: EditRequest, commit: str) -> str | None:
    """The instruction, with the finding or the selected code that it is about."""
    if request.finding is not None:
        return (
            f"{mask(request.instruction)}\n\n{prompts.reported(session.daemon.store.finding(request.finding).finding)}"
        )
    if (selection := request.selection) is None:
        return None
    data = session.daemon.repository.file(commit, selection.path, MAX_FILE_BYTES)
    if data is None:
        raise UsageError(f"{selection.path} is ignored by git, or too large", "Select code in another file.")
    return f"{mask(request.instruction)}\n\n{prompts.selected(selection, Source(selection.path, data))}"


def _to_go_on_from(session: Session, request: EditRequest) -> Proposal | None:
    kept = session.daemon.proposals
    if request.proposal is not None:
        return expect(kept.find(request.proposal), "ready", "applied", "empty")
    if request.resume is None:
        return None
    job = session.daemon.store.job(request.resume)
    if earlier := next((each for each in kept.all() if job.id in each.jobs), None):
        return expect(earlier, "ready", "applied", "empty")
    raise UsageError(f"job {job.id} has no conversation to go on from", "Only run, edit and fix jobs have one.")


def _start_fix(session: Session, request: FixRequest, chosen: Sequence[Tracked], *, background: bool = False) -> Work:
    daemon, ids = session.daemon, [each.finding.id for each in chosen]
    title = f"{ids[0]} {chosen[0].finding.title}" if len(ids) == 1 else ", ".join(ids)

    async def work(services: Services) -> Outcome | None:
        try:
            base = await asyncio.to_thread(snapshot, daemon.repository, session.checkout, request.buffers)
            present = [now for each in chosen if (now := still_there(each, daemon.repository, base))]
            gone = [name for name in ids if all(each.finding.id != name for each in present)]
            if gone and (request.ids or not present):
                hint = "Check out its branch, or run `agentd review` to close it."
                raise UsageError(f"the code of {', '.join(gone)} is not in your files", hint)
            return await fixes.fix(services, base, present, keep_test=request.keep_test)
        finally:
            daemon.fixes.pop(frozenset(ids), None)

    started = _start(session, request, "fix", title, work, background=background)
    daemon.fixes[frozenset(ids)] = started
    return started


def _start(
    session: Session,
    request: AgentRequest,
    kind: str,
    title: str,
    work: Callable[[Services], Awaitable[Outcome | None]],
    allowed_tools: list[str] | None = None,
    *,
    background: bool = False,
) -> Work:
    merged = session.merged(flag_layer(agent_flags(request) | {"permissions.allow": allowed_tools}))
    settings, started = merged.settings, Work()
    if endpoint_from(session.env, settings.base_url) is None:
        raise AgentdError(NO_CREDENTIALS, CREDENTIALS_HINT)
    untrusted_checks = [claim.value for claim in merged.untrusted if claim.key == "checks"]
    named = {rule.partition("(")[0] for rule in allowed_tools or ()}
    withheld = [] if allowed_tools is None else [tool for tool in WRITING_TOOLS if tool not in named]

    async def run(job: Job) -> Outcome | None:
        if keys := merged.untrusted_keys:
            job.emit(Notice(message=f"not applied until you run `agentd trust`: {keys}"))
        try:
            started.failure = await work(Equipment(session, job, settings, untrusted_checks, withheld).services())
        except AgentdError as error:
            started.failure = Outcome(kind="failed", text=error.message, hint=error.hint)
            started.mistake = error if isinstance(error, UsageError) else None
        finally:
            for proposal in _made_by(session, job):
                if proposal.state == "empty":
                    proposals.release(session.daemon.repository, proposal)
        return started.failure

    scheduler = session.daemon.scheduler
    started.job = scheduler.start(kind, title, run, settings.budget, session.spending, background=background)
    return started


async def _wait(session: Session, request: AgentRequest, work: Work) -> Outcome | None:
    with watching(session, work.job, every_event=request.events), work.job.waited_for():
        await work.job.ended.wait()
    if work.mistake:
        raise work.mistake
    record = work.job.record
    return None if record.state == "complete" else work.failure or Outcome(kind="cancelled", text=record.reason or "")


async def _answer(session: Session, request: AgentRequest, work: Work, *, show_diff: bool = False) -> Answer:
    failure = await _wait(session, request, work)
    made = _made_by(session, work.job)
    ready = [each for each in made if each.state == "ready"]
    result = "\n".join(filter(None, (each.summary for each in made))) or (failure.text if failure else "")
    patches = [await asyncio.to_thread(proposals.patch, session.daemon.repository, each) for each in ready if show_diff]
    value = _value(work.job.id, failure, result, ready[0].id if ready else None, work.job.budget.usage)
    fails = any(render.has_failures(each) or (each.kind == "fix" and not each.files) for each in made)
    return Answer(
        value=value | {"proposals": [each.model_dump() for each in ready]},
        text="\n".join(
            [*(render.patch(each, session.style) for each in patches), render.outcome(made, failure, session.style)]
        ),
        exit_code=EXIT_INCOMPLETE if failure else EXIT_BLOCKED if fails else EXIT_OK,
    )


def _made_by(session: Session, job: Job) -> list[Proposal]:
    return [each for each in session.daemon.proposals.all() if job.id in each.jobs]


def _value(
    job: str | None, failure: Outcome | None, result: str, proposal: str | None, usage: Usage
) -> dict[str, JsonValue]:
    return {
        "job": job,
        "status": "incomplete" if failure else "complete",
        "reason": failure.text if failure else None,
        "result": result,
        "proposal": proposal,
        "usage": usage.model_dump(),
    }
