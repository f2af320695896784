import pytest

from tests.support.agent import Echo, budget, converse, skip_retry_waits
from tests.support.model import call, cut, drop, error, reply, stream_error, text

A_CALL = reply(call("Echo", text="whole"), text("A reply that is long enough to be cut after its call."))
BROKEN = [drop(), cut(A_CALL), cut(A_CALL, clean=True), reply(call("Echo", text="whole"), stop="server_timeout")]


@pytest.fixture(autouse=True)
def _no_waiting(env, monkeypatch):
    skip_retry_waits(monkeypatch)


def waits(events):
    return [event.seconds for event in events.of("retry")]


@pytest.mark.parametrize("fault", [error(429), stream_error("rate_limit_error")])
@pytest.mark.parametrize("attended", [True, False])
def test_a_rate_limit_is_retried_ten_times_from_half_a_second_doubling_with_jitter(model, fault, attended):
    model.respond(lambda request: fault)

    events = converse(model, attended=lambda: attended)

    assert (events.outcome.kind, len(model.requests)) == ("outage", 11)
    jitter = [wait / base for wait, base in zip(waits(events), [0.5, 1, 2, 4, 8, 16, 32, 32, 32, 32], strict=True)]
    assert all(1 <= delay <= 1.25 for delay in jitter) and len(set(jitter)) > 1


@pytest.mark.parametrize(
    ("header", "least", "most"), [(7, 7, 7), (86400, 60, 60), (-1, 0.5, 0.625), ("soon", 0.5, 0.625)]
)
def test_retry_after_is_obeyed_within_reason(model, header, least, most):
    model.script(error(429, retry_after=header), text("Done."))
    (wait,) = waits(converse(model))
    assert least <= wait <= most


@pytest.mark.parametrize("fault", [error(529), error(500), stream_error()])
def test_a_struggling_server_is_retried_only_while_someone_waits(model, fault):
    model.script(fault)
    assert converse(model, attended=lambda: False).outcome.kind == "outage"


@pytest.mark.parametrize("fault", [error(529), error(503, retry_after=0), stream_error()])
def test_an_overload_is_retried_for_as_long_as_the_caller_may_wait(model, fault):
    model.respond(lambda request: fault)

    events = converse(model, overload_seconds=60)

    assert events.outcome.kind == "outage"
    assert 60 <= sum(waits(events)) < 70 and max(waits(events)) <= 10


@pytest.mark.parametrize("fault", [error(500), error(408)])
def test_another_failure_of_the_server_is_retried_six_times(model, fault):
    model.respond(lambda request: fault)
    assert (converse(model).outcome.kind, len(model.requests)) == ("outage", 7)


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_connection_is_retried_once_and_nothing_of_it_runs_or_is_kept(model, fault):
    model.script(fault, call("Echo", text="second"), fault, fault)

    outcome = converse(model, echo := Echo()).outcome

    assert (outcome.kind, len(model.requests), echo.heard) == ("outage", 4, ["second"])
    assert model.requests[0].body == model.requests[1].body


def test_each_cause_has_its_own_allowance(model):
    model.script(*[error(429)] * 10, *[error(529)] * 3, drop(), text("Done."))
    assert converse(model).outcome.kind == "complete"


@pytest.mark.parametrize(
    ("fault", "kind", "hint"),
    [
        (error(401), "rejected", "ANTHROPIC_API_KEY"),
        (error(403), "rejected", "ANTHROPIC_API_KEY"),
        (error(400), "rejected", "doctor"),
        (error(404), "rejected", "doctor"),
        (stream_error("invalid_request_error"), "rejected", "doctor"),
        (error(400, message="You have reached your specified API usage limits."), "rejected", "spend limit"),
        (error(402), "rejected", "spend limit"),
        (error(404, message="model: sonet"), "rejected", "opus, sonnet or haiku"),
        (error(429, code="enforced_spend_limit_reached"), "rejected", "spend limit"),
        (error(429, code="contract_spend_limit_reached"), "rejected", "spend limit"),
        (error(413), "overflow", "contextWindow"),
        (error(400, message="prompt is too long: 9 tokens > 8 maximum"), "overflow", "contextWindow"),
        (error(400, type="exceed_context_size_error"), "overflow", "contextWindow"),
    ],
)
def test_what_would_only_fail_again_is_never_retried(model, fault, kind, hint):
    model.script(fault)

    outcome = converse(model).outcome

    assert (outcome.kind, len(model.requests)) == (kind, 1)
    assert hint in outcome.hint and outcome.text.endswith("(request id req_test)")


def test_what_a_cut_stream_had_written_is_charged_though_the_server_never_counted_it(model):
    model.script(cut(text("word " * 6000)), reply(text("word " * 6000), usage={"output_tokens": 7}))

    events = converse(model, budget=(purse := budget()))

    half, whole = (event.usage for event in events.of("usage"))
    assert 4000 <= half.output_tokens <= 6000
    assert whole.output_tokens == 7
    assert purse.usage == half + whole
