"""Take a script apart into the commands that it runs, the files that it opens, and the parts that are unclear."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tree_sitter import Node

from agentd.policy.shell.programs import Use, effects
from agentd.policy.shell.words import (
    ASSIGNMENT,
    GLOB,
    HOLE,
    HOME,
    RESERVED,
    UNKNOWN,
    Operator,
    Words,
    lex,
    plain,
    spelled,
    syntax,
)
from agentd.policy.shell.wrappers import unwrap

MAX_CHARS = 32_000
_MAX_DEPTH = 100
_MAX_STEPS = 5_000
_GLOB_STEPS = 50
_MAX_FOLDERS = 16

# Assignments that cannot change which program runs, or what it touches.
_HARMLESS = re.compile(
    r"(CI|COLUMNS|FORCE_COLOR|LANG|LC_[A-Z]+|NO_COLOR|NODE_ENV|PYTHONDONTWRITEBYTECODE|PYTHONUNBUFFERED"
    r"|RUST_BACKTRACE|RUST_LOG|TERM|TZ)=[\w.-]*"
)
_SHELL_VARIABLE = re.compile(r"[a-z][a-z0-9]*=")
_SIMPLE = re.compile(r"(declaration_|unset_|test_)?command|variable_assignments?|(file|herestring)_redirect")
_COMPOUND = re.compile(r"\w+_(statement|clause)|program|pipeline|subshell|do_group|case_item|negated_command|list")
_BLANK = re.compile(r"(?:[ \t\n]|\\\n)*")
_WORD_END = re.compile(r"(?:\\\n)*(?:[ \t\n;&|()<>]|\Z)")
_COMMAND_END = re.compile(r"(?:\\\n)*(?:[ \t](?:[ \t]|\\\n)*#|(?:[ \t]|\\\n)*(?:[\n;|)]|&(?!>)|\Z))")

Folders = frozenset[str]
"""The folders in which the shell may be by now. A `cd` can fail, so there may be several."""
_Flow = tuple[Folders, Folders]
"""The possible folders after a statement: first if it succeeded, and then in any case."""


@dataclass(frozen=True)
class Access:
    """A command's use of one file."""

    use: Use
    path: str
    """The absolute path, which may hold the marks that `words` describes."""


@dataclass(frozen=True)
class ProgramRun:
    """One simple command, with what is known of its effects."""

    assignments: Words
    words: Words
    folders: Folders
    files: tuple[Access, ...] = ()
    read_only: bool = False
    reads_unnamed_files: bool = False
    transparent: bool = False
    """Whether it only wraps another command or sets a shell variable, so that only deny and ask rules apply."""
    from_xargs: bool = False
    """Whether the last word stands for what a plain `xargs` appends."""

    @property
    def significant(self) -> Words:
        """Return the words without the assignments that cannot change what runs."""
        return (*(word for word in self.assignments if not _HARMLESS.fullmatch(word)), *self.words)


@dataclass(frozen=True)
class Unresolved:
    """A piece of a script whose effect cannot be known without running it."""

    source: str


Part = ProgramRun | Access | Unresolved
"""An Access among the parts is a redirect."""


class _TooComplex(Exception):
    """The script is too deep or too long to follow."""


def parts(command: str, folder: str, home: str) -> list[Part]:
    """List what a command would do if it were started in `folder`."""
    if len(command) > MAX_CHARS or RESERVED.search(command):
        return [Unresolved(command)]
    walk = _Walk(home)
    try:
        walk.script(command, frozenset([folder]), 0)
    except _TooComplex:
        walk.parts.append(Unresolved(command))
    return walk.parts


class _Walk:
    """A walk over a script's syntax tree. It trusts the tree only where that accounts for all of the text."""

    def __init__(self, home: str) -> None:
        self.parts: list[Part] = []
        self._home = home
        self._steps = 0
        self._visited: set[str] = set()

    def script(self, text: str, folders: Folders, depth: int) -> Folders:
        """Visit a script, and return the folders in which it may end."""
        self._spend(len(text) // 50, depth)
        self._visited |= folders
        known = plain(text).replace(HOLE, "$?")
        tree = syntax(known)
        self._require(tree is not None and not tree.has_error and not UNKNOWN.search(text), known)
        return self._sequence(known, tree.children, 0, len(known), folders, depth + 10) if tree else folders

    def _spend(self, steps: int, depth: int) -> None:
        self._steps += steps + 1
        if self._steps > _MAX_STEPS or depth > _MAX_DEPTH:
            raise _TooComplex

    def _require(self, certain: object, source: str) -> None:
        """Record the source as unresolved, unless the condition holds under which it was understood."""
        if not certain:
            self.parts.append(Unresolved(source))

    def _require_no_gaps(self, text: str, nodes: Sequence[Node], start: int, end: int) -> None:
        """Require that only blanks lie between the nodes, since the grammar skips text that it cannot parse."""
        edges = [start, *(edge for node in nodes for edge in node.byte_range), end]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        self._require(all(_BLANK.fullmatch(text[left:right]) for left, right in gaps), text[start:end])

    def _sequence(
        self,
        text: str,
        nodes: Sequence[Node],
        start: int,
        end: int,
        folders: Folders,
        depth: int,
        redirects: Sequence[Node] = (),
    ) -> Folders:
        self._require_no_gaps(text, nodes, start, end)
        for node in nodes:
            folders = self._node(text, node, folders, depth + 1, redirects if node is nodes[-1] else ())[1]
        return folders

    def _node(self, text: str, node: Node, folders: Folders, depth: int, redirects: Sequence[Node] = ()) -> _Flow:
        """Visit a node. The grammar hangs redirects on a whole list or pipeline, so they go to its last command."""
        self._spend(0, depth)
        kind, children, (start, end) = node.type, node.children, node.byte_range
        source = text[start:end]
        if _SIMPLE.fullmatch(kind):
            return self._simple(text, start, end, redirects, folders, depth)
        if kind == "redirected_statement":
            if children[0].type.endswith("_redirect"):
                return self._simple(text, start, start, [*children, *redirects], folders, depth)
            return self._node(text, children[0], folders, depth + 1, [*children[1:], *redirects])
        if kind == "list" and len(children) == 3:
            self._require_no_gaps(text, children, start, end)
            succeeded, anyhow = self._node(text, children[0], folders, depth + 1)
            both = children[1].type == "&&"
            last = self._node(text, children[2], succeeded if both else anyhow, depth + 1, redirects)
            return last[0] if both else succeeded | last[0], anyhow | last[1]
        if kind in ("list", "pipeline", "negated_command"):
            after = self._sequence(text, children, start, end, folders, depth, redirects)
            return after, after
        after = self._simple(text, end, end, redirects, folders, depth)[1] if redirects else folders
        if _COMPOUND.fullmatch(kind) or kind in ("function_definition", "ERROR"):
            inside = self._sequence(text, children, start, end, folders, depth)
            # A function runs anywhere and under any name, and each round of a loop starts where the last one ended.
            moves = kind in ("for_statement", "while_statement") and inside != folders
            self._require(kind != "function_definition" and not moves, source)
            # In some places the grammar takes arithmetic for two subshells.
            self._require(not re.match(r"\((\\\n)*\(", source), source)
            after |= folders if kind == "subshell" else inside
        elif kind == "variable_name":
            self._run((f"{source}={HOLE}",), None, folders, depth)
        elif not node.is_named:
            keyword = kind.isalpha() or kind in ("{", "}", "!")
            self._require(kind != "((" and (not keyword or _WORD_END.match(text, end)), text[start:])
        elif kind != "comment":
            tokens = self._lex(source, folders, depth)
            self._require(
                _WORD_END.match(text, end) and not any(isinstance(token, Operator) for token in tokens), source
            )
        return after, after

    def _lex(self, source: str, folders: Folders, depth: int, *, document: bool = False) -> list[str]:
        """Split source into tokens, and visit the scripts of its substitutions."""
        lexed = lex(source, document=document)
        self._require(lexed.certain, source)
        for script in lexed.scripts:
            self.script(script, folders, depth)
        return lexed.tokens

    def _simple(
        self, text: str, start: int, end: int, redirects: Sequence[Node], folders: Folders, depth: int
    ) -> _Flow:
        """Visit a simple command and its redirects. Its words are lexed from the text, and not taken from the tree."""
        stdin, rest = None, list[Node]()
        for redirect in redirects:
            self._require(stdin is None, text[start:])
            if redirect.type == "heredoc_redirect":
                line = [node for node in redirect.children if node.type not in ("heredoc_body", "heredoc_end")]
                own = list(itertools.takewhile(lambda n: n.type not in ("pipeline", "&&", "||", "comment"), line))
                end, rest = own[-1].end_byte, line[len(own) :]
                stdin = self._document(text, redirect, line, folders, depth)
            else:
                end = redirect.end_byte
        source = text[start:end]
        tokens = self._lex(source, folders, depth)
        operators = [token for token in tokens if isinstance(token, Operator)]
        documents = operators.count(Operator("<<")) + operators.count(Operator("<<-"))
        self._require(_COMMAND_END.match(text, end) and documents == (stdin is not None), source)
        words: list[str] = []
        remaining = iter(tokens)
        for token in remaining:
            if not isinstance(token, Operator):
                words.append(token)
            elif token == "\n":  # After a long pipeline the grammar runs lines together, and with them their `&&`s.
                self._require(stdin is None, source)
                self._run(tuple(words), stdin, folders, depth)
                folders, words = frozenset(self._visited), []
            else:
                target = next(remaining, Operator())
                self._require(not isinstance(target, Operator), source)
                stdin = target if token == "<<<" else stdin
                self._redirect(token, target, folders)
        flow = self._run(tuple(words), stdin, folders, depth)
        if rest:
            after = self._sequence(text, rest, end, rest[-1].end_byte, flow[1], depth)
            return after | {HOLE} if after != flow[1] else after, after
        return flow

    def _document(self, text: str, redirect: Node, line: list[Node], folders: Folders, depth: int) -> str:
        """Read a here-document's body. The grammar misses substitutions in it, and ends it on a mere prefix."""
        head = re.compile(r"""<<(-?)[ \t]*(?:(['"])([\w.-]+)\2|(\\?)([\w.-]+))(?=[ \t\n|&>])[^\n]*\n""")
        opening = head.search(text, redirect.start_byte)
        if not opening or text[redirect.start_byte : opening.start()].strip("0123456789"):
            self._require(False, text[redirect.start_byte :])
            return ""
        delimiter, start = opening[3] or opening[5], opening.end()
        last = re.compile(rf"^[ \t]*{re.escape(delimiter)}.*", re.MULTILINE).search(text, start)
        closes = last and last[0].lstrip("\t" if opening[1] else "") == delimiter and last.end() == redirect.end_byte
        one_line = line[-1].end_byte < start and not text[line[-1].end_byte : start].strip(" \t\n")
        self._require(closes and one_line and text[start - 2] != "\\", text[redirect.start_byte :])
        body = text[start : last.start() if last else len(text)]
        return body if opening[2] or opening[4] else " ".join(self._lex(body, folders, depth, document=True))

    def _redirect(self, operator: str, target: str, folders: Folders) -> None:
        if operator.endswith("&"):  # Bash expands this target twice, so only a plain one is understood.
            if re.fullmatch(r"[0-9]+-?|-", target):
                return
            self._require(re.fullmatch(r"[\w./][\w./-]*", target), operator + spelled((target,)))
        if not operator.startswith("<<"):
            self.parts += self._accesses("read" if operator == "<" else "write", target, folders)

    def _accesses(self, use: Use, word: str, folders: Folders) -> list[Access]:
        self._spend(len(folders) * (_GLOB_STEPS if GLOB.search(word) else 1), 0)
        word = word.replace(HOME, self._home)
        paths = {posixpath.join(folder, word) for folder in folders} - {"/dev/null"}
        return [Access(use, path) for path in sorted(paths)]

    def _run(self, words: Words, stdin: str | None, folders: Folders, depth: int, *, from_xargs: bool = False) -> _Flow:
        """Record a program's run, and then whatever that program would run itself."""
        self._spend(len(words) // 10, depth)
        assignments = tuple(itertools.takewhile(ASSIGNMENT.match, words))
        source, words = spelled(words), words[len(assignments) :]
        # Bash evaluates some variables (PS4, BASH_ENV, integers), and with them any substitution in their values.
        self._require(not any(re.search(r"\$\(|`", word) for word in assignments), source)
        if not words:
            local = all(_SHELL_VARIABLE.match(word) or _HARMLESS.fullmatch(word) for word in assignments)
            self.parts += [ProgramRun(assignments, (), folders, transparent=local)] if assignments else []
            return folders, folders
        self._require(not UNKNOWN.search(words[0]), source)
        program, arguments = posixpath.basename(words[0]).lower(), words[1:]
        inner, does = unwrap(program, arguments, stdin), effects(program, arguments)
        self._require(inner.certain, source)
        # What is known of `ls` says nothing about `./ls` or `PATH=. ls`.
        genuine = program == words[0] and all(map(_HARMLESS.fullmatch, assignments))
        files = tuple(access for use, word in does.files for access in self._accesses(use, word, folders))
        read_only, transparent = genuine and does.read_only, genuine and inner.transparent
        self.parts.append(
            ProgramRun(assignments, words, folders, files, read_only, does.reads_unnamed_files, transparent, from_xargs)
        )
        if words[0] in ("cd", "pushd", "popd"):
            moved = self._moved(words, folders)
            self._visited |= moved
            return moved, folders | moved
        after = folders
        for command in inner.commands:
            within = frozenset([HOLE]) if {"-execdir", "-okdir"} & set(arguments) else folders
            after |= self._run(command, stdin, within, depth + 5, from_xargs=words == ("xargs", *command[:-1]))[1]
        for script in inner.scripts:
            after |= self.script(script, folders, depth)
        after = after if program in ("builtin", "command", "eval", "time") else folders
        return after, after

    def _moved(self, words: Words, folders: Folders) -> Folders:
        """Return the folders to which a `cd`, `pushd` or `popd` may lead."""
        target = words[-1].replace(HOME, self._home)
        simple = words[0] != "popd" and len(words) > 1 and words[1:-1] in ((), ("--",))
        if not simple or target.startswith(("-", "+")) or UNKNOWN.search(target) or len(folders) > _MAX_FOLDERS:
            return frozenset([HOLE])
        paths = (posixpath.join(folder, target) for folder in folders)
        return frozenset(HOLE if HOLE in path else posixpath.normpath(path) for path in paths)
