"""A fork reads its parent's cache, and its siblings'."""

from tests.support.agent import Echo
from tests.support.context import INSTRUCTION, Dump, play, talking
from tests.support.model import call, reply, text, thinking


def test_forks_share_their_parents_prefix_and_each_others(model, start):
    forks = []

    class Fork(Echo):
        def concurrent(self, arguments):
            return False

        async def run(self, arguments):
            forks.append(parent.conversation.fork(arguments.text))
            return "forked"

    forking = reply(thinking("Split."), text("bla " * 300), call("Echo", text="Left."), call("Echo", text="Right."))
    play(model, [call("Dump", label="long", lines=2000), *talking(3), forking])
    (parent := start(Dump(), Fork())).run()
    before = model.requests[-2]
    for fork in forks:
        child = start(Dump(), Fork())
        child.conversation = fork
        assert child.run().text == "Done."

    left, right = model.requests[-2:]
    assert (left.body["tools"], left.system) == (before.body["tools"], before.system)
    assert left.results == right.results and (left.last_text, right.last_text) == ("Left.", "Right.")
    assert left.usage["cache_read_input_tokens"] == before.tokens
    assert right.tokens - right.usage["cache_read_input_tokens"] < 10

    child.summarize()
    assert [block["text"] for block in child.conversation.kept()] == [INSTRUCTION, "Right."]
