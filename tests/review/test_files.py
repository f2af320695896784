"""What a reviewer is given of each kind of changed file, whatever the user's git settings."""

import os

import pytest

from agentd.codebase.codebase import Codebase
from agentd.git import diff
from agentd.git.diff import MAX_FILE_BYTES
from agentd.git.repository import Repository
from agentd.review.files import changed_files
from agentd.review.pack.shards import into_shards
from agentd.review.skips import IGNORED, Skips

TEN = "".join(f"line {number}\n" for number in range(1, 11))
LARGE = "x" * MAX_FILE_BYTES + "\n"
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
UTF16 = "text\n".encode("utf-16")


def last_change(repo, ignore=()):
    repository = Repository(repo.path / ".git")
    codebase = Codebase(repository, repo.git("rev-parse", "HEAD^{tree}"))
    return changed_files(repo.git("rev-parse", "HEAD~"), codebase, Skips(ignore))


def change(repo, before, after, **options):
    repo.commit(before)
    repo.commit(after)
    return last_change(repo, **options)


def shown(files):
    """Each heading with its rows, without the padding of their numbers."""
    shards = into_shards([file for file in files if file.readable], 1 << 20)
    return {part.heading[3:]: [row.text.lstrip() for row in part.rows] for parts in shards for part in parts}


def left_out(files):
    return {file.path: (file.skipped, file.unreadable) for file in files if not file.readable}


def test_a_changed_line_is_shown_with_its_number_and_neighbours(repo):
    files = change(repo, {"a": TEN + "end\n"}, {"a": TEN.replace("line 6", "six") + "end\n"})
    assert shown(files) == {
        "a (modified)": [
            "[lines 1-2 not shown]",
            *(f"{n}   line {n}" for n in (3, 4, 5)),
            "- line 6",
            "6 + six",
            *(f"{n}   line {n}" for n in (7, 8, 9)),
            "[lines 10-11 not shown]",
        ]
    }


def test_every_odd_path_keeps_its_name_and_its_own_lines(repo):
    labels = {
        "naïve/日本.txt": "naïve/日本.txt",
        "with space": "with space",
        "x b/y": "x b/y",
        "a/f.txt": "a/f.txt",
        'quo"te': 'quo"te',
        "back\\slash": "back\\slash",
        "-dash": "-dash",
        ":(glob)*": ":(glob)*",
        "t\tab": '"t\\tab"',
        "new\nline": '"new\\nline"',
        "x\ndiff --git a": '"x\\ndiff --git a"',
        os.fsdecode(b"caf\xe9"): '"caf\\udce9"',
    }
    numbered = list(enumerate(labels))
    files = change(repo, dict.fromkeys(labels, "old\n"), {path: f"new {n}\n" for n, path in numbered})
    assert {file.path for file in files} == set(labels)
    assert shown(files) == {f"{labels[path]} (modified)": ["- old", f"1 + new {n}"] for n, path in numbered}


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [
        pytest.param(b"a\r\nb\r\n", b"a\r\nc\r\n", ["1   a", "- b", "2 + c"], id="CRLF"),
        pytest.param(b"a\rb\nc\n", b"a\rB\nC\n", ["- a\u240db", "- c", "1 + a\u240dB", "2 + C"], id="lone CR"),
        pytest.param(b"a\n", b"a\ncaf\xe9\n", ["1   a", "2 + café"], id="Latin-1"),
        pytest.param("a\n", "a\nb\fc\nd\n", ["1   a", "2 + b c", "3 + d"], id="form feed"),
        pytest.param("a\n", "a\nb\u2028c\nd\n", ["1   a", "2 + b c", "3 + d"], id="U+2028"),
        pytest.param("a\nb", "a\nc", ["1   a", "- b", "2 + c"], id="no final newline"),
        pytest.param("-- a\nx\n", "++ b\nx\n", ["- -- a", "1 + ++ b", "2   x"], id="like a file header"),
        pytest.param("", "diff --git a b\n@@ -1 +1 @@\n", ["1 + diff --git a b", "2 + @@ -1 +1 @@"], id="like a diff"),
        pytest.param("a\n", "", ["- a"], id="emptied"),
        pytest.param("\ufeffa\n", "\ufeffb\n", ["- a", "1 + b"], id="byte-order mark"),
        pytest.param(PNG, "a\n", ["1 + a"], id="binary before"),
    ],
)
def test_lines_are_numbered_as_git_numbers_them(repo, before, after, rows):
    files = change(repo, {"a": before, "z": "1\n"}, {"a": after, "z": "2\n"})
    assert shown(files) == {"a (modified)": rows, "z (modified)": ["- 1", "1 + 2"]}


def test_a_change_of_line_endings_is_named(repo):
    files = change(repo, {"a": b"x\n"}, {"a": b"x\r\n"})
    assert shown(files) == {"a (modified, line endings now CRLF)": ["- x", "1 + x"]}


def test_new_deleted_empty_renamed_and_executable_files_are_named_as_such(repo):
    repo.commit({"gone": "bye\n", "old": "same\n", "draft": TEN, "script": "run\n"})
    (repo.path / "script").chmod(0o755)
    repo.commit({"gone": None, "old": None, "new": "same\n", "empty": "", "draft": None, "final": "title\n" + TEN})
    assert shown(last_change(repo)) == {
        "empty (new file)": [],
        "final (modified, renamed from draft)": [
            "1 + title",
            *(f"{n + 1}   line {n}" for n in (1, 2, 3)),
            "[lines 5-11 not shown]",
        ],
        "gone (deleted)": ["1 - bye"],
        "new (renamed from old)": [],
        "script (mode 100644 to 100755)": [],
    }


def test_a_file_that_becomes_a_symlink_is_one_change_and_no_link_is_followed(repo):
    repo.commit({"a": "text\n", "z": "1\n"})
    repo.write({"a": None})
    (repo.path / "a").symlink_to("z")
    (repo.path / "link").symlink_to("../outside")
    repo.commit({"z": "2\n"})
    assert shown(last_change(repo)) == {
        "a (modified, mode 100644 to 120000, a symlink, shown as its target)": ["- text", "1 + z"],
        "link (new file, a symlink, shown as its target)": ["1 + ../outside"],
        "z (modified)": ["- 1", "1 + 2"],
    }


def test_binary_files_are_skipped_but_text_that_cannot_be_read_is_unreviewed(repo):
    after = {"logo.png": PNG, "notes.txt": UTF16, "nul.py": b"x = 1\n\0", "clip.ts": (b"G" + b"\0" * 187) * 4}
    assert left_out(change(repo, {"old.txt": "gone\n".encode("utf-16")}, after | {"old.txt": None})) == {
        "logo.png": ("binary", None),
        "clip.ts": ("binary", None),
        "old.txt": ("deleted, UTF-16 text", None),
        "notes.txt": (None, "UTF-16 text"),
        "nul.py": (None, "source file with NUL bytes"),
    }


USER_SETTINGS = {
    "color.ui": "always",
    "diff.external": "true",
    "diff.relative": "true",
    "diff.submodule": "log",
    "diff.ignoreSubmodules": "all",
    "diff.noprefix": "true",
    "diff.shout.textconv": "tr a-z A-Z <",
    "diff.shout.command": "true",
    "diff.shout.binary": "true",
    "diff.mnemonicPrefix": "true",
    "diff.suppressBlankEmpty": "true",
    "diff.context": "9",
    "diff.interHunkContext": "9",
    "diff.orderFile": "order.txt",
    "core.quotePath": "true",
    "core.abbrev": "5",
    "core.bigFileThreshold": "1",
}


def test_no_user_setting_or_attribute_changes_what_is_shown(repo):
    paths = ("a/f.txt", "hidden.txt", "shouted.txt")
    repo.write({".gitattributes": "hidden.txt -diff\nshouted.txt diff=shout\n", "order.txt": "shouted.txt\n"})
    for text, commit in (("a\n\nb\n", "1" * 40), ("A\n\nB\n", "2" * 40)):
        repo.write(dict.fromkeys(paths, text))
        repo.git("add", ".gitattributes", "order.txt", *paths)
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},module")
        repo.git("commit", "-m", "Change")
    expected = {f"{path} (modified)": ["- a", "1 + A", "2", "- b", "3 + B"] for path in paths}

    for name, value in USER_SETTINGS.items():
        repo.git("config", name, value)
        files = last_change(repo)
        assert (shown(files), left_out(files)) == (expected, {"module": ("submodule", None)}), name


def test_a_file_over_the_size_limit_is_unreviewed_unless_nobody_would_read_it(repo):
    after = {"big.txt": LARGE, "big.png": PNG + LARGE.encode(), "uv.lock": LARGE, "fits.txt": LARGE[1:]}
    files = change(repo, {"gone.txt": "gone\n" * (MAX_FILE_BYTES // 4)}, after | {"gone.txt": None})
    assert left_out(files) == {
        "big.txt": (None, "over 4 MiB"),
        "big.png": ("binary", None),
        "uv.lock": ("lock file", None),
        "gone.txt": ("deleted, over 4 MiB", None),
    }
    assert [file.added for file in files if file.readable] == [{1}]


@pytest.mark.parametrize("content", [LARGE, UTF16], ids=["large", "UTF-16"])
def test_renaming_an_unreadable_file_leaves_nothing_unread(repo, content):
    assert shown(change(repo, {"old": content}, {"old": None, "new": content})) == {"new (renamed from old)": []}


def test_files_past_the_limit_on_a_diff_are_unreviewed_and_none_is_cut(repo, monkeypatch):
    monkeypatch.setattr(diff, "MAX_DIFF_BYTES", 2000)
    files = change(repo, {}, {"a": "a\n", "b": TEN * 50, "c": "c\n"})
    assert shown(files) == {"a (new file)": ["1 + a"]}
    assert [file.path for file in files if "limit on a diff" in (file.unreadable or "")] == ["b", "c"]


def test_the_built_in_checks_get_a_skipped_file_but_not_an_ignored_one(repo):
    ignored, lock = change(repo, {}, {"private/a.py": "x\n", "uv.lock": "x\n"}, ignore=["private/"])
    assert (ignored.skipped, ignored.new) == (IGNORED, None)
    assert (lock.skipped, lock.new.lines, lock.added) == ("lock file", ["x"], {1})


def test_a_file_cannot_hide_its_changes_behind_a_new_header_or_name(repo):
    before = {"a.py": TEN, "b.js": TEN.upper(), "c.min.js": TEN.title()}
    after = dict.fromkeys(before) | {
        "a.py": "# @generated\n" + TEN,
        "b.min.js": TEN.upper() + "new\n",
        "d.min.js": TEN.title() + "new\n",
    }
    assert left_out(change(repo, before, after)) == {"d.min.js": ("minified", None)}
