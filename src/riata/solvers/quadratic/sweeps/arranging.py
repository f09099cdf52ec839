"""Columns in the order and the precision in which they are swept, and their moments."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design.standardized import Standardized
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps.dense_columns import turn_standardized
from riata.solvers.quadratic.sweeps.difficulty import plan_by_density
from riata.solvers.quadratic.sweeps.packs import Singles, filled, larger, load, store
from riata.solvers.quadratic.sweeps.set_rows import find_sets
from riata.solvers.quadratic.sweeps.sets import Indicators
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel

# A centred sum of squares below this share of the plain one is mostly rounding error.
_LEAST_CENTRED = 1e-5
# Rows of dense columns that are copied at once, and stay in the cache meanwhile.
_STRIP = 64

_ONE = np.uintp(1)


class Columns(NamedTuple):
    """V. By default the sets of indicators come last, the largest last of all.

    Within each, and among the others, the shortest come first, so that the processor foresees each
    loop's end.
    """

    order: Indices
    starts: Indices
    places: NDArray[Any] | None
    values: Singles
    sets: Indices  # 0; the end of the lone columns; and the end of each set of indicators
    constant: Singles  # a column of ones, scaled as the others are
    indicators: Indicators

    @property
    def rows(self) -> int:
        return len(self.constant)

    def are_flat_for(self, lams: int) -> bool:
        """Whether packs hold only one value. Dense columns pass by whole tiles of packs."""
        return lams == 1 and self.places is not None

    def plan(self) -> tuple[Floats, Mask]:
        """For each column, its share of its best step, and whether it is shuffled."""
        densities = np.diff(self.starts) / self.rows
        shares, shuffled = plan_by_density(densities, self.places is not None)
        shares[self.sets[1] :], shuffled[self.sets[1] :] = 1, False
        return shares, shuffled

    @classmethod
    def of(
        cls, lines: Lines, row_scales: Floats, scales: Floats, order: Indices | None = None
    ) -> "Columns":
        lengths, numbers = np.diff(lines.starts), np.zeros(0, np.intp)
        if order is None:
            order = np.argsort(lengths.clip(max=2**16 - 1).astype(np.uint16), kind="stable")
            if lines.places is not None:
                numbers = find_sets(lines.starts, lines.places, len(row_scales))
        sets = np.array([0, len(order)])
        if numbers.any():
            sizes = np.bincount(numbers)
            ranked = np.append(0, 1 + np.argsort(sizes[1:], kind="stable"))
            order = order[np.argsort(np.argsort(ranked)[numbers[order]], kind="stable")]
            sets = np.append(0, sizes[ranked].cumsum())
        starts = np.append(0, np.cumsum(lengths[order]))
        places = None if lines.places is None else np.empty(starts[-1], np.uint32)
        values = np.empty(starts[-1], np.float32)
        _arrange(*lines, order, row_scales, scales, places, values)
        indicators = Indicators.of(starts, places, values, sets, len(row_scales))
        return cls(order, starts, places, values, sets, row_scales.astype(np.float32), indicators)

    @classmethod
    def centred(cls, design: Standardized, row_order: Indices | None) -> "Columns":
        """Dense columns as they are standardized, which keeps their digits."""
        rows, count = design.matrix.shape
        lines = np.empty((count, rows), np.float32)
        for top in range(0, rows, _STRIP):
            strip = slice(top, top + _STRIP)
            part = design.matrix.take_rows(strip if row_order is None else row_order[strip])
            turn_standardized(part.dense_rows(slice(None)), design.mean, design.inverse, lines, top)
        stored = np.arange(count + 1) * rows, None, lines.ravel(), np.array([0, count])
        constant = np.ones(rows, np.float32)
        return cls(np.arange(count), *stored, constant, Indicators.of(*stored, rows))


@kernel
def _arrange(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    order: Indices,
    row_scales: Floats,
    scales: Floats,
    new_places: NDArray[Any] | None,
    new_values: Singles,
) -> None:
    """Copy the columns in that order, scaled."""
    at = np.uintp(0)
    for j in order:
        start, scale = np.uintp(starts[j]), scales[j]
        for entry in range(start, np.uintp(starts[j + 1])):
            i = entry - start if places is None else np.uintp(places[entry])
            new_values[at] = values[entry] * scale * row_scales[i]
            if new_places is not None:
                new_places[at] = i
            at += _ONE


@kernel
def fill_moments(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    sets: Indices,
    weights: Singles,
    centring: Singles,
    means: Singles,
    diagonal: Singles,
) -> None:
    """cⱼ = Σᵢ wᵢvᵢⱼ · `centring`, which is 1/√Σw or 0; and Σᵢ wᵢvᵢⱼ², less cⱼ² outside the sets."""
    for j in range(sets[0], sets[-1]):
        # Two sums of each kind, which need not wait for each other.
        first = second = other_first = other_second = filled(0)
        start = np.uintp(starts[j])
        for entry in range(start, np.uintp(starts[j + 1])):
            value = filled(values[entry])
            weighted = value * load(weights, entry - start if places is None else places[entry])
            first, other_first = other_first + weighted, first
            second, other_second = other_second + weighted * value, second
        first, second = (first + other_first) * load(centring, 0), second + other_second
        centred = larger(second - first * first, second * filled(_LEAST_CENTRED))
        store(means, j, first)
        store(diagonal, j, centred if j < sets[1] else second)
