"""Brackets that no longer balance: the one syntax error that no gap in a grammar explains."""

from __future__ import annotations

from collections.abc import Sequence

from tree_sitter import Node

from agentd.codebase.outline.nodes import line_of
from agentd.review.checks.formats import Fault
from agentd.review.checks.trees import descendants
from agentd.review.files import ChangedFile
from agentd.review.pack.code_rows import indent

_PAIRS = ("()", "[]", "{}")


def bracket_fault(file: ChangedFile, root: Node) -> Fault | None:
    """Find a bracket that the change left without a partner.

    The parser's count and a plain count must agree: the first misreads strings after an error, and the second reads
    inside them.
    """
    assert file.new
    old, new = file.old.lines if file.old else [], file.new.lines
    tokens = [node for node in descendants(root) if not (node.is_named or node.is_missing or node.child_count)]
    for pair in _PAIRS:
        brackets = [node for node in tokens if pair[0] in node.type or pair[1] in node.type]
        surplus = _surplus([node.type for node in brackets], pair)
        if surplus and surplus == _surplus(new, pair) - _surplus(old, pair):
            uneven = [
                hunk.new
                for hunk in file.hunks
                if _surplus([new[number - 1] for number in hunk.new], pair)
                != _surplus([old[number - 1] for number in hunk.old], pair)
            ]
            line = _first_unmatched(brackets, pair, new)
            if len(uneven) == 1 and line not in uneven[0]:
                line = uneven[0].start
            return Fault(line, f"A `{pair[0]}` is never closed" if surplus > 0 else f"A `{pair[1]}` closes nothing")
    return None


def _surplus(texts: Sequence[str], pair: str) -> int:
    return sum(text.count(pair[0]) - text.count(pair[1]) for text in texts)


def _first_unmatched(brackets: list[Node], pair: str, lines: list[str]) -> int:
    """Return the line of the first bracket whose partner is missing or is indented differently."""
    opened: list[int] = []
    for node in brackets:
        line = line_of(node)
        opened += [line] * node.type.count(pair[0])
        for _ in range(node.type.count(pair[1])):
            if not opened:
                return line
            start = opened.pop()
            if lines[line - 1].lstrip().startswith(pair[1]):
                shift = indent(lines[line - 1]) - indent(lines[start - 1])
                if shift:
                    return line if shift > 0 else start
    return opened[-1] if opened else line_of(brackets[-1])
