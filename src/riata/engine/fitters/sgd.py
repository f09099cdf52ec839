"""`solver="sgd"`: epochs of stochastic steps, checked now and then against the certificate."""

from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from riata.design import Dataset, Sample, scaling_of
from riata.design.dense.matrix import DenseMatrix
from riata.engine.fits import PathArrays
from riata.engine.fitters.certifying import Certifier, certifier_for
from riata.engine.options import SolveOptions
from riata.objective.certificate import with_rounding
from riata.solvers.sgd.driver import StochasticDescent
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.progress import report

# Without `epochs`, a fit gives up after this many, or after about a tenth of a second's worth of
# stored values if that is more. The lams of a path start from each other's answers and get less.
_MOST_EPOCHS, _MOST_WORK = 1000, 1e8
# A check costs up to an epoch, and on small data as much as this many stored values.
_CHECK_COST = 1e5
_EPOCHS_PER_CHECK = 8
# A descent that has diverged starts again with a step this much shorter, a few times at most.
_SHORTENING, _MOST_RESTARTS = 4.0, 12


class StochasticFitter:
    def __init__(self, data: Dataset, options: SolveOptions) -> None:
        self._data, self._options = data, options
        self._sample = sample = _rows_in_memory(data)
        self._squared = options.loss.quadratic
        if self._squared:  # Without a certifier, whose passes would cost as much as a few epochs.
            weights = sample.row_weights()
            weights = weights / weights.sum()
            self._scaling = scaling_of(sample.matrix, weights, options.intercept)
            self._targets = scaling_of(
                DenseMatrix(sample.targets), weights, options.intercept, targets=True
            )
        else:
            self._scaling = self.certifier.scaling
        self._penalty = options.elastic_net(self._scaling.spread)

    @cached_property
    def certifier(self) -> Certifier:
        data = Dataset.of(self._sample, self._data.single_output, self._data.classes)
        return certifier_for(data, replace(self._options, solver="auto"), 100)

    def default_lams(self) -> Floats:
        return self.certifier.default_lams()

    def fit(self, lams: Floats) -> PathArrays:
        """At descending lams."""
        options = self._options
        descent = StochasticDescent(
            self._sample,
            options.loss,
            self._scaling,
            self._penalty,
            options.intercept,
            options.seed,
        )
        budget = max(_MOST_EPOCHS, _MOST_WORK / descent.epoch_cost) / len(lams) ** 0.5
        epochs, ceiling = options.epochs or int(budget) + 1, self._ceiling(descent)
        if len(lams) == 1:
            return self._descend(descent, lams, epochs, ceiling)
        solutions = []
        for done, lam in enumerate(lams):
            self._descend(descent, np.array([lam]), epochs, ceiling)
            solutions.append(descent.solution())
            report("Solving", done + 1, len(lams))
        return self.certifier.certify(lams, *map(np.array, zip(*solutions, strict=True)))

    def _ceiling(self, descent: StochasticDescent) -> float:
        """An objective so far above that of the start that it shows divergence."""
        if self._squared:
            return float(2 * self._targets.spread @ self._targets.spread)
        start = self._certify(descent, np.zeros(1)).objectives[0]
        return float(start + abs(start) + 1)

    def _descend(
        self, descent: StochasticDescent, lams: Floats, epochs: int, ceiling: float
    ) -> PathArrays:
        """Run until the certificate holds, unless the caller fixed the number of epochs."""
        done = restarts = 0
        stride = max(_EPOCHS_PER_CHECK, int(_CHECK_COST / descent.epoch_cost))
        while restarts <= _MOST_RESTARTS:
            run = self._options.epochs or min(max(stride, done // 4), epochs - done)
            descent.run(lams[0], run)
            done += run
            with np.errstate(over="ignore", invalid="ignore"):
                fits = self._certify(descent, lams)
            if not fits.objectives[0] <= ceiling:
                descent.restart(_SHORTENING)
                done, restarts = 0, restarts + 1
            elif done >= epochs or fits.violations[0] <= self._options.tol / 2:
                return fits
        return self._certify(descent, lams)

    def _certify(self, descent: StochasticDescent, lams: Floats) -> PathArrays:
        coefs, centred_intercepts = descent.solution()
        if not self._squared:
            return self.certifier.certify(lams, coefs[None], centred_intercepts[None])
        pulls, losses = descent.measure_squared()
        worst = max(
            self._penalty.violations(pulls[k][None], coefs[k][None], lams, spread)[0]
            for k, spread in enumerate(self._targets.spread)
        )
        spreads = self._targets.spread
        violations = with_rounding(
            np.array([worst]), lams, coefs[None], self._penalty.l1, self._scaling.spread, spreads
        )
        objective = (losses + self._penalty.value(lams, coefs)).sum(keepdims=True)
        centred_intercepts, bounds = self._targets.centre[None], self._options.bounds
        fits = PathArrays.from_standardized(
            lams,
            None,
            coefs[None],
            centred_intercepts,
            self._scaling,
            bounds,
            violations,
            objective,
        )
        varying = np.count_nonzero(self._scaling.spread)
        fits.unique = bool(varying <= self._data.rows - self._options.intercept)
        return fits


def _rows_in_memory(data: Dataset) -> Sample:
    def refuse(*_: Sample) -> NoReturn:
        raise InputError(
            'solver="sgd" draws rows at random, so it needs them all in memory. Use solver="auto".'
        )

    return refuse() if data.blocks is None else data.blocks.reduce(lambda rows: rows, refuse)
