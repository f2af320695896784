"""A model's Markdown is rendered, and can make no link, image or HTML."""

import re

import pytest
from markdown_it import MarkdownIt

from agentd_lsp.markdown import inline, sanitized, to_html

EDITOR = MarkdownIt("commonmark").enable(["table", "strikethrough"])
UNTRUSTED = [
    "[click](command:quit) ![x](http://127.0.0.1/x.png) <b>bold</b> <http://127.0.0.1>",
    "[name]\n\n[name]: http://127.0.0.1",
    "&lt;img src=x&gt; &#91;a&#93;(b) \\[a\\](b) \\\\[a](b)",
    "a | b\n--|--\n`x|![y](z)` | c",
    "`` `<b>` `` and ` <img src=x>",
    "- ```\n  <b>\n  ````\n  <img src=x>\n\n> ~~~\n> ```\n> <b>",
    "```a`b\n<script>x</script>",
    "`a`http://127.0.0.1/`<b>`",
]


@pytest.mark.parametrize("source", UNTRUSTED)
def test_links_images_and_html_stay_text(source):
    for page in (EDITOR.render(sanitized(source)), EDITOR.render(inline(source)), to_html(source)):
        assert not re.search(r"<(a|img|b|script)\b", page), page
    assert "://" not in re.sub(r"(?s)<code.*?</code>", "", EDITOR.render(sanitized(source)))


def test_emphasis_lists_and_code_are_kept():
    source = "It is **wrong** in `total()`, for line_count:\n\n1. first\n2. *second*\n\n```python\nx = a[0] < 1\n```"

    assert sanitized(source) == source
