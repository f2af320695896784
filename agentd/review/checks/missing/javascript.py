"""What a JavaScript or TypeScript file imports by a relative path, and whether that module has it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from tree_sitter import Node

from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing.code import Code, Import, place_of
from agentd.review.checks.missing.project import Project
from agentd.review.checks.trees import ancestors, descendants

_ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts", ".json", ".vue", ".svelte", ".node")
_RELATIVE = r"""["']\.\.?(?:/[\w./@-]*)?["']"""
_DYNAMIC_EXPORTS = (
    r"export\s*(?:type\s*)?\*\s*from|export\s*=|\bexports\s*(?:\[|,|\)|=\s*(?![\s{])|=\s*\{(?s:.*)(?:\.\.\.|\]\s*:))"
)


def imports(user: Code) -> Iterator[Import]:
    """Yield what `import`, `export ... from` and `require` take, and the `b` of each `a.b()` whose `a` is a module."""
    modules = {}
    for node in user.nodes(rf"(?:require|await import)\({_RELATIVE}\)|{_RELATIVE}"):
        is_loaded = node.type != "string" or place_of(node).endswith("_statement.source")
        if not (is_loaded and node.parent) or any(outer.type == "try_statement" for outer in ancestors(node)):
            continue
        module = re.split("[\"']", text_of(node))[1]
        if node.type == "string" or place_of(node) == "variable_declarator.value":
            yield Import(node, module)
        names, whole = _taken_by(node.parent)
        yield from (Import(name, module, text_of(name)) for name in names)
        if whole and sum(not mention.is_use for mention in user.mentions(whole)) == 1:
            modules[whole] = module
    for member in user.members(modules):
        if member.role == "call" and member.qualifier in modules:
            yield Import(member.node, modules[member.qualifier], text_of(member.node))


def _taken_by(holder: Node) -> tuple[list[Node], str]:
    """Return the names that a statement or an expression takes from a module, and its name for the whole module."""
    target = holder.child_by_field_name("name") if holder.type == "variable_declarator" else None
    if holder.type == "member_expression":
        return holder.named_children[-1:], ""
    if target and target.type == "object_pattern":
        keys = (part.child_by_field_name("key") or part for part in target.named_children)
        return [key for key in keys if "property_identifier" in key.type], ""
    parts = list(descendants(holder)) if holder.type in ("import_statement", "export_statement") else []
    names = [part.named_children[0] for part in parts if part.type in ("import_specifier", "export_specifier")]
    names += (part for part in parts if part.type == "identifier" and place_of(part) == "import_clause.")
    whole = next((part.named_children[0] for part in parts if part.type == "namespace_import"), target)
    return [name for name in names if name.type == "identifier"], text_of(whole)


def missing_from(taken: Import, user: Code, project: Project) -> list[str]:
    """Return the files that could satisfy an import if none of them does, and otherwise nothing."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(user.path), taken.module))
    if target.partition("/")[0] == ".." or project.exists(posixpath.normpath(f"{target}/package.json")):
        return []
    stem = re.sub(r"\.[cm]?jsx?$", "", target)  # TypeScript names a file by what it compiles to.
    files = [posixpath.normpath(base + ending) for base in (stem, f"{target}/index") for ending in _ENDINGS]
    if target != "." and (not project.exists(target) or not taken.name or project.codebase.source(target)):
        files.insert(0, target)  # A folder offers no names by itself.
    present = list(filter(project.exists, files))
    if not present:  # A deleted .d.ts file may have described a file that the build makes.
        return [] if f"{stem}.d.ts" in project.left else files
    is_default = taken.name == "default" or place_of(taken.node) == "import_clause."
    is_offered = not taken.name or is_default or any(_may_offer(project.code(path), taken.name) for path in present)
    return [] if is_offered else files


def _may_offer(code: Code | None, name: str) -> bool:
    if code is None or code.source.named(name) or code.has(_DYNAMIC_EXPORTS):
        return True
    return code.may_bind(name) or code.has(rf"""["']{re.escape(name)}["']\s*:""")
