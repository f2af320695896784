from pathlib import Path
from textwrap import dedent

import pytest

from agentd import paths


class Flows:
    """Scripts in the user's own folder, whose second line is the first of their body."""

    def __init__(self, desk):
        self.desk = desk
        self.folder = Path(paths.config_home(desk.project.env), "workflows")

    def write(self, body, name="flow"):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{name}.py").write_text(f"meta = {{'name': '{name}'}}\n{dedent(body).strip()}\n")

    def run(self, body, **params):
        self.write(body)
        return self.desk.call("workflow_run", workflow="flow", **params)

    def resume(self, **params):
        return self.desk.call("workflow_resume", **params)

    def said(self, answer):
        events = (event.event for event in self.desk.daemon.transcripts.read(answer.value["job"]))
        return [event.message for event in events if event.type == "notice"]


@pytest.fixture
def flows(desk):
    return Flows(desk)
