"""Numbers that stand for no value: NaN, the marks that were given, and sentinels such as -999."""

import math
from functools import cache

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.cells.context import Context
from riata.tables.table import Column

_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 11) for part in range(5)]
# 99.9 is an ordinary percentage.
_SENTINELS = frozenset([-size for size in _NINES] + [s for s in _NINES if not 99 < s < 100])


def with_gaps(column: Column, values: pl.Series, context: Context) -> tuple[Column, pl.Series]:
    """The column with any sentinels among its marks, and its values with nulls for all gaps."""
    marks, request = _numeric_marks(column.missing), context.request
    guessing = not (request.scoring or "" in request.options.missing or column.duration)
    clean = not marks and math.isfinite(values.sum())
    if clean and (not guessing or _SENTINELS.isdisjoint((values.min(), values.max()))):
        return column, values
    numbers = values.to_numpy()
    numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
    if (infinite := np.flatnonzero(np.isinf(numbers))).size:
        row = int(infinite[0])
        raise InputError(
            f"Column {column.name!r} has infinity ({numbers[row]}) on "
            f"{context.block.row_name(row)}. Correct it, or give --missing={numbers[row]} if it "
            "marks a gap."
        )
    while guessing and (sentinel := _sentinel(numbers[~np.isnan(numbers)])) is not None:
        numbers[numbers == sentinel] = np.nan
        column = replace(column, missing=(*column.missing, f"{sentinel:.15g}"))
        context.notes.append(
            f"Read {sentinel:.15g} in {column.name!r} as a gap, as it lies far from the other "
            "values; --missing '' keeps it as a value."
        )
    return column, pl.Series(numbers, nan_to_null=True)


def _sentinel(numbers: np.ndarray) -> float | None:
    """A run of nines at either end of the numbers, and well apart from the others."""
    ends = {float(numbers.min()), float(numbers.max())} if len(numbers) else set()
    for end in sorted(ends & _SENTINELS):
        rest = numbers[numbers != end]
        others = rest[~np.isin(rest, [s for s in _SENTINELS if abs(s) >= 999 or s < 0])]
        if len(others) < 5 or not (span := np.ptp(others)) or (end > 0) != (end > others.max()):
            continue
        distance, repeats = np.abs(others - end).min(), (numbers == end).sum() > 1
        if end < 0:
            # Real values seldom pile up on a negative run of nines, so less distance will do.
            alone = others.min() >= 0 and (repeats or end <= -999)
            apart = alone or distance > (0.25 if repeats else 3) * span
        else:
            prices = all(f"{price:g}".endswith("9") for price in others[:20].tolist())
            apart = (
                not prices and (repeats or end >= 999) and distance > (3 if repeats else 6) * span
            )
        if apart:
            return end
    return None


@cache
def _numeric_marks(marks: tuple[str, ...]) -> list[float]:
    if not marks:
        return []
    texts = pl.Series([mark.strip().replace(",", ".") for mark in marks])
    return texts.cast(pl.Float64, strict=False).drop_nulls().to_list()
