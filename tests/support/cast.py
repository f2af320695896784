"""A script for each of several agents that talk to one model server at once."""

from collections import deque

from tests.support.model import call, text


class Cast:
    """An agent is known by a cue in what it has been told. Where several fit, the one that was added last wins."""

    def __init__(self, model):
        self._parts = {}
        self.requests = {}
        self.scripts_summaries = False
        model.respond(self._next)

    def part(self, cue, *steps, then=None):
        """After its steps it says "Done.", or takes the step `then`, for ever."""
        self._parts[cue] = deque(steps), then or text("Done.")
        self.requests[cue] = []

    def told(self, cue):
        """Every tool result that the agent got."""
        return [result.text for request in self.requests[cue] for result in request.results]

    def heard(self, cue):
        """All the text that the agent's last request has on the user's side."""
        return _said(self.requests[cue][-1])

    def _next(self, request):
        if request.wants_summary and not self.scripts_summaries:
            return text("Notes.")
        said = request.system + _said(request)
        cue = next(cue for cue in reversed(self._parts) if cue in said)
        self.requests[cue].append(request)
        steps, then = self._parts[cue]
        return steps.popleft() if steps else then


def _said(request):
    blocks = (
        block for message in request.body["messages"] if message["role"] == "user" for block in message["content"]
    )
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def agent(prompt, **more):
    return call("Agent", description="A task", prompt=prompt, **more)
