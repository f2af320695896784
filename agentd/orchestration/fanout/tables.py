"""Read CSV and TSV as spreadsheets save them: each record becomes an object, whose fields are the columns."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise, zip_longest
from typing import Any

from pydantic import JsonValue

from agentd.orchestration.fanout.json_stream import Malformed, too_long

_SEPARATORS = "\t,;|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_SAMPLED_ROWS = 50


def separator_of(head: str, usual: str) -> str:
    """Return the separator that divides the most rows into equally many cells, or the `usual` one if none does."""
    if declared := _DECLARATION.match(head):
        return declared[1]

    def evenness(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _sample(head, separator) if len(row) > 1)
        width, rows = max(widths.items(), key=lambda counted: counted[::-1], default=(0, 0))
        # A comma may be even by chance, as in a column of decimal numbers, but then the header has none.
        return (rows, width) if rows * 2 > len(_sample(head, separator)) else (0, 0)

    return max(usual + _SEPARATORS, key=evenness)


def is_plainly_a_table(head: str) -> bool:
    """Say whether a text could not be meant as plain lines: it declares its separator, or a cell has several lines."""
    rows = _sample(head, separator_of(head, ","))
    is_even = len(rows) > 1 and len(rows[0]) > 1 and len(set(map(len, rows))) == 1
    return bool(_DECLARATION.match(head)) or (is_even and any("\n" in cell for row in rows for cell in row))


def records(lines: Iterator[str], separator: str, longest: int, remark: Callable[[str], None]) -> Iterator[JsonValue]:
    """Yield the records below the header. `remark` is told which line that is, and of a row that is left out."""
    rows = _rows(lines, separator, longest)
    if not (first := list(islice(rows, _SAMPLED_ROWS))):
        return
    start = _header_index([cells for _, cells in first])
    header_line, header = first[start]
    names = [name.strip() or f"column {number}" for number, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        hint = "The first row must name the columns, and no two alike."
        raise Malformed(header_line, f'two columns are named "{repeated[0][:80]}"', hint)
    remark(f"line {header_line} is taken for the header, with the columns {', '.join(names)[:300]}")
    for (line, cells), following in pairwise(chain(first[start + 1 :], rows, [(0, [])])):
        if not following[1] and _is_total(cells):
            remark(f"line {line} is left out, since it is a row of totals")
            break
        if len(cells) > len(names):
            hint = "Name every column in the header, and put quotes around a cell that holds the separator."
            raise Malformed(line, f"this row has {len(cells)} cells, and the header has {len(names)}", hint)
        yield dict(zip_longest(names, cells, fillvalue=""))


def has_more_than(limit: int, lines: Iterator[str], separator: str, longest: int) -> bool:
    """Count a table's records without making them. The count ends at a fault, which `records` will report."""
    with suppress(Malformed, csv.Error):
        if first := [cells for _, cells in islice(_rows(lines, separator, longest), _SAMPLED_ROWS)]:
            rest = (row for row in _reader(lines, separator) if "".join(row).strip())
            surplus = list(islice(chain(first[_header_index(first) + 1 :], rest), limit, limit + 2))
            return len(surplus) > 1 or not all(map(_is_total, surplus))
    return False


def _header_index(rows: list[list[str]]) -> int:
    """Look past a title, which is narrower than most rows, and past merged cells that span several columns."""
    widths = Counter(map(len, rows))
    usual = max(widths, key=lambda width: (widths[width], width))
    index = next(index for index, cells in enumerate(rows) if len(cells) >= usual or len(cells) > 1 + usual // 2)
    below = rows[index + 1] if index + 1 < len(rows) else []
    are_names = len(below) >= usual and all(cell[:1].isalpha() for cell in below)
    return index + 1 if "" in rows[index][1:] and are_names else index


def _is_total(cells: list[str]) -> bool:
    label, *sums = filter(None, map(str.strip, cells))
    return bool(_TOTAL.fullmatch(label) and sums) and all(re.search(r"\d", cell) for cell in sums)


def _sample(head: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(head[: csv.field_size_limit()]), delimiter=separator, skipinitialspace=True)
    return list(islice(filter(any, reader), _SAMPLED_ROWS))


def _reader(lines: Iterator[str], separator: str) -> Any:
    # Without `strict`, a quote that is never closed would swallow the records after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _rows(lines: Iterator[str], separator: str, longest: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that holds anything, without the empty cells at its end, and with the number of its first line."""
    csv.field_size_limit(longest)
    first = next(lines, "")
    lines = chain(["\n" if _DECLARATION.match(first) else first], lines)
    reader, line = _reader(lines, separator), 1
    try:
        for row in reader:
            cells = [cell.rstrip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if sum(map(len, cells)) > longest:
                raise too_long(line, longest)
            if len(cells) == 1 and re.fullmatch(r"```\w*", cells[0]):
                raise Malformed(line, "this is a Markdown fence", "Remove the lines of ```.")
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise too_long(line, longest) from error
        hint = 'Put quotes around the whole cell, and write a quote inside it as "".'
        raise Malformed(line, "a cell's quotes are not closed where the cell ends", hint) from error
