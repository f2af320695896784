"""A user who applies and undoes a proposal, without a daemon."""

import os
import stat
from contextlib import contextmanager
from functools import cached_property

import pytest

from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.proposals.apply import apply, undo
from agentd.proposals.journal import is_applied, recover
from tests.support.repo import Repo


class User(Repo):
    """A checkout with one proposal."""

    def __init__(self, path, env):
        super().__init__(path, env)
        self.checkout = Checkout(Git(self.path / ".git", self.path))
        self.folder = self.path.with_name("state") / "proposal"

    @cached_property
    def repository(self):
        return Repository(self.path / ".git")

    def tree(self, start, files):
        """`files` maps a path to its content, to (mode, content), or to None."""
        git = self.repository.git.with_env(GIT_INDEX_FILE=str(self.path.with_name("index")))
        rows = []
        for path, entry in files.items():
            mode, content = entry if isinstance(entry, tuple) else ("0" if entry is None else "100644", entry or "")
            rows.append(f"{mode} {git.text('hash-object', '-w', '--stdin', stdin=os.fsencode(content))}\t{path}\0")
        git.run("read-tree", start)
        git.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(sorted(rows))))
        return git.text("write-tree")

    def propose(self, files):
        self.base = self.checkout.working_tree()
        self.head = self.tree(self.base, files)

    def apply(self, message=None):
        return apply(self.repository, self.checkout, self.base, self.head, self.folder, commit_message=message)

    def undo(self):
        return undo(self.repository, self.checkout, self.folder).paths

    def read(self, path):
        return (self.path / path).read_bytes().decode()

    def mode(self, path):
        return stat.S_IMODE((self.path / path).stat().st_mode)

    def files(self):
        paths = (path for path in self.path.rglob("*") if ".git" not in path.relative_to(self.path).parts)
        return {
            str(path.relative_to(self.path)): (
                path.lstat().st_mode,
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
            )
            for path in paths
        }

    def everything(self):
        return self.files(), self.git("ls-files", "--stage", "-v"), self.git("for-each-ref")

    @contextmanager
    def unchanged_by(self, error, match=None):
        before = self.everything(), is_applied(self.folder)
        with pytest.raises(error, match=match) as raised:
            yield raised
        assert (self.everything(), is_applied(self.folder)) == before and recover(self.folder) is None
