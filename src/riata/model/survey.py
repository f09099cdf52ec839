"""Deciding which columns can serve as predictors. The target plays no part in it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from riata.features.encoding import rare_below
from riata.model.text import counted, listed
from riata.model.variables import Category, Cycle, Number, Unit, Variables, labels_of, numbers_of
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.tables import Column, NameIndex, Table

# Levels of one column that are not rare. Each is a term, fitted over a hundred times.
MAX_LEVELS = 5_000
# Squares of anything larger overflow.
MAX_MAGNITUDE = 1e150
# Text in which this share of the cells is distinct names rows rather than kinds of rows.
_IDENTIFIER_SHARE = 0.9
# Enough rows to tell whether a column has more distinct values than any degree needs.
_DISTINCT_SAMPLE = 20_000


@dataclass
class Survey:
    """The predictors, with what is known of them.

    Attributes:
        gaps: For each number, how many rows lack it.
        distinct: For each number, a lower bound on its distinct values, exact if they are few.
        set_aside: The reason for each column that is no predictor.
    """

    variables: Variables
    gaps: Indices
    distinct: Indices
    set_aside: dict[str, str] = field(default_factory=dict)

    def notes(self) -> list[str]:
        """What was left out, filled in or pooled."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.set_aside.items():
            by_reason.setdefault(reason, []).append(name)
        notes = [f"Set aside ({reason}): {listed(names)}." for reason, names in by_reason.items()]
        numbers, categories = self.variables.numbers, self.variables.categories
        gaps = zip(numbers, self.gaps.tolist(), strict=True)
        if gappy := [f"{number.name} ({count:,})" for number, count in gaps if count]:
            notes.append(f"Gaps filled with the mean, and given an indicator: {listed(gappy)}.")
        if blank := [c.name for c in categories if None in c.levels + c.rare and not c.cycle]:
            notes.append(f"Missing cells are a level of their own in: {listed(blank)}.")
        if pooled := [f"{c.name} ({len(c.rare):,})" for c in categories if c.rare]:
            notes.append(f"Rare levels share one term in: {listed(pooled)}.")
        return notes


def survey(table: Table, roles: Collection[str], categorical: NameIndex) -> Survey:
    """Look over the columns that have no other role. `categorical` ones are never identifiers."""
    offered = [column for column in table.columns if column.name not in roles]
    set_aside = {column.name: "row numbers" for column in offered if column.row_number}
    offered = [column for column in offered if not column.row_number]
    measured: list[tuple[str, Unit | None]] = []
    labelled: list[tuple[str, Cycle | None]] = []
    for column in offered:
        if column.kind == "date":
            unit, cycles = _date_parts(table.frame.get_column(column.name))
            measured.append((column.name, unit))
            labelled += [(column.name, cycle) for cycle in cycles]
        elif column.kind == "category":
            labelled.append((column.name, None))
        elif column.kind != "sparse":
            measured.append((column.name, None))

    numbers, gaps, distinct = _numbers(table, measured, set_aside)
    categories = []
    for name, cycle in labelled:
        found = _category(table, name, cycle, categorical.get(name) is not None)
        if isinstance(found, Category):
            categories.append(found)
        elif cycle is None:
            set_aside[name] = found
    return Survey(
        Variables(numbers, categories, _sparse(table, offered)), gaps, distinct, set_aside
    )


def _numbers(
    table: Table, wanted: Sequence[tuple[str, Unit | None]], set_aside: dict[str, str]
) -> tuple[list[Number], Indices, Indices]:
    values = numbers_of(table, wanted)
    missing = np.isnan(values)
    gaps = missing.sum(axis=0)
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    for j in np.flatnonzero(np.maximum(-low, high) > MAX_MAGNITUDE).tolist():
        check_magnitude(table, wanted[j][0], values[:, j])
    means = low + np.sum(values - low, axis=0, where=~missing) / np.maximum(1, len(values) - gaps)
    useful = (low < high) | ((gaps > 0) & (gaps < len(values)))
    for j in np.flatnonzero(~useful).tolist():
        set_aside[wanted[j][0]] = "empty" if gaps[j] else "constant"
    ordered = np.sort(values[:: -(-len(values) // _DISTINCT_SAMPLE)], axis=0)
    sampled = 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    exact = 1 + (low < high) + ((values > low) & (values < high)).any(axis=0)
    stats = zip(wanted, useful, low.tolist(), high.tolist(), means.tolist(), strict=True)
    numbers = [Number(name, a, b, mean, unit) for (name, unit), keep, a, b, mean in stats if keep]
    return numbers, gaps[useful], np.maximum(sampled, exact)[useful]


def check_magnitude(table: Table, name: str, values: Floats) -> None:
    """Refuse numbers whose squares overflow."""
    huge = np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)
    if len(huge):
        raise InputError(
            f"Column {name!r} has {values[huge[0]]:g} on {table.row_name(int(huge[0]))}; the limit "
            f"is {MAX_MAGNITUDE:g}. Use larger units, or name it with --missing if it marks a gap."
        )


def _category(table: Table, name: str, cycle: Cycle | None, wanted: bool) -> Category | str:
    """The column as a category, or else why it is of no use."""
    labels = labels_of(table, name, cycle).alias("level")
    counts: dict[str | None, int] = dict(labels.value_counts().iter_rows())
    if len(counts) == 1:
        return "empty" if None in counts else "constant"
    present, kinds = len(labels) - counts.get(None, 0), len(counts) - (None in counts)
    if not wanted and kinds > 2 and kinds >= _IDENTIFIER_SHARE * present:
        return "identifier"
    fewest = rare_below(len(labels))
    rare = {level for level, count in counts.items() if count < fewest}
    rare = rare if len(rare) > 1 else set()
    if len(rare) == len(counts):
        return "every level is rare"
    if len(counts) - len(rare) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {counted(len(counts) - len(rare), 'level')}, not counting rare "
            f"ones; the limit is {MAX_LEVELS:,}. Merge levels, or leave it out with --ignore."
        )
    common = sorted(counts.keys() - rare, key=_level_order)
    return Category(name, common, sorted(rare, key=_level_order), cycle)


def _level_order(level: str | None) -> tuple[bool, int, str, str]:
    """Whole numbers by size, then text by alphabet, then the missing level."""
    text = level or ""
    return level is None, len(text) if text.isdecimal() else 2**31, text.casefold(), text


def _date_parts(dates: pl.Series) -> tuple[Unit, list[Cycle]]:
    """The unit of the trend, and each cycle that the dates go round often enough to learn."""
    days = dates.drop_nulls().to_physical().to_numpy() / 86_400e6
    span = float(np.ptp(days)) if len(days) else 0.0
    seen: dict[Cycle, bool] = {
        "month": span >= 700,
        "weekday": span >= 27 and len(np.unique(np.floor(days))) >= span / 6,
        "hour": span >= 2 and bool((days % 1).any()),
    }
    return "years" if span >= 700 else "days", [cycle for cycle, shown in seen.items() if shown]


def _sparse(table: Table, offered: Sequence[Column]) -> list[str]:
    """The sparse features that are not zero throughout."""
    if table.sparse is None:
        return []
    names = [column.name for column in table.columns if column.kind == "sparse"]
    allowed = {column.name for column in offered}
    used = np.unique(table.sparse.indices[table.sparse.data != 0]).tolist()
    return [names[place] for place in used if names[place] in allowed]
