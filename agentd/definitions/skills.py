"""Skills and commands: instructions that stay out of the conversation until one is used."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agentd.definitions import catalog
from agentd.definitions.catalog import Catalog, Collector, DefinitionFile, Fields, Flag, Model, Names
from agentd.definitions.front_matter import parse
from agentd.errors import UsageError
from agentd.files import path_inside
from agentd.secrets import mask

_ARGUMENT_NAME = re.compile(r"[A-Za-z_][\w-]*")


@dataclass(frozen=True)
class SkillDefinition:
    name: str
    description: str
    body: str
    file: DefinitionFile
    has_folder: bool
    """Whether it has a folder for supporting files. A command is a single file."""
    argument_hint: str
    arguments: tuple[str, ...]
    """Names for the arguments, in order."""
    paths: tuple[str, ...]
    for_model: bool
    """Whether the model may load it."""
    for_user: bool
    """Whether the user may start it with `/NAME`."""
    forks: bool
    """Whether it runs in a sub-agent, which has the type `agent` and the `model`."""
    agent: str | None
    model: str | None


Skills = Catalog[SkillDefinition]


def read_skills(root: Path | None, config_folder: Path) -> Skills:
    found = Collector[SkillDefinition]()
    for file, has_folder in _files(root, config_folder, found.remarks):
        name = re.sub(r"\s", "-", file.path.parent.name if has_folder else file.stem.replace("/", ":"))
        try:
            skill = _read_skill(file, name, has_folder, found.remarks)
            found.add(skill.name, skill)
        except UsageError as error:
            found.add_broken(file, name, error)
    return Catalog(*found.result())


def skill_folders(root: Path | None, config_folder: Path) -> list[Path]:
    """Return the folders that `${CLAUDE_SKILL_DIR}` can stand for."""
    files = (file for file, _ in _files(root, config_folder, []) if not file.root or path_inside(file.root, file.path))
    return list(dict.fromkeys(file.path.parent for file in files))


def _files(root: Path | None, config_folder: Path, remarks: list[str]) -> Iterator[tuple[DefinitionFile, bool]]:
    """Yield the file of each command and skill, and whether it is a skill's, which has a folder of its own."""
    for folder, repository in catalog.definition_folders(root, config_folder):
        yield from ((file, False) for file in catalog.markdown_in(folder / "commands", repository, remarks))
        yield from ((file, True) for file in catalog.markdown_in(folder / "skills", repository, remarks, "skill.md"))


def _hint(value: object) -> object:
    """Turn an argument hint back into text, since YAML reads `[file]` as a list."""
    return f"[{', '.join(map(_item, value))}]" if isinstance(value, list) else _item(value)


def _item(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {item}" if item is not None else key for key, item in value.items())
    return str(value)


def _argument_names(written: object, source: str, remarks: list[str]) -> tuple[str, ...]:
    """Read the names in `arguments`. Other programs describe each with an object, of which only the name is used."""
    items = written.replace(",", " ").split() if isinstance(written, str) else written
    items = list(items) if isinstance(items, list | dict) else [items]
    names = [item.get("name", next(iter(item), "")) if isinstance(item, dict) else item for item in items]
    usable = tuple(takewhile(_ARGUMENT_NAME.fullmatch, map(str, names)))
    if list(usable) != items or isinstance(written, dict):
        remarks.append(f"{source}: `arguments` should be a list of names, and is read as [{', '.join(usable)}]")
    return usable


class _SkillFields(Fields):
    ignored_keys = ("allowed-tools", "effort", "license", "compatibility", "metadata", "version")

    name: str = ""
    description: str = ""
    when_to_use: str = Field(default="", alias="when_to_use")
    argument_hint: Annotated[str, BeforeValidator(_hint)] = Field(default="", alias="argument-hint")
    arguments: Any = []
    disable_model_invocation: Flag = Field(default=False, alias="disable-model-invocation")
    user_invocable: Flag = Field(default=True, alias="user-invocable")
    model: Model | None = None
    context: Literal["fork", "inline"] = "inline"
    agent: str | None = None
    hooks: Any = None
    paths: Names = []


def _read_skill(file: DefinitionFile, name: str, has_folder: bool, remarks: list[str]) -> SkillDefinition:
    values, body = parse(file.read(), file.source)
    written = catalog.validate_fields(_SkillFields, values, file.source, remarks)
    if not body:
        raise UsageError(f"{file.source} holds no instructions", "Write them below the front matter.")
    if written.hooks:
        remarks.append(f"{file.source}: the hooks of a skill do not run; put them in your settings")
    if written.context != "fork" and (written.model or written.agent):
        remarks.append(f"{file.source}: `model` and `agent` apply only with `context: fork`")
    body = mask(body)
    description = mask(f"{written.description} {written.when_to_use}").strip() or body.partition("\n")[0].lstrip("# ")
    return SkillDefinition(
        name=written.name.strip() if re.fullmatch(r"\w[\w.:-]{0,63}", written.name.strip()) else name,
        description=" ".join(description.split()),
        body=body,
        file=file,
        has_folder=has_folder,
        argument_hint=mask(written.argument_hint),
        arguments=_argument_names(written.arguments, file.source, remarks),
        paths=tuple(written.paths),
        for_model=not written.disable_model_invocation,
        for_user=written.user_invocable,
        forks=written.context == "fork",
        agent=written.agent,
        model=written.model,
    )
