"""A review as Markdown, read back as a forge would render it."""

import re

from bs4 import BeautifulSoup
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentd.cli.markdown import summary
from agentd.protocol import Coverage, Finding, Review, ReviewReport
from tests.support.project import BUG, CART

PIECES = ["@ada", "![x](//example.test/x.png)", "<img src=x>", "&#64;ada", "https://example.test", "www.example.test"]
PIECES += ["#12", "`", "``", "\n```\n", "\n```suggestion\n", "\\", " ", "\n", "\n\n", "\r", "/close", "<!--", "*", "a"]


def report_with(words, count=1):
    fields = dict.fromkeys(
        ("path", "title", "explanation", "suggestion", "reason", "regraded", "unmatched_quote"), words
    )
    finding = Finding(**BUG | fields, id="abc123", end_line=3, source="model")
    review = Review(
        status="incomplete",
        reason=words,
        base="a",
        head="b",
        depth="quick",
        notes=[words],
        findings=[finding] * count,
        dismissed=[finding],
        coverage=[Coverage(path=words, read="none", why=words)],
    )
    return ReviewReport(review=review, extent=words, blocking=[], sarif=None)


@settings(max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
@example("`a`@ada `@ada")
def test_untrusted_text_stays_text(words):
    page = BeautifulSoup(MarkdownIt().render(summary(report_with(words))), "html.parser")

    assert {tag.name for tag in page.find_all()} <= {"h3", "p", "strong", "code", "pre", "ul", "li", "hr"}
    assert not page.select("code[class]") and "Dismissed:" in [tag.text for tag in page.find_all("strong")]
    for code in page.find_all("code"):
        code.replace_with(" ")
    assert not re.search(r"@|://|www\.|#\d", page.text)


def test_a_long_report_fits_a_comment_and_keeps_what_was_not_read():
    text = summary(report_with("word " * 500, count=100))
    assert len(text) < 65_000 and "**Not read:**" in text and "does not fit" in text


def test_a_branch_is_reviewed_from_its_merge_base_without_a_checkout(keyless):
    keyless.git("switch", "--quiet", "--create", "topic")
    keyless.commit({"cart.py": CART.replace("sum(prices)", "sum(prices")})
    keyless.commit({"notes.txt": "More.\n"})
    keyless.git("switch", "--quiet", "main")
    keyless.commit({"later.py": "later = (\n"})
    keyless.git("push", "--quiet", "origin", "main")

    done = keyless.agentd("review", "--branch", "topic", "--format", "markdown")

    assert done.returncode == 1 and keyless.git("branch", "--show-current") == "main"
    assert "1 finding, 1 blocking" in done.stdout and "`cart.py:2`" in done.stdout
    assert "2 commits up to" in done.stdout and "no model read the change" in done.stdout
    assert "no branch is named 'nope'" in keyless.agentd("review", "--branch", "nope").stderr
