"""Run an agent's loop until the agent, its sub-agents and the user's hooks all agree that it is done."""

from __future__ import annotations

from contextlib import aclosing
from typing import TYPE_CHECKING

from agentd.agent import loop
from agentd.agent.inbox import News
from agentd.protocol import Notice, Outcome, Progress

if TYPE_CHECKING:
    from agentd.runner.session import Worker

MAX_OBJECTIONS = 8


async def finish(worker: Worker) -> Outcome:
    objections = 0
    while (outcome := await _converse(worker)).kind == "complete" and not worker.leaving:
        if await _await_news(worker):
            continue
        if objection := await _objection(worker, outcome.text, again=objections > 0):
            hook, reason = objection
            if objections < MAX_OBJECTIONS:
                objections += 1
                worker.tell(f"The user's {hook} hook wants you to go on: {reason}")
                continue
            worker.voice.emit(Notice(message=f"a {hook} hook still objects after {objections} more tries: {reason}"))
        if not has_more(worker):
            break
    if outcome.kind == "complete" and worker.crew.chat and worker.context.summarizing and not worker.post.depth:
        worker.voice.emit(Progress(message="summarising the conversation"))  # The next turn would pay again.
        for event in await worker.context.collect(worker.agent, worker.conversation, wait=True):
            worker.voice.emit(event)
    return outcome


def has_more(worker: Worker) -> bool:
    """While hooks or checks ran, the user may have set one of its agents to work."""
    if _expects_news(worker) and not worker.inbox.has_news():
        worker.inbox.put(News("Some of your agents are at work again. End your turn to wait for them."))
    return worker.inbox.has_news()


async def _converse(worker: Worker) -> Outcome:
    async with aclosing(loop.run(worker.agent, worker.conversation)) as events:
        async for event in events:
            worker.voice.emit(event)
            await worker.follower.follow(event)
    assert isinstance(event, Outcome)
    return event


def _expects_news(worker: Worker) -> bool:
    return bool(worker.subagents.background.running) or any(each.expects_news(worker) for each in worker.crew.features)


async def _await_news(worker: Worker) -> bool:
    if _expects_news(worker):
        worker.save()
    _set_waiting(worker, True)
    try:
        while not await worker.inbox.wait(lambda: _expects_news(worker)):
            for feature in worker.crew.features:
                await feature.before_finishing(worker)
            if not (_expects_news(worker) or worker.inbox.has_news()):
                return False
        return True
    finally:
        _set_waiting(worker, False)


def _set_waiting(worker: Worker, waiting: bool) -> None:
    worker.waiting = waiting
    for feature in worker.crew.features:
        feature.on_waiting(worker)


async def _objection(worker: Worker, reply: str, *, again: bool) -> tuple[str, str] | None:
    for feature in worker.crew.features:
        if objection := await feature.objection(worker):
            return objection
    if worker.post.teammate:  # It does not stop, but goes idle.
        return None
    event = "SubagentStop" if worker.post.depth else "Stop"
    result = await worker.gate.tell_hooks(event, {"stop_hook_active": again, "last_assistant_message": reply})
    return (event, result.reason) if result.decision == "deny" else None
