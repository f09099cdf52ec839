"""Rows inside a table that are no records: empty ones, comments, titles and repeated headers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from riata.support.arrays import Indices, Mask
from riata.support.errors import InputError
from riata.tables.block import Block, as_text, is_empty
from riata.tables.cells.numbers import read_numbers
from riata.tables.formats.header import SAMPLE_COLUMNS, Layout, Row
from riata.tables.patterns import look

# Enough breaks to meet a second table, and enough rows on each side of one to compare them.
_MOST_BREAKS, _COMPARED_ROWS = 50, 500


def without_filler(
    block: Block, numbers: Indices, layout: Layout, keep_empty: bool
) -> tuple[Block, Mask]:
    """The block's records, and a mask of its other rows. `numbers` are its lines or sheet rows."""
    columns = list(block.cells.values())
    first, height = columns[0].alias(""), block.height
    lone = _empty_rows(columns[1:], height)  # Rows with nothing after their first cell.
    empty, filler = np.zeros((2, height), dtype=bool)
    empty[lone] = is_empty(first if len(lone) == height else first.gather(lone))
    repeated = _repeated_headers(columns, layout.headers)
    if first.dtype == pl.String and len(columns) > 1:
        filled = np.flatnonzero(~empty) if len(lone) else lone
        for row in lone[~empty[lone]].tolist():
            cell, after = first[row], filled[np.searchsorted(filled, row) + 1 :][:1]
            is_title = repeated[after].any() or (0 in layout.body.values and not keep_empty)
            filler[row] = cell.startswith("# ") or (is_title and look(cell) == "word")
    for row in np.flatnonzero(repeated[:-1]).tolist() if layout.units else ():
        filler[row + 1] |= layout.body.is_units(_row(columns, row + 1))
    _refuse_second_table(block, numbers, layout, empty, filler, repeated)
    filler |= repeated | (empty & (not keep_empty))
    if not filler.any():
        return block, filler
    return block.without(
        filler, "Skipped rows that are empty, titles or comments, or repeat the header"
    ), filler


def _empty_rows(columns: Sequence[pl.Series], height: int) -> Indices:
    """Numbers go first, since their gaps are known without a look at each cell."""
    if any(column.dtype != pl.String and not column.has_nulls() for column in columns[:5]):
        return np.arange(0)
    rows = np.arange(height)
    for column in sorted(columns, key=lambda column: column.dtype == pl.String):
        rows = rows[is_empty(column if len(rows) == height else column.gather(rows))]
        if not rows.size:
            break
    return rows


def _repeated_headers(columns: Sequence[pl.Series], headers: Sequence[str]) -> Mask:
    repeated = np.zeros(len(columns[0]), dtype=bool)
    if len(set(headers)) > 1 and all(column.dtype == pl.String for column in columns):
        repeated[:] = True
        for column, header in zip(columns, headers, strict=True):
            repeated &= column.eq_missing(header or None).to_numpy()
            if not repeated.any():
                break
    return repeated


def _row(columns: Sequence[pl.Series], row: int) -> Row:
    return Row(row, [as_text(cells[row : row + 1])[0] or "" for cells in columns[:SAMPLE_COLUMNS]])


def _refuse_second_table(
    block: Block, numbers: Indices, layout: Layout, empty: Mask, titles: Mask, repeated: Mask
) -> None:
    """After an empty row comes another header, or the same one over quite different numbers."""
    columns, values = list(block.cells.values()), layout.body.values
    if not any(columns[j].dtype == pl.String for j in values if j < len(columns)):
        return
    breaks = np.flatnonzero(~empty[1:] & (empty[:-1] | (np.diff(numbers) > 1))) + 1
    records = np.flatnonzero(~(empty | titles | repeated)) if len(breaks) else breaks
    for start in breaks[:_MOST_BREAKS].tolist():
        near = [row for row in range(start, min(start + 4, block.height)) if not empty[row]]
        rows = (_row(columns, row) for row in near if not titles[row])
        if (row := next((r for r in rows if sum(map(bool, r.cells)) > 1), None)) is None:
            continue
        if repeated[row.number]:
            cut = int(np.searchsorted(records, row.number))
            above, below = (
                records[max(cut - _COMPARED_ROWS, 0) : cut],
                records[cut:][:_COMPARED_ROWS],
            )
            apart = [_are_apart(columns[j], above, below) for j in values if j < len(columns)]
            is_new = row.number > start and 2 * sum(apart) > len(apart) > 1
        else:
            words = layout.body.count(row, "word")
            is_new = "value" not in row.looks and words > (row.number == start)
        if is_new:
            raise InputError(
                f"A second table starts on {block.row_name(start)}. Save each table in a file "
                "or sheet of its own or, if they are one, delete the empty row above it."
            )


def _are_apart(cells: pl.Series, above: Indices, below: Indices) -> bool:
    """Whether the typical number below is further from those above than they spread."""
    texts = (as_text(cells.gather(rows)).alias("").fill_null("") for rows in (above, below))
    upper, lower = (n[np.isfinite(n)] for n in (read_numbers(t).under(None) for t in texts))
    if len(upper) < 5 or not len(lower) or not (spread := np.ptp(upper)):
        return False
    return not upper.min() - spread <= np.median(lower) <= upper.max() + spread
