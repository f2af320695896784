"""One conversation from end to end: its events, its history and each way that a reply can stop."""

import asyncio

import pytest

from agentd.agent import loop
from agentd.agent.inbox import Inbox, InboxMessage
from agentd.agent.state import Conversation
from tests.support.agent import TOKEN, Echo, Finish, agent_at, converse
from tests.support.model import block, call, error, raw_call, reply, text, thinking

pytestmark = pytest.mark.usefixtures("env")

UNBOUND = "The block is bound to a different conversation."


def replayed(request):
    return [block for message in request.body["messages"][1::2] for block in message["content"]]


def test_thinking_text_and_tool_events_stream_in_order(model):
    model.script(reply(thinking("Hm."), text("Looking."), call("Echo", text="hi")), text("One\nTwo\nThree"))

    events = converse(model, Echo())

    assert [(event.type, getattr(event, "text", None)) for event in events] == [
        ("thinking", "Hm."),
        ("text", "Looking."),
        ("usage", None),
        ("tool_call", None),
        ("tool_result", "hi"),
        ("text", "One\n"),
        ("text", "Two\n"),
        ("text", "Three"),
        ("usage", None),
        ("outcome", "One\nTwo\nThree"),
    ]
    assert events.of("tool_call")[0].call == events.of("tool_result")[0].call == model.requests[1].results[0].id


def test_a_token_is_never_split_between_two_events(model):
    model.script(text(f"It is {TOKEN}.\n"))
    assert [event.text for event in converse(model).of("text")] == [f"It is {TOKEN}.\n"]


@pytest.mark.parametrize("stop", ["end_turn", "stop_sequence"])
def test_a_finished_reply_completes_the_work(model, stop):
    model.script(reply(text("Done."), stop=stop))
    outcome = converse(model).outcome
    assert (outcome.kind, outcome.text) == ("complete", "Done.")


def test_calls_run_even_if_the_server_calls_their_reply_finished(model):
    model.script(reply(call("Echo", text="hi"), stop="end_turn"), text("Done."))
    converse(model, Echo())
    assert [result.text for result in model.requests[1].results] == ["hi"]


def test_a_paused_turn_is_sent_back_as_it_is(model):
    model.script(reply(text("So far"), stop="pause_turn"), text("Done."))

    assert converse(model).outcome.kind == "complete"
    assert model.requests[1].body["messages"][-1]["content"] == [{"type": "text", "text": "So far"}]


def test_a_compaction_block_is_kept_and_the_work_goes_on(model):
    summary = {"type": "compaction", "content": "What happened so far."}
    model.script(reply(block(summary), stop="compaction"), text("Done."))

    assert converse(model).outcome.kind == "complete"
    assert replayed(model.requests[1]) == [summary]


@pytest.mark.parametrize(
    ("stop", "kind", "said"),
    [
        ("refusal", "refused", "Not this."),
        ("model_context_window_exceeded", "overflow", "context window"),
        ("something_new", "unusable", "something_new"),
    ],
)
def test_a_reply_that_stops_badly_ends_the_work_and_runs_nothing(model, stop, kind, said):
    model.script(reply(call("Echo", text="hi"), stop=stop, stop_details={"explanation": "Not this."}))

    outcome = converse(model, echo := Echo()).outcome

    assert (outcome.kind, echo.heard) == (kind, [])
    assert said in outcome.text


def test_a_truncated_call_never_runs_and_the_next_reply_gets_more_room(model):
    model.script(reply(raw_call("Echo", '{"text": "hi", "more": "unfini'), stop="max_tokens"), text("Done."))

    assert converse(model, echo := Echo()).outcome.kind == "complete"

    first, second = model.requests
    assert echo.heard == []
    assert second.results[0].is_error and "cut off" in second.last_text
    assert second.body["max_tokens"] > first.body["max_tokens"]


@pytest.mark.parametrize("unsigned", [{"signature": ""}, {"signature": None}])
def test_thinking_that_was_cut_short_is_not_sent_back(model, unsigned):
    model.script(reply(block({"type": "thinking", "thinking": "So", **unsigned}), stop="max_tokens"), text("Done."))

    assert converse(model).outcome.kind == "complete"
    assert model.requests[1].turn == 0


@pytest.mark.parametrize("stop", ["max_tokens", "schema_enforcement_failed"])
def test_three_unusable_replies_in_a_row_end_the_work(model, stop):
    bad = reply(call("Echo", text="bad"), stop=stop)
    model.script(bad, bad, call("Echo", text="good"), bad, bad, bad)

    assert converse(model, echo := Echo()).outcome.kind == "unusable"
    assert (len(model.requests), echo.heard) == (6, ["good"])


@pytest.mark.parametrize("sent", ['{"text": "hi', '{"text": hi}', '["hi"]', '{"text": NaN}', '{"text": "\\ud800"}'])
def test_a_malformed_call_goes_back_to_the_model(model, sent):
    model.script(raw_call("Echo", sent), call("Echo", text="hi"), text("Done."))

    assert converse(model, echo := Echo()).outcome.kind == "complete"
    assert model.requests[1].results[0].is_error
    assert echo.heard == ["hi"]


def test_the_final_tool_ends_the_work_once_it_succeeds(model):
    model.script(call("Finish", text="fail"), call("Finish", text="ok"))
    assert converse(model, Finish(), final_tool="Finish").outcome.kind == "complete"
    assert len(model.requests) == 2


def test_a_failed_second_report_is_not_lost_behind_a_good_one(model):
    model.script(reply(call("Finish", text="ok"), call("Finish", text="fail")), call("Finish", text="mended"))
    converse(model, finish := Finish(), final_tool="Finish")
    assert finish.heard == ["ok", "fail", "mended"]


@pytest.mark.parametrize("answer", [text("Looks good."), text(" "), reply()])
def test_prose_or_silence_in_place_of_the_final_tool_gets_one_reminder(model, answer):
    model.script(answer, answer)

    assert converse(model, Finish(), final_tool="Finish").outcome.kind == "unusable"
    assert "Call Finish" in model.requests[1].last_text


def test_thinking_and_unknown_blocks_are_replayed_exactly(model):
    odd = [{"type": "redacted_thinking", "data": "opaque"}, {"type": "hologram", "depth": {"of": [1, None]}}]
    model.script(
        reply(thinking(" First,\n\nlook. "), *map(block, odd), call("Echo", text="a")),
        reply(thinking(""), call("Echo", text="b")),
        text("Done."),
    )

    assert converse(model, Echo()).outcome.kind == "complete"

    history = replayed(model.requests[2])
    assert [block["thinking"] for block in history if block["type"] == "thinking"] == [" First,\n\nlook. ", ""]
    assert history[1:3] == odd


def test_tools_are_described_once_when_the_conversation_starts(model):
    model.script(call("Echo", text="hi"), text("Done."))
    converse(model, Echo())
    assert [request.body["tools"][0]["description"] for request in model.requests] == ["Has been called 0 times."] * 2


def test_thinking_bound_to_another_conversation_is_dropped_for_good(model):
    model.script(reply(thinking("Old."), text("First.")), reply(thinking("New."), call("Echo", text="a")), text("End."))

    async def resume_with_another_system_prompt():
        async with agent_at(model, Echo()) as agent:
            conversation = Conversation.start(agent, "Begin.")
            await loop.finish(agent, conversation, lambda _: None)
            conversation.system += " Things have changed."
            conversation.tell("Go on.")
            return await loop.finish(agent, conversation, lambda _: None)

    assert asyncio.run(resume_with_another_system_prompt()).text == "End."
    assert UNBOUND in model.refused.pop()
    assert [block["thinking"] for block in replayed(model.requests[-1]) if "thinking" in block] == ["New."]


def test_a_binding_error_that_outlives_the_thinking_ends_the_work(model):
    model.script(reply(thinking("Hm."), call("Echo", text="a")), *[error(400, message=UNBOUND)] * 2)
    assert converse(model, Echo()).outcome.kind == "rejected"
    assert len(model.requests) == 3


def test_news_is_told_before_the_next_request_and_keeps_the_work_going(model):
    inbox, responses = Inbox(), []

    def on_response():
        responses.append(len(model.requests))
        if len(responses) == 1:
            inbox.put(InboxMessage("One more thing.", from_user=True))

    model.script(text("Done."), text("That too."))

    events = converse(model, inbox=inbox, on_response=on_response)

    assert [event.text for event in events.of("prompt")] == ["One more thing."] == [model.requests[1].last_text]
    assert (events.outcome.text, responses) == ("That too.", [1, 2])
