"""Uses of a removed Python name that are sure to fail."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Iterator
from itertools import pairwise

from agentd.review.checks.missing.code import Code
from agentd.review.checks.missing.modules import imports_file, module_name
from agentd.review.checks.missing.project import Project, Removal

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)
_DYNAMIC_MODULE = (
    r"\bglobals\(\)|\b(?:vars|locals)\(\)(?:\[|\.update)|^ {0,4}exec\(|sys\.modules\[__name__|\bglobal_enum\b"
)
_DYNAMIC_CLASS = r"__getattr|\bsetattr\(|__dict__|NotImplemented"
_EXPECTS_FAILURE = re.compile(r"(?:Import|Attribute|Name|ModuleNotFound)Error|hasattr|version_info|PY[23]")


def broken_uses(removal: Removal, user: Code, project: Project) -> Iterator[int]:
    name = removal.name
    if name.startswith("__") and name.endswith("__") and name != "__version__":
        return
    for node in user.python_naming(name):
        match node:
            case ast.alias(name=found) if found == name:
                is_broken = _import_fails(node, removal, user, project)
            case ast.Attribute(ctx=ast.Load()):
                is_broken = _attribute_fails(node, removal, user, project)
            case ast.Name(ctx=ast.Load()):
                is_broken = _is_unbound(node, removal, user)
            case _:
                continue
        if is_broken and not _is_guarded(node, user):
            yield node.lineno


def _import_fails(alias: ast.alias, removal: Removal, user: Code, project: Project) -> bool:
    statement = user.python[alias]
    return isinstance(statement, ast.ImportFrom) and _lacks(_source_of(statement), removal, user, project)


def _attribute_fails(node: ast.Attribute, removal: Removal, user: Code, project: Project) -> bool:
    head: ast.expr = node.value
    holder = ""
    while isinstance(head, ast.Attribute):
        holder, head = f".{head.attr}{holder}", head.value
    if not isinstance(head, ast.Name):
        return False
    if head.id in ("self", "cls") and not holder:
        return user.path == removal.file.path and _method_is_gone(node, removal, user, project)
    # Every binding of the head must be an import of the same thing.
    meanings = {_imported(binding, user) for binding in _bindings(head.id, user)}
    module = meanings.pop() if len(meanings) == 1 else None
    if not module or not _lacks(module + holder, removal, user, project):
        return False
    # In `from package import app`, the name may be an object that hides the module app.py.
    stem = module_name(removal.old.path)
    package = project.code(f"{posixpath.dirname(stem) or '.'}/__init__.py".removeprefix("./"))
    last = posixpath.basename(stem)
    if package and any(_imported(binding, package) != f".{last}" for binding in _bindings(last, package)):
        return False
    return not user.has(rf"""\.{removal.name}\s*=[^=]|(?:setattr|object)\(.*["']{removal.name}["']""")


def _method_is_gone(node: ast.Attribute, removal: Removal, user: Code, project: Project) -> bool:
    owner = next((ancestor for ancestor in _around(node, user) if isinstance(ancestor, ast.ClassDef)), None)
    if not owner or owner.name != removal.definition.parent or owner.name.endswith("Mixin"):
        return False
    lineage = [owner]
    for base_class in lineage:
        marks = [ast.unparse(mark) for mark in (*base_class.bases, *base_class.keywords, *base_class.decorator_list)]
        for mark in marks:
            bases = _bindings(mark, user)
            if len(bases) == 1 and isinstance(bases[0], ast.ClassDef) and bases[0] not in lineage:
                lineage.append(bases[0])
            elif not re.match(r"(?:object|(?:abc\.)?ABC)$|(?:dataclasses\.)?dataclass\b", mark):
                return False
    return not (_bindings(removal.name, user) or user.has(_DYNAMIC_CLASS) or project.is_supplied(removal))


def _lacks(module: str, removal: Removal, user: Code, project: Project) -> bool:
    """Return whether `module`, as the user writes it, is the one that had the name, and no longer offers it."""
    if removal.definition.parent or module.partition(".")[0] in sys.stdlib_module_names:
        return False
    for path in removal.paths:
        if path.endswith(".py") and imports_file(user.path, module, path, project):
            stem = module_name(path)
            if any(map(project.exists, (f"{stem}/{removal.name}.py", f"{stem}/{removal.name}"))):
                return False
            now = next(filter(project.exists, (f"{stem}/__init__.py", f"{stem}.py")), None)
            code = project.code(now) if now else None
            return not now or bool(code and code.python and not _may_offer(code, removal.name, "__getattr__"))
    return False


def _may_offer(code: Code, *names: str) -> bool:
    """Return whether the module may bind one of the names."""
    bindings = (node for name in (*names, "*") for node in _bindings(name, code))
    return code.has(_DYNAMIC_MODULE) or any(
        isinstance(node, ast.Global) or not any(isinstance(ancestor, _SCOPES) for ancestor in _around(node, code))
        for node in bindings
    )


def _is_unbound(node: ast.Name, removal: Removal, code: Code) -> bool:
    if code.path != removal.file.path or removal.is_member or removal.is_built_in or _may_offer(code, node.id):
        return False
    around = [node, *_around(node, code)]
    in_body = False  # The body of a method does not see the names of its class.
    for inner, scope in pairwise(around):
        is_visible = isinstance(scope, _FUNCTIONS) or (isinstance(scope, ast.ClassDef) and not in_body)
        if is_visible and any(scope in _around(binding, code) for binding in _bindings(node.id, code)):
            return False
        in_body = in_body or (isinstance(scope, _FUNCTIONS) and isinstance(inner, ast.stmt))
    return True


def _is_guarded(node: ast.AST, code: Code) -> bool:
    """Return whether the code is ready for the name to be absent."""
    for ancestor in _around(node, code):
        match ancestor:
            case ast.Try() if ancestor.handlers and isinstance(node, ast.alias):
                return True
            case ast.Try():
                tests = [handler.type for handler in ancestor.handlers if handler.type]
            case ast.With():
                tests = [item.context_expr for item in ancestor.items]
            case ast.If() | ast.IfExp() | ast.BoolOp():
                tests = ancestor.values if isinstance(ancestor, ast.BoolOp) else [ancestor.test]
            case _:
                continue
        lines = (line for test in tests for line in code.source.lines[test.lineno - 1 : test.end_lineno])
        if any(map(_EXPECTS_FAILURE.search, lines)):
            return True
    return False


def _bindings(name: str, code: Code) -> list[ast.AST]:
    return [node for node in code.python_naming(name) if isinstance(node, ast.Global) or _binds(node) == name]


def _binds(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.MatchMapping():
            return node.rest
    return getattr(node, "name", None)  # def, class, `except ... as` and a capture in `match`


def _imported(node: ast.AST, code: Code) -> str | None:
    """Return the dotted name that an import binds."""
    if not isinstance(node, ast.alias):
        return None
    if isinstance(statement := code.python[node], ast.ImportFrom):
        return _source_of(statement) + ("." if statement.module else "") + node.name
    return node.name if node.asname else _binds(node)


def _source_of(statement: ast.ImportFrom) -> str:
    return "." * statement.level + (statement.module or "")


def _around(node: ast.AST, code: Code) -> Iterator[ast.AST]:
    while parent := code.python[node]:
        yield (node := parent)
