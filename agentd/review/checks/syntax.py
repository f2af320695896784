"""Syntax errors in a file that had none."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from agentd.codebase.codebase import Codebase
from agentd.codebase.languages import parse
from agentd.codebase.outline.nodes import line_of
from agentd.codebase.source import Source
from agentd.git.diff import SYMLINK
from agentd.review.checks.brackets import bracket_fault
from agentd.review.checks.formats import STRICT_JSON, Fault, json_fault, python_error, toml_fault, yaml_fault
from agentd.review.checks.hit import Hit
from agentd.review.checks.places import is_built, is_inert
from agentd.review.files import ChangedFile

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`""")
_PLACEHOLDER = re.compile(r"(?<!=)\{\{[^{}:]+\}\}|\{%|<%|\$\{\w[^{}]*\}|@\w+@|^\s*[%!]\w")
# Syntax of Python 3.12 and later. The grammar reads the second kind, so it can vouch for such a line.
_NEWER_PYTHON = re.compile(r"\s*(?:(?:type|class|(?:async )?def) \w+\[|lazy (?:import|from) )|.*[\[({]\*.* for ")
_NEWER_PYTHON_IN_GRAMMAR = re.compile(r"""\s*(?:type \w+ =|except\b.*,)|.*\b(?i:r?[ft]r?)["']""")
_PYTHON_2 = re.compile(rb"""^#!.*python2|^\s*(?:print +[\w"'>]|exec +[\w"']|except [\w.]+, \w+:)""", re.MULTILINE)
_OTHER_DIALECT = re.compile(rb"@(?:no)?flow\b|\A\s*<(?:\?xml|\?hh|!DOCTYPE)")
_YAML = (".yaml", ".yml")
_BRANCHES = re.compile(rb"^\s*#\s*(?:else|elif|if\s+(?:0|false))", re.MULTILINE)


def syntax_errors(file: ChangedFile, codebase: Codebase) -> Iterator[Hit]:
    source = file.new
    if not (source and file.hunks and file.diff.new) or file.diff.new.mode == SYMLINK:
        return
    if file.skipped not in (None, "lock file") or not (fault := _new_fault(file, source)):
        return
    line = max(1, min(fault.line, len(source.lines)))
    if _PLACEHOLDER.search(_QUOTED.sub("", _line(source, line))) or (not file.old and _is_fragment(source, codebase)):
        return
    # A parser's message may quote a token, and what is quoted is not masked.
    problem = re.sub(r"""(['"])[^'"]{12,}\1""", "...", fault.problem).rstrip(".")
    problem = problem[:1].upper() + problem[1:] + ("" if problem.endswith("?") else ".")
    if fault.certain and not is_inert(file.path) and is_built(file.path, codebase):
        yield Hit("syntax-error", source, line, line, "high", "Syntax error", f"{problem} Fix it so the file parses.")
    else:
        advice = f"{problem} Check that the project's own tools accept it."
        yield Hit("syntax-error", source, line, line, "medium", "Possible syntax error", advice)


def _is_fragment(source: Source, codebase: Codebase) -> bool:
    """Return whether this is a .c file that another includes, which may hold half a function."""
    name = source.path.rpartition("/")[2]
    return source.language == "c" and any(
        user.lines[line - 1].lstrip("# \t").startswith("include")
        for user, lines in codebase.uses(name)
        for line in lines
    )


def _new_fault(file: ChangedFile, new: Source) -> Fault | None:
    if new.language == "python":
        return _python_fault(file, new)
    if new.language:
        return _grammar_fault(file, new)
    fault = _format_fault(new.path, new.data)
    if fault and not file.old and new.path.endswith(_YAML):  # Some programs read a dialect of their own.
        return fault._replace(certain=False)
    return None if fault and file.old and _format_fault(new.path, file.old.data) else fault


def _format_fault(path: str, data: bytes) -> Fault | None:
    name = path.rpartition("/")[2]
    if name in STRICT_JSON or name.endswith((".json", ".jsonc")):
        return json_fault(data.decode("utf-8-sig", errors="replace"), strict=name in STRICT_JSON)
    if name.endswith(_YAML):
        return yaml_fault(data)
    return toml_fault(data.decode("utf-8-sig", errors="replace")) if name.endswith(".toml") else None


def _python_fault(file: ChangedFile, new: Source) -> Fault | None:
    if not (error := python_error(new.data)):
        return None
    root, line = _root(new, new), error.lineno or 1
    if file.old and python_error(file.old.data):
        # Python 2, or syntax newer than this interpreter, hides the rest of the file from it.
        was_sound = not _root(new, file.old).has_error
        return _from_grammar(file, root) if was_sound and root.has_error else None
    if _NEWER_PYTHON.match(_line(new, line)) or (not file.old and _PYTHON_2.search(new.data)):
        return bracket_fault(file, root) if root.has_error else None
    if isinstance(error, IndentationError) or root.has_error:
        return Fault(line, error.msg)
    is_newer = "f-string" in error.msg or _NEWER_PYTHON_IN_GRAMMAR.match(_line(new, line))
    return None if is_newer else Fault(line, error.msg, certain=False)


def _grammar_fault(file: ChangedFile, new: Source) -> Fault | None:
    root = _root(new, new)
    if not root.has_error or _OTHER_DIALECT.search(new.data[:2000]):
        return None
    if file.old and _root(new, file.old).has_error:
        return None
    # Each branch of the preprocessor may open the same bracket.
    if new.language in ("c", "cpp", "csharp") and _BRANCHES.search(new.data):
        return None
    return bracket_fault(file, root) if new.language in ("c", "cpp") else _from_grammar(file, root)


def _from_grammar(file: ChangedFile, root: Node) -> Fault:
    if fault := bracket_fault(file, root):
        return fault
    node = root
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    # An error node may start far above the fault, with all that the parser had not yet put together.
    lines = range(line_of(node), node.end_point[0] + 2)
    changed = (hunk.new.start for hunk in file.hunks if hunk.new.start in lines)
    line = next(changed, lines[0])
    return Fault(line, f"`{node.type}` seems to be missing" if node.is_missing else "This does not parse", False)


def _root(like: Source, source: Source) -> Node:
    """Parse `source` in the language of `like`, since a rename may have changed its extension."""
    assert like.language
    # `try` became a keyword in Rust 2018, and the grammar no longer reads the macro of that name.
    data = source.data.replace(b"try!", b"trY!") if like.language == "rust" else source.data
    return parse(like.language, data).root_node


def _line(source: Source, number: int) -> str:
    return "".join(source.lines[number - 1 : number])[:1000]
