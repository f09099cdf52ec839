"""What the engine returns: solutions at several lams, in the caller's units."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riata.design import Blocks, Sample, Scaling
from riata.engine.inference import Inference
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices
from riata.support.threads import checkpoint

# Scores, or values of X, held at once.
_CHUNK_VALUES = 2**19


@dataclass(slots=True)
class PathArrays:
    """Only the columns in `support` are held, so a wide path stays small."""

    lams: Floats
    support: Indices | None  # None: all columns
    coefs: Floats  # (lams, outputs, support)
    centred_intercepts: Floats  # (lams, outputs): the score at the centre of the training rows
    intercepts: Floats  # (lams, outputs)
    scaling: Scaling  # of the support
    violations: Floats
    objectives: Floats
    unique: bool = True  # whether the unpenalized solution, if one is here, is the only one
    inference: Inference | None = None  # of the unpenalized solution
    never_penalized: bool = False  # Every penalty weight is 0, so that solution is at every lam.

    @classmethod
    def from_standardized(
        cls,
        lams: Floats,
        support: Indices | None,
        standardized: Floats,
        centred_intercepts: Floats,
        scaling: Scaling,
        bounds: Floats | None,
        violations: Floats,
        objectives: Floats,
    ) -> "PathArrays":
        """θ = β/σ, exactly on its bound wherever β is. `standardized` is used up."""
        if support is not None:
            scaling = scaling.take(support)
        coefs = standardized
        if bounds is None:
            coefs *= scaling.inverse
        else:
            lower, upper = bounds if support is None else bounds[:, support]
            unit = np.where(scaling.spread > 0, scaling.spread, 1)
            coefs = np.clip(standardized * scaling.inverse, lower, upper)
            coefs = np.where(standardized == lower * unit, lower, coefs)
            coefs = np.where(standardized == upper * unit, upper, coefs)
        intercepts = centred_intercepts - coefs @ scaling.centre
        return cls(
            lams, support, coefs, centred_intercepts, intercepts, scaling, violations, objectives
        )

    @classmethod
    def joined(cls, parts: list["PathArrays"]) -> "PathArrays":
        """Fits to the same rows, one after another. Each must have its `support`."""
        supports = [part.support for part in parts if part.support is not None]
        support, firsts = np.unique(np.concatenate(supports), return_index=True)
        scaling = Scaling(*np.hstack([part.scaling for part in parts])).take(firsts)
        coefs = [np.zeros((*part.intercepts.shape, len(support))) for part in parts]
        for whole, part, own in zip(coefs, parts, supports, strict=True):
            whole[..., np.searchsorted(support, own)] = part.coefs
        lams, centred, intercepts, violations, objectives = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("lams", "centred_intercepts", "intercepts", "violations", "objectives")
        )
        return cls(
            lams,
            support,
            np.concatenate(coefs),
            centred,
            intercepts,
            scaling,
            violations,
            objectives,
        )

    @property
    def terms(self) -> Indices:
        """At each lam, the number of columns that some output uses."""
        return np.asarray(self.coefs.any(axis=1).sum(axis=1))

    def take(self, order: Indices) -> "PathArrays":
        return PathArrays(
            self.lams[order],
            self.support,
            self.coefs[order],
            self.centred_intercepts[order],
            self.intercepts[order],
            self.scaling,
            self.violations[order],
            self.objectives[order],
            self.unique,
            self.inference,
            self.never_penalized,
        )

    def scores(self, sample: Sample, rows: Indices) -> Iterator[tuple[Sample, Floats]]:
        """Some of the rows, a few at a time, with scores on the axes (lams, outputs, rows)."""
        if self.support is not None:
            sample = replace(sample, matrix=sample.matrix.take_columns(self.support))
        lams, outputs, columns = self.coefs.shape
        # In standardized form, where a large offset in a column costs no digits.
        coefs = (self.coefs * self.scaling.spread).reshape(lams * outputs, columns)
        per_row = max(lams * outputs, sample.matrix.stored // max(len(sample.targets), 1))
        # Enough rows to repay reading the coefficients, without taking more room than they do.
        step = max(_CHUNK_VALUES // per_row, min(lams * outputs, 16))
        for start in range(0, len(rows), step):
            checkpoint()
            part = sample.take(rows[start : start + step])
            scores = self.scaling.apply(part.matrix).times(coefs, self.centred_intercepts.ravel())
            scores = scores.reshape(lams, outputs, len(part.targets))
            yield part, scores if part.offset is None else scores + part.offset.T

    def all_scores(self, sample: Sample, rows: Indices | None = None) -> Floats:
        """`scores` as one array; by default, of every row."""
        rows = np.arange(len(sample.targets)) if rows is None else rows
        pieces = [scores for _, scores in self.scores(sample, rows)]
        return np.concatenate([np.empty((*self.intercepts.shape, 0)), *pieces], axis=2)

    def mean_deviance(self, blocks: Blocks[Sample], loss: Loss) -> Floats:
        """From the rows themselves: (lams, targets) for squared loss, otherwise (lams, 1)."""
        sums = blocks.reduce(partial(self._deviance_sums, loss), operator.add)
        means: Floats = sums[:-1] / sums[-1]
        return means

    def _deviance_sums(self, loss: Loss, sample: Sample) -> Floats:
        separate = loss.quadratic
        sums = np.zeros((len(self.lams) + 1, sample.targets.shape[1] if separate else 1))
        for part, scores in self.scores(sample, np.flatnonzero(sample.row_weights())):
            targets, weights = part.targets.T, part.row_weights()
            if separate:
                sums[:-1] += (scores - targets) ** 2 @ weights
            else:
                sums[:-1, 0] += loss.total_deviance(targets, scores, weights)
            sums[-1] += weights.sum()
        return sums
