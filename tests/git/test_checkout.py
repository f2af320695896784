"""Snapshots of the user's index and files, which must leave both as they were."""

import pytest

from agentd.errors import UsageError
from agentd.git.checkout import Checkout
from agentd.git.repository import Repository
from agentd.git.run import Git, GitError


def everything_of_the_users(repo):
    paths = (
        path for path in repo.path.rglob("*") if path.is_file() and "agentd" not in path.parts[len(repo.path.parts) :]
    )
    return {path: path.read_bytes() for path in paths}


def contents(repo, tree):
    git = Repository(repo.path / ".git").git
    return {path: git.text("show", f"{tree}:{path}") for path in git.text("ls-tree", "-r", "--name-only", tree).split()}


@pytest.mark.parametrize(
    "setup",
    ["status", "update-index --index-version=4", "update-index --split-index", "sparse-checkout set --sparse-index in"],
)
def test_snapshots_are_right_and_change_nothing_with_any_kind_of_index(repo, setup):
    committed = {".gitignore": "ignored", "in/a": "old", "in/gone": "old", "out/b": "old"}
    repo.commit(committed)
    repo.git(*setup.split())
    repo.write({"in/a": "staged", "intended": "new", "untracked": "new", "ignored": "new"})
    repo.git("add", "in/a")
    repo.git("add", "--intent-to-add", "intended")
    repo.write({"in/a": "edited", "in/gone": None})
    before = everything_of_the_users(repo)
    checkout = Checkout(Git(repo.path / ".git", repo.path))

    staged, working = checkout.staged_tree(), checkout.working_tree()

    assert everything_of_the_users(repo) == before
    assert contents(repo, staged) == committed | {"in/a": "staged"}
    del committed["in/gone"]
    assert contents(repo, working) == committed | {"in/a": "edited", "intended": "new", "untracked": "new"}

    denying = Checkout(checkout.git, lambda: lambda path: path in ("in/a", "in/gone", "out/b", "untracked"))
    assert contents(repo, denying.working_tree()) == contents(repo, staged) | {"intended": "new"}


def test_a_snapshot_runs_none_of_the_users_hooks(repo, tmp_path):
    repo.commit({"a": "old"})
    hook = repo.path / ".git/hooks/post-index-change"
    hook.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\n")
    hook.chmod(0o755)
    repo.git("config", "core.fsmonitor", str(hook))
    repo.write({"a": "new"})

    tree = Checkout(Git(repo.path / ".git", repo.path)).working_tree()

    assert not (tmp_path / "ran").exists()
    assert contents(repo, tree) == {"a": "new"}


def test_a_bare_repository_has_nothing_staged(repo):
    with pytest.raises(UsageError, match="bare repository"):
        Checkout(Git(repo.add_remote().path)).staged_tree()


def test_a_file_that_goes_during_a_snapshot_is_left_out(repo):
    repo.commit({".gitattributes": "a filter=tidy"})
    repo.git("config", "filter.tidy.clean", "rm -f build.tmp; cat")  # It runs after git has listed both files.
    repo.write({"a": "new", "build.tmp": "short-lived"})

    tree = Checkout(Git(repo.path / ".git", repo.path)).working_tree()

    assert contents(repo, tree) == {".gitattributes": "a filter=tidy", "a": "new"}


def test_a_snapshot_that_keeps_failing_names_the_cause(repo):
    repo.commit({".gitattributes": "a filter=broken"})
    repo.git("config", "filter.broken.clean", "false")
    repo.git("config", "filter.broken.required", "true")
    repo.write({"a": "new"})

    with pytest.raises(GitError, match=r"git add failed: .*filter"):
        Checkout(Git(repo.path / ".git", repo.path)).working_tree()
