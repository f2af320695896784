"""Let Read, Grep and Glob reach the sources of the project's installed dependencies, which no worktree holds."""

from __future__ import annotations

import asyncio
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agentd.agent.tool import AnyTool, Done, ToolError, ToolInput, Wrapper
from agentd.agent.worktree import LazyWorktree, LeasedWorktree
from agentd.git.pool import Worktree
from agentd.git.run import NO_CONFIG, Git
from agentd.jobs.context import JobContext
from agentd.policy.paths import below
from agentd.policy.sandbox.dependencies import find_dependencies
from agentd.policy.sandbox.toolchains import credentials
from agentd.tools.read import Read
from agentd.tools.search import Glob, Grep
from agentd.tools.workspace import Sight, relative

_TOOLS: dict[str, Callable[[Sight], AnyTool]] = {"Read": Read, "Grep": Grep, "Glob": Glob}
_GLOB_FIELDS = {"Grep": "glob", "Glob": "pattern"}
_FOLDER_AND_GLOB = re.compile(r"([^*?[{]+)/(.+)")
_ALIASES = ("@python", "@go", "@cargo")
_MAY_BE_INSTALLED = re.compile(rf"^({'|'.join(_ALIASES)})(/|$)|node_modules|site-packages")


@dataclass(frozen=True, kw_only=True)
class _Folder(Worktree):
    """A folder of dependencies, which git searches on behalf of a real worktree."""

    git_dir: Path

    @property
    def git(self) -> Git:
        return Git(self.git_dir, self.root, NO_CONFIG).with_env(GIT_INDEX_FILE=str(self.git_dir / "no-index"))


class InstalledDependencies:
    """The folders are looked for only when a path first names one, since that lists the user's untracked files."""

    def __init__(self, context: JobContext, worktree: LazyWorktree) -> None:
        self._context, self._worktree = context, worktree
        self._home = Path(context.client.env.get("HOME", "/"))
        self._folders: dict[str, Path] | None = None

    def opened_to(self, tools: Sequence[AnyTool]) -> list[AnyTool]:
        """Return the tools, with Read, Grep and Glob able to reach the dependencies."""
        return [_WithDependencies(tool, self) if tool.name in _TOOLS else tool for tool in tools]

    async def locate(self, path: str) -> tuple[str, Sight, str] | None:
        """Return the name of the folder of dependencies that holds a path, a view of it, and the rest of the path."""
        path = posixpath.normpath(below(path, str(self._context.client.folder)) or path)
        if not _MAY_BE_INSTALLED.search(path):
            return None
        worktree = await self._worktree.ready()
        if self._folders is None:
            self._folders = await asyncio.to_thread(self._find, worktree)
        for name, root in self._folders.items():
            if (rest := below(path, name)) is not None:
                folder = _Folder(root, worktree.commit, git_dir=worktree.root / ".git")
                sight, rest = Sight(LeasedWorktree(folder), self._hiding(root)), rest or "."
                if sight.hides(rest) or sight.hides(relative(folder, rest)):
                    raise ToolError(f"Permission denied: {path} is withheld from reviews.")
                return name, sight, rest
        if (alias := path.partition("/")[0]) in _ALIASES:
            raise ToolError(f"No dependencies are installed under {alias}.")
        return None

    def _find(self, worktree: Worktree) -> dict[str, Path]:
        client, env = self._context.client, self._context.client.env
        found = find_dependencies(replace(worktree, checkout=client.root), client.checkout.untracked(), env)
        packages = [path for venv in found.virtualenvs for path in sorted(venv.glob("lib/*/site-packages"))]
        modules = [path for path in found.borrowed if path.name == "node_modules"]
        inside = (path for path in (*packages, *modules) if path.is_relative_to(client.folder))
        folders = {str(path.relative_to(client.folder)): path for path in inside}
        if packages:
            folders["@python"] = packages[0]
        go_path = self._home / (env.get("GOPATH", "").split(":")[0] or "go")
        folders["@go"] = self._home / (env.get("GOMODCACHE") or go_path / "pkg/mod")
        folders["@cargo"] = self._home / (env.get("CARGO_HOME") or ".cargo") / "registry/src"
        return {name: path for name, path in folders.items() if path.is_dir()}

    def _hiding(self, root: Path) -> Callable[[str], bool]:
        """Rules are applied to a file's real place, which an alias hides from the permission chain."""
        settings = self._context.settings
        permissions = settings.permissions
        strict = permissions.model_copy(update={"deny": [*permissions.deny, *permissions.ask]})
        rules = self._context.client.permission_rules(settings.model_copy(update={"permissions": strict}))
        denied, secret = rules.denied_files("Read"), set(credentials({root}, self._home))
        roots = {root, root.resolve()}
        return lambda path: root / path in secret or bool(denied and any(denied(str(top / path)) for top in roots))


class _WithDependencies(Wrapper):
    """A reading tool that also takes paths among the dependencies, and globs that begin with such a path."""

    def __init__(self, tool: AnyTool, dependencies: InstalledDependencies) -> None:
        super().__init__(tool)
        self._dependencies = dependencies

    async def run(self, arguments: ToolInput) -> str | Done:
        field = str(self.traits.path_field)
        path, glob_field = getattr(arguments, field), _GLOB_FIELDS.get(self.name)
        located = await self._dependencies.locate(path)
        changes = {}
        if located is None and glob_field and (split := _FOLDER_AND_GLOB.match(getattr(arguments, glob_field) or "")):
            located = await self._dependencies.locate(posixpath.join(path, split[1]))
            changes[glob_field] = split[2]
        if located is None:
            return await self.tool.run(arguments)
        name, sight, rest = located
        output = await _TOOLS[self.name](sight).run(arguments.model_copy(update=changes | {field: rest}))
        return output if self.name == "Read" else f"[Paths are relative to {name}/]\n{output}"
