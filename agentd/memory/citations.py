"""Record the code that a note rests on, and tell later whether it is still there."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

from agentd.codebase.source import Source
from agentd.errors import UsageError
from agentd.protocol import Citation, Note
from agentd.terminal import counted

Read = Callable[[str], bytes | None]

_PLACE = re.compile(r"(.*?)(?::(\d{1,9})(?:-(\d{1,9}))?)?", re.DOTALL)
_HINT = "Cite a file of the repository as PATH, PATH:LINE or PATH:LINE-LINE."


def citation(written: str) -> Citation:
    """Parse PATH[:LINE[-LINE]] into a citation that records no code yet."""
    match = _PLACE.fullmatch(written.strip())
    assert match
    path = posixpath.normpath(match[1])
    if path.partition("/")[0] in ("", ".", "..", ".git") or "\0" in path:
        raise UsageError(f"{written!r} is not a path from the repository's root to one of its files", _HINT)
    if match[2] is None:
        return Citation(path=path)
    line, end_line = int(match[2]), int(match[3] or match[2])
    if not 1 <= line <= end_line:
        raise UsageError(f"{written!r} is not a range of lines", "Lines count from 1, and the first comes first.")
    return Citation(path=path, line=line, end_line=end_line)


def place(cited: Citation) -> str:
    if cited.line is None:
        return cited.path
    return f"{cited.path}:{cited.line}" + (f"-{cited.end_line}" if cited.end_line != cited.line else "")


def recorded(cited: Citation, data: bytes | None) -> Citation:
    """Add to a citation the digest of the code that it names. `data` is the cited file's content."""
    if data is None:
        raise UsageError(f"cannot cite {place(cited)}: there is no such file, or it is too large", _HINT)
    lines = _lines(cited.path, data)
    if cited.line is None or cited.end_line is None:
        return cited.model_copy(update={"seen": _seen([*filter(None, lines)])})
    if cited.end_line > len(lines):
        raise UsageError(f"cannot cite {place(cited)}: the file has {counted(len(lines), 'line')}", _HINT)
    code = lines[cited.line - 1 : cited.end_line]
    seen = _seen(code)
    return cited.model_copy(update={"seen": seen, "copies": len(_starts(lines, len(code), seen))})


def checked(notes: Sequence[Note], read: Read) -> list[Note]:
    """Return the notes with each citation moved to the lines that its code has now, or else flagged as stale."""

    @cache
    def lines(path: str) -> list[str] | None:
        data = read(path)
        return None if data is None else _lines(path, data)

    def check(note: Note) -> Note:
        cites = [_followed(cited, lines(cited.path)) for cited in note.cites]
        return note.model_copy(update={"cites": cites, "stale": any(cited.stale for cited in cites)})

    return list(map(check, notes))


def _followed(cited: Citation, lines: list[str] | None) -> Citation:
    """Find the cited code in the file's present lines."""
    first, last = cited.line, cited.end_line
    if lines is None or (cited.seen is None and (last or 0) > len(lines)):
        return cited.model_copy(update={"stale": "gone"})
    if cited.seen is None:
        return cited
    if first is None or last is None:
        if _seen([*filter(None, lines)]) == cited.seen:
            return cited
    # With fewer copies than before, the one that changed may well be the cited one.
    elif len(starts := _starts(lines, last - first + 1, cited.seen)) >= max(cited.copies, 1):
        start = min(starts, key=lambda candidate: abs(candidate - first))
        return cited.model_copy(update={"line": start, "end_line": start + last - first})
    return cited.model_copy(update={"stale": "changed"})


def _lines(path: str, data: bytes) -> list[str]:
    """Return a file's lines, masked, since their digest gets committed and could give a short password away."""
    return [line.strip() for line in Source(path, data).lines]


def _seen(code: Sequence[str]) -> str:
    """Digest cited code. The first line's own digest leads, so that a search need not digest every range of a file."""
    return _digest(code[:1])[:4] + _digest(code)[:8]


def _starts(lines: list[str], length: int, seen: str) -> list[int]:
    likely = (index for index, line in enumerate(lines) if _digest([line])[:4] == seen[:4])
    return [index + 1 for index in likely if _seen(lines[index : index + length]) == seen]


def _digest(code: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(code).encode()).hexdigest()
