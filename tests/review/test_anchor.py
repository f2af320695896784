from hypothesis import given
from hypothesis import strategies as st

from agentd.codebase.source import Source
from agentd.findings.anchor import anchor_at, find_quote, follow

TWINS = "def a():\n    one()\n    return None\n\n\ndef b():\n    two()\n    return None\n"


def source(text):
    return Source("f.py", text.encode())


def test_of_two_copies_the_nearer_is_meant():
    assert find_quote(source(TWINS), "return None", 7) == range(8, 9)
    assert find_quote(source(TWINS), "return None", 1) == range(3, 4)


def test_a_fixed_line_is_not_mistaken_for_its_twin():
    anchor = anchor_at(source(TWINS), range(3, 4))

    assert follow(anchor, source(TWINS.replace("return None", "return 1", 1))) is None


def test_a_line_survives_the_loss_of_its_twin_and_the_arrival_of_another():
    anchor = anchor_at(source(TWINS), range(8, 9))

    assert follow(anchor, source(TWINS.replace("return None", "return 1", 1))) == range(8, 9)
    assert follow(anchor, source("def c():\n    return None\n" + TWINS)) == range(10, 11)


def test_a_line_that_was_extended_is_gone():
    anchor = anchor_at(source("return total\n"), range(1, 2))

    assert follow(anchor, source("return total + tax\n")) is None


def test_only_line_feeds_count_as_line_ends():
    assert find_quote(source("a\fb\r\nc\u2028d\r\ne = 1\r\n"), "e = 1", 1) == range(3, 4)


@given(st.lists(st.sampled_from(["a", "b", "a b", "  a"]), min_size=1, max_size=12), st.integers(0, 5), st.data())
def test_code_is_followed_when_other_lines_are_put_above_it(lines, added, data):
    first = data.draw(st.integers(1, len(lines)))
    last = data.draw(st.integers(first, len(lines)))
    text = "\n".join(lines) + "\n"
    anchor = anchor_at(source(text), range(first, last + 1))

    assert follow(anchor, source("other\n" * added + text)) == range(first + added, last + added + 1)


def test_an_anchor_from_when_files_were_read_only_as_utf_8_is_still_followed():
    anchor = anchor_at(Source("a.py", "name = 'caf\ufffd'\n".encode()), range(1, 2))

    assert follow(anchor, Source("a.py", b"\nname = 'caf\xe9'\n")) == range(2, 3)
