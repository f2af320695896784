import asyncio
import shutil
from contextlib import AsyncExitStack, closing

import pytest

from agentd.git.pool import IDLE_WORKTREES, IsolationError, WorktreePool, delete, remove_orphans
from agentd.git.repository import Repository
from tests.support.repo import Repo

FILES = {"cart.py": "total = 1\n", "docs/guide.md": "Read me.\n"}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "pools" / "one"


def with_pool(repo, scenario):
    with closing(Repository(repo.path / ".git")) as repository:
        return asyncio.run(scenario(WorktreePool(repository)))


def check_out(repo, folder, commit):
    async def lease(pool):
        async with pool.lease(folder, commit) as ready:
            return await ready

    return with_pool(repo, lease)


def contents(root):
    files = {str(path.relative_to(root)): path for path in root.rglob("*") if path.is_file()}
    return {name: path.read_bytes().decode() for name, path in files.items() if not name.startswith(".git/")}


def clone(repo, *flags):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", *flags, repo.path.as_uri(), "../clone")
    return Repo(repo.path.with_name("clone"), repo.env)


def test_the_next_lease_reuses_the_worktree_and_rewrites_only_what_differs(repo, folder):
    first = repo.commit({**FILES, "gone.py": ""})
    second = repo.commit({"gone.py": None, "new.py": ""})

    async def twice(pool):
        seen = []
        for commit in (first, second):
            async with pool.lease(folder, commit) as ready:
                root = (await ready).root
                seen.append((root, (root / "cart.py").stat().st_ctime_ns))
        return seen

    before, after = with_pool(repo, twice)

    assert before == after
    assert contents(after[0]) == {**FILES, "new.py": ""}


def test_concurrent_leases_each_get_their_own_and_only_a_few_are_kept(repo, folder, monkeypatch):
    monkeypatch.setattr("agentd.git.pool.SURPLUS_SECONDS", 0.01)
    commits = [repo.commit({"n": str(number)}) for number in range(IDLE_WORKTREES + 2)]

    async def together(pool):
        async with AsyncExitStack() as stack:
            leases = [await stack.enter_async_context(pool.lease(folder, commit)) for commit in commits]
            found = [contents(worktree.root)["n"] for worktree in await asyncio.gather(*leases)]
        assert len(list(folder.iterdir())) == len(commits)  # The next leases could still use them all.
        await asyncio.sleep(0.05)
        return found

    assert with_pool(repo, together) == [str(number) for number in range(len(commits))]
    assert len(list(folder.iterdir())) == IDLE_WORKTREES


def test_a_worktree_given_up_while_git_still_writes_it_is_not_handed_out(repo, folder):
    commit = repo.commit(FILES)

    async def give_up(pool):
        async with pool.lease(folder, commit) as abandoned:
            pass
        async with pool.lease(folder, commit) as ready:
            return (await abandoned).root, (await ready).root

    first, second = with_pool(repo, give_up)
    assert first != second


def replace_with_a_file(root):
    shutil.rmtree(root)
    root.write_text("in the way")


DAMAGE = {
    "deleted": shutil.rmtree,
    "pool deleted": lambda root: shutil.rmtree(root.parent),
    "now a file": replace_with_a_file,
    "no .git": lambda root: shutil.rmtree(root / ".git"),
    "no objects": lambda root: shutil.rmtree(root / ".git/objects"),
    "no index": lambda root: (root / ".git/index").unlink(),
    "bad index": lambda root: (root / ".git/index").write_text("junk"),
    "bad HEAD": lambda root: (root / ".git/HEAD").write_text(""),
    "half made": lambda root: (root / ".git/info/attributes").write_text(""),
    "stale lock": lambda root: (root / ".git/index.lock").touch(),
    "file deleted": lambda root: (root / "cart.py").unlink(),
    "file edited": lambda root: (root / "cart.py").write_text("total = 22\n"),
    "file added": lambda root: (root / "stray.log").touch(),
    "many added": lambda root: [(root / f"docs/{number}").touch() for number in range(60)],
    "repository added": lambda root: shutil.copytree(root / ".git", root / "docs/inner/.git"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_worktree_is_made_whole(repo, folder, damage):
    files = {**FILES, ".gitignore": "*.log\n", ".gitattributes": "* text eol=crlf\n", "new.py": "new\n"}
    first = repo.commit({**files, "new.py": "old\n", "gone.py": ""})
    second = repo.commit({**files, "gone.py": None})
    DAMAGE[damage](check_out(repo, folder, first).root)

    assert contents(check_out(repo, folder, second).root) == files


def test_a_cache_that_cannot_be_written_fails_the_lease_with_a_next_step(repo, folder):
    folder.parent.write_text("in the way")
    with pytest.raises(IsolationError, match="could not make a worktree") as raised:
        check_out(repo, folder, repo.commit(FILES))
    assert "XDG_CACHE_HOME" in raised.value.hint


def test_no_hook_or_filter_of_the_users_runs_and_files_hold_their_blobs_bytes(repo, folder, tmp_path):
    files = {".gitattributes": "*.py filter=spy ident text eol=crlf\n", "cart.py": "# $Id$\n"}
    commit = repo.commit(files)
    spy = tmp_path / "spy"
    spy.write_text(f"#!/bin/sh\ntouch {tmp_path}/fired\n")
    spy.chmod(0o755)
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        shutil.copy(spy, repo.path / ".git/hooks" / hook)
    for scope in ("--local", "--global"):
        for key in ("filter.spy.smudge", "filter.spy.clean", "core.fsmonitor", "diff.external"):
            repo.git("config", scope, key, str(spy))
    repo.git("config", "--global", "core.hooksPath", str(repo.path / ".git/hooks"))

    root = check_out(repo, folder, commit).root
    (root / ".git/index").write_text("junk")
    check_out(repo, folder, commit)

    assert contents(root) == files
    assert not (tmp_path / "fired").exists()


def test_nothing_in_the_users_repository_changes(repo, folder):
    commit = repo.commit(FILES)
    repo.write({"cart.py": "edited\n"})

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in repo.path.rglob("*")}

    (repo.path / ".git/agentd/objects").mkdir(parents=True)
    before = everything()
    check_out(repo, folder, commit)
    assert everything() == before


def test_a_sparse_checkout_of_a_full_clone_gives_a_whole_worktree(repo, folder):
    commit = repo.commit(FILES)
    repo.git("sparse-checkout", "set", "src")
    assert contents(check_out(repo, folder, commit).root) == FILES


def test_a_reused_worktree_follows_what_a_sparse_partial_clone_has_fetched(repo, folder):
    commit = repo.commit(FILES)
    sparse = clone(repo, "--filter=blob:none", "--sparse")
    worktree = check_out(sparse, folder, commit)
    assert (list(contents(worktree.root)), worktree.unfetched) == (["cart.py"], {"docs/guide.md"})
    assert worktree.git.text("status", "--short") == ""

    sparse.git("sparse-checkout", "add", "docs")
    assert contents(check_out(sparse, folder, commit).root) == FILES


def test_a_shallow_clone_has_the_history_that_it_has(repo, folder):
    repo.commit(FILES)
    commit = repo.commit()
    shallow = clone(repo, "--depth=1")
    assert check_out(shallow, folder, commit).git.text("rev-list", "--count", "HEAD") == "1"

    shallow.git("fetch", "--quiet", "--unshallow")
    assert check_out(shallow, folder, commit).git.text("rev-list", "--count", "HEAD") == "2"


@pytest.mark.parametrize("lacking", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_what_it_lacks(repo, folder, lacking):
    commit = repo.commit(FILES)
    partial = clone(repo, f"--filter={lacking}", "--no-checkout")
    assert contents(check_out(partial, folder, commit).root) == FILES


def test_a_partial_clone_that_cannot_fetch_fails_rather_than_show_half_a_tree(repo, folder):
    commit = repo.commit(FILES)
    partial = clone(repo, "--filter=blob:none", "--no-checkout")
    shutil.rmtree(repo.path)
    with pytest.raises(IsolationError):
        check_out(partial, folder, commit)


def test_a_sha256_repository_works_even_in_the_place_of_a_sha1_one(repo, folder, tmp_path):
    check_out(repo, folder, repo.commit({"other": ""}))
    modern = Repo.create(tmp_path / "modern", repo.env, "--object-format=sha256")
    assert contents(check_out(modern, folder, modern.commit(FILES)).root) == FILES


def test_clearing_spares_the_worktree_in_use(repo, folder):
    commit = repo.commit(FILES)

    async def clear(pool):
        async with pool.lease(folder, commit) as kept:
            async with pool.lease(folder, commit) as idle:
                await asyncio.gather(kept, idle)
            return await pool.clear(folder), (await kept).root

    removed, root = with_pool(repo, clear)
    assert (removed, list(folder.iterdir())) == (1, [root])


def test_worktrees_go_once_their_repository_has(repo, folder):
    root = check_out(repo, folder, repo.commit(FILES)).root
    assert remove_orphans(folder.parent) == 0

    shutil.rmtree(repo.path)
    assert (remove_orphans(folder.parent), root.exists()) == (1, False)


def test_deleting_opens_locked_folders_and_follows_no_link(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    (root / "locked/inner").mkdir(parents=True)
    outside.mkdir(mode=0o500)
    (root / "locked/link").symlink_to(outside)
    (root / "locked").chmod(0)
    root.chmod(0o500)

    delete(root)

    assert not root.exists() and outside.stat().st_mode & 0o777 == 0o500
