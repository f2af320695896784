"""The calls that a scripted team makes, and a look at its files."""

import json
import threading

from tests.support.cast import agent
from tests.support.model import call, text

CREATE = call("TeamCreate", team_name="crew")
CLAIM = call("TaskClaim")
WAIT = text("Waiting.")


def hire(name, **more):
    """Its cue is its name in capitals."""
    return agent(name.upper(), team_name="crew", name=name, **more)


def task(subject, *blocked_by):
    return call("TaskCreate", subject=subject, description=f"Do {subject}", blockedBy=list(blocked_by))


def complete(id):
    return call("TaskUpdate", taskId=id, status="completed")


def send(to, message=None, **structured):
    return call("SendMessage", to=to, message=message or structured)


class Reactions:
    """A lead that takes each group of steps once it has heard the words before it, and otherwise waits."""

    def __init__(self, *pairs):
        self._pairs, self._steps, self.done = list(pairs), [], threading.Event()

    def __call__(self, request):
        heard = json.dumps([message["content"] for message in request.body["messages"] if message["role"] == "user"])
        while not self._steps and self._pairs and self._pairs[0][0] in heard:
            self._steps = list(self._pairs.pop(0)[1:])
        if not (self._steps or self._pairs):
            self.done.set()
        return self._steps.pop(0) if self._steps else WAIT


def filed(project, path):
    return json.loads((project.path / ".git/agentd" / path).read_text())


def members(project):
    return {member["name"]: member for member in filed(project, "teams/crew/config.json")["members"]}
