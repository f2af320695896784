"""Code is recognised in other versions of its file, and its twins are not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.codebase.source import Source
from agentd.findings.traces import FileText

TWINS = "def a():\n    one()\n    return None\n\n\ndef b():\n    two()\n    return None\n"
CART = "def total(prices, discount):\n    amount = sum(prices)\n    return amount + discount\n\n\n"
CART += "def count(prices):\n    return len(prices)\n"


def text(content, path="f.py"):
    return FileText(Source(path, content.encode()), "")


def copy_in(content, trace):
    copy = text(content).find_copy(trace)
    return copy and copy.lines


def test_a_twin_is_not_taken_for_a_line_that_was_mended():
    first, second = (text(TWINS).trace(range(line, line + 1)) for line in (3, 8))
    mended = TWINS.replace("return None", "return 1", 1)

    assert (copy_in(mended, first), copy_in(mended, second)) == (None, range(8, 9))
    assert copy_in("def c():\n    return None\n" + TWINS, second) == range(10, 11)


def test_an_edited_line_is_found_among_more_look_alikes_than_are_compared():
    def file(sign):
        functions = (f"def price_{number}(order):\n    return order.net {sign} order.tax\n" for number in range(600))
        return FileText(Source("prices.py", "".join(functions).encode()), sign)

    before = file("+")
    assert file("-").find_near_copy(before.trace(range(1000, 1001)), before).lines == range(1000, 1001)


def test_a_common_line_needs_its_neighbours():
    trace = text("def a():\n    one()\n    return None\nlast()\n").trace(range(3, 4))

    assert copy_in("import os\ndef b():\n    two()\n    return None\nother()\n", trace) is None


def test_a_comment_is_no_edit_but_more_code_is():
    trace = text(CART).trace(range(3, 4))

    assert copy_in(CART.replace("+ discount", "+ discount  # Really."), trace) == range(3, 4)
    assert copy_in(CART.replace("+ discount", "+ discount // 2"), trace) is None


def test_edited_restored_and_deleted_code_are_told_apart():
    trace = text(CART).trace(range(3, 4), before=["return amount - discount"])

    def rewrite(line):
        return text("import os\n" + CART.replace("    return amount + discount\n", line)).find_rewrite(trace)

    assert rewrite("    return amount + discount + 0\n")[:3] == (range(4, 5), False, True)
    assert rewrite("    raise NotImplementedError\n")[:3] == (range(4, 5), False, False)
    assert rewrite("    return amount - discount\n")[:3] == (range(4, 5), True, False)
    assert rewrite("") is None
    assert text(CART.partition("\n\n\n")[2]).find_rewrite(trace) is None


@given(
    st.lists(st.sampled_from(["x = 1", "y = 2", "", "return x", "}"]), max_size=30),
    st.integers(0, 30),
    st.integers(0, 9),
)
def test_a_line_is_followed_when_others_are_added_above_it(lines, position, added):
    lines.insert(position := min(position, len(lines)), "total = amount + discount")
    content = "\n".join(lines) + "\n"
    trace = text(content).trace(range(position + 1, position + 2))

    assert copy_in("other\n" * added + content, trace) == range(position + added + 1, position + added + 2)


@pytest.mark.parametrize(
    ("path", "line", "rewritten", "is_same"),
    [
        ("f.py", "send('total', a+b)", 'send("total", a + b)', True),
        ("f.py", "send('total', [a + b])", 'send(\n    "total",\n    [a + b],\n)', True),
        ("f.py", "total = price + fee * count", "total = (\n    price\n    + fee * count\n)", True),
        ("f.js", "send('it\\'s', a + b);", 'send("it\'s", a + b)', True),
        ("f.go", "total:=Sum(a,b)", "total := Sum(\n\ta,\n\tb,\n)", True),
        ("f.py", "total = price + fee * count", "total = (price + fee) * count", False),
        ("f.py", "total = price + fee", "total = (\n    price\n    - fee\n)", False),
        ("f.py", "names = ' '.join(parts)", "names = ''.join(parts)", False),
        ("f.py", "names = (name)", "names = (name,)", False),
        ("f.rb", "puts 'sum: #{sum}'", 'puts "sum: #{sum}"', False),
        ("f.sh", "[ $left=$right ]", "[ $left = $right ]", False),
    ],
)
def test_formatting_is_no_edit_but_a_small_fix_is(path, line, rewritten, is_same):
    trace = text(f"first()\n{line}\nlast()\n", path).trace(range(2, 3))

    copy = text(f"first()\n{rewritten}\nlast()\n", path).find_copy(trace)

    assert (copy and copy.lines) == (range(2, 3 + rewritten.count("\n")) if is_same else None)


def test_a_short_line_is_not_edited_by_the_edits_around_it():
    trace = text("def f():\n    y = a + fee\n    z = b + fee\n    return y * z\n").trace(range(3, 4))

    rewrite = text("def f(fee):\n    y = a - fee\n    z = b + fee\n    return z\n").find_rewrite(trace)

    assert rewrite.unedited and rewrite.lines == range(3, 4)


def test_an_edit_beside_a_removed_guard_does_not_fill_its_place():
    trace = text(CART).trace(range(3, 3), before=["assert discount >= 0"])

    assert text(CART.replace("sum(prices)", "fsum(prices)")).find_removal(trace)[1]
    assert not text(CART.replace("    return a", "    discount = abs(discount)\n    return a")).find_removal(trace)[1]


def test_part_of_a_statement_is_found_once_its_lines_are_joined():
    trace = text("first()\nsend(\n    name,\n    price + fee * count,\n)\nlast()\n").trace(range(4, 5))

    assert copy_in("first()\nsend(name, price + fee * count)\nlast()\n", trace) == range(2, 3)
    assert copy_in("first()\nsend(name, -price + fee * count)\nlast()\n", trace) is None
