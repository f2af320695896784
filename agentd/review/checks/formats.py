"""Where a Python, JSON, TOML or YAML file stops parsing."""

from __future__ import annotations

import ast
import json
import re
import threading
import tomllib
import warnings
from typing import NamedTuple

# Their tools use a plain JSON parser. Many others, such as tsconfig.json, allow comments.
STRICT_JSON = frozenset(
    {"package.json", "package-lock.json", "npm-shrinkwrap.json", "composer.json", "composer.lock", "Pipfile.lock"}
)

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//.*|/\*(?s:.*?)\*/")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_SPACE = re.compile(r"\s*")
# TOML 1.1: an inline table that spans lines or ends in a comma, the \e and \x escapes, a time without seconds.
_NEWER_TOML = re.compile(r"\{[^}]*$|,\s*\}|\\[ex]|\d\d:\d\d(?!:)")
_YAML_TEMPLATE = re.compile(rb"(?<!\$)\{\{|\{%|<%|(?m:^\s*#\s*(?:if|ifdef)\s+[A-Z(])")
_FILE_NAME = "<reviewed file>"
_PARSING = threading.Lock()


class Fault(NamedTuple):
    line: int
    problem: str
    certain: bool = True


def python_error(data: bytes) -> SyntaxError | None:
    """Return a file's syntax error. One that this interpreter gives up on has none."""
    with _PARSING:
        # `catch_warnings` would swap the filters of every thread. This filter matches only these parses.
        warnings.filterwarnings("ignore", module=_FILE_NAME)
        try:
            ast.parse(data, _FILE_NAME)
        except SyntaxError as error:
            return error if error.lineno and b"\0" not in data and "too many" not in error.msg else None
        except (RecursionError, MemoryError, ValueError):
            pass
    return None


def json_fault(text: str, *, strict: bool) -> Fault | None:
    decoder = json.JSONDecoder(parse_int=str)  # `int` refuses very long numbers.
    try:
        if strict and text.strip():
            decoder.decode(text)
        elif not strict:
            text = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
            at = 0
            while (space := _SPACE.match(text, at)) and space.end() < len(text):  # JSON lines
                _, at = decoder.raw_decode(text, space.end())
    except json.JSONDecodeError as error:
        return Fault(error.lineno, re.sub(r"(?: starting)? at$", "", error.msg))
    except RecursionError:
        pass
    return None


def _blank(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")


def toml_fault(text: str) -> Fault | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        problem, _, place = str(error).rpartition(" (at ")
        line = int(number[1]) if (number := re.match(r"line (\d+)", place)) else len(lines)
        if _NEWER_TOML.search(lines[line - 1]) and text.count("{") == text.count("}"):
            return None
        return Fault(line, "Duplicate key or table" if re.match("Cannot|Duplicate", problem) else problem)
    except (RecursionError, ValueError):
        pass
    return None


def yaml_fault(data: bytes) -> Fault | None:
    import yaml  # Most changes have no YAML, and do not wait for this.

    try:
        for _ in yaml.parse(data, Loader=yaml.CSafeLoader):
            pass
    except yaml.MarkedYAMLError as error:
        if error.problem_mark and error.problem:
            return Fault(error.problem_mark.line + 1, error.problem, certain=not _YAML_TEMPLATE.search(data))
    except yaml.YAMLError:
        pass
    return None
