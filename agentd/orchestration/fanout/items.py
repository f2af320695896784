"""Read a fan-out's items, which are a JSON array, JSON lines, a table or plain lines, and put one into the prompt."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import JsonValue

from agentd.encoding import decode
from agentd.errors import UsageError
from agentd.files import take_lock
from agentd.orchestration.fanout import tables
from agentd.orchestration.fanout.json_stream import Malformed, array_has_more_than, array_values, line_value, too_long

MAX_ITEMS = 1_000_000
MAX_ITEM_CHARS = 1_000_000
MAX_BYTES = 1 << 30

_HEAD_BYTES = 4 << 20
_SAMPLED_LINES = 10_000
_TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_PLACEHOLDER = re.compile(r"\{\{ *(index|item(?:\.([^{}\n]+?))?) *\}\}")
_NEAR_MISS = re.compile(r"\{+ *item\b[^{}\n]{0,40}\}+", re.IGNORECASE)
_COPIES = "agentd-items-"
_ARRAY_START = re.compile(r'\s*\[[ \t]*(\n|\{\s*"|("[^"\n]*"|[-\d.]+)\s*,)')
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PLAIN_HINT = "For one item of plain text on each line, use a file whose name ends in .txt."
_SPLIT_HINT = "Split it into several runs."
_as_json = json.JSONEncoder(ensure_ascii=False).encode

_Format = Literal["array", "json lines", "table", "plain lines"]


@dataclass(frozen=True)
class Items:
    """Items that have been checked, as a file of JSON lines. They can be gone through any number of times."""

    path: Path
    remarks: list[str] = field(default_factory=list)
    """What the user should know about how their file was read."""

    def __iter__(self) -> Iterator[JsonValue]:
        with self.path.open("rb") as file:
            yield from map(json.loads, file)


def fill(template: str, index: int, item: JsonValue) -> str:
    """Replace the placeholders in one pass, so that an item's own text is never expanded."""

    def replacement(found: re.Match[str]) -> str:
        value = index if found[1] == "index" else item
        if found[2] and isinstance(value, dict):
            value = value.get(found[2])
        return value if isinstance(value, str) else _as_json(value)

    return _PLACEHOLDER.sub(replacement, template)


def has_placeholder(template: str) -> bool:
    """Say whether a prompt has a placeholder. A near miss is refused, as no agent would learn its item."""
    names = [name for name, _ in _PLACEHOLDER.findall(template)]
    if set(names) <= {"index"} and (near := _NEAR_MISS.search(template)):
        hint = "Write {{item}} for the whole item, or {{item.NAME}} for a column or field."
        raise UsageError(f"--prompt has {near[0]}, which would not be replaced", hint)
    return bool(names)


@contextmanager
def read_items(source: str, template: str = "") -> Iterator[Items]:
    """Check and copy all the items in a file, or in `-`. Each must have the fields that the `template` names."""
    name = "standard input" if source == "-" else source
    fields = [column for _, column in _PLACEHOLDER.findall(template) if column]
    with _scratch_file() as path:
        items = Items(path)
        try:
            with (
                open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as given,
                tempfile.TemporaryFile() as copy,
                path.open("w", encoding="utf-8") as checked,
            ):
                for index, item in enumerate(_values(given, copy, name, bool(fields), items.remarks.append)):
                    _require_fields(item, index, fields)
                    checked.write(_as_json(item) + "\n")
        except OSError as error:
            raise UsageError(f"cannot read {source}: {error.strerror}", "Give --items a file, or -.") from error
        except Malformed as error:
            hint = error.hint or f"Mend the JSON. {_PLAIN_HINT}"
            raise UsageError(f"{name}:{error.line}: {error.why}", hint) from error
        yield items


def _require_fields(item: JsonValue, index: int, wanted: Sequence[str]) -> None:
    present = item if isinstance(item, dict) else {}
    for name in wanted:
        if name not in present:
            message = f"--prompt has {{{{item.{name}}}}}, which would not be replaced: item {index} has no such field"
            raise UsageError(message, f"Its fields are {', '.join(present)[:300]}." if present else "Write {{item}}.")


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """Make a scratch file and lock it. Unlocked ones were left by processes that were killed, and are removed."""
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


class _Input(io.RawIOBase):
    """A stream that can be read again from its start, even if it is a pipe. One that is endless is refused."""

    def __init__(self, source: IO[bytes], copy: IO[bytes]) -> None:
        """`copy` holds what has been read from `source` so far."""
        copy.seek(0)
        self._source, self._copy = source, copy
        self._blank_bytes, self._line = 0, 1

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (data := self._copy.read(len(buffer))):
            self._copy.write(data := self._source.read(len(buffer)))
        self._line += data.count(b"\n")
        self._blank_bytes = 0 if data.strip(b" \t\r\n,;") else self._blank_bytes + len(data)
        if self._copy.tell() > MAX_BYTES:
            raise Malformed(self._line, f"the list is over {MAX_BYTES >> 30} GiB", _SPLIT_HINT)
        if self._blank_bytes > 2 * MAX_ITEM_CHARS:
            raise Malformed(self._line, "megabytes of blank lines come before this one", "Remove them.")
        buffer[: len(data)] = data
        return len(data)


def _values(
    given: IO[bytes], copy: IO[bytes], name: str, needs_fields: bool, remark: Callable[[str], None]
) -> Iterator[JsonValue]:
    """Count the items, which is quick, and then read them. The input's start decides its encoding and format."""
    copy.write(start := given.read(_HEAD_BYTES))
    suffix, is_whole = Path(name).suffix.lower(), len(start) < _HEAD_BYTES
    encoding = _encoding(start if is_whole else start.rstrip(bytes(range(128, 256))))
    if not encoding.startswith("utf"):
        remark("they are not saved as Unicode, and are read as Western text (Windows-1252)")
    head = io.TextIOWrapper(io.BytesIO(start), encoding, "replace").read()

    def text() -> IO[str]:
        errors = "replace" if encoding == "utf-16" else "surrogateescape"
        return io.TextIOWrapper(io.BufferedReader(_Input(given, copy)), encoding, errors)

    def refuse_if(too_many: bool) -> None:
        if too_many:
            raise UsageError(f"{name} has over {MAX_ITEMS:,} items", _SPLIT_HINT)

    format = "table" if suffix in _TABLES else _format(head, suffix, is_whole=is_whole)
    # A spreadsheet's "Unicode text" is a table with tabs in UTF-16, and has the name of a plain text.
    is_unicode_table = encoding == "utf-16" and "\t" in head.partition("\n")[0]
    if format == "plain lines" and (needs_fields or is_unicode_table or tables.is_plainly_a_table(head)):
        format = "table"
    if format == "array":
        refuse_if(array_has_more_than(MAX_ITEMS, text(), MAX_ITEM_CHARS))
        return array_values(text(), MAX_ITEM_CHARS)
    if format == "table":
        separator = tables.separator_of(head, _TABLES.get(suffix, ","))
        refuse_if(tables.has_more_than(MAX_ITEMS, _lines(text()), separator, MAX_ITEM_CHARS))
        return tables.records(_text_lines(text()), separator, MAX_ITEM_CHARS, remark)
    filled = (line for line in _lines(text()) if line.strip())
    refuse_if(any(islice(filled, MAX_ITEMS, None)))
    if format == "json lines":
        return (line_value(line, number) for number, line in _filled_lines(text()))
    return _plain_lines(text(), may_be_json=suffix != ".txt")


def _encoding(start: bytes) -> str:
    if decode(start[:2]).is_wide:
        return "utf-16"
    found = decode(start)
    return found.encoding if found.is_guess and not found.mark else "utf-8-sig"


def _format(head: str, suffix: str, *, is_whole: bool) -> _Format:
    lines = filter(str.strip, head.replace("\ufeff", "").split("\n"))
    sample = [_kind(line) for line in islice(lines, _SAMPLED_LINES)]
    if not is_whole and len(sample) > 1:
        sample.pop()  # The last line may be cut short.
    kinds, count = Counter(sample), len(sample)
    broken = kinds["text"] + kinds["braced"]
    if suffix in (".jsonl", ".ndjson") or not count:
        return "array" if broken and _is_array(head, doubtful=not is_whole) else "json lines"
    if suffix == ".json":  # Many tools give that name to JSON lines.
        return "json lines" if count > 1 and sample[0] in ("dict", "list", "str") else "array"
    if _is_array(head, doubtful=suffix != ".txt" or not is_whole):
        return "array"
    if not broken and (kinds["dict"] or kinds["list"] or kinds["str"] == count):
        return "json lines"
    if suffix != ".txt" and (kinds["dict"] > count / 2 or (kinds["dict"] and not kinds["text"])):
        return "json lines"  # Reading them then fails at the line that is broken.
    return "plain lines"


def _kind(line: str) -> str:
    try:
        return type(json.loads(line)).__name__
    except (ValueError, RecursionError):
        return "braced" if line.lstrip().startswith("{") else "text"


def _is_array(head: str, *, doubtful: bool) -> bool:
    """Say whether a text is a JSON array. With `doubtful`, a broken one counts if no plain text starts like it."""
    try:
        value, end = json.JSONDecoder().raw_decode(text := head.strip())
    except (ValueError, RecursionError):
        return doubtful and bool(_ARRAY_START.match(head))
    return isinstance(value, list) and end == len(text)


def _plain_lines(text: IO[str], *, may_be_json: bool) -> Iterator[str]:
    """Yield each line as an item. Indented JSON is refused, or an agent would be paid for each of its brackets."""
    for number, line in _filled_lines(text):
        if may_be_json and line.strip() in ("[", "{"):
            hint = f"Give one array, or one value on each line as `jq -c` does. {_PLAIN_HINT}"
            raise Malformed(number, "JSON starts here, but the list is neither one array nor JSON lines", hint)
        if may_be_json and line.startswith("```") and re.fullmatch(r"```\w*", line):
            raise Malformed(number, "this is a Markdown fence", f"Remove the lines of ```. {_PLAIN_HINT}")
        yield line


def _filled_lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    return ((number, line.rstrip(" \t\n")) for number, line in enumerate(_text_lines(text), 1) if line.strip())


def _text_lines(text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(_lines(text), 1):
        if found := _NOT_TEXT.search(line):
            why = "this is not UTF-8 text" + (", as it has a NUL character" if found[0] == "\0" else "")
            raise Malformed(number, why, "Save the file as UTF-8.")
        yield line


def _lines(text: IO[str]) -> Iterator[str]:
    longest = MAX_ITEM_CHARS + 3  # This leaves room for a BOM, a line feed and one character too many.
    for number, line in enumerate(iter(partial(text.readline, longest), ""), 1):
        line = line.removeprefix("\ufeff")  # Files that were joined have a BOM in the middle.
        if len(line) > MAX_ITEM_CHARS and len(line.removesuffix("\n")) > MAX_ITEM_CHARS:
            raise too_long(number, MAX_ITEM_CHARS)
        yield line
