"""Conflict markers that a change adds."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agentd.codebase.languages import parse
from agentd.codebase.source import Source
from agentd.review.checks.hit import Hit
from agentd.review.checks.places import is_fixture
from agentd.review.files import ChangedFile

_OPEN, _MIDDLE, _CLOSE = "<<<<<<< ", "=======", ">>>>>>> "
_PROSE = re.compile(r"(?i:\.(?:md|mdx|markdown|rst|txt|adoc|asciidoc|org|eml|mbox|log))$|(?:^|/)[A-Z]+$")
_PATCHES = (".patch", ".diff", ".rej")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})(.*)")
_HEREDOC = re.compile(r"""(?<!<)<<[-~]?\s?\\?["']?([A-Za-z_]\w*)""")
_LITERAL = re.compile("string|heredoc|nowdoc|text_block")


def conflict_markers(file: ChangedFile) -> Iterator[Hit]:
    source = file.new
    if not source or not (b"<" * 7 in source.data or b">" * 7 in source.data):
        return
    is_data = is_fixture(file.path) or file.path.endswith(_PATCHES)
    for first, last in _conflicts(source):
        if first not in file.added and last not in file.added:
            continue
        is_quoted = is_data or (
            file.skipped != "lock file" and all(_is_quoted(source, number) for number in {first, last})
        )
        title = "Leftover conflict marker" if first == last else "Unresolved merge conflict"
        advice = "Keep the lines that belong and delete the markers."
        if is_quoted:
            advice += " Dismiss this if they are an example."
        yield Hit("conflict-marker", source, first, last, "medium" if is_quoted else "high", title, advice)


def _conflicts(source: Source) -> Iterator[tuple[int, int]]:
    """Yield the first and last line of each conflict. For a marker that stands alone, the two are the same."""
    alone: list[int] = []
    opened = divided = 0
    for number, text in enumerate(source.lines, 1):
        line = f"{text} "  # A marker may have lost its label.
        if line.startswith(_OPEN):
            alone.append(opened := number)
        elif line.rstrip() == _MIDDLE:
            divided = number
        elif line.startswith(_CLOSE) and 0 < opened < divided:
            yield alone.pop(), number
            opened = 0
        elif line.startswith(_CLOSE):
            alone.append(number)
            opened = 0
    # A banner such as `<<<<<<< title >>>>>>>` has arrows after its label too. In prose, arrows also quote a mail.
    label = r"[\w./-]+" if _PROSE.search(source.path) else r"[^<>]*"
    yield from ((number, number) for number in alone if re.fullmatch(label, source.lines[number - 1][8:]))


def _is_quoted(source: Source, line: int) -> bool:
    if source.language:
        point = (line - 1, 1)
        node = parse(source.language, source.data).root_node.descendant_for_point_range(point, point)
        return any(
            candidate and _LITERAL.search(candidate.type) and not candidate.has_error
            for candidate in (node, node and node.parent)
        )
    before = source.lines[: line - 1]
    if _PROSE.search(source.path):
        return _in_fence(before) or (source.path.endswith("doc") and before.count("----") % 2 == 1)
    return sum(text.count('"""') + text.count("'''") for text in before) % 2 == 1 or _in_heredoc(source, line)


def _in_fence(lines: list[str]) -> bool:
    opener = ""
    for fence in filter(None, map(_FENCE.match, lines)):
        if not opener:
            opener = fence[1]
        elif fence[1].startswith(opener) and not fence[2].strip():
            opener = ""
    return bool(opener)


def _in_heredoc(source: Source, line: int) -> bool:
    ends = {text.strip(): number for number, text in enumerate(source.lines, 1)}
    end = ""
    for number, text in enumerate(source.lines[: line - 1], 1):
        if end and text.strip() == end:
            end = ""
        elif not end and (start := _HEREDOC.search(text)) and ends.get(start[1], 0) > number:
            end = start[1]
    return bool(end)
