import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.definitions.front_matter import MAX_BYTES, parse
from agentd.errors import UsageError

PLAIN = "---\nname: café\ntools:\n  - Read\n---\nOne.\n\n---\n\nTwo.\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("\n", "\r").encode(),
        f"\n\n{PLAIN}".replace("---\n", "--- \n", 2).replace("  -", "\t-").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert parse(data, "a.md") == ({"name": "café", "tools": ["Read"]}, "One.\n\n---\n\nTwo.")


def test_front_matter_may_be_absent_or_empty():
    assert parse(b"name: a\n", "a.md") == ({}, "name: a")
    assert parse(b"---\n---\nBody", "a.md") == ({}, "Body")


DIALOGUE = 'Use it. Examples:\n<example>\nContext: a\nuser: "b"\n</example>\n<example>\nuser: "c"\n</example>'


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("description: Use this when: tests fail", "Use this when: tests fail"),
        ("description: Use this when:\n  tests fail: always", "Use this when:\ntests fail: always"),
        ("description: Closes issue #12 for good", "Closes issue #12 for good"),
        ("description: Plain # a comment", "Plain"),
        ('description: "Quick" fixes', '"Quick" fixes'),
        ("description: `make` and more", "`make` and more"),
        (f"description: {DIALOGUE}", DIALOGUE),
        ("description: >\n  Folded: text\n  goes on", "Folded: text goes on\n"),
        ("argument-hint: [a] [b]", "[a] [b]"),
        ("tools:Read, Grep", "Read, Grep"),
        ("paths: **/*.ts", "**/*.ts"),
        ("paths:\n  - **/*.ts\n  - {a,b}/c\n  - src/", ["**/*.ts", "{a,b}/c", "src/"]),
    ],
)
def test_what_people_write_for_yaml_is_taken_as_they_meant_it(written, value):
    fields, _ = parse(f"---\nfirst: [1]\n{written}\nlast: 2\n---\n".encode(), "a.md")

    assert fields == {"first": [1], written.partition(":")[0]: value, "last": 2}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n---\nname: a\nBody", "a.md:2: the front matter has no end"),
        (b"---\nname: a\ntools: Read\ntools: Bash\n---\n", 'a.md:4: the key "tools" appears twice'),
        (b"---\nname: a: b\nhooks:\n  Stop: [\n---\n", "a.md:5: expected the node content"),
        (b"---\ndescription: Helps.\n tools: Read\n---\n", "a.md:3: mapping values are not allowed"),
        (b"---\ndescription: Helps.\ntools = Read\n---\n", "a.md:3: could not find expected ':'"),
        (b"---\nname: a\n\x1b[1mtools: Read\n---\n", "a.md:3: a field holds the control character"),
        (b"---\nJust words\n---\n", "a.md:2: expected a field"),
        (b"---\nname: caf\xe9\n---\n", "a.md:2: this is not UTF-8"),
        (f"---\n{BOMB}---\n".encode(), "counting what aliases stand for"),
        (b"---\na: &a [*a]\n---\n", "counting what aliases stand for"),
        (b"---\na:\n" + b"- " * 2000 + b"x\n---\n", "nested too deeply"),
        (b"x" * (MAX_BYTES + 1), "a.md is over 256 KiB"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_refused_with_its_line(data, message):
    with pytest.raises(UsageError, match=message):
        parse(data, "a.md")


def test_a_tag_constructs_nothing():
    assert parse(b"---\na: !!python/name:os.getcwd\n---\n", "a.md")[0] == {"a": "!!python/name:os.getcwd"}


PIECES = [*"\n\n\n\t :-[]{},\"'#|>?*&\\\x85\x07a1", "a: ", "b: ", "<<: ", "*a", "&a ", "---\n", "2024-13-45", "0x_"]
PIECES += [f"!!{tag} " for tag in ("int", "bool", "float", "timestamp", "binary", "set", "omap")]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.binary(max_size=30) | st.lists(st.sampled_from(PIECES)).map(lambda parts: "".join(parts).encode()))
def test_any_bytes_give_fields_or_a_usage_error(data):
    with contextlib.suppress(UsageError):
        fields, body = parse(b"---\nkey: " + data + b"\n---\n", "a.md")
        assert all(isinstance(key, str) for key in fields) and isinstance(body, str)


TEXT = st.text(st.sampled_from("a1 :#-'\"\n[é"), max_size=12)
VALUES = TEXT | st.integers() | st.booleans() | st.lists(TEXT, max_size=3)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.dictionaries(st.sampled_from(["name", "description", "a-b"]), VALUES), TEXT)
def test_what_yaml_writes_is_read_back(fields, body):
    data = f"---\n{yaml.safe_dump(fields, allow_unicode=True)}---\n{body}".encode()

    assert parse(data, "a.md") == (fields, body.strip())
