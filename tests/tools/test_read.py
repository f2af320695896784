import pytest

from agentd.git.diff import MAX_FILE_BYTES
from tests.support.agent import use


def test_a_range_is_numbered_as_git_numbers_it_and_says_what_follows(repo):
    repo.commit({"a.txt": b"one\x0c\r\ntwo \xe9\r\nthree\r\nfour"})

    shown = use(repo, "Read", file_path="a.txt", offset=2, limit=2).text

    assert shown == "    2\ttwo é\n    3\tthree\n[lines 4-4 not shown]"


@pytest.mark.parametrize(
    ("content", "ending"),
    [
        ("", "(empty file)"),
        ("x\n" * 3000, " 2000\tx\n[lines 2001-3000 not shown]"),
        (("x" * 994 + "\n") * 100, "x\n[lines 62-100 not shown]"),
        (
            "x" * 20_000,
            "x [4,000 more characters]\n[For the rest of a long line, read it alone: offset 1, limit 1, column 16001]",
        ),
    ],
    ids=["empty", "many lines", "many characters", "one long line"],
)
def test_output_is_bounded_and_says_what_it_left_out(repo, content, ending):
    repo.commit({"a.txt": content})
    assert use(repo, "Read", file_path="a.txt", limit=9999).text.endswith(ending)


def test_what_cannot_be_read_is_explained(repo):
    repo.commit({"src/cart.py": "one\n", "logo.png": b"\0\1", "huge.txt": "x" * (MAX_FILE_BYTES + 1)})

    for path, said in {
        "src": "Use Glob",
        "src/carts.py": "Its folder has cart.py",
        "src/cart.py": "only 1 line",
        "logo.png": "not text",
        "huge.txt": "too large",
    }.items():
        result = use(repo, "Read", file_path=path, offset=2)
        assert result.is_error and said in result.text
