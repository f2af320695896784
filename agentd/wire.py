"""Encode and decode a client's lines of JSON. Importing `json` is slow for a hook, so this uses its C core."""

from __future__ import annotations

from _json import encode_basestring_ascii, make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROTOCOL = 1
MAX_REQUEST_BYTES = 16 << 20


class _Dialect:
    strict = True
    parse_int = int
    parse_float = parse_constant = float

    def __getattr__(self, name: str) -> None:
        """Leave every hook unset. Which ones the scanner asks for depends on the Python: 3.15 added `array_hook`."""


_scan = make_scanner(_Dialect())  # type: ignore[arg-type]


def encode(message: object) -> bytes:
    return _text(message).encode() + b"\n"


def decode(line: bytes) -> Any:
    return _scan(line.decode(), 0)[0]


def release(version: str) -> list[int]:
    """Return a version's first three numbers, by which versions are compared."""
    numbers = "".join(char if char in "0123456789" else " " for char in version[:100]).split()
    return [int(number) for number in numbers[:3]]


def _text(value: object) -> str:
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(key)}:{_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_text, value)) + "]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return repr(value).replace("inf", "Infinity").replace("nan", "NaN")
