"""Deciding which columns can serve as predictors. The target plays no part in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from riata.features.encoding import rare_below
from riata.model.read.column_statistics import (
    Calendar,
    ColumnStatistics,
    Labelled,
    measured,
)
from riata.model.schema.variables import (
    YEARS,
    Category,
    Cycle,
    Number,
    Unit,
    Variables,
    as_years,
    numbers_of,
)
from riata.support.arrays import Indices
from riata.support.errors import InputError
from riata.support.text import counted, listed
from riata.tables import Column, NameIndex, Table
from riata.tables.limits import MAX_COUNTED_LEVELS

# Levels of one column that are not rare. Each is a term, fitted over a hundred times.
MAX_LEVELS = 5_000
# Text in which this share of the cells is distinct names rows rather than kinds of rows.
_IDENTIFIER_SHARE = 0.9
# So do whole numbers, under a name such as id, order_id or PassengerId. In a
# smaller table than this, a measurement's values may all differ too.
_IDENTIFIER_NAME, _FEWEST_IDENTIFIED = (
    re.compile(r"((^|[\W_])(?i:([psu]|case|pat|patient|subj|subject|person)?id)|[a-z]I[dD])$"),
    20,
)
# Enough rows to tell whether a column has more distinct values than any degree needs.
_DISTINCT_SAMPLE = 20_000


@dataclass
class UsableColumns:
    """The predictors, with what is known of them.

    Attributes:
        gaps: For each number, how many rows lack it.
        distinct: For each number, a lower bound on its distinct values, exact if they are few.
        set_aside: The reason for each column that is no predictor.
        merged: Notes on the levels that batches spelt differently.
    """

    variables: Variables
    gaps: Indices
    distinct: Indices
    set_aside: dict[str, str] = field(default_factory=dict)
    merged: Sequence[str] = ()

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
        return [*self.merged, *notes]


def usable_columns(
    statistics: ColumnStatistics, offered: Sequence[Column], table: Table, categorical: NameIndex
) -> UsableColumns:
    """Judge the `offered` columns by their statistics, and by `table`, their rows or a sample.

    The `categorical` ones are never identifiers.
    """
    set_aside: dict[str, str] = {}
    wanted, labelled = measured(offered), list[Labelled]()
    spans = np.nan_to_num(statistics.extents.high - statistics.extents.low)
    places = {name: j for j, (name, _) in enumerate(wanted)}
    for name in (column.name for column in offered):
        if name in statistics.calendars:
            unit, cycles = _date_parts(float(spans[places[name]]), statistics.calendars[name])
            wanted[places[name]] = name, unit
            labelled += [(name, cycle) for cycle in cycles]
        elif (name, None) in statistics.levels:
            labelled.append((name, None))
        elif (name, "month") in statistics.levels:
            low, high = (ends[places[name]] for ends in statistics.extents[1:3])
            labelled += [(name, "month")] * bool(YEARS[0] <= low <= high - 2 <= YEARS[1])

    numbers, gaps, distinct = _numbers(statistics, table, wanted, set_aside)
    categories, verbatim = [], {column.name for column in offered if column.verbatim}
    for name, cycle in labelled:
        counts = statistics.counts((name, cycle), name in verbatim)
        found = _category(counts, name, cycle, categorical.get(name) is not None)
        if isinstance(found, Category):
            categories.append(found)
        elif cycle is None:
            set_aside[name] = found
    variables = Variables(numbers, categories, _sparse(table, offered))
    return UsableColumns(variables, gaps, distinct, set_aside, statistics.notes(offered))


def _numbers(
    statistics: ColumnStatistics,
    table: Table,
    wanted: Sequence[tuple[str, Unit | None]],
    set_aside: dict[str, str],
) -> tuple[list[Number], Indices, Indices]:
    gaps, in_years = (
        statistics.rows - statistics.extents.present,
        [unit == "years" for _, unit in wanted],
    )
    low, high, means = (np.where(in_years, as_years(days), days) for days in statistics.extents[1:])
    useful = (low < high) | ((gaps > 0) & (gaps < statistics.rows))
    for j in np.flatnonzero(~useful).tolist():
        set_aside[wanted[j][0]] = "empty" if gaps[j] else "constant"
    values = numbers_of(table, wanted)
    ordered = np.sort(values[:: -(-len(values) // _DISTINCT_SAMPLE)], axis=0)
    sampled = 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)
    exact = 1 + (low < high) + ((values > low) & (values < high)).any(axis=0)
    for j in np.flatnonzero(
        sampled >= max(_IDENTIFIER_SHARE * len(ordered), _FEWEST_IDENTIFIED)
    ).tolist():
        name, unit = wanted[j]
        if _IDENTIFIER_NAME.search(name) and unit is None and not (ordered[:, j] % 1).any():
            useful[j], set_aside[name] = False, "identifier"
    stats = zip(wanted, useful, low.tolist(), high.tolist(), means.tolist(), strict=True)
    numbers = [Number(name, a, b, mean, unit) for (name, unit), keep, a, b, mean in stats if keep]
    return numbers, gaps[useful], np.maximum(sampled, exact)[useful]


def _category(
    counts: dict[str | None, int] | None, name: str, cycle: Cycle | None, wanted: bool
) -> Category | str:
    """The column as a category, or else why it is of no use."""
    if counts is None:
        return f"over {MAX_COUNTED_LEVELS:,} distinct values"
    if len(counts) == 1:
        return "empty" if None in counts else "constant"
    rows = sum(counts.values())
    present, kinds = rows - counts.get(None, 0), len(counts) - (None in counts)
    if not wanted and kinds > 2 and kinds >= _IDENTIFIER_SHARE * present:
        return "identifier"
    fewest = rare_below(rows)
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


def _date_parts(span: float, calendar: Calendar) -> tuple[Unit, list[Cycle]]:
    """The unit of the trend, and each cycle that the dates go round often enough to learn."""
    seen: dict[Cycle, bool] = {
        "month": span >= 700,
        "weekday": span >= 27 and len(calendar.days) >= span / 6,
        "hour": span >= 2 and calendar.timed,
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
