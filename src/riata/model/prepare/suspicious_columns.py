"""Columns that deserve a second look: copies of each other, or of the target."""

import zlib
from collections.abc import Iterable

import numpy as np

from riata.features.expansion import Predictors
from riata.model.prepare.data import TableRows
from riata.model.schema.target import Target
from riata.model.schema.variables import Variables
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.text import listed

# Honest predictors seldom correlate with the target this closely; one derived from it does.
_SUSPICIOUS_CORRELATION = 0.999
# With fewer rows such a match can be luck; more rows than the upper figure add nothing.
_FEWEST_ROWS, _MOST_ROWS = 12, 20_000
# So many of the most correlated numbers are checked for a recoding of the target, such as its
# logarithm or a cut-off, given that this many rows could have shown otherwise.
_MOST_SORTED, _FEWEST_IN_ORDER = 3, 30


def suspicious_columns(
    variables: Variables, predictors: Predictors, y: Floats, target: Target
) -> list[str]:
    """Notes on duplicate columns, and on columns that all but determine the target."""
    numbers = [number.name for number in variables.numbers]
    categories = [category.name for category in variables.categories]
    copies = _copies(numbers, predictors.numbers.T) + _copies(categories, predictors.slots.T)
    notes = [f"Duplicate columns, which share their effect: {listed(copies)}."] if copies else []
    if len(y) < _FEWEST_ROWS or len(variables.columns) < 2:
        return notes
    step = -(-len(y) // _MOST_ROWS)
    y, predictors = y[::step], predictors[::step]
    forms = [y, np.exp(y - y.max())] if target.log else [y]
    closeness = np.max([_correlations(predictors.numbers, form) for form in forms], axis=0)
    closest = np.argsort(-closeness)[:_MOST_SORTED].tolist()
    leaks = [
        name
        for j, name in enumerate(numbers)
        if closeness[j] > _SUSPICIOUS_CORRELATION
        or (j in closest and _is_monotone(predictors.numbers[:, j], y))
    ]
    for name, slots in zip(categories, predictors.slots.T, strict=True):
        if _determines(slots, y):
            leaks.append(name)
    if leaks:
        notes.append(
            f"{listed(leaks)} all but gives away the target {target.name}. If it will not be known "
            "when you predict, leave it out with --ignore."
        )
    return notes


def check_no_recoded_time(variables: Variables, rows: TableRows, target: Target) -> None:
    """Such a column puts the events in their exact order, so no finite fit is any use."""
    if rows.periods is None:
        return
    sample = rows[:: -(-len(rows.y) // _MOST_ROWS)]
    assert sample.periods is not None
    numbers, times = sample.predictors.numbers, sample.periods[:, 1]
    for j in np.argsort(-_correlations(numbers, times))[:_MOST_SORTED].tolist():
        if _is_monotone(numbers[:, j], times):
            raise InputError(
                f"Column {variables.numbers[j].column!r} is the time {target.name!r} in another "
                "form, so it cannot be known beforehand. Leave it out with --ignore."
            )


def _copies(names: list[str], columns: Iterable[Floats | Indices]) -> list[str]:
    first: dict[int, tuple[str, Floats | Indices]] = {}
    copies = []
    for name, values in zip(names, columns, strict=True):
        digest = zlib.crc32(values.tobytes())
        if digest in first and np.array_equal(first[digest][1], values, equal_nan=True):
            copies.append(f"{name} = {first[digest][0]}")
        first.setdefault(digest, (name, values))
    return copies


def _correlations(numbers: Floats, y: Floats) -> Floats:
    """Each column's absolute correlation with y, over the rows that have it."""
    present = ~np.isnan(numbers)
    counts = present.sum(axis=0)
    with np.errstate(all="ignore"):
        x = np.where(present, numbers - np.sum(numbers, axis=0, where=present) / counts, 0)
        y = (y - y.mean()) / y.std()
        spread = y**2 @ present - (y @ present) ** 2 / counts
        correlations = np.abs(y @ x) / np.sqrt(np.einsum("ij,ij->j", x, x) * spread)
    return np.where((counts >= _FEWEST_ROWS) & np.isfinite(correlations), correlations, 0)


def _is_monotone(x: Floats, y: Floats) -> bool:
    """Whether y is a function of x that only rises, or only falls."""
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
    across, up = np.diff(x[order]), np.diff(y[order])
    if np.count_nonzero(y[order] != np.median(y)) < _FEWEST_IN_ORDER or up[across == 0].any():
        return False
    return bool(up.any() and (up.min() >= 0 or up.max() <= 0))


def _determines(slots: Indices, y: Floats) -> bool:
    counts = np.bincount(slots)
    within = y - (np.bincount(slots, y) / np.maximum(counts, 1))[slots]
    few_levels = 3 * np.count_nonzero(counts) <= len(y)
    return bool(few_levels and within.var() < (1 - _SUSPICIOUS_CORRELATION**2) * y.var())
