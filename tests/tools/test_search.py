import pytest

from agentd.git.run import Git, GitError
from agentd.tools.search import MAX_ROWS
from tests.support.agent import use


@pytest.fixture
def shop(repo):
    repo.commit({"src/web/cart.ts": "Total\n", "src/cart.py": "a\nb\ntotal = 1\nc\n", "#notes.md": "total\n"})
    repo.commit({"logo.png": b"\0total", ".gitignore": "*.ts\n", ".gitattributes": "*.py -diff\n"})
    return repo


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ({"pattern": r"total\s="}, ["src/cart.py:3:total = 1"]),
        ({"pattern": "= 1", "context": 1}, ["src/cart.py-2:b", "src/cart.py:3:total = 1", "src/cart.py-4:c"]),
        ({"pattern": "total", "ignore_case": True, "path": "src/web"}, ["src/web/cart.ts:1:Total"]),
        ({"pattern": "otal", "glob": "*.{ts,md}"}, ["#notes.md:1:total", "src/web/cart.ts:1:Total"]),
        ({"pattern": "total", "glob": "!*.py"}, ["#notes.md:1:total"]),
        ({"pattern": "otal", "path": "src", "glob": "web/*"}, ["src/web/cart.ts:1:Total"]),
        ({"pattern": "otal", "path": "src", "glob": "src/web/*"}, ["src/web/cart.ts:1:Total"]),
        ({"pattern": "total", "output_mode": "files_with_matches"}, ["#notes.md", "src/cart.py"]),
        ({"pattern": "--version"}, ["No matches."]),
    ],
)
def test_grep_finds_lines_whatever_git_ignores_or_calls_binary(shop, arguments, rows):
    assert use(shop, "Grep", **arguments).text.split("\n") == rows


def test_a_git_without_pcre_refuses_the_patterns_that_it_would_misread(shop, monkeypatch):
    run = Git.run

    def without_pcre(git, *arguments, **options):
        if arguments[:2] == ("grep", "-P"):
            raise GitError("cannot use Perl-compatible regexes when not compiled with USE_LIBPCRE")
        return run(git, *arguments, **options)

    monkeypatch.setattr(Git, "run", without_pcre)

    assert use(shop, "Grep", pattern=r"total = \(?[0-9]|\\d").text == "src/cart.py:3:total = 1"
    for pattern in (r"= \d", r"\btotal", "(?:total)", r"[a\-z]"):
        assert "Write a POSIX extended pattern" in use(shop, "Grep", pattern=pattern).text


@pytest.mark.parametrize(
    ("arguments", "paths"),
    [
        ({"pattern": "cart.*"}, ["src/cart.py", "src/web/cart.ts"]),
        ({"pattern": "./src/*.{py,{ts,tsx}}"}, ["src/cart.py"]),
        ({"pattern": "**/*.ts"}, ["src/web/cart.ts"]),
        ({"pattern": "web/*.ts", "path": "src"}, ["src/web/cart.ts"]),
        ({"pattern": "src/web/*.ts", "path": "src"}, ["src/web/cart.ts"]),
        ({"pattern": "#*"}, ["#notes.md"]),
        ({"pattern": "*.go"}, ["No files match."]),
    ],
)
def test_glob_lists_files(shop, arguments, paths):
    assert use(shop, "Glob", **arguments).text.split("\n") == paths


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Grep", {"pattern": "total("}),
        ("Grep", {"pattern": "a\0"}),
        ("Grep", {"pattern": "a", "path": "absent"}),
        ("Glob", {"pattern": "a\\"}),
        ("Glob", {"pattern": "[z-a]"}),
        ("Glob", {"pattern": "{a,b}" * 30}),
        ("Log", {"search": "a\0"}),
    ],
)
def test_a_search_that_cannot_be_made_is_an_error_and_not_an_empty_answer(shop, tool, arguments, caplog):
    assert use(shop, tool, **arguments).is_error
    assert not caplog.records


@pytest.mark.parametrize(("files", "lines"), [(1, 1000), (3, 150), (250, 1)])
def test_grep_stops_at_its_limit_and_says_so(repo, files, lines):
    repo.commit({f"{number}.txt": "hit\n" * lines for number in range(files)})

    *rows, last = use(repo, "Grep", pattern="hit").text.split("\n")

    assert len(rows) == MAX_ROWS and "Narrow" in last


def test_lists_of_files_stop_at_the_limit_and_say_so(repo):
    repo.commit({f"{number}.txt": "hit\n" for number in range(MAX_ROWS + 7)})
    assert "[7 more not shown." in use(repo, "Glob", pattern="*").text
    assert "[7 more not shown." in use(repo, "Grep", pattern="hit", output_mode="files_with_matches").text
