"""Take from a .claude settings file what agentd can use, and remark on the rest."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentd.settings.parse import Values, load, location, problem
from agentd.settings.schema import Settings

LOCAL_CLAUDE_FILE = ".claude/settings.local.json"
STOP_HOOK = "claude-stop"
"""The name under which `agentd hook` serves as Claude Code's Stop hook."""

_READ = ("permissions", "hooks", "disableAllHooks")
_MANAGED_FOLDER = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")

_Place = tuple[str | int, ...]


def personal_files(env: Mapping[str, str]) -> list[Path]:
    """Return the files in which Claude Code keeps this user's settings, and those that an organisation manages."""
    folder = Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude"))
    managed = [_MANAGED_FOLDER / "managed-settings.json", *sorted(_MANAGED_FOLDER.glob("managed-settings.d/*.json"))]
    return [folder / "settings.json", folder / "settings.local.json", *managed]


@lru_cache(maxsize=32)
def parse_restrictions(data: bytes, name: str) -> tuple[Values, tuple[str, ...]]:
    """Return what a personal file forbids. What it allows or runs was meant for Claude Code alone."""
    written = load(data, name)
    values: Values = {key: written[key] for key in ("permissions", "disableAllHooks") if key in written}
    if isinstance(permissions := values.get("permissions"), dict):
        values["permissions"] = {kind: permissions[kind] for kind in ("deny", "ask") if kind in permissions}
    return valid_part(values, name)


@lru_cache(maxsize=32)
def parse_claude(data: bytes, name: str) -> tuple[Values, tuple[str, ...]]:
    """Return the usable settings, which are cached, with remarks. A file that does not parse is an error."""
    written = without_stop_hook(load(data, name))
    values = {key: value for key, value in written.items() if key in _READ}
    others = ", ".join(key for key in written if key not in (*_READ, "$schema"))
    remarks = [f"{name}: only permissions and hooks are applied, not {others}"] if others else []
    values, left_out = valid_part(values, name)
    return values, (*remarks, *left_out)


def is_stop_hook(handler: object) -> bool:
    """Return whether a handler does nothing but call the hook that agentd gives Claude Code."""
    command = handler.get("command") if isinstance(handler, dict) else None
    program = r"""(\S*/)?agentd|'[^']*/agentd'|"[^"]*/agentd\""""
    return isinstance(command, str) and bool(re.fullmatch(f"({program}) hook {STOP_HOOK}", command))


def without_stop_hook(values: Values) -> Values:
    """Remove agentd's own Stop hook, which its agents must not run, with any group or key that this leaves empty."""
    groups = values["hooks"].get("Stop") if isinstance(values.get("hooks"), dict) else None
    if not isinstance(groups, list):
        return values
    kept = []
    for group in groups:
        handlers = group.get("hooks") if isinstance(group, dict) else None
        if not (isinstance(handlers, list) and any(map(is_stop_hook, handlers))):
            kept.append(group)
        elif others := [handler for handler in handlers if not is_stop_hook(handler)]:
            kept.append({**group, "hooks": others})
    if kept == groups:
        return values
    hooks = {**values["hooks"], "Stop": kept} if kept else _without(values["hooks"], {("Stop",)})
    return {**values, "hooks": hooks} if hooks else _without(values, {("hooks",)})


def valid_part(values: Values, name: str) -> tuple[Values, tuple[str, ...]]:
    """Return the settings without what is wrong in them, and a remark on each part that was left out."""
    remarks: list[str] = []
    while True:  # Leaving one thing out can bring the next fault to light.
        try:
            Settings.model_validate(values)
            return values, tuple(remarks)
        except ValidationError as error:
            remarks += [f"{name}: left out: {problem(fault)}" for fault in error.errors()]
            values = _without(values, {_part_to_drop(fault) for fault in error.errors()})


def _part_to_drop(error: ErrorDetails) -> _Place:
    """Return the smallest part that can go without changing the rest: a key, a rule, a handler or a group."""
    place = location(error)
    if error["type"] == "extra_forbidden":
        return place
    return place[:5] if len(place) >= 5 else place[:3]


def _without(value: Any, dropped: set[_Place], here: _Place = ()) -> Any:
    """Return a copy of a JSON value without the `dropped` places. `here` is the value's own place."""
    if not any(place[: len(here)] == here for place in dropped):
        return value
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {key: _without(item, dropped, (*here, key)) for key, item in pairs if (*here, key) not in dropped}
    return kept if isinstance(value, dict) else list(kept.values())
