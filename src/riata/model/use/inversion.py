"""A calibration curve read backwards: the x that gives a measured y.

The interval holds every x at which the measurement is within the band for a new reading:
|y − f(x)| ≤ t·√(σ²/W + Var f(x)), where W is the total weight of its replicates. For a line that is
Fieller's interval. A penalized fit has no covariance, so its held-out band is used instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from riata.features.expansion import Predictors
from riata.model.prediction import RowPredictor, with_kept
from riata.model.schema.record import Record
from riata.model.schema.variables import Number
from riata.model.use import bands
from riata.model.use.batches import NewRows, apart_from
from riata.model.use.saved_roles import role_columns
from riata.support.arrays import Floats, Mask
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.support.text import figure, listed
from riata.tables import Table

# The curve's direction is checked at this many points across the standards.
_POINTS = 2001
# Beyond them it is followed, for as long as it keeps its direction, to this many times their range.
_FARTHEST = 100
# These many halvings take any step of the grid down to rounding.
_HALVINGS = 56
# An interval's ends are sought outwards, in steps that double from this share of the range.
_FIRST_STEP = 2.0**-12
_OWN_COLUMNS = ("replicates", "lower", "upper", "standard_error", "flags")


@dataclass(frozen=True)
class _Readings:
    """Means of `counts` readings each, on the scale modelled. An unknown total weight is NaN."""

    y: Floats
    counts: Floats
    weights: Floats


class Calibration:
    """A model of one number that only rises, or only falls, across its training range."""

    def __init__(self, predictor: RowPredictor, level: float) -> None:
        self._predictor, self._record = predictor, predictor.record
        self._number, self._level = _only_number(self._record), bands.as_level(level)
        self._exact = bands.has_prediction_band(self._record)
        if not self._exact:
            self._check_held_out_rows()
        self._grid, self._sign = self._monotone_grid()

    def _check_held_out_rows(self) -> None:
        try:
            self._predictor.check_level(self._level)
        except InputError:
            related = role_columns(self._record).keys() & {"groups", "time"}
            apart = "".join(f" If they are independent, add --{role} none." for role in related)
            raise InputError(
                f"{self._record.performance.heldout_rows} held-out rows are too few for an "
                f"interval at {self._level:g}. Lower --interval, or fit with --penalty none and a "
                f"--degree, such as 1 for a line, which needs only a few standards.{apart}"
            ) from None

    def _rows(self, x: Floats) -> Predictors:
        return replace(Predictors.none(len(x)), numbers=x[:, None])

    def _curve(self, x: Floats) -> Floats:
        predictor = self._predictor
        scores = predictor.expansion.product(self._rows(x), predictor.coefs) + predictor.intercept
        return self._record.target.means(scores)[:, 0]

    def _monotone_grid(self) -> tuple[Floats, float]:
        """Points across which the curve strictly rises or falls; and 1 or −1 for which."""
        low, high, name = self._number.low, self._number.high, self._number.column
        beyond = (high - low) * np.geomspace(1 / _POINTS, _FARTHEST, _POINTS // 2)
        grid = np.concatenate([low - beyond[::-1], np.linspace(low, high, _POINTS), high + beyond])
        first, last = len(beyond), len(beyond) + _POINTS - 1
        with np.errstate(all="ignore"):
            values = self._curve(grid)
            sign = float(np.sign(values[last] - values[first]))
            breaks = np.flatnonzero(~(sign * np.diff(values) > 0))
        if len(inside := breaks[(breaks >= first) & (breaks < last)]):
            steps = np.sign(np.diff(values[first : last + 1]))
            turn = grid[first + (steps != steps[0]).argmax()] if steps[0] else grid[inside[0]]
            raise InputError(
                f"The curve is not monotone: it turns or is level near {name} = {figure(turn)}, so "
                f"one {self._record.target.name} may come from several values of {name}. Fit "
                "another --degree, or only the standards on one side of that point."
            )
        start, stop = breaks[breaks < first].max(initial=-1), breaks[breaks >= last]
        return grid[start + 1 : stop.min(initial=len(grid)) + 1], sign

    def tables(self, rows: NewRows, replicates: int, by: str | None) -> Iterator[pl.DataFrame]:
        """For each row, or for each label in the column `by`."""
        whole_number(replicates, "--replicates", 1)
        if by is not None and rows.keep:
            raise InputError("--by gives a row for each sample, so it cannot go with --keep.")
        columns = [role_columns(self._record)["target"], *bands.weight_columns(self._record)]
        batches = replace(rows, keep=rows.keep if by is None else by).batches(columns, "Inverting")
        if by is None:
            for table in batches:
                yield with_kept(table, self._inverted(self._read(table, replicates), table.kept))
            return
        sums = pl.concat(self._summed(table, replicates) for table in batches)
        sums = sums.group_by("sample", maintain_order=True).sum()
        counts, weights, total, y = (sums[name].to_numpy() for name in sums.columns[1:])
        with np.errstate(invalid="ignore"):
            readings = _Readings(
                np.where(np.isnan(weights), y / counts, total / weights), counts, weights
            )
        name = apart_from([by], [*_OWN_COLUMNS, self._record.target.name], " (sample)")[0]
        samples = pl.DataFrame({name: sums["sample"], "replicates": counts.astype(np.int64)})
        yield samples.hstack(self._inverted(readings, samples))

    def _read(self, table: Table, replicates: int) -> _Readings:
        target = self._record.target
        present = table.frame.get_column(target.name).is_not_null().to_numpy()
        y = np.full(table.n_rows, np.nan)
        y[present] = target.on_own_scale.read(table.rows_at(np.flatnonzero(present)))
        weights = bands.given_weights(self._record, table)
        return _Readings(y, np.full(len(y), float(replicates)), weights * replicates)

    def _summed(self, table: Table, replicates: int) -> pl.DataFrame:
        """By sample: the readings, their weight, and y times each."""
        samples, read = table.kept.to_series(), self._read(table, replicates)
        if (unnamed := (samples.fill_null("").str.strip_chars() == "").to_numpy()).any():
            raise InputError(
                f"The --by column {samples.name!r} is empty on "
                f"{table.row_name(int(unnamed.argmax()))}. Fill it in or drop the row."
            )
        parts = read.counts, read.weights, read.weights * read.y, read.counts * read.y
        sums = {str(k): np.where(np.isnan(read.y), 0, part) for k, part in enumerate(parts)}
        frame = pl.DataFrame({"sample": samples.str.strip_chars(), **sums})
        return frame.group_by("sample", maintain_order=True).sum()

    def _inverted(self, readings: _Readings, beside: pl.DataFrame) -> pl.DataFrame:
        target, number, grid, y = self._record.target, self._number, self._grid, readings.y
        with np.errstate(all="ignore"):
            rising = self._sign * self._curve(grid)
            reached = (self._sign * y >= rising[0]) & (self._sign * y <= rising[-1])
            after = np.searchsorted(rising, self._sign * y).clip(1, len(grid) - 1)
            x = _crossing(
                lambda x: self._sign * (self._curve(x) - y) > 0, grid[after - 1], grid[after]
            )
            lower, upper = (self._end(readings, x, side) for side in (-1, 1))
            errors = self._standard_errors(readings, x)
        slack = 1e-9 * (number.high - number.low)
        flags = np.select(
            [np.isnan(y), ~reached, (x < number.low - slack) | (x > number.high + slack)],
            ["missing", "beyond the curve", "extrapolated"],
            "",
        )
        unbounded = reached & np.isinf(upper - lower)
        flags = np.where(
            unbounded, np.where(flags == "", "unbounded", flags + "; unbounded"), flags
        )
        names = apart_from([target.name, number.column], [*_OWN_COLUMNS, *beside.columns], "'")
        found = {names[1]: x, "lower": lower, "upper": upper, "standard_error": errors}
        columns = {names[0]: target.in_own_units(y)}
        columns |= {name: np.where(reached, each, np.nan) for name, each in found.items()}
        return pl.DataFrame(columns, nan_to_null=True).with_columns(flags=pl.Series(flags.tolist()))

    def _variances(self, readings: _Readings, x: Floats, estimates: Floats) -> Floats:
        """Of y − f(x). A reading with no weight gets that of standards near its estimate."""
        found = bands.require_uncertainty(self._record)
        usual = readings.counts * found.weights_for(estimates)
        weights = np.where(np.isnan(readings.weights), usual, readings.weights)
        z = bands.whitened(self._predictor, found, self._rows(x))
        return found.noise**2 / weights + found.score_variances(z)

    def _excluded(self, readings: _Readings, x: Floats, estimates: Floats) -> Mask:
        """Whether each reading is outside the band at its x."""
        fitted, y = self._curve(x), readings.y
        if self._exact:
            variances = self._variances(readings, x, estimates)
            return np.abs(y - fitted) > bands.t_margin(self._record, self._level) * variances**0.5
        lower, upper = self._predictor.ends(fitted, readings.weights / readings.counts, self._level)
        return (y < lower) | (y > upper)

    def _end(self, readings: _Readings, x: Floats, side: int) -> Floats:
        """Infinite where the band holds the reading for as far as the curve can be followed."""
        inner, outer, limit = x.copy(), x.copy(), self._grid[0 if side < 0 else -1]
        step, found = _FIRST_STEP * (self._number.high - self._number.low), np.zeros(len(x), bool)
        while (searching := ~found & (outer != limit)).any():
            inner[searching] = outer[searching]
            outer[searching] = (x + side * step).clip(*self._grid[[0, -1]])[searching]
            found, step = self._excluded(readings, outer, x), 2 * step
        ends = _crossing(lambda trial: self._excluded(readings, trial, x), inner, outer)
        return np.where(found, ends, side * np.inf)

    def _standard_errors(self, readings: _Readings, x: Floats) -> Floats:
        """By the delta method, as textbooks give it: that of y − f(x), over the curve's slope."""
        if not self._exact:
            return np.full(len(x), np.nan)
        step = 1e-5 * (self._number.high - self._number.low)
        above, below = x + step, x - step
        slopes = (self._curve(above) - self._curve(below)) / (above - below)
        return np.asarray(np.sqrt(self._variances(readings, x, x)) / np.abs(slopes))


def as_measurements(data: Any, target: str) -> object:
    """A number, or a list, array or series of them, as a table. Anything else is one already."""
    if isinstance(data, Real):
        data = [data]
    if isinstance(data, list | tuple | np.ndarray) and all(
        isinstance(y, Real | None) for y in data
    ):
        return pl.DataFrame({target: np.array(data, dtype=np.float64)})
    # A pandas Series may instead be one row, with the columns' names as its index.
    is_column = hasattr(data, "to_frame") and target not in getattr(data, "index", ())
    return data.to_frame(target) if is_column else data


def _crossing(is_past: Callable[[Floats], Mask], before: Floats, past: Floats) -> Floats:
    """Bisection, for every row at once."""
    for _ in range(_HALVINGS):
        middle = (before + past) / 2
        over = is_past(middle)
        before, past = np.where(over, before, middle), np.where(over, middle, past)
    return (before + past) / 2


def _only_number(record: Record) -> Number:
    variables, target = record.formula.variables, record.target
    if not target.is_amount:
        held = "classes" if target.classes else "times to an event"
        raise InputError(f"invert needs a measured target, but {target.name!r} holds {held}.")
    names = [column.name for column in record.columns]
    if not variables.columns:
        raise InputError("The model is a constant, so no x can be told from another.")
    if len(names) > 1:
        raise InputError(
            f"invert needs a model of one predictor, but this one uses {listed(names)}. Fit it "
            "again with the others in --ignore."
        )
    if record.columns[0].kind != "number" or variables.categories:
        raise InputError(f"invert needs a plain number as the predictor, unlike {names[0]!r}.")
    return variables.numbers[0]
