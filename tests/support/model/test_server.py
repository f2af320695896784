"""Scripts, recorded requests and faults, as the SDK meets them."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import pytest

from tests.support.model import Hold, block, call, cut, drop, error, raw_call, reply, stream_error, text, thinking

HELLO = {"model": "claude-sonnet-5-5", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


def test_importing_the_server_does_not_import_the_sdk():
    code = "import sys, tests.support.model; print('anthropic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3]) == b"False\n"


def test_every_kind_of_content_arrives_in_several_deltas(server, stream):
    server.script(reply(thinking("Let me look."), text("Reading né 🙂."), call("Read", name="cart.py")))
    with stream() as events:
        deltas = [event.delta.type for event in events if event.type == "content_block_delta"]
        message = events.get_final_message()
    assert all(deltas.count(kind) > 1 for kind in ("thinking_delta", "text_delta", "input_json_delta"))
    thought, said, used = message.content
    assert (thought.thinking, said.text, used.input) == ("Let me look.", "Reading né 🙂.", {"name": "cart.py"})
    assert thought.signature and message.stop_reason == "tool_use"


def test_steps_are_served_in_order_and_then_the_fallback(server, ask):
    server.script(text("first"), lambda request: text(request.prompt.upper()))
    server.respond(lambda request: text("fallback"))
    assert [ask().content[0].text for _ in range(3)] == ["first", "HELLO", "fallback"]


def test_a_step_served_twice_gets_fresh_call_ids(server, ask):
    step = call("Read")
    server.script(step, step)
    assert ask().content[0].id != ask().content[0].id


def test_running_out_of_script_is_a_refusal(server, ask):
    with pytest.raises(anthropic.BadRequestError, match="script ran out"):
        ask()
    assert len(server.refused) == len(server.requests) == 1


def test_a_step_that_raises_is_a_refusal_with_its_traceback(server, ask):
    server.script(lambda request: request.results[0])
    with pytest.raises(anthropic.BadRequestError):
        ask()
    assert "IndexError" in server.refused[0]


def test_a_reply_sets_its_stop_and_usage(server, ask):
    details = {"type": "refusal", "category": "cyber"}
    server.script(reply(stop="refusal", stop_details=details, usage={"input_tokens": 7, "output_tokens": 9}))
    message = ask()
    assert (message.stop_reason, message.stop_details.category) == ("refusal", "cyber")
    assert message.usage.to_dict() == server.requests[0].usage
    assert (message.usage.input_tokens, message.usage.output_tokens) == (7, 9)


def test_other_block_types_pass_through(server, ask):
    server.script(block({"type": "redacted_thinking", "data": "opaque"}))
    assert ask().content[0].to_dict() == {"type": "redacted_thinking", "data": "opaque"}


def test_a_request_without_streaming_gets_json(server, client):
    server.script(reply(text("Hi"), call("Read", file_path="a")))
    said, used = client.messages.create(**HELLO).content
    assert (said.text, used.input) == ("Hi", {"file_path": "a"})


def test_a_request_is_recorded_with_its_views(server, ask):
    server.script(text("Done"))
    calls = [{"type": "tool_use", "id": id, "name": "Read", "input": {}} for id in "ab"]
    answers = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "one"}]},
        {"type": "tool_result", "tool_use_id": "b", "content": "two", "is_error": True},
        {"type": "text", "text": "Go on"},
    ]
    turns = [("user", "Review"), ("assistant", calls), ("user", answers), ("system", "Hurry")]
    ask(
        [{"role": role, "content": content} for role, content in turns],
        system="Be brief",
        tools=[{"name": "Read", "input_schema": {"type": "object"}}],
    )
    [request] = server.requests
    assert (request.system, request.tools, request.turn) == ("Be brief\nHurry", ["Read"], 1)
    assert (request.prompt, request.last_text) == ("Review", "Go on")
    assert [(r.id, r.text, r.is_error) for r in request.results] == [("a", "one", False), ("b", "two", True)]
    assert int(request.headers["content-length"]) == len(request.raw)


def test_waiting_for_a_request_that_never_comes_raises(server):
    with pytest.raises(TimeoutError, match="0 of 1"):
        server.wait_for(1, timeout=0.01)


def test_requests_share_a_connection(server, ask):
    server.respond(lambda request: text(threading.current_thread().name))
    assert ask().content[0].text == ask().content[0].text


def test_requests_are_served_side_by_side(server, ask):
    together = threading.Barrier(8, timeout=30)
    server.respond(lambda request: text(f"seat {together.wait()}"))
    with ThreadPoolExecutor(8) as pool:
        assert len({message.content[0].text for message in pool.map(ask, "abcdefgh")}) == 8


def test_an_error_has_the_shape_that_the_sdk_reads(server, ask):
    server.script(error(429, code="enforced_spend_limit_reached", retry_after=3))
    with pytest.raises(anthropic.RateLimitError) as caught:
        ask()
    assert (caught.value.type, caught.value.error_code) == ("rate_limit_error", "enforced_spend_limit_reached")
    assert caught.value.response.headers["retry-after"] == "3"
    assert len(server.requests) == 1 and not server.refused


@pytest.mark.parametrize(
    ("step", "raised"),
    [
        (error(529), anthropic.OverloadedError),
        (drop(), anthropic.APIConnectionError),
        (cut(text("Half of this")), anthropic.APIConnectionError),
        (raw_call("Read", '{"file_path": oops}'), ValueError),
    ],
)
def test_the_server_carries_on_after_a_fault(server, ask, step, raised):
    server.script(step, text("Back"))
    with pytest.raises(raised):
        ask()
    assert ask().content[0].text == "Back"


@pytest.mark.parametrize(
    ("step", "raised"),
    [(cut(text("Half")), anthropic.APIConnectionError), (stream_error(), anthropic.OverloadedError)],
)
def test_stream_faults_also_fail_a_request_without_streaming(server, client, step, raised):
    server.script(step)
    with pytest.raises(raised):
        client.messages.create(**HELLO)


def test_a_clean_cut_leaves_part_of_the_content_and_no_stop_reason(server, ask):
    server.script(cut(text("abcdef"), clean=True))
    message = ask()
    assert (message.content[0].text, message.stop_reason) == ("abcd", None)


def test_a_truncated_call_loses_its_unfinished_key(server, ask):
    server.script(reply(raw_call("Write", '{"file_path": "a", "content": "unfini'), stop="max_tokens"))
    assert ask().content[0].input == {"file_path": "a"}


def test_a_stream_error_comes_with_status_200(server, ask):
    server.script(stream_error())
    with pytest.raises(anthropic.APIStatusError) as caught:
        ask()
    assert (caught.value.status_code, caught.value.type) == (200, "overloaded_error")


def test_a_hold_keeps_the_content_back_until_released(server, ask):
    hold = Hold(text("Late"))
    server.script(hold, text("Early"))
    with ThreadPoolExecutor() as pool:
        late = pool.submit(ask)
        assert hold.reached.wait(30)
        assert ask().content[0].text == "Early" and not late.done()
        hold.release()
        assert late.result().content[0].text == "Late"
    assert not hold.abandoned.is_set()


def test_a_hold_notices_that_the_client_left(server, stream):
    hold = Hold(text("Unheard"))
    server.script(hold)
    with stream() as events:
        assert next(iter(events)).type == "message_start"
    assert hold.abandoned.wait(30)


@pytest.mark.parametrize("slow", [Hold, lambda step: reply(step, delay=3600)])
def test_shutdown_lets_waiting_replies_finish_and_then_answers_nobody(server, ask, slow):
    server.script(slow(text("Late")))
    with ThreadPoolExecutor() as pool:
        with server:
            late = pool.submit(ask)
            server.wait_for(1)
        assert late.result().content[0].text == "Late"
    with pytest.raises(anthropic.APIConnectionError):
        ask()


def test_a_wrong_key_is_401_everywhere_and_no_refusal(server, client):
    server.key = "another-key"
    counting = {"model": HELLO["model"], "messages": HELLO["messages"]}
    for attempt in (
        lambda: client.messages.create(**HELLO),
        lambda: client.messages.count_tokens(**counting),
        client.models.list,
    ):
        with pytest.raises(anthropic.AuthenticationError):
            attempt()
    assert len(server.requests) == 1 and not server.refused


def test_the_key_may_come_as_x_api_key(server, client):
    server.key = "another-key"
    assert client.models.list(extra_headers={"x-api-key": "another-key"}).data
