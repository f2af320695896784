import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.encoding import decode, decode_unicode, mixes_encodings

MARKS = [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["café €\r\n", ""])
def test_a_file_reads_the_same_however_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)).text == text


@given(st.sampled_from(MARKS), st.binary(max_size=12))
def test_any_bytes_can_be_made_again_from_their_text(mark, rest):
    found = decode(mark + rest)
    assert found.encode(found.text) == mark + rest


def test_a_guess_can_be_refused():
    with pytest.raises(UnicodeDecodeError):
        decode_unicode(b"caf\xe9")


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "utf-16", "utf-8-sig", "utf-8"])
@pytest.mark.parametrize("line", ["§ 1\n", "§ 12\n"])
def test_a_line_appended_in_another_encoding_is_noticed(encoding, line):
    before = "§ 0\n".encode(encoding)

    assert mixes_encodings(before, before + line.encode("cp1252" if "utf-8" in encoding else "utf-8"))
    assert not mixes_encodings(before, f"§ 0\n{line}".encode(encoding))
    assert not mixes_encodings(before, f"§ 0\n{line}".encode())


@pytest.mark.parametrize("text", ['"groß“', "Spaß…", "CAFÉ”", "un café\xa0»"])
def test_western_text_that_is_utf_8_by_accident_takes_only_ascii(text):
    before = f"{text}\n".encode("cp1252")

    assert mixes_encodings(before, before + "für\n".encode())
    assert not mixes_encodings(before, before + b"fuer\n")
    assert not mixes_encodings(before, f"{text}\nfür\n".encode())


@pytest.mark.parametrize("text", ["ACCIÓN", "it\u2019s", "a—b", "xΔ", "groß“", "да", "a→b", "ok✓", "BŒUF", "a😀"])
def test_real_utf_8_takes_any_character(text):
    assert not mixes_encodings(text.encode(), f"{text} für".encode())
