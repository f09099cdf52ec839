"""What is known of each column, in a form that merges across batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from riata.model.schema.variables import (
    MAX_MAGNITUDE,
    Cycle,
    Unit,
    check_magnitude,
    labels_of,
    number_columns,
)
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.tables import Column, Table, level_key
from riata.tables.limits import MAX_COUNTED_LEVELS as MAX_COUNTED_LEVELS

# The bits of a float other than its sign.
_MAGNITUDE = 2**63 - 1

Labelled = tuple[str, Cycle | None]


class Extents(NamedTuple):
    """Of several numbers. All but `present` are NaN for a number with no values."""

    present: Indices
    low: Floats
    high: Floats
    mean: Floats

    @classmethod
    def of(cls, columns: Sequence[Floats]) -> "Extents":
        count, sums = np.empty(len(columns), dtype=np.intp), np.empty(len(columns))
        keys = np.empty((2, len(columns)), dtype=np.int64)
        for j, values in enumerate(columns):
            count[j], sums[j], keys[0, j], keys[1, j] = _measure(values)
        low, high = np.where(count, (keys ^ (keys >> 63 & _MAGNITUDE)).view(np.float64), np.nan)
        with np.errstate(invalid="ignore"):
            return cls(count, low, high, np.clip(sums / count, low, high))

    def merge(self, other: "Extents") -> "Extents":
        count = self.present + other.present
        mean = self.mean + (other.mean - self.mean) * (other.present / np.maximum(count, 1))
        mean = np.where(np.isnan(mean), np.fmax(self.mean, other.mean), mean)
        return Extents(count, np.fmin(self.low, other.low), np.fmax(self.high, other.high), mean)


@kernel
def _measure(values: Floats) -> tuple[int, float, int, int]:
    """The count and sum of the values that are not NaN, and the keys of the least and greatest.

    A key is a float's bits, with those of its magnitude flipped if it is negative. Keys sort as
    the floats do, and the compiler vectorizes the minimum only of integers.
    """
    bits = values.view(np.int64)
    count, total, low, high = 0, 0.0, _MAGNITUDE, -_MAGNITUDE
    for i in range(len(values)):
        present, key = values[i] == values[i], bits[i] ^ (bits[i] >> 63 & _MAGNITUDE)
        count += present
        total += values[i] if present else 0.0
        low = min(low, key if present else _MAGNITUDE)
        high = max(high, key if present else -_MAGNITUDE)
    return count, total, low, high


class Calendar(NamedTuple):
    """The days on which a column's dates fall, and whether any has a time of day."""

    days: Floats
    timed: bool

    def merge(self, other: "Calendar") -> "Calendar":
        return Calendar(np.union1d(self.days, other.days), self.timed or other.timed)


@dataclass(frozen=True)
class ColumnStatistics:
    """`extents` go with `measured(columns)`. A column's `levels` are None past counting."""

    rows: int
    extents: Extents
    levels: dict[Labelled, pl.DataFrame | None]
    calendars: dict[str, Calendar]

    @classmethod
    def of(
        cls, table: Table, columns: Sequence[Column], values: Sequence[Floats] = ()
    ) -> "ColumnStatistics":
        """`values` are those of `measured(columns)`, if the caller has them."""
        wanted = measured(columns)
        values = values or list(number_columns(table, wanted))
        extents = Extents.of(values)
        for j in np.flatnonzero(np.maximum(-extents.low, extents.high) > MAX_MAGNITUDE).tolist():
            check_magnitude(table, wanted[j][0], values[j])
        dates = {name: values[j] for j, (name, unit) in enumerate(wanted) if unit}
        labelled: list[Labelled] = [(c.name, None) for c in columns if c.kind == "category"]
        labelled += [(name, cycle) for name in dates for cycle in get_args(Cycle)]
        levels: dict[Labelled, pl.DataFrame | None] = {
            key: _counts(labels_of(table, *key)) for key in labelled
        }
        calendars = {name: _calendar(days[~np.isnan(days)]) for name, days in dates.items()}
        return cls(table.n_rows, extents, levels, calendars)

    def merge(self, other: "ColumnStatistics") -> "ColumnStatistics":
        return ColumnStatistics(
            self.rows + other.rows,
            self.extents.merge(other.extents),
            {key: _merge_counts(own, other.levels[key]) for key, own in self.levels.items()},
            {name: own.merge(other.calendars[name]) for name, own in self.calendars.items()},
        )

    def counts(self, key: Labelled) -> dict[str | None, int] | None:
        """The rows of each level, under its commonest spelling."""
        counts = self.levels[key]
        if counts is None:
            return None
        spelt = counts.with_columns(_commonest(counts))
        return dict(spelt.group_by("level").agg(pl.col("count").sum()).iter_rows())


def measured(columns: Sequence[Column]) -> list[tuple[str, Unit | None]]:
    """The columns that are taken as numbers. Until their span is known, dates are in days."""
    kinds = ("number", "boolean", "date")
    return [(c.name, "days" if c.kind == "date" else None) for c in columns if c.kind in kinds]


def one_spelling(labels: pl.Series) -> pl.Series:
    """Labels from several batches, which may each have spelt a level in its own way."""
    counts = _counts(labels).drop_nulls()
    return labels.replace(counts["level"], _commonest(counts))


def _calendar(days: Floats) -> Calendar:
    return Calendar(np.unique(np.floor(days)), bool((days % 1).any()))


def _counts(labels: pl.Series) -> pl.DataFrame:
    return labels.alias("level").value_counts().cast({"count": pl.Int64})


def _merge_counts(left: pl.DataFrame | None, right: pl.DataFrame | None) -> pl.DataFrame | None:
    if left is None or right is None:
        return None
    counts = pl.concat([left, right]).group_by("level").agg(pl.col("count").sum())
    return counts if counts.height <= MAX_COUNTED_LEVELS else None


def _commonest(counts: pl.DataFrame) -> pl.Series:
    keyed = counts.with_columns(key=level_key(counts["level"]))
    ranked = pl.col("level").sort_by(["count", "level"], descending=[True, False])
    return keyed.select(ranked.first().over("key")).to_series()
