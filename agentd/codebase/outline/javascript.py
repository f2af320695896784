"""The definitions of JavaScript and TypeScript, where a value decides what a name is."""

from collections.abc import Iterator

from tree_sitter import Node

from agentd.codebase.outline.nodes import Name, field, qualified, text_of, variables
from agentd.codebase.outline.syntax import syntax

_VALUES = {"class": "type"} | dict.fromkeys(("arrow_function", "function_expression", "generator_function"), "function")
_CASTS = {"parenthesized_expression", "as_expression", "satisfies_expression"}
_BINDINGS = "variable_declarator assignment_expression pair field_definition public_field_definition"


def _binding(node: Node) -> Iterator[Name]:
    """Yield what a declarator, an assignment, an object key or a class field defines, which its value decides."""
    target, value = field(node, "name", "left", "key", "property"), field(node, "value", "right")
    encloses = not value or value.type != "assignment_expression"
    while value and (value.type in _CASTS or value.type == "assignment_expression"):
        value = field(value, "right") or next(iter(value.named_children), None)
    kind = _VALUES.get(value.type, "variable") if value else "variable"
    if not target or (kind == "variable" and value and _is_require(value)):
        return
    if target.type == "member_expression":
        yield from _member(target, kind, encloses)
    elif target.type.endswith("_pattern"):
        if node.type == "variable_declarator":
            yield from variables(target, "identifier shorthand_property_identifier_pattern")
    elif kind == "variable" and node.type in ("pair", "assignment_expression"):
        return
    elif target.type != "subscript_expression":
        yield qualified(target, kind, encloses)


def _is_require(value: Node) -> bool:
    """Tell whether a value is a `require` call, which looks like a variable's definition and is an import."""
    while inner := field(value, "object", "function"):
        value = inner
    return value.type == "identifier" and value.text == b"require"


def _member(target: Node, kind: str, encloses: bool) -> Iterator[Name]:
    holder, name = field(target, "object"), field(target, "property")
    if not holder or not name or target.text == b"module.exports":
        return
    path = text_of(holder)
    owner = path.removesuffix(".prototype").rpartition(".")[2]
    if owner == "exports":
        yield Name(name, kind, "", encloses)
    elif name.text == b"prototype":
        yield Name(field(holder, "property") or holder, "type")
    elif kind != "variable" or path.endswith(".prototype"):
        yield Name(name, kind, owner if owner.isidentifier() and owner != "this" else None, encloses)


def _expression(node: Node) -> Iterator[Name]:
    """Yield the name of a function or class expression, unless it is bound to another."""
    if name := field(node, "name"):
        holder = node.parent
        while holder and holder.type in _CASTS:
            holder = holder.parent
        if not (holder and holder.type in _BINDINGS.split() and any(_binding(holder))):
            yield Name(name, _VALUES[node.type])


def _enum(node: Node) -> Iterator[Name]:
    for member in node.named_children:
        if not member.is_extra:
            yield qualified(member, "variable", encloses=False)._replace(extent=member)


JAVASCRIPT = syntax(
    functions="""function_declaration generator_function_declaration method_definition function_signature
        method_signature abstract_method_signature""",
    types="""class_declaration abstract_class_declaration interface_declaration enum_declaration
        type_alias_declaration internal_module module""",
    variables="property_signature",
    readers={
        _BINDINGS: _binding,
        "function_expression generator_function class": _expression,
        "enum_body": _enum,
    },
    through="""export_statement ambient_declaration lexical_declaration variable_declaration statement_block
        expression_statement return_statement class_body interface_body object_type object array arguments
        call_expression new_expression member_expression parenthesized_expression unary_expression
        binary_expression ternary_expression sequence_expression await_expression as_expression
        satisfies_expression else_clause catch_clause finally_clause switch_body switch_case switch_default""",
    scopes="""arrow_function function_expression generator_function class_static_block if_statement
        try_statement for_statement for_in_statement while_statement do_statement switch_statement""",
)
