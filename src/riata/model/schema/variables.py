"""The predictors that a table's columns offer, and their values in any table like it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from riata.features.expansion import Predictors
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.tables import Table, match_levels

_DAY = 86_400e6  # microseconds
_CYCLES = {
    "month": "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(),  # noqa: SIM905
    "weekday": "Mon Tue Wed Thu Fri Sat Sun".split(),  # noqa: SIM905
    "hour": [f"{hour:02d}" for hour in range(24)],
}
# Numbers in this range, under a name such as time or year, are years.
YEARS = 1000, 2200
# This share of a month is added to a decimal year, since February may be rounded down to .08.
MONTH_ROUNDING = 0.05

Unit = Literal["years", "days"]
Cycle = Literal["month", "weekday", "hour"]


class Number(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A number, a boolean as 0 or 1, or a date as a year or as days since 1970.

    Attributes:
        low, high, mean: Of the training rows. The mean fills gaps.
    """

    column: str
    low: float
    high: float
    mean: float
    unit: Unit | None = None

    @property
    def name(self) -> str:
        return self.column if self.unit is None else f"{self.column} ({self.unit})"


class Category(msgspec.Struct, frozen=True, omit_defaults=True):
    """A column of labels, or a date's place in a cycle. A level of None is a missing cell.

    Each of `levels` has a slot; then the `rare` levels, if any, share one; the last slot is for
    levels that training never saw.
    """

    column: str
    levels: list[str | None]
    rare: list[str | None] = []
    cycle: Cycle | None = None

    @property
    def name(self) -> str:
        return self.column if self.cycle is None else f"{self.column} ({self.cycle})"

    @property
    def slot_count(self) -> int:
        return len(self.levels) + bool(self.rare) + 1

    def slot_names(self) -> list[str]:
        labels = ["(missing)" if level is None else level for level in self.levels]
        labels += ["(rare)"] * bool(self.rare) + ["(unseen)"]
        return [f"{self.name}={label}" for label in labels]

    def slots(self, table: Table) -> Indices:
        """Each row's slot."""
        known, cells = self.levels + self.rare, table.frame.get_column(self.column)
        if self.cycle is None:
            places = match_levels(cells, known)
        else:  # Its few names are matched once, rather than in every row.
            names = _CYCLES[self.cycle]
            steps = _steps(cells, self.cycle).fill_null(len(names)).to_numpy()
            places = match_levels(pl.Series([*names, None]), known).take(steps)
        slots = np.minimum(np.arange(len(known) + 1), len(self.levels))
        slots[-1] = self.slot_count - 1
        return slots.take(places)


@dataclass(frozen=True)
class Variables:
    """The predictors of one model."""

    numbers: Sequence[Number]
    categories: Sequence[Category]
    sparse: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        """The names of the columns that they come from."""
        dense = [number.column for number in self.numbers]
        dense += [category.column for category in self.categories]
        return list(dict.fromkeys([*dense, *self.sparse]))

    def read(self, table: Table) -> Predictors:
        """Their values in a table's rows."""
        slots = np.empty((table.n_rows, len(self.categories)), dtype=np.intp, order="F")
        for place, category in enumerate(self.categories):
            slots[:, place] = category.slots(table)
        numbers = numbers_of(table, [(number.column, number.unit) for number in self.numbers])
        if not self.sparse:
            return Predictors(numbers, slots)
        assert table.sparse is not None
        features = (column.name for column in table.columns if column.kind == "sparse")
        places = {name: place for place, name in enumerate(features)}
        return Predictors(numbers, slots, table.sparse[:, [places[name] for name in self.sparse]])


def numbers_of(table: Table, wanted: Sequence[tuple[str, Unit | None]]) -> Floats:
    """Those of `number_columns`, as one matrix."""
    numbers = np.empty((table.n_rows, len(wanted)), order="F")
    for place, values in enumerate(number_columns(table, wanted)):
        numbers[:, place] = values
    return numbers


def number_columns(table: Table, wanted: Sequence[tuple[str, Unit | None]]) -> Iterator[Floats]:
    """Read-only columns with NaN for gaps, seldom copied; a date is measured in the given unit."""
    for name, unit in wanted:
        cells = table.frame.get_column(name)
        if unit is not None:
            days = cells.to_physical().to_numpy() / _DAY
            values = days if unit == "days" else as_years(days)
        else:
            values = (cells.cast(pl.Float64) if cells.dtype == pl.Boolean else cells).to_numpy()
        values.setflags(write=False)
        yield values


def as_years(days: Floats) -> Floats:
    """From days since 1970."""
    return 1970 + days / 365.2425


def labels_of(table: Table, name: str, cycle: Cycle | None) -> pl.Series:
    """A column of labels, or the names of a date's months, weekdays or hours."""
    values = table.frame.get_column(name)
    return values if cycle is None else pl.Series(_CYCLES[cycle]).gather(_steps(values, cycle))


def _steps(dates: pl.Series, cycle: Cycle) -> pl.Series:
    """Each date's place in the cycle, from 0. A number is a decimal year."""
    if dates.dtype == pl.Float64:
        return (dates % 1 * 12 + MONTH_ROUNDING).floor().cast(pl.Int8) % 12
    places: pl.Series = getattr(dates.dt, cycle)()
    return places if cycle == "hour" else places - 1


# Squares of anything larger overflow.
MAX_MAGNITUDE = 1e150


def check_magnitude(table: Table, name: str, values: Floats) -> None:
    """Refuse numbers whose squares overflow."""
    huge: Mask = np.abs(values) > MAX_MAGNITUDE
    if huge.any():
        row = int(huge.argmax())
        raise InputError(
            f"Column {name!r} has {values[row]:g} on {table.row_name(row)}; the limit "
            f"is {MAX_MAGNITUDE:g}. Use larger units, or name it with --missing if it marks a gap."
        )
