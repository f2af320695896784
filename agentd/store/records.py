"""The shapes that are stored beyond those of the protocol. Fields may be added, with defaults; none may go."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from agentd.protocol import Data, Finding

DataT = TypeVar("DataT", bound=Data)


class Anchor(Data):
    """Enough to find a piece of code again after it has moved."""

    code: str
    """With its white space collapsed."""
    copies: int
    """How often the file held that code."""
    position: int
    """Which of those it was, from 0."""
    neighbours: list[str]


class Tracked(Data):
    """A finding, and what is needed to follow it from one review to the next."""

    finding: Finding
    anchor: Anchor
    surroundings: str = ""
    """A digest of the code around it. While that holds, a reviewer's silence does not close it."""
    causes: list[str] = []
    """The changed files that the reviewer was reading when it reported this."""
    cause_lines: list[str] = []
    """For a finding in another file than those: digests of their changed lines."""
    refuted: bool = False
    branch: str = ""
    base: str = ""
    tree: str = ""
    """The tree that its lines refer to."""
    snapshot: bool = False
    """Whether it was found in work that was not committed."""
    proposal_ref: str = ""
    """Of the proposal that alone has its code so far. While that lasts, the code's absence does not close it."""

    def with_finding(self, **changes: object) -> Tracked:
        return self.model_copy(update={"finding": self.finding.model_copy(update=changes)})


# Through `json`, because pydantic's own encoder refuses the lone surrogates of a path that is not UTF-8.
def dump(record: Data) -> str:
    return json.dumps(record.model_dump())


def load(kind: type[DataT], texts: Iterable[str]) -> Iterator[DataT]:
    """The records that can be read: a crash may have torn one, or the disk damaged it."""
    for text in texts:
        with suppress(ValueError, TypeError):
            yield kind.model_validate(json.loads(text))
