"""Reading objects through the long-lived reader."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentd.git.repository import Repository


@pytest.fixture
def repository(repo):
    return Repository(repo.path / ".git")


def test_threads_that_share_a_repository_each_get_their_own_file(repo, repository):
    files = {f"f{number}": f"{number}\n".encode() * number * 100 for number in range(90)}
    head = repo.commit(files)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda path: repository.file(head, path, 1 << 20), [*files] * 8))
    assert found == [*files.values()] * 8


def test_a_file_is_found_under_any_name_and_a_missing_one_confuses_no_later_read(repo, repository):
    paths = ["Icon", "Icon\r", "new\nline", "two words 7", os.fsdecode(b"caf\xe9")]
    head = repo.commit({path: os.fsencode(path) for path in paths})
    for path in paths:
        assert repository.file(head, f"{path}\nabsent 1\n", 100) is None
        assert repository.file(head, path, 100) == os.fsencode(path)


def test_only_a_file_inside_the_tree_and_the_limit_is_read(repo, repository):
    for name, target in {"inside": "folder/a", "outside": "../a", "dangling": "nothing", "loop": "loop"}.items():
        (repo.path / name).symlink_to(target)
    head = repo.commit({"folder/a": "text", "long": "texts"})
    paths = ["outside", "dangling", "loop", "folder", "long/a", "long", "nul\0", "inside"]
    assert [repository.file(head, path, 4) for path in paths] == [None] * 7 + [b"text"]


def test_the_reader_follows_a_branch_through_commits_and_repacks(repo, repository):
    for content in (b"1", b"2", b"3"):
        repo.commit({"a": content})
        if content != b"3":
            repo.git("gc", "--prune=now")
        assert repository.file("refs/heads/main", "a", 9) == content


def test_a_reader_that_died_is_replaced(repo, repository):
    head = repo.commit({"a": "1"})
    assert repository.info(head).type == "commit"
    repository._reader.kill()
    assert repository.file(head, "a", 9) == b"1"


@pytest.mark.timeout(30)
def test_the_readers_complaints_never_fill_its_pipe(repo, repository):
    repo.commit({"a": "1"})
    blob = repo.git("rev-parse", "HEAD:a")
    assert {repository.peel(blob, "commit") for _ in range(1000)} == {None}


def test_a_snapshot_needs_no_identity_or_signature_and_is_the_same_each_time(repo, repository):
    repo.git("config", "--global", "--remove-section", "user")
    repo.git("config", "commit.gpgSign", "true")
    first, second = (repository.commit_tree(repository.empty_tree, [], "Snapshot") for _ in range(2))
    assert first == second
    assert repository.tree(first) == repository.empty_tree
