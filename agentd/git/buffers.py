"""An editor's buffers hold text and git holds bytes. The file on disk says how to get from one to the other."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

Buffers = Mapping[str, str]
"""The text of open files, by their paths from the checkout's root."""

_MARKS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))


def decoded(data: bytes) -> str:
    mark, encoding = _encoding(data)
    return data[len(mark) :].decode(encoding, errors="replace")


def encoded(text: str, like: bytes) -> bytes:
    """With the encoding and byte-order mark of `like`, if that can hold the text."""
    mark, encoding = _encoding(like)
    with suppress(UnicodeError):
        return mark + text.removeprefix("\ufeff").encode(encoding)
    return text.encode(errors="replace")


def is_mixed(data: bytes, like: bytes) -> bool:
    """Whether a merge has put bytes of another encoding among the UTF-8 of `like`, so that no decoding is right."""
    return not like.isascii() and _encoding(like)[1] == "utf-8" and _encoding(data)[1] == "latin-1"


def on_disk(root: Path, path: str) -> bytes | None:
    """Empty for a file that is not saved yet. None for what no buffer may stand in for, such as a link."""
    file = root / path
    if file.resolve() != root.resolve() / path or ".git" in Path(path.lower()).parts or file.is_dir():
        return None
    return file.read_bytes() if file.exists() else b""


def _encoding(data: bytes) -> tuple[bytes, str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return mark, encoding
    with suppress(UnicodeError):
        data.decode()
        return b"", "utf-8"
    return b"", "latin-1"
