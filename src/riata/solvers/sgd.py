"""Stochastic gradient descent with variance reduction (sparse proximal SAGA).

Each step draws a row i, with probability pᵢ, and changes only the coefficients of its stored values:

    βⱼ ← prox(βⱼ + step · ((rᵢ − remembered rᵢ)·zᵢⱼ·wᵢ/pᵢ + pullⱼ/qⱼ))

r is the residual, pull is Σᵢ wᵢzᵢⱼ·(remembered rᵢ), and qⱼ is the chance that a step touches column
j. The step is unbiased and its noise vanishes at the optimum, so a constant step size converges.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design import Sample, Scaling
from riata.objective import Loss, Penalty
from riata.solvers.lines import Lines
from riata.solvers.proximal import soft_threshold
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.threads import checkpoint

# The step as a share of 1 / (the largest curvature of one draw): the most that SAGA's proof allows.
_STEP = 1 / 3
# A sparse column is centred if mean² exceeds this share of its variance. Rows with a fifth of the
# weight then hold a value, so filling in the rest costs little. Others are nearly centred already.
_CENTRED = 0.25
# Stored values in one kernel call: about 30 ms, so that Ctrl-C is prompt.
_WORK_PER_CALL = 2e7
# A step costs as much as this many stored values, however short its row.
_STEP_COST = 30

_LOSSES = ("squared", "logistic", "multinomial", "poisson")
_SQUARED, _LOGISTIC, _MULTINOMIAL, _POISSON = range(4)


class StochasticDescent:
    """Holds the coefficients and the remembered residuals, from one lam to the next."""

    def __init__(
        self, sample: Sample, loss: Loss, scaling: Scaling, penalty: Penalty, intercept: bool, seed: int
    ) -> None:  # fmt: skip
        self._loss, self._scaling, self._penalty = _LOSSES.index(loss.name), scaling, penalty
        self._generator = np.random.default_rng(seed)
        self._weights = weights = sample.row_weights() / sample.row_weights().sum()
        self._lines, self._centre, self._uncentred = _centred_rows(sample, scaling)
        rows, outputs = sample.targets.shape
        self.epoch_cost = outputs * (len(self._lines.values) + _STEP_COST * rows)

        self._targets, self._first_levels = np.ascontiguousarray(sample.targets), np.zeros(outputs)
        self._offset = np.zeros((1, outputs)) if sample.offset is None else sample.offset.copy()
        if intercept and self._loss == _SQUARED:  # Centred, so that an offset costs no digits.
            self._targets = self._targets - self._targets[weights.argmax()]
        if intercept:
            self._first_levels = loss.link(weights @ self._targets)
            self._first_levels -= 0 if sample.offset is None else weights @ sample.offset
        self._intercept = intercept
        self._plan_draws()
        self.restart()

    def _plan_draws(self) -> None:
        """Draw rows in proportion to their curvature, so that heavy ones do not limit the step."""
        weights, inverse = self._weights, self._scaling.inverse
        curvature = (_squared_lengths(*self._lines, self._centre, inverse) + 1) * weights
        if self._loss == _POISSON:  # Unbounded; but a row's mean should end up near its count.
            curvature *= self._targets[:, 0] + max(
                weights @ self._targets[:, 0], not self._intercept
            )
        else:
            curvature *= (1.0, 0.25, 0.5)[self._loss]
        self._epoch = np.count_nonzero(weights)
        tickets = np.ceil(curvature * (self._epoch / curvature.sum())).astype(np.intp)
        self._pool = np.repeat(np.arange(len(weights)), tickets)
        inverse_chance = len(self._pool) / np.maximum(tickets, 1)
        self._boosts = weights * inverse_chance
        self._step = _STEP / (curvature * inverse_chance).max()
        starts, places, _ = self._lines
        self._rarity = np.ones(len(inverse))
        if places is not None:
            each = np.repeat(tickets, np.diff(starts))
            touches = np.bincount(places.view(f"i{places.itemsize}"), each, len(inverse))
            self._rarity = len(self._pool) / np.maximum(touches, 1)

    def restart(self, shorten: float = 1.0) -> None:
        """Forget all progress, and divide the step by `shorten`."""
        self._step /= shorten
        self._memory = np.zeros(self._targets.shape)
        self._coefs, self._pulls = np.zeros((2, len(self._first_levels), len(self._centre)))
        self._levels = np.array([self._first_levels, np.zeros(len(self._first_levels))])

    def solution(self) -> tuple[Floats, Floats]:
        """Standardized coefficients for each output, and the scores at the centre of the rows."""
        at_centre = self._coefs @ (self._uncentred * self._scaling.inverse)
        return self._coefs.copy(), self._levels[0] + at_centre

    def run(self, lam: float, epochs: int) -> None:
        """An epoch has as many steps as there are rows."""
        l1, l2, lower, upper = self._penalty
        steps = self._step * self._rarity
        per_call = max(int(_WORK_PER_CALL * self._epoch / self.epoch_cost), 1)
        prox = steps * (lam * l1), 1 / (1 + steps * (lam * l2)), lower, upper
        bounded = bool(lower.max() > -np.inf or upper.min() < np.inf)
        for done in range(0, epochs * self._epoch, per_call):
            checkpoint()
            count = min(per_call, epochs * self._epoch - done)
            _descend(
                *self._lines, self._pool[self._generator.integers(len(self._pool), size=count)],
                self._centre, self._scaling.inverse, self._targets, self._offset, self._weights,
                self._boosts, self._loss, self._intercept, self._step, steps, *prox, bounded,
                self._memory, self._pulls, self._coefs, self._levels,
            )  # fmt: skip


def _centred_rows(sample: Sample, scaling: Scaling) -> tuple[Lines, Floats, Floats]:
    """X by row, what to subtract from each stored value, and the means that this leaves."""
    matrix, centre = sample.matrix, scaling.centre
    rows, columns = matrix.shape
    if matrix.stored == rows * columns:
        return Lines.of([matrix], by_row=True), centre, np.zeros(columns)
    shift = np.where((centre**2 > _CENTRED * scaling.spread**2) & (scaling.spread > 0), centre, 0)
    lines = Lines.of([matrix.shifted(shift) if shift.any() else matrix], by_row=True)
    return lines, np.zeros(columns), centre - shift


@kernel
def _squared_lengths(
    starts: Indices, places: NDArray[Any] | None, values: NDArray[Any], centre: Floats, inverse: Floats
) -> Floats:  # fmt: skip
    lengths = np.empty(len(starts) - 1)
    for i in range(len(lengths)):
        start, line, total = starts[i], values[starts[i] : starts[i + 1]], 0.0
        for entry in range(len(line)):
            j = entry if places is None else places[start + entry]
            total += ((line[entry] - centre[j]) * inverse[j]) ** 2
        lengths[i] = total
    return lengths


@kernel
def _descend(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    draws: Indices,
    centre: Floats,
    inverse: Floats,
    targets: Floats,
    offset: Floats,
    weights: Floats,
    boosts: Floats,
    loss: int,
    intercept: bool,
    step: float,
    steps: Floats,
    thresholds: Floats,
    shrinkage: Floats,
    lower: Floats,
    upper: Floats,
    bounded: bool,
    memory: Floats,
    pulls: Floats,
    coefs: Floats,
    levels: Floats,
) -> None:
    """One step for each draw. The two rows of `levels` are the intercepts and their pulls."""
    scores, row = np.empty(len(coefs)), np.empty(len(centre))
    for i in draws:
        start, line = starts[i], values[starts[i] : starts[i + 1]]
        for k in range(len(coefs)):
            coef, score = coefs[k], 0.0
            for entry in range(len(line)):
                j = entry if places is None else places[start + entry]
                row[entry] = (line[entry] - centre[j]) * inverse[j]
                score += row[entry] * coef[j]
            scores[k] = score + levels[0, k] + offset[min(i, len(offset) - 1), k]
        _to_means(loss, scores)
        for k in range(len(coefs)):
            coef, pull, residual = coefs[k], pulls[k], targets[i, k] - scores[k]
            news, memory[i, k] = residual - memory[i, k], residual
            kick, share = step * boosts[i] * news, weights[i] * news
            for entry in range(len(line)):
                j = entry if places is None else places[start + entry]
                aim = coef[j] + kick * row[entry] + steps[j] * pull[j]
                aim = soft_threshold(aim, thresholds[j]) * shrinkage[j]
                coef[j] = min(max(aim, lower[j]), upper[j]) if bounded else aim
                pull[j] += share * row[entry]
            if intercept:
                levels[0, k] += kick + step * levels[1, k]
                levels[1, k] += share


@subroutine
def _to_means(loss: int, scores: Floats) -> None:
    """`Loss.mean` for one row, in place."""
    if loss == _LOGISTIC:
        scores[0] = 1 / (1 + np.exp(-scores[0]))
    elif loss == _POISSON:
        scores[0] = np.exp(scores[0])
    elif loss == _MULTINOMIAL:
        top, total = scores[0], 0.0
        for score in scores:
            top = max(top, score)
        for k in range(len(scores)):
            scores[k] = np.exp(scores[k] - top)
            total += scores[k]
        for k in range(len(scores)):
            scores[k] /= total
