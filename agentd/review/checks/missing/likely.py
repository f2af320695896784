"""Uses that probably mean a removed definition, though nothing ties them to it but the name."""

from __future__ import annotations

import posixpath
import re
from pathlib import PurePosixPath

from agentd.codebase.outline.nodes import text_of
from agentd.review.checks.missing.code import Code, Mention
from agentd.review.checks.missing.project import Project, Removal
from agentd.review.checks.places import is_sample
from agentd.review.checks.trees import ancestors

_TWO_WORDS = re.compile(r"(?=.{8}).*(?:[^\W_]_[^\W_]|[a-z][A-Z])")
_SUBTYPE = re.compile(r"\b(?:extends|implements)\b|\bimpl\b.* for |class \w+\s*(?:\((?!object\))\w|< |: \w)")
# The forms of the standard libraries' own names.
_COMMONPLACE = re.compile(r"(?:to|from|into|as|is|has|get|set|read|write|starts|ends)_?[A-Za-z][a-z]*\d*|__\w+__")


def likely_uses(removal: Removal, user: Code, project: Project) -> list[int]:
    if removal.only_moved or not _is_distinctive(removal) or removal.is_built_in:
        return []
    # What a test or an example defines is for its neighbours.
    if is_sample(removal.old.path) and not user.path.startswith(posixpath.dirname(removal.old.path)):
        return []
    mentions, added = user.mentions(removal.name), project.added_lines(user.path)
    for mention in mentions:
        # Who writes a use in the change that removes the definition has some other definition in mind.
        is_new = mention.line in added and (mention.role == "import" or mention.qualifier)
        if is_new or mention.role == "other" or (mention.role == "import" and not _imports_it(mention, removal)):
            return []
    lines = [mention.line for mention in mentions if _fits(mention, removal, user)]
    home = project.code(removal.file.path) if lines else None
    return [] if not lines or (home and home.may_bind(removal.name)) or project.is_supplied(removal) else lines


def _is_distinctive(removal: Removal) -> bool:
    """Return whether a library is unlikely to have the same name."""
    gone, lines = removal.definition, removal.old.lines
    if not _TWO_WORDS.match(gone.name) or (gone.parent and _COMMONPLACE.fullmatch(gone.name)):
        return False
    # A wrapper calls its namesake, and a method of a subtype may override one.
    body = "\n".join(lines[gone.line - 1 : gone.end])
    if re.search(rf"(?<!self)(?<!this)(?:\.|::|->){re.escape(gone.name)}\b", body.partition(gone.name)[2]):
        return False
    heads = (lines[outer.line - 1] for outer in removal.old.enclosing(gone.line) if outer.name == gone.parent)
    return gone.name.startswith("_") or not any(map(_SUBTYPE.search, heads))


def _imports_it(mention: Mention, removal: Removal) -> bool:
    """Return whether the import names something of the project, and not a library."""
    statements = (outer for outer in ancestors(mention.node) if outer.type.endswith(("statement", "declaration")))
    text, path = text_of(next(statements, None)), PurePosixPath(removal.old.path)
    is_relative = re.search(r"""from ["']?\.|use (?:crate|super)::""", text)
    return bool(is_relative or {path.stem, path.parent.name} & (set(re.findall(r"\w+", text)) - {removal.name}))


def _fits(mention: Mention, removal: Removal, user: Code) -> bool:
    """Return whether the mention has the form that a use of this definition would have."""
    gone, path = removal.definition, PurePosixPath(removal.old.path)
    if not gone.parent:
        holder = re.split(r"\W+", mention.qualifier)[-1]
        return mention.role == "import" or not mention.qualifier or holder in (path.stem, path.parent.name)
    if not removal.is_member:
        return user.path == removal.file.path and not mention.qualifier
    return (mention.role == "call" and bool(mention.qualifier)) or user.path == removal.file.path
