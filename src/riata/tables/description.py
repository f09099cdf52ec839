"""What `riata inspect` shows."""

from collections.abc import Iterator, Sequence
from typing import NotRequired, TypedDict

import numpy as np
import polars as pl

from riata.support import progress
from riata.support.arrays import Floats
from riata.support.text import counted
from riata.tables.limits import MAX_COUNTED_LEVELS
from riata.tables.reading import Batches
from riata.tables.statistics import Extents, Statistics, count_levels
from riata.tables.table import Column, Table


class ColumnDescription(TypedDict):
    """One column. Its figures are None unless it holds numbers; version 1 files have no range."""

    name: str
    kind: str
    missing: int
    mean: float | None
    min: NotRequired[float | None]
    max: NotRequired[float | None]
    how_read: str


class Description(TypedDict):
    """A table's size, its columns and what was skipped or assumed."""

    rows: int
    columns: list[ColumnDescription]
    notes: list[str]


def describe(source: Table | Batches) -> Description:
    """How each column was read, ready for JSON. Batches too large to hold take one pass."""
    if isinstance(source, Batches) and source.can_be_held:
        source = source.read()
    total, notes = None, dict.fromkeys(source.notes)
    for table in source if isinstance(source, Batches) else [source]:
        total = _statistics(table) if total is None else total.merge(_statistics(table))
        notes |= dict.fromkeys(table.notes)
        if isinstance(source, Batches):
            progress.report("Reading", total.rows, max(total.rows, source.estimated_rows))
    assert total is not None
    notes |= dict.fromkeys(total.notes(source.columns))
    columns = list(_descriptions(source.columns, total))
    return {"rows": total.rows, "columns": columns, "notes": list(notes)}


def _statistics(table: Table) -> Statistics:
    """The extents of a column of labels are those of its rows that have one."""
    cells = table.frame.get_columns()
    extents = Extents.of([_as_floats(column) for column in cells])
    if table.sparse is not None:
        means = np.asarray((table.sparse / max(table.n_rows, 1)).sum(axis=0))
        low = high = np.full(len(means), np.nan)
        if table.n_rows and len(means):
            low, high = (
                end(axis=0).toarray().ravel() for end in (table.sparse.min, table.sparse.max)
            )
        features = np.full(len(means), table.n_rows), low, high, means
        extents = Extents._make(map(np.concatenate, zip(extents, features, strict=True)))
    labels = [column for column in cells if column.dtype == pl.String]
    return Statistics(table.n_rows, extents, {(c.name, None): count_levels(c) for c in labels})


def _as_floats(cells: pl.Series) -> Floats:
    if cells.dtype == pl.String:
        return np.zeros(cells.count())
    return (cells if cells.dtype == pl.Float64 else cells.to_physical().cast(float)).to_numpy()


def _descriptions(columns: Sequence[Column], total: Statistics) -> Iterator[ColumnDescription]:
    figures = zip(columns, *(each.tolist() for each in total.extents), strict=True)
    for column, present, low, high, mean in figures:
        extent = ""
        if column.kind == "date" and present:
            ends = np.array([low, high]).astype(np.int64).view("datetime64[us]")
            extent = " to ".join(np.datetime_as_string(ends, unit="D"))
        elif column.kind == "category":
            counts = total.counts((column.name, None), column.verbatim)
            extent = f"over {MAX_COUNTED_LEVELS:,} levels"
            extent = extent if counts is None else counted(len(counts.keys() - {None}), "level")
        numeric = present and column.kind in ("number", "sparse")
        yield {
            "name": column.name,
            "kind": column.kind,
            "missing": total.rows - present,
            "mean": mean if numeric else None,
            "min": low if numeric else None,
            "max": high if numeric else None,
            "how_read": _how_read(column, extent),
        }


def _how_read(column: Column, extent: str) -> str:
    orders = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    details = [
        "row numbers" if column.row_number else "",
        "decimal comma" if column.decimal == "," else "",
        f"in {column.units}" if column.units else "",
        "in seconds" if column.duration else "",
        "local clock" if column.offsets and column.offsets != (0,) else "",
        orders.get(column.date_order or "", ""),
        extent,
    ]
    return ", ".join(filter(None, details))
