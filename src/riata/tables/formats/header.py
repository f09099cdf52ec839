"""Where the table is among the rows of a file or sheet: its header and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from riata.support.errors import InputError
from riata.tables.block import repeated_names, unique_names
from riata.tables.limits import check_columns
from riata.tables.patterns import Look, is_unit, look
from riata.tables.request import Request
from riata.tables.table import name_key

# Enough rows to get past an instrument's preamble, and enough columns to tell names from data.
HEAD_ROWS = 200
SAMPLE_COLUMNS = 40


@dataclass(frozen=True)
class Row:
    """The cells of one record, and its line or sheet row from 1."""

    number: int
    cells: list[str]

    @cached_property
    def looks(self) -> list[Look]:
        """What the first cells seem to be."""
        return [look(cell) for cell in self.cells[:SAMPLE_COLUMNS]]

    @cached_property
    def is_empty(self) -> bool:
        """Whether no cell holds anything."""
        return not any(map(str.strip, self.cells))

    @property
    def is_comment(self) -> bool:
        """A lone # is rather the name of a column of row numbers."""
        first = self.cells[0] if self.cells else ""
        return first.startswith(("#", "```")) and first != "#" and self.looks[0] != "gap"

    def at(self, column: int) -> Look:
        """The look of a cell that the row may be too short to have."""
        return self.looks[column] if column < len(self.looks) else "empty"


class Body:
    """What a data row looks like, judged from the later rows of a sample."""

    def __init__(self, rows: Sequence[Row]) -> None:
        filled = [row for row in rows if not row.is_empty and not row.is_comment] or list(rows)
        self.rows = filled[len(filled) // 3 if len(filled) > 2 else -1 :][-24:]
        widths = Counter(len(row.cells) for row in self.rows)
        self.width = max(widths, key=lambda width: (widths[width], width))
        tallies = [
            Counter(row.at(column) for row in self.rows)
            for column in range(min(self.width, SAMPLE_COLUMNS))
        ]
        self.values = [j for j, tally in enumerate(tallies) if tally["value"] > tally["word"]]
        self.used = [j for j, tally in enumerate(tallies) if 2 * tally["empty"] <= len(self.rows)]

    def count(self, row: Row, wanted: Look) -> int:
        """How many of the row's cells in columns of values have this look."""
        return sum(row.at(column) == wanted for column in self.values)

    def spans(self, row: Row) -> bool:
        """Whether a row fills the table's width, as titles do not. A corner may be empty."""
        filled = sum(row.at(j) != "empty" for j in self.used)
        corner = row.at(0) == "empty" and 0 in self.used
        return not row.is_empty and 3 * (filled + corner) >= 2 * len(self.used)

    def is_data(self, row: Row) -> bool:
        """Whether a row is surely data."""
        fits = len(row.cells) == self.width and not row.is_comment and self.spans(row)
        return fits and self.count(row, "value") > self.count(row, "word")

    def is_units(self, row: Row) -> bool:
        """Whether a row has units, and no values, above the columns of values."""
        if self.count(row, "value"):
            return False
        if {cell.strip() for cell in row.cells} - {""} == {"-"}:
            # Dashes say "no unit", unless that is how this table marks its gaps.
            others = [other.cells for other in self.rows if other is not row]
            return bool(others) and not any("-" in cells for cells in others)
        words = [j for j, cell in enumerate(row.cells) if look(cell) == "word"]
        units = {j for j in words if is_unit(row.cells[j])}
        labels = [j for j in words if j not in units and j not in self.values]
        return (
            any(j in self.values or j >= SAMPLE_COLUMNS for j in units)
            and "value" not in map(look, row.cells[SAMPLE_COLUMNS:])
            and 2 * len(units) >= len(words)
            and (not labels or len(units) > 1)
        )


@dataclass(frozen=True)
class Layout:
    """The columns of a table, and the number of the first row that may hold data."""

    headers: list[str]
    names: list[str]
    units: dict[str, str]
    first_row: int
    body: Body
    notes: tuple[str, ...]
    row_labels: bool

    @property
    def unnamed(self) -> frozenset[str]:
        """The columns that have no header."""
        return frozenset(n for n, h in zip(self.names, self.headers, strict=True) if not h.strip())

    @cached_property
    def repeated(self) -> frozenset[str]:
        """The names that head several columns."""
        return repeated_names(self.headers, self.names)


def find_layout(rows: Sequence[Row], request: Request, source: str, *, aligned: bool) -> Layout:
    """The layout of a table from its first rows. `aligned` rows cannot show an empty cell."""
    if all(row.is_empty for row in rows):
        raise InputError(f"{source} is empty.")
    given = request.options.header_row
    body = Body([row for row in rows if row.number > (given or 0) and not row.is_empty] or rows)
    header = _choose_header(rows, body, request, source)
    notes = []
    if header is None:
        start = next(row for row in [*filter(body.is_data, rows), *body.rows])
        if given == 0:
            start = next(row for row in [*rows, start] if not (row.is_empty or row.is_comment))
        else:
            notes.append("Found no header, so the columns are column1, column2 and so on.")
        headers = [f"column{j + 1}" for j in range(max(body.width, len(start.cells)))]
        first_row = start.number
    else:
        start, headers = header, _headers(header, body)
        first_row = next((row.number for row in rows if row.number > header.number), 1 << 62)
    check_columns(len(headers), source)
    names, renamed = unique_names(headers)
    if above := [row for row in rows if row.number < start.number and not row.is_empty]:
        notes.append(
            f"Skipped {len(above)} row{'s' * (len(above) > 1)} above the table, which starts on "
            f"row {start.number}; --header-row chooses another."
        )
    units: dict[str, str] = {}
    below = next((row for row in rows if row.number >= first_row and not row.is_empty), None)
    if header and below and _is_rule(below):
        first_row = below.number + 1
    elif header and below and body.is_units(below):
        first_row = below.number + 1
        notes.append(f"Read row {below.number} as units.")
        if not aligned or len(below.cells) == len(names):
            written = zip(names, below.cells, strict=False)
            units = {name: cell.strip(" ()[]") for name, cell in written if cell.strip(" ()[]-")}
    row_labels = header is not None and len(headers) > len(header.cells)
    return Layout(headers, names, units, first_row, body, (*notes, *renamed), row_labels)


def _is_rule(row: Row) -> bool:
    """Whether a row underlines the header, as opposed to being all missing."""
    filled = [cell.strip() for cell in row.cells if cell.strip()]
    ruled = all(re.fullmatch(r":?[-=]{3,}:?", cell) for cell in filled)
    return ruled and (set(filled) != {"---"} or len(filled) == len(row.cells) - 2)


def _headers(header: Row, body: Body) -> list[str]:
    headers = list(header.cells)
    if headers[0].startswith("# "):
        # NumPy writes the header as a comment; but "# of rooms" is a name.
        headers[0] = headers[0] if headers[0].startswith("# of ") else headers[0][2:]
    elif headers[0] == "#" and len(headers) == body.width + 1:
        del headers[0]
    if len(headers) == body.width - 1 and headers[-1].strip():
        # R writes no name above its row labels.
        rows = [row.cells for row in body.rows if len(row.cells) == body.width]
        counted = all(cells[0].isdigit() for cells in rows)
        labelled = len({cells[0] for cells in rows}) == len(rows) and (
            counted or 0 not in body.values
        )
        if labelled and any(cells[-1].strip() for cells in rows):
            headers.insert(0, "")
    return headers


def names_found(row: Row, expected: frozenset[str]) -> int:
    """How many of the expected names a row holds."""
    return len(expected.intersection(map(name_key, row.cells)) - {""}) if expected else 0


def _choose_header(rows: Sequence[Row], body: Body, request: Request, source: str) -> Row | None:
    given = request.options.header_row
    if given is not None:
        header = next((row for row in rows if row.number == given and not row.is_empty), None)
        if given and header is None:
            raise InputError(f"Row {given} of {source} is empty, so it cannot be the --header-row.")
        return header
    rows = _after_preamble(rows, body)
    data = next((i for i, row in enumerate(rows) if body.is_data(row)), len(rows))
    named = [row for row in rows[: data + 1] if names_found(row, request.expected)]
    if named := [row for row in named if body.spans(row) and _fits(row, body)]:
        return max(named, key=lambda row: (names_found(row, request.expected), _size(row)))
    filled = [row for row in rows[:data] if not row.is_empty]
    above = [row for row in filled if body.spans(row)]
    if not body.values:
        return next((row for row in above if not row.is_comment), filled[0])
    headings = [row for row in above if _is_heading(row, body)]
    plain = [row for row in headings if not row.is_comment]
    if plain:
        # Units and group names repeat or leave gaps. Of equals take the last, as settings come
        # first; but with one column of values, that may be a data row with a stray word in it.
        rivals = [row for row in plain[1:] if not (body.is_units(row) or body.count(row, "gap"))]
        worded = [row for row in rivals if body.count(row, "word") == len(body.values) > 1]
        ranked = [*reversed(worded), plain[0], *rivals]
        return max(ranked, key=lambda row: (_fits(row, body), _size(row)))
    if data < len(rows) and _names_are_numbers(rows[data], body):
        return rows[data]
    fitting = [row for row in headings if _fits(row, body) and ":" not in row.cells[0]]
    # A heading with gaps is still better than no heading.
    partial = [row for row in filled if len(row.cells) == body.width and _size(row) > 1]
    partial = [row for row in partial if body.count(row, "word") and not row.is_comment]
    return next(iter(fitting[-1:] or partial[-1:]), None)


def _is_heading(row: Row, body: Body) -> bool:
    if row.cells[0].rstrip().endswith(":"):
        return False
    words, values = body.count(row, "word"), body.count(row, "value")
    return (words >= max(values, 1)) or (len(row.cells) == body.width - 1 and not values)


def _fits(row: Row, body: Body) -> bool:
    width = len(_headers(row, body))
    return width == body.width or (width > body.width and not row.cells[-1].strip())


def _size(row: Row) -> int:
    """The number of different names, counting an empty corner as one."""
    return len({cell.strip() for cell in row.cells[1:]} - {""}) + 1 - row.looks.count("gap")


def _after_preamble(rows: Sequence[Row], body: Body) -> Sequence[Row]:
    """Settings above a narrow table look like data, but an empty row and a header follow them."""
    for i in range(1, len(rows) - 1):
        row = rows[i]
        if rows[i - 1].is_empty and body.values and body.spans(row) and not row.is_comment:
            before = sum(map(body.is_data, rows[:i]))
            named = all(row.at(j) == "word" for j in body.used) and not body.is_units(row)
            # With one column of values, a stray word in it makes a data row look like this.
            named = named and all(row.cells != earlier.cells for earlier in rows[:i])
            if named and (before == 0 or (len(body.values) > 1 and before < 3)):
                return _after_preamble(rows[i:], body)
            if before >= 3:
                break
    return rows


def _names_are_numbers(row: Row, body: Body) -> bool:
    """Whether the first row of values is a header of years, wavelengths or positions."""
    if body.count(row, "word"):
        return True
    others = [other for other in body.rows if other is not row]
    if row.at(0) == "empty" and others and all(other.at(0) != "empty" for other in others):
        return True
    return _is_scale(row, body) and not any(_is_scale(other, body) for other in others[:3])


def _is_scale(row: Row, body: Body) -> bool:
    try:
        marks = [float(row.cells[j].replace(",", ".")) for j in body.values if j < len(row.cells)]
    except ValueError:
        return False
    steps = [after - before for before, after in pairwise(marks)]
    ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    years = all(mark.is_integer() and 1900 <= mark <= 2100 for mark in marks)
    counted = marks == list(range(len(marks))) and len(marks) > 1
    # Eight values fall in order by chance once in 20,000 times.
    return bool(marks) and ordered and (years or counted or len(marks) >= 8)
