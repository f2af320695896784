"""Run an agent's loop until the agent, its sub-agents and the user's hooks all agree that it is done."""

from __future__ import annotations

from contextlib import aclosing
from typing import TYPE_CHECKING

from agentd.agent import loop
from agentd.agent.inbox import InboxMessage
from agentd.protocol import Notice, Outcome, Progress

if TYPE_CHECKING:
    from agentd.runner.session import AgentSession

MAX_OBJECTIONS = 8


async def finish(session: AgentSession) -> Outcome:
    objections = 0
    while (outcome := await _converse(session)).kind == "complete" and not session.leaving:
        if await _await_messages(session):
            continue
        if objection := await _objection(session, outcome.text, again=objections > 0):
            hook, reason = objection
            if objections < MAX_OBJECTIONS:
                objections += 1
                session.tell(f"The user's {hook} hook wants you to go on: {reason}")
                continue
            session.events.emit(Notice(message=f"a {hook} hook still objects after {objections} more tries: {reason}"))
        if not has_more(session):
            break
    if (
        outcome.kind == "complete"
        and session.job_agents.chat
        and session.window.summarizing
        and not session.config.depth
    ):
        session.events.emit(Progress(message="summarising the conversation"))  # The next turn would pay again.
        for event in await session.window.collect(session.agent, session.conversation, wait=True):
            session.events.emit(event)
    return outcome


def has_more(session: AgentSession) -> bool:
    """While hooks or checks ran, the user may have set one of its agents to work."""
    if _expects_messages(session) and not session.inbox.has_messages():
        session.inbox.put(InboxMessage("Some of your agents are at work again. End your turn to wait for them."))
    return session.inbox.has_messages()


async def _converse(session: AgentSession) -> Outcome:
    async with aclosing(loop.run(session.agent, session.conversation)) as events:
        async for event in events:
            session.events.emit(event)
            await session.autosave.follow(event)
    assert isinstance(event, Outcome)
    return event


def _expects_messages(session: AgentSession) -> bool:
    return bool(session.subagents.background.running) or any(
        each.expects_messages(session) for each in session.job_agents.extensions
    )


async def _await_messages(session: AgentSession) -> bool:
    if _expects_messages(session):
        session.save()
    _set_waiting(session, True)
    try:
        while not await session.inbox.wait(lambda: _expects_messages(session)):
            for extension in session.job_agents.extensions:
                await extension.before_finishing(session)
            if not (_expects_messages(session) or session.inbox.has_messages()):
                return False
        return True
    finally:
        _set_waiting(session, False)


def _set_waiting(session: AgentSession, waiting: bool) -> None:
    session.waiting = waiting
    for extension in session.job_agents.extensions:
        extension.on_waiting(session)


async def _objection(session: AgentSession, reply: str, *, again: bool) -> tuple[str, str] | None:
    for extension in session.job_agents.extensions:
        if objection := await extension.objection(session):
            return objection
    if session.config.teammate:  # It does not stop, but goes idle.
        return None
    event = "SubagentStop" if session.config.depth else "Stop"
    result = await session.permissions.tell_hooks(event, {"stop_hook_active": again, "last_assistant_message": reply})
    return (event, result.reason) if result.decision == "deny" else None
