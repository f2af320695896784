"""Calls that are sure to fail in the very file that lost their function, for the languages that a table covers."""

from __future__ import annotations

import re
from typing import NamedTuple

from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing.code import Code, Mention
from agentd.review.checks.missing.packages import RUST_GLOB, use_path
from agentd.review.checks.missing.project import Project, Removal
from agentd.review.checks.trees import ancestors


class _Rules(NamedTuple):
    """These decide when a call, in the file that lost the definition, can have no other meaning."""

    receivers: tuple[str, ...]
    """How a call on the class itself is written; the empty string is a bare call."""
    opened_by: str
    """In the file: something that brings in names without listing them."""
    inherits: str = ""
    """In the head of a class around the call: something that may give it more members."""


_RULES = {
    "rust": _Rules(("",), RUST_GLOB),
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


def own_calls(removal: Removal, user: Code, project: Project) -> list[int]:
    name, language, rules = removal.name, user.family, _RULES[user.family]
    if user.path != removal.file.path:
        return []
    if removal.definition.kind != "function" or removal.is_built_in or user.has(rules.opened_by):
        return []
    mentions = user.mentions(name)
    if not all(mention.is_use or _binds_nothing_in_rust(mention, user) for mention in mentions):
        return []
    if language == "rust" and (removal.is_member or user.has(rf"(?:fn|let|mut) {name}\b|^\w+!.*\b{name}\b")):
        return []
    if language == "c" and not _was_private_to_file(removal):
        return []
    # A private method overrode nothing, so no supertype from a library steps in for it.
    was_private = language in ("java", "csharp") and re.search(r"\bprivate\b", removal.head)
    if (
        was_private
        and not _adds_line(removal, r"\b(?:class|extends|implements|partial)\b")
        and not user.has("partial ")
    ):
        rules = rules._replace(inherits="")
    # A subclass, a reopened class or a header may have it.
    if (was_private or language in ("php", "ruby", "c")) and project.is_supplied(removal):
        return []
    owner = removal.definition.parent
    return [
        mention.line
        for mention in mentions
        if (mention.role == "call" or (language == "ruby" and mention.role == "read"))
        and mention.qualifier in rules.receivers
        and (not owner or any(around.name == owner for around in user.source.enclosing(mention.line)))
        and not _inherits(mention, rules)
    ]


def _binds_nothing_in_rust(mention: Mention, user: Code) -> bool:
    """Return whether a mention is a macro's argument, or an inner module's import from its own file."""
    if mention.role == "import":
        return use_path(mention) == "super" and user.source.lines[mention.line - 1][0].isspace()
    return bool(mention.node.parent and mention.node.parent.type == "token_tree")


def _adds_line(removal: Removal, pattern: str) -> bool:
    new = removal.file.new
    return bool(new and any(re.search(pattern, new.lines[line - 1]) for line in removal.file.added))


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
    old, gone = removal.old, removal.definition
    before = "\n".join(old.lines[: gone.start - 1])
    is_conditional = len(re.findall(r"(?m)^\s*#\s*if", before)) > len(re.findall(r"(?m)^\s*#\s*endif", before))
    includes_more = _adds_line(removal, r"#\s*include")
    is_static = re.search(r"\bstatic\b", removal.head)
    may_overload = old.language == "cpp" and re.fullmatch("[a-z]+", gone.name)
    return bool(is_static and not (gone.parent or is_conditional or includes_more or may_overload))
