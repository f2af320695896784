import asyncio
from contextlib import suppress

from agentd.agent import loop
from agentd.agent.rate_limiter import RateLimiter
from agentd.agent.state import Conversation
from agentd.model.messages import ModelError
from tests.support.agent import agent_at
from tests.support.model import error, text


async def settled():
    for _ in range(10):
        await asyncio.sleep(0)


async def at_once(rate_limiter, wanted=16, ending=None):
    """How many of the wanted requests get under way together. They then end in that error, or in a reply."""
    entered, over = [], asyncio.Event()

    async def request():
        with suppress(ModelError):
            async with rate_limiter.request():
                entered.append(asyncio.current_task())
                await over.wait()
                if ending:
                    raise ending

    tasks = [asyncio.create_task(request()) for _ in range(wanted)]
    await settled()
    for task in set(tasks) - set(entered):
        task.cancel()
    over.set()
    await asyncio.wait(tasks)
    return len(entered)


def test_a_burst_of_rate_limits_halves_the_pace_once_and_replies_bring_it_back_gently():
    async def rounds():
        rate_limiter = RateLimiter()
        burst = await at_once(rate_limiter, ending=ModelError("rate_limit", "429"))
        return burst, [await at_once(rate_limiter) for _ in range(12)]

    burst, later = asyncio.run(rounds())

    assert (burst, later[0], later[-1]) == (16, 8, 16) and later == sorted(later) and later[2] <= 10


def test_one_agents_rate_limit_holds_the_others_back_for_as_long_as_the_server_said(model, monkeypatch):
    model.script(error(429, retry_after=7), text("One."), text("Two."))

    async def scene():
        waits, over = asyncio.Queue(), asyncio.Event()

        async def sleep(seconds):
            waits.put_nowait(seconds)
            await over.wait()

        monkeypatch.setattr(loop, "sleep", sleep)
        async with agent_at(model) as agent:
            limited = asyncio.create_task(loop.finish(agent, Conversation.start(agent, "Go."), lambda _: None))
            assert await waits.get() == 7
            assert await at_once(agent.budget.rate_limiter) == 0
            other = asyncio.create_task(loop.finish(agent, Conversation.start(agent, "Go."), lambda _: None))
            over.set()
            return {(await agent).text for agent in (limited, other)}

    assert asyncio.run(scene()) == {"One.", "Two."}
