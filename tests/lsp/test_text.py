"""Edits and positions as the protocol counts them."""

from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from agentd_lsp.text import DocumentText
from tests.support.lsp import TestEditor

texts = st.lists(st.sampled_from(["a", "😀", "é", "\f", "\u2028", " ", "\n"]), max_size=12).map("".join)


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


def test_a_byte_order_mark_in_the_text_is_kept():
    assert DocumentText("\ufeffa\n", "utf-16").edits_to("a\n") == []
