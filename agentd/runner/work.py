"""Run an agent's loop until the agent, its sub-agents and the user's hooks all agree that it is done."""

from __future__ import annotations

from contextlib import aclosing

from agentd.agent import loop
from agentd.agent.inbox import InboxMessage
from agentd.protocol import Outcome
from agentd.runner.autosave import Autosave
from agentd.runner.session import AgentSession
from agentd.runner.shortfalls import record_objection, record_unmerged, resolve_objection

MAX_OBJECTIONS = 8


async def work(session: AgentSession) -> Outcome:
    """However the work ends, the agent's background sub-agents are stopped and its conversation is saved."""
    job, parent = session.context.job, session.config.parent
    try:
        with job.reachable(session.name, session.inbox, parent.name if parent else None):
            return await _until_done(session)
    finally:
        await session.subagents.stop_background()
        record_unmerged(session)
        session.save()


def has_more_to_hear(session: AgentSession) -> bool:
    """Return whether the agent got a message, or a teammate began work, while hooks or checks ran."""
    if _expects_messages(session) and not session.inbox.has_messages():
        session.inbox.put(InboxMessage("Some of your agents are at work again. End your turn to wait for them."))
    return session.inbox.has_messages()


async def _until_done(session: AgentSession) -> Outcome:
    objections = 0
    while (outcome := await _run_loop(session)).kind == "complete" and not session.leaving:
        if await _await_message(session):
            continue
        if objection := await _objection(session, outcome.text, again=objections > 0):
            hook, reason = objection
            if objections < MAX_OBJECTIONS:
                objections += 1
                session.tell(f"The user's {hook} hook wants you to go on: {reason}")
                continue
            record_objection(session, f"a {hook} hook still objects after {objections} more tries: {reason}")
        else:
            resolve_objection(session)
        if not has_more_to_hear(session):
            break
    return outcome


async def _run_loop(session: AgentSession) -> Outcome:
    autosave = Autosave(session)
    async with aclosing(loop.run(await session.agent(), session.conversation)) as events:
        async for event in events:
            session.events.emit(event)
            await autosave.follow(event)
    assert isinstance(event, Outcome)
    return event


def _expects_messages(session: AgentSession) -> bool:
    if session.subagents.in_background:
        return True
    return any(extension.expects_messages(session) for extension in session.config.extensions)


async def _await_message(session: AgentSession) -> bool:
    """Return True when the agent has a message, or False when none can come any more."""
    if _expects_messages(session):
        session.save()
    session.waiting = True
    try:
        while not await session.inbox.wait(lambda: _expects_messages(session)):
            for extension in session.config.extensions:
                await extension.before_finishing(session)
            if not (_expects_messages(session) or session.inbox.has_messages()):
                return False
        return True
    finally:
        session.waiting = False


async def _objection(session: AgentSession, reply: str, *, again: bool) -> tuple[str, str] | None:
    for extension in session.config.extensions:
        if objection := await extension.objection(session):
            return objection
    if session.config.teammate:  # A teammate goes idle and does not stop, so no Stop hook fires.
        return None
    event = "SubagentStop" if session.config.depth else "Stop"
    result = await session.permissions.tell_hooks(event, {"stop_hook_active": again, "last_assistant_message": reply})
    return (event, result.reason) if result.decision == "deny" else None
