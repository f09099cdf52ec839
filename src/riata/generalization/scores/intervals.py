"""Prediction intervals from held-out residuals."""

import bisect
import math
from numbers import Real
from typing import Self

import msgspec
import numpy as np

from riata.generalization.scores.metrics import effective_rows, weighted_quantiles
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError

# Keeping only this many order statistics adds at most 0.1 points to the coverage...
_KEPT = 1000
# ...and in a band at most one, and none at the usual levels.
_KEPT_IN_BAND = 200
# A band of this many rows fixes its coverage to 2.5 points, and its neighbours steady it further.
_BAND_ROWS, _MOST_BANDS = 150, 20
# A band also needs this many groups. However few they are, their rows may support a level of 99%.
_BAND_GROUPS, _LEAST_COUNT = 40, 100


class Band(msgspec.Struct, frozen=True):
    """Sorted signed residuals of the `count` rows whose predictions are around this one."""

    prediction: float
    count: int
    residuals: list[float]

    def __post_init__(self) -> None:
        _check_sorted(self.residuals, min(self.count, _KEPT_IN_BAND) or 1, -np.inf)

    def ends(self, level: float) -> tuple[float, float] | None:
        """Each leaves out at most half of the rest. None if there are too few rows for that."""
        upper = _place(self.count, len(self.residuals), (1 + level) / 2)
        if upper is None:
            return None
        # Kept ranks are the last of their runs, so the mirror image is one further down.
        lower = len(self.residuals) - 1 - upper - (self.count > len(self.residuals))
        return self.residuals[max(lower, 0)], self.residuals[upper]


class Residuals(msgspec.Struct, frozen=True, omit_defaults=True):
    """Sorted absolute held-out residuals: all `count` of them, or evenly spaced ones.

    Attributes:
        bands: With enough rows, the same by size of prediction, and with their signs.
        weight_power, usual_weight: Residuals were multiplied by (weight / usual_weight) to this
            power, where heavier rows proved more precise.
    """

    count: int
    sizes: list[float]
    bands: list[Band] = []
    weight_power: float = 0.0
    usual_weight: float = 1.0

    def __post_init__(self) -> None:
        _check_sorted(self.sizes, min(self.count, _KEPT), 0)
        _check_sorted([band.prediction for band in self.bands], len(self.bands), -np.inf)
        if not (0 <= self.weight_power <= 0.5 and self.usual_weight > 0):
            raise ValueError("the residuals' scale is out of range")

    @classmethod
    def of(
        cls, residuals: Floats, predictions: Floats, weights: Floats, groups: Indices | None = None
    ) -> Self:
        """`weights` are as the table had them. Coverage is of rows drawn by their weight.

        Rows of one of the `groups` tend to miss together, so they count for little more than one.
        """
        if not len(residuals):
            return cls(0, [])
        shares = weights / weights.max()
        usual = float(weighted_quantiles(weights, shares, np.array([0.5]))[0])
        power = _weight_power(residuals, weights)
        residuals = residuals * (weights / usual) ** power
        groups = np.arange(len(residuals)) if groups is None else groups
        distinct = len(np.unique(groups))
        count, sizes = _order_statistics(
            np.abs(residuals), shares, _KEPT, max(distinct, _LEAST_COUNT)
        )
        order, bands = np.argsort(predictions, kind="stable"), []
        if number := min(
            round(effective_rows(shares)) // _BAND_ROWS, distinct // _BAND_GROUPS, _MOST_BANDS
        ):
            # Equal predictions share a band, or the order of the rows would decide theirs.
            edges = weighted_quantiles(predictions, shares, np.arange(1, number) / number)
            cuts = np.unique(np.searchsorted(predictions[order], edges, side="right"))
            for rows in np.split(order, _spaced(cuts.tolist(), len(order))):
                own = max(len(np.unique(groups[rows])), _BAND_GROUPS)
                kept = _order_statistics(residuals[rows], shares[rows], _KEPT_IN_BAND, own)
                bands.append(Band(float(np.median(predictions[rows])), *kept))
        return cls(count, sizes, bands, power, usual if power else 1.0)

    def half_width(self, level: float) -> float:
        """The ⌈level·(m + 1)⌉-th smallest of the m residuals.

        A new residual that is exchangeable with them is at most that with probability `level`.
        """
        if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"--interval is {level!r}. Give a level between 0 and 1, such as 0.9.")
        if (place := _place(self.count, len(self.sizes), level)) is None:
            highest = math.floor(1e6 * self.count / (self.count + 1)) / 1e6
            raise InputError(
                f"{self.count:,} held-out rows support intervals up to a level of {highest:g}, "
                f"not {level:g}. Lower --interval, or fit on more rows."
            )
        return self.sizes[place]

    def reach(self, level: float, predictions: Floats) -> tuple[Floats, Floats]:
        """How far below and above each prediction its interval goes, at the usual weight."""
        width, ends = self.half_width(level), [band.ends(level) for band in self.bands]
        if not ends or None in ends:
            return np.full(len(predictions), width), np.full(len(predictions), width)
        centres, (lower, upper) = [band.prediction for band in self.bands], np.array(ends).T
        below, above = (np.interp(predictions, centres, side) for side in (-lower, upper))
        return np.maximum(below, 0), np.maximum(above, 0)


def _spaced(cuts: list[int], rows: int) -> list[int]:
    """Without the cuts that ties have left too near the one before, or the end."""
    kept = [0]
    for cut in cuts:
        if min(cut - kept[-1], rows - cut) >= _BAND_ROWS // 2:
            kept.append(cut)
    return kept[1:]


def _weight_power(residuals: Floats, weights: Floats) -> float:
    """½ if weights are inverse variances, 0 if they say nothing of precision, or between."""
    used = residuals != 0
    x, y = np.log(weights[used]), np.log(np.abs(residuals[used]))
    if len(x) < 10 or not np.ptp(x):
        return 0.0
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    error = np.sqrt(np.mean((y - slope * x) ** 2) / (x @ x))
    return float(min(-slope, 0.5)) if -slope > 3 * error else 0.0


def _order_statistics(
    values: Floats, weights: Floats, most: int, groups: int
) -> tuple[int, list[float]]:
    """The effective number of rows, and evenly spaced ones of so many equal rows."""
    count = max(1, min(round(effective_rows(weights)), groups))
    levels = np.array(_ranks(count, min(count, most))) / count
    return count, weighted_quantiles(values, weights, levels).tolist()


def _place(count: int, kept: int, level: float) -> int | None:
    rank = max(1, math.ceil(level * (count + 1) - 1e-9))
    return None if rank > count else bisect.bisect_left(_ranks(count, kept), rank)


def _ranks(count: int, kept: int) -> list[int]:
    return [-(-count * i // kept) for i in range(1, kept + 1)]


def _check_sorted(values: list[float], length: int, least: float) -> None:
    if len(values) != length or (np.diff(values, prepend=least) < 0).any():
        raise ValueError("the residuals are not a sorted list of the stated length")
