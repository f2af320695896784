"""Turn what a client asked for into changes between git objects."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from agentd.errors import UsageError
from agentd.git.buffers import Buffers
from agentd.git.checkout import Checkout
from agentd.git.diff import MAX_FILE_BYTES, Entry
from agentd.git.history import Commit, combine, message, span
from agentd.git.repository import Repository
from agentd.protocol import Push, PushedRef, Revision, Scope, Selection, Staged, Uncommitted, Unpushed
from agentd.secrets import certain_secrets

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Change:
    base: str | None
    """A commit; None when the change starts the history."""
    head: str
    """A commit. For staged or uncommitted work it is one that no ref points to."""
    title: str
    branch: str
    """The full name of the ref that its findings belong to."""
    commits: tuple[Commit, ...] = ()
    """Newest first; empty for staged or uncommitted work."""
    current: bool = True
    """Whether `head` is the branch's latest state, so that a finding absent from it is fixed."""
    notes: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    """Changed files that a Read deny rule kept out of the snapshot."""
    leaking_tags: tuple[str, ...] = ()
    """The annotated tags that are pushed with it and hold a secret in their messages."""

    @property
    def snapshot(self) -> bool:
        return not self.commits and self.base != self.head


@dataclass(frozen=True)
class _Remote:
    has: str
    """The option of `git rev-list` that names the commits that it is known to have."""
    notes: tuple[str, ...] = ()


def resolve(scope: Scope, repository: Repository, checkout: Checkout, buffers: Buffers | None = None) -> list[Change]:
    """One change, except for a push, which has one for each ref that brings commits."""
    match scope:
        case Push():
            return _push(scope, repository, checkout)
        case Unpushed():
            return [_unpushed(scope, repository, checkout)]
        case Revision():
            return [_revision(scope.revision, repository, checkout)]
        case Staged():
            tree = checkout.staged_tree(Path(scope.index) if scope.index else None)
            return [_snapshot(tree, "staged changes", repository, checkout)]
        case Uncommitted():
            change = _snapshot(checkout.working_tree(buffers), "uncommitted changes", repository, checkout)
            return [replace(change, withheld=tuple(checkout.denied_changes()))]
        case Selection():
            return [_selection(scope, checkout.working_tree(buffers), repository, checkout)]


def _push(scope: Push, repository: Repository, checkout: Checkout) -> list[Change]:
    remote = _remote(scope.remote, repository)
    by_head: dict[str, Change] = {}
    leaking: list[Change] = []
    for ref in scope.refs:
        change = _pushed(ref, remote, repository, checkout)
        if change and _is_leaking_tag(ref.local_id, repository):  # Its commits may all be on the remote already.
            leaking.append(replace(change, base=change.head, commits=(), notes=(), leaking_tags=(ref.local_id,)))
        # Of several refs at one commit, a branch is the one that can close findings.
        if (
            change
            and (change.commits or change.notes)
            and (change.head not in by_head or change.current > by_head[change.head].current)
        ):
            by_head[change.head] = change
    return [*by_head.values(), *leaking]


def _is_leaking_tag(name: str, repository: Repository) -> bool:
    info = repository.info(name)
    return info is not None and info.type == "tag" and bool(certain_secrets(message(repository, info.id)))


def _pushed(ref: PushedRef, remote: _Remote, repository: Repository, checkout: Checkout) -> Change | None:
    # The pre-commit framework may give a name for an id, and only the checkout knows its own HEAD.
    is_id = _OBJECT_ID.fullmatch(ref.local_id)
    tip = repository.peel(ref.local_id, "commit") if is_id else checkout.resolve(ref.local_id)
    if tip is None:  # A tag may name a blob or a tree.
        return None
    is_branch = ref.local_ref.startswith("refs/heads/")
    old_tip = repository.peel(ref.remote_id, "commit") if ref.remote_id else None
    change = _outgoing(tip, remote, old_tip, ref.local_ref if is_branch else checkout.branch(), repository)
    return replace(change, title=_short(ref.remote_ref), current=is_branch or ref.local_ref in ("HEAD", "@"))


def _unpushed(scope: Unpushed, repository: Repository, checkout: Checkout) -> Change:
    branch = scope.branch or checkout.branch()
    # Hooks may arrive out of order, and an earlier commit must not take the place of a later one.
    names = filter(None, (branch if branch != "HEAD" else None, scope.commit))
    tip = next(filter(None, (repository.peel(name, "commit") for name in names)), None) or _commit("HEAD", checkout)
    config = _remote_config(repository)
    keys = (f"branch.{_short(branch)}.pushremote", "remote.pushdefault", f"branch.{_short(branch)}.remote")
    remote = next((config[key] for key in keys if config.get(key, ".") != "."), "origin")
    if any(key.startswith("remote.") for key in config):
        return _outgoing(tip, _remote(remote, repository), None, branch, repository)
    change = _one_commit(tip, repository, checkout)
    note = "The repository has no remote, so only the last commit was reviewed."
    return replace(change, branch=branch, current=True, notes=(note,) if change.base else ())


def _outgoing(tip: str, remote: _Remote, old_tip: str | None, branch: str, repository: Repository) -> Change:
    """The commits of `tip` that a remote does not have."""
    found = span(repository, tip, [remote.has, *filter(None, [old_tip])])
    return Change(found.base, tip, _short(branch), branch, found.commits, notes=remote.notes)


def _remote(name_or_address: str, repository: Repository) -> _Remote:
    if _is_tracked(name_or_address, repository):
        return _Remote(f"--remotes={name_or_address}")
    addresses = {value: key for key, value in _remote_config(repository).items() if key.endswith("url")}
    name = addresses.get(name_or_address, "").removeprefix("remote.").rpartition(".")[0]
    if _is_tracked(name, repository):
        return _Remote(f"--remotes={name}")
    # A first push to a fork would otherwise review the project's whole history.
    others = repository.git.run("for-each-ref", "--count=1", "refs/remotes/")
    return _Remote("--remotes", ("Commits that another remote already has were not reviewed.",) if others else ())


def _is_tracked(remote: str, repository: Repository) -> bool:
    if any(repository.info(f"refs/remotes/{remote}/{usual}") for usual in ("HEAD", "main", "master")):
        return True  # Without starting a process.
    return bool(remote and repository.git.run("for-each-ref", "--count=1", f"refs/remotes/{remote}/"))


def _remote_config(repository: Repository) -> dict[str, str]:
    wanted = r"^(remote\.(pushdefault|.*\.(push)?url)|branch\..*\.(push)?remote)$"
    rows = repository.git.text("config", "--null", "--get-regexp", wanted, ok=(0, 1)).split("\0")
    return {key: value for key, _, value in (row.partition("\n") for row in rows if row)}


def _revision(revision: str, repository: Repository, checkout: Checkout) -> Change:
    # A search such as `:/wait...` may hold dots, so a range is the second guess.
    if commit := checkout.resolve(revision):
        return _one_commit(commit, repository, checkout)
    ends = re.split(r"\.\.\.?", revision, maxsplit=1)
    if len(ends) == 1:
        raise _no_commit(revision)
    start, tip = (_commit(end or "HEAD", checkout) for end in ends)
    found = span(repository, tip, [start])
    if found.base is None and repository.parents(found.commits[-1].id):
        raise _too_shallow(f"the point where {revision} begins")
    return Change(found.base, tip, revision, checkout.branch(), found.commits, tip == checkout.resolve("HEAD"))


def _one_commit(commit: str, repository: Repository, checkout: Checkout) -> Change:
    parent = next(iter(repository.parents(commit)), None)
    if parent and repository.info(parent) is None:
        raise _too_shallow(f"the parent of {commit[:7]}")
    commits = (Commit(commit, repository.tree(commit)),)
    return Change(parent, commit, commit[:7], checkout.branch(), commits, commit == checkout.resolve("HEAD"))


def _snapshot(tree: str, title: str, repository: Repository, checkout: Checkout) -> Change:
    # While a merge is being concluded, the other side's work is staged too, and is not the user's change.
    head = checkout.resolve("HEAD")
    base = combine(repository, [head, *checkout.merge_heads()]) if head else None
    return Change(base, repository.commit_tree(tree, [base] if base else [], title), title, checkout.branch())


def _selection(scope: Selection, tree: str, repository: Repository, checkout: Checkout) -> Change:
    """A change that adds just those lines."""
    if (denied := checkout.read_denied()) and denied(scope.path):
        raise UsageError(f"{scope.path} is under a Read deny rule", "Select code in another file.")
    data = repository.file(tree, scope.path, MAX_FILE_BYTES)
    if data is None:
        raise UsageError(f"{scope.path} is ignored by git, or too large", "Select code in another file.")
    lines = data.split(b"\n")
    blob = repository.git.text(
        "hash-object", "-w", "--stdin", stdin=b"\n".join(lines[: scope.line - 1] + lines[scope.end_line :])
    )
    head = checkout.resolve("HEAD")
    without = checkout.with_entries(tree, {scope.path: Entry(scope.path, "100644", blob)})
    base = repository.commit_tree(without, [head] if head else [], "Without the selection")
    title = f"{scope.path}:{scope.line}-{scope.end_line}"
    return Change(base, repository.commit_tree(tree, [base], title), title, checkout.branch())


def _commit(revision: str, checkout: Checkout) -> str:
    if commit := checkout.resolve(revision):
        return commit
    raise _no_commit(revision)


def _no_commit(revision: str) -> UsageError:
    if revision == "HEAD":
        return UsageError("this branch has no commits yet", "Commit something, or run `agentd review --uncommitted`.")
    return UsageError(f"no commit is named {revision!r}", "Name a commit, a branch or a range such as main..HEAD.")


def _too_shallow(missing: str) -> UsageError:
    return UsageError(f"{missing} is not in this shallow clone", "Run `git fetch --deepen=50` or `--unshallow`.")


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/").removeprefix("refs/tags/")
