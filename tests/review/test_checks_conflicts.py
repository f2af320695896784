import pytest

from tests.support.checks import brief, check

OPEN, CLOSE = "<" * 7 + " HEAD\n", ">" * 7 + " topic\n"
BLOCK = f"{OPEN}a = 1\n=======\na = 2\n{CLOSE}"


def test_a_conflict_is_one_hit_and_no_syntax_error(repo):
    [hit] = check(repo, {"a.py": "x = 0\n"}, {"a.py": "x = 0\n" + BLOCK})
    assert (hit.rule, hit.severity, hit.line, hit.end_line) == ("conflict-marker", "high", 2, 6)


BLOCKING = {
    "bare.py": "a = 1\n" + ">" * 7 + "\n",
    "left.md": "Text\n" + ">" * 7 + " origin/main\n",
    "README.md": "```\ncode\n```\n" + BLOCK,
    "yarn.lock": BLOCK,
    "package.json": "{\n" + BLOCK + "}\n",
    "templates/page.html": BLOCK,
    "tests/test_a.py": BLOCK,
    "windows.js": BLOCK.replace("\n", "\r\n"),
    "leftover.go": "package a\n" + CLOSE,
    "leftover.yml": OPEN + "a: 1\n",
}
SHOWN = {
    "guide.md": f"```text\n{BLOCK}```\n",
    "literal.py": f'TEXT = """\n{BLOCK}"""\n',
    "literal.js": f"const text = `\n{BLOCK}`;\n",
    "literal.go": f"package a\n\nvar text = `\n{BLOCK}`\n",
    "literal.rb": f"text = <<~EOS\n{BLOCK}EOS\n",
    "literal.kt": f'val text = """\n{BLOCK}"""\n',
    "heredoc.sh": f"cat <<'END'\n{BLOCK}END\n",
    "fix.patch": BLOCK,
    "tests/fixtures/merge.py": BLOCK,
}
HARMLESS = {
    "index.rst": "Changes\n=======\n\nSection\n>>>>>>>\n\nAnother\n<<<<<<<\n",
    "mail.txt": ">" * 7 + " quoted seven times\n",
    "banner.ini": "<" * 7 + " part two " + ">" * 7 + "\n",
    "inline.py": f"MARKER = {OPEN!r}\n",
}


@pytest.mark.parametrize("path", [*BLOCKING, *SHOWN, *HARMLESS])
def test_markers_block_unless_they_are_quoted(repo, path):
    expected = ["high"] if path in BLOCKING else ["medium"] if path in SHOWN else []
    hits = check(repo, {}, {path: (BLOCKING | SHOWN | HARMLESS)[path]})
    assert [(hit.rule, hit.severity) for hit in hits] == [("conflict-marker", severity) for severity in expected]


def test_markers_that_were_there_before_are_not_reported(repo):
    assert check(repo, {"a.txt": BLOCK}, {"a.txt": BLOCK.replace("a = 1", "a = 3")}) == []


def test_a_quoted_conflict_does_not_hide_a_syntax_error(repo):
    hits = check(repo, {}, {"a.py": f'TEXT = """\n{BLOCK}"""\ndef f(:\n'})
    assert brief(hits) == ["medium conflict-marker a.py:2", "high syntax-error a.py:8"]
