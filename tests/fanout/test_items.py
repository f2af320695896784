import io
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.errors import UsageError
from agentd.orchestration.fanout import items
from agentd.orchestration.fanout.json_stream import array_has_more_than, array_values


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with items.read_items(str(tmp_path / name)) as checked:
        return list(checked)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_each_format_is_read_however_it_was_saved(tmp_path, encoding, newline):
    def saved(text):
        return ("\ufeff" * ("16" in encoding) + text.replace("\n", newline)).encode(encoding)

    assert read(tmp_path, "array", saved('\n[\n "é",\n {"a": 1}\n]\n')) == ["é", {"a": 1}]
    assert read(tmp_path, "lines", saved('"é"\n\n{"a": 1}')) == ["é", {"a": 1}]
    assert read(tmp_path, "plain", saved("é \n \n b\u2028c\n")) == ["é", " b\u2028c"]


@pytest.mark.parametrize(
    "lines",
    [
        ["42", "1.10", "true", "null"],
        ["[draft] fix it", "[1] is a note"],
        ["[1, 2] is a list"],
        ["M\ta.py", "A\tb.py"],
        ['"quoted" title', '"all quoted"'],
        ["{name} is unset", "{{item}}"],
        ['{"a": 1}', "is what it printed"],
    ],
)
def test_plain_lines_that_look_like_json_stay_as_they_are(tmp_path, lines):
    assert read(tmp_path, "items", "\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", "42\nnull\n", [42, None]),
        ("a.jsonl", "[1, 2]\n", [[1, 2]]),
        ("a.jsonl", "[\n1,\n2\n]\n", [1, 2]),
        ("a.json", '{"a": 1}\n{"a": 2}\n', [{"a": 1}, {"a": 2}]),
        ("a.txt", '["a", "b"]', ["a", "b"]),
        ("a.txt", '{"a": 1}\n{"a": \n', ['{"a": 1}', '{"a":']),
        ("a.txt", "{\n```\n", ["{", "```"]),
        ("a", "[1]\n[2]\n", [[1], [2]]),
        ("a", '"a"\n"b"\n', ["a", "b"]),
        ("a.json", " [ ] ", []),
        ("a.json", "\n", []),
    ],
)
def test_the_name_and_the_content_decide_the_format(tmp_path, name, content, expected):
    assert read(tmp_path, name, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.json", '[\n"a",\n"b"\n"c"]', "4: invalid JSON: expecting ','"),
        ("a.json", '[\n"a",\n]', "2: invalid JSON: a comma follows"),
        ("a.json", '[\n{"a":\n oops}]', "3: invalid JSON"),
        ("a.json", '[\n"a"] more', "2: invalid JSON: more text"),
        ("a.json", '{"items": ["a"]}', "1: this is not a JSON array"),
        ("a.json", "[1,\nNaN]", "2: invalid JSON: a number"),
        ("a.json", "[" * 5000, "1: a value is nested"),
        ("a.jsonl", '"a"\n\nb\n', "3: invalid JSON"),
        ("a.jsonl", '"\\ud800"', "1: invalid JSON: a .u escape"),
        ("a", '[\n  "a",\n  "b', "3: invalid JSON"),
        ("a", '{"a": 1}\n{"a": \n', "2: invalid JSON"),
        ("a", '{\n  "a": 1\n}\n{\n  "a": 2\n}\n', "1: JSON starts here"),
        ("a", '// exported\n[\n  "a"\n]\n', "2: JSON starts here"),
        ("a", '[\n  "a"\n]\n[\n  "b"\n]\n', "1: JSON starts here"),
        ("a", '```jsonl\n{"a": 1}\n```\n', "1: this is a Markdown fence"),
        ("a.txt", b"\xef\xbb\xbfa\ncaf\xe9\n", "2: this is not UTF-8"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', "2: a cell's quotes are not closed"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", "3: this row has 3 cells"),
        ("a.csv", "```csv\nid,text\n1,a\n```\n", "1: this is a Markdown fence"),
        ("a.csv", "id,id\n1,2\n", '1: two columns are named "id"'),
        ("a.txt", "a\n".encode("utf-16-le"), "1: this is not UTF-8"),
    ],
)
def test_a_broken_file_is_refused_with_its_name_and_line(tmp_path, name, content, said):
    with pytest.raises(UsageError, match=f"/{name}:{said}"):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,text\n007,"café, two\nlines"\n8,\n'),
        ("a.CSV", '\ufeffid;text\r\n007;"café, two\r\nlines"\r\n;\r\n8\r\n'),
        ("a.csv", 'sep=;\nOpen tickets;;\n;;\nid;text;\n007;"café, two\nlines";\n8;;\n'.encode("cp1252")),
        ("a.tsv", 'id\ttext\n007\t"café, two\nlines"\n8\t\n'),
        ("a.txt", 'id\ttext\n007\t"café, two\nlines"\n8\t\n'.encode("utf-16")),
        ("piped", 'id,text\n007,"café, two\nlines"\n8,\n'),
    ],
)
def test_a_table_gives_its_records_however_a_spreadsheet_saved_it(tmp_path, name, content):
    assert read(tmp_path, name, content) == [{"id": "007", "text": "café, two\nlines"}, {"id": "8", "text": ""}]


def test_a_tables_merged_headings_and_totals_are_no_items(tmp_path):
    content = "Details,,Values\nid,title,amount\n1,Total,5\nTotal,,5\n"

    assert read(tmp_path, "a.csv", content) == [{"id": "1", "title": "Total", "amount": "5"}]


@pytest.mark.parametrize(
    ("line", "said"), [("a", "over 1,000 items"), ("[1]", "over 1,000 items"), (" " * 99, "blank")]
)
def test_endless_input_is_refused_while_it_is_read(monkeypatch, line, said):
    monkeypatch.setattr(items, "MAX_ITEMS", 1000)

    with subprocess.Popen(["yes", line], stdout=subprocess.PIPE) as endless:
        monkeypatch.setattr("sys.stdin", endless.stdout)
        with pytest.raises(UsageError, match=said), items.read_items("-"):
            pass


def test_too_many_items_and_too_long_ones_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(items, "MAX_ITEMS", 2)
    monkeypatch.setattr(items, "MAX_ITEM_CHARS", 10)

    with pytest.raises(UsageError, match="over 2 items"):
        read(tmp_path, "a", "a\nb\nc\n")
    for name, content in (("a", "a\n" + "b" * 11), ("a.json", f'["a",\n"{"b" * 50}"]'), ("a", f'["a",\n"{"b" * 50}"]')):
        with pytest.raises(UsageError, match=":2: an item is over 10 characters"):
            read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("name", "start", "item", "faulty", "end"),
    [
        ("a", "\n", "a\n \n", "```\n", ""),
        ("a.jsonl", "", '{"a": [1, 2]}\n\n', "oops\n", ""),
        ("a.json", "[", '{"a": ["\\\\", "],\\""]},', "oops,", "1]"),
        ("a.csv", "Tickets\nid,text\n", '1,"a,\nb"\n,\n', "1,2,3\n", "1,a\nTotal,60\n"),
    ],
)
def test_items_are_counted_exactly_and_before_any_is_checked(tmp_path, monkeypatch, name, start, item, faulty, end):
    monkeypatch.setattr(items, "MAX_ITEMS", 60)
    fitting = item * (60 - bool(end))

    assert len(read(tmp_path, name, start + fitting + end)) == 60
    with pytest.raises(UsageError, match="over 60 items"):
        read(tmp_path, name, start + fitting + faulty + end)


@settings(max_examples=30, deadline=None)
@given(st.lists(st.lists(st.text('\\",]{', max_size=2), max_size=2), min_size=2, max_size=30))
def test_an_array_is_counted_wherever_its_reads_are_cut(values):
    counts = [array_has_more_than(len(values) - fewer, io.StringIO(json.dumps(values)), 17) for fewer in (0, 1)]

    assert counts == [False, True]


@settings(max_examples=30, deadline=None)
@given(st.lists(st.integers(-(10**9), 10**9) | st.text("a,]\n", max_size=4), max_size=30), st.integers(0, 30))
def test_an_array_is_the_same_wherever_its_reads_are_cut(values, indent):
    assert list(array_values(io.StringIO(json.dumps(values, indent=indent)), 12)) == values


def test_an_item_goes_into_the_prompt_in_one_pass():
    assert items.fill("{{index}}: {{item}} {{other}}", 0, r"{{index}} \1") == r"0: {{index}} \1 {{other}}"
    assert items.fill("{{item.Due date}} {{ item.n }}", 0, {"Due date": "May", "n": 2}) == "May 2"
    assert items.fill("{{ item }}", 1, {"é": [None, True]}) == '{"é": [null, true]}'
