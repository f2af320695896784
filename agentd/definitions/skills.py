"""Skills and commands: instructions that stay out of the conversation until one is used."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from agentd.definitions import catalog
from agentd.definitions.catalog import Catalog, Defined, DefinitionFile, Flag, Masked, Model, Names
from agentd.errors import UsageError
from agentd.files import path_inside

_ARGUMENT_NAME = re.compile(r"[A-Za-z_][\w-]*")


def _hint(value: object) -> str:
    """Turn an argument hint back into text, since YAML reads `[file]` as a list."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {item}" if item is not None else key for key, item in value.items())
    return f"[{', '.join(map(_hint, value))}]" if isinstance(value, list) else str(value)


class SkillDefinition(Defined):
    derived = ("body", "file", "has_folder")
    ignored_keys = ("allowed-tools", "effort", "license", "compatibility", "metadata", "version")

    name: str = ""
    description: Masked = ""
    when_to_use: Masked = Field(default="", alias="when_to_use")
    body: Masked
    file: DefinitionFile
    has_folder: bool
    """Whether it has a folder for supporting files. A command is a single file."""
    argument_hint: Annotated[Masked, BeforeValidator(_hint)] = Field(default="", alias="argument-hint")
    arguments: tuple[str, ...]
    """Names for the arguments, in order."""
    paths: Names = []
    disable_model_invocation: Flag = Field(default=False, alias="disable-model-invocation")
    for_user: Flag = Field(default=True, alias="user-invocable")
    """Whether the user may start it with `/NAME`."""
    context: Literal["fork", "inline"] = "inline"
    agent: str | None = None
    model: Model | None = None
    hooks: object = None

    @property
    def for_model(self) -> bool:
        return not self.disable_model_invocation

    @property
    def forks(self) -> bool:
        """Whether it runs in a sub-agent, which has the type `agent` and the `model`."""
        return self.context == "fork"


Skills = Catalog[SkillDefinition]


def read_skills(root: Path | None, config_folder: Path) -> Skills:
    found = Skills()
    for file, has_folder in _files(root, config_folder, found.remarks):
        name = re.sub(r"\s", "-", file.path.parent.name if has_folder else file.stem.replace("/", ":"))
        try:
            found.add(_read_skill(file, name, has_folder, found.remarks))
        except UsageError as error:
            found.add_broken(file, name, error)
    return found


def skill_folders(root: Path | None, config_folder: Path) -> list[Path]:
    """Return the folders that `${CLAUDE_SKILL_DIR}` can stand for."""
    files = (file for file, _ in _files(root, config_folder, []) if not file.root or path_inside(file.root, file.path))
    return list(dict.fromkeys(file.path.parent for file in files))


def _files(root: Path | None, config_folder: Path, remarks: list[str]) -> Iterator[tuple[DefinitionFile, bool]]:
    """Yield the file of each command and skill, and whether it is a skill's, which has a folder of its own."""
    for folder, repository in catalog.definition_folders(root, config_folder):
        yield from ((file, False) for file in catalog.markdown_in(folder / "commands", repository, remarks))
        yield from ((file, True) for file in catalog.markdown_in(folder / "skills", repository, remarks, "skill.md"))


def _argument_names(written: object, source: str, remarks: list[str]) -> tuple[str, ...]:
    """Read the names in `arguments`. Other programs describe each with an object, of which only the name is used."""
    items = written.replace(",", " ").split() if isinstance(written, str) else written
    items = list(items) if isinstance(items, list | dict) else [items]
    names = [item.get("name", next(iter(item), "")) if isinstance(item, dict) else item for item in items]
    usable = tuple(takewhile(_ARGUMENT_NAME.fullmatch, map(str, names)))
    if list(usable) != items or isinstance(written, dict):
        remarks.append(f"{source}: `arguments` should be a list of names, and is read as [{', '.join(usable)}]")
    return usable


def _read_skill(file: DefinitionFile, name: str, has_folder: bool, remarks: list[str]) -> SkillDefinition:
    values, body = catalog.read_fields(SkillDefinition, file, remarks)
    arguments = _argument_names(values.get("arguments", []), file.source, remarks)
    values |= {"body": body, "file": file, "hasFolder": has_folder, "arguments": arguments}
    skill = catalog.validated(SkillDefinition, values, file.source)
    if not body:
        raise UsageError(f"{file.source} holds no instructions", "Write them below the front matter.")
    if skill.hooks:
        remarks.append(f"{file.source}: the hooks of a skill do not run; put them in your settings")
    if not skill.forks and (skill.model or skill.agent):
        remarks.append(f"{file.source}: `model` and `agent` apply only with `context: fork`")
    if re.fullmatch(r"\w[\w.:-]{0,63}", skill.name.strip()):
        name = skill.name.strip()
    description = f"{skill.description} {skill.when_to_use}".strip() or skill.body.partition("\n")[0].lstrip("# ")
    return skill.model_copy(update={"name": name, "description": " ".join(description.split())})
