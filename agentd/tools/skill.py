"""Load a skill, either for the model through the Skill tool, or for a user who types `/name arguments`."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Callable

from pydantic import Field

from agentd.agent.tool import Tool, ToolError, ToolInput
from agentd.definitions.expansion import InlineShell, expanded, has_commands
from agentd.definitions.front_matter import MAX_BYTES, decoded
from agentd.definitions.skills import SkillDefinition, Skills
from agentd.errors import UsageError
from agentd.files import path_inside
from agentd.secrets import mask
from agentd.terminal import one_line

Delegate = Callable[[SkillDefinition, str], Awaitable[str]]
"""This callback runs the sub-agent that a skill names, with a prompt."""

_LISTING_CHARS = 16_000
_ENTRY_CHARS = 1_000


class SkillInput(ToolInput):
    skill: str = Field(description="Its name.")
    args: str = Field(default="", description="Its arguments, as on a command line.")
    file: str | None = Field(default=None, description="Read this file of the skill's folder instead.")


class Skill(Tool[SkillInput]):
    name = "Skill"
    input_model = SkillInput

    def __init__(
        self, skills: Skills, shell: InlineShell, delegate: Delegate, hides: Callable[[str], bool] = lambda path: False
    ) -> None:
        self._skills, self._shell, self._delegate, self._hides = skills, shell, delegate, hides
        self.offered = [skill for skill in skills.by_name.values() if skill.for_model]

    def describe(self) -> str:
        lead = "Load a skill, which holds the instructions for one kind of task. If one fits your task, load it first."
        room = min(_ENTRY_CHARS, _LISTING_CHARS // max(len(self.offered), 1))
        return "\n".join([lead, *(_entry(skill, room) for skill in self.offered)])

    def concurrent(self, arguments: SkillInput) -> bool:
        skill = self._skills.by_name.get(arguments.skill)
        return skill is not None and not skill.forks and not has_commands(skill)

    async def run(self, arguments: SkillInput) -> str:
        try:
            skill = self._skills.get(arguments.skill.removeprefix("/"))
            if skill is None:
                names = ", ".join(skill.name for skill in self.offered) or "none"
                raise ToolError(f"There is no skill {arguments.skill}. The skills are: {names}.")
            if arguments.file:  # A skill that only the user may start can still tell the model to read its files.
                return await asyncio.to_thread(_supporting_file, skill, arguments.file, self._hides)
            if not skill.for_model:
                raise ToolError(f"Only the user can start {skill.name}, with /{skill.name}.")
            text = await instructions(skill, arguments.args, self._shell)
        except UsageError as error:
            raise ToolError.of(error) from error
        return await self._delegate(skill, text) if skill.forks else text


async def instructions(skill: SkillDefinition, arguments: str, shell: InlineShell) -> str:
    """Return a skill's text with its arguments and its commands' output filled in, or raise UsageError."""

    async def output(inline: str) -> str:
        try:
            return await shell(inline)
        except ToolError as error:
            message = mask(f"{skill.file.source} needs the output of `{inline}`: {str(error).rstrip('.')}")
            raise UsageError(message, "The skill was not loaded.") from error

    text = await expanded(skill, arguments, output)
    if not skill.has_folder:
        return text
    return f'{text}\n\n(To read a file of this skill, call Skill with `skill` "{skill.name}" and `file`.)'


async def command(text: str, skills: Skills, shell: InlineShell) -> tuple[SkillDefinition, str] | None:
    """Return the skill that `/name arguments` starts and its text, or None if it is no command. Raises UsageError."""
    typed = re.fullmatch(r"\s*/([^\s/]+)(\s.*)?", text, re.DOTALL)
    skill = skills.get(typed[1]) if typed else None
    if not (typed and skill and skill.for_user):
        return None
    return skill, await instructions(skill, typed[2] or "", shell)


def _entry(skill: SkillDefinition, room: int) -> str:
    """Return a skill's line in the tool's description, with at most `room` characters after its name."""
    hints = filter(None, (skill.argument_hint, skill.paths and f"(for {', '.join(skill.paths)})"))
    about = one_line("".join(f" {hint}" for hint in hints) + f": {skill.description}")
    return f"- {one_line(skill.name)}{about if len(about) <= room else about[:room] + '…'}"


def _supporting_file(skill: SkillDefinition, name: str, hides: Callable[[str], bool]) -> str:
    """Read a file or list a folder inside a skill's own folder."""
    if not skill.has_folder:
        raise ToolError(f"{skill.name} is a single file, and has no others.")
    outside = ToolError(f"{name} is not among the files of {skill.name}.")
    try:
        folder, root = skill.file.path.parent, skill.file.root
        in_folder = path_inside(folder, folder / name)
        if not in_folder or any(part.startswith(".") for part in in_folder.parts):
            raise outside
        file = folder.resolve() / in_folder
        if root and not path_inside(root, file):
            raise outside
        if root and hides(str(file.relative_to(root.resolve()))):
            raise ToolError(f"A Read rule covers {name}.")
        if not skill.for_model and file == skill.file.path.resolve():
            raise ToolError(f"Only the user can start {skill.name}, with /{skill.name}.")
        if file.is_dir():
            return "\n".join(one_line(entry) for entry in sorted(os.listdir(file)) if not entry.startswith("."))
        if not file.is_file():
            raise ToolError(f'{skill.name} has no file {name}. With `file` "." you get a list.')
        if file.stat().st_size > MAX_BYTES:
            raise ToolError(f"{name} is over {MAX_BYTES >> 10} KiB, which is too large to read.")
        text = decoded(file.read_bytes(), guess=True)
    except (OSError, ValueError, RuntimeError) as error:  # A loop of symlinks raises RuntimeError.
        raise ToolError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error
    if "\0" in text:
        raise ToolError(f"{name} is not text.")
    return mask(text) or "(empty file)"
