"""The shape of a playbook, and of the plan.v1 artifact that is made of one."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema

from agentd.agent.tool import ToolInput
from agentd.definitions.agents import DEFAULT_TYPE
from agentd.protocol import Note
from agentd.settings.schema import Enforcement
from agentd.settings.section import describe_fields

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""
Fault = tuple[Place, str]

_Id = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,47}$")]
_Words = Annotated[str, Field(pattern=r"\S")]


class _Part(ToolInput):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, allow_inf_nan=False, json_schema_extra=describe_fields
    )


class PlanTask(_Part):
    id: _Id
    description: str = ""
    prompt: _Words
    agent: str = DEFAULT_TYPE
    model: _Words | None = None
    read: list[_Words] = []
    """Paths in the repository to start from."""
    read_all: bool = False
    """The run is incomplete unless the agent reads all the source code in those paths."""
    consumes: list[str] = []
    """The ids of the tasks in earlier waves whose output it needs."""
    output: dict[str, Any]
    """The JSON Schema that its output must fit."""
    findings: bool = False
    """Its output also has a list `findings`, which become the user's findings."""


class Criterion(_Part):
    """A criterion has exactly one of count, value, command, checks and changes."""

    count: str | None = None
    """A list in an output, as TASK.FIELD, whose length must be within min and max."""
    where: dict[str, JsonValue] = {}
    """Count only the items whose fields have these values, or one of a list of values."""
    value: str | None = None
    """A number in an output, as TASK.FIELD, that must be within min and max."""
    min: float | None = None
    max: float | None = None
    command: _Words | None = None
    """A shell command that must exit with 0 on the run's files."""
    checks: bool = False
    """The project's own checks must pass."""
    changes: bool = False
    """The run must have changed a file."""
    may_change: list[_Words] = []
    """The command's scripts, configuration, data or existing tests that the work is meant to change, as patterns."""
    once: bool = False
    """It need not hold on the run's final files, as when new tests must fail at first."""
    send_back: list[str] = []
    """Who must mend a failure: by default the task that is measured, or else the whole wave."""

    @property
    def measured(self) -> list[str]:
        """A task's id, and then the fields that lead to the value in its output."""
        return path.split(".") if (path := self.count or self.value) else []


class Wave(_Part):
    name: _Words = Field(max_length=80)
    description: str = ""
    tasks: list[PlanTask] = Field(min_length=1, max_length=32)
    exit: list[Criterion] = Field(default=[], max_length=32)
    pause: bool = False
    """Wait for the user after its gate."""


class Departure(_Part):
    decision: _Words
    """The id of a note in memory."""
    why: _Words


class DecisionAnswer(_Part):
    """What a plan does about a recorded decision."""

    decision: _Words
    """The id of a note in memory."""
    verdict: Literal["followed", "not relevant", "departed"]
    why: str = ""
    """The reason, which a departure must have."""

    @property
    def said(self) -> str:
        return f"{self.verdict}: {self.why}" if self.why else self.verdict


class Outline(_Part):
    """What an orchestrator decides."""

    version: Literal["plan.v1"] = Field(default="plan.v1", alias="schema")
    waves: list[Wave] = Field(min_length=1, max_length=12)
    answers: list[DecisionAnswer] = []
    """One answer for each note that memory holds on the goal."""
    departures: SkipJsonSchema[list[Departure]] = []
    """A shorter way to write the answers that are departures."""

    @property
    def all_answers(self) -> list[DecisionAnswer]:
        departed = [DecisionAnswer(verdict="departed", **dict(departure)) for departure in self.departures]
        return [*self.answers, *departed]

    @property
    def tasks(self) -> dict[str, PlanTask]:
        return {task.id: task for wave in self.waves for task in wave.tasks}


class DeclaredInput(_Part):
    description: str = ""
    default: str | None = None


class Playbook(Outline):
    name: str = ""
    """This is only a title, since a playbook goes by its file's name."""
    description: str = ""
    goal: _Words | None = None
    inputs: dict[_Id, DeclaredInput] = {}
    schemas: dict[str, dict[str, Any]] = {}
    """The schemas that tasks name as their `output`, whether the playbook holds them or a file does."""
    enforcement: Enforcement | None = None
    handoff_summary_token_budget: int | None = Field(default=None, ge=1)


class Plan(Outline):
    goal: str
    decisions: list[Note] = []
    """What memory held on the goal."""
    enforcement: Enforcement | None = None
    handoff_summary_token_budget: int | None = None

    @property
    def unanswered(self) -> list[Note]:
        answered = {answer.decision for answer in self.all_answers}
        return [note for note in self.decisions if note.id not in answered]
