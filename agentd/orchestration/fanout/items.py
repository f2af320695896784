"""Read a fan-out's items, which are a JSON array, JSON lines or plain lines, and put one into the prompt."""

from __future__ import annotations

import io
import json
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from pydantic import JsonValue

from agentd.encoding import decode
from agentd.errors import UsageError
from agentd.files import take_lock
from agentd.orchestration.fanout.json_stream import Malformed, Trailing, array_values, line_value, too_long

MAX_ITEMS = 1_000_000
MAX_ITEM_CHARS = 1_000_000

_PLACEHOLDER = re.compile(r"\{\{ *(item|index) *\}\}")
_NEAR_MISS = re.compile(r"\{+ *item\b[^{}\n]{0,40}\}+", re.IGNORECASE)
_COPIES = "agentd-items-"
_ARRAY_START = re.compile(r'\s*\[[ \t]*(\n|\{\s*"|("[^"\n]*"|[-\d.]+)\s*,)')
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PLAIN_HINT = "For one item of plain text on each line, use a file whose name ends in .txt."


@dataclass(frozen=True)
class Items:
    """Items that have been checked, as a file of JSON lines. They can be gone through any number of times."""

    path: Path

    def __iter__(self) -> Iterator[JsonValue]:
        with self.path.open("rb") as file:
            yield from map(json.loads, file)


def fill(template: str, index: int, item: JsonValue) -> str:
    """In one pass, so that an item's own text is never expanded."""
    text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
    return _PLACEHOLDER.sub(lambda found: text if found[1] == "item" else str(index), template)


def has_placeholder(template: str) -> bool:
    """Raises if it has only a near miss for the item's, with which no agent would learn its item."""
    found = _PLACEHOLDER.findall(template)
    if "item" not in found and (near := _NEAR_MISS.search(template)):
        hint = "Write {{item}}. An object goes in whole, as JSON."
        raise UsageError(f"--prompt has {near[0]}, which would not be replaced", hint)
    return bool(found)


@contextmanager
def read_items(source: str) -> Iterator[Items]:
    """`source` is a path, or `-`. All of it is checked before any of it is given."""
    name = "standard input" if source == "-" else source
    with _scratch_file() as path:
        items = Items(path)
        with _text(source) as text, items.path.open("w", encoding="utf-8") as checked:
            try:
                for count, item in enumerate(_values(text, Path(source).suffix.lower()), 1):
                    if count > MAX_ITEMS:
                        raise UsageError(f"{name} has over {MAX_ITEMS:,} items", "Split it into several runs.")
                    checked.write(json.dumps(item, ensure_ascii=False) + "\n")
            except Malformed as error:
                hint = error.hint or f"Mend the JSON. {_PLAIN_HINT}"
                raise UsageError(f"{name}:{error.line}: {error.why}", hint) from error
        yield items


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """It is locked while in use, so one that is not was left by a process that was killed."""
    for left in Path(tempfile.gettempdir()).glob(f"{_COPIES}*.jsonl"):
        with suppress(OSError), open(os.open(left, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if left.stat().st_size and take_lock(file, 0):  # An empty one may be about to be locked.
                left.unlink()
    descriptor, name = tempfile.mkstemp(".jsonl", _COPIES)
    with open(descriptor, "rb") as file:
        try:
            take_lock(file, 0)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


@contextmanager
def _text(source: str) -> Iterator[IO[str]]:
    """A copy, as a pipe can be read only once."""
    with tempfile.TemporaryFile() as copy:
        try:
            with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as given:
                shutil.copyfileobj(given, copy)
        except OSError as error:
            raise UsageError(f"cannot read {source}: {error.strerror}", "Give --items a file, or -.") from error
        copy.seek(0)
        wide = decode(copy.read(2)).is_wide  # The file may be too large to decode at once.
        yield io.TextIOWrapper(copy, "utf-16" if wide else "utf-8-sig", "replace" if wide else "surrogateescape")


def _values(text: IO[str], suffix: str) -> Iterator[JsonValue]:
    kinds = Counter(_kind(line) for _, line in islice(_lines(text), MAX_ITEMS + 1))
    count, broken = kinds.total(), kinds["text"] + kinds["braced"]
    as_json = (line_value(_short(line, number), number) for number, line in _lines(text))
    if suffix in (".jsonl", ".ndjson") or not count:
        return _array(text) if broken and _is_array(text, doubtful=False) else as_json
    if suffix == ".json":  # Many tools give that name to JSON lines.
        return as_json if count > 1 and _kind(next(_lines(text))[1]) in ("dict", "list", "str") else _array(text)
    if _is_array(text, doubtful=suffix != ".txt"):
        return _array(text)
    if not broken and (kinds["dict"] or kinds["list"] or kinds["str"] == count):
        return as_json
    if suffix != ".txt" and (kinds["dict"] > count / 2 or (kinds["dict"] and not kinds["text"])):
        return as_json  # Which fails at the line that is broken.
    if suffix != ".txt":
        _refuse_pieces(text)
    return (_short(line, number) for number, line in _lines(text))


def _refuse_pieces(text: IO[str]) -> None:
    """Read as plain lines, indented JSON would have an agent paid for each of its brackets and fields."""
    for number, line in _lines(text):
        if line.strip() in ("[", "{"):
            hint = f"Give one array, or one value on each line as `jq -c` does. {_PLAIN_HINT}"
            raise Malformed(number, "JSON starts here, but the list is neither one array nor JSON lines", hint)
        if re.fullmatch(r"```\w*", line):
            raise Malformed(number, "this is a Markdown fence", f"Remove the lines of ```. {_PLAIN_HINT}")


def _lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    text.seek(0)
    longest = MAX_ITEM_CHARS + 3  # With a BOM and a line feed, and one to show that it is too long.
    for number, line in enumerate(iter(lambda: text.readline(longest), ""), 1):
        if _NOT_TEXT.search(line):
            raise Malformed(number, "this is not UTF-8 text", "Save the file as UTF-8.")
        if len(line) == longest and not line.endswith("\n"):
            yield number, line  # Only as an array can it pass, and that is read in parts.
            while (rest := text.readline(longest)) and not rest.endswith("\n"):
                pass
        # Files that were joined have a BOM in the middle.
        elif (line := line.rstrip(" \t\n").removeprefix("\ufeff")).strip():
            yield number, line


def _short(line: str, number: int) -> str:
    if len(line) > MAX_ITEM_CHARS:
        raise too_long(number, MAX_ITEM_CHARS)
    return line


def _kind(line: str) -> str:
    try:
        return type(json.loads(line)).__name__
    except (ValueError, RecursionError):
        return "braced" if line.lstrip().startswith("{") else "text"


def _array(text: IO[str]) -> Iterator[JsonValue]:
    text.seek(0)
    return array_values(text, MAX_ITEM_CHARS)


def _is_array(text: IO[str], *, doubtful: bool) -> bool:
    """With `doubtful`, so is a broken one that starts as no plain text does."""
    try:
        for _ in _array(text):
            pass
    except Malformed as error:
        text.seek(0)
        return doubtful and not isinstance(error, Trailing) and bool(_ARRAY_START.match(text.read(4096)))
    return True
