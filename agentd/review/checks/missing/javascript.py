"""Uses of a removed JavaScript or TypeScript name that are sure to fail."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from tree_sitter import Node

from agentd.codebase.index import words
from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing.code import Code, Mention
from agentd.review.checks.missing.project import Project, Removal, Unresolved
from agentd.review.checks.trees import ancestors

_ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".d.ts", ".json", ".vue", ".svelte", ".node")
_REQUIRE = re.compile(r"""(?:require|await import)\(\s*["']([^"']*)["']\s*\)""")
_RELATIVE_IMPORT = re.compile(
    r"""(?m)^(?:import\b[^'"\n]*|(?:export\b|\})[^'"\n]*\bfrom\s*|(?:const|let|var)\b[^'"\n]*=\s*require\()"""
    r"""["'](\.\.?/[\w./@-]+)["']"""
)
_MEMBER_CALL = re.compile(r"\b(\w+)\.(\w+)\(")
_LINE_CHARS = 1000
_IMPORT_CHARS = 10_000
_IS_MODULE = r"^\s*(?:import|export)\b|\brequire\(|\bexports\b"
_DYNAMIC_EXPORTS = (
    r"export\s*(?:type\s*)?\*\s*from|export\s*=|\bexports\s*(?:\[|,|\)|=\s*(?![\s{])|=\s*\{(?s:.*)(?:\.\.\.|\]\s*:))"
)


def broken_uses(removal: Removal, user: Code, project: Project) -> Iterator[int]:
    name = removal.name
    if not removal.definition.parent:
        for mention in user.mentions(name):
            module = _module_of(mention, user)
            if module and module.startswith(".") and _lacks(module, mention, removal, user, project):
                yield mention.line
    if user.path == removal.file.path and not removal.is_built_in and not removal.only_moved:
        calls = [mention.line for mention in user.mentions(name) if mention.role == "call" and not mention.qualifier]
        was_bound = calls and _may_bind(Code(removal.old), name)
        if was_bound and not _may_bind(user, name) and not _may_be_global(removal, user, project):
            yield from calls


def added_imports(user: Code, added: frozenset[int], project: Project) -> Iterator[Unresolved]:
    """Yield the modules and names that added lines take from the project, and that it lacks."""
    lines = user.source.lines
    for line in sorted(added):
        for module in _RELATIVE_IMPORT.findall(lines[line - 1][:_LINE_CHARS]):
            files = _files_of(module, user)
            is_inside = files[0] != "." and not files[0].startswith("..")
            if is_inside and not any(map(project.exists, files)):
                yield Unresolved(line, module, files)
    if not _RELATIVE_IMPORT.search(user.source.text):
        return
    statements = (text for text in map(text_of, user.root.children) if _RELATIVE_IMPORT.search(text[:_IMPORT_CHARS]))
    imported = {word for text in statements for word in words(text)}
    code = "\n".join(lines[line - 1][:_LINE_CHARS] for line in added)
    names = imported.intersection(words(code)) | {name for held, name in _MEMBER_CALL.findall(code) if held in imported}
    mentions = (mention for name in sorted(names) for mention in user.mentions(name) if mention.line in added)
    for mention in mentions:
        module, name = _module_of(mention, user) or "", text_of(mention.node)
        if module.startswith(".") and name != "default":
            is_code = any(map(project.code, filter(project.exists, _files_of(module, user))))
            if is_code and _fails(module, mention, user, project):
                yield Unresolved(mention.line, module, [], name=name)


def _may_bind(code: Code, name: str) -> bool:
    bare = (mention for mention in code.mentions(name) if mention.node.type != "property_identifier")
    return not all(mention.is_use or _is_export(mention) for mention in bare)


def _is_export(mention: Mention) -> bool:
    """Recognise `export { name }` and `module.exports = { name }`, which need a binding and make none."""
    parent = mention.node.parent
    if parent and parent.type == "export_specifier":
        return parent.named_child_count == 1 and _source_of(parent) is None
    return mention.node.type == "shorthand_property_identifier"


def _may_be_global(removal: Removal, user: Code, project: Project) -> bool:
    name = re.escape(removal.name)
    if user.has(rf"/\*\s*globals?\b[^*]*\b{name}\b|typeof {name}\b"):
        return True
    if not user.has(_IS_MODULE):  # Scripts share their top level, also with those that a page loads from elsewhere.
        return project.is_supplied(removal)
    others = filter(None, map(project.code, project.naming(removal)))
    declares = rf"\b(?:global|globalThis|window|self)\.{name}\s*=[^=]|declare (?:global|\w+ {name}\b)"
    return any(other.has(declares) for other in others)


def _module_of(mention: Mention, user: Code) -> str | None:
    """Return the module that this mention takes the name from."""
    node = mention.node
    if not (parent := node.parent) or any(ancestor.type == "try_statement" for ancestor in ancestors(node)):
        return None
    if parent.type in ("import_specifier", "export_specifier", "import_clause"):
        return _source_of(parent) if parent.type == "import_clause" or parent.named_children[0] == node else None
    pattern = parent.parent if parent.type == "pair_pattern" and parent.named_children[0] == node else parent
    if pattern and pattern.type == "object_pattern" and pattern.parent:
        required = _REQUIRE.fullmatch(text_of(pattern.parent.child_by_field_name("value")))
        return required[1] if required else None
    if required := _REQUIRE.fullmatch(mention.qualifier):
        return required[1] if mention.is_use else None
    if mention.role == "call" and mention.qualifier.isidentifier():
        bindings = [mention.node.parent for mention in user.mentions(mention.qualifier) if not mention.is_use]
        if len(bindings) == 1 and (binding := bindings[0]):
            required = _REQUIRE.fullmatch(text_of(binding.child_by_field_name("value")))
            return required[1] if required else _source_of(binding) if binding.type == "namespace_import" else None
    return None


def _source_of(node: Node) -> str | None:
    sources = (ancestor.child_by_field_name("source") for ancestor in islice(ancestors(node), 3))
    return next((text_of(source)[1:-1] for source in sources if source), None)


def _lacks(module: str, mention: Mention, removal: Removal, user: Code, project: Project) -> bool:
    """Return whether `module` is the one that had the name, and no longer offers it."""
    if set(_files_of(module, user)).isdisjoint(removal.paths):
        return False
    return not (removal.old.path.endswith(".d.ts") and not removal.file.new) and _fails(module, mention, user, project)


def _files_of(module: str, user: Code) -> list[str]:
    """Return the files that a relative import may mean. The first is its path as written."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(user.path), module))
    stem = re.sub(r"\.[cm]?jsx?$", "", target)  # TypeScript names a file by what it compiles to.
    return [target, *(posixpath.normpath(base + ending) for base in (stem, f"{target}/index") for ending in _ENDINGS)]


def _fails(module: str, mention: Mention, user: Code, project: Project) -> bool:
    """Return whether a mention takes its name from a module that is missing, or that does not offer it."""
    files, name = _files_of(module, user), text_of(mention.node)
    if project.exists(f"{files[0]}/package.json"):
        return False
    present = [path for path in dict.fromkeys(files) if project.exists(path)]
    present = [path for path in present if path != files[0] or project.codebase.source(path)]  # not a folder
    if present and mention.node.parent and mention.node.parent.type == "import_clause":
        return False  # A default import may have any name.
    if any(other.qualifier and not other.is_use for other in user.mentions(name)):
        return False
    return not any(_may_offer(project.code(path), name) for path in present)


def _may_offer(code: Code | None, name: str) -> bool:
    if code is None or code.has(_DYNAMIC_EXPORTS) or code.has(rf"""["']{re.escape(name)}["']\s*:"""):
        return True
    return not all(mention.is_use for mention in code.mentions(name))
