"""Where playbooks are, which of their commands await trust, and the plan that one makes for a goal."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentd.definitions.agents import BUILT_IN, Agents
from agentd.definitions.catalog import files_in, read_up_to
from agentd.definitions.front_matter import MAX_BYTES
from agentd.errors import UsageError
from agentd.files import path_inside
from agentd.jobs.session import ClientSession
from agentd.orchestration.playbooks.plan import Place, Plan, Playbook
from agentd.orchestration.playbooks.reading import LineNumbers, parse
from agentd.orchestration.playbooks.validation import PLACEHOLDER, faults_in, faults_in_inputs
from agentd.secrets import mask_all
from agentd.settings.trust import Claim

FOLDER = ".agentd/playbooks"

Author = Literal["user", "repository", "other"]
"""Its commands run as they are, after `agentd trust`, or if the permission chain allows them."""


@dataclass(frozen=True)
class PlaybookFile:
    name: str
    source: str
    """The path as the user is shown it, or BUILT_IN."""
    path: Path
    author: Author
    root: Path | None = None
    """The checkout that it must not lead out of."""

    def data(self) -> bytes:
        if self.root and not path_inside(self.root, self.path):
            raise UsageError(f"{self.source} is a link out of the repository", "Copy the file here.")
        if not os.path.isfile(self.path):
            raise UsageError(f"there is no file {self.source}", "`agentd playbook list` shows the playbooks.")
        return read_up_to(self.path, self.source, MAX_BYTES)

    def checked(self, agents: Agents) -> tuple[Playbook, LineNumbers]:
        playbook, lines = parse(self.data(), self.source)
        lines.refuse([*faults_in(playbook, agents), *faults_in_inputs(playbook)])
        return playbook, lines

    def untrusted(self, playbook: Playbook, trusted: frozenset[str]) -> Iterator[tuple[Place, Claim]]:
        for w, wave in enumerate(playbook.waves if self.author == "repository" else ()):
            for c, criterion in enumerate(wave.exit):
                claim = Claim(self.source, f"playbooks.{self.name}", criterion.command)
                if criterion.command and claim.digest not in trusted:
                    yield ("waves", w, "exit", c, "command"), claim


def all_playbooks(root: Path | None, config_folder: Path) -> dict[str, PlaybookFile]:
    """By name in lower case. The repository's win over the user's, and those over the shipped ones."""
    playbook_files = [
        PlaybookFile(each.stem, BUILT_IN, each, "user") for each in _files(Path(__file__).with_name("shipped"))
    ]
    playbook_files += [PlaybookFile(each.stem, str(each), each, "user") for each in _files(config_folder / "playbooks")]
    return {each.name.lower(): each for each in (*playbook_files, *_of_repository(root))}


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
    author: Author = "repository" if any(each.path == path for each in _of_repository(root)) else "other"
    return PlaybookFile(path.stem, str(path.relative_to(root)), path, author, root)


def awaiting_trust(client: ClientSession) -> tuple[Claim, ...]:
    root, trusted = client.root, client.trust.digests()
    claims: dict[str, Claim] = {}
    for playbook_file in _of_repository(root):
        with suppress(UsageError):  # It cannot run, and says why when it is asked to.
            claims |= {
                each.digest: each
                for _, each in playbook_file.untrusted(parse(playbook_file.data(), playbook_file.source)[0], trusted)
            }
    return tuple(claims.values())


def plan_for(playbook: Playbook, name: str, goal: str | None, inputs: Mapping[str, str]) -> Plan:
    if unknown := [each for each in inputs if each not in playbook.inputs]:
        raise UsageError(f'{name} has no input "{unknown[0]}"', f"Its inputs: {', '.join(playbook.inputs) or 'none'}.")
    values = {key: each.default for key, each in playbook.inputs.items()} | dict(inputs)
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
        task["read"] = [path for each in task["read"] if (path := PLACEHOLDER.sub(filled, each).strip())]
    return Plan.model_validate(plan | {"goal": mask_all(goal or playbook.description or name)})


def _of_repository(root: Path | None) -> list[PlaybookFile]:
    files = _files(root / FOLDER) if root else []
    return [PlaybookFile(each.stem, f"{FOLDER}/{each.name}", each, "repository", root) for each in files]


def _files(folder: Path) -> list[Path]:
    return files_in(folder, ".yaml", ".yml")
