"""The functions, types and variables that a file defines.

The walk enters only the nodes that can hold a definition. A tree-sitter query visits every node, which
takes several times as long.
"""

from typing import NamedTuple

from tree_sitter import Node, Tree

from agentd.codebase.outline.grammars import SYNTAX
from agentd.codebase.outline.nodes import line_of, text_of


class CodeDefinition(NamedTuple):
    name: str
    kind: str  # "function", "type" or "variable"
    line: int  # of the name
    start: int  # start..end is inclusive, with decorators, attributes and `export`
    end: int
    parent: str  # "" at top level


# Siblings that belong to the definition after them, and nodes that lend their first line to the one inside.
_PREFIXES = {"decorator", "attribute_item", "template_parameter_list", "requires_clause"}
_WRAPPERS = {"export_statement", "ambient_declaration", "lexical_declaration", "template_declaration"}
# Much of a file is these, and a look at their text is quicker than a walk through them.
_EXPRESSIONS = {"call_expression", "member_expression", "binary_expression", "array", "method_invocation"}


def outline(language: str, tree: Tree) -> tuple[CodeDefinition, ...]:
    """List the definitions in source order, outer before inner."""
    readers, scopes, entered = SYNTAX[language]
    found = []
    stack = [(tree.root_node, "", False, 0)]
    while stack:
        node, parent, local, start = stack.pop()
        form = node.type
        if reader := readers.get(form):
            outer, is_local = parent, local
            for name, kind, owner, encloses, part in reader(node):
                text = text_of(name).removeprefix(":")  # a Ruby symbol
                # Inside a C++ function, `Lock guard(mutex);` parses as a declaration of a function.
                if not text or (is_local and (kind == "variable" or form == "declaration")):
                    continue
                extent = start or line_of(part or node), _last_line(part or node)
                found.append(CodeDefinition(text, kind, line_of(name), *extent, outer if owner is None else owner))
                if encloses:
                    parent, local = text, kind == "function"
        local = local or form in scopes
        start = (start or line_of(node)) if form in _WRAPPERS else 0
        children = []
        for child in node.named_children:
            form = child.type
            if form in _PREFIXES:
                start = start or line_of(child)
            elif form in _EXPRESSIONS and not _has_body(child):
                continue
            elif form in entered or child.has_error:
                children.append((child, parent, local, start))
                start = 0
            elif start and not child.is_extra:
                start = 0
        stack += reversed(children)
    return tuple(found)


def _has_body(node: Node) -> bool:
    text = node.text or b""
    return b"{" in text or b"=>" in text


def _last_line(node: Node) -> int:
    row, column = node.end_point
    return row + 1 if column else row  # a #define includes its newline
