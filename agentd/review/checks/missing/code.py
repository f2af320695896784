"""A parsed file, and the part that a name plays wherever it stands in it."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice
from typing import Literal, NamedTuple

from tree_sitter import Node

from agentd.codebase.languages import language_of, parse
from agentd.codebase.outline.nodes import line_of, text_of
from agentd.codebase.source import Source
from agentd.review.checks.trees import ancestors, python_tree

_FAMILIES = {"typescript": "javascript", "tsx": "javascript", "cpp": "c"}

_NAME_FIELDS = ("id", "attr", "arg", "name", "asname", "rest")
_NAME = re.compile(r"\w*identifier\w*|name|constant|\w+_symbol")
_IMPORT = re.compile(r"import_(?:from_)?(?:statement|declaration)|(?:namespace_)?use_declaration|using_directive")
# The node of `a.b`, and its field that holds `a`.
_QUALIFIERS = {
    "attribute": "object",
    "call": "receiver",
    "field_access": "object",
    "field_expression": "value argument",
    "member_access_expression": "expression",
    "member_call_expression": "object",
    "member_expression": "object",
    "method_invocation": "object",
    "qualified_identifier": "scope",
    "qualified_type": "package",
    "scope_resolution": "scope",
    "scoped_call_expression": "scope",
    "scoped_identifier": "path scope",
    "scoped_type_identifier": "path",
    "selector_expression": "operand",
}
# Places are written `<parent node>.<field>`.
_CALLED = re.compile(r"\w*(?:call|invocation)\w*\.(?:function|method|name|macro)|new_expression\.constructor")
_READ = re.compile(
    r"(?!\w*pattern|labeled|goto)\w+\.(?:object|operand|argument|value|right|condition|type|receiver|scope|index)"
    r"|(?:argument\w*|array|return_statement|expression_statement|template_substitution|interpolation|spread_element"
    r"|literal_element|body_statement|jsx_\w+|parenthesized_expression|binary\w*|comparison_operator)\.\w*"
)
_BINDS = re.compile(r"\w*assignment\w*\.left|(?!generic_type)\w+\.(?:name|declarator)|type_parameter\w*\.")


def family(path: str) -> str:
    """Return a file's family of languages, within which files can use each other's definitions."""
    return _FAMILIES.get(language := language_of(path) or "", language)


class Mention(NamedTuple):
    node: Node
    role: Literal["call", "read", "import", "other"]
    """`other` may well bind the name."""
    qualifier: str = ""

    @property
    def line(self) -> int:
        return line_of(self.node)

    @property
    def is_use(self) -> bool:
        return self.role in ("call", "read")


class Code:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.path = source.path
        self.family = family(source.path)
        self.has = cache(self._has)
        self.mentions = cache(self._mentions)

    @cached_property
    def root(self) -> Node:
        assert self.source.language
        return parse(self.source.language, self.source.data).root_node

    @cached_property
    def python(self) -> dict[ast.AST, ast.AST | None]:
        """This maps each node to its parent, the module first.

        It is empty if this interpreter cannot parse the file.
        """
        tree = python_tree(self.source.data)
        if not isinstance(tree, ast.Module):
            return {}
        return {tree: None} | {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def python_naming(self, name: str) -> list[ast.AST]:
        """Return the nodes that read, bind or import a name."""
        return self._python_names.get(name, [])

    @cached_property
    def _python_names(self) -> dict[str, list[ast.AST]]:
        nodes = defaultdict(list)
        for node in self.python:
            if isinstance(node, ast.Global):
                names = set(node.names)
            else:
                names = {
                    text.partition(".")[0] for field in _NAME_FIELDS if isinstance(text := vars(node).get(field), str)
                }
            for name in names:
                nodes[name].append(node)
        return nodes

    def _has(self, pattern: str) -> bool:
        return bool(re.search(pattern.encode(), self.source.data, re.MULTILINE))

    def _mentions(self, name: str) -> list[Mention]:
        """Return the places where the name is an identifier, and not part of a comment or a string."""
        found = re.finditer(re.escape(name.encode()) + rb"(?![\w$])", self.source.data)
        nodes = (self.root.descendant_for_byte_range(*match.span()) for match in found)
        return [_mention(node) for node in nodes if node and _is_name(node, name)]

    def unbound(self, name: str) -> list[Mention]:
        """Return the uses of a name, unless something in the file may bind it."""
        mentions = self.mentions(name)
        return mentions if all(mention.is_use for mention in mentions) else []


def _is_name(node: Node, name: str) -> bool:
    return bool(_NAME.fullmatch(node.type)) and text_of(node).lstrip(":") == name


def _mention(node: Node) -> Mention:
    if any(_IMPORT.fullmatch(ancestor.type) for ancestor in islice(ancestors(node), 6)):
        is_alias = node.prev_sibling and node.prev_sibling.type == "as"
        return Mention(node, "other" if is_alias else "import")
    if node.type.endswith("symbol") or not node.parent:
        return Mention(node, "other")
    place = _place(node)
    if holder := next((part for part in _holders(node.parent) if part != node), None):
        outer = _place(node.parent)
        is_called = _CALLED.fullmatch(place) or _CALLED.fullmatch(outer)
        is_bound = "assignment" in outer and outer.endswith(".left")
        return Mention(node, "call" if is_called else "other" if is_bound else "read", text_of(holder))
    if _CALLED.fullmatch(place):
        return Mention(node, "call")
    if node.parent.type == "expression_list":  # Go wraps both sides of an assignment, and what is returned.
        place = _place(node.parent)
    is_type = node.type == "type_identifier" and not _BINDS.fullmatch(place)
    return Mention(node, "read" if is_type or _READ.fullmatch(place) else "other")


def _holders(node: Node) -> Iterator[Node]:
    return filter(None, map(node.child_by_field_name, _QUALIFIERS.get(node.type, "").split()))


def _place(node: Node) -> str:
    parent = node.parent
    return f"{parent.type}.{parent.field_name_for_child(parent.children.index(node)) or ''}" if parent else ""
