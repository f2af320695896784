"""The tools that agents work with."""

from __future__ import annotations

import asyncio

from agentd.agent.tool import AnyTool
from agentd.code.codebase import Codebase
from agentd.git.pool import Worktree
from agentd.tools.history import Blame, Log
from agentd.tools.read import Read
from agentd.tools.search import Glob, Grep
from agentd.tools.symbol import Symbol


def reading_tools(worktree: asyncio.Future[Worktree], codebase: Codebase) -> list[AnyTool]:
    return [Read(worktree), Grep(worktree), Glob(worktree), Symbol(codebase), Log(worktree), Blame(worktree)]
