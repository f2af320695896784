"""Uses of a removed Python name that are sure to fail."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Iterator
from itertools import pairwise

from agentd.review.checks.missing.code import Code
from agentd.review.checks.missing.modules import imports_file, is_replaced, module_file, module_name, module_stems
from agentd.review.checks.missing.project import Project, Removal, Unresolved

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)
_DYNAMIC_MODULE = (
    r"\bglobals\(\)|\b(?:vars|locals)\(\)(?:\[|\.update)|^ {0,4}exec\(|sys\.modules\[__name__|\bglobal_enum\b"
)
_DYNAMIC_CLASS = r"__getattr|\bsetattr\(|__dict__|NotImplemented"
_BUILT_MODULE = re.compile(r"(?:^|\.)_|_pb2|version")
"""The usual names of extension modules, and of those that a build writes."""
_EXPECTS_FAILURE = re.compile(r"(?:Import|Attribute|Name|ModuleNotFound)Error|hasattr|version_info|PY[23]")


def broken_uses(removal: Removal, user: Code, project: Project) -> Iterator[int]:
    name = removal.name
    if _is_special(name):
        return
    for node in user.python_naming(name):
        match node:
            case ast.Attribute(ctx=ast.Load(), value=ast.Name(id="self" | "cls")):
                is_broken = user.path == removal.file.path and _method_is_gone(node, removal, user, project)
            case ast.Name(ctx=ast.Load()):
                is_broken = _is_unbound(node, removal, user)
            case ast.Attribute(attr=found) | ast.alias(name=found) if found == name:
                is_broken = not removal.definition.parent and _fails(node, removal.paths, user, project)
            case _:
                continue
        if is_broken and not _is_guarded(node, user):
            yield node.lineno


def added_imports(user: Code, added: frozenset[int], project: Project) -> Iterator[Unresolved]:
    """Yield the modules and names that added lines take from the project, and that it lacks."""
    for node in user.python:
        if not isinstance(node, (ast.alias, ast.Attribute)) or node.lineno not in added:
            continue
        module, name = _taken_from_module(node, user) or ("", "")
        if isinstance(node, ast.alias) and not module:
            module = node.name
        stems = module_stems(user.path, module, project) if module else []
        if not stems or _is_guarded(node, user):
            continue
        paths = [path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py")]
        if not any(map(project.exists, (*paths, *stems))):
            if isinstance(node, ast.alias) and not any(is_replaced(stem, project) for stem in stems):
                packages = (posixpath.join(posixpath.dirname(stem), "__init__.py") for stem in stems)
                is_own = module.startswith(".") or any(map(project.exists, packages))
                yield Unresolved(node.lineno, module, paths, is_own=is_own and not _BUILT_MODULE.search(module))
        elif name and not _is_special(name) and _fails(node, list(filter(project.exists, paths)), user, project):
            submodules = [f"{stem}/{name}.py" for stem in stems if project.exists(stem)]
            is_built = submodules and (_BUILT_MODULE.search(name) or any(map(project.is_git_ignored, submodules)))
            if not (is_built or any(is_replaced(f"{stem}/{name}", project) for stem in stems)):
                yield Unresolved(node.lineno, module, submodules, name=name)


def _is_special(name: str) -> bool:
    return name == "*" or (name.startswith("__") and name.endswith("__") and name != "__version__")


def _taken_from_module(node: ast.AST, user: Code) -> tuple[str, str] | None:
    """Return the module and the name, for the `b` of `from a import b`, or for an `a.b` whose `a` is imported."""
    if isinstance(node, ast.alias) and isinstance(statement := user.python[node], ast.ImportFrom):
        return _source_of(statement), node.name
    if not (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)):
        return None
    head: ast.expr = node.value
    holder = ""
    while isinstance(head, ast.Attribute):
        holder, head = f".{head.attr}{holder}", head.value
    # Every binding of the head must be an import of the same thing.
    meanings = {_imported(binding, user) for binding in _bindings(head.id, user)} if isinstance(head, ast.Name) else ()
    module = next(iter(meanings)) if len(meanings) == 1 else None
    if not module or user.has(rf"""\.{node.attr}\s*=[^=]|(?:setattr|object)\(.*["']{node.attr}["']"""):
        return None
    return module + holder, node.attr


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


def _lacks(module: str, name: str, paths: list[str], user: Code, project: Project) -> bool:
    """Return whether `module`, as the user writes it, is one of these files, and does not offer the name."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return False
    for path in paths:
        if path.endswith(".py") and imports_file(user.path, module, path, project):
            stem = module_name(path)
            if any(map(project.exists, (f"{stem}/{name}.py", f"{stem}/{name}"))):
                return False
            now = module_file(stem, project)
            code = project.code(now) if now else None
            return not now or bool(code and code.python and not _may_offer(code, name, "__getattr__"))
    return False


def _may_be_an_object(paths: list[str], project: Project) -> bool:
    """In `from package import app`, the name may be an object that hides the module app.py."""
    for folder, last in (posixpath.split(module_name(path)) for path in paths):
        package = project.code(posixpath.join(folder, "__init__.py"))
        if package and any(_imported(binding, package) != f".{last}" for binding in _bindings(last, package)):
            return True
        if package and _bindings("*", package):
            return True
    return False


def _fails(node: ast.AST, paths: list[str], user: Code, project: Project) -> bool:
    """Return whether an import or an attribute takes a name from one of these files, which does not offer it."""
    taken = _taken_from_module(node, user)
    if not (taken and _lacks(*taken, paths, user, project)):
        return False
    return isinstance(node, ast.alias) or not _may_be_an_object(paths, project)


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
