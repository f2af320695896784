"""Small plans, and the scripted agents that carry them out."""

import asyncio
from contextlib import contextmanager

from agentd.proposals.draft import Draft
from tests.support.model import call, text

ITEMS = {
    "type": "object",
    "required": ["items"],
    "properties": {"items": {"type": "array"}, "score": {"type": "number"}},
}
SYNTHESIS = {"summary": "All is done.", "disagreements": [], "decisions": [], "constraints": [], "risks": []}


def task(id, **more):
    return {"id": id, "prompt": "Do it.", "output": ITEMS, **more}


def wave(name, *tasks, exit=(), **more):
    return {"name": name, "tasks": list(tasks), "exit": list(exit), **more}


def cue(id):
    return f"# Your task: {id}\n"


def deliver(content, reply="It is on the blackboard."):
    return [call("BlackboardWrite", summary="A summary.", content=content), text(reply)]


def plays(cast, synthesis=SYNTHESIS, **parts):
    """Each task's steps, by its id."""
    for id, steps in (parts | {"_synthesis": deliver(synthesis)}).items():
        cast.part(cue(id), *steps)


@contextmanager
def stopped_in_a_merge(desk, monkeypatch, *, after):
    """Jobs end just before or just after the files of a finished agent are merged."""
    merge = Draft.merge

    async def stop(*drafts):
        if after:
            await merge(*drafts)
        for job in list(desk.daemon.scheduler.jobs.values()):
            desk.daemon.scheduler.cancel(job, "cancelled", "it was stopped")
        await asyncio.Future()

    with monkeypatch.context() as patch:
        patch.setattr(Draft, "merge", stop)
        yield
