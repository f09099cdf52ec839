"""What `riata inspect` shows."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl

from riata.support import progress
from riata.tables.limits import MAX_COUNTED_LEVELS
from riata.tables.reading import Batches
from riata.tables.table import Column, Table, level_key


class ColumnDescription(TypedDict):
    """One column: `mean` is None unless it holds numbers."""

    name: str
    kind: str
    missing: int
    mean: float | None
    how_read: str


class Description(TypedDict):
    """A table's size, its columns and what was skipped or assumed."""

    rows: int
    columns: list[ColumnDescription]
    notes: list[str]


class _Tally(NamedTuple):
    """One column's cells. `marks` are its levels, None past counting, or its extreme dates."""

    present: int
    mean: float | None
    marks: pl.Series | None = None

    @classmethod
    def of(cls, values: pl.Series) -> "_Tally":
        marks = values.drop_nulls().unique() if values.dtype == pl.String else _ends(values)
        return cls(values.count(), _mean(values), marks)

    def merge(self, other: "_Tally") -> "_Tally":
        present = self.present + other.present
        mean = other.mean if self.mean is None else self.mean
        if self.mean is not None and other.mean is not None:
            mean = self.mean * (self.present / present) + other.mean * (other.present / present)
        if self.marks is None or other.marks is None:
            return _Tally(present, mean)
        marks = pl.concat([self.marks, other.marks])
        if marks.dtype != pl.String:
            return _Tally(present, mean, _ends(marks))
        marks = marks.filter(level_key(marks).is_first_distinct())
        return _Tally(present, mean, marks if len(marks) <= MAX_COUNTED_LEVELS else None)

    def extent(self, column: Column) -> str:
        if column.kind != "category":
            return "" if self.marks is None else " to ".join(self.marks.dt.to_string("%Y-%m-%d"))
        if self.marks is None:
            return f"over {MAX_COUNTED_LEVELS:,} levels"
        return f"{len(self.marks):,} level{'' if len(self.marks) == 1 else 's'}"


def describe(source: Table | Batches) -> Description:
    """How each column was read, ready for JSON. Batches too large to hold take one pass."""
    if isinstance(source, Batches) and source.can_be_held:
        source = source.read()
    rows, notes, tallies = 0, dict.fromkeys(source.notes), list[_Tally]()
    for table in source if isinstance(source, Batches) else [source]:
        found = _tallies(table)
        tallies = list(map(_Tally.merge, tallies, found) if rows else found)
        rows += table.n_rows
        notes |= dict.fromkeys(table.notes)
        if isinstance(source, Batches):
            progress.report("Reading", rows, max(rows, source.estimated_rows))
    columns = [
        _describe(column, rows - tally.present, tally.mean, tally.extent(column))
        for column, tally in zip(source.columns, tallies, strict=True)
    ]
    return {"rows": rows, "columns": columns, "notes": list(notes)}


def _tallies(table: Table) -> Iterator[_Tally]:
    yield from map(_Tally.of, table.frame.get_columns())
    if table.sparse is not None:
        means = np.asarray((table.sparse / max(table.n_rows, 1)).sum(axis=0)).tolist()
        yield from (_Tally(table.n_rows, mean) for mean in means)


def _describe(column: Column, missing: int, mean: float | None, extent: str) -> ColumnDescription:
    orders = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    details = [
        "row numbers" if column.row_number else "",
        "decimal comma" if column.decimal == "," else "",
        f"in {column.units}" if column.units else "",
        orders.get(column.date_order or "", ""),
        extent,
    ]
    return {
        "name": column.name,
        "kind": column.kind,
        "missing": missing,
        "mean": mean,
        "how_read": ", ".join(filter(None, details)),
    }


def _mean(values: pl.Series) -> float | None:
    if values.dtype != pl.Float64:
        return None
    mean = values.mean()
    if isinstance(mean, float) and not np.isfinite(mean):  # Only the sum overflowed.
        mean = (values / values.count()).sum()
    return mean if isinstance(mean, float) else None


def _ends(values: pl.Series) -> pl.Series | None:
    if values.dtype != pl.Datetime:
        return None
    return pl.Series(values.name, [values.min(), values.max()], dtype=values.dtype).drop_nulls()
