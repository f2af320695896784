"""A parsed file, and the part that a name plays wherever it stands in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from tree_sitter import Node

from agentd.codebase.languages import language_of, parse
from agentd.codebase.outline.nodes import field, line_of, text_of
from agentd.codebase.source import Source
from agentd.review.checks.trees import ancestors

_FAMILIES = {"typescript": "javascript", "tsx": "javascript", "cpp": "c"}

_NAME = re.compile(r"\w*identifier\w*|name|constant|\w+_symbol")
_IMPORT = re.compile(r"import_(?:from_)?(?:statement|declaration)|(?:namespace_)?use_declaration|using_directive")
# The node of `a.b`, and the fields that may hold `a`.
_MEMBER = re.compile(r"attribute|call|method_invocation|(?:field_[ae]|selector|member|scope|qualified_).*")
_HOLDERS = ("object", "receiver", "operand", "expression", "value", "argument", "scope", "path", "package")
# Places are written `<parent node>.<field>`.
_CALLED = re.compile(r"\w*(?:call|invocation)\w*\.(?:function|method|name|macro)|new_expression\.constructor")
_READ = re.compile(
    r"(?!\w*pattern|labeled|goto)\w+\.(?:object|operand|argument|value|right|condition|type|receiver|scope|index)"
    r"|(?:argument\w*|array|return_statement|expression_statement|template_substitution|interpolation|spread_element"
    r"|literal_element|body_statement|jsx_\w+|parenthesized_expression|binary\w*|token_tree)\.\w*"
)
_BINDS = re.compile(r"\w*assignment\w*\.left|(?!generic_type)\w+\.(?:name|declarator)|type_parameter\w*\.")
_BINDS_IN_PYTHON = re.compile(
    r"(?!\w+_operator)\w+\.(?:left|name|type_parameters)|(?:\w*pattern\w*|\w*parameters?|global_\w+|dotted_name)\."
)
_PYTHON_WRAPPERS = ("tuple", "list", "parenthesized_expression", "type", "generic_type", "type_parameter")


def family(path: str) -> str:
    """Return a file's family of languages, within which files can use each other's definitions."""
    return _FAMILIES.get(language := language_of(path) or "", language)


class Mention(NamedTuple):
    node: Node
    role: Literal["call", "read", "import", "other"]
    """`other` may well bind the name."""
    qualifier: str = ""
    """What stands before the name: `a.b` in `a.b.name`, or `a::b` in `use a::b::{name}`."""

    @property
    def line(self) -> int:
        return line_of(self.node)

    @property
    def is_use(self) -> bool:
        return self.role in ("call", "read")


class Import(NamedTuple):
    """A place where a file takes a name from a module or, with no `name`, loads the module."""

    node: Node
    module: str
    name: str = ""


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

    def _has(self, pattern: str) -> bool:
        return bool(re.search(pattern.encode(), self.source.data, re.MULTILINE))

    def nodes(self, pattern: str) -> Iterator[Node]:
        """Yield the nodes whose whole text matches. A match in a comment or inside a string is no node."""
        for match in re.finditer(pattern.encode(), self.source.data):
            node = self.root.descendant_for_byte_range(*match.span())
            if node and node.byte_range == match.span():
                yield node

    def _mentions(self, name: str) -> list[Mention]:
        symbol = "(?:(?<!:):)?" if self.family == "ruby" else ""
        return [self._mention(node) for node in self.nodes(symbol + re.escape(name)) if _NAME.fullmatch(node.type)]

    def members(self, holders: Iterable[str]) -> Iterator[Mention]:
        """Yield the mentions of `b` and `c` in each `a.b.c` whose `a` is one of these names."""
        for node in self.nodes(rf"\b(?:{'|'.join(map(re.escape, holders)) or '$^'})(?:\.\w+)+"):
            while _MEMBER.fullmatch(node.type):
                yield self._mention(node.named_children[-1])
                node = node.named_children[0]

    def may_bind(self, name: str) -> bool:
        if self.root.has_error:  # After a parse error, code may be taken for a string.
            return bool(self.source.lines_naming(name, limit=1))
        return not all(mention.is_use for mention in self.mentions(name))

    def sets_member(self, name: str) -> bool:
        """Return whether the file gives some object or module a member of this name."""
        is_assigned = any(mention.qualifier and mention.role == "other" for mention in self.mentions(name))
        return is_assigned or self.has(rf"""(?:setattr|\.object)\(.*["']{re.escape(name)}["']""")

    def _mention(self, node: Node) -> Mention:
        parent, place = node.parent, place_of(node)
        if not parent or node.type.endswith("symbol"):
            return Mention(node, "other")
        if any(_IMPORT.fullmatch(ancestor.type) for ancestor in islice(ancestors(node), 6)):
            is_alias = node.prev_sibling and node.prev_sibling.type == "as"
            return Mention(node, "other") if is_alias else Mention(node, "import", _use_path(parent))
        if _MEMBER.fullmatch(parent.type) and (holder := field(parent, *_HOLDERS)) and holder != node:
            outer = place_of(parent)
            is_called = _CALLED.fullmatch(place) or _CALLED.fullmatch(outer)
            is_bound = ("assignment" in outer and outer.endswith(".left")) or outer == "pattern_list."
            return Mention(node, "call" if is_called else "other" if is_bound else "read", text_of(holder))
        if _CALLED.fullmatch(place):
            return Mention(node, "call")
        # For Python we list the places that bind a name. For other languages we list those that read one.
        if self.family == "python":
            whole = [node, *takewhile(lambda outer: outer.type in _PYTHON_WRAPPERS, ancestors(node))][-1]
            return Mention(node, "other" if _BINDS_IN_PYTHON.fullmatch(place_of(whole)) else "read")
        if parent.type == "expression_list":  # Go wraps both sides of an assignment, and what is returned.
            place = place_of(parent)
        is_type = node.type == "type_identifier" and not _BINDS.fullmatch(place)
        return Mention(node, "read" if is_type or _READ.fullmatch(place) else "other")


def _use_path(parent: Node) -> str:
    """Return `a::b` for the name in Rust's `use a::b::name` or `use a::b::{name}`."""
    holder = parent.parent if parent.type == "use_list" else parent
    is_whole = holder and place_of(holder) == "use_declaration.argument"
    return text_of(holder.child_by_field_name("path")) if holder and is_whole else ""


def place_of(node: Node) -> str:
    if not (parent := node.parent):
        return ""
    cursor = parent.walk()
    cursor.goto_first_child_for_byte(node.start_byte)
    return f"{parent.type}.{cursor.field_name or ''}"
