"""Bases whose functions each cover one stretch of one column. Several columns add up."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from riata.features.basis import Basis, as_columns, check_size
from riata.support.arrays import Floats
from riata.support.checks import whole_number

_CUBIC = 3


class Gaussian(Basis, frozen=True, tag="gaussian"):
    """Bumps exp(−½((x − centre)/width)²). Both fields hold one list for each column."""

    centres: list[list[float]]
    widths: list[list[float]]

    @classmethod
    def learn(cls, X: object, size: int) -> Self:
        """Up to `size` bumps a column, at quantiles, each as wide as the gaps beside it."""
        centres, widths = [], []
        for distinct in _distinct_values(X, size):
            count = min(size, len(distinct)) if len(distinct) > 1 else 0
            places = _quantiles(distinct, count) if count != 1 else _quantiles(distinct, 3)[1:2]
            centres.append(places.tolist())
            widths.append(
                np.gradient(places).tolist() if count > 1 else [float(distinct.std())] * count
            )
        return cls(centres, widths)

    def expand(self, X: object) -> Floats:
        X = as_columns(X, len(self.centres))
        check_size(len(X), sum(map(len, self.centres)))
        with np.errstate(over="ignore", under="ignore"):
            return np.hstack(
                [
                    np.exp(-0.5 * ((x[:, None] - np.array(centres)) / np.array(widths)) ** 2)
                    for x, centres, widths in zip(X.T, self.centres, self.widths, strict=True)
                ]
            )

    def names(self, columns: Sequence[str]) -> list[str]:
        return _numbered("gaussian", columns, [len(centres) for centres in self.centres])


class Spline(Basis, frozen=True, tag="spline"):
    """B-splines, continued as straight lines beyond the training range.

    A column's B-splines sum to 1, so its first is left out in favour of the intercept.
    """

    knots: list[list[float]]  # For each column: the two ends and the knots between them.
    degrees: list[int]

    @classmethod
    def learn(cls, X: object, size: int) -> Self:
        """Up to `size` terms a column, cubic where that many allow it, with knots at quantiles."""
        knots, degrees = [], []
        for distinct in _distinct_values(X, size):
            count = min(size, len(distinct) - 1)
            degrees.append(min(_CUBIC, count))
            knots.append(_quantiles(distinct, count - degrees[-1] + 2).tolist())
        return cls(knots, degrees)

    def expand(self, X: object) -> Floats:
        X = as_columns(X, len(self.knots))
        check_size(len(X), sum(self._counts()))
        return np.hstack(list(map(_b_splines, X.T, self.knots, self.degrees)))

    def names(self, columns: Sequence[str]) -> list[str]:
        return _numbered("spline", columns, self._counts())

    def _counts(self) -> list[int]:
        return [len(k) + degree - 2 for k, degree in zip(self.knots, self.degrees, strict=True)]


class BoundedSpline(Basis, frozen=True, tag="bounded_spline"):
    """A spline in one column that is level beyond the data, and straight across any wide gap in it.

    `stops` are the least x, both ends of each gap, and the greatest x. The `spline` sees them at
    `places`, where gaps are narrowed, so that one far value does not stretch its functions.
    """

    spline: Spline
    stops: list[float]
    places: list[float]

    @classmethod
    def learn(cls, X: object, size: int) -> Self:
        (x,) = _distinct_values(X, size)
        steps, outer = np.diff(x), 1 + len(x) // 50
        # Half of a knot interval, were the inner values evenly spread.
        widest = (steps[outer:-outer].sum() or steps.sum()) / (2 * min(size, len(x) - 1))
        places = np.append(0, np.minimum(steps, widest).cumsum())
        wide = np.flatnonzero(steps > widest)
        stops = np.r_[0, np.column_stack([wide, wide + 1]).ravel(), len(x) - 1]
        return cls(Spline.learn(places, size), x[stops].tolist(), places[stops].tolist())

    def expand(self, X: object) -> Floats:
        x, stops = as_columns(X, 1)[:, 0], np.array(self.stops)
        values = self.spline.expand(np.interp(x, stops, self.places))
        after = np.searchsorted(stops, x, side="right")
        across = np.flatnonzero((after % 2 == 0) & (after > 0) & (after < len(stops)))
        ends, after = self.spline.expand(self.places), after[across]
        along = ((x[across] - stops[after - 1]) / (stops[after] - stops[after - 1]))[:, None]
        values[across] = (1 - along) * ends[after - 1] + along * ends[after]
        return values

    def names(self, columns: Sequence[str]) -> list[str]:
        return self.spline.names(columns)


def _b_splines(x: Floats, knots: list[float], degree: int) -> Floats:
    from scipy.interpolate import BSpline

    if degree == 0:
        return np.empty((len(x), 0))
    padded = np.pad(knots, degree, mode="edge")
    splines = BSpline(padded, np.eye(len(padded) - degree - 1)[:, 1:], degree)
    inside = np.clip(x, knots[0], knots[-1])
    values: Floats = splines(inside)
    outside = np.flatnonzero(inside != x)
    values[outside] += (x - inside)[outside, None] * splines(inside[outside], nu=1)
    return values


def _distinct_values(X: object, size: int) -> list[Floats]:
    whole_number(size, "size", 1)
    X = as_columns(X)
    whole_number(len(X), "The number of rows", 1)
    return [np.unique(x) for x in X.T]


def _quantiles(distinct: Floats, count: int) -> Floats:
    # Of the distinct values, so that a value repeated many times cannot make two coincide.
    return np.interp(np.linspace(0, len(distinct) - 1, count), np.arange(len(distinct)), distinct)


def _numbered(kind: str, columns: Sequence[str], counts: list[int]) -> list[str]:
    return [
        f"{kind}{k + 1}({column})"
        for column, count in zip(columns, counts, strict=True)
        for k in range(count)
    ]
