"""Keep the index up to date in a process of its own, so that parsing never slows the daemon."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import sys
from pathlib import Path

from agentd.codebase import index
from agentd.git.repository import Repository
from agentd.git.sparse import local_files


class Indexer:
    """Runs one update at a time. Of the trees asked for meanwhile, only the last is indexed."""

    def __init__(self, path: Path, repository: Repository) -> None:
        self.path = path
        self._repository = repository
        self._wanted: str | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    def advance(self, tree: str) -> None:
        self._wanted = tree
        if not self.busy:
            self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        while tree := self._wanted:
            self._wanted = None
            arguments = (self.path, self._repository.common_dir, tree)
            process = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, *arguments)
            try:
                await process.wait()
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()


def main(path: Path, repository: Repository, tree: str) -> None:
    os.nice(19)
    tree = local_files(repository, tree).tree
    for earlier in set(path.parent.glob("index-*.db")) - {path}:  # It may hold words that are now masked.
        index.remove(earlier)
    try:
        index.update(path, repository, tree)
    except sqlite3.DatabaseError as error:
        # The plain error is that of tables in another shape.
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise  # Locked or out of room: starting again would not help.
        index.remove(path)
        index.update(path, repository, tree)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Repository(Path(sys.argv[2])), sys.argv[3])
