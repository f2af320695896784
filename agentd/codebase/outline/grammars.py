"""The syntax of each language. Those that need little code are written out here."""

from collections.abc import Iterator

from tree_sitter import Node

from agentd.codebase.outline.c_family import C_FAMILY, PREPROCESSOR
from agentd.codebase.outline.javascript import JAVASCRIPT
from agentd.codebase.outline.nodes import Name, base, field, text_of, variables
from agentd.codebase.outline.syntax import syntax


def _python_alias(node: Node) -> Iterator[Name]:
    while node.named_child_count:
        node = node.named_children[0]
    yield Name(node, "type")


def _go_method(node: Node) -> Iterator[Name]:
    name, receivers = field(node, "name"), field(node, "receiver")
    if name and receivers:
        types = (field(receiver, "type") for receiver in receivers.named_children)
        yield Name(name, "function", next((text_of(base(type_)) for type_ in types if type_), None))


def _go_closure(node: Node) -> Iterator[Name]:
    if (names := field(node, "left")) and (values := field(node, "right")):
        for name, value in zip(names.named_children, values.named_children, strict=False):
            if value.type == "func_literal":
                yield Name(name, "function")


def _rust_impl(node: Node) -> Iterator[Name]:
    yield Name(base(node), "type")


def _fields(node: Node) -> Iterator[Name]:
    """Yield the several names of one declaration in Java, C# or PHP."""
    for child in node.named_children:
        if child.type == "variable_declaration":
            yield from _fields(child)
        elif child.type in ("variable_declarator", "property_element", "const_element"):
            name = child.named_children[0]
            yield Name(name.named_children[0] if name.type == "variable_name" else name, "variable")


def _csharp_operator(node: Node) -> Iterator[Name]:
    keywords = (child for child in node.children if child.type in ("operator", "this"))
    return (Name(keyword, "function") for keyword in keywords)


def _ruby_attributes(node: Node) -> Iterator[Name]:
    method, arguments = field(node, "method"), field(node, "arguments")
    if method and arguments and method.text in (b"attr_reader", b"attr_writer", b"attr_accessor"):
        yield from (Name(name, "variable") for name in arguments.named_children if name.type == "simple_symbol")


SYNTAX = {
    "python": syntax(
        functions="function_definition",
        types="class_definition",
        readers={"assignment": lambda node: variables(field(node, "left")), "type_alias_statement": _python_alias},
        through="""block decorated_definition expression_statement if_statement elif_clause else_clause
            try_statement except_clause finally_clause with_statement match_statement case_clause""",
        scopes="for_statement while_statement",
    ),
    "javascript": JAVASCRIPT,
    "typescript": JAVASCRIPT,
    "tsx": JAVASCRIPT,
    "go": syntax(
        functions="function_declaration method_elem",
        types="type_spec type_alias",
        variables="const_spec var_spec field_declaration",
        readers={"method_declaration": _go_method, "short_var_declaration": _go_closure},
        through="""type_declaration const_declaration var_declaration var_spec_list struct_type interface_type
            field_declaration_list block statement_list if_statement for_statement""",
    ),
    "rust": syntax(
        functions="function_item function_signature_item macro_definition",
        types="struct_item enum_item union_item trait_item type_item associated_type mod_item",
        variables="const_item static_item field_declaration enum_variant",
        readers={"impl_item": _rust_impl},
        through="declaration_list field_declaration_list enum_variant_list foreign_mod_item block",
    ),
    "java": syntax(
        functions="""method_declaration constructor_declaration compact_constructor_declaration
            annotation_type_element_declaration""",
        types="""class_declaration interface_declaration enum_declaration record_declaration
            annotation_type_declaration""",
        variables="enum_constant",
        readers={"field_declaration constant_declaration": _fields},
        through="""class_body interface_body enum_body enum_body_declarations annotation_type_body
            constructor_body local_variable_declaration variable_declarator expression_statement
            return_statement if_statement try_statement assignment_expression method_invocation argument_list
            object_creation_expression cast_expression lambda_expression static_initializer""",
        scopes="block",
    ),
    "c": C_FAMILY,
    "cpp": C_FAMILY,
    "ruby": syntax(
        functions="method singleton_method alias",
        types="class module",
        readers={
            "assignment": lambda node: variables(field(node, "left"), "constant class_variable global_variable"),
            "call": _ruby_attributes,
        },
        through="""body_statement singleton_class argument_list do_block block block_body begin rescue if unless
            elsif else then if_modifier unless_modifier case when""",
    ),
    "php": syntax(
        functions="function_definition method_declaration",
        types="class_declaration interface_declaration trait_declaration enum_declaration",
        variables="enum_case",
        readers={"property_declaration const_declaration": _fields},
        through="""namespace_definition compound_statement declaration_list enum_declaration_list if_statement
            else_clause else_if_clause colon_block return_statement object_creation_expression anonymous_class""",
    ),
    "csharp": syntax(
        functions="method_declaration constructor_declaration destructor_declaration local_function_statement",
        types="""class_declaration struct_declaration interface_declaration enum_declaration record_declaration
            delegate_declaration""",
        variables="property_declaration event_declaration enum_member_declaration",
        readers={
            "field_declaration event_field_declaration": _fields,
            "operator_declaration conversion_operator_declaration indexer_declaration": _csharp_operator,
        },
        through=f"""{PREPROCESSOR} namespace_declaration declaration_list enum_member_declaration_list
            global_statement block""",
    ),
}
