"""The shapes that are stored beyond those of the protocol. Fields may be added, with defaults; none may go."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from agentd.protocol import Data, Finding

DataT = TypeVar("DataT", bound=Data)


class Neighbours(Data):
    """The lines around a piece of code, nearest first, without blank ones and with their white space collapsed."""

    above: list[str]
    below: list[str]


class Trace(Neighbours):
    """A piece of code that can be recognised in any other version of the project."""

    path: str
    blob: str
    line: int
    end_line: int
    code: list[str]
    """This is empty for a place from which code was removed."""
    before: list[str] = []
    """The lines that the change had replaced or removed here."""
    twins: list[Neighbours] = []
    """The neighbours of the other copies of this code, which must not be taken for it."""


class Sighting(Data):
    """One place in which a finding's code was seen."""

    trace: Trace
    causes: list[Trace] = []
    """If the code is older than the defect: the parts of the change that made it one."""
    surroundings: str = ""
    """A digest of the function around the code, as the reviewer saw it."""
    commit: str
    tree: str
    base: str | None = None
    """The commit that the change grew from. Nothing older can hold the defect."""
    in_history: bool = False
    """Whether the defect is in `commit` itself and not in its files, as a secret in its message is."""
    exact_only: bool = False
    """Whether any edit of the code counts as its fix."""


class Clearing(Data):
    """A reviewer's or a reproduction's word that a finding no longer holds."""

    time: float
    commit: str
    replacement: list[str] = []
    """If the finding's own code was edited: the line in its place, without which the clearing does not hold."""
    fixes: list[Trace]
    """Other edits, all of which must be there too. With neither these nor a replacement, the finding was mistaken."""


class Tracked(Data):
    """A finding, and what is needed to tell which versions of the project hold it.

    Its state is `open`, `dismissed` or `refuted`. Whether it is fixed depends on the version, and is never stored.
    """

    finding: Finding
    sightings: list[Sighting] = []
    """The latest comes first. `findings.migration` makes them for the records of 0.1.0 and 0.2.0."""
    clearings: list[Clearing] = []
    reported: float = 0
    """When a reviewer or a check last reported it."""
    refuted: bool = False
    overruled: bool = False
    """Whether the user has restored it after it was refuted, so that no refutation counts any more."""
    base: str = ""
    tree: str = ""
    """These two are the trees of the change in which it was last reported."""
    causes: list[str] = []
    """The changed files that led to it."""
    surroundings: str = ""
    """This is the digest in the sighting that was last reported."""

    def with_finding(self, **changes: object) -> Tracked:
        return self.model_copy(update={"finding": self.finding.model_copy(update=changes)})

    def index_keys(self) -> set[str]:
        """Return what a change must touch to bear on this finding: a path, a line, or one of its commits."""
        traces = [trace for sighting in self.sightings for trace in (sighting.trace, *sighting.causes)]
        traces += [trace for clearing in self.clearings for trace in clearing.fixes]
        own_lines = [lines for sighting in self.sightings for lines in (sighting.trace.code, sighting.trace.above[:3])]
        return {
            *(path_key(trace.path) for trace in traces),
            *(line_key(max(lines, key=len)) for lines in own_lines if lines),
            *(sighting.commit for sighting in self.sightings),
        }


def path_key(path: str) -> str:
    return f"path {zlib.crc32(os.fsencode(path))}"


def line_key(line: str) -> str:
    return f"line {zlib.crc32(line.encode(errors='replace'))}"


# Through `json`, because pydantic's own encoder refuses the lone surrogates of a path that is not UTF-8.
def dump(record: Data) -> str:
    return json.dumps(record.model_dump())


def load(kind: type[DataT], texts: Iterable[str]) -> Iterator[DataT]:
    """Yield the records that can be read. A crash may have torn one, or the disk damaged it."""
    for text in texts:
        with suppress(ValueError, TypeError):
            yield kind.model_validate(json.loads(text))
