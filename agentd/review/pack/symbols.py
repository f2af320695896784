"""Which definitions a part of the diff changes, and which names its lines use."""

from __future__ import annotations

import builtins
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice, pairwise

from agentd.codebase.outline import CodeDefinition
from agentd.codebase.source import COMMENT, Source
from agentd.review.files import ChangedFile
from agentd.review.pack import code_rows
from agentd.review.pack.shards import Part, Row

COMMON_LINES = 36
"""A name on this many lines of a file tells little about any of them."""

_WHOLE_FUNCTION_LINES = 300
_WHOLE_TYPE_LINES = 60
_HEADER_SEARCH_LINES = 200
_LINES_FOR_NAMES = 500

_PROSE_ENDINGS = (".md", ".markdown", ".rst", ".txt", ".adoc", ".html", ".svg", ".po", ".csv")
_SECONDARY = re.compile(
    r"(?:^|/)(?:tests?|spec|__tests__|examples?|benches|dist|docs?)/|(?:^|/)test_|[._](?:test|spec|d)\.|Tests?\."
)
_SENTENCE = re.compile(r"(?:\b(?!(?:if|in|is|not|or|and|for|as|else|import|return)\b)[a-z]+,? ){4}")
_OPERATOR = re.compile(r"[=;{]|\w\(")
_IMPORT = re.compile(
    r"""\s*(?:(?:import|package|use|using|from \S+ import|#include)\s|"[\w./-]+"$|.*= require\(["'])"""
)
# These two start with a line feed, which is found many times faster than `^`.
_DOCSTRING = re.compile(r'\n[ \t]*r?"""(?:[^"]++|"(?!""))*+"""')
_BLOCK_COMMENT = re.compile(r"\n[ \t]*(?:/\*(?:[^*]++|\*(?!/))*+|//[^\n]*)")
_DECLARATIONS = (".d.ts", ".d.cts", ".d.mts", ".pyi")
_ASSIGNED = re.compile(r"\b(\w{3,})\s*[-+|&:]?=(?![=>])")
_COMPOUND = re.compile(r"[a-z\d][A-Z]|[A-Za-z\d][_.:-][A-Za-z]")
_TOKEN = re.compile(
    r"""(?P<quote>["'`])(?P<text>(?:\\.|(?!(?P=quote)).){0,200})(?P=quote)"""
    r"|(?P<member>\.|->|::|@)?(?P<name>[A-Za-z_]\w{2,80})(?P<call>!?\()?"
)
_CONSTANT = re.compile(r"[A-Za-z_][\w.:-]{2,58}\w")
_HEADER = re.compile(
    r"\b(?:class|def|defp|enum|fn|fun|func|function|interface|macro|module|object|proc|struct|sub|trait|type)"
    r"\s+(?P<named>[A-Za-z_]\w{2,})|^(?:[\w<>?\[\]]+\s+){0,3}(?P<bare>[A-Za-z_]\w{2,})\s*(?:\(|:?=)"
)
CONSTRUCTORS = ("__init__", "__new__", "__construct", "constructor", "initialize", "new")
_KEYWORDS = frozenset(
    """and assert async await bool break case catch char class const continue def default defer del elif else end
    enum except export extends false False final finally float for from func function impl import instanceof int
    interface lambda length let match mut new nil None not null package pass private protected prototype pub public
    raise range require return self Self static str string String struct super switch the this throw throws true
    True try type typeof undefined use var void while with yield""".split()  # noqa: SIM905
) | {name for name in dir(builtins) if name.endswith(("Error", "Exception", "Warning"))}


def is_prose(path: str) -> bool:
    return path.lower().endswith(_PROSE_ENDINGS)


@lru_cache(maxsize=1024)
def is_secondary(path: str) -> bool:
    """Return whether a path is a test, an example or the like, which names everything and explains little."""
    return bool(_SECONDARY.search(path))


def is_declarations(path: str) -> bool:
    """Return whether a file declares a library's public types, which its code must keep to."""
    return path.endswith(_DECLARATIONS)


def is_import(line: str) -> bool:
    return bool(_IMPORT.match(line[:300]))


@lru_cache(maxsize=32)
def comment_lines(source: Source) -> frozenset[int]:
    """Return the lines of a file's docstrings and of the comments that fill their lines."""
    lines: set[int] = set()
    line, at, text = 1, 0, "\n" + source.text
    for comment in (_DOCSTRING if source.language == "python" else _BLOCK_COMMENT).finditer(text):
        line += text.count("\n", at, comment.start())
        at = comment.start()
        lines.update(range(line, line + comment[0].count("\n")))
    return frozenset(lines)


def inline_tests(source: Source) -> range:
    """Return the lines of the module in which a Rust file keeps its own tests."""
    definitions = source.definitions if source.language == "rust" else ()
    modules = (
        definition for definition in definitions if definition.name in ("test", "tests") and definition.kind == "type"
    )
    return next((range(module.start, module.end + 1) for module in modules), range(0))


@dataclass
class Names:
    """The names that changed lines use, in order of first appearance and with added lines before removed ones."""

    defined: dict[str, None] = field(default_factory=dict)
    """Definitions that were changed or removed."""
    assigned: dict[str, None] = field(default_factory=dict)
    """Variables and fields that get another value."""
    called: dict[str, None] = field(default_factory=dict)
    members: dict[str, None] = field(default_factory=dict)
    constants: dict[str, None] = field(default_factory=dict)
    """String literals that look like keys."""
    other: dict[str, None] = field(default_factory=dict)


class CodeEdit:
    """A part of the diff, read as code."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.rows = [row for row in part.rows if row.mark in ("+", "-")]
        self.lines = {row.line for row in self.rows}
        self._chains = list(_chains(self.rows, part.file))
        self.touched = list(dict.fromkeys(chain[-1] for chain in self._chains))
        """The innermost definitions of the new version that hold a changed line."""

    def enclosing(self) -> Iterator[tuple[CodeDefinition, bool]]:
        """Yield the definitions around the changed lines, each with whether to show it whole or just its first line."""
        for definition in dict.fromkeys(definition for chain in self._chains for definition in chain):
            limit = _WHOLE_TYPE_LINES if definition.kind == "type" else _WHOLE_FUNCTION_LINES
            yield definition, definition.end - definition.start < limit

    @cached_property
    def names(self) -> Names:
        """The names that the changed lines use. A file's own tests count only when nothing else in it changed."""
        file = self.part.file
        tests = inline_tests(file.new) if file.new else range(0)
        rows = [row for row in self.rows if row.line not in tests] or self.rows
        comments = comment_lines(file.new) if file.new else frozenset()
        rows = [row for row in rows if row.line not in comments]
        touched = [chain[-1] for chain in _chains(rows, file)]
        names = names_on(row.text.partition(mark)[2] for mark in "+-" for row in rows if row.mark == mark)
        # A function's own variables are namesakes of whatever else has their names.
        functions = (definition for definition in dict.fromkeys(touched) if definition.kind == "function")
        bodies = (file.new.lines[function.start : function.end] for function in functions if file.new)
        local = _assigned(line for body in bodies for line in body)
        names.other = {name: None for name in names.other if name not in local}
        nested = {inner.name for chain in self._chains for outer, inner in pairwise(chain) if outer.kind == "function"}
        before = {definition.name for definition in file.old.definitions} if file.old else set()
        after = {definition.name for definition in file.new.definitions} if file.new else set()
        # A constructor is used under the name of its type.
        changed = [
            definition.parent if definition.name in CONSTRUCTORS and definition.parent else definition.name
            for definition in touched
        ]
        # Nothing outside a function can use the functions that it defines.
        changed = [name for name in changed if name not in nested]
        names.defined = dict.fromkeys([*changed, *sorted(before - after)])
        if file.new and file.new.language is None:
            names.defined = dict.fromkeys(_headers(self.part, file.new))
        return names


def main_edits(edits: Sequence[CodeEdit]) -> list[CodeEdit]:
    """Return the edits to code. Those to tests count only when the change has no other code."""
    code = [edit for edit in edits if not is_prose(edit.part.file.path)]
    return [edit for edit in code if not is_secondary(edit.part.file.path)] or code


def definitions_of(name: str, source: Source) -> list[CodeDefinition]:
    """Return a name's definitions. Without a grammar, that is a line such as `fun name` and its indented block."""
    if source.language:
        return source.named(name)
    headers = ((line, _HEADER.search(source.lines[line - 1][:200])) for line in source.lines_naming(name))
    lines = [line for line, header in headers if header and header["named"] == name]
    return [
        CodeDefinition(name, "function", line, line, code_rows.block_end(source, line, _WHOLE_FUNCTION_LINES), "")
        for line in lines
    ]


def names_on(lines: Iterable[str]) -> Names:
    first = list(islice(lines, _LINES_FOR_NAMES))
    names = Names(assigned=_assigned(first))
    for token in _TOKEN.finditer("\n".join(map(only_code, first))):
        if (name := token["name"]) is None:
            if _CONSTANT.fullmatch(token["text"]):
                names.constants[token["text"]] = None
        elif name not in _KEYWORDS:
            (names.called if token["call"] else names.members if token["member"] else names.other)[name] = None
    return names


def _assigned(lines: Iterable[str]) -> dict[str, None]:
    code = "\n".join(only_code(line) for line in islice(lines, _LINES_FOR_NAMES) if "=" in line)
    return dict.fromkeys(name for name in _ASSIGNED.findall(code) if name not in _KEYWORDS)


def _chains(rows: Sequence[Row], file: ChangedFile) -> Iterator[tuple[CodeDefinition, ...]]:
    """Yield the definitions around each stretch of changed lines, outermost first."""
    added = {row.line for row in rows if row.mark == "+" and _has_code(row)}
    # Removed lines stood just above `line`: they belong to a definition only if that line does not begin it.
    cuts = {row.line for row in rows if row.mark == "-" and _has_code(row)} - file.added
    lines = sorted(added | cuts)
    around: dict[int, list[CodeDefinition]] = {}
    for definition in file.new.definitions if file.new and lines else ():
        for line in lines[bisect_left(lines, definition.start) : bisect_left(lines, definition.end + 2)]:
            if (line in added and line <= definition.end) or (line in cuts and line > definition.start):
                around.setdefault(line, []).append(definition)
    yield from dict.fromkeys(tuple(around[line]) for line in sorted(around))


def _has_code(row: Row) -> bool:
    return bool(row.text.partition(row.mark)[2])


def only_code(line: str) -> str:
    """Return a line without its comment, or nothing for an import or for plain words such as a docstring's."""
    line = line[:300]
    if is_import(line) or (not _OPERATOR.search(line) and _SENTENCE.search(line)):
        return ""
    comment = COMMENT.search(line)
    return line[: comment.start()] if comment else line


def is_distinctive(name: str) -> bool:
    """Return whether two uses of this name in different files probably mean the same thing."""
    return len(name) >= 10 or bool(_COMPOUND.search(name))


def _headers(part: Part, source: Source) -> Iterator[str]:
    """Yield the name that each hunk belongs to, in a file without a grammar.

    That is on the nearest line above the hunk that is indented less and looks like a header.
    """
    previous = -1
    for line in sorted({min(row.line, len(source.lines)) for row in part.rows if row.mark in ("+", "-")}):
        indent = 1000
        for text in reversed(source.lines[max(line - (_HEADER_SEARCH_LINES if line > previous + 1 else 1), 0) : line]):
            if text.strip() and (depth := code_rows.indent(text)) < indent:
                indent = depth
                header = _HEADER.search(text[:200])
                if header and (name := header["named"] or header["bare"]) not in _KEYWORDS:
                    yield name
                    break
        previous = line
