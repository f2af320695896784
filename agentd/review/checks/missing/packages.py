"""Uses of a removed Go, Rust or Java name that reach it through its package, module or class."""

from __future__ import annotations

import posixpath
import re

from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing.code import Code, Mention
from agentd.review.checks.missing.project import Project, Removal, folders_above

_GO_PACKAGE = re.compile(r"^package (\w+)", re.MULTILINE)
# Globs, except for those of an enum's variants and an inner module's of its own file.
RUST_GLOB = r"^(?!\s+use super::\*)\s*(?:pub\S* )?use [^;]*\b[a-z_]\w*::(?:\{[^;]*)?\*|include!"


def go_uses(removal: Removal, user: Code, project: Project) -> list[int]:
    name, folder = removal.name, posixpath.dirname(removal.old.path)
    package = _go_package(removal.old.text)
    if removal.definition.parent or removal.is_built_in or user.has(r'^(?:import)?\s*\. "|build ignore'):
        return []
    for source, definition in project.codebase.definitions(name):
        if source.language == "go" and not definition.parent and posixpath.dirname(source.path) == folder:
            return []
    if posixpath.dirname(user.path) == folder and _go_package(user.source.text) == package:
        bare = [
            mention
            for mention in user.mentions(name)
            if not mention.qualifier and mention.node.type != "field_identifier"
        ]
        if user.has(rf'[/"]{name}(?:[./]v\d+)?"$') or not all(mention.is_use for mention in bare):
            return []
        # In `T{name: 1}`, the name is a field.
        return [
            mention.line
            for mention in bare
            if not (mention.node.parent and mention.node.parent.type == "literal_element")
        ]
    for root in folders_above(removal.old.path):
        if module := re.search(r"^module (\S+)", project.text(posixpath.join(root, "go.mod")), re.MULTILINE):
            address = posixpath.join(module[1], folder.removeprefix(root).strip("/")).rstrip("/")
            imported = re.search(rf'^(?:import)?\s*(?:(\w+) )?"{re.escape(address)}"', user.source.text, re.MULTILINE)
            # A user in another module may depend on an earlier release.
            nearest = next(
                (above for above in folders_above(user.path) if project.exists(posixpath.join(above, "go.mod"))), None
            )
            if imported and nearest == root and user.unbound(alias := imported[1] or package):
                return [mention.line for mention in user.mentions(name) if mention.qualifier == alias]
            break
    return []


def _go_package(text: str) -> str:
    return package[1] if (package := _GO_PACKAGE.search(text)) else ""


def rust_paths(removal: Removal, user: Code, project: Project) -> list[int]:
    """Return the lines that have `crate::module::name`, in an expression or in a `use`."""
    crate, found, inner = f"/{removal.old.path}".rpartition("/src/")
    home = project.code(removal.old.path)
    if not (found and home and f"/{user.path}".startswith(f"{crate}/src/")) or removal.definition.parent:
        return []
    if home.has(rf"{RUST_GLOB}|^[\w:]+!") or not all(mention.is_use for mention in home.mentions(removal.name)):
        return []
    module = re.sub(r"(?:^lib|^main|/mod)?\.rs$", "", inner).replace("/", "::")
    spellings = {f"crate::{module}".rstrip(":")}
    if module and user.has(rf"^(?:pub\S* )?(?:mod {module}|use crate::{module});"):
        spellings.add(module.rpartition("::")[2])
    if not module and project.exists(f"{crate}/src/main.rs"[1:]) and project.exists(f"{crate}/src/lib.rs"[1:]):
        return []
    return [
        mention.line for mention in user.mentions(removal.name) if (mention.qualifier or use_path(mention)) in spellings
    ]


def use_path(mention: Mention) -> str:
    """Return `a::b` for the name in `use a::b::name` or `use a::b::{name}`."""
    holder = mention.node.parent
    if holder and holder.type == "use_list":
        holder = holder.parent
    is_whole = holder and holder.parent and holder.parent.type == "use_declaration"
    return text_of(holder.child_by_field_name("path")) if holder and is_whole else ""


def java_statics(removal: Removal, user: Code, project: Project) -> list[int]:
    """Return the lines that call `Owner.name(...)`, if their file sees the class that lost the name."""
    owner, home = removal.definition.parent, project.code(removal.old.path)
    if not home or posixpath.basename(home.path) != f"{owner}.java" or home.has(r"lombok|\bextends\b|\benum\b"):
        return []
    if not all(mention.is_use for mention in home.mentions(removal.name)):
        return []
    package = re.search(r"^package ([\w.]+);", home.source.text, re.MULTILINE)
    is_beside = posixpath.dirname(user.path) == posixpath.dirname(home.path)
    is_imported = package and user.has(rf"^import {package[1]}\.{owner};")
    if is_imported or (is_beside and not user.has(rf"^import .*\.{owner};")):
        return [mention.line for mention in user.mentions(removal.name) if mention.qualifier == owner]
    return []
