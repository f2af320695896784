"""Each test cancels a wait that would otherwise outlast it."""

import asyncio

import pytest

from agentd.agent import loop
from agentd.agent.state import Conversation
from tests.support.agent import Echo, agent_at, budget
from tests.support.model import Hold, call, error, reply, text

pytestmark = pytest.mark.usefixtures("env")


def cancel_when(model, moment, *tools, then=lambda: None, **fields):
    """Cancel once `moment(events)` holds, and call `then` while the client is still open. Returns the charge."""

    async def run():
        async with agent_at(model, *tools, budget=budget(), **fields) as agent, asyncio.timeout(30):
            events = []
            task = asyncio.create_task(loop.finish(agent, Conversation.start(agent, "Begin."), events.append))
            while not moment(events):
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            await asyncio.to_thread(then)
            return agent.budget.usage

    return asyncio.run(run())


def closes(hold):
    def check():
        assert hold.abandoned.wait(10)

    return check


def test_cancelling_before_the_answer_closes_the_connection(model):
    model.script(hold := Hold(error(500)))
    assert cancel_when(model, lambda _: hold.reached.is_set(), then=closes(hold)).cost_usd == 0


def test_cancelling_a_stream_closes_the_connection_and_charges_the_prompt(model):
    model.script(hold := Hold(reply(text("Never sent."), usage={"input_tokens": 500_000})))
    begun = []

    charged = cancel_when(model, lambda _: begun, then=closes(hold), on_response=lambda: begun.append(True))

    assert (charged.requests, charged.cost_usd) == (1, pytest.approx(1, abs=0.001))


def test_cancelling_the_wait_for_a_retry_sends_nothing_more(model):
    model.script(error(429, retry_after=60))
    cancel_when(model, lambda events: events and events[-1].type == "retry")
    assert len(model.requests) == 1


def test_cancelling_stops_the_running_tools_and_starts_no_more(model):
    class Endless(Echo):
        stopped = 0

        def concurrent(self, arguments):
            return arguments.text != "write"

        async def run(self, arguments):
            self.heard.append(arguments.text)
            try:
                await asyncio.Event().wait()
            finally:
                self.stopped += 1

    model.script(reply(*(call("Echo", text=word) for word in ("a", "b", "write"))))
    tool = Endless()

    charged = cancel_when(model, lambda _: len(tool.heard) == 2, tool)

    assert (tool.heard, tool.stopped, charged.requests) == (["a", "b"], 2, 1)
