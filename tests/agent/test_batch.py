import asyncio

import pytest

from agentd.agent.batch import MAX_RESULT_CHARS
from agentd.errors import AgentdError
from tests.support.agent import TOKEN, Echo, converse
from tests.support.model import call, reply, text

pytestmark = pytest.mark.usefixtures("env")


class Crowd(Echo):
    """Notes who else was running. Calls that start with `write` are not read-only, and later calls finish sooner."""

    def __init__(self):
        super().__init__()
        self.running = set()
        self.crowds = []

    def concurrent(self, arguments):
        return not arguments.text.startswith("write")

    async def run(self, arguments):
        self.running.add(arguments.text)
        self.crowds.append(set(self.running))
        for _ in range(100 - 3 * len(self.crowds)):
            await asyncio.sleep(0)
        self.running.remove(arguments.text)
        return await super().run(arguments)


class Raises(Echo):
    def __init__(self, problem):
        super().__init__()
        self.problem = problem

    async def run(self, arguments):
        raise self.problem


def answers(model, tool, *calls, **fields):
    model.script(reply(*calls), text("Done."))
    assert converse(model, tool, **fields).outcome.kind == "complete"
    return model.requests[1].results


def echoes(words):
    return [call("Echo", text=word) for word in words]


def test_neighbouring_reads_run_together_a_write_runs_alone_and_results_keep_their_order(model):
    words = ["a", "b", "write 1", "write 2", "c", "d"]

    results = answers(model, crowd := Crowd(), *echoes(words))

    assert crowd.crowds == [{"a"}, {"a", "b"}, {"write 1"}, {"write 2"}, {"c"}, {"c", "d"}]
    assert crowd.heard == ["b", "a", "write 1", "write 2", "d", "c"]
    assert [result.text for result in results] == words


@pytest.mark.parametrize(("setting", "most"), [({}, 10), ({"calls_at_once": 3}, 3)])
def test_only_so_many_reads_run_at_once(model, setting, most):
    words = [str(number) for number in range(25)]

    results = answers(model, crowd := Crowd(), *echoes(words), **setting)

    assert max(map(len, crowd.crowds)) == most
    assert [result.text for result in results] == words


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (call("Echo"), "text: Field required"),
        (call("Echo", text=1), "text: Input should be a valid string"),
        (call("Echo", text="hi", loud=True), "loud: Extra inputs"),
        (call("Shout", text="hi"), "no tool named Shout. The tools are: Echo."),
        (call("Echo", text="fail today"), "Cannot fail today."),
    ],
)
def test_a_bad_call_is_explained_and_its_neighbour_still_runs(model, bad, said):
    failed, worked = answers(model, Echo(), bad, call("Echo", text="hi"))

    assert failed.is_error and said in failed.text
    assert (worked.is_error, worked.text) == (False, "hi")


def test_a_bug_in_a_tool_is_told_to_the_model_with_secrets_masked(model):
    (result,) = answers(model, Raises(KeyError(TOKEN)), call("Echo", text="hi"))
    assert result.is_error and "KeyError" in result.text and TOKEN not in result.text


def test_a_failure_that_the_model_cannot_mend_fails_the_job(model):
    model.script(call("Echo", text="hi"))
    with pytest.raises(AgentdError, match="no worktree"):
        converse(model, Raises(AgentdError("no worktree")))


def test_results_are_never_empty_never_huge_and_never_secret(model):
    empty, huge, secret = answers(model, Echo(), *echoes([" ", "x " * MAX_RESULT_CHARS, TOKEN]))

    assert empty.text == "(no output)"
    assert huge.text[MAX_RESULT_CHARS:] == "\n[100,000 more characters not shown]"
    assert secret.text.startswith("[masked:")
