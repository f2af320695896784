"""Read JSON a value at a time, and say on which line it is wrong.

`json.load` would hold a whole file of results in memory. ijson names no line, and changes or refuses some values.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import IO

from pydantic import JsonValue

_SPACE = re.compile(r"\s*")
_MAY_BE_SURROGATE = re.compile("\\\\u[dD]|[\ud800-\udfff]")
_NOT_STRUCTURE = dict.fromkeys(code for code in range(128) if chr(code) not in "[]{},")
_DEEPEST = 100


class Malformed(Exception):
    def __init__(self, line: int, why: str, hint: str = "") -> None:
        super().__init__(why)
        self.line, self.why, self.hint = line, why, hint


def too_long(line: int, longest: int) -> Malformed:
    return Malformed(line, f"an item is over {longest:,} characters", "Put it in a file, and make its path the item.")


def line_value(text: str, line: int) -> JsonValue:
    value, end = _decode(text := text.strip(), 0, line)
    if end < len(text):
        raise Malformed(line, "invalid JSON: more text follows the value")
    return value


def array_values(file: IO[str], longest: int) -> Iterator[JsonValue]:
    """Yield an array's values, each of at most `longest` characters. At most twice that many are held at once."""
    text, at, line = "", 0, 1

    def skip(end: int) -> str:
        """Move to the first character from `end` on that is not white space, and return it."""
        nonlocal text, at, line
        while True:
            end = _SPACE.match(text, end).end()  # type: ignore[union-attr]
            at, line = end, line + text.count("\n", at, end)
            if len(text) - at > longest or not (more := file.read(longest)):
                return text[at : at + 1]
            text, at, end = text[at:] + more, 0, 0

    if skip(0) != "[":
        raise Malformed(line, "this is not a JSON array")
    following = "]" if skip(at + 1) == "]" else ","
    while following == ",":
        try:
            value, end = _decode(text, at, line)
        except Malformed as error:
            cause = error.__cause__
            cut = isinstance(cause, json.JSONDecodeError) and ("Unterminated" in cause.msg or cause.pos - at > longest)
            if cut and len(text) - at > longest:
                raise too_long(line, longest) from error
            raise
        if end - at > longest:
            raise too_long(line, longest)
        yield value
        last_line = line + text.count("\n", at, end)
        if (following := skip(end)) not in (",", "]"):
            raise Malformed(line if following else last_line, "invalid JSON: expecting ',' or ']'")
        if following == "," and skip(at + 1) == "]":
            raise Malformed(last_line, "invalid JSON: a comma follows the last item")
    if skip(at + 1):
        raise Malformed(line, "invalid JSON: more text follows the array")


def array_has_more_than(limit: int, file: IO[str], longest: int) -> bool:
    """Count the commas between an array's values, without decoding those. The count ends at one that is too long."""
    commas = depth = quotes = 0
    escape = ""
    while commas < limit and (more := file.read(2 * longest)):
        text, before = (escape + more).replace("\\\\", "").replace('\\"', ""), commas
        escape, pieces = "\\" * text.endswith("\\"), text.split('"')
        for mark in "".join(pieces[quotes % 2 :: 2]).translate(_NOT_STRUCTURE):
            if mark == ",":
                commas += depth == 1
            else:
                depth += 1 if mark in "[{" else -1
        quotes += len(pieces) - 1
        if commas == before and len(more.strip("[] \t\n")) > longest:
            break
    return commas >= limit


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _decode(text: str, at: int, line: int) -> tuple[JsonValue, int]:
    try:
        value, end = _DECODER.raw_decode(text, at)
        if text.count("[", at, end) + text.count("{", at, end) > _DEEPEST and _depth(value) > _DEEPEST:
            raise RecursionError
        if _MAY_BE_SURROGATE.search(text, at, end):
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        why = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
        raise Malformed(line + text.count("\n", at, error.pos), f"invalid JSON: {why}") from error
    except UnicodeError as error:
        raise Malformed(line, "invalid JSON: a \\u escape is half of a character") from error
    except ValueError as error:
        raise Malformed(line, "invalid JSON: a number is NaN, infinite or too long") from error
    except RecursionError as error:
        raise Malformed(line, f"a value is nested over {_DEEPEST} deep", "Flatten it.") from error
    return value, end


def _depth(value: JsonValue) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if parts is None else 1 + max(map(_depth, parts), default=0)
