"""Read a name out of a syntax node, in the ways that several languages share."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node


class Name(NamedTuple):
    node: Node
    kind: str
    owner: str | None = None  # a receiver or qualifier, which replaces the enclosing definition as parent
    encloses: bool = True  # whether it is the parent of the definitions inside its node
    extent: Node | None = None  # when it is only a part of the node that was read


def text_of(node: Node | None) -> str:
    """Return a node's text, in which secrets are not masked."""
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def field(node: Node, *names: str) -> Node | None:
    """Return the first of these fields that the node has."""
    for name in names:
        if child := node.child_by_field_name(name):
            return child
    return None


def base(node: Node) -> Node:
    """Return the `T` of `*T`, `&mut T`, `T<X>` and `a::T`."""
    while inner := field(node, "name", "type") or (node.type == "pointer_type" and node.named_children[-1]):
        node = inner
    return node


def qualified(name: Node, kind: str, encloses: bool = True) -> Name:
    """Split `a::B::c` into the name `c` and the owner `B`."""
    owner = None
    while name.type != "setter" and (inner := field(name, "name")):
        if scope := field(name, "scope"):
            owner = text_of(base(scope))
        name = inner
    if name.type == "string":
        name = next(iter(name.named_children), name)
    elif name.type == "operator_cast":
        name = name.children[0]
    return Name(name, kind, owner, encloses)


def variables(target: Node | None, forms: str = "identifier") -> Iterator[Name]:
    """Yield the names that an assignment's target binds, through any unpacking."""
    stack = [target] if target else []
    while stack:
        node = stack.pop()
        if node.type in forms.split():
            yield Name(node, "variable", encloses=False)
        elif "pattern" in node.type or node.type == "left_assignment_list":
            bound = field(node, "left", "value")
            stack += [bound] if bound else reversed(node.named_children)
