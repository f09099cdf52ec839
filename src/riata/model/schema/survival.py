"""A target that is a time to an event: how its rows are read, and what a fit keeps of them."""

import numpy as np
from msgspec import Struct

from riata.model.schema.labels import Label, places_among
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.tables import Column, Table


class FollowUp(Struct, frozen=True, omit_defaults=True):
    """A row ended in the event if its `event` column holds `label`, and is otherwise censored.

    Attributes:
        start: The column of times at which rows came to be at risk.
        strata, stratum_labels: The column whose levels each have a baseline hazard of their own.
    """

    event: str
    label: Label
    start: str | None = None
    strata: Column | None = None
    stratum_labels: list[Label] = []

    def events(self, table: Table) -> Floats:
        """1 for the event, and 0 for a censored row."""
        return np.where(places_among(table.frame[self.event], [self.label]) == 0, 1.0, 0.0)

    def periods(self, table: Table, time: str) -> Floats:
        """Each row's start, stop and stratum."""
        stop = table.frame[time].to_numpy()
        start = np.full(len(stop), -np.inf)
        if self.start is None:
            _refuse(table, time, stop < 0, "Count each time from the start of follow-up.")
        else:
            start = table.frame[self.start].to_numpy()
            _refuse(table, self.start, np.isnan(start), "Fill it in or drop the row.")
            why = f"That is not after its {self.start}. Correct it, or drop the row."
            _refuse(table, time, stop <= start, why)
        return np.column_stack([start, stop, self.stratum_numbers(table)])

    def stratum_numbers(self, table: Table) -> Indices:
        if self.strata is None:
            return np.zeros(table.n_rows, dtype=np.intp)
        numbers = places_among(table.frame[self.strata.name], self.stratum_labels)
        why = "Only the training rows' strata have a baseline hazard. Correct it or drop the row."
        _refuse(table, self.strata.name, numbers < 0, why)
        return numbers


class Steps(Struct, frozen=True):
    """A function of time that takes each value from its time on."""

    times: list[float]
    values: list[float]

    def __post_init__(self) -> None:
        if len(self.times) != len(self.values) or (np.diff(self.times) < 0).any():
            raise ValueError("a curve's times are out of order")


class RiskGroup(Struct, frozen=True):
    """The Kaplan–Meier curve of some held-out rows, which are followed up to `last_time`."""

    name: str
    rows: int
    events: int
    survival: Steps
    last_time: float


class Survival(Struct, frozen=True):
    """`log_hazards` has each stratum's log cumulative hazard, for a row whose prediction is 1."""

    events: int
    last_time: float
    log_hazards: list[Steps]
    risk_groups: list[RiskGroup]

    def chances(self, scores: Floats, strata: Indices, time: float) -> Floats:
        """Of no event by this time."""
        logs = [
            [-np.inf, *own.values][np.searchsorted(own.times, time, "right")]
            for own in self.log_hazards
        ]
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(-np.exp(scores + np.array(logs)[strata])))

    def median_times(self, scores: Floats, strata: Indices) -> Floats:
        """When that chance falls to a half. NaN if it is still above at the last event."""
        medians = np.empty(len(scores))
        for number, own in enumerate(self.log_hazards):
            rows = np.flatnonzero(strata == number)
            places = np.searchsorted(own.values, np.log(np.log(2)) - scores[rows])
            medians[rows] = np.append(own.times, np.nan)[places]
        return medians


def _refuse(table: Table, name: str, wrong: Mask, why: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        cell = "empty" if (value := table.frame[row, name]) is None else repr(value)
        raise InputError(f"Column {name!r} is {cell} on {table.row_name(row)}. {why}")
