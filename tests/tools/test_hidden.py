import pytest


@pytest.fixture
def guarded(repo, writer_in):
    repo.commit({"cart.py": "def total():\n    return 1\n"}, "Add the cart")
    (repo.path / "link.py").symlink_to("vault/plan.py")
    for number in range(1, 4):
        repo.commit({"vault/plan.py": "def total():\n    return merger\n" * number}, "Plan")
    return writer_in(lambda path: path.startswith("vault/"))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Grep", {"pattern": "."}),
        ("Grep", {"pattern": ".", "output_mode": "files_with_matches"}),
        ("Glob", {"pattern": "*"}),
        ("Symbol", {"name": "total"}),
        ("Log", {"search": "total", "limit": 1}),
    ],
)
def test_searches_show_the_other_files_and_nothing_of_a_hidden_one(guarded, tool, arguments):
    shown = guarded(tool, **arguments).text
    assert "cart" in shown and "plan" not in shown.lower() and "merger" not in shown


def test_asking_for_a_hidden_file_by_name_or_through_a_link_shows_nothing(guarded):
    for path in ("vault/plan.py", "link.py"):
        assert guarded("Grep", pattern="merger", path=path).text == "No matches."
        assert guarded("Log", search="merger", path=path).text == "No commits match."
        assert guarded("Blame", file_path=path, line=2).text == f"The user's rules hide {path}."
    assert guarded("Read", file_path="vault/plans.py").text == "There is no file vault/plans.py."
