"""Tell whether a change to the files has outdated an agent's answer, by what that agent looked at."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from pydantic import JsonValue

from agentd.agent.prompting import prompt_file
from agentd.git.diff import SYMLINK, FileDiff, changed_entries
from agentd.git.repository import Repository
from agentd.git.run import GitError
from agentd.policy.paths import below
from agentd.protocol import Event, Proposal, ToolCalled
from agentd.protocol.looks import Look
from agentd.runner.events import AgentEvents
from agentd.secrets import mask
from agentd.settings.tool_traits import traits_of
from agentd.terminal import one_line

_SEARCHED_FILES = 200
_SEARCH_SECONDS = 30
_NOT_PLAIN_TEXT = r"\r|\x00|^\x{feff}"
"""The Grep tool reads a file with one of these differently from git, so such a file is taken to match."""


class LookRecorder(AgentEvents):
    """Stands between an agent and its job, and notes what the tool calls of the agent and its sub-agents look at."""

    def __init__(self, events: AgentEvents, root: Path) -> None:
        super().__init__(events.reports_to, events.name, events.parent, on_spent=lambda _: None)
        self.looks: dict[Look, None] = {}
        self._root = root
        events.reports_to = self

    def emit(self, event: Event, agent: str | None = None, parent: str | None = None) -> None:
        if isinstance(event, ToolCalled) and (look := self._look_of(event.tool, event.input)):
            self.looks[look] = None
        self.reports_to.emit(event, agent, parent)

    def _look_of(self, tool: str, given: JsonValue) -> Look | None:
        """A command, a skill or an MCP server's tool may look at any file."""
        traits = traits_of(tool)
        if not isinstance(given, dict) or (traits.effect in ("recalls", "coordinates") and tool != "Skill"):
            return None
        path = self._from_root(str(given.get(traits.path_field or "", ".")))
        if tool == "Glob":
            return Look(at="names", path=path, extension=_extension(given.get("pattern")))
        if tool == "Grep":
            return Look(path=path, extension=_extension(given.get("glob")), pattern=_storable(given.get("pattern")))
        if tool == "Symbol":
            return Look(pattern=_storable(re.escape(re.split(r"\.|::", str(given.get("name")))[-1])))
        return Look(path=path)

    def _from_root(self, path: str) -> str:
        """Return a path as git names it, or the root if it cannot be placed or stored."""
        inside = posixpath.relpath(posixpath.join(self._root, path), self._root)
        return inside if inside.isprintable() and not inside.startswith("..") and mask(inside) == inside else "."


def _extension(glob: JsonValue) -> str:
    found = re.fullmatch(r"[^!].*(\.\w+)", str(glob))
    return found[1] if found else ""


def _storable(pattern: JsonValue) -> str | None:
    """Return the pattern, unless it holds a secret or could match differently in another encoding."""
    text = str(pattern)
    return text if text.isascii() and text.isprintable() and mask(text) == text else None


class Changes:
    """The differences between two versions of the files, and which of them matter to an answer."""

    def __init__(
        self,
        repository: Repository,
        old: str,
        new: str,
        *,
        in_diff: Collection[str] = (),
        own_work: Iterable[Proposal] = (),
        ignored: Collection[str] = (),
    ) -> None:
        """`in_diff` are the paths in the run's diff. A file that is as `own_work` left it does not count as changed.

        Nor do the `ignored` paths, such as the run's script. If `old` is no longer kept, every file counts.
        """
        self._repository, self._new, self._in_diff = repository, new, in_diff
        self._is_known = bool(repository.info(old))
        self._old = old if self._is_known else repository.empty_tree
        own = {(file.path, file.new) for file in files_changed_by(repository, own_work)}
        changed = changed_entries(repository, self._old, new)
        self.files = [file for file in changed if file.path not in ignored and (file.path, file.new) not in own]
        self._by_look: dict[Look, list[FileDiff]] = {}

    def affecting(self, looks: Iterable[Look]) -> list[str]:
        """Return the paths of the changed files that these looks took in, or would take in now."""
        paths: set[str] = set()
        for look in looks if self.files else ():
            if look not in self._by_look:
                self._by_look[look] = self._within(look)
            paths.update(file.path for file in self._by_look[look])
        return sorted(paths)

    def _within(self, look: Look) -> list[FileDiff]:
        if not self._is_known:
            return self.files
        if look.at == "diff":
            return [file for file in self.files if file.path in self._in_diff]
        if look.path == ".":  # An edit to the settings or to a playbook is how the user mends a run.
            files = [file for file in self.files if not file.path.startswith(".agentd/")]
        elif self._leads_through_a_symlink(look.path):
            files = self.files
        else:
            files = [file for file in self.files if below(file.path, look.path) is not None]
        files = [file for file in files if look.extension in file.path]
        if look.at == "names":
            return [file for file in files if not (file.old and file.new)]
        # A partial clone might have to fetch the files to search them.
        can_search = 0 < len(files) <= _SEARCHED_FILES and not self._repository.is_partial
        return self._matching(look.pattern, files) if look.pattern and can_search else files

    def _leads_through_a_symlink(self, path: str) -> bool:
        repository = self._repository
        folder = repository.tree(self._new)
        for name in path.split("/"):
            mode, folder = repository.entries(folder).get(name, ("", ""))
            if mode != "40000":
                return mode == SYMLINK
        return False

    def _matching(self, pattern: str, files: list[FileDiff]) -> list[FileDiff]:
        git, paths = self._repository.git.with_env(LC_ALL="C.UTF-8"), [file.path for file in files]
        search = ("grep", "-Pialz", "-e", pattern, "-e", _NOT_PLAIN_TEXT, self._old, self._new, "--", *paths)
        try:
            found = os.fsdecode(git.run(*search, ok=(0, 1), timeout=_SEARCH_SECONDS))
        except GitError:
            return files
        matched = {row.partition(":")[2] for row in found.split("\0")}
        return [file for file in files if file.path in matched]


def files_changed_by(repository: Repository, work: Iterable[Proposal]) -> list[FileDiff]:
    """Return what these proposals change, as far as their files are still kept."""
    kept = (proposal for proposal in work if repository.info(proposal.base) and repository.info(proposal.head))
    return [file for proposal in kept for file in changed_entries(repository, proposal.base, proposal.head)]


def asked_again(changed: str = "") -> str:
    """Return what an agent is told when it repeats a task whose answer is outdated. `changed` names the files."""
    which = f"\nThese have changed: {one_line(changed)}" if changed else ""
    return prompt_file("agentd.orchestration", "asked_again") + which
