"""How a language says which of its nodes define something, and which only hold others."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tree_sitter import Node

from agentd.codebase.outline.nodes import Name, qualified

Reader = Callable[[Node], Iterable[Name]]


class Syntax(NamedTuple):
    readers: dict[str, Reader]
    scopes: frozenset[str]  # nodes whose variables are locals
    entered: frozenset[str]


def syntax(
    *, functions: str, types: str, variables: str = "", readers: dict[str, Reader], through: str, scopes: str = ""
) -> Syntax:
    """Build a syntax from lists of node types. The first three kinds have a `name`; `through` only holds others."""
    readers = {functions: _named("function"), types: _named("type"), variables: _named("variable")} | readers
    by_form = {form: reader for forms, reader in readers.items() for form in forms.split()}
    local = frozenset(scopes.split())
    return Syntax(by_form, local, local.union(by_form, through.split()))


def _named(kind: str) -> Reader:
    return lambda node: [qualified(name, kind) for name in node.children_by_field_name("name") if name.is_named]
