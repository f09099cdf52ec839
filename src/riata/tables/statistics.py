"""What is known of each column, in a form that merges across batches."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from riata.support.arrays import Floats, Indices
from riata.tables.levels import fold, level_key, merge_note
from riata.tables.limits import MAX_COUNTED_LEVELS
from riata.tables.table import Column

# A column's name and, for a date, the part of it that gives the labels.
Labelled = tuple[str, str | None]


class Extents(NamedTuple):
    """Of several numbers. All but `present` are NaN for a number with no values."""

    present: Indices
    low: Floats
    high: Floats
    mean: Floats

    @classmethod
    def of(cls, columns: Sequence[Floats]) -> "Extents":
        with np.errstate(over="ignore", invalid="ignore"):
            count, low, high, mean = np.array([*map(_measure, columns)]).reshape(-1, 4).T
        return cls(count.astype(np.intp), low, high, np.clip(mean, low, high))

    def merge(self, other: "Extents") -> "Extents":
        count = self.present + other.present
        mean = self.mean + (other.mean - self.mean) * (other.present / np.maximum(count, 1))
        mean = np.where(np.isnan(mean), np.fmax(self.mean, other.mean), mean)
        return Extents(count, np.fmin(self.low, other.low), np.fmax(self.high, other.high), mean)


def _measure(values: Floats) -> tuple[int, float, float, float]:
    """The count, least, greatest and mean of the values that are not NaN."""
    low = np.minimum.reduce(values, initial=np.inf)
    if math.isnan(low):
        return _measure(values[values == values])
    if not (count := len(values)):
        return 0, math.nan, math.nan, math.nan
    mean = np.einsum("i->", values) / count  # Vectorized, unlike `sum`.
    return count, low, values.max(), mean if math.isfinite(mean) else (values / count).sum()


@dataclass(frozen=True)
class Statistics:
    """Of some numbers and some columns of labels, whose `levels` are None past counting."""

    rows: int
    extents: Extents
    levels: Mapping[Labelled, pl.DataFrame | None]

    def merge(self, other: Self) -> Self:
        return replace(
            self,
            rows=self.rows + other.rows,
            extents=self.extents.merge(other.extents),
            levels={key: _merge_counts(own, other.levels[key]) for key, own in self.levels.items()},
        )

    def counts(self, key: Labelled, verbatim: bool) -> dict[str | None, int] | None:
        """The rows of each level, under its commonest spelling unless it is `verbatim`."""
        counts = self.levels[key]
        if counts is None:
            return None
        if verbatim or fold(counts["level"]).is_unique().all():
            return dict(counts.iter_rows())
        spelt = counts.with_columns(commonest_spellings(counts))
        return dict(spelt.group_by("level").agg(pl.col("count").sum()).iter_rows())

    def notes(self, columns: Iterable[Column]) -> list[str]:
        """On the levels that different batches spelt differently."""
        notes = []
        for name in (column.name for column in columns if not column.verbatim):
            counts = self.levels.get((name, None))
            if counts is not None and not fold(counts["level"]).is_unique().all():
                pairs = zip(counts["level"], commonest_spellings(counts), strict=True)
                if merged := [(spelling, level) for spelling, level in pairs if spelling != level]:
                    notes.append(merge_note(name, merged))
        return notes


def count_levels(labels: pl.Series) -> pl.DataFrame:
    """The `count` of each `level`."""
    return labels.alias("level").value_counts().cast({"count": pl.Int64})


def one_spelling(labels: pl.Series) -> pl.Series:
    """Labels from several batches, which may each have spelt a level in its own way."""
    counts = count_levels(labels).drop_nulls()
    return labels.replace(counts["level"], commonest_spellings(counts))


def _merge_counts(left: pl.DataFrame | None, right: pl.DataFrame | None) -> pl.DataFrame | None:
    if left is None or right is None:
        return None
    counts = pl.concat([left, right]).group_by("level").agg(pl.col("count").sum())
    return counts if counts.height <= MAX_COUNTED_LEVELS else None


def commonest_spellings(counts: pl.DataFrame) -> pl.Series:
    """For each counted level, the commonest of those that are spellings of the same."""
    keyed = counts.with_columns(key=level_key(counts["level"]))
    ranked = pl.col("level").sort_by(["count", "level"], descending=[True, False])
    return keyed.select(ranked.first().over("key")).to_series()
