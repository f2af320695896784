"""The methods that a chat needs besides its turns: messages to a running agent, summaries and recaps."""

from __future__ import annotations

import asyncio
from contextlib import aclosing, suppress

from agentd.agent.context import checkpoints
from agentd.agent.context.limits import believed_window
from agentd.agent.inbox import InboxMessage
from agentd.agent.state import Conversation
from agentd.edits import prompts
from agentd.errors import EXIT_BLOCKED, AgentdError, UsageError
from agentd.jobs.context import JobContext
from agentd.jobs.job import Job
from agentd.jobs.session import ClientSession
from agentd.jobs.state import DaemonState, per_daemon
from agentd.proposals import proposals
from agentd.proposals.draft import Draft
from agentd.proposals.merge import named
from agentd.proposals.snapshot import snapshot
from agentd.protocol import Answer, ById, Compacted, JobResult, Nothing, Outcome, Proposal
from agentd.protocol.conversations import (
    AgentBrief,
    CheckpointsRequest,
    CompactRequest,
    ContextUse,
    ConversationRecap,
    SkillBrief,
    TellRequest,
    Told,
)
from agentd.runner.definitions import read_definitions
from agentd.runner.job_agents import MAIN, JobAgents
from agentd.runner.main_agent import open_main_agent, running_main_agents
from agentd.runner.start import job_result, start_job, wait_for_job
from agentd.secrets import mask
from agentd.store.conversations import SavedConversation
from agentd.terminal import one_line, visible

MAX_INSTRUCTION_CHARS = 100_000

_LOOK_AGAIN_SECONDS = 0.1
_DELIVERY_ATTEMPTS = 100


@per_daemon
def _timers(daemon: DaemonState) -> dict[str, asyncio.TimerHandle]:
    """Return the timers that will summarise idle conversations, by proposal."""
    return {}


def check_instruction(text: str) -> None:
    if not text.strip() or len(text) > MAX_INSTRUCTION_CHARS:
        raise UsageError(f"an instruction must have 1 to {MAX_INSTRUCTION_CHARS:,} characters", "Say what to do.")


def proposal_of(client: ClientSession, job_id: str) -> Proposal:
    """Find the proposal that holds a job's conversation, or without an id that of the latest run."""
    mains = (proposal for proposal in client.daemon.proposals.all() if proposal.agent is None)
    if not job_id:
        if latest := next((proposal for proposal in mains if proposal.kind == "run" and proposal.jobs), None):
            return latest
        raise UsageError("there is no conversation to go on from", "Begin one with `agentd chat`.")
    job = client.daemon.store.job(job_id)
    if found := next((proposal for proposal in mains if job.id in proposal.jobs), None):
        return found
    raise UsageError(f"job {job.id} has no conversation to go on from", "Only run, edit and fix jobs have one.")


async def tell(client: ClientSession, request: TellRequest) -> Answer[Told]:
    check_instruction(request.text)
    text = prompts.with_cursor(mask(request.text), request.cursor)
    job = client.daemon.scheduler.jobs.get(client.daemon.store.job(request.id).id)
    for _ in range(_DELIVERY_ATTEMPTS):  # The job may be starting, or between two agents.
        if job is None or job.ended.is_set():
            why = "the job has ended. `agentd revise` goes on with a proposal"
            break
        if names := await _deliver(client.daemon, job, text, request.to):
            readers = "The agent" if names == [MAIN] else f"Each of {named(names)}" if names[1:] else names[0]
            sent = f"Sent. {one_line(readers)} reads it at its next turn."
            return Answer(value=Told(delivered=True, agents=names), text=sent)
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)
    else:
        why = "no agent is at work in that job now"
    return Answer(value=Told(delivered=False), text=f"Not delivered: {why}.", exit_code=EXIT_BLOCKED)


async def _deliver(daemon: DaemonState, job: Job, text: str, to: str | None) -> list[str]:
    """Give a message to the agent that is named, or else to each that has no parent, and return their names."""
    names = []
    main = running_main_agents(daemon).get(job.id)
    main_name = main.session.name if main else None
    if main and to in (None, main_name) and await main.hear_from_user(text):
        names.append(main.session.name)
    for name, (inbox, parent) in job.inboxes.items():
        if name != main_name and (name == to or (to is None and parent is None)):
            inbox.put(InboxMessage(text, from_user=True))
            names.append(name)
    if to and job.inboxes and not names:
        raise UsageError(f"no agent named {to} is at work", f"These are: {named(list(job.inboxes))}.")
    return names


async def compact(client: ClientSession, request: CompactRequest) -> Answer[JobResult]:
    proposal = await settled(client, proposal_of(client, request.id))
    started, done = _summarize(client, request, proposal, "manual")
    failure = await wait_for_job(client, request, started.job)
    value = job_result(started.job)
    if failure:
        text = f"Not summarised, and nothing is lost: {one_line(failure.text)}"
    else:
        text = f"Summarised: {done[0].tokens_before:,} tokens are now {done[0].tokens_after:,}."
    return Answer(value=value, text=text, exit_code=started.account.exit_code())


async def context(client: ClientSession, request: ById) -> Answer[ContextUse]:
    proposal, settings = proposal_of(client, request.id), client.merged().settings
    saved = _saved(client, proposal)
    model = await client.model(settings, saved.model or settings.model)
    parts = Conversation.load(saved.system, saved.tools, saved.messages, saved.state).breakdown()
    window, used = believed_window(settings, model.info), sum(parts.values())
    rows = [f"About {used:,} of {window:,} tokens ({used / window:.0%})"]
    rows += [f"  {tokens:>9,}  {one_line(name)}" for name, tokens in parts.items()]
    return Answer(value=ContextUse(window=window, tokens=used, parts=parts), text="\n".join(rows))


async def list_checkpoints(client: ClientSession, request: CheckpointsRequest) -> Answer[list[str] | str]:
    proposal = proposal_of(client, request.id)
    files = checkpoints(client.daemon.conversations / (proposal.conversation or proposal.id))
    if request.number is None:
        rows = [f"{number:>3}  {one_line(str(file))}" for number, file in enumerate(files, 1)]
        return Answer(value=[str(file) for file in files], text="\n".join(rows) or "Nothing has been summarised.")
    if not 1 <= request.number <= len(files):
        raise UsageError(f"there is no checkpoint {request.number}", f"This conversation has {len(files)}.")
    text = files[request.number - 1].read_text(errors="replace")
    return Answer(value=text, text=visible(text))


async def conversation(client: ClientSession, request: ById) -> Answer[ConversationRecap]:
    proposal = proposal_of(client, request.id)
    saved = client.daemon.proposals.conversation(proposal.id)
    recap = ConversationRecap(
        job=proposal.jobs[-1],
        proposal=proposal.id if proposal.waiting else None,
        requests=saved.requests if saved else [],
        reply=proposal.summary,
        usage=proposal.usage,
    )
    return Answer(value=recap)


async def commands(client: ClientSession, _: Nothing) -> Answer[list[SkillBrief]]:
    skills = (skill for skill in read_definitions(client).skills.by_name.values() if skill.for_user)
    return Answer(value=[SkillBrief(name=skill.name, description=skill.description) for skill in skills])


async def agents(client: ClientSession, _: Nothing) -> Answer[list[AgentBrief]]:
    found = read_definitions(client).agents
    listed = [AgentBrief.model_validate(agent, from_attributes=True) for agent in found.by_name.values()]
    rows = []
    for agent in listed:
        rows.append(f"{client.style.bold(one_line(agent.name))} ({one_line(agent.source)})")
        rows.append(f"  {one_line(agent.description)[:200]}")
    return Answer(value=listed, text="\n".join(rows), warnings=[*found.problems, *found.remarks])


async def settled(client: ClientSession, proposal: Proposal) -> Proposal:
    """Cancel a summary that is due, wait for one that is under way, and return the proposal as it then is."""
    daemon = client.daemon
    if timer := _timers(daemon).pop(proposal.id, None):
        timer.cancel()
    while job := daemon.scheduler.working_on(("compact", proposal.id)):
        await job.ended.wait()
    return daemon.proposals.find(proposal.id)


def summarize_when_idle(client: ClientSession, request: CompactRequest, proposal: Proposal, seconds: float) -> None:
    """Schedule a summary for while the prompt cache is still warm, when it costs little."""

    def due() -> None:
        del _timers(client.daemon)[proposal.id]
        with suppress(AgentdError):
            if not client.closed:
                _summarize(client, request, client.daemon.proposals.find(proposal.id), "auto")

    _timers(client.daemon)[proposal.id] = asyncio.get_running_loop().call_later(seconds, due)


def _saved(client: ClientSession, proposal: Proposal) -> SavedConversation:
    if saved := client.daemon.proposals.conversation(proposal.id):
        return saved
    raise UsageError("nothing has been said in this conversation yet")


def _summarize(
    client: ClientSession, request: CompactRequest, proposal: Proposal, trigger: str
) -> tuple[JobContext, list[Compacted]]:
    kept, saved = client.daemon.proposals, _saved(client, proposal)
    done: list[Compacted] = []
    if proposal.state == "working":
        raise UsageError("the agent is still at work", "Wait for it, or stop it.")

    def save(summarized: SavedConversation) -> None:
        """Save the summarised conversation with its sub-agents' unfinished tasks, which the next turn needs."""
        tasks = {"under_way": saved.under_way, "unfinished": saved.unfinished, "prompts": saved.prompts}
        kept.conversation_file(proposal.id).save(summarized.model_copy(update=tasks))

    async def run(job_agents: JobAgents) -> Outcome | None:
        repository, files = client.daemon.repository, proposal.head
        if not repository.info(files):  # A proposal that is empty or discarded does not keep its snapshot.
            files = await asyncio.to_thread(snapshot, repository, client.checkout)
        # This draft is never stored, so that the user can apply the real proposal meanwhile.
        scratch = proposals.draft("run", "", files, agent=MAIN, conversation=proposal.conversation or proposal.id)
        draft = Draft(job_agents.context, scratch)
        try:
            async with open_main_agent(job_agents, MAIN, draft, saved=saved, save=save) as main:
                session = main.session
                summary = session.window.summarize(
                    await session.agent(), session.conversation, mask(request.focus), trigger
                )
                async with aclosing(summary) as events:
                    async for event in events:
                        session.events.emit(event)
                if isinstance(event, Outcome):
                    return event
                assert isinstance(event, Compacted)
                done.append(event)
                session.save()
                return None
        finally:
            await draft.release(keep=False)

    request = request.model_copy(update={"model": request.model or saved.model})
    started = start_job(
        client,
        request,
        run,
        kind="compact",
        title=proposal.title,
        agent=saved.agent,
        with_servers=False,
        subject=("compact", proposal.id),
    )
    return started, done
