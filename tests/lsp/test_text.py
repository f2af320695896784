"""Edits and positions, and finding a finding's code again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from agentd.encoding import decode
from agentd.protocol import Excerpt, Finding
from agentd.secrets import mask
from agentd_lsp.placing import place
from agentd_lsp.text import DocumentText
from tests.support.lsp import TestEditor

texts = st.lists(st.sampled_from(["a", "😀", "é", "\f", "\u2028", " ", "\n"]), max_size=12).map("".join)
TWINS = "def a():\n    one()\n    return None\n" + "\n" * 8 + "def b():\n    two()\n    return None\n"


@given(texts, texts, st.sampled_from(["utf-8", "utf-16"]), st.booleans())
def test_edits_turn_one_text_into_the_other_and_keep_its_line_ends(old, new, encoding, crlf):
    ending = "\r\n" if crlf and "\n" in old else "\n"
    editor = TestEditor.__new__(TestEditor)
    editor.codec, editor.unit = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}[encoding]
    editor.buffers, editor.versions = {"f": old.replace("\n", ending)}, {"f": 0}
    editor._change = editor.buffers.__setitem__
    edits = DocumentText(editor.buffers["f"], encoding).edits_to(new)

    change = types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier("f", 0), edits)
    editor.apply_edit(types.WorkspaceEdit(document_changes=[change]))

    assert editor.buffers["f"] == new.replace("\n", ending)


def finding(quote, line, around, **more):
    excerpt = Excerpt(start=line - len(around), before=len(around), lines=[*around, quote])
    fields = {"id": "f", "path": "f.py", "severity": "high", "title": "", "explanation": "", "source": "model"}
    return Finding(**fields, quote=quote, line=line, end_line=line, excerpt=excerpt, **more)


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        (TWINS, range(2, 3)),
        ("\n" * 10 + TWINS, range(12, 13)),
        (TWINS.replace("    one()", "    one()\n    more()"), range(3, 4)),
        (TWINS.replace("return None", "return 1", 1), None),
        ("", None),
    ],
)
def test_a_finding_follows_its_own_line_and_not_a_twin(source, lines):
    assert place(finding("    return None", 3, ["def a():", "    one()"]), DocumentText(source, "utf-16")) == lines


@pytest.mark.parametrize("line", ['KEY = "{}"', "KEY={}", "a={0} b={0};"])
@pytest.mark.parametrize("other", ["${KEY_FROM_THE_ENVIRONMENT}", "os.environ"])
def test_a_masked_secret_is_found_until_it_is_replaced(line, other):
    token = "ghp_" + "x7Qm2Lp9Zr4Tv8Kc1Nb6Hd3Wf5Yg0Js2AeUo"
    secret = finding(mask(line.format(token)), 1, [])

    assert token not in secret.quote
    assert place(secret, DocumentText(f"\n{line.format(token)}\n", "utf-16")) == range(1, 2)
    assert place(secret, DocumentText(f"{line.format(other)}\n", "utf-16")) is None


def test_a_finding_on_a_line_longer_than_its_quote_is_found():
    line = "data = [" + "1, " * 5000 + "]"

    assert place(finding(line[:8000], 1, []), DocumentText(f"\n{line}\n", "utf-16")) == range(1, 2)
    assert place(finding(line[:8000], 1, []), DocumentText("data = []\n", "utf-16")) is None


@pytest.mark.parametrize(("word", "encoding"), [("café", "latin-1"), ("мир", "cp1251")])
def test_a_finding_is_found_in_a_file_whose_encoding_the_editor_knows_better(word, encoding):
    line = f'name = "{word}"'

    for quote in (decode(line.encode(encoding)).text, line.encode(encoding).decode(errors="replace")):
        assert place(finding(quote, 1, []), DocumentText(f"{line}\n", "utf-16")) == range(1)
        assert place(finding(quote, 1, []), DocumentText('name = ""\n', "utf-16")) is None


def test_a_byte_order_mark_in_the_text_is_kept():
    assert DocumentText("\ufeffa\n", "utf-16").edits_to("a\n") == []


def test_a_finding_about_removed_code_follows_typing_above_it():
    removed, above = finding("assert x", 2, ["def f(x):"], removed=True), "import os\n" * 9

    assert place(removed, DocumentText(above + "def f(x):\n    return x\n", "utf-16")) == range(10, 11)
    assert place(removed, DocumentText(above + "def f(x):\n    assert x\n    return x\n", "utf-16")) is None


def test_a_finding_about_removed_code_goes_when_that_is_back():
    removed = finding("assert x", 2, ["def f(x):"], removed=True)

    assert place(removed, DocumentText("def f(x):\n    return x\n", "utf-16")) == range(1, 2)
    assert place(removed, DocumentText("def f(x):\n    assert x\n    return x\n", "utf-16")) is None
