import pytest

from agentd.definitions.rules import MAX_ALWAYS_CHARS, Rules
from agentd.git.repository import Repository

TOKEN = "ghp_" + "x7Kq2mVb9RtL4nZc8WsD1fGh5JpY3aEu6oNi"


def scoped(paths, text):
    return f"---\npaths: {paths}\n---\n{text}\n"


@pytest.fixture
def read(repo, user):
    repository = Repository(repo.path / ".git")

    def read(files, links=None, **options):
        repo.write(files)
        for name, target in (links or {}).items():
            (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
            (repo.path / name).symlink_to(target)
        return Rules(repository, repo.commit(), checkout=repo.path, config_folder=user.path, **options)

    yield read
    repository.close()


def test_the_general_rules_come_from_the_user_then_the_commit_and_what_git_ignores(read, user):
    user.write({"CLAUDE.md": "Mine, and @../shared.txt", "../shared.txt": "Shared.", "rules/a.md": "My rule."})
    names = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/deep/a.md", ".agentd/rules/b.md"]
    files = {name: f"In {name}" for name in (*names, "AGENTS.md", "REVIEW.md")}

    rules = read({**files, ".gitignore": "*.local.md\n.agentd\n"})

    assert list(rules.always.values())[1:] == ["Shared.", "My rule.", *(f"In {name}" for name in names)]


def test_agents_md_counts_where_there_is_no_claude_md(read):
    rules = read({"AGENTS.md": "Root.", "a/AGENTS.md": "A.", "a/b/AGENTS.md": "Not this.", "a/b/CLAUDE.md": "B."})
    imported = read({"CLAUDE.md": "@AGENTS.md"})

    assert rules.always == {"AGENTS.md": "Root."}
    assert rules.for_path("a/b/c.py") == {"a/AGENTS.md": "A.", "a/b/CLAUDE.md": "B."}
    assert list(imported.always) == ["CLAUDE.md", "AGENTS.md"] and imported.for_path("a/c.py") == {}


def test_imports_start_from_the_importing_file_and_end_after_four_hops(read):
    chain = {f"docs/{n}.md": f"Then @{n + 1}.md, or (@../CLAUDE.md)." for n in range(1, 7)}

    rules = read({"CLAUDE.md": r"See @docs/1.md#top and @my\ notes.txt.", "my notes.txt": "Notes.", **chain})

    assert list(rules.always) == ["CLAUDE.md", "docs/1.md", "my notes.txt", "docs/2.md", "docs/3.md", "docs/4.md"]


def test_code_addresses_and_what_is_no_text_import_nothing(read):
    text = "`x @a.md` ``y ` @a.md`` me@a.md @someone @src @logo.png\n```py\n @a.md\n```\n~~~\n@a.md\n~~~\n@b.md"

    rules = read({"CLAUDE.md": text, "a.md": "A.", "b.md": "B.", "src/x": "", "logo.png": b"\x89PNG\0"})

    assert (list(rules.always), rules.remarks) == (["CLAUDE.md", "b.md"], ())


def test_a_repository_reaches_nothing_outside_it_ignored_or_hidden(read, user):
    user.write({"private.md": "PRIVATE", "../home/private.md": "PRIVATE"})
    private = user.path / "private.md"
    links = {"out.md": private, "up.md": "../user/private.md", "env.md": ".env", "alias.md": "vault/a.md"}
    links |= {"CLAUDE.local.md": private, "dir": "vault", "loop.md": "loop.md", ".claude/rules": user.path}
    imports = [private, "../user/private.md", "~/private.md", ".env", ".git/config", "vault/a.md", "dir/a.md", *links]
    files = {"CLAUDE.md": " ".join(f"@{path}" for path in imports), ".gitignore": ".env\n*.local.md\n"}

    rules = read({**files, ".env": "PRIVATE", "vault/a.md": "PRIVATE"}, links, hides=lambda path: "vault" in path)

    assert list(rules.always) == ["CLAUDE.md"]
    assert "alias.md: left out: a Read rule covers it" in rules.remarks
    assert "CLAUDE.md: left out: @~/private.md, which is outside the repository" in rules.remarks


def test_links_inside_the_repository_are_followed(read):
    files = {"docs/main.md": "@style.md", "docs/style.md": "Style.", "shared/a.md": "Shared."}

    rules = read(files, {"CLAUDE.md": "docs/main.md", ".claude/rules/team": "../../shared", "shared/again": "."})

    assert list(rules.always.values()) == ["@style.md", "Style.", "Shared."]


def test_nested_and_scoped_rules_hold_only_for_their_paths(read):
    rules = read(
        {
            "CLAUDE.md": "Root.",
            "src/CLAUDE.md": "Source. @../CLAUDE.md",
            ".claude/rules/web.md": scoped("{src,lib}/**/*.{ts,tsx}, *.css", "Web."),
            ".agentd/rules/sql.md": scoped("\n  - ./db/\n  - '!db/old.sql'", "SQL."),
        }
    )

    def texts(path):
        return [text.partition(".")[0] for text in rules.for_path(path).values()]

    assert list(rules.always) == ["CLAUDE.md"]
    assert texts("src/ui/a.tsx") == ["Source", "Web"]
    assert (texts("lib/a.tsx"), texts("x/a.css"), texts("./db/a.sql")) == (["Web"], ["Web"], ["SQL"])
    assert texts("db/old.sql") == texts("srcs/a.py") == texts("../src/a.css") == []


@pytest.mark.parametrize("paths", ["3", "'" + "{a,b}" * 40 + "'", "\n  a: ["])
def test_a_rule_whose_paths_are_bad_is_not_lost(read, paths):
    rules = read({".claude/rules/a.md": scoped(paths, "Never.")})

    assert rules.always[".claude/rules/a.md"].endswith("Never.")
    assert rules.remarks[0].startswith(".claude/rules/a.md") and "holds for every file" in rules.remarks[0]


def test_rules_are_masked_and_only_the_longest_is_cut(read):
    rules = read({"CLAUDE.md": "Long.\n" * 30_000, "CLAUDE.local.md": f"Use {TOKEN}\r\nNow.".encode("utf-16")})

    assert rules.always["CLAUDE.local.md"].startswith("Use [masked:") and rules.always["CLAUDE.local.md"].endswith(".")
    assert rules.always["CLAUDE.md"].endswith("more characters did not fit.]")
    assert sum(map(len, rules.always.values())) < MAX_ALWAYS_CHARS + 100


@pytest.mark.parametrize("name", ["CLAUDE.md", "CLAUDE.local.md"])
def test_a_huge_file_is_cut_even_in_the_middle_of_a_character(read, name):
    rules = read({name: "Never" + "€" * 1_700_000 + "\n", ".gitignore": "*.local.md"})

    assert rules.always[name].startswith("Never€€") and rules.remarks == (
        f"{name}: cut, since the rules are too long together",
    )


def test_a_review_takes_both_files_and_review_md_from_the_commit_alone(read, user):
    user.write({"CLAUDE.md": "Mine."})
    files = {"REVIEW.md": "@a.md", "AGENTS.md": "Agents.", "CLAUDE.md": "@b.md", "a.md": "A.", "b.md": "B."}

    rules = read({**files, "CLAUDE.local.md": "Local.", ".gitignore": "*.local.md"}, for_review=True)

    assert list(rules.always) == ["REVIEW.md", "AGENTS.md", "CLAUDE.md", "b.md"]
