"""The functions, types and variables that a file defines.

The walk enters only the nodes that can hold a definition. A tree-sitter query visits every node, which
takes several times as long.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node, Tree


class Definition(NamedTuple):
    name: str
    kind: str  # "function", "type" or "variable"
    line: int  # of the name
    start: int  # start..end is inclusive, with decorators, attributes and `export`
    end: int
    parent: str  # "" at top level


class _Name(NamedTuple):
    node: Node
    kind: str
    owner: str | None = None  # a receiver or qualifier, which replaces the enclosing definition as parent
    encloses: bool = True  # whether it is the parent of the definitions inside its node
    extent: Node | None = None  # when it is only a part of the node that was read


_Reader = Callable[[Node], Iterable[_Name]]


class _Syntax(NamedTuple):
    readers: dict[str, _Reader]
    scopes: frozenset[str]  # nodes whose variables are locals
    entered: frozenset[str]


# Siblings that belong to the definition after them, and nodes that lend their first line to the one inside.
_PREFIXES = {"decorator", "attribute_item", "template_parameter_list", "requires_clause"}
_WRAPPERS = {"export_statement", "ambient_declaration", "lexical_declaration", "template_declaration"}
# Much of a file is these, and a look at their text is quicker than a walk through them.
_EXPRESSIONS = {"call_expression", "member_expression", "binary_expression", "array", "method_invocation"}


def outline(language: str, tree: Tree) -> tuple[Definition, ...]:
    """List the definitions in source order, outer before inner."""
    readers, scopes, entered = _SYNTAX[language]
    found = []
    stack = [(tree.root_node, "", False, 0)]
    while stack:
        node, parent, local, start = stack.pop()
        form = node.type
        if reader := readers.get(form):
            outer, is_local = parent, local
            for name, kind, owner, encloses, part in reader(node):
                text = _text(name).removeprefix(":")  # a Ruby symbol
                # Inside a C++ function, `Lock guard(mutex);` parses as a declaration of a function.
                if not text or (is_local and (kind == "variable" or form == "declaration")):
                    continue
                extent = start or _line(part or node), _last_line(part or node)
                found.append(Definition(text, kind, _line(name), *extent, outer if owner is None else owner))
                if encloses:
                    parent, local = text, kind == "function"
        local = local or form in scopes
        start = (start or _line(node)) if form in _WRAPPERS else 0
        children = []
        for child in node.named_children:
            form = child.type
            if form in _PREFIXES:
                start = start or _line(child)
            elif form in _EXPRESSIONS and not _has_body(child):
                continue
            elif form in entered or child.has_error:
                children.append((child, parent, local, start))
                start = 0
            elif start and not child.is_extra:
                start = 0
        stack += reversed(children)
    return tuple(found)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _has_body(node: Node) -> bool:
    text = node.text or b""
    return b"{" in text or b"=>" in text


def _line(node: Node) -> int:
    return node.start_point[0] + 1


def _last_line(node: Node) -> int:
    row, column = node.end_point
    return row + 1 if column else row  # a #define includes its newline


def _field(node: Node, *names: str) -> Node | None:
    """The first of these fields that the node has."""
    for name in names:
        if child := node.child_by_field_name(name):
            return child
    return None


def _base(node: Node) -> Node:
    """`T` of `*T`, `&mut T`, `T<X>` and `a::T`."""
    while inner := _field(node, "name", "type") or (node.type == "pointer_type" and node.named_children[-1]):
        node = inner
    return node


def _qualified(name: Node, kind: str, encloses: bool = True) -> _Name:
    """Split `a::B::c` into the name `c` and the owner `B`."""
    owner = None
    while name.type != "setter" and (inner := _field(name, "name")):
        if scope := _field(name, "scope"):
            owner = _text(_base(scope))
        name = inner
    if name.type == "string":
        name = next(iter(name.named_children), name)
    elif name.type == "operator_cast":
        name = name.children[0]
    return _Name(name, kind, owner, encloses)


def _named(kind: str) -> _Reader:
    return lambda node: [_qualified(name, kind) for name in node.children_by_field_name("name") if name.is_named]


def _variables(target: Node | None, forms: str = "identifier") -> Iterator[_Name]:
    """The names that an assignment's target binds, through any unpacking."""
    stack = [target] if target else []
    while stack:
        node = stack.pop()
        if node.type in forms.split():
            yield _Name(node, "variable", encloses=False)
        elif "pattern" in node.type or node.type == "left_assignment_list":
            bound = _field(node, "left", "value")
            stack += [bound] if bound else reversed(node.named_children)


def _python_alias(node: Node) -> Iterator[_Name]:
    while node.named_child_count:
        node = node.named_children[0]
    yield _Name(node, "type")


_JS_VALUES = {"class": "type"} | dict.fromkeys(
    ("arrow_function", "function_expression", "generator_function"), "function"
)
_JS_CASTS = {"parenthesized_expression", "as_expression", "satisfies_expression"}
_JS_BINDINGS = "variable_declarator assignment_expression pair field_definition public_field_definition"


def _js_binding(node: Node) -> Iterator[_Name]:
    """A declarator, assignment, object key or class field: its value decides what it defines."""
    target, value = _field(node, "name", "left", "key", "property"), _field(node, "value", "right")
    encloses = not value or value.type != "assignment_expression"
    while value and (value.type in _JS_CASTS or value.type == "assignment_expression"):
        value = _field(value, "right") or next(iter(value.named_children), None)
    kind = _JS_VALUES.get(value.type, "variable") if value else "variable"
    if not target or (kind == "variable" and value and _is_require(value)):
        return
    if target.type == "member_expression":
        yield from _js_member(target, kind, encloses)
    elif target.type.endswith("_pattern"):
        if node.type == "variable_declarator":
            yield from _variables(target, "identifier shorthand_property_identifier_pattern")
    elif kind == "variable" and node.type in ("pair", "assignment_expression"):
        return
    elif target.type != "subscript_expression":
        yield _qualified(target, kind, encloses)


def _is_require(value: Node) -> bool:
    """An import defines nothing, though `require` makes it look like a variable."""
    while inner := _field(value, "object", "function"):
        value = inner
    return value.type == "identifier" and value.text == b"require"


def _js_member(target: Node, kind: str, encloses: bool) -> Iterator[_Name]:
    holder, name = _field(target, "object"), _field(target, "property")
    if not holder or not name or target.text == b"module.exports":
        return
    path = _text(holder)
    owner = path.removesuffix(".prototype").rpartition(".")[2]
    if owner == "exports":
        yield _Name(name, kind, "", encloses)
    elif name.text == b"prototype":
        yield _Name(_field(holder, "property") or holder, "type")
    elif kind != "variable" or path.endswith(".prototype"):
        yield _Name(name, kind, owner if owner.isidentifier() and owner != "this" else None, encloses)


def _js_expression(node: Node) -> Iterator[_Name]:
    """A function or class expression goes by its own name unless it is bound to another."""
    if name := _field(node, "name"):
        holder = node.parent
        while holder and holder.type in _JS_CASTS:
            holder = holder.parent
        if not (holder and holder.type in _JS_BINDINGS.split() and any(_js_binding(holder))):
            yield _Name(name, _JS_VALUES[node.type])


def _js_enum(node: Node) -> Iterator[_Name]:
    for member in node.named_children:
        if not member.is_extra:
            yield _qualified(member, "variable", encloses=False)._replace(extent=member)


def _go_method(node: Node) -> Iterator[_Name]:
    name, receivers = _field(node, "name"), _field(node, "receiver")
    if name and receivers:
        types = (_field(receiver, "type") for receiver in receivers.named_children)
        yield _Name(name, "function", next((_text(_base(type_)) for type_ in types if type_), None))


def _go_closure(node: Node) -> Iterator[_Name]:
    if (names := _field(node, "left")) and (values := _field(node, "right")):
        for name, value in zip(names.named_children, values.named_children, strict=False):
            if value.type == "func_literal":
                yield _Name(name, "function")


def _rust_impl(node: Node) -> Iterator[_Name]:
    yield _Name(_base(node), "type")


def _fields(node: Node) -> Iterator[_Name]:
    """The several names of one declaration in Java, C# or PHP."""
    for child in node.named_children:
        if child.type == "variable_declaration":
            yield from _fields(child)
        elif child.type in ("variable_declarator", "property_element", "const_element"):
            name = child.named_children[0]
            yield _Name(name.named_children[0] if name.type == "variable_name" else name, "variable")


def _csharp_operator(node: Node) -> Iterator[_Name]:
    keywords = (child for child in node.children if child.type in ("operator", "this"))
    return (_Name(keyword, "function") for keyword in keywords)


def _c_declaration(node: Node) -> Iterator[_Name]:
    # The members of `typedef struct tag {...} name` belong to the tag, and without one to the name.
    type_ = _field(node, "type")
    encloses = not (type_ and _field(type_, "body") and _field(type_, "name"))
    for name in node.children_by_field_name("declarator"):
        # The declarator nearest the name decides: `*f()` is a function and `(*f)()` a variable.
        kind = "variable"
        if (inner := _field(name, "name")) and inner.type == "pointer_type_declarator":
            name = inner  # C++ reads `EXPORT Type *f()` as `Type::*f()`
        while name.type.endswith(("declarator", "ERROR")) and name.named_child_count:
            if name.type not in ("parenthesized_declarator", "attributed_declarator", "ERROR"):
                kind = "function" if name.type == "function_declarator" else "variable"
            name = _field(name, "declarator") or name.named_children[0]
        if not name.type.endswith(("identifier", "_name", "operator_cast", "template_function", "_type")):
            continue  # an unknown macro has misled the parser
        if node.type == "type_definition":
            kind = "type"
        elif name.type == "operator_cast":
            kind = "function"
        elif node.type == "function_definition":
            # `class EXPORT Name {...}` parses as a function that has no parameter list.
            kind = "type" if kind == "variable" and type_ and type_.type in _C_TYPES.split() else "function"
        yield _qualified(name, kind, encloses)


def _c_type(node: Node) -> Iterator[_Name]:
    if (name := _field(node, "name")) and _field(node, "body"):
        yield _qualified(name, "type")


def _c_constant(node: Node) -> Iterator[_Name]:
    if (name := _field(node, "name")) and _field(node, "value"):  # an include guard has no value
        yield _Name(name, "variable")


def _ruby_attributes(node: Node) -> Iterator[_Name]:
    method, arguments = _field(node, "method"), _field(node, "arguments")
    if method and arguments and method.text in (b"attr_reader", b"attr_writer", b"attr_accessor"):
        yield from (_Name(name, "variable") for name in arguments.named_children if name.type == "simple_symbol")


def _syntax(
    *, functions: str, types: str, variables: str = "", readers: dict[str, _Reader], through: str, scopes: str = ""
) -> _Syntax:
    """Each string lists node types. The first three have a `name` field; `through` only holds others."""
    readers = {functions: _named("function"), types: _named("type"), variables: _named("variable")} | readers
    by_form = {form: reader for forms, reader in readers.items() for form in forms.split()}
    local = frozenset(scopes.split())
    return _Syntax(by_form, local, local.union(by_form, through.split()))


_JS = _syntax(
    functions="""function_declaration generator_function_declaration method_definition function_signature
        method_signature abstract_method_signature""",
    types="""class_declaration abstract_class_declaration interface_declaration enum_declaration
        type_alias_declaration internal_module module""",
    variables="property_signature",
    readers={
        _JS_BINDINGS: _js_binding,
        "function_expression generator_function class": _js_expression,
        "enum_body": _js_enum,
    },
    through="""export_statement ambient_declaration lexical_declaration variable_declaration statement_block
        expression_statement return_statement class_body interface_body object_type object array arguments
        call_expression new_expression member_expression parenthesized_expression unary_expression
        binary_expression ternary_expression sequence_expression await_expression as_expression
        satisfies_expression else_clause catch_clause finally_clause switch_body switch_case switch_default""",
    scopes="""arrow_function function_expression generator_function class_static_block if_statement
        try_statement for_statement for_in_statement while_statement do_statement switch_statement""",
)
_PREPROCESSOR = "preproc_if preproc_ifdef preproc_else preproc_elif preproc_elifdef"
_C_TYPES = "struct_specifier union_specifier enum_specifier class_specifier"
_C = _syntax(
    functions="preproc_function_def",
    types="alias_declaration concept_definition",
    variables="enumerator",
    readers={
        "function_definition declaration field_declaration type_definition": _c_declaration,
        _C_TYPES: _c_type,
        "preproc_def": _c_constant,
    },
    through=f"""{_PREPROCESSOR} field_declaration_list enumerator_list declaration_list linkage_specification
        namespace_definition template_declaration friend_declaration compound_statement labeled_statement""",
)
_SYNTAX = {
    "python": _syntax(
        functions="function_definition",
        types="class_definition",
        readers={"assignment": lambda node: _variables(_field(node, "left")), "type_alias_statement": _python_alias},
        through="""block decorated_definition expression_statement if_statement elif_clause else_clause
            try_statement except_clause finally_clause with_statement match_statement case_clause""",
        scopes="for_statement while_statement",
    ),
    "javascript": _JS,
    "typescript": _JS,
    "tsx": _JS,
    "go": _syntax(
        functions="function_declaration method_elem",
        types="type_spec type_alias",
        variables="const_spec var_spec field_declaration",
        readers={"method_declaration": _go_method, "short_var_declaration": _go_closure},
        through="""type_declaration const_declaration var_declaration var_spec_list struct_type interface_type
            field_declaration_list block statement_list if_statement for_statement""",
    ),
    "rust": _syntax(
        functions="function_item function_signature_item macro_definition",
        types="struct_item enum_item union_item trait_item type_item associated_type mod_item",
        variables="const_item static_item field_declaration enum_variant",
        readers={"impl_item": _rust_impl},
        through="declaration_list field_declaration_list enum_variant_list foreign_mod_item block",
    ),
    "java": _syntax(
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
    "c": _C,
    "cpp": _C,
    "ruby": _syntax(
        functions="method singleton_method alias",
        types="class module",
        readers={
            "assignment": lambda node: _variables(_field(node, "left"), "constant class_variable global_variable"),
            "call": _ruby_attributes,
        },
        through="""body_statement singleton_class argument_list do_block block block_body begin rescue if unless
            elsif else then if_modifier unless_modifier case when""",
    ),
    "php": _syntax(
        functions="function_definition method_declaration",
        types="class_declaration interface_declaration trait_declaration enum_declaration",
        variables="enum_case",
        readers={"property_declaration const_declaration": _fields},
        through="""namespace_definition compound_statement declaration_list enum_declaration_list if_statement
            else_clause else_if_clause colon_block return_statement object_creation_expression anonymous_class""",
    ),
    "csharp": _syntax(
        functions="method_declaration constructor_declaration destructor_declaration local_function_statement",
        types="""class_declaration struct_declaration interface_declaration enum_declaration record_declaration
            delegate_declaration""",
        variables="property_declaration event_declaration enum_member_declaration",
        readers={
            "field_declaration event_field_declaration": _fields,
            "operator_declaration conversion_operator_declaration indexer_declaration": _csharp_operator,
        },
        through=f"""{_PREPROCESSOR} namespace_declaration declaration_list enum_member_declaration_list
            global_statement block""",
    ),
}
