"""Walks over tree-sitter's syntax trees."""

from collections.abc import Iterator

from tree_sitter import Node


def descendants(root: Node) -> Iterator[Node]:
    """Yield a node and all that it holds, in source order and outer before inner."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)
