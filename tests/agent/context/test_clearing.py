"""Old results and thinking are cleared by the server where it does so, and else here."""

import pytest

from agentd.agent.context.clearing import CLEARED
from tests.support.context import dumping, play, sent

WINDOW = {"contextWindow": 12_000}


def whole_results(request):
    return sent(request).count(" line 1 ")


def test_a_server_that_lists_context_editing_does_the_clearing(model, start):
    model.window = 12_000
    play(model, dumping(16))
    session = start(settings=WINDOW)

    assert session.run().text == "Done."

    last = model.requests[-1]
    thinking, results = last.body["context_management"]["edits"]
    assert thinking["keep"]["value"] == results["keep"]["value"] == 3 and results["clear_at_least"]["value"] > 1000
    assert whole_results(last) == 16 and not session.events.of("compacted") and model.overflows == 0
    assert last.usage["cache_read_input_tokens"] > model.requests[1].usage["cache_read_input_tokens"]


@pytest.mark.parametrize(("edits", "rejections"), [("reject", 1), ("ignore", 0)])
def test_a_server_that_rejects_or_ignores_edits_is_not_sent_them_again(model, start, edits, rejections):
    model.edits, model.window = edits, 12_000
    play(model, dumping(16))
    session = start(settings=WINDOW)

    assert session.run().text == "Done."
    start().run()

    assert session.made_room("cleared") and not session.made_room("summary")
    assert (model.unsupported, model.overflows) == (rejections, 0)
    assert not model.requests[-1].betas and "context_management" not in model.requests[-1].body


@pytest.mark.parametrize("models", [None, [{"id": "claude-sonnet-5-5", "capabilities": None}]])
def test_an_unknown_server_gets_plain_requests_with_the_last_three_results(model, start, models):
    model.models = models
    play(model, dumping(16))
    session = start(settings=WINDOW)

    assert session.run().text == "Done."

    for request in model.requests:
        assert not request.betas and "context_management" not in request.body
        assert b"defer_loading" not in request.raw
    first = next(request for request in model.requests if CLEARED in sent(request))
    assert whole_results(first) == 3 and '"thinking"' not in sent(first)
    assert all(event.tokens_after < 0.7 * event.tokens_before for event in session.made_room("cleared"))


def test_without_a_keeper_results_are_cleared_but_nothing_is_summarised(model, start):
    model.models, model.window = None, 3000
    play(model, dumping(100, lines=30))
    session = start(hooks=None, settings={"contextWindow": 3000})

    assert session.run().kind == "overflow"
    assert session.made_room("cleared") and model.overflows == 0
    assert not any(request.wants_summary for request in model.requests)


@pytest.mark.parametrize(("name", "config"), [("sonnet", {"effort": "low"}), ("claude-haiku-4-5", None)])
def test_effort_and_the_clearing_of_thinking_go_only_to_models_that_take_them(model, start, name, config):
    play(model, [])
    assert start(model=name, effort="low").run().text == "Done."
    assert model.requests[0].body.get("output_config") == config
    assert (b"clear_thinking" in model.requests[0].raw) == bool(config)
