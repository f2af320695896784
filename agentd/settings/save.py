"""Add allow rules to the local settings file, and leave the rest of it as the user wrote it."""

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
from agentd.settings.layers import LOCAL_FILE
from agentd.settings.parse import parse, read_bytes, validate
from agentd.settings.trust import Claim, TrustFile

_saving = threading.Lock()


def save_allow_rules(root: Path, common_dir: Path, rules: Sequence[str], trust: TrustFile) -> None:
    """Save the rules and trust them, without trusting anything else in the file."""
    rules = validate({"permissions": {"allow": list(rules)}}, "the rules to save").permissions.allow
    path = Path(os.path.realpath(root / LOCAL_FILE))
    if not path_inside(root, path) or path_inside(common_dir, path):
        raise UsageError(f"{LOCAL_FILE} is a link that leaves the checkout", f"Add the rule to {path} yourself.")
    with _saving:
        before = read_bytes(path)
        present = parse(before, LOCAL_FILE).get("permissions", {}).get("allow", [])
        if new := [rule for rule in dict.fromkeys(rules) if rule not in present]:
            after = _with_rules(before, new)
            if parse(after, LOCAL_FILE).get("permissions", {}).get("allow") != [*present, *new]:
                raise AgentdError(f"cannot find the place for a rule in {LOCAL_FILE}", "Add it there yourself.")
            try:
                if not path.exists():
                    _exclude(common_dir / "info" / "exclude")
                _replace(path, after)
            except OSError as error:
                raise AgentdError(f"cannot write {error.filename}: {error.strerror}", "Make it writable.") from error
        trust.add(Claim(LOCAL_FILE, "permissions.allow", rule) for rule in rules)


def _exclude(file: Path) -> None:
    line = f"/{LOCAL_FILE}".encode()
    listed = file.read_bytes() if file.exists() else b""
    if line not in listed.splitlines():
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as out:
            out.write((b"\n" if listed and not listed.endswith(b"\n") else b"") + line + b"\n")


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path, mode=stat.S_IMODE(path.stat().st_mode) if path.exists() else None) as file:
        file.write(data)


def _with_rules(data: bytes, rules: list[str]) -> bytes:
    saved = decode_unicode(data)
    text = saved.text.encode()
    newline = found[0] if (found := re.search(rb"\r\n|\r|\n", text)) else b"\n"
    if _top(text) is None:
        gap = newline if text and not text.endswith(newline) else b""
        text += gap + b'{\n  "permissions": {\n    "allow": [\n    ]\n  }\n}\n'.replace(b"\n", newline)
    for rule in rules:
        text = _with_rule(text, json.dumps(rule, ensure_ascii=False).encode(errors="backslashreplace"), newline)
    return saved.encode(text.decode())


def _with_rule(text: bytes, rule: bytes, newline: bytes) -> bytes:
    if (top := _top(text)) is None:
        return text
    if (permissions := _member(top, b"permissions")) is None:
        return _append(text, top, b'"permissions": {"allow": [%s]}' % rule, newline)
    if (allow := _member(permissions, b"allow")) is None:
        return _append(text, permissions, b'"allow": [%s]' % rule, newline)
    return _append(text, allow, rule, newline)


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
