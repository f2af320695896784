"""The hunks between two trees."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentd.errors import UsageError
from agentd.git import diff
from agentd.git.diff import diff_blobs, diff_trees
from agentd.git.repository import Repository
from agentd.git.run import GitError

AWKWARD = [b"a", b"b", b"", b" ", b"\r", b"a\rb", b"\f", b"\x85", b"\xe2\x80\xa8", b"-- a", b"++ b", b"@@ -1 +1 @@"]
AWKWARD += [b"\\ No newline at end of file", b"diff --git a/a b/a", b"Binary files a and b differ"]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=12).map(b"\n".join)


def lines(text):
    *whole, rest = text.split(b"\n")
    return [line + b"\n" for line in whole] + [rest] * bool(rest)


def patched(old, new, hunks):
    result = lines(old)
    for hunk in reversed(hunks):
        result[hunk.old.start - 1 : hunk.old.stop - 1] = [lines(new)[number - 1] for number in hunk.new]
    return b"".join(result)


@settings(max_examples=60, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3))
def test_the_hunks_turn_the_old_lines_into_the_new(repo, pairs):
    repository = Repository(repo.path / ".git")

    def tree(texts):
        blobs = [repository.git.text("hash-object", "-w", "--stdin", stdin=text) for text in texts]
        rows = "".join(f"100644 blob {blob}\t{name}\n" for name, blob in enumerate(blobs))
        return repository.git.text("mktree", stdin=rows.encode())

    files = diff_trees(repository, *map(tree, zip(*pairs, strict=True)))

    assert [int(file.path) for file in files] == [name for name, (old, new) in enumerate(pairs) if old != new]
    for file in files:
        old, new = pairs[int(file.path)]
        assert patched(old, new, file.hunks) == new
        assert patched(old, new, diff_blobs(repository, file.old.blob, file.new.blob)) == new


@pytest.mark.parametrize(("limit", "value"), [("MAX_CHANGED_FILES", 2), ("MAX_DIFF_BYTES", 200)])
def test_a_change_of_too_many_files_is_refused(repo, monkeypatch, limit, value):
    base, head = repo.commit(), repo.commit(dict.fromkeys("abc", "x\n"))
    monkeypatch.setattr(diff, limit, value)
    with pytest.raises(UsageError, match="touches more than"):
        diff_trees(Repository(repo.path / ".git"), base, head)


def test_a_missing_object_is_an_error_and_not_an_empty_diff(repo):
    base, head = repo.commit(), repo.commit({"a": "x\n"})
    blob = repo.git("rev-parse", "HEAD:a")
    (repo.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(GitError, match="git diff-tree failed"):
        diff_trees(Repository(repo.path / ".git"), base, head)


@pytest.mark.timeout(30)
def test_a_flood_of_warnings_does_not_stall_a_diff(repo):
    base, head = repo.commit(), repo.commit({"a": "x\n"})
    repo.write({".git/info/attributes": "!negative text\n" * 2000})
    assert [file.path for file in diff_trees(Repository(repo.path / ".git"), base, head)] == ["a"]
