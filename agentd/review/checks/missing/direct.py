"""Uses that can only mean a removed definition: in its own file, or through its Go package, Rust path or Java class."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing import python
from agentd.review.checks.missing.code import Code, Mention, place_of
from agentd.review.checks.missing.project import Project, Removal, folders_above
from agentd.review.checks.trees import ancestors


class _Rules(NamedTuple):
    """A language's rules for when a call, in the file that lost a function, can only have meant that function."""

    receivers: tuple[str, ...]
    """How a call on the class itself is written; the empty string is a bare call."""
    opened_by: str
    """A pattern for code that brings names into the file without listing them. NAME stands for the function's name."""
    inherits: str = ""
    """A pattern for whatever, in the head of a class around the call, may give that class more members."""


# Globs, except for those of an enum's variants and an inner module's of its own file.
_RUST_GLOB = r"^(?!\s+use super::\*)\s*(?:pub\S* )?use [^;]*\b[a-z_]\w*::(?:\{[^;]*)?\*|include!"
_JS_BINDING = r"\b(?:function|class|const|let|var)\W+NAME\b"
_RULES = {
    "python": _Rules(
        ("self", "cls"),
        r"__getattr|\bsetattr\(|__dict__|NotImplemented|^@(?!.*dataclass).*\s+class ",
        r"Mixin|\((?!(?:object|ABC)?\))",
    ),
    "javascript": _Rules(("",), rf"/\*\s*globals?\b[^*]*\bNAME\b|typeof NAME\b|{_JS_BINDING}"),
    "rust": _Rules(("",), rf"{_RUST_GLOB}|(?:fn|let|mut|^(?:pub\S* )?use [^;]*|^\w+!.*)\s*\bNAME\b"),
    "java": _Rules(("", "this"), r"import static .*\*|lombok", r"\b(?:extends|implements|enum|record|new)\b"),
    "csharp": _Rules(("", "this"), r"using static|\bpartial ", r":|\brecord\b"),
    "php": _Rules(
        ("$this", "self", "static"), r"__call|^[ \t]+use [\w\\]+\s*[;,{]", r"\b(?:extends|trait|enum|abstract)\b"
    ),
    "ruby": _Rules(
        ("", "self"),
        r"method_missing|define_(?:singleton_)?method|_eval\b|_exec\b|^\s*(?:include|extend|prepend|using)\b|delegat",
        r"<|^module\b",
    ),
    "c": _Rules(("",), r"##|using namespace", r":"),
}
_TYPE = re.compile(r"(?:class|struct|enum|record|interface|trait)_\w+|class|module|anonymous_class|object_creation\w+")
_BRINGS_NAMES = re.compile(r"#\s*(?:include|if)|\b(?:extends|implements)\b|\bclass \w+ *:")
_JS_MODULE = r"^\s*(?:import|export)\b|\brequire\(|\bexports\b"
_JS_GLOBAL = r"\b(?:global|globalThis|window|self)\.NAME\s*=[^=]|declare (?:global|\w+ NAME\b)"
# Places that bind nothing: a property, `export { name }` and `module.exports = { name }`.
_JS_UNBOUND = re.compile(r"pair\.key|method_definition\.name|object\.|export_specifier\.name")


def direct_uses(removal: Removal, user: Code, project: Project) -> list[int]:
    if user.family != removal.family or removal.is_built_in:
        return []
    mentions = []
    if user.path == removal.file.path and not removal.only_moved and user.family in _RULES:
        is_variable = user.family == "python" and not removal.is_member
        mentions = python.unbound_reads(removal.name, user) if is_variable else _own_calls(removal, user, project)
    if (find := _QUALIFIED.get(user.family)) and user.mentions(removal.name):
        mentions += find(removal, user, project)
    return [mention.line for mention in mentions if not python.is_guarded(mention.node)]


def _own_calls(removal: Removal, user: Code, project: Project) -> list[Mention]:
    gone, rules, mentions = removal.definition, _RULES[user.family], user.mentions(removal.name)
    if not mentions or not _was_callable(removal) or any(_may_bind(mention, user) for mention in mentions):
        return []
    is_reshaped = project.changes_a_line(user.path, _BRINGS_NAMES)
    if user.has(_naming(removal, rules.opened_by)) or (user.family == "c" and is_reshaped):
        return []
    # A private method overrode nothing, so no supertype from a library steps in for it.
    was_private = user.family in ("java", "csharp") and "private" in _head(removal).split() and not is_reshaped
    if user.family == "javascript" and user.has(_JS_MODULE):
        if any(other.has(_naming(removal, _JS_GLOBAL)) for other in project.users(removal)):
            return []
    elif (was_private or user.family not in ("java", "csharp", "rust")) and project.is_supplied(removal):
        return []  # A subclass, a reopened class, a header or another script may have it.
    return [
        mention
        for mention in mentions
        if (mention.role == "call" or user.family in ("python", "ruby"))
        and mention.qualifier in rules.receivers
        and (not gone.parent or any(around.name == gone.parent for around in user.source.enclosing(mention.line)))
        and (was_private or not _inherits(mention, user))
    ]


def _was_callable(removal: Removal) -> bool:
    """Return whether the calls of this name in the definition's own file were sure to mean it."""
    if removal.family == "javascript":
        return bool(re.search(_naming(removal, _JS_BINDING), _head(removal)))
    if removal.family == "c":  # Only a static function cannot have shared its name with one that the headers declare.
        may_overload = removal.old.language == "cpp" and re.fullmatch("[a-z]+", removal.name)
        if may_overload or "static" not in _head(removal).split():
            return False
    return removal.definition.kind == "function" and not (removal.family in ("rust", "c") and removal.is_member)


def _head(removal: Removal) -> str:
    return " ".join(removal.old.lines[removal.definition.start - 1 : removal.definition.line])


def _naming(removal: Removal, pattern: str) -> str:
    return pattern.replace("NAME", re.escape(removal.name))


def _may_bind(mention: Mention, user: Code) -> bool:
    if mention.is_use or (mention.role, mention.qualifier) == ("import", "super"):
        return False
    return not (user.family == "javascript" and _JS_UNBOUND.fullmatch(place_of(mention.node)))


def _inherits(mention: Mention, user: Code) -> bool:
    for node in ancestors(mention.node):
        if (inherits := _RULES[user.family].inherits) and _TYPE.fullmatch(node.type):
            body = node.child_by_field_name("body") or node.children[-1]
            head = text_of(node)[: body.start_byte - node.start_byte]
            base = re.fullmatch(r"class \w+\((\w+)\):\s*", head)
            has_known_base = base and user.has(rf"^class {base[1]}:")
            if not has_known_base and re.search("body|declaration_list|block", body.type) and re.search(inherits, head):
                return True
        elif place_of(node) == "call.block":
            return True  # A Ruby block may run with another `self`.
    return False


def _through_go_package(removal: Removal, user: Code, project: Project) -> list[Mention]:
    name, folder, package = removal.name, posixpath.dirname(removal.old.path), _go_package(removal.old.text)
    beside = (source for source in project.definers(name) if posixpath.dirname(source.path) == folder)
    is_still_there = any(not other.parent for source in beside for other in source.named(name))
    if removal.definition.parent or is_still_there or user.has(r'^(?:import)?\s*\. "'):
        return []
    if posixpath.dirname(user.path) == folder and _go_package(user.source.text) == package:
        bare = [use for use in user.mentions(name) if not use.qualifier and use.node.type != "field_identifier"]
        if user.has(rf'[/"]{name}(?:[./]v\d+)?"$') or not all(mention.is_use for mention in bare):
            return []
        return [mention for mention in bare if place_of(mention.node) != "literal_element."]  # As in `T{name: 1}`.
    root, module = _go_module(removal.old.path, project)
    address = posixpath.join(module, folder.removeprefix(root).strip("/")).rstrip("/")
    imported = re.search(rf'^(?:import)?\s*(?:(\w+) )?"{re.escape(address)}"', user.source.text, re.MULTILINE)
    # A user in another module may depend on an earlier release.
    if not (module and imported) or _go_module(user.path, project)[0] != root:
        return []
    alias = imported[1] or package
    return [] if user.may_bind(alias) else [mention for mention in user.mentions(name) if mention.qualifier == alias]


def _go_package(text: str) -> str:
    return package[1] if (package := re.search(r"^package (\w+)", text, re.MULTILINE)) else ""


def _go_module(path: str, project: Project) -> tuple[str, str]:
    """Return the folder and the name of the module that holds a file."""
    for root in folders_above(path):
        if module := re.search(r"^module (\S+)", project.text(posixpath.join(root, "go.mod")), re.MULTILINE):
            return root, module[1]
    return "", ""


def _through_rust_path(removal: Removal, user: Code, project: Project) -> list[Mention]:
    """Return the mentions of `crate::module::name`, in an expression or in a `use`."""
    crate, found, inner = f"/{removal.old.path}".rpartition("/src/")
    home = project.code(removal.old.path)
    if not (found and home and f"/{user.path}".startswith(f"{crate}/src/")) or removal.definition.parent:
        return []
    if home.has(rf"{_RUST_GLOB}|^[\w:]+!") or home.may_bind(removal.name):
        return []
    module = re.sub(r"(?:^lib|^main|/mod)?\.rs$", "", inner).replace("/", "::")
    spellings = {f"crate::{module}".rstrip(":")}
    if module and user.has(rf"^(?:pub\S* )?(?:mod {module}|use crate::{module});"):
        spellings.add(module.rpartition("::")[2])
    if not module and project.exists(f"{crate}/src/main.rs"[1:]) and project.exists(f"{crate}/src/lib.rs"[1:]):
        return []
    return [mention for mention in user.mentions(removal.name) if mention.qualifier in spellings]


def _through_java_class(removal: Removal, user: Code, project: Project) -> list[Mention]:
    """Return the mentions of `Owner.name`, if their file sees the class that lost the name."""
    owner, home = removal.definition.parent, project.code(removal.old.path)
    if not home or posixpath.basename(home.path) != f"{owner}.java" or home.has(r"lombok|\bextends\b|\benum\b"):
        return []
    package = re.search(r"^package ([\w.]+);", home.source.text, re.MULTILINE)
    is_beside = posixpath.dirname(user.path) == posixpath.dirname(home.path) and not user.has(rf"^import .*\.{owner};")
    if home.may_bind(removal.name) or not (is_beside or (package and user.has(rf"^import {package[1]}\.{owner};"))):
        return []
    return [mention for mention in user.mentions(removal.name) if mention.qualifier == owner]


_QUALIFIED = {"go": _through_go_package, "rust": _through_rust_path, "java": _through_java_class}
