"""A scripted server with the habits of llama-server. tests/local_model has the real one."""

import pytest

from agentd.protocol import Notice
from tests.support.model import ModelServer, call, text
from tests.support.project import BUGGY_CART, report

CAVEAT = "small.gguf has no known price"


class Local(ModelServer):
    def __init__(self):
        super().__init__()
        self.streamed_on, self.too_late = set(), 0
        self.load("small.gguf", 8192)

    def load(self, name, window):
        self.models, self.window = [{"id": name, "meta": {"n_ctx": window}}], window

    def _route(self, connection, method, target, request):
        if connection in self.streamed_on:
            self.too_late += 1
            connection.hang_up()
        elif method == "GET":
            connection.send(200, {"data": self.models}, {"server": "llama.cpp"})
        else:
            self.streamed_on.add(connection)
            super()._route(connection, method, target, request)


@pytest.fixture
def model():
    with Local() as server:
        yield server
    assert server.refused == []


def run(desk, *steps):
    desk.model.script(*steps)
    return desk.call("edit", kind="run", instruction="What does cart.py do?").value


def test_every_alias_means_the_one_model_and_no_request_meets_a_closed_connection(desk, model):
    explore = call("Agent", description="Look", prompt="Look at cart.py.", subagent_type="explore")

    done = run(desk, explore, text("It adds."), text("It adds up prices."))

    assert done["status"] == "complete"
    assert [request.body["model"] for request in model.requests] == ["small.gguf"] * 3
    assert model.too_late == 0
    events = [notification.event for notification in desk.pushed]
    assert len([event for event in events if isinstance(event, Notice) and CAVEAT in event.message]) == 1


def test_a_server_that_came_back_with_another_model_and_window_is_taken_as_it_is_now(desk, model):
    run(desk, text("It adds."))
    model.load("large.gguf", 65_536)
    run(desk, text("It adds."))

    before, after = (request.body for request in model.requests)
    assert (before["model"], after["model"]) == ("small.gguf", "large.gguf")
    assert before["max_tokens"] < 8192 < after["max_tokens"]


def test_a_cost_that_is_only_the_budgets_is_called_that(desk, model):
    desk.project.commit({"cart.py": BUGGY_CART})
    model.script(report())

    for answer in (desk.call("review", scope={"kind": "unpushed"}), desk.call("cost")):
        assert CAVEAT in " ".join(answer.text.split())


@pytest.mark.parametrize(
    ("meta", "settings", "remark"),
    [({}, {}, "does not name its window"), ({"n_ctx": 8192}, {"contextWindow": 32768}, "window is 8,192")],
)
def test_doctor_warns_of_a_window_that_is_unknown_or_set_too_high(desk, model, meta, settings, remark):
    model.models[0]["meta"] = meta
    desk.configure(**settings)
    model.script(text("OK."))

    warnings = [diagnosis["detail"] for diagnosis in desk.call("doctor").value if diagnosis["status"] == "warn"]

    assert CAVEAT in warnings[0] and remark in warnings[1]


def test_the_general_agent_works_in_a_window_of_4096_tokens(desk, model):
    model.load("small.gguf", 4096)

    assert run(desk, call("Read", file_path="cart.py"), text("It adds."))["status"] == "complete"
    assert "sum(prices)" in model.requests[1].results[0].text and model.overflows == 0


@pytest.mark.parametrize(("settings", "overflows"), [({}, 0), ({"contextWindow": "200k"}, 1)])
def test_a_window_too_small_for_the_system_prompt_and_tools_is_named(desk, model, settings, overflows):
    model.load("small.gguf", 2048)
    desk.configure(**settings)

    assert "for the system prompt and tools), and the window is 2,048" in run(desk)["reason"]
    assert model.overflows == overflows
