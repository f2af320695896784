"""Finding the repository around the current folder."""

import pytest

from agentd.errors import AgentdError, UsageError
from agentd.paths import config_home, locate


@pytest.fixture
def located(monkeypatch):
    def from_folder(folder):
        monkeypatch.chdir(folder)
        found = locate()
        return found.common_dir, found.git_dir, found.root, found.head, found.branch

    return from_folder


def test_a_repository_is_found_from_a_subfolder_before_and_after_its_first_commit(repo, located):
    repo.write({"sub/HEAD": "a file, not a ref"})
    places = (str(repo.path / ".git"), str(repo.path / ".git"), str(repo.path))
    assert located(repo.path / "sub") == (*places, None, None)
    head = repo.commit()
    assert located(repo.path / "sub") == (*places, head, "refs/heads/main")


def test_a_linked_worktree_shares_the_common_folder_and_has_its_own_head(repo, located):
    first, _ = repo.commit(), repo.commit()
    linked, common = repo.path.with_name("linked"), repo.path / ".git"
    repo.git("worktree", "add", "--detach", str(linked), first)
    assert located(linked) == (str(common), str(common / "worktrees/linked"), str(linked), first, "HEAD")


def test_a_bare_repository_has_no_root(repo, located):
    head, bare = repo.commit(), repo.add_remote().path
    repo.git("push", "origin", "main")
    assert located(bare) == (str(bare), str(bare), None, head, "refs/heads/main")


def test_outside_a_repository_or_without_git_the_error_says_which(env, tmp_path, located, monkeypatch):
    with pytest.raises(UsageError, match="not a git repository"):
        located(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AgentdError, match="cannot run git"):
        located(tmp_path)


def test_a_relative_xdg_folder_is_ignored():
    assert config_home({"HOME": "/home/a", "XDG_CONFIG_HOME": "/config"}) == "/config/agentd"
    assert config_home({"HOME": "/home/a", "XDG_CONFIG_HOME": "config"}) == "/home/a/.config/agentd"
