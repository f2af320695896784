"""Read a file's bytes as text, in the same way in a review, an editor and an agent's tools."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import NamedTuple

# Latin-1 can read any bytes, so nothing is ever lost or replaced.
_WITHOUT_A_MARK = ["utf-8", "cp1252", "latin-1"]
_EMPTY_FILES = {"\ufeff".encode(name): name for name in ("utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be")}
# In Windows-1252, a word that ends in an accented letter before closing marks, as in `groß“`, is valid UTF-8 too.
_WESTERN_WORD_END = re.compile(
    rb"(?:(?<=[a-z])[\xdf-\xf4]|(?<=[A-Z])[\xc6-\xdf])[\x85\x8b\x91-\x94\x96\x97\x9b\xa0\xab\xae\xbb]+"
)
_NOT_ASCII = re.compile(rb"[^\0-\x7f]+")


class Decoded(NamedTuple):
    """A file's text, and what is needed to make the same bytes of it again."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""
    """The byte-order mark, which is no part of the text."""

    @property
    def is_guess(self) -> bool:
        """Whether the file is not Unicode. It was then read as Western text, and may be Shift-JIS or another."""
        return not self.encoding.startswith("utf")

    @property
    def is_wide(self) -> bool:
        """Whether it is UTF-16 or UTF-32, which git takes for binary."""
        return self.encoding.startswith(("utf-16", "utf-32"))

    def encode(self, text: str, errors: str = "strict") -> bytes:
        """Return other text as this file would hold it."""
        return self.mark + text.encode(self.encoding, errors)


def decode(data: bytes, declared: str = "") -> Decoded:
    """Decode with the first encoding that fits: the byte-order mark's, the `declared` one, UTF-8 or Windows-1252."""
    if not (data and declared) and not data.startswith(BOM_UTF8):
        with suppress(UnicodeDecodeError):  # Most files need no library, which takes a tenth of a second to load.
            return Decoded(data.decode())
    if data in _EMPTY_FILES:  # The library sees a mark only where text follows it.
        return Decoded("", _EMPTY_FILES[data], data)
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=[declared or "utf-8", *_WITHOUT_A_MARK])
    assert found.unicode_markup is not None and found.original_encoding is not None
    return Decoded(found.unicode_markup, found.original_encoding, data[: len(data) - len(found.markup)])


def decode_unicode(data: bytes) -> Decoded:
    """Decode a file of settings or instructions. Where `decode` would guess, this raises UnicodeDecodeError."""
    found = decode(data)
    return Decoded(data.decode()) if found.is_guess else found


def mixes_encodings(before: bytes, after: bytes) -> bool:
    """Return whether a change has put text of a second encoding into a file."""
    if _is_utf_8_by_accident(before):
        old, new = set(_NOT_ASCII.findall(before)), set(_NOT_ASCII.findall(after))
        return bool(new & old and new - old)
    return _is_mixed(after) and not _is_mixed(before)


def _is_utf_8_by_accident(data: bytes) -> bool:
    return not data.isascii() and _WESTERN_WORD_END.sub(b"", data).isascii() and not decode(data).is_guess


def _is_mixed(data: bytes) -> bool:
    found = decode(data)
    if found.is_wide:  # A line that was appended in UTF-8 ends in a line feed of one byte.
        return data.endswith(b"\n") and not found.text.endswith("\n")
    if not found.is_guess:
        return False
    if found.mark:
        return True
    lines = (line for line in data.split(b"\n") if not line.isascii())
    return b"\0" not in data and any(line.decode(errors="ignore").encode() == line for line in lines)
