"""Add allow rules and checks to the local settings file, and leave the rest of it as the user wrote it."""

from __future__ import annotations

import json
import os
import re
import stat
import threading
from collections.abc import Sequence
from pathlib import Path

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from agentd.encoding import decode_unicode
from agentd.errors import AgentdError, UsageError
from agentd.files import path_inside, replacing
from agentd.settings.layers import LOCAL_FILE, exclude_local_file, nest
from agentd.settings.parse import parse, read_bytes, validate
from agentd.settings.trust import Claim, TrustFile, flatten

_saving = threading.Lock()


def save_allow_rules(root: Path, common_dir: Path, rules: Sequence[str], trust: TrustFile) -> None:
    """Save the rules and trust them, without trusting anything else in the file."""
    rules = validate({"permissions": {"allow": list(rules)}}, "the rules to save").permissions.allow
    add_to_list(root, common_dir, "permissions.allow", rules, trust)


def add_to_list(root: Path, common_dir: Path, key: str, items: Sequence[str], trust: TrustFile) -> None:
    """Add items to the list that has this dotted key. They become trusted, and nothing else in the file does."""

    def listed(data: bytes) -> list[str]:
        return list(dict(flatten(parse(data, LOCAL_FILE))).get(key, []))

    path = Path(os.path.realpath(root / LOCAL_FILE))
    if not path_inside(root, path) or path_inside(common_dir, path):
        raise UsageError(f"{LOCAL_FILE} is a link that leaves the checkout", f"Add to {key} in {path} yourself.")
    with _saving:
        before = read_bytes(path)
        present = listed(before)
        if new := [item for item in dict.fromkeys(items) if item not in present]:
            after = _with_items(before, key, new)
            if listed(after) != [*present, *new]:
                raise AgentdError(f"cannot find the place for {key} in {LOCAL_FILE}", "Add it there yourself.")
            try:
                if not path.exists():
                    exclude_local_file(common_dir)
                path.parent.mkdir(exist_ok=True)
                with replacing(path, mode=stat.S_IMODE(path.stat().st_mode) if path.exists() else None) as file:
                    file.write(after)
            except OSError as error:
                raise AgentdError(f"cannot write {error.filename}: {error.strerror}", "Make it writable.") from error
        trust.add(Claim(LOCAL_FILE, key, item) for item in items)


def _with_items(data: bytes, key: str, items: list[str]) -> bytes:
    saved = decode_unicode(data)
    text = saved.text.encode()
    newline = found[0] if (found := re.search(rb"\r\n|\r|\n", text)) else b"\n"
    if _top(text) is None:
        gap = newline if text and not text.endswith(newline) else b""
        text += gap + _encoded(nest({key: items}), indent=2).replace(b"\n", newline) + newline
    else:
        for item in items:
            text = _with_item(text, key.split("."), item, newline)
    return saved.encode(text.decode())


def _with_item(text: bytes, names: list[str], item: str, newline: bytes) -> bytes:
    if (container := _top(text)) is None:
        return text
    while names and (member := _member(container, names[0].encode())):
        container, names = member, names[1:]
    missing = nest({".".join(names): [item]}) if names else [item]
    entry = _encoded(missing)[1:-1]  # Without its outermost brackets.
    return _append(text, container, entry, newline)


def _encoded(value: object, indent: int | None = None) -> bytes:
    return json.dumps(value, indent=indent, ensure_ascii=False).encode(errors="backslashreplace")


def _top(text: bytes) -> Node | None:
    """Return the file's top object. It is parsed in brackets, so its offsets are one byte later than the file's."""
    source = b"[" + text.replace(b"\r", b"\n") + b"\n]"
    array = Parser(Language(tree_sitter_javascript.language())).parse(source).root_node.children[0].children[0]
    return next((node for node in array.children if node.type == "object"), None)


def _member(node: Node, name: bytes) -> Node | None:
    for pair in node.named_children:
        if (key := pair.child_by_field_name("key")) and (key.text or b"").strip(b"\"'") == name:
            return pair.child_by_field_name("value")
    return None


def _append(text: bytes, container: Node, entry: bytes, newline: bytes) -> bytes:
    """Put `entry` last in an object or array, laid out like its neighbour."""
    *inside, closing = container.children
    last = [node for node in inside if node.type != "comment"][-1]
    items = [node for node in inside if node.is_named and node.type != "comment"]
    if closing.start_point.row == container.start_point.row:
        gap = b" " if items else b""
    elif items:
        gap = newline + _indent(text, items[-1])
    else:
        gap = newline + _indent(text, closing) + (b"\t" if b"\t" in text else b"  ")
    comma_at, entry_at = last.end_byte - 1, inside[-1].end_byte - 1
    before, after = (b"," if last.is_named else b""), (b"," if last.type == "," else b"")
    return text[:comma_at] + before + text[comma_at:entry_at] + gap + entry + after + text[entry_at:]


def _indent(text: bytes, node: Node) -> bytes:
    line = text[: node.start_byte].splitlines()[-1]
    return line.removesuffix(line.lstrip())
