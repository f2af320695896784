"""An editor's buffers hold text and git holds bytes. The file on disk says how to get from one to the other."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agentd.encoding import decode
from agentd.files import path_inside

Buffers = Mapping[str, str]
"""The text of open files, by their paths from the checkout's root."""


def decoded(data: bytes) -> str:
    return decode(data).text


def encoded(text: str, like: bytes, declared: str = "") -> bytes:
    """Encode text as the file `like` is encoded, if that can hold it or git expects it, and otherwise as UTF-8."""
    with suppress(UnicodeError):
        return decode(like, declared).encode(text.removeprefix("\ufeff"), "replace" if declared else "strict")
    return text.encode(errors="replace")


def on_disk(root: Path, path: str) -> bytes | None:
    """Read a file, which is empty until it is saved. Return None for a link or whatever else can have no buffer."""
    file = root / path
    if path_inside(root, file) != Path(path) or ".git" in Path(path.lower()).parts or file.is_dir():
        return None
    return file.read_bytes() if file.exists() else b""
