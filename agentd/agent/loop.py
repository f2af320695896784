"""The agent loop: ask the model, run the tools it calls, repeat. Every kind of agent is this loop."""

from __future__ import annotations

from asyncio import sleep
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from agentd.agent import stops
from agentd.agent.batch import Result, run_calls
from agentd.agent.state import Agent, Conversation
from agentd.model.catalog import priced
from agentd.model.messages import ModelError, Reply
from agentd.model.retry import Retries
from agentd.protocol import Event, Outcome, Prompt, Retrying, Spent, ToolAnswered, Usage


async def run(agent: Agent, conversation: Conversation) -> AsyncGenerator[Event]:
    """Yields what happens, and last of all an Outcome. To cancel it, cancel the task that iterates it."""
    while True:
        for news in agent.inbox.take() if agent.inbox else ():
            conversation.tell(news.text, kept=news.from_user)
            yield Prompt(text=news.text)

        step: Reply | Outcome | Prompt | None = None
        async with aclosing(_ask(agent, conversation)) as asking:
            async for item in asking:
                if isinstance(item, Reply | Outcome):
                    step = item
                else:
                    yield item

        if isinstance(step, Reply):
            conversation.turns += 1
            step = stops.after_reply(step, agent, conversation)

        if isinstance(step, Reply):
            results: list[Result] = []
            async with aclosing(run_calls(step.calls, agent.tools, agent.calls_at_once)) as calls:
                async for each in calls:
                    if isinstance(each, Result):
                        results.append(each)
                        conversation.answer(each)
                        yield ToolAnswered(
                            call=each.call.id, tool=each.call.name, text=each.text, is_error=each.is_error
                        )
                    else:
                        yield each
            step = stops.after_tools(results, conversation)

        if isinstance(step, Prompt):
            conversation.tell(step.text)
            yield step
        elif isinstance(step, Outcome):
            yield step
            return


async def finish(agent: Agent, conversation: Conversation, on_event: Callable[[Event], None]) -> Outcome:
    """Run the loop to its end."""
    async with aclosing(run(agent, conversation)) as events:
        async for event in events:
            on_event(event)
    assert isinstance(event, Outcome)
    return event


async def _ask(agent: Agent, conversation: Conversation) -> AsyncGenerator[Event | Reply]:
    """Get one reply, through any retries, or end with the Outcome that says why there is none."""
    retries, model = Retries(), agent.model.info
    while not (outcome := agent.budget.refusal() or stops.out_of_turns(agent, conversation)):
        usage, result = None, None
        try:
            async with aclosing(agent.model.stream(conversation.request())) as stream:
                async for item in stream:
                    if isinstance(item, Usage):
                        agent.on_response()
                        usage = priced(model, item)
                    elif isinstance(item, Reply):
                        result = item
                    else:
                        yield item
        except ModelError as error:
            failure = error
        finally:
            if usage:  # A stream that is cut or cancelled is paid for too.
                agent.budget.charge(model.id, usage)
        if usage:
            yield Spent(model=model.id, usage=usage)
        if result:
            yield result
            return
        if failure.cause == "thinking" and conversation.forget_thinking():
            continue
        delay = retries.delay(failure, attended=agent.attended())
        if delay is None:
            outcome = stops.after_failure(failure)
            break
        yield Retrying(cause=str(failure), seconds=delay)
        await sleep(delay)
    yield outcome
