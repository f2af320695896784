"""Uses of a removed name that are sure to fail, in the languages where a package or a class is its scope."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentd.review.checks.missing.code import Code, Mention
from agentd.review.checks.missing.project import Project, Removal, folders_above
from agentd.review.checks.trees import ancestors, text_of

_GO_PACKAGE = re.compile(r"^package (\w+)", re.MULTILINE)
_RUST_GLOB = r"^\s*(?:pub\S* )?use (?!super::\*)[^;]*\*|^(?:pub\S* )?use super::\*|include!"


class _Rules(NamedTuple):
    """When a call in the file that lost the definition can have no other meaning."""

    receivers: tuple[str, ...]
    """How a call on the class itself is written; the empty string is a bare call."""
    opened_by: str
    """In the file: something that brings in names without listing them."""
    inherits: str = ""
    """In the head of a class around the call: something that may give it more members."""


_RULES = {
    "rust": _Rules(("",), _RUST_GLOB),
    "java": _Rules(("", "this"), r"import static .*\*|lombok", r"\b(?:extends|implements|enum|record|new)\b"),
    "csharp": _Rules(("", "this"), r"using static", r":|\b(?:partial|record)\b"),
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
_TYPE = re.compile(
    r"(?:class|struct|enum|record|interface|trait)_(?:declaration|specifier)|class|module|anonymous_class"
    r"|object_creation_expression|enum_constant"
)


def broken_uses(removal: Removal, user: Code, project: Project) -> Iterator[int]:
    language = user.family
    if language == "go":
        uses = _go(removal, user, project)
    else:
        uses = _own_calls(removal, user, project, _RULES[language]) if user.path == removal.file.path else []
        if language == "rust":
            uses += _rust_paths(removal, user, project)
        elif language == "java":
            uses += _java_statics(removal, user, project)
    return (mention.line for mention in uses)


def _own_calls(removal: Removal, user: Code, project: Project, rules: _Rules) -> list[Mention]:
    name, language = removal.name, user.family
    if removal.definition.kind != "function" or removal.is_built_in or user.has(rules.opened_by):
        return []
    mentions = user.mentions(name)
    # What stands in a Rust macro's arguments is not parsed, and defines nothing unless a keyword precedes it.
    parsed = (each for each in mentions if not (each.node.parent and each.node.parent.type == "token_tree"))
    if not all(each.is_use for each in parsed) or user.has(rf"(?:fn|let|mut) {name}\b|^\w+!.*\b{name}\b"):
        return []
    if language == "c" and not _was_private_to_file(removal):
        return []
    if language in ("php", "ruby", "c") and project.is_supplied(removal):  # A subclass, a reopened class or a header.
        return []
    calls = (each for each in mentions if each.role == "call" or (language == "ruby" and each.role == "read"))
    return [each for each in calls if each.qualifier in rules.receivers and not _inherits(each, rules)]


def _inherits(mention: Mention, rules: _Rules) -> bool:
    for node in ancestors(mention.node):
        body = node.child_by_field_name("body") or node.children[-1]
        if rules.inherits and _TYPE.fullmatch(node.type) and re.search("body|declaration_list", body.type):
            head = text_of(node)[: body.start_byte - node.start_byte]
            if re.search(rules.inherits, head):
                return True
        elif node.type in ("block", "do_block") and node.parent and node.parent.type == "call":
            return True  # A Ruby block may run with another `self`.
    return False


def _was_private_to_file(removal: Removal) -> bool:
    """A static C function cannot have shared its name with one that the same headers declare."""
    old, new, gone = removal.old, removal.file.new, removal.definition
    before = "\n".join(old.lines[: gone.start - 1])
    is_conditional = len(re.findall(r"(?m)^\s*#\s*if", before)) > len(re.findall(r"(?m)^\s*#\s*endif", before))
    includes_more = new and any("include" in new.lines[line - 1] for line in removal.file.added)
    is_static = re.search(r"\bstatic\b", " ".join(old.lines[gone.start - 1 : gone.line]))
    may_overload = old.language == "cpp" and re.fullmatch("[a-z]+", gone.name)
    return bool(is_static and not (gone.parent or is_conditional or includes_more or may_overload))


def _go(removal: Removal, user: Code, project: Project) -> list[Mention]:
    name, folder = removal.name, posixpath.dirname(removal.old.path)
    package = _go_package(removal.old.text)
    if removal.definition.parent or removal.is_built_in or user.has(r'^(?:import)?\s*\. "|build ignore'):
        return []
    for source, each in project.codebase.definitions(name):
        if source.language == "go" and not each.parent and posixpath.dirname(source.path) == folder:
            return []
    if posixpath.dirname(user.path) == folder and _go_package(user.source.text) == package:
        bare = [each for each in user.mentions(name) if not each.qualifier and each.node.type != "field_identifier"]
        if user.has(rf'[/"]{name}(?:[./]v\d+)?"$') or not all(each.is_use for each in bare):
            return []
        # In `T{name: 1}`, the name is a field.
        return [each for each in bare if not (each.node.parent and each.node.parent.type == "literal_element")]
    for root in folders_above(removal.old.path):
        if module := re.search(r"^module (\S+)", project.text(posixpath.join(root, "go.mod")), re.MULTILINE):
            address = posixpath.join(module[1], folder.removeprefix(root).strip("/")).rstrip("/")
            imported = re.search(rf'^(?:import)?\s*(?:(\w+) )?"{re.escape(address)}"', user.source.text, re.MULTILINE)
            # A user in another module may depend on an earlier release.
            nearest = next(
                (up for up in folders_above(user.path) if project.exists(posixpath.join(up, "go.mod"))), None
            )
            if imported and nearest == root and user.unbound(alias := imported[1] or package):
                return [each for each in user.mentions(name) if each.qualifier == alias]
            break
    return []


def _go_package(text: str) -> str:
    return package[1] if (package := _GO_PACKAGE.search(text)) else ""


def _rust_paths(removal: Removal, user: Code, project: Project) -> list[Mention]:
    """`crate::module::name`, in an expression or in a `use`."""
    crate, found, inner = f"/{removal.old.path}".rpartition("/src/")
    home = project.code(removal.old.path)
    if not (found and home and f"/{user.path}".startswith(f"{crate}/src/")) or removal.definition.parent:
        return []
    if home.has(rf"{_RUST_GLOB}|^[\w:]+!") or not all(each.is_use for each in home.mentions(removal.name)):
        return []
    module = re.sub(r"(?:^lib|^main|/mod)?\.rs$", "", inner).replace("/", "::")
    spellings = {f"crate::{module}".rstrip(":")}
    if module and user.has(rf"^(?:pub\S* )?(?:mod {module}|use crate::{module});"):
        spellings.add(module.rpartition("::")[2])
    if not module and project.exists(f"{crate}/src/main.rs"[1:]) and project.exists(f"{crate}/src/lib.rs"[1:]):
        return []
    return [each for each in user.mentions(removal.name) if (each.qualifier or _rust_use(each)) in spellings]


def _rust_use(mention: Mention) -> str:
    """`a::b` for the name in `use a::b::name` or `use a::b::{name}`."""
    holder = mention.node.parent
    if holder and holder.type == "use_list":
        holder = holder.parent
    is_whole = holder and holder.parent and holder.parent.type == "use_declaration"
    return text_of(holder.child_by_field_name("path")) if holder and is_whole else ""


def _java_statics(removal: Removal, user: Code, project: Project) -> list[Mention]:
    """`Owner.name(...)`, where the user sees that very class."""
    owner, home = removal.definition.parent, project.code(removal.old.path)
    if not home or posixpath.basename(home.path) != f"{owner}.java" or home.has(r"lombok|\bextends\b|\benum\b"):
        return []
    if not all(each.is_use for each in home.mentions(removal.name)):
        return []
    package = re.search(r"^package ([\w.]+);", home.source.text, re.MULTILINE)
    is_beside = posixpath.dirname(user.path) == posixpath.dirname(home.path)
    is_imported = package and user.has(rf"^import {package[1]}\.{owner};")
    if is_imported or (is_beside and not user.has(rf"^import .*\.{owner};")):
        return [each for each in user.mentions(removal.name) if each.qualifier == owner]
    return []
