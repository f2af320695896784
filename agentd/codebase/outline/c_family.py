"""The definitions of C and C++, whose names lie deep inside declarators."""

from collections.abc import Iterator

from tree_sitter import Node

from agentd.codebase.outline.nodes import Name, field, qualified
from agentd.codebase.outline.syntax import syntax

PREPROCESSOR = "preproc_if preproc_ifdef preproc_else preproc_elif preproc_elifdef"
_TYPES = "struct_specifier union_specifier enum_specifier class_specifier"


def _declaration(node: Node) -> Iterator[Name]:
    # The members of `typedef struct tag {...} name` belong to the tag, and without one to the name.
    type_ = field(node, "type")
    encloses = not (type_ and field(type_, "body") and field(type_, "name"))
    for name in node.children_by_field_name("declarator"):
        # The declarator nearest the name decides: `*f()` is a function and `(*f)()` a variable.
        kind = "variable"
        if (inner := field(name, "name")) and inner.type == "pointer_type_declarator":
            name = inner  # C++ reads `EXPORT Type *f()` as `Type::*f()`
        while name.type.endswith(("declarator", "ERROR")) and name.named_child_count:
            if name.type not in ("parenthesized_declarator", "attributed_declarator", "ERROR"):
                kind = "function" if name.type == "function_declarator" else "variable"
            name = field(name, "declarator") or name.named_children[0]
        if not name.type.endswith(("identifier", "_name", "operator_cast", "template_function", "_type")):
            continue  # an unknown macro has misled the parser
        if node.type == "type_definition":
            kind = "type"
        elif name.type == "operator_cast":
            kind = "function"
        elif node.type == "function_definition":
            # `class EXPORT Name {...}` parses as a function that has no parameter list.
            kind = "type" if kind == "variable" and type_ and type_.type in _TYPES.split() else "function"
        yield qualified(name, kind, encloses)


def _type(node: Node) -> Iterator[Name]:
    if (name := field(node, "name")) and field(node, "body"):
        yield qualified(name, "type")


def _constant(node: Node) -> Iterator[Name]:
    if (name := field(node, "name")) and field(node, "value"):  # an include guard has no value
        yield Name(name, "variable")


C_FAMILY = syntax(
    functions="preproc_function_def",
    types="alias_declaration concept_definition",
    variables="enumerator",
    readers={
        "function_definition declaration field_declaration type_definition": _declaration,
        _TYPES: _type,
        "preproc_def": _constant,
    },
    through=f"""{PREPROCESSOR} field_declaration_list enumerator_list declaration_list linkage_specification
        namespace_definition template_declaration friend_declaration compound_statement labeled_statement""",
)
