"""A fold's training moments as the whole table's less the held-out rows', to keep none by fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata.design.blocks.blocks import LocalBlocks
from riata.design.moments.moments import Moments, moments_of
from riata.design.sample import Sample
from riata.design.standardized import Scaling
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.triangles import Triangle

# A column that keeps less than this share of its sum of squares loses a digit to the subtraction.
_LEAST_KEPT = 1 / 8
# With more than this share of such columns, one pass over all the training rows is as quick.
_MOST_CANCELLED = 1 / 8


class WholeMoments(NamedTuple):
    """The `Moments` of all the rows, which take half the memory while the folds are fitted."""

    rows: Floats
    weight: Floats
    anchor: Floats
    remainder: Floats
    variance: Floats
    covariance: Triangle

    @classmethod
    def of(cls, moments: Moments) -> "WholeMoments":
        return cls(*moments[:5], Triangle(moments.covariance[0]))


class TrainingRows(LocalBlocks[Sample]):
    """A sample whose weights and those of `held_out` add up to the weights that gave `whole`."""

    def __init__(self, training: Sample, held_out: Sample | None, whole: WholeMoments) -> None:
        super().__init__([training])
        self._held_out, self._whole = held_out, whole

    def moments(self) -> Moments:
        """New ones, which the caller may overwrite."""
        if self._held_out is None:
            vectors, covariance = self._whole[:5], self._whole.covariance.lower()
            return Moments._make([*(field.copy() for field in vectors), covariance[None]])
        found = self._by_subtracting(self._held_out)
        return moments_of(self.blocks[0]) if found is None else found

    def _by_subtracting(self, held_out: Sample) -> Moments | None:
        whole, moments = self._whole, moments_of(held_out)
        weight, columns = self.blocks[0].row_weights().sum(), whole.covariance.shape[1]
        kept, held = weight / whole.weight[0], moments.weight[0] / whole.weight[0]
        if kept < _LEAST_KEPT:
            return None
        # With shares a and b of the weight, and means δ apart: C = a·C_kept + b·C_held + ab·δδᵀ.
        apart = ((whole.anchor - moments.anchor) + (whole.remainder - moments.remainder)) / kept
        apart *= held > 0
        variance = (whole.variance - held * moments.variance) / kept - held * apart**2
        cancelled = np.flatnonzero(kept * variance < _LEAST_KEPT * whole.variance)
        if len(cancelled) > _MOST_CANCELLED * columns or (cancelled >= columns).any():
            return None
        _subtract(whole.covariance.values, kept, held, apart[0], moments.covariance[0])
        moments = Moments(
            whole.rows - moments.rows,
            np.array([weight]),
            whole.anchor.copy(),
            whole.remainder + held * apart,
            variance,
            moments.covariance,
        )
        if len(cancelled):
            self._recompute(moments, cancelled)
        return moments

    def _recompute(self, moments: Moments, chosen: Indices) -> None:
        """From the rows, for columns that vary mostly where held out, as a rare level's may."""
        sample, covariance = self.blocks[0], moments.covariance[0]
        columns = covariance.shape[1]
        own = moments_of(replace(sample, matrix=sample.matrix.take_columns(chosen)))
        for field, exact in zip(moments[2:5], own[2:5], strict=True):
            field[0, chosen] = exact[0, : len(chosen)]
        covariance[chosen], covariance[:, chosen] = 0, 0
        covariance[columns:, chosen] = own.covariance[0, len(chosen) :]
        if len(varying := chosen[moments.variance[0, chosen] > 0]):
            both = Scaling.of(moments.anchor[0], moments.remainder[0], moments.variance[0], columns)
            scaling, weights = both.take(slice(columns)), sample.row_weights() / moments.weight
            values = sample.matrix.take_columns(varying).dense_rows(slice(None))
            centred = scaling.take(varying).apply_centring(values).T * weights
            cross = scaling.apply(sample.matrix).correlate(centred) * scaling.spread
            covariance[varying], covariance[:columns, varying] = cross, cross.T


@kernel
def _subtract(whole: Floats, kept: float, held: float, apart: Floats, part: Floats) -> None:
    """Turn the lower triangle of `part` from the held-out rows' covariances into the others'.

    `whole` has the values of a `Triangle`.
    """
    inverse, start = 1 / kept, 0
    for i in range(len(part)):
        line, total, distance = part[i, : i + 1], whole[start:], held * apart[i]
        for j in range(len(line)):
            line[j] = (total[j] - held * line[j]) * inverse - distance * apart[j]
        start += len(line)
