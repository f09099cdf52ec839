"""What `riata inspect` shows."""

from typing import TypedDict

import numpy as np
import polars as pl

from riata.tables.table import Column, Table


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


def describe(table: Table) -> Description:
    """How each column was read, ready for JSON."""
    columns = [
        _describe(column, values.null_count(), _mean(values), _range(values))
        for column, values in zip(table.columns, table.frame.get_columns(), strict=False)
    ]
    if table.sparse is not None:
        means = np.asarray((table.sparse / max(table.n_rows, 1)).sum(axis=0)).tolist()
        columns += [
            _describe(column, 0, mean, "")
            for column, mean in zip(table.columns[len(columns) :], means, strict=True)
        ]
    return {"rows": table.n_rows, "columns": columns, "notes": list(table.notes)}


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


def _range(values: pl.Series) -> str:
    if values.dtype == pl.String:
        levels = values.drop_nulls().n_unique()
        return f"{levels:,} level{'' if levels == 1 else 's'}"
    if values.dtype == pl.Datetime and values.count():
        ends = pl.Series([values.min(), values.max()]).dt.to_string("%Y-%m-%d")
        return " to ".join(ends)
    return ""
