"""Record in a job's account the sub-agents that did not finish, and the work that they left unmerged."""

from __future__ import annotations

from agentd.protocol import Proposal, Shortfall
from agentd.runner.session import AgentSession
from agentd.runner.subagents import subagent_in
from agentd.store.conversations import SavedConversation


def record_unfinished(parent: AgentSession, name: str, cause: str, *, writes: bool, kind: str = "sub-agent") -> None:
    """Record that one of an agent's sub-agents stopped early. If it `writes`, the parent's proposal is partial too."""
    job = parent.context.job.id
    next_step = f"`agentd log {job}` shows how far it came."
    if not parent.config.depth:
        next_step += f" To go on: agentd run --resume {job} PROMPT"
    parent.context.account.record(
        _key(parent, name),
        f"the {kind} {name} did not finish: {cause}",
        next_step,
        proposal=parent.draft.proposal.id if writes else None,
    )


def take_over(main: AgentSession, saved: SavedConversation, stopped: dict[str, str]) -> dict[str, str]:
    """Count what an earlier job left half done, and its `stopped` sub-agents, against this one.

    Return each task's prompt by its sub-agent's name. A task counts as done only when an agent finishes that prompt.
    """
    proposal, tasks = main.draft.proposal, dict(stopped)
    for name in stopped:
        record_unfinished(main, name, "it was stopped with the earlier job", writes=False)
    next_step = (
        f'To have it finished: agentd run --resume {main.context.job.id} "Finish it". '
        f"To take the work as it is: agentd apply {proposal.id}"
    )
    for shortfall in saved.unfinished:
        name = subagent_in(shortfall)
        if proposal.files or name in stopped:  # Otherwise the user has applied or discarded that work.
            key = shortfall.key.removesuffix(":earlier")  # Older saved conversations have keys with that ending.
            main.context.account.record(key, shortfall.text, next_step, proposal=proposal.id)
            mend = f"Find what is half done in the uncommitted changes, and finish it. Earlier, {shortfall.text}"
            tasks.setdefault(name, saved.prompts.get(name, mend.strip()))
    main.subagents.prompts |= tasks
    main.subagents.failed.update(tasks)
    return tasks


def resolve_unfinished(parent: AgentSession, name: str) -> None:
    parent.context.account.resolve(_key(parent, name))


def resolve_replaced(parent: AgentSession, name: str) -> None:
    """Another agent has done this one's task, so nothing that it or its sub-agents left is needed any more."""
    account, key = parent.context.account, _key(parent, name)
    parent.subagents.replaced.add(name)
    account.resolve(key)
    resolve_unmerged(parent, name)
    for shortfall in account.under(f"{key}/"):
        account.resolve(shortfall.key)


def record_unmerged(parent: AgentSession) -> None:
    """Bring the account up to date with the work that an agent's sub-agents still hold in files of their own."""
    context, subagents = parent.context, parent.subagents
    work: dict[str, Proposal] = {
        name: child.draft.proposal for name, child in subagents.isolated_from(parent.draft).items()
    }
    if subagents.earlier:  # What an earlier job left half done was reported by that job, and is not for merging.
        finished = {proposal.id: proposal for proposal in context.proposals.all() if proposal.waiting}
        work |= {
            name: finished[id] for name, id in subagents.earlier.items() if id in finished and not finished[id].partial
        }
    for name, proposal in work.items():
        if proposal.files and name not in subagents.replaced:
            context.account.record(
                _unmerged_key(parent, name),
                f"the work of {name} was not merged, and is in proposal {proposal.id}",
                f"Read it with `agentd diff {proposal.id}`, then apply or discard it.",
                proposal=parent.draft.proposal.id,
            )
        else:
            resolve_unmerged(parent, name)


def resolve_unmerged(parent: AgentSession, name: str) -> None:
    parent.context.account.resolve(_unmerged_key(parent, name))


def record_objection(session: AgentSession, text: str) -> None:
    """Record that an agent stopped although one of the user's hooks does not accept its work."""
    writes = session.job_agents.can_write(session.authority())
    session.context.account.record(
        _objection_key(session),
        text,
        f"`agentd log {session.context.job.id}` shows what the agent tried.",
        proposal=session.draft.proposal.id if writes else None,
    )


def resolve_objection(session: AgentSession) -> None:
    session.context.account.resolve(_objection_key(session))


def shortfalls_below(session: AgentSession) -> list[Shortfall]:
    """Return what is unresolved among a sub-agent's own sub-agents, at any depth."""
    return session.context.account.under(f"agent:{session.path}/")


def _key(parent: AgentSession, name: str) -> str:
    return f"agent:{parent.path}/{name}" if parent.path else f"agent:{name}"


def _objection_key(session: AgentSession) -> str:
    return f"agent:{session.path}/:hook" if session.path else "hook"


def _unmerged_key(parent: AgentSession, name: str) -> str:
    return f"{_key(parent, name)}:unmerged"
