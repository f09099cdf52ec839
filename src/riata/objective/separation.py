"""Whether a likelihood has no finite maximum, decided from the rows alone.

It has none exactly if some direction d in the coefficients harms no row and helps one: Ad ≥ 0 and
Ad ≠ 0, where each row of A is one of the loss's `orderings`. The linear program max Σ(Ad) subject
to Ad ≥ 0 and |d| ≤ 1 finds such a d. Only rows that some d has harmed are ever given to it, so the
others are just read in passes, and a d counts only once every row has been checked against it.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from riata.design import Blocks, Sample, Scaling
from riata.design.sparse.matrix import SparseMatrix
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices, Mask
from riata.support.threads import checkpoint

# Rows of A, and d, have a largest entry of 1. A margin Ad is then a tie if it is within rounding
# error of 0, and is clear if it is beyond the tolerance of the linear program.
_TIE, _CLEAR = 1e-12, 1e-8
_PROGRAM_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
# In a guess, entries below this share of the largest are the noise of the fit that made it.
_NOISE = 1e-6
# Values of X converted at once, and the rows that are enough to show a column's typical values.
_CHUNK_VALUES, _TYPICAL_ROWS = 2**19, 256
# Each round adds this many rows, and two for each coefficient, so a dozen rounds are usual.
_ROWS_ADDED, _MOST_ROUNDS = 100, 200


class Freedom(NamedTuple):
    """Some columns, and which of their coefficients, and then the intercept, have no bound."""

    columns: Indices
    may_fall: Mask
    may_rise: Mask


def is_separable(
    blocks: Blocks[Sample],
    loss: Loss,
    freedom: Freedom,
    scaling: Scaling,
    guesses: Sequence[Floats],
) -> bool:
    """`guesses` are likely directions, as (outputs, columns + 1) in the units of `scaling`."""
    rows = _Rows.of(blocks, loss, freedom, scaling)
    limits = np.array([-1.0 * freedom.may_fall, 1.0 * freedom.may_rise])
    limits[:, :-1] *= scaling.spread > 0
    limits = np.tile(limits, len(guesses[0]))
    for guess in guesses:
        if rows.margins(rows.direction_of(guess, scaling).clip(*limits)).separate:
            return True

    from scipy.optimize import linprog

    total = blocks.reduce(rows.total, operator.add)
    held = sparse.csr_array((0, len(total)))
    for _ in range(_MOST_ROUNDS):
        bounds = np.zeros(held.shape[0])
        found = linprog(-total, -held, bounds, bounds=limits.T, options=_PROGRAM_OPTIONS)
        if not found.success or -found.fun <= _CLEAR:
            return False
        margins = rows.margins(found.x)
        if margins.least.min(initial=0) >= min(-_CLEAR, 2 * (held @ found.x).min(initial=0)):
            return _holds_exactly(rows, found.x, margins, limits)
        held = sparse.vstack([held, margins.harmed], format="csr")
    return False


def _holds_exactly(rows: "_Rows", direction: Floats, margins: "_Margins", limits: Floats) -> bool:
    """Turn the slight harm that the program tolerates into ties. A true overlap leaves no d."""
    moving = np.flatnonzero(direction)
    ties = np.empty((0, len(moving)))
    for _ in range(_MOST_ROUNDS):
        if not len(margins.least) or margins.most <= _CLEAR:
            break
        ties = np.vstack([ties, margins.harmed[:, moving].toarray()])
        direction[moving] -= np.linalg.lstsq(ties, ties @ direction[moving], _TIE / 100)[0]
        direction *= np.sign(direction) == np.sign(direction.clip(*limits))
        margins = rows.margins(direction)
    return margins.separate


class _Margins(NamedTuple):
    """The largest entry of Ad; and the most negative ones, with their rows of A."""

    most: float
    least: Floats
    harmed: Any

    @property
    def separate(self) -> bool:
        return self.most > _CLEAR and not len(self.least)

    def merge(self, other: "_Margins") -> "_Margins":
        least = np.append(self.least, other.least)
        kept = _lowest(least, self.harmed.shape[1])
        harmed = sparse.vstack([self.harmed, other.harmed], format="csr")[kept]
        return _Margins(max(self.most, other.most), least[kept], harmed)


def _lowest(margins: Floats, coefficients: int) -> Indices:
    harmed = np.flatnonzero(margins < -_TIE)
    return harmed[np.argsort(margins[harmed], kind="stable")[: _ROWS_ADDED + 2 * coefficients]]


@dataclass
class _Rows:
    """A, from columns scaled by their typical values, since one far value would set a spread."""

    blocks: Blocks[Sample]
    loss: Loss
    columns: Indices
    centre: Floats
    scale: Floats
    intercept: bool

    @classmethod
    def of(cls, blocks: Blocks[Sample], loss: Loss, freedom: Freedom, scaling: Scaling) -> "_Rows":
        columns, intercept = freedom.columns, bool(freedom.may_rise[-1])
        values = blocks.reduce(partial(_some_rows, columns), lambda *two: _thinned(np.vstack(two)))
        centre = np.sort(values, axis=0)[len(values) // 2] * intercept
        distances = np.sort(np.abs(values - centre), axis=0)
        # The upper quartile of those that are not 0.
        places = len(values) - 1 - (np.count_nonzero(distances, axis=0) + 2) // 4
        scale = distances[places.clip(0), np.arange(len(columns))]
        scale = np.where(scale > 0, scale, np.where(scaling.spread > 0, scaling.spread, np.inf))
        return cls(blocks, loss, columns, centre, scale, intercept)

    def direction_of(self, guess: Floats, scaling: Scaling) -> Floats:
        slopes = np.nan_to_num(guess[:, :-1]) * scaling.inverse
        constants = np.nan_to_num(guess[:, -1]) + slopes @ (self.centre - scaling.centre)
        direction = np.column_stack([slopes * np.nan_to_num(self.scale, posinf=0), constants])
        direction /= np.abs(direction).max() or 1.0
        return np.where(np.abs(direction) > _NOISE, direction, 0).ravel()

    def margins(self, direction: Floats) -> _Margins:
        return self.blocks.reduce(partial(self._margins, direction), _Margins.merge)

    def total(self, sample: Sample) -> Floats:
        """The sum of the rows of A."""
        total = np.zeros((len(self.columns) + 1, sample.targets.shape[1]))
        for rows, contrasts, places in self._chunks(sample):
            total += (rows[places].T @ contrasts).toarray()
        return total.T.ravel()

    def _margins(self, direction: Floats, sample: Sample) -> _Margins:
        found = _Margins(0.0, np.empty(0), sparse.csr_array((0, len(direction))))
        table = direction.reshape(sample.targets.shape[1], -1).T
        for rows, contrasts, places in self._chunks(sample):
            margins = contrasts.multiply((rows @ table)[places]).sum(axis=1)
            worst = _lowest(margins, len(direction))
            signs, own = contrasts[worst], rows[places[worst]]
            parts = [own.multiply(signs[:, [k]]) for k in range(table.shape[1])]
            found = found.merge(_Margins(margins.max(), margins[worst], sparse.hstack(parts)))
        return found

    def _chunks(self, sample: Sample) -> Iterator[tuple[Any, Any, Indices]]:
        """Scaled rows of [X 1]; and for each ordering, its ±1 on the outputs and its row."""
        used, outputs = np.flatnonzero(sample.row_weights()), sample.targets.shape[1]
        per_row = sample.matrix.stored // max(len(sample.targets), 1) + outputs
        step = max(_CHUNK_VALUES // (per_row * outputs), 1)
        for start in range(0, len(used), step):
            checkpoint()
            part = sample.take(used[start : start + step])
            matrix = part.matrix.take_columns(self.columns).shifted(self.centre)
            held = matrix.by_row if isinstance(matrix, SparseMatrix) else None
            rows = sparse.csr_array(matrix.dense_rows(slice(None)) if held is None else held)
            constant = np.full((rows.shape[0], 1), float(self.intercept))
            rows = sparse.hstack([rows * (1 / self.scale), constant], format="csr")
            sizes = abs(rows).max(axis=1).toarray().reshape(-1, 1)
            rows = sparse.csr_array(rows * (1 / np.where(sizes > 0, sizes, 1)))
            places, higher, lower = self.loss.orderings(part.targets)
            units = sparse.eye_array(outputs + 1, outputs, format="csr")
            yield rows, units[higher] - units[lower], places


def _some_rows(columns: Indices, sample: Sample) -> Floats:
    used = _thinned(np.flatnonzero(sample.row_weights()), len(columns))
    rows = sample.matrix.take_rows(used).take_columns(columns).dense_rows(slice(None))
    return np.asarray(rows, dtype=np.float64)


def _thinned(rows: Any, width: int = 0) -> Any:
    most = np.clip(8 * _CHUNK_VALUES // (width or rows.shape[-1] or 1), 9, _TYPICAL_ROWS)
    return rows[:: -(-len(rows) // most) or 1]
