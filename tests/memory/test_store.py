"""Notes as files: what is written, what is read, and what is flagged."""

import pytest

from agentd.errors import UsageError
from agentd.memory import store
from tests.support.project import BUGGY_CART, CART

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def by_hand(root, name, content):
    file = root / ".agentd/memory" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def test_a_proposed_note_stays_out_of_the_checkout_and_of_searches_until_accepted(memory, root):
    note = memory.propose("risk", "Floats", "Prices lose cents.", [memory.cite("cart.py:2")], "agent main")

    assert not (root / ".agentd").exists()
    assert memory.search("cents") == [] and memory.introduction() == ""

    memory.accept(note)

    assert memory.search("cents") == [note.model_copy(update={"state": "accepted"})]
    assert memory.inbox() == [] and "1 note " in memory.introduction()


def test_a_proposal_is_masked_and_made_once(memory, tmp_path):
    first = memory.propose("risk", f"Key {TOKEN}", f"CI logs in with {TOKEN}", [], "a")
    again = memory.propose("decision", "Another title", f"ci  logs in with {TOKEN}.", [], "b")

    assert again == first and memory.inbox() == [first]
    [file] = (tmp_path / "state").rglob("*.md")
    assert TOKEN.lower()[4:] not in (file.name + file.read_text()).lower()


def test_the_inbox_and_its_notes_have_limits(memory, monkeypatch):
    monkeypatch.setattr(store, "MAX_INBOX", 1)
    with pytest.raises(UsageError, match="12,000 characters"):
        memory.propose("risk", "", "x" * 12_001, [], "a")
    memory.propose("risk", "", "One", [], "a")
    with pytest.raises(UsageError, match="inbox is full"):
        memory.propose("risk", "", "Two", [], "a")


@pytest.mark.parametrize("title", ["../../escape", "/etc/x", "予算", "a: [b", "x\n---\nkind: risk", "\x1b[2J"])
def test_any_title_makes_one_file_in_the_folder(memory, root, title):
    text = "---\nkind: risk\n---\nText"
    memory.accept(memory.propose("decision", title, text, [], "a"))

    [note] = memory.listed()
    assert [file.parent for file in root.parent.rglob("*.md")] == [root / ".agentd/memory"]
    assert (note.kind, note.text) == ("decision", text)


@pytest.mark.parametrize("link", [".agentd", ".agentd/memory"])
def test_nothing_is_written_through_a_linked_folder(memory, root, tmp_path, link):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (root / link).parent.mkdir(exist_ok=True)
    (root / link).symlink_to(elsewhere)
    note = memory.propose("risk", "", "Text", [], "a")

    with pytest.raises(UsageError, match="is a link"):
        memory.accept(note)

    assert list(elsewhere.iterdir()) == [] and memory.inbox() == [note]


def test_a_linked_file_is_neither_read_nor_written(memory, root, tmp_path):
    (private := tmp_path / "private.md").write_text("Private")
    note = memory.propose("risk", "", "Text", [], "a")
    (root / ".agentd/memory").mkdir(parents=True)
    (root / ".agentd/memory" / note.name).symlink_to(private)

    memory.accept(note)

    assert [note.text for note in memory.listed()] == ["Text"]
    assert private.read_text() == "Private" and "is a link" in min(memory.problems)


def test_hand_written_notes_are_read_and_broken_ones_reported(memory, root):
    by_hand(root, "money/cents.md", "# Money is in cents\r\n\r\nNever floats.\r\n".encode("utf-16"))
    by_hand(root, "tax.md", "---\nKind: Constraint\ncites: cart.py:2-3\n---\nTax comes last.")
    by_hand(root, "notes.txt", "Not a note")
    broken = {"a.md": "---\nkind: idea\n---\nx", "b.md": "---\ncites: [../x]\n---\nx", "c.md": "---\nx", "d.md": ""}
    for name, content in broken.items():
        by_hand(root, name, content)

    cents, tax = memory.listed()

    assert (cents.kind, cents.title, tax.kind, tax.cites[0].end_line) == (
        "decision",
        "Money is in cents",
        "constraint",
        3,
    )
    assert all(name in problem for name, problem in zip(broken, sorted(memory.problems), strict=True))


def test_accepting_a_hand_written_note_records_its_code_and_keeps_its_fields(memory, root):
    file = by_hand(root, "tax.md", "---\nticket: 12\ncites: [cart.py:3]\n---\nTax comes last.")
    memory.accept(*memory.listed())

    (root / "cart.py").write_text(BUGGY_CART)

    assert memory.search("tax")[0].stale and "ticket: 12" in file.read_text()


@pytest.mark.parametrize(
    ("cite", "now", "stale", "line"),
    [
        ("cart.py:2-3", "import os\n\n" + CART, None, 4),
        ("cart.py:2-3", CART.replace("\n", "\r\n").replace("    ", "\t"), None, 2),
        ("cart.py:2-3", BUGGY_CART, "changed", 2),
        ("cart.py:2", BUGGY_CART, None, 2),
        ("cart.py:2", None, "gone", 2),
        ("cart.py", "\n" + CART, None, None),
        ("cart.py", BUGGY_CART, "changed", None),
    ],
)
def test_a_note_is_flagged_when_its_code_changes_but_not_when_it_moves(memory, root, cite, now, stale, line):
    memory.add("decision", "Discounts", [memory.cite(cite)])
    (root / "cart.py").write_text(now) if now else (root / "cart.py").unlink()

    [note] = memory.search("discount")

    assert (note.stale, note.cites[0].stale, note.cites[0].line) == (bool(stale), stale, line)


def test_another_copy_of_the_code_does_not_hide_a_change(memory, root):
    (root / "cart.py").write_text(CART + CART)
    memory.add("decision", "Discounts", [memory.cite("cart.py:3")])
    (root / "cart.py").write_text(BUGGY_CART + CART)

    assert memory.search("discount")[0].stale


@pytest.mark.parametrize("cite", ["nothing.py", "cart.py:9", "cart.py:0", "cart.py:3-2", "../x", "/x", "link", "."])
def test_only_code_in_the_checkout_can_be_cited(memory, root, cite):
    (root.parent / "x").write_text("x")
    (root / "link").symlink_to(root.parent / "x")
    with pytest.raises(UsageError):
        memory.cite(cite)


def test_search_ranks_and_takes_any_query(memory):
    texts = ["Logging\nRetries are logged.", "Retry policy\nWe retry twice.", "予算は固定です", "Unrelated"]
    for text in texts:
        memory.add("decision", text, [])

    assert [note.title for note in memory.search('"retrying" NOT (*')] == ["Retry policy", "Logging"]
    assert [note.title for note in memory.search("固定")] == ["予算は固定です"]
