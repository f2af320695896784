"""Syntax trees for the checks: Python's own, and walks over tree-sitter's."""

from __future__ import annotations

import ast
import threading
import warnings
from collections.abc import Iterator

from tree_sitter import Node

_FILE_NAME = "<reviewed file>"
_PARSING = threading.Lock()


def python_tree(data: bytes) -> ast.Module | SyntaxError | None:
    """Return the tree of a Python file or its syntax error, or None if the interpreter gives up on it."""
    with _PARSING:
        # `catch_warnings` would swap the filters of every thread. This filter matches only these parses.
        warnings.filterwarnings("ignore", module=_FILE_NAME)
        try:
            return ast.parse(data, _FILE_NAME)
        except SyntaxError as error:
            return error if error.lineno and b"\0" not in data and "too many" not in error.msg else None
        except (RecursionError, MemoryError, ValueError):
            return None


def descendants(root: Node) -> Iterator[Node]:
    """Yield a node and all that it holds, in source order and outer before inner."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)
