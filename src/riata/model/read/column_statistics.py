"""The statistics of the columns that a fit is offered, with the calendars of their dates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, get_args

import numpy as np

from riata.model.schema.variables import (
    MAX_MAGNITUDE,
    Cycle,
    Unit,
    check_magnitude,
    labels_of,
    number_columns,
)
from riata.support.arrays import Floats
from riata.tables import Column, Table
from riata.tables.statistics import Extents, Statistics, count_levels
from riata.tables.statistics import one_spelling as one_spelling

Labelled = tuple[str, Cycle | None]
# A column so named may hold decimal years, such as 1960.25 for April.
_YEAR = re.compile(r"(decimal[ _.]?)?(time|year|date)", re.IGNORECASE)


class Calendar(NamedTuple):
    """The days on which a column's dates fall, and whether any has a time of day."""

    days: Floats
    timed: bool

    def merge(self, other: "Calendar") -> "Calendar":
        return Calendar(np.union1d(self.days, other.days), self.timed or other.timed)


@dataclass(frozen=True)
class ColumnStatistics(Statistics):
    """`extents` go with `measured(columns)`."""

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
        labelled += [
            (c.name, "month") for c in columns if c.kind == "number" and _YEAR.fullmatch(c.name)
        ]
        return cls(
            table.n_rows,
            extents,
            {key: count_levels(labels_of(table, *key)) for key in labelled},
            {name: _calendar(days[~np.isnan(days)]) for name, days in dates.items()},
        )

    def merge(self, other: Self) -> Self:
        calendars = {name: own.merge(other.calendars[name]) for name, own in self.calendars.items()}
        return replace(super().merge(other), calendars=calendars)


def measured(columns: Sequence[Column]) -> list[tuple[str, Unit | None]]:
    """The columns that are taken as numbers. Until their span is known, dates are in days."""
    kinds = ("number", "boolean", "date")
    return [(c.name, "days" if c.kind == "date" else None) for c in columns if c.kind in kinds]


def _calendar(days: Floats) -> Calendar:
    return Calendar(np.unique(np.floor(days)), bool((days % 1).any()))
