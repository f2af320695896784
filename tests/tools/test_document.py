"""What the model cannot see survives what it writes."""

import codecs
from itertools import count

import pytest

from agentd.secrets import mask
from tests.support.agent import KEY_LINES, PRIVATE_KEY, TOKEN

FORMS = {
    "LF": lambda text: text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "no final newline": lambda text: text[:-1].encode(),
    "CRLF, no final newline": lambda text: text[:-1].replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "UTF-16 LE": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_keeps_its_form_and_mode_through_edit_and_write(writer, form):
    assert writer.has_read(FORMS[form]("café\ntea\nend\n")) == "    1\tcafé\n    2\ttea\n    3\tend"
    (writer.root / "a.txt").chmod(0o751)

    writer.edit("café\ntea", "café\nthé\nmilk")
    assert writer.bytes() == FORMS[form]("café\nthé\nmilk\nend\n")
    for content in ("crème\nmilk\n", "crème\r\nsugar"):
        writer("Write", file_path="a.txt", content=content)
        assert writer.bytes() == FORMS[form]("\n".join(content.split()) + "\n")
    assert (writer.root / "a.txt").stat().st_mode & 0o777 == 0o751


def test_each_line_of_a_mixed_file_keeps_its_own_ending(writer):
    writer.has_read(b"a\r\nb\nc\r\nd\ne\n")

    writer.edit("a\nb\nc\nd", "a\nb\nC\nnew\nd")
    assert writer.bytes() == b"a\r\nb\nC\r\nnew\r\nd\ne\n"
    writer("Write", file_path="a.txt", content="b\nC\nnew\nD\ne\n")
    assert writer.bytes() == b"b\nC\r\nnew\r\nD\ne\n"


def test_an_edit_that_is_only_about_the_final_newline_changes_it(writer):
    writer.has_read(b"a\r\nb")
    writer.edit("b", "b\n")
    assert writer.bytes() == b"a\r\nb\r\n"


def test_bytes_that_stand_for_no_character_are_shown_as_escapes_and_written_back(writer):
    assert writer.has_read(b"\x81 one\n\xfe\n") == "    1\t\\udc81 one\n    2\tþ"
    writer.edit("\\udc81 one", "two \\udc81")
    assert writer.bytes() == b"two \x81\n\xfe\n"


def test_a_character_that_the_encoding_lacks_is_refused(writer):
    writer.has_read(b"caf\xe9\n")
    assert "cp1252" in writer.edit("café", "茶").text
    assert writer.bytes() == b"caf\xe9\n"


@pytest.mark.parametrize(
    "comment",
    [
        "合計を計算する".encode("cp932"),
        "テスト".encode("cp932"),
        "привет и мир".encode("cp1251"),
        "计算总数".encode("gbk"),
        "„groß“".encode("cp1252"),
        "café naïve".encode() + b" \xff",
    ],
)
def test_a_file_in_an_unknown_encoding_takes_only_ascii(writer, comment):
    writer.has_read(b"# %s\nx = 1\n" % comment)

    for added in ("é", "日本"):
        assert "encoding is unknown" in writer.edit("x = 1", f"x = 1  # {added}").text
    writer.edit("x = 1", "x = 2")

    assert writer.bytes() == b"# %s\nx = 2\n" % comment


def test_western_text_stays_western_though_some_of_its_bytes_could_be_utf_8(writer):
    assert "groß“" in writer.has_read("# Käse, Öl, Müsli: „groß“\nx = 1\n".encode("cp1252"))
    writer.edit("x = 1", "x = 1  # für 2 €")
    assert writer.bytes().decode("cp1252") == "# Käse, Öl, Müsli: „groß“\nx = 1  # für 2 €\n"


def test_a_mask_matches_its_secret_and_is_written_as_it_in_any_file(writer):
    writer.has_read(f"old = '{TOKEN}'\n")

    writer.edit(f"old = '{mask(TOKEN)}'", f"new = ['{mask(TOKEN)}']")
    writer("Write", file_path=".env", content=f"KEY={mask(TOKEN)}\n")

    assert writer.bytes().decode() == f"new = ['{TOKEN}']\n"
    assert writer.bytes(".env").decode() == f"KEY={TOKEN}\n"


def test_a_private_key_can_be_indented_by_its_masks(writer):
    writer.has_read(PRIVATE_KEY.replace("\n", "\r\n"))
    writer("Write", file_path="a.txt", content=mask(PRIVATE_KEY).replace("\n[", "\n  ["))
    assert writer.bytes().decode().split("\r\n")[1:-2] == [f"  {line}" for line in KEY_LINES]


def test_a_mask_of_nothing_is_refused_unless_the_file_holds_that_very_text(writer):
    writer.has_read("a = 1\nb = '[masked:0000]'\n")

    assert "not the mask of a secret" in writer.edit("a = 1", "a = '[masked:1111]'").text
    writer.edit("b = '[masked:0000]'", "c = '[masked:0000]'")

    assert writer.bytes() == b"a = 1\nc = '[masked:0000]'\n"


def test_text_inside_a_secret_never_matches(writer):
    writer.has_read(f"ghp = '{TOKEN}'\n")

    assert writer.edit(f"'{TOKEN[:8]}", "'").is_error
    writer.edit("ghp", "key", replace_all=True)

    assert writer.bytes().decode() == f"key = '{TOKEN}'\n"


def test_a_secret_stays_masked_when_an_edit_takes_away_what_marked_it(writer):
    value = TOKEN[4:24]
    writer.has_read(f"password = '{value}'\n")

    preview = writer.ask("preview", "Edit", file_path="a.txt", old_string="password", new_string="word")
    writer.edit("password", "word")

    assert writer.bytes().decode() == f"word = '{value}'\n"
    assert value not in preview + writer("Read", file_path="a.txt").text


def test_two_secrets_with_one_mask_are_never_swapped(writer):
    by_mask = {}
    tokens = (f"{TOKEN[:-4]}{number:04}" for number in count())
    second = next(token for token in tokens if by_mask.setdefault(mask(token), token) != token)
    label, first = mask(second), by_mask[mask(second)]
    writer.has_read(f"a = {first}\nb = {second}\n")

    assert "more than one" in writer("Write", file_path="a.txt", content=f"c = {label}\n").text
    writer("Write", file_path="a.txt", content=f"top\na = {label}\nb = {label}\n")
    writer.edit(f"b = {label}", f"c = {label}")

    assert writer.bytes().decode() == f"top\na = {first}\nc = {second}\n"
