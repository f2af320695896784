"""Notice an agent that keeps making the same failing call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from agentd.agent.batch import ToolResult

WARN_AT = 3
STOP_AT = 5

_SIMILAR = 0.8
_REMEMBERED_TURNS = 10
_FAILURES_PER_TURN = 5  # Each is compared with all those remembered, on the event loop.

_Shape = tuple[str, str]


@dataclass
class Repeats:
    """The calls that failed in each recent turn. Many failures within one turn count once."""

    _turns: list[list[_Shape]] = field(default_factory=list)

    def count(self, results: Sequence[ToolResult]) -> tuple[int, str]:
        """Record a turn. In how many recent turns has its most repeated failure happened, and with which tool?"""
        failed = [_shape(result) for result in results if result.is_error][:_FAILURES_PER_TURN]
        worked = (_shape(result) for result in results if not result.is_error)
        mended = [shape for shape in worked if not _among(shape, failed)]
        earlier = [[shape for shape in turn if not _among(shape, mended)] for turn in self._turns]
        self._turns = [*earlier, failed][-_REMEMBERED_TURNS:]
        return max(((sum(_among(shape, turn) for turn in self._turns), shape[0]) for shape in failed), default=(0, ""))


def _shape(result: ToolResult) -> _Shape:
    values = (str(value) for _, value in sorted((result.call.input or {}).items()))
    return result.call.name, " ".join(" ".join(values).lower().split())[:400]


def _among(shape: _Shape, others: list[_Shape]) -> bool:
    name, text = shape
    return any(
        name == other_name and SequenceMatcher(None, text, other, autojunk=False).ratio() >= _SIMILAR
        for other_name, other in others
    )
