"""Where playbooks are, which of their commands await trust, and the plan that one makes for a goal."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from agentd.definitions.agents import BUILT_IN, Agents
from agentd.definitions.catalog import files_in, read_up_to
from agentd.definitions.front_matter import MAX_BYTES
from agentd.errors import UsageError
from agentd.files import path_inside
from agentd.jobs.session import ClientSession
from agentd.orchestration.playbooks.plan import Place, Plan, Playbook
from agentd.orchestration.playbooks.reading import LineNumbers, parse, parse_schema
from agentd.orchestration.playbooks.validation import PLACEHOLDER, faults_in, faults_in_inputs
from agentd.secrets import mask_all
from agentd.settings.trust import Claim

FOLDER = ".agentd/playbooks"

Author = Literal["user", "repository", "other"]
"""A user's commands just run, a repository's need `agentd trust`, and any others pass the permission chain."""


@dataclass(frozen=True)
class PlaybookFile:
    name: str
    source: str
    """The path as the user is shown it, or BUILT_IN."""
    path: Path
    author: Author
    root: Path | None = None
    """The checkout that it must not lead out of."""
    schemas: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """For a run's own copy, the schemas that were in files beside the original."""

    def data(self) -> bytes:
        if self.root and not path_inside(self.root, self.path):
            raise UsageError(f"{self.source} is a link out of the repository", "Copy the file here.")
        if not os.path.isfile(self.path):
            raise UsageError(f"there is no file {self.source}", "`agentd playbook list` shows the playbooks.")
        return read_up_to(self.path, self.source, MAX_BYTES)

    def parsed(self) -> tuple[Playbook, LineNumbers]:
        return parse(self.data(), self.source, self._find_schema)

    def _find_schema(self, name: str) -> Any:
        folder = self.path.parent
        for relative in (name, *(f"schemas/{name}{suffix}" for suffix in (".json", ".yaml", ".yml"))):
            if os.path.isfile(folder / relative):
                source = os.path.join(os.path.dirname(self.source), relative)
                if self.root and not path_inside(folder, folder / relative):
                    raise UsageError(f"the schema {source} is outside its playbook's folder", "Move it there.")
                return parse_schema(read_up_to(folder / relative, source, MAX_BYTES), source)
        return self.schemas.get(name)

    def checked(self, agents: Agents) -> tuple[Playbook, LineNumbers]:
        playbook, lines = self.parsed()
        lines.refuse([*faults_in(playbook, agents), *faults_in_inputs(playbook)])
        return playbook, lines

    def untrusted(self, playbook: Playbook, trusted: frozenset[str]) -> Iterator[tuple[Place, Claim]]:
        for wave_index, wave in enumerate(playbook.waves if self.author == "repository" else ()):
            for position, criterion in enumerate(wave.exit):
                claim = Claim(self.source, f"playbooks.{self.name}", criterion.command)
                if criterion.command and claim.digest not in trusted:
                    yield ("waves", wave_index, "exit", position, "command"), claim


def all_playbooks(root: Path | None, config_folder: Path) -> dict[str, PlaybookFile]:
    """Return the playbooks by name in lower case. The repository's win over the user's, and those over the shipped."""
    shipped = [PlaybookFile(path.stem, BUILT_IN, path, "user") for path in _files(Path(__file__).with_name("shipped"))]
    own = [PlaybookFile(path.stem, str(path), path, "user") for path in _files(config_folder / "playbooks")]
    return {found.name.lower(): found for found in (*shipped, *own, *_of_repository(root))}


def find(wanted: str, root: Path | None, config_folder: Path) -> PlaybookFile:
    playbook_files, path = all_playbooks(root, config_folder), Path(wanted)
    if not path.is_absolute():
        if playbook_file := playbook_files.get(re.sub(r"\.ya?ml$", "", wanted.lower())):
            return playbook_file
        hint = f"Name one of those or a file, or write it in {FOLDER}."
        raise UsageError(f'there is no playbook "{wanted}"; the playbooks are {", ".join(playbook_files)}', hint)
    path = Path(os.path.realpath(path.parent), path.name)
    if not (root and path.is_relative_to(root := Path(os.path.realpath(root)))):
        return PlaybookFile(path.stem, wanted, path, "user")
    # `agentd trust` does not look for playbooks elsewhere in the repository.
    author: Author = "repository" if any(listed.path == path for listed in _of_repository(root)) else "other"
    return PlaybookFile(path.stem, str(path.relative_to(root)), path, author, root)


def awaiting_trust(client: ClientSession) -> tuple[Claim, ...]:
    root, trusted = client.root, client.trust.digests()
    claims: dict[str, Claim] = {}
    for playbook_file in _of_repository(root):
        with suppress(UsageError):  # It cannot run, and says why when it is asked to.
            claims |= {claim.digest: claim for _, claim in playbook_file.untrusted(playbook_file.parsed()[0], trusted)}
    return tuple(claims.values())


def plan_for(playbook: Playbook, name: str, goal: str | None, inputs: Mapping[str, str]) -> Plan:
    if unknown := [key for key in inputs if key not in playbook.inputs]:
        raise UsageError(f'{name} has no input "{unknown[0]}"', f"Its inputs: {', '.join(playbook.inputs) or 'none'}.")
    values = {key: declared.default for key, declared in playbook.inputs.items()} | dict(inputs)
    if missing := [key for key, value in values.items() if value is None]:
        about = playbook.inputs[missing[0]].description
        raise UsageError(f'{name} needs the input "{missing[0]}"', f"Add --input {missing[0]}=VALUE. {about}".strip())
    values["goal"] = goal = goal or playbook.goal

    def filled(found: re.Match[str]) -> str:
        if (value := values.get(found[1], found[0])) is None:
            raise UsageError(f"{name} needs a goal", f'For example: agentd playbook run {name} "Add CSV export"')
        return value

    plan = playbook.model_dump(include=set(Plan.model_fields))
    for task in (task for wave in plan["waves"] for task in wave["tasks"]):
        task["prompt"] = mask_all(PLACEHOLDER.sub(filled, task["prompt"])).strip() or "Work toward the goal."
        task["read"] = [path for text in task["read"] if (path := PLACEHOLDER.sub(filled, text).strip())]
    return Plan.model_validate(plan | {"goal": mask_all(goal or playbook.description or name)})


def _of_repository(root: Path | None) -> list[PlaybookFile]:
    files = _files(root / FOLDER) if root else []
    return [PlaybookFile(path.stem, f"{FOLDER}/{path.name}", path, "repository", root) for path in files]


def _files(folder: Path) -> list[Path]:
    return files_in(folder, ".yaml", ".yml")
