import pytest

from agentd.codebase.codebase import MAX_FILES_PER_NAME
from tests.support.checks import brief, check

PY = "def total(a):\n    return sum(a)\n"
JS = "export function total(a) {\n  return a;\n}\n"
CJS = "function total(a) {\n  return a;\n}\nmodule.exports = { total };\n"
GO = "package cart\n\nfunc Total() int {\n\treturn 1\n}\n"
RUST = "pub fn total() -> u8 {\n    1\n}\n"
JAVA = "class Cart {\n  static int total() { return 1; }\n}\n"


def rename(repo, files):
    """Rename the first `total` of the first file, which is its definition, and nothing else."""
    path, text = next(iter(files.items()))
    count = 2 if text == CJS else 1
    return check(repo, files, {path: text.replace("otal", "ally", count)})


CERTAIN = {
    "from import": ({"cart.py": PY, "app.py": "from cart import (\n    total,\n)\n"}, "app.py:2"),
    "relative import": ({"a/cart.py": PY, "a/b/app.py": "from ..cart import total as t\n"}, "a/b/app.py:1"),
    "package import": ({"a/__init__.py": PY, "a/app.py": "from . import total\n"}, "a/app.py:1"),
    "src layout": ({"src/a/cart.py": PY, "tests/t.py": "from a.cart import total\n"}, "tests/t.py:1"),
    "attribute": ({"a/cart.py": PY, "app.py": "from a import cart\ncart.total([])\n"}, "app.py:2"),
    "aliased module": ({"a/cart.py": PY, "app.py": "import a.cart as c\nc.total([])\n"}, "app.py:2"),
    "global": ({"cart.py": PY + "def f():\n    return total([])\ndef g(total): ...\n"}, "cart.py:4"),
    "variable": ({"cart.py": "total = 1\nclass A:\n    def total(self):\n        return total\n"}, "cart.py:4"),
    "method": ({"cart.py": "class A:\n    def total(self): ...\n    def f(self): self.total()\n"}, "cart.py:3"),
    "own base": ({"a.py": "class B: ...\nclass A(B):\n def total(self): ...\n def f(self): self.total()\n"}, "a.py:4"),
    "annotation": ({"cart.py": "class Total: ...\ndef f(a: list[Total]): ...\n"}, "cart.py:2"),
    "other root": ({"x/a/__init__.py": PY, "tests/t.py": "from a import total\n"}, "tests/t.py:1"),
    "newer python": ({"cart.py": PY, "app.py": "from cart import total\ntype A = int\n"}, "app.py:1"),
    "js root": ({"index.js": CJS, "test/a.js": "const { total } = require('../');\n"}, "test/a.js:1"),
    "js import": ({"cart.js": JS, "a/app.js": "import { total as t } from '../cart.js';\n"}, "a/app.js:1"),
    "ts index": ({"cart/index.ts": JS, "app.tsx": "export { total } from './cart';\n"}, "app.tsx:1"),
    "js namespace": ({"cart.ts": JS, "app.ts": "import * as c from './cart.js';\nc.total();\n"}, "app.ts:2"),
    "js require": ({"cart.js": CJS, "app.js": "const { total } = require('./cart');\n"}, "app.js:1"),
    "js module": ({"cart.js": CJS, "app.js": "const c = require('./cart');\nc.total();\n"}, "app.js:2"),
    "js call": ({"cart.js": JS + "total(1);\n"}, "cart.js:4"),
    "go package": ({"cart.go": GO, "app.go": "package cart\n\nvar a = Total()\n"}, "app.go:3"),
    "go import": (
        {"cart/a.go": GO, "go.mod": "module m\n", "a.go": 'package a\nimport "m/cart"\nvar a = cart.Total()\n'},
        "a.go:3",
    ),
    "rust call": ({"src/cart.rs": RUST + "fn f() -> u8 { total() }\n"}, "src/cart.rs:4"),
    "rust use": ({"src/cart.rs": RUST, "src/app.rs": "use crate::cart::{total};\n"}, "src/app.rs:1"),
    "rust path": ({"src/cart.rs": RUST, "src/main.rs": "mod cart;\nfn f() { cart::total(); }\n"}, "src/main.rs:2"),
    "java call": ({"A.java": "class A {\n  void total() {}\n  void f() { total(); }\n}\n"}, "A.java:3"),
    "java static": ({"Cart.java": JAVA, "A.java": "class A {\n  int a = Cart.total();\n}\n"}, "A.java:2"),
    "java private": ({"A.java": "class A extends B {\n private int total() {}\n int a = total();\n}\n"}, "A.java:3"),
    "c# call": ({"A.cs": "class A {\n  void Total() {}\n  void F() { Total(); }\n}\n"}, "A.cs:3"),
    "c static": ({"a.c": "static int total(void) { return 1; }\nint f(void) { return total(); }\n"}, "a.c:2"),
    "php method": ({"A.php": "<?php class A {\n function total() {}\n function f() { $this->total(); }\n}"}, "A.php:3"),
    "ruby method": ({"a.rb": "class A\n  def net_total; end\n  def f\n    net_total(1)\n  end\nend\n"}, "a.rb:4"),
}
HARMLESS = {
    "comment and string": {"cart.py": PY, "app.py": "import cart\n# cart.total\nx = 'cart.total'\n"},
    "another module": {"cart.py": PY, "tax.py": PY, "app.py": "from tax import total\n"},
    "a nearer module": {"cart.py": PY, "a/cart.py": PY, "a/app.py": "from cart import total\n"},
    "a library": {"a/cart.py": PY, "a/__init__.py": "", "a/app.py": "from cart import total\n"},
    "inside try": {"cart.py": PY, "app.py": "try:\n    from cart import total\nexcept ImportError:\n    pass\n"},
    "expected to fail": {"cart.py": PY, "t.py": "import cart\nwith raises(AttributeError):\n    cart.total\n"},
    "re-export": {"cart.py": PY + "from tax import total\n", "app.py": "from cart import total\n"},
    "star import": {"cart.py": PY + "from tax import *\ntotal([])\n", "app.py": "from cart import total\n"},
    "module getattr": {"cart.py": PY + "def __getattr__(name): ...\n", "app.py": "from cart import total\n"},
    "submodule": {"a/__init__.py": PY, "a/total.py": "", "app.py": "from a import total\n"},
    "shadowed module": {"cart.py": PY, "app.py": "import cart\ndef f(cart):\n    return cart.total\n"},
    "object named as its module": {
        "a/cart.py": PY,
        "a/__init__.py": "from .cart import cart\n",
        "app.py": "from a import cart\ncart.total()\n",
    },
    "type alias": {"cart.py": PY + "type total[T] = list[T]\n", "app.py": "from cart import total\n"},
    "unpacked": {"cart.py": PY + "with f() as (a, total): ...\n", "app.py": "from cart import total\n"},
    "local": {"cart.py": PY + "def f(total):\n    return lambda: total\n"},
    "injected global": {"cart.py": "class A:\n    def total(self):\n        return total()\n"},
    "declared global": {"cart.py": PY + "def f():\n    global total\n    total = 1\nprint(total)\n"},
    "alias": {"cart.py": "def gross_total(): ...\n", "app.py": "from cart import x as gross_total\ngross_total()\n"},
    "base class": {"cart.py": "class A(B):\n    def total(self): ...\n    def f(self): self.total()\n"},
    "subclass": {
        "cart.py": "class A:\n    def total(self): ...\n    def f(self): self.total()\n",
        "b.py": "class B(A):\n    def total(self): ...\n",
    },
    "fixture": {"cart.py": PY, "fixtures/app.py": "from cart import total\n"},
    "js package": {"cart.js": JS, "app.js": "import { total } from 'cart';\n"},
    "js alias": {"cart.js": JS + "export { tally as total };\n", "app.js": "import { total } from './cart';\n"},
    "js star": {"cart.js": JS + "export * from './tax';\n", "app.js": "import { total } from './cart';\n"},
    "js default": {"cart.js": "export default function total() {}\n", "app.js": "import total from './cart';\n"},
    "js parameter": {"cart.js": JS + "const f = ({ total }) => total();\n"},
    "js method": {"cart.js": "export default {\n  total() { total(); },\n};\n"},
    "js script": {"cart.js": "function total() {}\ntotal();\n", "b.js": "function total() {}\n"},
    "go sibling": {"cart.go": GO, "cart_linux.go": GO, "app.go": "package cart\n\nvar a = Total()\n"},
    "go other package": {"cart.go": GO, "b/app.go": "package b\n\nvar a = c.Total()\n"},
    "go field": {"cart.go": GO, "app.go": "package cart\n\nvar a = b.T{Total: 1}\n"},
    "go local": {"cart.go": GO, "app.go": "package cart\n\nfunc f(Total func()) { Total() }\n"},
    "rust glob": {"src/cart.rs": RUST + "use crate::tax::*;\nfn f() -> u8 { total() }\n"},
    "java base": {"A.java": "class A extends B {\n  void total() {}\n  void f() { total(); }\n}\n"},
    "java anonymous": {"A.java": "class A {\n  void total() {}\n  B b = new B() { int a = total(); };\n}\n"},
    "c# partial": {"A.cs": "partial class A {\n  void Total() {}\n  void F() { Total(); }\n}\n"},
    "c library": {"a.c": "int total(void) { return 1; }\nint f(void) { return total(); }\n"},
}


@pytest.mark.parametrize("case", CERTAIN)
def test_a_use_that_is_sure_to_fail_blocks(repo, case):
    files, place = CERTAIN[case]
    assert brief(rename(repo, files)) == [f"high missing-definition {place}"]


@pytest.mark.parametrize("case", HARMLESS)
def test_a_name_that_may_mean_something_else_is_left_alone(repo, case):
    assert rename(repo, HARMLESS[case]) == []


@pytest.mark.parametrize(
    ("path", "definition", "use"),
    [
        ("a.py", "def anext(a): ...\n", "anext(1)\n"),
        ("a.js", "function structuredClone(a) {}\n", "export const a = structuredClone(1);\n"),
        ("a.go", "func min(a, b int) int { return a }\n", "var a = min(1, 2)\n"),
    ],
)
def test_a_stand_in_for_a_builtin_may_go(repo, path, definition, use):
    head = "package a\n" if path == "a.go" else ""
    assert check(repo, {path: head + definition + use}, {path: head + use}) == []


def test_the_new_name_is_suggested(repo):
    [hit] = rename(repo, CERTAIN["from import"][0])
    assert hit.title == "`total` was renamed but is still used"
    assert "`tally`" in hit.explanation


def test_an_unrelated_new_function_is_not_suggested(repo):
    [hit] = check(repo, CERTAIN["from import"][0], {"cart.py": "def greet(name):\n    print('Hello', name)\n"})
    assert hit.title == "`total` was removed but is still used"


@pytest.mark.parametrize("case", ["from import", "attribute", "js import", "js require", "go package"])
def test_deleting_the_file_breaks_its_users(repo, case):
    files, place = CERTAIN[case]
    assert brief(check(repo, files, {next(iter(files)): None})) == [f"high missing-definition {place}"]


def test_renaming_the_file_breaks_its_importers(repo):
    [hit] = check(repo, CERTAIN["from import"][0], {"cart.py": None, "basket.py": PY})
    assert brief([hit]) == ["high missing-definition app.py:2"]
    assert "basket.py" in hit.explanation


@pytest.mark.parametrize(
    ("case", "after"),
    [
        ("from import", {"cart/__init__.py": PY}),
        ("from import", {"src/cart.py": PY}),
        ("from import", {"requirements.txt": "cart==1.0\n"}),
        ("from import", {".gitignore": "/cart.py\n"}),
        ("from import", {"cart.pyx": "cpdef total(a): pass\n"}),
        ("js import", {"cart.ts": JS}),
        ("js require", {"cart/index.js": CJS}),
        ("go package", {"sum.go": GO}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_file_may_go_when_its_users_find_another(repo, case, after):
    files, _ = CERTAIN[case]
    assert check(repo, files, {next(iter(files)): None, **after}) == []


def test_a_common_name_may_move_within_its_package(repo):
    others = {f"a{number}/a.go": "package a\n\nvar a = b.Total()\n" for number in range(MAX_FILES_PER_NAME)}
    used = "package cart\n\nvar a = Total()\n"
    assert check(repo, others | {"cart.go": used + GO[13:]}, {"cart.go": used, "sum.go": GO}) == []


def test_a_distinctive_name_that_nothing_defines_is_only_shown(repo):
    files = {"cart.py": "class A:\n    def gross_total(self): ...\n", "app.py": "def f(a):\n    a.gross_total()\n"}
    assert brief(rename(repo, files)) == ["medium missing-definition app.py:2"]


def test_a_syntax_error_does_not_make_definitions_go_missing(repo):
    hits = check(repo, CERTAIN["js import"][0], {"cart.js": "export function (a {\n"})
    assert [hit.rule for hit in hits] == ["syntax-error"]


def test_many_uses_are_cut_short_and_counted(repo):
    hits = rename(repo, {"cart.py": PY} | {f"app{n}.py": "from cart import total\n" for n in range(7)})
    assert [hit.source.path for hit in hits] == [f"app{n}.py" for n in range(5)]
    assert hits[-1].explanation.endswith("Not listed: 2 more uses of this name.")


def test_uses_in_ignored_paths_are_not_reported(repo):
    files, _ = CERTAIN["from import"]
    assert check(repo, files, {"cart.py": "x = 1\n"}, ignored=lambda path: path == "app.py") == []


def test_a_name_from_an_example_is_not_what_the_product_uses(repo):
    files = {"examples/a.py": "class A:\n    def gross_total(self): ...\n", "app.py": "a.gross_total()\n"}
    assert rename(repo, files) == []


def test_the_last_of_very_many_removed_definitions_is_checked_too(repo):
    unused = "".join(f"def unused_{number}(): ...\n" for number in range(1200))
    hits = check(repo, {"cart.py": unused + PY, "app.py": "from cart import total\n"}, {"cart.py": "RATE = 1\n"})
    assert [(hit.source.path, hit.line, hit.severity) for hit in hits] == [("app.py", 1, "high")]


@pytest.mark.parametrize(("statements", "reported"), [(1, ["high missing-definition app.js:1"]), (20_000, [])])
def test_minified_code_is_not_searched_whatever_its_name(repo, statements, reported):
    user = 'import { total } from "./cart.js";' + "total(1);" * statements + "\n"
    files = {"cart.js": "export function total() {}\n", "app.js": user}
    assert brief(check(repo, files, {"cart.js": "export const RATE = 1;\n"}))[:1] == reported
