"""The tables that a smooth model may use, and the shapes that each is expected to have.

Each table is a sum of parts. A part is some functions on the table's cells, scaled so that rougher
ones are smaller, whose coefficients share one variance. Only predictors decide any of this.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

import numpy as np

from riata.features.expansion import Predictors
from riata.features.knots import Axis, Pair
from riata.support.arrays import Floats, Indices

# The k-th cosine of a curve is scaled by k to minus this power: between a random walk (1) and a
# cubic spline (2). A pair has few knots, so its shape is left freer.
_DECAY, _PAIR_DECAY = 1.3, 0.9
# Knots lie at quantiles, moved this share of the way toward even spacing so that tails get some.
_EVENNESS = 0.3
# To a straight part, no gap between values is wider than this share of the inner values' range.
_WIDEST_GAP = 0.25
# Beyond the middle 95% of the rows by this share of their range, which is 3.5 deviations of a
# Gaussian, it also grows only as a logarithm, on the scale of the second share.
_FENCE, _TAIL = 0.4, 0.1
# In a pair, a category's other levels share one cell, with no effect.
_PAIR_LEVELS = 12


class PartKind(IntEnum):
    CONSTANT = 0
    POWER = 1  # of the number as it is, standing in for the linear model
    STRAIGHT = 2  # the same, but for far values
    CURVE = 3
    LEVELS = 4
    GAP = 5
    PAIR = 6


@dataclass(frozen=True, eq=False)
class Part:
    """`functions` has a row of cell values for each; over the rows, their variances sum to 1."""

    table: Axis | Pair | None
    kind: PartKind
    functions: Floats

    @cached_property
    def cells(self) -> Indices | None:
        """If each function is 1 in one cell and 0 in the others, those cells."""
        is_plain = self.kind == PartKind.LEVELS and len(self.functions) > 1
        return self.functions.argmax(axis=1) if is_plain else None


@dataclass(frozen=True, eq=False)
class Input:
    """One column's own table, and its coarser side of any pair's.

    A number's own table has one more cell than `axis`, for its gaps. `mass` is the share of the
    rows at each place on `axis`.
    """

    axis: Axis
    parts: list[Part]
    mass: Floats
    side: Axis
    side_functions: Floats

    def values(self, predictors: Predictors) -> Floats | Indices:
        numbers = predictors.numbers.shape[1]
        place = self.axis.input
        return (
            predictors.numbers[:, place]
            if place < numbers
            else predictors.slots[:, place - numbers]
        )


CONSTANT = Part(None, PartKind.CONSTANT, np.ones((1, 1)))


def number_input(
    place: int, x: Floats, ends: tuple[float, float], sizes: tuple[int, int], degree: int
) -> Input:
    """`sizes` are the most knots for its own table and for a pair's; `ends` are its range."""
    distinct, counts = np.unique(np.append(x[~np.isnan(x)], ends), return_counts=True)
    if len(distinct) == 1:  # Only its gaps tell anything.
        distinct, counts = (
            np.append(distinct, np.nextafter(distinct, np.inf) + 1),
            np.append(counts, 1),
        )
    positions, gaps = _tamed(distinct, counts), float(np.isnan(x).mean())
    axis, straight, mass = _axis(place, distinct, counts, positions, sizes[0])
    knots = np.array(axis.knots)

    def part(kind: PartKind, functions: Floats) -> Part:
        return Part(axis, kind, np.pad(_standardized(functions, mass), ((0, 0), (0, 1))))

    unit = (knots - mass @ knots) / np.ptp(knots)
    parts = [part(PartKind.POWER, unit[None] ** k) for k in range(1, min(degree + 1, len(knots)))]
    parts.append(part(PartKind.STRAIGHT, straight[None]))
    if len(knots) > 2:
        parts.append(part(PartKind.CURVE, _cosines(len(knots), _DECAY)))
    if gaps:
        parts.append(Part(axis, PartKind.GAP, np.eye(len(knots) + 1)[-1:] * 2))
    own_mass = mass
    side, straight, mass = _axis(place, distinct, counts, positions, sizes[1])
    functions = _standardized(straight[None], mass)
    if side.size > 2:
        functions = np.vstack([functions, _standardized(_cosines(side.size, _PAIR_DECAY), mass)])
    return Input(axis, parts, own_mass, side, _principal(_standardized(functions, mass), mass))


def category_input(place: int, slots: Indices, slot_count: int) -> Input:
    """In a pair, only its commonest levels have cells of their own."""
    mass = np.bincount(slots, minlength=slot_count) / len(slots)
    axis, present = Axis(place, cells=list(range(slot_count))), np.flatnonzero(mass)
    parts = [Part(axis, PartKind.LEVELS, _levels(mass, present, centred=False))]
    common = np.argsort(-mass, kind="stable")[: min(len(present), _PAIR_LEVELS)]
    cells = np.full(slot_count, len(common))
    cells[common] = np.arange(len(common))
    side_mass = np.bincount(cells, mass).astype(np.float64)
    return Input(
        axis,
        parts,
        mass,
        Axis(place, cells=cells.tolist()),
        _principal(_levels(side_mass, np.arange(len(common)), centred=True), side_mass),
    )


def pair_part(first: Input, second: Input) -> Part:
    """Products of the two sides' functions, without the faintest."""
    pair, a, b = Pair(first.side, second.side), first.side_functions, second.side_functions
    products = (a[:, None, :, None] * b[None, :, None, :]).reshape(len(a) * len(b), pair.size)
    ranks = [
        np.arange(len(f)) if each.side.knots else np.zeros(len(f), np.intp)
        for each, f in ((first, a), (second, b))
    ]
    rough = np.add.outer(*ranks).ravel()
    most = max(len(first.side.knots), len(second.side.knots))
    return Part(pair, PartKind.PAIR, products[rough < max(most, 1)])


def _tamed(distinct: Floats, counts: Indices) -> Floats:
    """Positions from 0 to 1, in which far values do not dwarf the others."""
    gaps, outer = np.diff(distinct), max(1, len(distinct) // 50)
    if len(distinct) > 4:
        gaps = np.minimum(gaps, _WIDEST_GAP * gaps[outer:-outer].sum())
    x = np.append(0, gaps.cumsum())
    low, high = x[np.searchsorted(counts.cumsum(), np.array([0.025, 0.975]) * counts.sum())]
    if high > low:
        fence, reach = _FENCE * (high - low), _TAIL * (high - low)
        inner = x.clip(low - fence, high + fence)
        x = inner + reach * np.arcsinh((x - inner) / reach)
    return np.asarray((x - x[0]) / np.ptp(x))


def _axis(
    place: int, distinct: Floats, counts: Indices, positions: Floats, most: int
) -> tuple[Axis, Floats, Floats]:
    """Knots at some of the values; their positions; and the share of the rows at each."""
    chosen = np.arange(len(distinct))
    if len(distinct) > most:
        # Roots keep one very common value from taking most of the knots.
        roots = np.sqrt(counts)
        ranks = np.append(0, np.cumsum(roots[1:] + roots[:-1]))
        along = (1 - _EVENNESS) * ranks / ranks[-1] + _EVENNESS * positions
        chosen = np.unique(
            np.interp(np.linspace(0, 1, most), along, chosen).round().astype(np.intp)
        )
    axis = Axis(place, knots=distinct[chosen].tolist())
    cells, shares = axis.spread(distinct)
    mass = np.bincount(cells.ravel(), (shares * counts).ravel(), axis.size)
    return axis, positions[chosen], mass / mass.sum()


@cache
def _cosines(knots: int, decay: float) -> Floats:
    orders = np.arange(1, knots)[:, None]
    return np.asarray(np.cos(np.pi * orders * (np.arange(knots) + 0.5) / knots) / orders**decay)


def _standardized(functions: Floats, mass: Floats) -> Floats:
    centred = functions - (functions @ mass)[:, None]
    return np.asarray(centred / np.sqrt((centred**2 @ mass).sum()))


def _principal(functions: Floats, mass: Floats) -> Floats:
    """Mixtures of them with the same prior that are uncorrelated over the rows, largest first."""
    sizes, mixtures = np.linalg.eigh(functions * mass @ functions.T)
    return np.asarray(mixtures.T[sizes > 1e-9 * sizes[-1]][::-1] @ functions)


def _levels(mass: Floats, own: Indices, centred: bool) -> Floats:
    """A function for each of the cells in `own`; just one where they are two sides of a coin."""
    functions = np.eye(len(mass))[own]
    if len(own) == 2 == np.count_nonzero(mass):
        return np.asarray(2 * (functions[1:] * mass[own[0]] - functions[:1] * mass[own[1]]))
    return functions - (mass[own, None] * (mass > 0) if centred else 0)
