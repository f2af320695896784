"""The index only ever makes answers quicker."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from agentd.codebase import index
from agentd.codebase.codebase import Codebase
from agentd.codebase.indexer import Indexer
from agentd.git.repository import Repository
from agentd.secrets import known_secrets
from tests.support.agent import KEY_LINES, PRIVATE_KEY, TOKEN

BEFORE = {
    "cart.py": "def total():\n    return subtotal\n",
    "gone.py": "def total(): ...\n",
    "moved.py": "größe = total()\n",
    "edited.py": "def rebate(): ...\n",
    "notes.md": "Call “total”—always.\nTOTAL\n",
    "app.js": "const $el = () => total;\n",
    "user.rb": "def valid?\nend\ndef <=>(other)\nend\n",
    "hidden.txt": "total\n",
    ".gitattributes": "hidden.txt -diff\n",
    "logo.png": b"\0 total ",
    "huge.txt": "total\n" + "." * index.MAX_INDEXED_BYTES,
}
AFTER = {"gone.py": None, "moved.py": None, "lib/moved.py": BEFORE["moved.py"], "edited.py": "total()\n"}
ANSWERS = {
    "total": (["cart.py"], ["app.js", "cart.py", "edited.py", "hidden.txt", "lib/moved.py", "notes.md"]),
    "rebate": ([], []),
    "größe": (["lib/moved.py"], ["lib/moved.py"]),
    "$el": (["app.js"], ["app.js"]),
    "valid?": (["user.rb"], ["user.rb"]),
    "<=>": (["user.rb"], ["user.rb"]),
    'NOT "a*': ([], []),
}


@pytest.fixture
def repository(repo):
    with closing(Repository(repo.path / ".git")) as repository:
        yield repository


@pytest.fixture
def path(tmp_path):
    return tmp_path / index.FILE_NAME


@pytest.fixture
def trees(repo, repository):
    before = repo.commit(BEFORE)
    (repo.path / "link.py").symlink_to("cart.py")
    return repository.tree(before), repository.tree(repo.commit(AFTER))


def ask(codebase):
    return {
        name: ([source.path for source, _ in codebase.definitions(name)], [s.path for s, _ in codebase.uses(name)])
        for name in ANSWERS
    }


def answers(repository, tree, path):
    """What a codebase says, and which tree's index it was still using at the end."""
    with closing(Codebase(repository, tree, path)) as codebase:
        return ask(codebase), codebase.indexed_tree


def in_background(path, repository, *trees):
    async def run():
        indexer = Indexer(path, repository)
        for tree in trees:
            indexer.advance(tree)
        while indexer.busy:
            await asyncio.sleep(0.02)

    asyncio.run(run())


@pytest.mark.parametrize("steps", [[], [1], [0], [0, 1], [1, 0]], ids=["none", "current", "stale", "updated", "back"])
def test_the_answers_are_the_same_whatever_the_index_holds(repository, trees, path, steps):
    for step in steps:
        index.update(path, repository, trees[step])
    assert answers(repository, trees[1], path) == (ANSWERS, trees[steps[-1]] if steps else None)


def test_an_index_that_is_far_behind_is_passed_over(repo, repository, trees, path):
    index.update(path, repository, trees[0])
    tree = repository.tree(repo.commit({f"many/{number}": "" for number in range(400)}))
    assert answers(repository, tree, path) == (ANSWERS, None)


def test_an_update_reads_only_blobs_that_it_has_not_seen(repository, trees, path, monkeypatch):
    index.update(path, repository, trees[0])
    seen, read = [], repository.read
    monkeypatch.setattr(repository, "read", lambda blob: seen.append(read(blob)) or seen[-1])

    for tree in (trees[1], trees[0], trees[1]):
        index.update(path, repository, tree)

    assert seen == [b"total()\n"]


def test_a_review_keeps_its_view_while_the_index_moves_on(repository, trees, path):
    index.update(path, repository, trees[1])
    with closing(Codebase(repository, trees[1], path)) as codebase:
        index.update(path, repository, trees[0])
        assert ask(codebase) == ANSWERS


def test_an_index_of_a_tree_that_git_has_pruned_is_passed_over_and_then_mended(repo, repository, trees, path):
    index.update(path, repository, trees[0])
    (repo.path / ".git/objects" / trees[0][:2] / trees[0][2:]).unlink()
    assert answers(repository, trees[1], path) == (ANSWERS, None)

    index.update(path, repository, trees[1])
    assert answers(repository, trees[1], path) == (ANSWERS, trees[1])


def overwrite(table):
    def damage(path):
        with closing(sqlite3.connect(path)) as db:
            query = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?"
            page, size = db.execute(query, (table,)).fetchone()
        with path.open("r+b") as file:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("not a database " * 100),
        lambda path: path.write_bytes(path.read_bytes()[:10_000]),
        overwrite("blobs"),
        overwrite("words_data"),
    ],
    ids=["replaced", "truncated", "blobs", "words"],
)
def test_a_damaged_index_changes_no_answer_and_the_next_update_replaces_it(repository, trees, path, damage):
    index.update(path, repository, trees[1])
    damage(path)
    assert answers(repository, trees[1], path) == (ANSWERS, None)

    in_background(path, repository, trees[1])
    assert answers(repository, trees[1], path) == (ANSWERS, trees[1])


def test_the_indexer_replaces_damage_that_it_meets_itself_and_ends_at_the_last_tree(repository, trees, path):
    path.write_text("not a database " * 100)
    in_background(path, repository, *trees)
    assert answers(repository, trees[1], path) == (ANSWERS, trees[1])


def test_the_indexer_replaces_tables_of_another_shape(repository, trees, path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE blobs (other)")
    in_background(path, repository, trees[1])
    assert answers(repository, trees[1], path) == (ANSWERS, trees[1])


def test_no_secret_is_stored(repo, repository, path):
    files = {"key.pem": PRIVATE_KEY, "a.py": f'token = "{TOKEN}"\n', "b.js": f'x = {{"{TOKEN}": () => {{ f() }}}}\n'}
    index.update(path, repository, repository.tree(repo.commit(files)))

    stored = b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*")).lower().decode("latin-1")

    assert "token" in stored
    assert not [
        secret for secret in (TOKEN, *KEY_LINES) for at in range(4, 30) if secret[at : at + 8].lower() in stored
    ]


def test_a_change_of_many_files_gets_the_same_answers_from_an_older_index(repo, repository, path):
    index.update(path, repository, before := repository.tree(repo.commit({"README": "A shop.\n"})))
    repo.write(BEFORE | {f"more/m{number}.py": f"subtotal_{number} = 1\n" for number in range(30)})

    assert answers(repository, repository.tree(repo.commit(AFTER)), path) == (ANSWERS, before)


def test_a_file_that_an_earlier_review_read_is_masked_anew_once_a_secret_in_it_is_known(repo, repository, path):
    value = "Zq8vLm3xTk5Rw9Yc"
    tree = repository.tree(repo.commit({"notes.py": f"remark = '{value}'\n"}))
    index.update(path, repository, tree)

    def shown():
        with closing(Codebase(repository, tree, path)) as codebase:
            [(source, _)] = codebase.uses("remark")
            return source.text

    assert value in shown()
    known_secrets.add([value])
    assert value not in shown()
