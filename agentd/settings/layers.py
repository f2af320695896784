"""Merge the user's, the repository's and the command line's settings. Later layers win."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentd.protocol import AgentRequest
from agentd.settings.parse import Values, read_file, validate
from agentd.settings.schema import Settings
from agentd.settings.trust import Claim, flatten, needs_trust

PROJECT_FILE = ".agentd/settings.json"
LOCAL_FILE = ".agentd/settings.local.json"

_DEFAULTS = dict(flatten(Settings().model_dump(by_alias=True)))
_ADDING_UP = ("permissions.", "hooks.", "sandbox.")


@dataclass(frozen=True)
class Layer:
    name: str
    values: Values
    from_repository: bool = False


@dataclass(frozen=True)
class Merged:
    settings: Settings
    untrusted: tuple[Claim, ...]
    """What the repository asked for and did not get."""


def read_layers(config_folder: Path, root: Path | None) -> list[Layer]:
    user_file = config_folder / "settings.json"
    own = [Layer(name, read_file(root / name), True) for name in (PROJECT_FILE, LOCAL_FILE) if root]
    return [Layer(str(user_file), read_file(user_file)), *own]


def agent_flags(request: AgentRequest) -> dict[str, Any]:
    return {"model": request.model, "budget.maxTurns": request.max_turns, "budget.jobUsd": request.max_cost}


def flag_layer(flags: dict[str, Any]) -> Layer:
    """`flags` maps dotted keys to values, None where the flag was not given."""
    values = _nest({key: value for key, value in flags.items() if value is not None})
    validate(values, "the command line")
    return Layer("the command line", values)


def merge(layers: Iterable[Layer], trusted: frozenset[str]) -> Merged:
    merged = dict(_DEFAULTS)
    untrusted: list[Claim] = []
    for layer in layers:
        for key, value in flatten(layer.values):
            items = value if isinstance(value, list) else [value]
            if layer.from_repository and needs_trust(key, value, merged.get(key)):
                refused = [claim for item in items if (claim := Claim(layer.name, key, item)).digest not in trusted]
                untrusted += refused
                items = [item for item in items if all(item is not claim.value for claim in refused)]
                if refused and not items:
                    continue
            if isinstance(value, list):
                merged[key] = [*merged.get(key, ()), *items] if key.startswith(_ADDING_UP) else items
            else:
                merged[key] = value
    return Merged(validate(_nest(merged), "settings"), tuple(untrusted))


def _nest(flat: dict[str, Any]) -> Values:
    nested: Values = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        place = nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return nested
