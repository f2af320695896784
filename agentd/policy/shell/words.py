"""Split one simple command into words and redirects, as bash does.

tree-sitter-bash is wrong about words in many small ways (continuations, escaped spaces, descriptors, backticks), so it
only says where commands start and end. A word here is its text after quote removal, except that a value known only at
run time is a HOLE, and that the characters which bash will still expand (`*`, `?`, `[`, `~`) are replaced by marks.
"""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

Words = tuple[str, ...]

HOLE = "\0"
_MARKS = {character: chr(0xF0000 + ord(character)) for character in "*?[~{},"}
HOME = _MARKS["~"]
GLOB = re.compile(f"[{_MARKS['*']}{_MARKS['?']}{_MARKS['[']}]")
UNKNOWN = re.compile(f"{HOLE}|{GLOB.pattern}")
RESERVED = re.compile("[\0\U000f0000-\U000f007f]")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)

_MARK = str.maketrans(_MARKS)
_UNMARK = str.maketrans({mark: character for character, mark in _MARKS.items()})
_BASH = Language(tree_sitter_bash.language())
_MAX_ALTERNATIVES = 64
_MAX_CLOSERS = 40
_MAX_DELIMITER_BYTES = 900

_EXPANSIONS = r"""
    (?P<join>\\\n)
  | (?P<value>\$(?: \w+ | [-@*\#?$!] | \(\([\d\s+*/%-]*\)\)
                  | \{\#?\w+(?:(?::?[-+?]|[\#%/])[^${}`'"\\()]*)?\} ))
  | (?P<evaluated>\$(?:\(\(|[{\[]|\\\n))
  | (?P<backticks>`(?:\\.|[^`\\])*`)
"""
_FLAGS = re.VERBOSE | re.DOTALL | re.ASCII
_QUOTED = re.compile(
    _EXPANSIONS + r"""| (?P<script>\$\() | (?P<quote>") | (?P<escape>\\[$`"\\]) | (?P<stray>`) | (?P<text>\w+|.)""",
    _FLAGS,
)
_BARE = re.compile(
    _EXPANSIONS
    + r"""
  | (?P<script>[$<>]\() | (?P<quote>\$?") | (?P<escape>\\.) | (?P<single>'[^']*') | (?P<ansi>\$'(?:\\.|[^'\\])*')
  | (?P<space>[ \t]+) | (?P<operator>&>>?|<<[<-]?|<[&>]?|>[>&|]?|\n) | (?P<stray>[;&|()'`\\]) | (?P<text>\w+|.)
""",
    _FLAGS,
)
_ANSI_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|(.))", re.S | re.A)
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))


class Operator(str):
    """A redirect's operator or a line break, as opposed to a word that is spelled like one."""


@dataclass
class Lexed:
    tokens: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    """The insides of command and process substitutions."""
    certain: bool = True
    """Whether bash is sure to read the text in this way, and to evaluate nothing else."""


def syntax(text: str) -> Node | None:
    """Parse a script. It is parsed as ASCII, so that the tree's offsets count characters."""
    # The grammar's scanner keeps here-document delimiters in a fixed buffer, and aborts the process if that overflows.
    sizes = (len(line[1]) + 8 for line in re.finditer(r"<(?=(<[-\s]*(?:\\.|[^\n])*))", text, re.DOTALL))
    if any(size > _MAX_DELIMITER_BYTES for size in itertools.accumulate(sizes)):
        return None
    return Parser(_BASH).parse(text.encode("ascii", "replace")).root_node


def plain(word: str) -> str:
    """Turn a word's marks back into their characters."""
    return word.translate(_UNMARK)


def spelled(words: Words) -> str:
    """Return shell text that lexes to these words. An unknown part is shown as `$?`."""

    def spell(word: str) -> str:
        pieces = re.split(f"({RESERVED.pattern})", word)
        safe = re.compile(rf"[\w@%+=:,./\]-]*|{RESERVED.pattern}")
        quoted = (piece if safe.fullmatch(piece) else "'" + piece.replace("'", "'\\''") + "'" for piece in pieces)
        return "".join(quoted) or "''"

    return plain(" ".join(map(spell, words))).replace(HOLE, "$?")


def lex(text: str, *, document: bool = False) -> Lexed:
    """Split shell text into words. With `document`, it is the body of a here-document and becomes one word."""
    lexed = Lexed()
    word: str | None = "" if document else None
    quoted, at, start = document, 0, 0
    while piece := (_QUOTED if quoted else _BARE).match(text, at):
        kind, source, at = piece.lastgroup, piece[0], piece.end()
        if kind in ("space", "operator"):
            before = text[start : piece.start()] if source[0] in "<>" else ""
            lexed.certain &= not re.fullmatch(r"\{.*\}|[0-9]{10,}", before)
            if word is not None and not re.fullmatch("[0-9]+", before):  # In `2>`, the digits are a descriptor.
                lexed.tokens += _expanded(word)
            lexed.tokens += [Operator(source)] * (kind == "operator")
            word, start = None, at
        elif kind == "join":
            lexed.certain &= word is None or text[at : at + 1] in (" ", "\t")
            lexed.certain &= not document
            start = at if word is None else start
        elif kind == "quote" and not document:
            word, quoted = word or "", not quoted
        elif kind == "script":
            end = _closer(text, at)
            lexed.scripts.append(text[at:end])
            lexed.certain &= end < len(text)
            word, at = (word or "") + HOLE, end + 1
        elif kind == "backticks":
            lexed.scripts.append(re.sub(r"\\([$`\\])", r"\1", source[1:-1]))
            lexed.certain &= "\\" not in source
            word = (word or "") + HOLE
        else:
            # Arithmetic, subscripts and indirection evaluate the values of variables, which can hold commands.
            lexed.certain &= kind not in ("evaluated", "stray") and (word is not None or source != "#")
            word = (word or "") + _value(kind, source, quoted)
    lexed.tokens += [] if word is None else _expanded(word)
    lexed.certain &= quoted == document
    return lexed


def _value(kind: str | None, source: str, quoted: bool) -> str:
    """Return a token's value with its quoted characters marked, for `_expanded` to read."""
    match kind:
        case "value" | "evaluated":
            return HOLE
        case "escape":
            source = source[1]
        case "single":
            source = source[1:-1]
        case "ansi":
            source = _ANSI_ESCAPE.sub(_unescaped, source[2:-1])
        case _ if not quoted:
            return source
    return source.translate(_MARK)


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3]:
        return _ANSI_LETTERS.get(escape[3], HOLE)
    code = int(escape[1], 8) if escape[1] else int(escape[2][1:], 16)
    return chr(code) if code < 128 else HOLE


def _closer(text: str, start: int) -> int:
    """Return where the substitution whose inside begins at `start` ends, or the text's end if that is unclear."""
    for closer in itertools.islice(re.compile(r"\)").finditer(text, start), _MAX_CLOSERS):
        tree = syntax(f": $( {text[start : closer.end()]}")
        if tree and not tree.has_error:
            return closer.start()
    return len(text)


def _expanded(word: str) -> list[str]:
    """Expand `{a,b}`, and swap the marks: those of quoted characters go, and what bash will still expand gets one."""
    words = [word]
    braced = word.partition("{")[2].rpartition("}")[0]
    if "," in braced or ".." in braced:
        pieces = re.split(r"\{([^{}]*)\}", word)
        choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces)]
        words = ["".join(choice) for choice in itertools.islice(itertools.product(*choices), _MAX_ALTERNATIVES + 1)]
        flat = all("," in piece for piece in pieces[1::2]) and not re.search("[{}]", "".join(pieces))
        if not flat or "" in words or len(words) > _MAX_ALTERNATIVES:
            words = [word.partition("{")[0] + HOLE]
    active = re.compile(rf"^~|[*?{'[' * (']' in word)}]|({RESERVED.pattern})")
    return [
        active.sub(lambda found: plain(found[0]) if found[1] else _MARKS[found[0]], re.sub("^~[^/]+", HOLE, word))
        for word in words
    ]
