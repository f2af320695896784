"""Read lefthook's configuration, and add agentd's script to it."""

from __future__ import annotations

import os
import re
import shutil
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentd_hooks.files import read

SCRIPT = "agentd.sh"
_CONFIGS = [
    f"{prefix}lefthook{local}.{extension}"
    for local in ("", "-local")
    for prefix in ("", ".", ".config/")
    for extension in ("yml", "yaml", "toml", "json", "jsonc")
]
_NPM_PACKAGES = ("lefthook", "@evilmartians/lefthook", "@evilmartians/lefthook-installer")


def is_hook(path: Path) -> bool:
    """Return whether lefthook wrote this hook."""
    return "call_lefthook" in read(path)


def config_files(top: Path) -> list[Path]:
    return [top / name for name in _CONFIGS if (top / name).is_file()]


def can_start(hook: Path, top: Path) -> bool:
    """Return whether lefthook's hook finds its program. If it does not, it lets git proceed."""
    named = [os.environ.get("LEFTHOOK_BIN", ""), "lefthook", *re.findall(r"elif (/.+) -h ", read(hook))]
    return any(map(shutil.which, named)) or any((top / "node_modules" / name).is_dir() for name in _NPM_PACKAGES)


def read_config(top: Path) -> dict[str, Any]:
    """Merge the shared and the local configuration. `extends` and `remotes` are not followed."""
    merged: dict[str, Any] = {}
    for file in config_files(top):
        merged = _merge(merged, _parse(file))
    return merged


def script_folders(top: Path, config: dict[str, Any], hook: str) -> list[Path]:
    """Return the shared and then the local folder of a hook's scripts."""
    names = config.get("source_dir", ".lefthook"), config.get("source_dir_local", ".lefthook-local")
    return [top / str(name) / hook for name in names]


def jobs(top: Path, hook: str) -> Iterator[tuple[dict[str, Any], Path | None]]:
    """Yield the options of each command or script, with those of the groups around it, and the script's path."""
    config = read_config(top)
    for options in _flatten(_mapping(config.get(hook)), {}):
        if "script" in options:
            yield from ((options, folder / str(options["script"])) for folder in script_folders(top, config, hook))
        else:
            yield options, None


def block(hook: str) -> str:
    """Return the configuration that runs agentd's script. lefthook would skip a command when it sees no files."""
    stdin = "\n      use_stdin: true" if hook == "pre-push" else ""
    return f"{hook}:\n  scripts:\n    {SCRIPT}:\n      runner: sh{stdin}\n"


def with_block(text: str, addition: str) -> str | None:
    """Merge a `block` into a YAML file's text and keep its comments. None means that a person must do it."""
    import yaml

    rows, new_rows = text.splitlines(keepends=True), addition.splitlines(keepends=True)
    try:
        section = yaml.compose(text)
    except yaml.YAMLError:
        return None
    if section is None:
        return f"{text.rstrip()}\n{addition}".lstrip()
    while isinstance(section, yaml.MappingNode) and not section.flow_style and new_rows:
        inner = {f"{key.value}:": value for key, value in section.value}.get(new_rows[0].strip())
        if inner is None:
            first_key = section.value[0][0].start_mark
            indented = textwrap.indent(textwrap.dedent("".join(new_rows)), " " * first_key.column)
            if not first_key.column:
                return f"{text.rstrip()}\n\n{indented}"
            return "".join([*rows[: first_key.line], indented, *rows[first_key.line :]])
        section, new_rows = inner, new_rows[1:]
    return None


def _flatten(section: dict[str, Any], around: dict[str, Any]) -> Iterator[dict[str, Any]]:
    around = around | {key: section[key] for key in ("skip", "only") if section.get(key)}
    scripts = [_mapping(options) | {"script": name} for name, options in _mapping(section.get("scripts")).items()]
    listed = section["jobs"] if isinstance(section.get("jobs"), list) else []
    for options in map(_mapping, [*scripts, *_mapping(section.get("commands")).values(), *listed]):
        if "group" in options:
            yield from _flatten(options | _mapping(options["group"]), around)
        else:
            yield options | around


def _parse(file: Path) -> dict[str, Any]:
    import json5
    import yaml

    text = read(file).removeprefix("\ufeff")
    try:
        if file.suffix == ".toml":
            return tomllib.loads(text)
        return _mapping(json5.loads(text) if file.suffix.startswith(".json") else yaml.safe_load(text))
    except (ValueError, yaml.YAMLError):
        return {}


def _merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    merged = base | override
    for key in base.keys() & override.keys():
        if isinstance(base[key], dict) and isinstance(override[key], dict):
            merged[key] = _merge(base[key], override[key])
        elif key == "jobs" and isinstance(base[key], list) and isinstance(override[key], list):
            by_name: dict[object, dict[str, Any]] = {}
            for position, job in enumerate(map(_mapping, base[key] + override[key])):
                name = str(job.get("name", position))
                by_name[name] = _merge(by_name.get(name, {}), job)
            merged[key] = list(by_name.values())
    return merged


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
