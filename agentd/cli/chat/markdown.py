"""Turn Markdown that arrives line by line into rows for a terminal."""

from __future__ import annotations

from functools import lru_cache

from markdown_it import MarkdownIt
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from agentd.terminal import visible

# Rich shows nothing of HTML (such as `List<int>`), of link definitions or of an image's address, so they stay text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["reference", "image"])
_THEME = Theme({"markdown.code": "cyan"})
_CODE_LINES = 12


class _Code(CodeBlock):
    """A code block in the terminal's own colours and at the margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(self.text.plain.removesuffix("\n"), self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(TableElement):
    """A table that folds a long word, which Rich would cut short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "table_open": _Table}


def split(source: str) -> tuple[str, str, bool]:
    """Return the part that later lines cannot change, the rest, and whether the cut is inside a block of code."""
    blocks = [token for token in _PARSER.parse(source) if token.level == 0 and token.map]
    if not blocks:
        return "", "", False
    last, lines = blocks[-1], source.split("\n")
    assert last.map
    start = last.map[0]
    if last.type == "fence" and (code := last.content.count("\n")) > _CODE_LINES:
        return "\n".join([*lines[: start + code], ""]), "\n".join([lines[start], *lines[start + code :]]), True
    return "\n".join(lines[:start]), "\n".join(lines[start:]), False


@lru_cache(maxsize=2)
def render(source: str, columns: int, color: bool) -> str:
    markdown = _Markdown("", hyperlinks=False)
    markdown.parsed = _PARSER.parse(visible(source))
    for token in (child for block in markdown.parsed for child in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"

    def painted(segment: Segment) -> str:
        text = visible(segment.text)  # Again, since an entity such as `&#x202e;` has been decoded by now.
        return segment.style.render(text, color_system=ColorSystem.STANDARD) if color and segment.style else text

    rows = Console(width=columns, theme=_THEME).render_lines(markdown, pad=False)
    text = "\n".join("".join(map(painted, _trimmed(row))) for row in rows)
    # Rich puts an empty row before a list, a quote or a table. In code, one is the author's.
    return text if markdown.parsed and markdown.parsed[0].type == "fence" else text.strip("\n")


def _trimmed(row: list[Segment]) -> list[Segment]:
    while row and not row[-1].text.strip():
        row = row[:-1]
    return [*row[:-1], row[-1]._replace(text=row[-1].text.rstrip())] if row else []
