"""Notice an agent that keeps making the same call, whether that fails or gives the same result."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from agentd.agent.batch import ToolResult
from agentd.settings.tool_traits import traits_of

WARN_AT = 3
STOP_AT = 5
# The limits for calls that work are higher, since an agent may check a few times whether something has changed.
WARN_IDLE_AT = 5
STOP_IDLE_AT = 8

_SIMILAR = 0.8
_REMEMBERED_TURNS = 10
_FAILURES_PER_TURN = 5  # Each failure is compared with all earlier ones, which holds up the event loop.
_INCIDENTAL = re.compile(
    r"""
      (?<![\d.]) [\d.]++ \ ? (?:[mµn]?s|sec|seconds)\b  # a duration
    | \d\d:\d\d:\d\d [\d.,]*                            # a time of day
    | \b0x[0-9a-f]{6,}                                  # a memory address
    | /tmp[\w-]{6,} | /tmp\.\w{6,} | /pytest-\d+        # a temporary file
    | ^agent:\ .*                                       # the name that a new sub-agent was given
    """,
    re.VERBOSE | re.MULTILINE,
)
"""This matches the parts of a result that differ between two runs and tell the agent nothing new."""

_Shape = tuple[str, str]


@dataclass
class Repeats:
    """The calls of an agent's recent turns."""

    _turns: list[list[_Shape]] = field(default_factory=list)
    """These are the calls that failed in each turn. Many failures within one turn count once."""
    _answers: deque[set[int]] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_TURNS))
    """These are the hashes of each turn's calls together with their results."""
    _idle_turns: int = 0

    def count_idle(self, results: Sequence[ToolResult]) -> int:
        """Record a turn. Return how many turns ago the agent last got a new result, where 1 means this turn."""
        answers = {hash((result.call.name, str(result.call.input), _substance(result))) for result in results}
        self._idle_turns = 1 if answers.difference(*self._answers) else self._idle_turns + 1
        self._answers.append(answers)
        return self._idle_turns

    def forget_answers(self) -> None:
        """Start counting afresh, since an agent that has been sent a message has reason to look again."""
        self._answers.clear()

    def count_failures(self, results: Sequence[ToolResult]) -> tuple[int, str]:
        """Record a turn. Return in how many recent turns its most repeated failure happened, and the tool's name."""
        failed = [_shape(result) for result in results if result.is_error][:_FAILURES_PER_TURN]
        worked = (_shape(result) for result in results if not result.is_error)
        mended = [shape for shape in worked if not _among(shape, failed)]
        earlier = [[shape for shape in turn if not _among(shape, mended)] for turn in self._turns]
        self._turns = [*earlier, failed][-_REMEMBERED_TURNS:]
        return max(((sum(_among(shape, turn) for turn in self._turns), shape[0]) for shape in failed), default=(0, ""))


def _substance(result: ToolResult) -> str:
    return result.text if traits_of(result.call.name).effect == "explores" else _INCIDENTAL.sub("", result.text)


def _shape(result: ToolResult) -> _Shape:
    """Return the tool's name and the start of its input, in a form that ignores case and white space."""
    values = (str(value) for _, value in sorted((result.call.input or {}).items()))
    return result.call.name, " ".join(" ".join(values).lower().split())[:400]


def _among(shape: _Shape, others: list[_Shape]) -> bool:
    """Return whether a call is the same as one of the others, or nearly so."""
    name, text = shape
    return any(
        name == other_name and SequenceMatcher(None, text, other, autojunk=False).ratio() >= _SIMILAR
        for other_name, other in others
    )
