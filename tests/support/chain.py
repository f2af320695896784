"""Jobs in this process, with a scripted agent, classifier and user, for watching the permission chain."""

import asyncio
import json
import shlex
from dataclasses import dataclass, field

from agentd.daemon.features import open_daemon
from agentd.jobs.session import ClientSession
from agentd.protocol import Hello, Response
from tests.support.methods import answer_to
from tests.support.model import call, text

YES, ALWAYS, NO = (Response(verdict=verdict) for verdict in ("once", "always", "deny"))


@dataclass
class Played:
    value: dict = field(default_factory=dict)
    logged: list = field(default_factory=list)

    def events(self, kind):
        return [event.event for event in self.logged if event.event.type == kind]

    @property
    def decisions(self):
        return [(event.decision, event.layer, event.rule) for event in self.events("permission")]

    @property
    def layers(self):
        return [f"{decision} by {layer}" for decision, layer, _ in self.decisions]

    @property
    def asked(self):
        return [event.approval for event in self.events("approval")]

    @property
    def told(self):
        """What the main agent's calls returned."""
        return [
            event.event.text for event in self.logged if event.agent == "agent" and hasattr(event.event, "is_error")
        ]

    @property
    def notices(self):
        return "\n".join(event.message for event in self.events("notice"))

    @property
    def files(self):
        return [file["path"] for proposal in self.value["proposals"] for file in proposal["files"]]


def serve(project, method, answers=(), **params):
    """The user gives the answers in order, and then refuses. None stands for silence."""
    played, answers = Played(), iter(answers)

    async def run():
        git_dir = project.path / ".git"
        (git_dir / "agentd").mkdir(exist_ok=True)
        daemon = open_daemon(git_dir)
        daemon.indexer.advance = lambda tree: None

        def push(_, logged):
            played.logged.append(logged)
            if logged.event.type == "approval" and (answer := next(answers, NO)):
                asyncio.get_running_loop().call_soon(daemon.approvals.respond, logged.event.approval.id, answer)

        place = {"common_dir": str(git_dir), "git_dir": str(git_dir), "root": str(project.path)}
        session = ClientSession(daemon, Hello(protocol=1, version="0", env=project.env, **place), push)
        try:
            played.value = (await answer_to(session, method, params)).value
        finally:
            await daemon.close()
            daemon.repository.close()

    asyncio.run(run())
    return played


def play(project, model, *steps, answers=(), **params):
    """An edit in which the model takes these steps and then says that it is done."""
    model.script(*steps)
    model.respond(lambda _: text("Done."))
    return serve(project, "edit", answers, **{"instruction": "Tidy the cart", "events": True, **params})


def bash(command):
    return call("Bash", command=command)


def write(path, content="x\n"):
    return call("Write", file_path=path, content=content)


def classified(decision, reason="It is ordinary."):
    return call("Decide", decision=decision, reason=reason)


def hook(command, matcher=None, **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def replying(reply, matcher=None, **more):
    return hook(f"echo {shlex.quote(json.dumps(reply))}", matcher, **more)
