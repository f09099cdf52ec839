"""Splitting text into cells, and choosing the separator that does so best."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from riata.support.errors import InputError
from riata.tables.formats.header import SAMPLE_COLUMNS, Body, Row, names_found
from riata.tables.patterns import look
from riata.tables.request import Request

WHITESPACE = " "
# The unit separator never occurs, so it leaves each line as one cell.
_ONE_COLUMN = "\x1f"
# In order of preference, each with the marks that its cells would rarely hold were it right.
_SEPARATORS = {
    "\t": "",
    ";": "\t",
    ",": "\t;|",
    "|": "\t;,",
    WHITESPACE: ";,|",
    _ONE_COLUMN: "\t;,|",
}
_END = "\x1eend\x1e"


def split_records(
    lines: Iterable[str], first_line: int, separator: str, source: str
) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each record. A quoted cell may span lines."""
    if separator == WHITESPACE:
        for number, line in enumerate(lines, first_line):
            yield number, _split_at_whitespace(line)
        return
    # An unclosed quote swallows the end mark, which is how it shows.
    ended = chain((line + "\n" for line in lines), [_END])
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    number = first_line
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells == [_END]:
                    return
                break
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error:
        pass
    raise InputError(
        f"Line {number:,} of {source} has a quote that is never closed, "
        f"or a cell of over {csv.field_size_limit():,} characters. Correct the line."
    )


def _split_at_whitespace(line: str) -> list[str]:
    if line.startswith("# "):
        line = "#\0" + line[2:].lstrip()
    if '"' in line or not line.isascii():
        cells = re.findall(r'"(?:[^"]|"")*"(?![^ \t])|[^ \t]+', line)
        cells = [c[1:-1].replace('""', '"') if c[0] == c[-1] == '"' else c for c in cells]
    else:
        cells = line.split()
    if line.startswith("#\0"):
        cells[0] = cells[0].replace("\0", " ", 1)
    return cells


def sample_rows(lines: list[str], first_line: int, separator: str) -> list[Row]:
    """The rows of a sample, which may end inside a quoted cell."""
    rows = []
    try:
        for number, cells in split_records(lines, first_line, separator, ""):
            rows.append(Row(number, cells))
    except InputError:
        pass  # Reading the data reports a quote that is really unclosed.
    return rows


def rejoin_names(rows: list[Row], lines: list[str]) -> list[Row]:
    """In an aligned table, names such as "Time (s)" hold one space and have more between them."""
    width = Body(rows).width

    def rejoined(row: Row) -> Row:
        if len(row.cells) <= width or "value" in row.looks or width == 1:
            return row
        line = lines[row.number - 1].strip()
        start = "# " if line.startswith("# ") else ""
        for gap in (r"\s{2,}|\t", r"\s+(?![\s(\[])"):
            names = re.split(gap, line.removeprefix(start).strip())
            if len(names) == width:
                return Row(row.number, [start + names[0], *names[1:]])
        return row

    return [rejoined(row) for row in rows]


def choose_separator(lines: list[str], request: Request) -> str:
    """The separator that gives rows of one width, holding values and the expected names."""
    declared = re.fullmatch(r'"?sep=([\t -!#-~])"?[,;\t]*', lines[0])
    if request.options.separator or declared:
        return request.options.separator or (declared[1] if declared else "")
    lines = [
        line for line in lines[max((request.options.header_row or 0) - 1, 0) :] if line.strip()
    ]
    if len(lines) > 30:
        lines = lines[:15] + lines[-15:] if '"' not in "".join(lines) else lines
    if len(lines) > 1 and _is_one_column(lines):
        return _ONE_COLUMN
    text = "".join(lines)
    marks = {mark for mark in _SEPARATORS if mark in text} | ({" "} if "\t" in text else set())
    if (
        len(marks) == 1
        and all(mark in line for mark in marks for line in lines)
        and " " not in marks
    ):
        return marks.pop()
    candidates = [mark for mark in _SEPARATORS if mark in marks or mark == _ONE_COLUMN]
    return max(candidates, key=lambda mark: round(_score(lines, mark, request), 6))


def _is_one_column(lines: list[str]) -> bool:
    """Below a single name, the commas of 1,5 and 1,200 are no separators."""
    numbers = all(len(line) < 30 and " " not in line and "\t" not in line for line in lines[1:])
    return numbers and "," not in lines[0] and "word" not in map(look, lines[1:])


def _score(lines: list[str], separator: str, request: Request) -> float:
    rows = [row for row in sample_rows(lines, 1, separator) if not row.is_empty]
    rows = rows[:15] + rows[15:][-15:]
    widths = Counter(len(row.cells) for row in rows if not row.is_comment)
    if not widths:
        return -2.0
    width = max(widths, key=lambda width: (widths[width], width))
    if width == 1 and separator != _ONE_COLUMN:
        return -1.0
    fitting = (zip(row.cells, row.looks, strict=False) for row in rows if len(row.cells) == width)
    cells = list(chain.from_iterable(islice(pairs, SAMPLE_COLUMNS) for pairs in fitting))
    cells = [(cell, "word" if "\t" in cell.strip() else seen) for cell, seen in cells]
    values = sum(seen != "word" for _, seen in cells)
    suspects = sum(
        seen == "word" and any(mark in cell for mark in _SEPARATORS[separator])
        for cell, seen in cells
    )
    named = max(names_found(row, request.expected) for row in rows) / max(len(request.expected), 1)
    # Spaces, or nothing, split any text somehow; so they must do clearly better to win.
    handicap = 0.1 if separator in (WHITESPACE, _ONE_COLUMN) else 0.0
    return widths[width] / widths.total() + (values - suspects) / len(cells) + named - handicap
