"""Small plans, and the scripted agents that carry them out."""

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
