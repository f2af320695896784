"""Merge the user's, the repository's and the command line's settings. Later layers win."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from agentd.protocol import AgentRequest
from agentd.settings.claude import parse_claude
from agentd.settings.parse import Values, parse, read_bytes, validate
from agentd.settings.schema import Settings
from agentd.settings.tool_names import missing_tools
from agentd.settings.trust import Claim, flatten, needs_trust, weakens

PROJECT_FILE = ".agentd/settings.json"
LOCAL_FILE = ".agentd/settings.local.json"
REPOSITORY_FILES = (".claude/settings.json", PROJECT_FILE, ".claude/settings.local.json", LOCAL_FILE)

_DEFAULTS = dict(flatten(Settings().model_dump(by_alias=True)))
_ADDING_UP = ("permissions.", "hooks.", "sandbox.")


@dataclass(frozen=True)
class Layer:
    name: str
    values: Values
    from_repository: bool = False
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Merged:
    settings: Settings
    untrusted: tuple[Claim, ...]
    """What the repository asked for and did not get."""
    remarks: tuple[str, ...] = ()
    """What was left out, or can have no effect."""

    @property
    def untrusted_keys(self) -> str:
        """For a message; empty if there are none."""
        return ", ".join(dict.fromkeys(claim.key for claim in self.untrusted))


def read_layers(config_folder: Path, root: Path | None) -> list[Layer]:
    user_file = config_folder / "settings.json"
    own = [repository_layer(name, read_bytes(root / name), str(root / name)) for name in REPOSITORY_FILES if root]
    return [Layer(str(user_file), parse(read_bytes(user_file), str(user_file))), *own]


def repository_layer(name: str, data: bytes, shown_as: str) -> Layer:
    """`name` is one of REPOSITORY_FILES."""
    if not data:
        return Layer(name, {}, True)
    values, remarks = parse_claude(data, shown_as) if name.startswith(".claude/") else (parse(data, shown_as), ())
    return Layer(name, values, True, remarks)


def agent_flags(request: AgentRequest) -> dict[str, Any]:
    return {"model": request.model, "budget.maxTurns": request.max_turns, "budget.jobUsd": request.max_cost}


def flag_layer(flags: dict[str, Any]) -> Layer:
    """`flags` maps dotted keys to values, None where the flag was not given."""
    values = _nest({key: value for key, value in flags.items() if value is not None})
    validate(values, "the command line")
    return Layer("the command line", values)


def merge(layers: Iterable[Layer], trusted: frozenset[str]) -> Merged:
    merged = dict(_DEFAULTS)
    chosen: Values = {}
    untrusted: list[Claim] = []
    remarks: list[str] = []

    def granted(source: str, key: str, value: Any) -> bool:
        claim = Claim(source, key, value)
        if claim.digest in trusted:
            return True
        untrusted.append(claim)
        return False

    for layer in layers:
        remarks += layer.remarks
        if missing := missing_tools(layer.values):
            remarks.append(f"{layer.name}: names tools that agentd does not have: {', '.join(missing)}")
        for key, value in flatten(layer.values):
            if layer.from_repository:
                value = _permitted(key, value, merged.get(key), chosen, partial(granted, layer.name))
            else:
                chosen[key] = value
            if not (isinstance(value, list) and key.startswith(_ADDING_UP)):
                merged[key] = value
            elif value:
                merged[key] = [*merged.get(key, ()), *value]
    return Merged(validate(_nest(merged), "settings"), tuple(untrusted), tuple(remarks))


def _permitted(key: str, asked: Any, current: Any, chosen: Values, granted: Callable[[str, Any], bool]) -> Any:
    """As much as a repository may have of what it `asked` for. `chosen` is what the user's own file sets."""
    guarded = needs_trust(key, asked, current) or (key in chosen and weakens(key, asked, chosen[key]))
    if not isinstance(asked, list):
        return current if guarded and not granted(key, asked) else asked
    items = [item for item in asked if not guarded or granted(key, item)]
    if key.startswith(_ADDING_UP):
        return items
    users = [item for item in chosen.get(key, ()) if item in current and item not in items]
    kept = [item for item in users if item in asked or not granted(f"{key} (removes yours)", item)]
    return current if asked and not items else [*kept, *items]


def _nest(flat: dict[str, Any]) -> Values:
    nested: Values = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        place = nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return nested
