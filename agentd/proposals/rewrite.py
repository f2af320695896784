"""Give some of the user's commits new files, and replay what follows them on every local branch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from agentd.errors import EXIT_BLOCKED, AgentdError
from agentd.git.checkout import Checkout
from agentd.git.diff import MAX_FILE_BYTES, Entry, changed_entries, diff_bytes
from agentd.git.repository import Repository
from agentd.git.run import Git
from agentd.git.trees import with_entries
from agentd.proposals.commit import write_commit
from agentd.proposals.lines import carry_change
from agentd.proposals.merge import Conflict, merge_marking, named
from agentd.terminal import one_line


class CannotRewrite(AgentdError):
    """The history cannot be rewritten as asked. Nothing was changed."""

    exit_code = EXIT_BLOCKED


class HistoryRewrite:
    """A plan to rewrite the commit `oldest` and its descendants. It moves no branch itself."""

    def __init__(self, repository: Repository, checkout: Checkout, oldest: str) -> None:
        self._repository, self._checkout, self._oldest = repository, checkout, oldest
        git, current, elsewhere = checkout.git, checkout.branch(), _branches_in_use(repository)
        tips = holders(git, oldest, "refs/heads")
        # Moving a branch under another worktree would make the files there look like an undo of the change.
        self._left = {name: elsewhere[name] for name in tips if name != current and name in elsewhere}
        self.tips = {name: tip for name, tip in tips.items() if name not in self._left}
        listed = "".join(f"{name}\n" for name in (f"^{oldest}", *self.tips.values()))
        order = ("--ancestry-path", "--topo-order", "--reverse")
        self.commits = [oldest, *git.text("rev-list", *order, "--stdin", stdin=listed.encode()).split()]
        """Parents come before their children."""
        if merge := next((commit for commit in self.commits if len(repository.parents(commit)) > 1), None):
            raise CannotRewrite(f"the merge {self.describe(merge)} is in the way")

    def describe(self, commit: str) -> str:
        """Name a commit by its id and subject, and by its branch if that is not the current one."""
        git = self._checkout.git
        branches = list(holders(git, commit, "refs/heads"))
        place = f" on {short(branches[0])}" if branches and self._checkout.branch() not in branches else ""
        return f"{title(git, commit)}{place}"

    def merged(self, commit: str, base: str, changed: str) -> str:
        """Return a commit's files with the change from `base` to `changed`."""
        try:
            return _merge_closely(self._repository, base, commit, changed)
        except Conflict as conflict:
            problem = f"the change conflicts with {self.describe(commit)} in {named(conflict.paths)}"
            raise CannotRewrite(problem) from None

    def write(
        self, trees: Mapping[str, str], *, known: Mapping[str, str] | None = None, message: str | None = None
    ) -> dict[str, str]:
        """Write the commits, and return the one that takes the place of each.

        A commit gets its entry in `trees`, or else is replayed. One in `known` has its replacement already.
        `message` is for the oldest.
        """
        repository, replaced = self._repository, dict(known or {})
        wanted = {commit: repository.tree(new) for commit, new in replaced.items()} | dict(trees)
        for commit in self.commits:
            if commit not in wanted:
                [parent] = repository.parents(commit)
                wanted[commit] = self.merged(commit, parent, wanted[parent])
        due = [commit for commit in self.commits if commit not in replaced]
        repository.objects.publish([wanted[commit] for commit in due], except_in=[self._oldest])
        for commit in due:
            parents = [replaced.get(parent, parent) for parent in repository.parents(commit)]
            text = message if commit == self._oldest else None
            replaced[commit] = write_commit(self._checkout.git, wanted[commit], parents, text, like=commit)
        return {commit: replaced[commit] for commit in self.commits}

    def remarks(self, replaced: Mapping[str, str]) -> Iterator[str]:
        """Say which other branches move, and what stays on the old commits."""
        git = self._checkout.git
        if others := [short(name) for name in self.tips if name != self._checkout.branch()]:
            yield f"Also moved {named(others)}."
        for name, folder in self._left.items():
            history = git.text("rev-list", "--topo-order", name, f"^{self._oldest}", "--").split()
            fork = next((commit for commit in history if commit in replaced), self._oldest)
            command = f"git rebase --onto {replaced[fork][:10]} {fork[:10]}"
            yield f"{short(name)} is in use in {one_line(folder)}, and was not moved. Run there: {command}"
        if tags := [short(name) for name in holders(git, self._oldest, "refs/tags")]:
            yield f"These tags stay on the old commits: {named(tags)}."


def holders(git: Git, commit: str, namespace: str) -> dict[str, str]:
    """Return the refs in a namespace whose history has a commit, each with its tip."""
    listed = git.text("for-each-ref", "--contains", commit, "--format=%(refname) %(objectname) %(symref)", namespace)
    rows = (row.split(" ") for row in listed.split("\n") if row)
    return {name: tip for name, tip, points_to in rows if not points_to}


def short(ref: str) -> str:
    return one_line(ref.split("/", 2)[-1])


def title(git: Git, commit: str) -> str:
    return one_line(git.text("rev-list", "-1", "--no-commit-header", "--format=%h (%s)", commit, "--"))


def _branches_in_use(repository: Repository) -> dict[str, str]:
    """Return the folder of each branch that a worktree has checked out, or is rebasing."""
    listed = repository.git.text("for-each-ref", "--format=%(refname) %(worktreepath)%00", "refs/heads")
    rows = (row.lstrip("\n").partition(" ") for row in listed.split("\0"))
    folders = {name: folder for name, _, folder in rows if folder}
    common = repository.common_dir
    for file in (*common.glob("rebase-*/head-name"), *common.glob("worktrees/*/rebase-*/head-name")):
        pointer = file.parents[1] / "gitdir"
        dot_git = Path(os.fsdecode(pointer.read_bytes()).rstrip("\n")) if pointer.exists() else common
        folders[os.fsdecode(file.read_bytes()).rstrip("\n")] = str(dot_git.parent)
    return folders


def _merge_closely(repository: Repository, base: str, ours: str, theirs: str) -> str:
    """Merge as git does, but also where the two sides change neighbouring lines, as commits in a row often do."""
    tree, conflicts = merge_marking(repository, base, ours, theirs)
    if not conflicts:
        return tree
    files = {file.path: file.new for file in changed_entries(repository, base, tree) if file.new}
    entries: dict[str, Entry | None] = {}
    for path in conflicts:
        old, mine, other = (repository.file(side, path, MAX_FILE_BYTES) for side in (base, ours, theirs))
        if old is None or mine is None or other is None or path not in files or not files[path].is_regular:
            raise Conflict([path])
        # Nothing says which of two insertions at one place should come first.
        if (merged := carry_change(old, other, mine)) is None or _insertions(old, mine) & _insertions(old, other):
            raise Conflict([path])
        entries[path] = files[path]._replace(blob=repository.write_blob(merged))
    return with_entries(repository.git, tree, entries)


def _insertions(old: bytes, new: bytes) -> set[int]:
    return {hunk.old.start for hunk in diff_bytes(old, new) if not hunk.old}
