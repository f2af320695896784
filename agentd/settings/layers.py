"""Merge the user's, the repository's and the command line's settings. Later layers win."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from agentd.errors import UsageError
from agentd.paths import config_home
from agentd.protocol import AgentRequest
from agentd.settings.claude import LOCAL_CLAUDE_FILE, parse_claude, parse_restrictions, personal_files, valid_part
from agentd.settings.parse import Values, load, parse, read_bytes, validate
from agentd.settings.schema import Settings
from agentd.settings.trust import IN_REVIEWS, Claim, flatten, needs_trust, undoes_users_choice, weakens_review
from agentd.settings.unmatchable import missing_tools, refuse_unmatchable_rules, unmatchable_rules

PROJECT_FILE = ".agentd/settings.json"
LOCAL_FILE = ".agentd/settings.local.json"
LOCAL_FILES = (LOCAL_CLAUDE_FILE, LOCAL_FILE)
REPOSITORY_FILES = (".claude/settings.json", PROJECT_FILE, *LOCAL_FILES)
ANYTHING = ("",)
"""As a value of `Layer.may_weaken_review`, this stands for every key."""

_DEFAULTS = dict(flatten(Settings().model_dump(by_alias=True)))
_ADDING_UP = ("permissions.", "hooks.", "sandbox.")


@dataclass(frozen=True)
class Layer:
    """The settings of one file, or of the command line."""

    name: str
    values: Values
    from_repository: bool = False
    remarks: tuple[str, ...] = ()
    may_weaken_review: tuple[str, ...] = ANYTHING
    """The beginnings of the keys with which a repository's file needs no trust to weaken a review."""

    def without(self, other: Layer) -> Layer:
        """Return the values and the rules that this layer has and the other does not."""
        others, own = dict(flatten(other.values)), {}
        for key, value in flatten(self.values):
            if _adds_up(key, value):
                own[key] = [item for item in value if item not in others.get(key, ())]
            elif key not in others or value != others[key]:
                own[key] = value
        return replace(self, values=nest(own))


@dataclass(frozen=True)
class Merged:
    settings: Settings
    untrusted: tuple[Claim, ...]
    """What the repository asked for and did not get."""
    layers: Sequence[Layer] = ()

    @property
    def remarks(self) -> tuple[str, ...]:
        """Sentences that say what was left out of the settings, or can have no effect."""
        remarks = ["disableAllHooks is set, so no lifecycle hook runs"] if self.settings.disable_all_hooks else []
        for layer in self.layers:
            remarks += layer.remarks
            faults = list(unmatchable_rules({"permissions": layer.values.get("permissions", {})}))
            if missing := missing_tools({"hooks": layer.values.get("hooks", {})}):
                faults.append(f"its hooks name tools that agentd does not have: {', '.join(missing)}")
            remarks += (f"{layer.name}: {fault}" for fault in faults)
        return tuple(remarks)


def exclude_local_file(common_dir: Path, name: str = LOCAL_FILE) -> None:
    """Make git ignore a local settings file in every worktree of this clone."""
    file, line = common_dir / "info" / "exclude", f"/{name}".encode()
    listed = file.read_bytes() if file.exists() else b""
    if line not in listed.splitlines():
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as out:
            out.write((b"\n" if listed and not listed.endswith(b"\n") else b"") + line + b"\n")


def read_layers(env: Mapping[str, str], root: Path | None, rule_files: Sequence[Path] = ()) -> list[Layer]:
    """Read the user's files, and then the checkout's at `root`. Of `rule_files`, only deny and ask rules count."""
    layers = []
    for path in (*personal_files(env), *rule_files):
        if data := read_bytes(path):
            values, remarks = parse_restrictions(data, str(path))
            if path in rule_files:
                values = {"permissions": values.get("permissions", {})}
            layers.append(Layer(str(path), values, remarks=remarks))
    user_file = Path(config_home(env), "settings.json")
    layers.append(Layer(str(user_file), _parse_own(read_bytes(user_file), str(user_file))))
    return layers + [
        repository_layer(name, read_bytes(root / name), str(root / name)) for name in REPOSITORY_FILES if root
    ]


def repository_layer(name: str, data: bytes, shown_as: str) -> Layer:
    """Parse one of a repository's settings files. `name` is one of REPOSITORY_FILES."""
    if name.startswith(".claude/"):
        values, remarks = parse_claude(data, shown_as)
        return Layer(name, values, True, remarks)
    return Layer(name, _parse_own(data, shown_as), True)


@lru_cache(maxsize=32)
def committed_layer(name: str, data: bytes) -> Layer:
    """Parse as much of a committed file as is valid, since nobody can mend an old commit."""
    try:
        if name.startswith(".claude/"):
            return Layer(name, parse_claude(data, name)[0], True)
        values, remarks = valid_part(load(data, name), name)
    except UsageError as error:
        values, remarks = {}, (error.message,)
    return Layer(name, values, True, remarks)


@lru_cache(maxsize=32)
def _parse_own(data: bytes, name: str) -> Values:
    """Parse one of agentd's own settings files. The result is cached, so the caller must not change it."""
    values = parse(data, name)
    refuse_unmatchable_rules(values, name)
    return values


def agent_flags(request: AgentRequest) -> dict[str, Any]:
    return {"model": request.model, "budget.maxTurns": request.max_turns, "budget.jobUsd": request.max_cost}


def flag_layer(flags: dict[str, Any]) -> Layer:
    """Make the layer of the command line. `flags` maps dotted keys to values, or to None for a flag not given."""
    values = nest({key: value for key, value in flags.items() if value is not None})
    validate(values, "the command line")
    return Layer("the command line", values)


def merge(layers: Sequence[Layer], trusted: frozenset[str]) -> Merged:
    """Merge layers in order. A repository's value counts only if it needs no trust, or its digest is `trusted`."""
    merged = dict(_DEFAULTS)
    chosen: Values = {}
    untrusted: list[Claim] = []

    def granted(source: str, key: str, value: Any) -> bool:
        claim = Claim(source, key, value)
        if claim.digest in trusted:
            return True
        untrusted.append(claim)
        return False

    # A repository needs no trust to turn off its own hooks.
    switches = [layer.values.get("disableAllHooks") for layer in layers if layer.from_repository]
    own_hooks_off = next((switch for switch in reversed(switches) if switch is not None), False)
    for layer in layers:
        for key, value in flatten(layer.values):
            if not layer.from_repository:
                chosen[key] = value
            elif own_hooks_off and key.startswith("hooks."):
                continue
            else:
                value = _permitted(key, value, merged.get(key), chosen, partial(granted, layer.name))
                if not key.startswith(layer.may_weaken_review):
                    value = _no_weaker(key, value, merged.get(key), partial(granted, layer.name))
            if not _adds_up(key, value):
                merged[key] = value
            elif new := [item for item in value if item not in merged.get(key, ())]:
                merged[key] = [*merged.get(key, ()), *new]
    if merged["disableAllHooks"]:
        merged = {key: value for key, value in merged.items() if not key.startswith("hooks.")}
    return Merged(validate(nest(merged), "settings"), tuple(untrusted), layers)


def _adds_up(key: str, value: Any) -> bool:
    """Return whether a layer's list is added to those of the earlier layers, and does not replace them."""
    return isinstance(value, list) and key.startswith(_ADDING_UP)


def _no_weaker(key: str, asked: Any, current: Any, granted: Callable[[str, Any], bool]) -> Any:
    """Return as much of what a repository `asked` for as leaves a review no weaker, or has the user's trust."""
    claimed = key if key.startswith("review.") else key + IN_REVIEWS
    if key == "review.ignore":  # It is taken or left whole: to drop or move a `!pattern` also hides files.
        return asked if not set(asked) <= set(current) and granted(claimed, asked) else current
    if _adds_up(key, asked):
        return [item for item in asked if not weakens_review(key, item, current) or granted(claimed, item)]
    return asked if not weakens_review(key, asked, current) or granted(claimed, asked) else current


def _permitted(key: str, asked: Any, current: Any, chosen: Values, granted: Callable[[str, Any], bool]) -> Any:
    """Return as much as a repository may have of what it `asked` for. `chosen` is what the user's own file sets."""
    guarded = needs_trust(key, asked, current) or (key in chosen and undoes_users_choice(key, asked, chosen[key]))
    if not isinstance(asked, list):
        return current if guarded and not granted(key, asked) else asked
    items = [item for item in asked if not guarded or granted(key, item)]
    if key.startswith(_ADDING_UP):
        return items
    # This list replaces the user's, but taking an item of theirs out needs trust too.
    users = [item for item in chosen.get(key, ()) if item in current and item not in items]
    kept = [item for item in users if item in asked or not granted(f"{key} (removes yours)", item)]
    return current if asked and not items else [*kept, *items]


def nest(flat: dict[str, Any]) -> Values:
    nested: Values = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        place = nested
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return nested
