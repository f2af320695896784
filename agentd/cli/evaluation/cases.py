"""Read a file of cases: one JSON object a line, each a change and the bugs that it is known to bring."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from agentd.errors import UsageError, sole_match
from agentd.invalid import validation_text
from agentd.protocol import Data

EXAMPLE = Path(__file__).with_name("example.jsonl")
MAX_BYTES = 8 << 20

_FORMAT = 'A case is one line: {"id", "repo", "base", "head", "bug": [{"path", "start", "end"}]}.'

Name = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4096)]


class LineRange(Data):
    path: Name
    start: int = Field(ge=1)
    end: int = Field(ge=1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError("end is before start")
        return self

    def __str__(self) -> str:
        return f"{self.path}:{self.start}-{self.end}"


class KnownBug(Data):
    bug: list[LineRange] = Field(min_length=1)
    description: str = ""


class Case(Data):
    id: Name
    repo: Name
    base: Name
    head: Name
    bug: list[LineRange]
    """The lines of one bug at `head`. None for a change that is known to be good."""
    description: str = ""
    other_known_bugs: list[KnownBug] = []
    needs: list[LineRange] = []

    @property
    def bugs(self) -> list[KnownBug]:
        own = [KnownBug(bug=self.bug, description=self.description)] if self.bug else []
        return [*own, *self.other_known_bugs]


def read_cases(file: Path, only: Sequence[str] = ()) -> list[Case]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}", "Name a file of cases, or `example`.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{file} is over {MAX_BYTES >> 20} MiB", "Divide it.")
    cases: dict[str, Case] = {}
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").split(b"\n"), 1):
        if line.strip():
            case = _parsed(line, f"{file}, line {number}")
            if cases.setdefault(case.id, case) is not case:
                raise UsageError(f"{file}, line {number}: the id {case.id} is used twice", "Give each case its own.")
    if not cases:
        raise UsageError(f"{file} has no cases", _FORMAT)
    hint = f"Try {', '.join([*cases][:5])}."
    chosen = dict.fromkeys(sole_match("case", start, cases, hint) for start in only)
    return [cases[name] for name in chosen or cases]


def _parsed(line: bytes, place: str) -> Case:
    try:
        return Case.model_validate_json(line)
    except ValidationError as error:
        cause = validation_text(error, limit=1).replace("at line 1 column", "at column")
        raise UsageError(f"{place}: {cause}", _FORMAT) from None
