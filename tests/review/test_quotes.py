from agentd.codebase.source import Source
from agentd.review.quotes import find_quote

TWINS = "def a():\n    one()\n    return None\n\n\ndef b():\n    two()\n    return None\n"


def source(text):
    return Source("f.py", text.encode())


def test_of_two_copies_the_nearer_is_meant():
    assert find_quote(source(TWINS), "return None", 7) == range(8, 9)
    assert find_quote(source(TWINS), "return None", 1) == range(3, 4)


def test_only_line_feeds_count_as_line_ends():
    assert find_quote(source("a\fb\r\nc\u2028d\r\ne = 1\r\n"), "e = 1", 1) == range(3, 4)
