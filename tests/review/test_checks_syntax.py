import warnings

import pytest

from tests.support.checks import brief, check

BROKEN = {
    "colon.py": ("x = 1\ndef f()\n    return 1\n", 2),
    "bracket.py": ("x = 1\ny = f(1,\nz = 2\n", 2),
    "indent.py": ("def f():\n    a = 1\n      b = 2\n", 3),
    "format.py": ('x = 1\nprint(f"{x}"\n', 2),
    "package.json": ('{\n  "a": 1,\n}\n', 3),
    "settings.json": ('{\n  /* one\n  two */ "a": 1\n  "b": 2\n}\n', 4),
    "Cargo.toml": ('[package]\nname = "a\nversion = "1"\n', 2),
    "twice.toml": ("a = 1\na = 2\n", 2),
    "a.js": ("function f() {\n  if (a) {\n    b();\n}\n\nfunction g() {\n}\n", 2),
    "a.ts": ("const a = 1;\nconst b = f(a));\n", 2),
    "a.go": ("package a\n\nfunc f() {\n\tif a {\n\t\tb()\n}\n", 4),
    "a.rs": ("fn f() {\n    g(1;\n}\n", 2),
    "A.java": ("class A {\n  void f() {\n    g();\n}\n", 2),
    "a.c": ("int f(void) {\n  if (a) {\n    return 1;\n}\n", 2),
    "a.php": ("<?php\nfunction f() {\n  g();\n", 2),
}
DOUBTFUL = {
    "order.py": "f(a=1, 2)\n",
    "a.js": "const a = = 1;\n",
    "a.rb": "def f\n  if a\n    b\nend\n",
    "tests/fixtures/a.py": "def f(:\n",
    "templates/a.json": "{,\n",
    "tests/invalid.json": "{,\n",
}
FINE = {
    "alias.py": "type Pair = tuple[int, int]\n",
    "generic.py": "class Box[T = int]:\n    pass\n",
    "nested.py": 'x = f"{d["a"]}"\n',
    "except.py": "try:\n    pass\nexcept A, B:\n    pass\n",
    "two.py": 'if a:\n\tprint "a"\n        print 0777\n',
    "jinja.py": "{% if a %}\nimport {{ name }}\n{% endif %}\n",
    "deep.py": "x = " + "(" * 500 + ")" * 500 + "\n",
    "long.py": "x = " + "+".join(["a"] * 20000) + "\n",
    "late_nul.py": "# " + "a" * 9000 + "\n\0\n",
    "latin.py": b"# coding: latin-1\nx = '\xe9'\n",
    "tsconfig.json": '\ufeff{\n  // why\n  "a": ["http://b", "/*",],\n}\n',
    "empty.json": "",
    "lines.json": '{"a": 1}\n{"a": 2}\n',
    "filled.json": '{"port": {{ port }}}\n',
    "deep.json": "[" * 5000 + "]" * 5000,
    "newer.toml": "a = {\n  b = 1,\n}\n",
    "tags.yaml": "a: !Ref b\nc: ${{ d }}\n---\ne: &f 1\n",
    "macro.rs": "fn f() -> R {\n    let a = try!(g());\n    Ok(a)\n}\n",
    "flow.js": "// @flow\ntype A = {| a: ?string |};\n",
    "qt.ts": '<?xml version="1.0"?>\n<TS><a>(</a></TS>\n',
    "macro.c": "EXPORT(int) f(void) { FOR_EACH(a, b) { g(struct a); } }\n",
    "branches.c": "#if A\nint f(int a) {\n#else\nint f(void) {\n#endif\n  return 0;\n}\n",
    "a.min.js": "function f( {\n",
}


@pytest.mark.parametrize("path", BROKEN)
def test_a_certain_error_blocks_at_its_line(repo, path):
    text, line = BROKEN[path]
    assert brief(check(repo, {}, {path: text})) == [f"high syntax-error {path}:{line}"]


@pytest.mark.parametrize("path", DOUBTFUL)
def test_a_doubtful_error_is_only_shown(repo, path):
    assert [(hit.rule, hit.severity) for hit in check(repo, {}, {path: DOUBTFUL[path]})] == [("syntax-error", "medium")]


@pytest.mark.parametrize("path", FINE)
def test_what_a_parser_merely_does_not_know_is_left_alone(repo, path):
    assert check(repo, {}, {path: FINE[path]}) == []


@pytest.mark.parametrize("path", ["colon.py", "settings.json", "Cargo.toml", "a.js"])
def test_a_file_that_was_broken_before_is_left_alone(repo, path):
    text, _ = BROKEN[path]
    assert check(repo, {path: text}, {path: "\n" + text}) == []


def test_yaml_that_no_longer_parses_blocks(repo):
    before = "jobs:\n  test: [a, b]\n  lint: c\n"
    assert brief(check(repo, {"ci.yml": before}, {"ci.yml": before.replace("]", "")})) == ["high syntax-error ci.yml:3"]


def test_a_deleted_brace_is_reported_where_it_was(repo):
    before = "".join(f"function f{n}() {{\n  g();\n}}\n" for n in range(9))
    after = before.replace("}\nfunction f5", "function f5")
    assert brief(check(repo, {"a.js": before}, {"a.js": after})) == ["high syntax-error a.js:15"]


def test_newer_python_does_not_hide_an_open_bracket(repo):
    before = "type A = int\nx = f(1)\n"
    assert brief(check(repo, {"a.py": before}, {"a.py": before.replace("1)", "1")})) == ["high syntax-error a.py:2"]


def test_the_reviewed_code_raises_no_warnings(repo):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert check(repo, {}, {"a.py": 'x = "\\d"\n'}) == []
    assert [hit for hit in caught if "escape" in str(hit.message)] == []


def test_a_c_file_that_another_includes_may_be_half_a_function(repo):
    files = {"head.c": "while (a) {\n", "main.c": 'void f(void) {\n#include "head.c"\n}\n'}
    assert check(repo, {}, files) == []
