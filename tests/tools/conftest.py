import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from agentd.agent.batch import ToolResult, run_calls
from agentd.agent.worktree import CommandResult, LeasedWorktree
from agentd.codebase.codebase import Codebase
from agentd.git.pool import Worktree, WorktreePool
from agentd.git.repository import Repository
from agentd.model.messages import ToolCall
from agentd.tools import writing_tools
from agentd.tools.workspace import Seen


class Writer:
    """An agent's writing tools, called the way the loop calls them. It is also their shell, which runs nothing."""

    def __init__(self, worktree, codebase=None, hides=lambda path: False):
        self.root = worktree.root
        self.tools = {
            tool.name: tool for tool in writing_tools(LeasedWorktree(worktree), codebase, self, hides, Seen())
        }
        self.commands = []
        self.ran = CommandResult(0, "")

    async def run(self, command, seconds):
        self.commands.append((command, seconds))
        return self.ran

    def __call__(self, tool, **arguments):
        async def call():
            calls = run_calls([ToolCall("1", tool, arguments)], list(self.tools.values()), 1)
            return [call async for call in calls if isinstance(call, ToolResult)].pop()

        return asyncio.run(call())

    def ask(self, method, tool, **arguments):
        return getattr(self.tools[tool], method)(self.tools[tool].input_model(**arguments))

    def has_read(self, data, path="a.txt"):
        (self.root / path).write_bytes(data.encode() if isinstance(data, str) else data)
        return self("Read", file_path=path).text

    def edit(self, old, new, path="a.txt", **more):
        return self("Edit", file_path=path, old_string=old, new_string=new, **more)

    def bytes(self, path="a.txt"):
        return (self.root / path).read_bytes()


@pytest.fixture
def writer(tmp_path):
    """In an empty folder that stands in for the empty folder `checkout`."""
    for name in ("worktree", "checkout"):
        (tmp_path / name).mkdir()
    return Writer(Worktree(tmp_path / "worktree", "", tmp_path / "checkout"))


@pytest.fixture
def writer_in(repo):
    """Makes a writer in a worktree of the repository's HEAD."""

    async def make(hides):
        commit = repo.git("rev-parse", "HEAD")
        async with WorktreePool(repository).lease(repo.path.with_name("pool"), commit) as worktree:
            codebase = Codebase(repository, repository.tree(commit))
            return Writer(replace(await worktree, checkout=repo.path), codebase, hides)

    with closing(Repository(repo.path / ".git")) as repository:
        yield lambda hides=lambda path: False: asyncio.run(make(hides))
