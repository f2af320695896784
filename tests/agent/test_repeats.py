import pytest

from tests.support.agent import Echo, converse
from tests.support.model import call, reply, text

pytestmark = pytest.mark.usefixtures("env")

FAILING = call("Echo", text="fail to find the cart")


@pytest.mark.parametrize(
    "turn",
    [
        lambda n: FAILING,
        lambda n: call("Echo", text=f"fail to find{' ' * n} the Cart {n}"),
        lambda n: reply(call("Echo", text=str(n)), FAILING),
        lambda n: reply(call("Echo", text="sail to find the cart"), FAILING),
    ],
    ids=["the same", "with small variations", "beside other work", "beside a similar call that works"],
)
def test_a_repeated_failing_call_is_pointed_out_and_then_stopped(model, turn):
    model.respond(lambda request: turn(request.turn))

    outcome = converse(model, Echo()).outcome

    assert outcome.kind == "stuck"
    assert ["failing call" in request.last_text for request in model.requests] == [False] * 3 + [True] * 2


def test_taking_turns_between_two_failing_calls_is_stopped_too(model):
    model.respond(lambda request: FAILING if request.turn % 2 else call("Missing"))
    assert converse(model, Echo()).outcome.kind == "stuck"


def test_the_call_that_was_repeated_is_the_one_named(model):
    model.script(*[FAILING] * 4, reply(call("Missing"), FAILING))
    assert "Echo" in converse(model, Echo()).outcome.text


@pytest.mark.parametrize(
    "turns",
    [
        [call("Echo", text=said) for number in range(6) for said in ("the same", str(number))],
        [call("Echo", text=f"fail {letter * 20}") for letter in "uvwxyz"],
        [reply(*[FAILING] * 6)],
        [FAILING, FAILING, call("Echo", text="sail to find the cart"), FAILING, FAILING],
    ],
    ids=["one call between others", "different failures", "many in one turn", "corrected in between"],
)
def test_other_patterns_are_left_alone(model, turns):
    model.script(*turns, text("Done."))

    events = converse(model, Echo())

    assert (events.outcome.kind, events.of("prompt")) == ("complete", [])


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("Start at 10:15:{0:02}, took 0.{0}s", "stuck"),
        ("<Cart at 0x7f3a9c{0:02}> in /tmp/tmpab{0:02}_x9z/cart.py", "stuck"),
        ("status: complete\nagent: explore-{0}\n> Nothing.", "stuck"),
        ("{0} of 12 tests pass", "turns"),
    ],
)
def test_only_a_result_that_differs_in_substance_is_new(model, output, kind):
    class Changing(Echo):
        async def run(self, arguments):
            return output.format(len(model.requests))

    model.respond(lambda request: call("Echo", text="again"))
    assert converse(model, Changing(), max_turns=9).outcome.kind == kind


@pytest.mark.parametrize("cycle", [1, 2])
def test_calls_that_work_and_bring_nothing_new_are_pointed_out_and_then_stopped(model, cycle):
    model.respond(lambda request: call("Echo", text=str(request.turn % cycle)))

    outcome = converse(model, Echo()).outcome

    assert (outcome.kind, len(model.requests)) == ("stuck", 7 + cycle)
    assert "You keep repeating" in model.requests[-1].last_text
