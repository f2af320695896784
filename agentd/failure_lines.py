"""Pick the few lines of a failed command's output that say what went wrong."""

from __future__ import annotations

import re

from agentd.terminal import visible

_LINES = 6
_LINE_CHARS = 200
# What pytest, unittest, node, jest, vitest, go and cargo print about a failure.
_FAILURE = re.compile(
    r"^E\s|^\s*not ok|(Error|Exception)( \[\w+\])?(:|$)|^\W*FAIL\b|\bpanic|_test\.go:\d+: |^assertion"
    r"|^\W*(?i:expected|received|actual|left|right|got|want|error)\b.*:"
)
_SOURCE_OR_FRAME = re.compile(r"\s+(at|File|raise|throw|except|assert|if|return)\b|\s+(#|//)|\s*>?\s*\d+ ?\|")
# pytest follows a failed assertion with the origin of its values, a marker line and its place.
_PYTEST_DETAIL = re.compile(r"E\s+(\+\s+(where|and) |\?)|\S+\.py:\d+: \w+$")
# Some test runners print colors even into a pipe.
_COLOR = re.compile(r"\x1b\[[\d;]*m")


def failure_lines(output: str) -> list[str]:
    """Return the lines, safe to show. If none looks like a failure, they are the last ones."""
    lines = [line.rstrip()[:_LINE_CHARS] for line in _COLOR.sub("", output).splitlines() if line.strip()]
    lines = [line for line in lines if not _PYTEST_DETAIL.match(line)]
    telling = [line for line in lines if _FAILURE.search(line) and not _SOURCE_OR_FRAME.match(line)]
    chosen = list(dict.fromkeys(telling))[:_LINES] or lines[-_LINES:]
    return [visible(line).expandtabs(4) for line in chosen]
