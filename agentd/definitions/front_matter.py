"""Split a Markdown file into its YAML fields and its body. Common slips, such as a colon in a value, are mended."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentd.encoding import decode, decode_unicode
from agentd.errors import UsageError

if TYPE_CHECKING:
    import yaml

MAX_BYTES = 256 << 10
_MAX_FIELDS_CHARS = 32_000
_MAX_VALUES = 5_000

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"([A-Za-z_][\w-]*)[ \t]*:(?!//)[ \t]*")
_BARE_ITEM = re.compile(r"^( *- +)([*{].*?) *$", re.MULTILINE)
_EXAMPLE = re.compile(r"<example>.*?</example>", re.DOTALL)
_STRAY_FIELD = re.compile(r"\n[ -]*[a-z][\w-]*(?:: |:$| *=)", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
# YAML would cut a description such as "Fixes issue #12" at the #.
_HASH_IN_PROSE = re.compile(r"^(description: +)(\w.* #\S.*)$(?!\n[ \t]+\S)", re.MULTILINE)


class FrontMatterError(Exception):
    """A fault in the fields that cannot be mended. Its arguments are the line, counted from 0, and the cause."""


def decoded(data: bytes, *, guess: bool = False) -> str:
    """Return text with plain line feeds, however an editor saved it. Without `guess`, it must be Unicode."""
    return (decode if guess else decode_unicode)(data).text.replace("\r\n", "\n").replace("\r", "\n")


def parse(data: bytes, name: str) -> tuple[dict[str, Any], str]:
    """Return a file's fields and its stripped body. A file without front matter has no fields."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is over {MAX_BYTES >> 10} KiB", "Move the details to files of their own.")
    try:
        text = decoded(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}:{line}: this is not UTF-8 text", "Save the file as UTF-8.") from error
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text", "Save the file as UTF-8.")
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    line = opening[0].count("\n")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise UsageError(f"{name}:{line}: the front matter has no end", "Put a line of --- below the last field.")
    written = text[opening.end() : closing.start()]
    if len(written) > _MAX_FIELDS_CHARS:
        raise UsageError(f"{name}:{line}: the front matter is over {_MAX_FIELDS_CHARS:,} characters", "Shorten it.")
    if control := _CONTROL.search(written):
        line += written.count("\n", 0, control.start()) + 1
        raise UsageError(f"{name}:{line}: a field holds the control character {control[0]!r}", "Remove it.")
    return _fields(written, name, line + 1), text[closing.end() :].strip()


def _fields(written: str, name: str, first_line: int) -> dict[str, Any]:
    """Parse the fields as YAML, and if that fails, again with each field mended."""
    import yaml

    try:
        with suppress(yaml.YAMLError):
            return _load(_HASH_IN_PROSE.sub(_quote, written))
        return _load("\n".join(map(_mended, _entries(written))))
    except FrontMatterError as error:
        line, cause = error.args
    except yaml.YAMLError as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        line, cause = mark.line if mark else 0, getattr(error, "problem", None) or str(error).partition("\n")[0]
    raise UsageError(f"{name}:{first_line + line}: {cause}", "Write each field as `key: value`, and quote odd values.")


def _load(written: str) -> dict[str, Any]:
    import yaml

    loader = yaml.SafeLoader(written)  # The C loader overflows the stack on deep nesting.
    try:
        if (root := loader.get_single_node()) is None:
            return {}
        if not isinstance(root, yaml.MappingNode):
            raise yaml.MarkedYAMLError(problem="expected a field", problem_mark=root.start_mark)
        check_nodes(root)
        return {str(key): value for key, value in loader.construct_document(root).items()}
    except RecursionError:
        raise FrontMatterError(0, "the fields are nested too deeply") from None
    except (ValueError, LookupError, AttributeError, OverflowError, TypeError) as error:  # As for `!!int x`.
        raise yaml.YAMLError(f"a value does not fit its type ({error})") from error


def check_nodes(root: yaml.Node) -> None:
    """Refuse repeated keys, which YAML lets pass, and too many values, counting what aliases stand for."""
    import yaml

    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        if (count := count + 1) + len(waiting) > _MAX_VALUES:
            raise FrontMatterError(0, f"the fields hold over {_MAX_VALUES:,} values, counting what aliases stand for")
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in seen:
                        raise FrontMatterError(key.start_mark.line, f'the key "{key.value}" appears twice')
                    seen.add(key.value)
                waiting += key, value


def _entries(written: str) -> list[str]:
    """Split front matter into fields with their further lines. The dialogue in an <example> only looks like fields."""
    entries: list[str] = []
    for line in written.replace("\N{NO-BREAK SPACE}", " ").split("\n"):
        if not entries or (_KEY.match(line) and entries[-1].count("<example>") <= entries[-1].count("</example>")):
            entries.append(line)
        else:
            entries[-1] += "\n" + re.sub(r"^[ \t]+", lambda indent: indent[0].expandtabs(2), line)
    return entries


def _mended(entry: str) -> str:
    """Quote a field's value if it is not valid YAML, and keep the number of lines."""
    import yaml

    if not (key := _KEY.match(entry)):
        return entry
    value = entry[key.end() :]
    for attempt in (_HASH_IN_PROSE.sub(_quote, f"{key[1]}: {value}"), _BARE_ITEM.sub(_quote, f"{key[1]}: {value}")):
        with suppress(yaml.YAMLError):
            if len(_load(attempt)) == 1:
                return attempt
    if not value.partition("\n")[0].strip() or _STRAY_FIELD.search(_EXAMPLE.sub("", value)):
        return entry  # Quoting would hide a broken block, or turn a misplaced field into a part of this value.
    text = "\n".join(line.strip() for line in value.strip().split("\n") if not line.startswith("# "))
    return f"{key[1]}: {json.dumps(text, ensure_ascii=False)}" + "\n" * entry.count("\n")


def _quote(match: re.Match[str]) -> str:
    return match[1] + json.dumps(match[2].strip(), ensure_ascii=False)
