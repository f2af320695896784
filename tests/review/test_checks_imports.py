"""Imports that a change adds are judged against the tree, as after a rebase over a rename."""

import pytest

from tests.support.checks import brief, check

TREE = {
    ".gitignore": "generated*\n",
    "shop/__init__.py": "",
    "shop/cart.py": "def tally(): ...\n",
    "web/cart.js": "export function tally() {}\n",
}
SEVERITIES = {
    "from shop.cart import total": "high",
    "from .cart import total": "high",
    "from shop import cart; cart.total()": "high",
    "from shop import tax": "high",
    "from shop.tax import rate": "medium",
    "import { total } from './cart.js';": "high",
    "const { total } = require('./cart');": "high",
    "import * as cart from './cart'; cart.total();": "high",
    "import {\n  total,\n} from './cart';": "high",
    "import { rate } from './tax';": "medium",
    "from shop.cart import tally": None,
    "from shop import cart, generated": None,
    "from ._speedups import tally": None,
    "import requests, json.decoder": None,
    "try: from shop.cart import total\nexcept ImportError: pass": None,
    "import cart, { tally as total } from './cart';": None,
    "import * as cart from './cart'; cart.default();": None,
    "import { total } from './generated/api';": None,
}


@pytest.mark.parametrize("line", SEVERITIES)
def test_an_added_import_must_exist_in_the_tree(repo, line):
    path = "web/app.js" if line.endswith(";") else "shop/app.py"

    hits = check(repo, TREE, {path: f"{line}\n"})

    assert [hit.severity for hit in hits] == [*filter(None, [SEVERITIES[line]])]


def test_a_module_that_was_never_added_to_git_blocks(repo, tmp_path):
    (tmp_path / "helpers.py").write_text("rate = 1\n")

    [hit] = check(repo, TREE, {"app.py": "import requests\nfrom helpers import rate\n"}, root=tmp_path)

    assert (hit.severity, hit.line, hit.title) == ("high", 2, "helpers.py is imported but not committed")


def test_a_module_that_the_grammar_cannot_read_may_have_any_name_in_its_text(repo):
    unreadable = "export const a = # `\nexport function total() {}\n`;\n"

    assert check(repo, {"cart.ts": unreadable}, {"app.ts": "import { total } from './cart';\n"}) == []


def test_a_file_that_is_named_after_a_library_may_import_it(repo):
    user = "import redis\n\nredis.Redis()\n"

    assert check(repo, {"requirements.txt": "redis\n"}, {"app/redis.py": user, "app/jobs.py": user}) == []


def test_a_rust_file_that_no_mod_includes_is_not_judged(repo):
    user = "use crate::cart::total;\n"
    files = {"src/lib.rs": "mod cart;\nmod app;\n", "src/app.rs": user, "src/old.rs": user}

    hits = check(repo, files | {"src/cart.rs": "pub fn total() {}\n"}, {"src/cart.rs": "pub fn tally() {}\n"})

    assert brief(hits) == ["high missing-definition src/app.rs:1"]
