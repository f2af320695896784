import pytest

from tests.support.agent import use


@pytest.fixture
def story(repo):
    repo.commit({"cart.py": "one\ntwo\n", "old.py": "old\n"}, "Add the cart\n\nBecause shops need one.")
    repo.commit({"cart.py": "one\nsecond\n"}, "Reword")
    repo.commit({"old.py": None}, "Tidy")
    return repo


def subjects(result):
    return [line.split(" ", 2)[2] for line in result.text.split("\n") if line[:7].isalnum() and line[8:10] == "20"]


def test_log_lists_commits_by_path_by_text_and_up_to_a_limit(story):
    assert subjects(use(story, "Log", limit=2)) == ["Tidy", "Reword"]
    assert subjects(use(story, "Log", path="old.py")) == ["Tidy", "Add the cart"]
    assert subjects(use(story, "Log", search="second")) == ["Reword"]
    assert use(story, "Log").text.endswith("Because shops need one.")


def test_blame_names_each_lines_commit(story):
    first, second = (story.git("rev-parse", name)[:8] for name in ("HEAD~2", "HEAD~1"))

    shown = use(story, "Blame", file_path="cart.py", line=1, end_line=99).text

    assert shown == f"{first} Add the cart\n    1\tone\n{second} Reword\n    2\tsecond"
    assert use(story, "Blame", file_path="cart.py", line=3).is_error


def test_nothing_later_than_the_snapshot_shows_even_in_a_worktree_that_held_it(story):
    story.commit({"later.py": "second = 2\n"}, "Later")
    assert subjects(use(story, "Log", limit=1)) == ["Later"]

    assert subjects(use(story, "Log", "HEAD~3")) == ["Add the cart"]
    assert use(story, "Log", "HEAD~3", search="second").text == "No commits match."
    assert use(story, "Log", "HEAD~3", path="--all").text == "No commits match."
    assert use(story, "Blame", "HEAD~3", file_path="cart.py", line=2).text.endswith("Add the cart\n    2\ttwo")
    assert use(story, "Grep", "HEAD~3", pattern="second").text == "No matches."
    assert use(story, "Symbol", "HEAD~3", name="second").text.startswith("Nothing")


def test_long_messages_and_long_ranges_are_cut_and_say_so(repo):
    repo.commit({"a.txt": "x\n" * 500}, "word " * 5000)

    log, blame = use(repo, "Log").text, use(repo, "Blame", file_path="a.txt", line=1, end_line=500).text

    assert len(log) < 2000 and log.endswith("more characters]")
    assert len(blame) < 4000 and blame.endswith("  200\tx\n[lines 201-500 not shown]")
