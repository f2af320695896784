"""The tools that agents work with."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from agentd.agent.shell import Shell
from agentd.agent.tool import AnyTool
from agentd.code.codebase import Codebase
from agentd.git.pool import Worktree
from agentd.tools.bash import Bash
from agentd.tools.history import Blame, Log
from agentd.tools.read import Read
from agentd.tools.search import Glob, Grep
from agentd.tools.symbol import Symbol
from agentd.tools.workspace import Seen, Workspace
from agentd.tools.write import Edit, Write


def reading_tools(
    worktree: asyncio.Future[Worktree], codebase: Codebase, hides: Callable[[str], bool] = lambda path: False
) -> list[AnyTool]:
    return _reading(Workspace(worktree, hides), codebase)


def writing_tools(
    worktree: Worktree, codebase: Codebase, shell: Shell, hides: Callable[[str], bool] = lambda path: False
) -> list[AnyTool]:
    seen = Seen()
    writing: list[AnyTool] = [Edit(worktree, seen), Write(worktree, seen), Bash(shell, seen)]
    return _reading(Workspace(worktree, hides, seen), codebase) + writing


def _reading(space: Workspace, codebase: Codebase) -> list[AnyTool]:
    return [Read(space), Grep(space), Glob(space), Symbol(space, codebase), Log(space), Blame(space)]
