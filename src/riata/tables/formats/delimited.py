"""CSV, TSV and whitespace tables. Polars splits regular text; `records` splits the rest."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block, point_is_decimal
from riata.tables.formats.files import Chunk
from riata.tables.formats.filler import without_filler
from riata.tables.formats.footer import FOOTER_ROWS, find_footer
from riata.tables.formats.header import HEAD_ROWS, SAMPLE_COLUMNS, Row, find_layout
from riata.tables.formats.separators import (
    WHITESPACE,
    choose_separator,
    rejoin_names,
    sample_rows,
    split_records,
)
from riata.tables.limits import MAX_COLUMNS, MAX_IMPLIED_CELLS, check_columns
from riata.tables.patterns import CHOICES, decimal_shown, look
from riata.tables.request import Request
from riata.tables.table import name_key

# Of very long lines, fewer make up the sample.
_SAMPLE_BYTES = 1 << 18
_SAMPLE_NUMBERS = 500


def delimited_blocks(
    first: Chunk, rest: Iterator[Chunk], source: str, request: Request
) -> Iterator[Block]:
    """A block for each chunk of a text file."""
    reader = _Reader(first, source, request)
    for chunk in chain([first], rest):
        yield reader.block(chunk)


class _Reader:
    """Holds what the first lines of a file showed."""

    def __init__(self, first: Chunk, source: str, request: Request) -> None:
        self.source, self.request = source, request
        lines = _head(first.data, request.options.header_row or 0)
        for mark in ",;\t":
            if (widest := max(line.count(mark) for line in lines)) > MAX_COLUMNS:
                check_columns(widest + 1, source)
        if lines[0].lstrip().startswith(('{"', '[{"', "<?xml", "<!DOCTYPE", "<html", "%PDF")):
            raise InputError(f"{source} is JSON, XML, HTML or PDF. Save the table as CSV.")
        self.separator = choose_separator(lines, request)
        if lines[0].lstrip('"').startswith("sep="):
            lines[0] = ""
        rows = sample_rows(lines, 1, self.separator)
        if not rows:
            list(split_records(lines, 1, self.separator, source))  # Raises, naming the line.
        if self.separator == WHITESPACE:
            rows = rejoin_names(rows, lines)
        self.layout = find_layout(rows, request, source, aligned=self.separator == WHITESPACE)
        sample = self.layout.body.rows
        cells = (cell for row in sample for cell in row.cells if "." in cell or "," in cell)
        if self.separator != ";":  # 1,3 may be two ticked boxes, which says nothing of the rest.
            cells = (cell for cell in cells if not re.match(CHOICES, cell))
        marks = set(map(decimal_shown, islice(cells, _SAMPLE_NUMBERS)))
        shown = None if {".", ","} <= marks else max(marks, key=bool, default=None)
        self.decimal = request.options.decimal or shown
        self.text = {f"{j}": pl.String() for j in range(len(self.layout.names))}
        self.comma = self.decimal == "," and self.separator != ","
        is_clear = self.comma or point_is_decimal(self.decimal, self.separator)
        self.floors: dict[str, int] = {}
        self.typed = self._guess_types(sample) if is_clear else self.text
        # R quotes its row labels. Without quotes, the extra cell is more likely half of 1,5.
        if (
            self.layout.row_labels
            and self.separator == ","
            and lines[sample[0].number - 1][0].isdigit()
        ):
            self.text.popitem()
            raise self._ragged(sample[0])

    def _guess_types(self, sample: list[Row]) -> dict[str, pl.DataType]:
        """Polars is twice as fast if told which columns hold plain numbers."""
        typed: dict[str, pl.DataType] = dict(self.text)
        rows = [row.cells for row in sample if len(row.cells) == len(typed)]
        number, as_text = pl.Float64(), self.request.as_text
        is_open = self.decimal is None and self.separator != ","
        for j, cells in enumerate(zip(*rows, strict=True)):
            spelt = as_text and name_key(self.layout.names[j]) in as_text
            joined = "".join(cells)
            if self.request.schema is None and joined.isdigit():
                spelt = spelt or any(cell[15:] or (cell[1:] and cell[0] == "0") for cell in cells)
                if len(widths := set(map(len, cells)) - {0}) == 1 and widths != {1}:
                    self.floors[f"{j}"] = 10 ** (widths.pop() - 1)
            # Unless the first rows show the decimal mark, 1.500 must wait for the rest to.
            spelt = spelt or (is_open and "." in joined)
            if not spelt and _are_plain_numbers(cells, joined, "," if self.comma else "."):
                typed[f"{j}"] = number
        return typed

    def block(self, chunk: Chunk) -> Block:
        """The data rows of one chunk."""
        data, notes = chunk.data, [*chunk.notes, *self.layout.notes]
        skipped = min(max(self.layout.first_row - chunk.first_line, 0), chunk.lines)
        start, end, count = 0, len(data), chunk.lines - skipped
        for _ in range(skipped):
            start = data.index(b"\n", start) + 1
        if chunk.last:
            tail = _tail(data, start)
            if self.request.scoring:  # This is how pandas writes a lone missing value.
                tail = ["NA" if line == '""' else line for line in tail]
            dropped, footer_notes = find_footer(sample_rows(tail, 1, self.separator), self.layout)
            for _ in range(dropped):
                end = data.rfind(b"\n", 0, end - 1) + 1
            count -= dropped
            notes += footer_notes
        data, first_line = data[start:end], chunk.first_line + skipped
        lines = np.arange(first_line, first_line + count)
        columns, odd = self._split_regular(data, count), list[Row]()
        if columns is None:
            columns, lines, odd = self._split_irregular(data, first_line)
        source = self.source
        block = Block(
            source,
            dict(zip(self.layout.names, columns, strict=True)),
            len(lines),
            lambda row: f"line {lines[row]:,} of {source}",
            tuple(notes),
            self.layout.units,
            self.layout.unnamed,
            self.separator,
            self.decimal,
            chunk.share,
            repeated=self.layout.repeated,
            cut_above=chunk.first_line > 1,
            cut_below=not chunk.last,
        )
        block, filler = without_filler(block, lines, self.layout, self.request.scoring)
        dropped_lines = set(lines[filler].tolist()) if odd else set()
        if not (odd := [row for row in odd if row.number not in dropped_lines]):
            return block
        excuse = self._excuse(odd, trimmed=(self.separator + "\n").encode() not in data)
        return replace(block, notes=(*block.notes, excuse))

    def _split_regular(self, data: bytes, count: int) -> list[pl.Series] | None:
        """The columns, if each line is one whole record."""
        mark = self.separator.encode()
        too_short = len(data) < count * len(self.text)
        loose_quotes = b'"' in data and mark != b" " and mark + b' "' in data
        if not count or too_short or loose_quotes or (mark == b" " and b"\t" in data):
            return None
        # Told of decimal commas, Polars would still take the point of 1.234 for one.
        for schema in [self.text] if self.comma and b"." in data else [self.typed, self.text]:
            try:
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=self.separator,
                    schema=schema,
                    decimal_comma=self.comma,
                )
            except pl.exceptions.PolarsError:
                continue
            # Among whole numbers of one width, a smaller one may have been a code such as 02139.
            floors = [(frame.get_column(j), floor) for j, floor in self.floors.items()]
            if low := [c.name for c, floor in floors if c.dtype != pl.String and (c < floor).any()]:
                self.typed = self.typed | dict.fromkeys(low, pl.String())
                return self._split_regular(data, count)
            columns = frame.get_columns()
            if frame.height != count:
                return None
            if mark == b" ":
                return None if any(column.has_nulls() for column in columns) else columns
            # Polars pads short rows in silence; they show as gaps that were not written.
            gaps = columns[-1].null_count()
            written = gaps and data.count(mark + b"\n")
            if gaps != written and (len(columns) == 1 or not self.request.scoring):
                written += data.count(b"\n\n")
            return columns if gaps == written else None
        return None

    def _split_irregular(
        self, data: bytes, first_line: int
    ) -> tuple[list[pl.Series], np.ndarray, list[Row]]:
        """The columns, each row's line, and the rows that had to be padded or cut."""
        width, text = len(self.text), data.decode().split("\n")[:-1]
        cells: list[str] = []
        lines, odd = [], []
        for line, record in split_records(text, first_line, self.separator, self.source):
            if len(record) != width or (record[0].startswith("# ") and self.separator == " "):
                if width > 1 and not "".join(record).strip():
                    continue
                if width > 1 and record[0].startswith("# "):
                    record = [record[0], *[""] * (width - 1)]
                if any(map(str.strip, record[width:])) or 0 < len(record) < width:
                    odd.append(Row(line, record))
                if len(odd) * width > MAX_IMPLIED_CELLS:
                    raise self._ragged(odd[0])
                record = (record + [""] * width)[:width]
            cells += record
            lines.append(line)
        flat = pl.Series(cells, dtype=pl.String)
        by_column = flat.gather(np.arange(len(cells)).reshape(-1, width).T.ravel()).replace(
            "", None
        )
        columns = [by_column.slice(j * len(lines), len(lines)) for j in range(width)]
        return columns, np.array(lines, dtype=np.int64), odd

    def _excuse(self, odd: list[Row], *, trimmed: bool) -> str:
        """A note on rows of another width, provided that their cells cannot have shifted."""
        width, values = len(self.text), self.layout.body.values
        for row in odd:
            if len(row.cells) > width:
                remark = all(cell.isalpha() for cell in row.cells[width:])
                whole = all(look(cell) != "word" for cell in row.cells[:width])
                excused = self.separator == WHITESPACE and remark and whole
            else:
                # Some programs leave out all trailing separators; one short row is damage.
                lost_values = width > SAMPLE_COLUMNS or any(j >= len(row.cells) for j in values)
                excused = self.separator != WHITESPACE and (
                    (trimmed and len(odd) > 1) or not lost_values
                )
            if not excused:
                raise self._ragged(row)
        action = "Left out the words after" if self.separator == WHITESPACE else "Found no cells at"
        return f"{action} the end of {len(odd):,} of the rows, from line {odd[0].number:,}."

    def _ragged(self, row: Row) -> InputError:
        return InputError(
            f"Line {row.number:,} of {self.source} has {len(row.cells):,} cells, but the header "
            f"has {len(self.text):,}. Correct the line, quoting any cell that holds the "
            "separator, or give --separator or --header-row."
        )


def _are_plain_numbers(cells: tuple[str, ...], joined: str, decimal: str) -> bool:
    if not joined or joined.strip("0123456789eE+-" + decimal):
        return False
    try:
        with_points = cells if decimal == "." else (cell.replace(",", ".") for cell in cells)
        sum(map(float, filter(None, with_points)))
    except ValueError:
        return False
    return True


def _head(data: bytes, header_row: int) -> list[str]:
    lines, start, long_lines = list[str](), 0, 0
    while start < len(data) and len(lines) < header_row + HEAD_ROWS and long_lines < 6:
        end = data.index(b"\n", start)
        lines.append(data[start:end].decode())
        long_lines += end > _SAMPLE_BYTES and len(lines) > header_row
        start = end + 1
    return lines


def _tail(data: bytes, start: int) -> list[str]:
    """The last lines that are each surely a whole record."""
    lines, end = list[str](), len(data)
    while end > start and len(lines) < FOOTER_ROWS:
        begin = max(data.rfind(b"\n", 0, end - 1) + 1, start)
        if data.count(b'"', begin, end) % 2 or (len(data) - end > _SAMPLE_BYTES and lines[3:]):
            break
        lines.append(data[begin : end - 1].decode())
        end = begin
    return lines[::-1]
