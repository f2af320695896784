"""What a Python file imports, which file an import means without knowing `sys.path`, and which names are bound."""

from __future__ import annotations

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing.code import Code, Import, Mention, place_of
from agentd.review.checks.missing.project import Project, folders_above
from agentd.review.checks.trees import ancestors

_BUILT_ENDINGS = (".pyx", ".pyi", ".c", ".so", ".py.in")
_SOURCE_ROOTS = ("", "src", "lib", "python")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")
_DYNAMIC = (
    r"import \*|\bglobals\(\)|\b(?:vars|locals)\(\)(?:\[|\.update)|^ {0,4}exec\(|sys\.modules\[__name__"
    r"|\bglobal_enum\b|^__path__"
)
"""Ways in which a module gets names that its text does not list."""
_SCOPES = ("module", "class_definition", "function_definition", "lambda")
_GUARDS = ("try_statement", "with_statement", "if_statement", "conditional_expression", "boolean_operator")
_EXPECTS_FAILURE = re.compile(r"(?:Import|Attribute|Name|ModuleNotFound)Error|hasattr|version_info|PY[23]")
_LABELS = {"keyword_argument.name", "import_from_statement.module_name", "relative_import.", "aliased_import.name"}
"""Places where a name is neither read nor bound."""


def imports(user: Code) -> Iterator[Import]:
    """Yield what the import statements take, and the `b` of each `a.b` whose `a` can only be an imported name."""
    meanings = defaultdict(set)
    for statement in (keyword.parent for keyword in user.nodes("import")):
        if statement and statement.type in ("import_statement", "import_from_statement"):
            is_optional = any(outer.type == "try_statement" for outer in ancestors(statement))
            if (source := text_of(statement.child_by_field_name("module_name"))) and not is_optional:
                yield Import(statement, source)
            for item in statement.children_by_field_name("name"):
                name = text_of(item.child_by_field_name("name") or item)
                if not is_optional:
                    yield Import(item, source, name) if source else Import(item, name)
                alias = text_of(item.child_by_field_name("alias"))
                bound = name if alias else name.partition(".")[0]
                meanings[alias or bound].add(f"{source}.{bound}" if source.strip(".") else source + bound)
    for member in user.members(name for name in meanings if len(meanings[name]) == 1):
        head, dot, rest = member.qualifier.partition(".")
        yield Import(member.node, min(meanings[head]) + dot + rest, text_of(member.node))


def missing_from(taken: Import, user: Code, project: Project) -> list[str]:
    """Return the files that could satisfy an import if none of them does, and otherwise nothing."""
    name, stems = taken.name, _stems(taken.module, user.path, project)
    files = [path for stem in stems for path in (f"{stem}/__init__.py", f"{stem}.py")]
    present = list(filter(project.exists, files))
    # What is imported may be a module: a file, a folder, or something that the build makes.
    modules = [f"{stem}/{name}" for stem in stems if project.exists(stem)] if name else stems
    if any(project.exists(module + ending) for module in modules for ending in ("", ".py", *_BUILT_ENDINGS)):
        return []
    if any(_may_offer(project.code(path), name) for path in present) or is_guarded(taken.node):
        return []
    if place_of(taken.node) == "attribute.attribute" and _may_be_an_object(taken.node, stems, user, project):
        return []
    if (present or project.left.intersection(files)) and _may_be_elsewhere(taken.module, stems, user, project):
        return []
    return files + [f"{module}.py" for module in modules if name]


def _stems(module: str, importer: str, project: Project) -> list[str]:
    """Return the paths, without an ending, at which the project could have a module."""
    folders, tail, top = folders_above(importer), module.lstrip(".").replace(".", "/"), module.partition(".")[0]
    if level := len(module) - len(module.lstrip(".")):
        return [stem for folder in folders[level - 1 : level] if (stem := posixpath.join(folder, tail).rstrip("/"))]
    if top in sys.stdlib_module_names:
        return []
    roots = [posixpath.join(folder, inner).rstrip("/") for folder in folders for inner in _SOURCE_ROOTS]
    roots += sorted(project.package_roots.get(top, set()).difference(roots))
    return [posixpath.join(root, tail) for root in roots if not (root and project.exists(f"{root}/__init__.py"))]


def _may_offer(code: Code | None, name: str) -> bool:
    if not code or re.fullmatch(r"__(?!version)\w+__", name) or code.has(_DYNAMIC) or code.root.has_error:
        return True
    return any(_bindings(name, code.root, code)) or any(_bindings("__getattr__", code.root, code))


def _may_be_an_object(attribute: Node, stems: list[str], user: Code, project: Project) -> bool:
    """Return whether the `a` of `a.b` may not be the module: the file or the module's package binds it otherwise."""
    bindings = _bindings(text_of(attribute.parent).partition(".")[0], attribute, user)
    if any(place_of(node) not in ("dotted_name.", "aliased_import.alias") for node in bindings):
        return True
    for folder, last in map(posixpath.split, stems):
        if (package := project.code(posixpath.join(folder, "__init__.py"))) and _may_offer(package, last):
            return True
    return False


def _may_be_elsewhere(module: str, stems: list[str], user: Code, project: Project) -> bool:
    """Return whether a module may be built, have moved under an unknown root, or be a library of the same name."""
    tail, top = module.replace(".", "/"), module.partition(".")[0]
    if not any(project.exists(stem + ending) for stem in stems for ending in (".py", "/__init__.py")):
        has_moved = any(file.new and f"/{path}".endswith(f"/{tail}.py") for path, file in project.changed.items())
        if has_moved or any(project.exists(stem + ending) for stem in stems for ending in _BUILT_ENDINGS):
            return True
    # The project's package shadows a library of the same name. A single file is sure to only in the root or in src/.
    tops = [*(stem.removesuffix(tail) + top for stem in stems), *(f"{root}{top}.py" for root in ("", "src/"))]
    if not top or any(map(project.exists, tops)):
        return False
    manifests = [posixpath.join(folder, name) for folder in folders_above(user.path) for name in _MANIFESTS]
    manifests += (path for path in project.changed if "requirements" in path or path.endswith(".lock"))
    listed = re.compile(rf"""(?:^|["'\s])(?:py|python-)?{top.replace("_", "[-_]")}(?:\s*[=<>~\[@"']|$)""", re.I | re.M)
    return user.path.removesuffix(".py") in stems or any(listed.search(project.text(path)) for path in manifests)


def is_guarded(node: Node) -> bool:
    """Return whether the code around a name is ready for it to be absent."""
    return any(outer.type in _GUARDS and _EXPECTS_FAILURE.search(text_of(outer)) for outer in ancestors(node))


def unbound_reads(name: str, code: Code) -> list[Mention]:
    reads = [mention for mention in code.mentions(name) if mention.is_use and not mention.qualifier]
    return [] if code.has(_DYNAMIC) else [read for read in reads if not any(_bindings(name, read.node, code))]


def _bindings(name: str, place: Node, code: Code) -> Iterator[Node]:
    """Yield the mentions that may give a name the value that it has at a place."""
    visible, in_function = [code.root], False
    for outer in ancestors(place):
        if not (in_function and outer.type == "class_definition"):  # A method does not see the names of its class.
            visible.append(outer)
        in_function = in_function or (outer.type == "block" and place_of(outer) == "function_definition.body")
    for mention in code.mentions(name):
        node, parent = mention.node, mention.node.parent
        if mention.is_use or mention.qualifier or not parent or {place_of(node), place_of(parent)} & _LABELS:
            continue
        # The search starts above the parent, as the name of a function or a class belongs to the scope around it.
        scope = next((outer for outer in ancestors(parent) if outer.type in _SCOPES), code.root)
        if scope in visible or parent.type == "global_statement":
            yield node
