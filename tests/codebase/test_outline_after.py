"""Parsing only the edited stretches gives what a whole parse gives, or declines."""

import ast
from difflib import SequenceMatcher

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agentd.codebase.outline.edited import outline_after
from agentd.codebase.source import Source

PIECES = [
    "import os\n",
    "\n",
    "LIMIT = [\n    1,\n]\n",
    "def first():\n    return 1\n",
    "@cached\n",
    "def second(a):\n    def inner():\n        pass\n",
    "class Box:\n    size = 1\n",
    "    def method(self):\n        pass\n",
    "if os.name:\n    def guarded():\n        pass\n",
    '"""\n',
]


def after(old, new):
    opcodes = SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes()
    hunks = [(range(a + 1, b + 1), range(c + 1, d + 1)) for kind, a, b, c, d in opcodes if kind != "equal"]
    return outline_after("python", new.encode(), Source("f.py", old.encode()).definitions, hunks)


def is_python(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


def test_definitions_after_an_edit_move_down():
    old = "def a():\n    pass\n\n\ndef b():\n    pass\n"

    found = after(old, old.replace("def a():\n", "def renamed():\n    x = 1\n"))

    assert [(definition.name, definition.start, definition.end) for definition in found] == [
        ("renamed", 1, 3),
        ("b", 6, 7),
    ]


def test_a_string_that_now_swallows_a_definition_needs_a_whole_parse():
    old = "x = 1\n\n\ndef a():\n    pass\n\n\ny = 2\n"

    assert after(old, old.replace("1", '"""').replace("y = 2", '"""')) is None


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES[:4] + PIECES[5:7] + PIECES[8:9]), min_size=2, max_size=8), st.data())
def test_it_agrees_with_a_whole_parse(pieces, data):
    at, gone = data.draw(st.integers(0, len(pieces))), data.draw(st.integers(0, 2))
    edited = [*pieces[:at], *data.draw(st.lists(st.sampled_from(PIECES), max_size=2)), *pieces[at + gone :]]
    old, new = "".join(pieces), "".join(edited)
    assume(is_python(new))

    assert after(old, new) in (None, Source("f.py", new.encode()).definitions)
