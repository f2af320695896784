"""Render a model's Markdown, which is not trusted: emphasis, lists and code stay, and links, images and HTML are text.

The Markdown is parsed and then written anew, so it does not matter where an editor's parser differs from this one.
"""

from __future__ import annotations

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from agentd.terminal import one_line, visible

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["link", "image", "autolink", "reference"])
# A word that could become markup or a link is written as code, since Neovim would show the backslashes of escapes.
_MARKUP = re.compile(r"[\\`*\[\]<|~]|&#?\w+;|\b_|_\b|\$\(|://|www\.|\w@\w|mailto:|xmpp:", re.I)
_BLOCK_MARK = re.compile(r"^(\d+(?=[.)])|(?=[-+#>=:]))")


def to_html(source: str) -> str:
    return str(_PARSER.render(_cleaned(source)))


@lru_cache(maxsize=1024)
def sanitized(source: str) -> str:
    source = _cleaned(source)
    return _blocks(SyntaxTreeNode(_PARSER.parse(source)), source.split("\n"))


def inline(source: str) -> str:
    """Return one line, such as a title."""
    [line] = SyntaxTreeNode(_PARSER.parseInline(one_line(source))).children
    return _BLOCK_MARK.sub(r"\1\\", _spans(line).strip())


def code(text: str) -> str:
    text = one_line(text)
    ticks, padding = _ticks_around(text, 1), " " * ("`" in text)
    return f"{ticks}{padding}{text}{padding}{ticks}" if text else ""


def fenced(text: str, language: str = "text") -> str:
    ticks = _ticks_around(text, 3)
    return "\n".join([ticks + language, _cleaned(text).strip("\n"), ticks])


def _cleaned(text: str) -> str:
    return visible(text.replace("\r\n", "\n"))


def _ticks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _blocks(parent: SyntaxTreeNode, lines: list[str]) -> str:
    return "\n\n".join(_block(node, lines) for node in parent.children)


def _block(node: SyntaxTreeNode, lines: list[str]) -> str:
    match node.type:
        case "paragraph":
            return _BLOCK_MARK.sub(r"\1\\", _spans(node).strip())
        case "heading":
            return f"#### {_spans(node)}"
        case "fence" | "code_block":
            return fenced(node.content, node.info if re.fullmatch(r"[\w+#-]+", node.info) else "text")
        case "table" if node.map:  # In a table, a bar would end a piece of code early.
            return fenced("\n".join(lines[slice(*node.map)]))
        case "blockquote":
            return "> " + _blocks(node, lines).replace("\n", "\n> ")
        case "bullet_list" | "ordered_list":
            items = []
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                mark = "- " if node.type == "bullet_list" else f"{number}. "
                items.append(mark + _blocks(item, lines).replace("\n", "\n" + " " * len(mark)))
            return "\n".join(items)
        case _:
            return "---"


def _spans(node: SyntaxTreeNode) -> str:
    match node.type:
        case "text":
            words = one_line(node.content).split(" ")
            text = " ".join(code(word) if _MARKUP.search(word) else word for word in words)
            return re.sub("`$", "` ", re.sub("^`", " `", text))  # Its ticks must not join those of code beside it.
        case "code_inline":
            return code(node.content)
        case "softbreak" | "hardbreak":
            return " "
        case _:
            mark = {"em": "*", "strong": "**"}.get(node.type, "")
            return mark + "".join(map(_spans, node.children)) + mark
