"""Stochastic gradient descent: which rows to draw, how far to step, and what to remember."""

import numpy as np

from riata.design import Sample, Scaling
from riata.objective.losses import Loss
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.lines import Lines
from riata.solvers.sgd import saga
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.errors import InputError
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# The step as a share of 1 / (the largest curvature of one draw): SAGA is proved to converge at
# 1/3; a half makes the first few epochs noisier.
_STEP = 1 / 3
# A sparse column is centred if mean² exceeds this share of its variance. Rows with a fifth of the
# weight then hold a value, so filling in the rest costs little. Others are nearly centred already.
_CENTRED = 0.25
# Stored values in one kernel call: about 20 ms, so that Ctrl-C is prompt.
_WORK_PER_CALL = 2e7
# A step costs as much as this many stored values, however short its row.
_STEP_COST = 30


class StochasticDescent:
    """Holds the coefficients and the remembered residuals, from one lam to the next."""

    def __init__(
        self,
        sample: Sample,
        loss: Loss,
        scaling: Scaling,
        penalty: ElasticNet,
        intercept: bool,
        seed: int,
    ) -> None:
        if loss.name not in saga.LOSS_NAMES:  # A step is too short to call back into Python.
            raise InputError(f'solver="sgd" has no kernel for {loss.name} loss. Use solver="auto".')
        self._loss, self._intercept = saga.LOSS_NAMES.index(loss.name), intercept
        self._generator, self._penalty = np.random.default_rng(seed), penalty
        self._lines, centre, self._uncentred = _centred_rows(sample, scaling)
        self._units: tuple[Floats, Floats] = centre, scaling.inverse
        rows, outputs = sample.targets.shape
        self.epoch_cost = outputs * (len(self._lines.values) + _STEP_COST * rows)
        self._parts = split_evenly(rows, thread_count(16 * self.epoch_cost))

        weights, targets = sample.row_weights(), sample.targets
        weights = weights / weights.sum()
        if intercept and self._loss == saga.SQUARED:  # So that a large mean costs no digits.
            targets = targets - targets[weights.argmax()]
        self._row_state = np.zeros((rows, 2 + 3 * outputs))
        self._row_state[:, 0], self._row_state[:, 2::3] = weights, targets
        self._first_intercepts = loss.link(weights @ targets) if intercept else np.zeros(outputs)
        if sample.offset is not None:
            self._row_state[:, 3::3] = sample.offset
            self._first_intercepts -= intercept * (weights @ sample.offset)
        self._plan_draws(weights, targets)
        self.restart()

    def _plan_draws(self, weights: Floats, targets: Floats) -> None:
        lengths = parallel_map(
            lambda part: saga.squared_lengths(*self._lines.take(part), *self._units), self._parts
        )
        largest_curvature: Floats | float = (1.0, 0.25, 0.5, np.inf)[
            self._loss
        ]  # the loss's largest curvature
        if self._loss == saga.POISSON:  # It has none, but a mean should end up near its count.
            largest_curvature = targets[:, 0] + max(
                float(weights @ targets[:, 0]), 1.0 - self._intercept
            )
        curvature = (np.concatenate(lengths) + 1) * weights * largest_curvature
        self._epoch = int(np.count_nonzero(weights))
        self._pool, largest = _deal_tickets(curvature, self._epoch, self._row_state)
        self._step = _STEP / largest
        starts, places, _ = self._lines
        self._rarity: Floats | float = 1.0
        if places is not None:
            tickets = np.repeat(np.bincount(self._pool, minlength=len(weights)), np.diff(starts))
            touches = np.bincount(places.view(f"i{places.itemsize}"), tickets, len(self._uncentred))
            self._rarity = len(self._pool) / np.maximum(touches, 1)

    def restart(self, shorten: float = 1.0) -> None:
        """Forget all progress, and divide the step by `shorten`."""
        self._step /= shorten
        self._row_state[:, 4::3] = 0
        shape = len(self._first_intercepts), len(self._uncentred)
        self._pulls, self._coefs = np.zeros(shape), np.zeros(shape)
        self._centred_intercepts = np.zeros((2, len(self._first_intercepts)))
        self._centred_intercepts[0] = self._first_intercepts

    def run(self, lam: float, epochs: int) -> None:
        """An epoch has as many steps as there are rows."""
        table = np.empty((5, len(self._uncentred)))
        table[0] = self._step * self._rarity
        shared = _tabulate_prox(lam, *self._penalty, table) and self._lines.places is None
        per_call = max(int(_WORK_PER_CALL * self._epoch / self.epoch_cost), 1)
        for done in range(0, epochs * self._epoch, per_call):
            checkpoint()
            chances = self._generator.random(min(per_call, epochs * self._epoch - done))
            saga.take_steps(
                *self._lines, *self._units, _draw(self._pool, chances), self._row_state, self._loss,
                self._intercept, self._step, table[:, 0].copy(),
                None if shared else table, self._pulls, self._coefs, self._centred_intercepts,
            )  # fmt: skip

    def solution(self) -> tuple[Floats, Floats]:
        """Standardized coefficients for each output, and the scores at the centre of the rows."""
        return self._coefs.copy(), self._centred_intercepts[0] + self._coefs @ self._uncentred

    def measure_squared(self) -> tuple[Floats, Floats]:
        """Each target's pulls and squared loss, at the best intercept for the coefficients."""
        centred_intercepts = self._first_intercepts - self._coefs @ self._uncentred

        def add_up(part: slice) -> Floats:
            lines, row_state = self._lines.take(part), self._row_state[part]
            return saga.squared_sums(
                *lines, *self._units, row_state, self._coefs, centred_intercepts
            )

        sums, *rest = parallel_map(add_up, self._parts)
        for more in rest:
            sums += more
        return sums[:, :-1], sums[:, -1]


def _centred_rows(sample: Sample, scaling: Scaling) -> tuple[Lines, Floats, Floats]:
    """X by row, what to subtract from each stored value, and the means of z that this leaves."""
    matrix, centre = sample.matrix, scaling.centre
    rows, columns = matrix.shape
    subtracted = centre
    if matrix.stored < rows * columns:
        offset = (centre**2 > _CENTRED * scaling.spread**2) & (scaling.spread > 0)
        subtracted, centre = np.where(offset, centre, 0), np.zeros(columns)
        matrix = matrix.shifted(subtracted) if offset.any() else matrix
    left = ((scaling.shift - subtracted) + scaling.mean) * scaling.inverse
    return Lines.of([matrix], by_row=True), centre, left


@kernel
def _deal_tickets(curvature: Floats, rows: int, row_state: Floats) -> tuple[Indices, float]:
    """A pool that lists each row in proportion to its curvature, and the largest of one draw.

    So heavy rows are drawn often, and do not limit the step. Sets each row's wᵢ/pᵢ in `row_state`.
    """
    total = 0.0
    for value in curvature:
        total += value
    pool, size, largest = np.empty(2 * rows + 1, dtype=np.intp), 0, 0.0
    for i in range(len(curvature)):
        if row_state[i, 0] > 0:
            # Rounding up only from a quarter leaves rows of about the same length one each.
            tickets = max(int(curvature[i] / total * rows + 0.75), 1)
            for _ in range(tickets):
                pool[size] = i
                size += 1
            row_state[i, 1], largest = (
                row_state[i, 0] / tickets,
                max(largest, curvature[i] / tickets),
            )
    for i in range(len(curvature)):
        row_state[i, 1] *= size
    return pool[:size], largest * size


@kernel
def _draw(pool: Indices, chances: Floats) -> Indices:
    draws = np.empty(len(chances), dtype=np.intp)
    for turn in range(len(chances)):
        draws[turn] = pool[int(chances[turn] * len(pool))]
    return draws


@kernel
def _tabulate_prox(
    lam: float, l1: Floats, l2: Floats, lower: Floats, upper: Floats, table: Floats
) -> bool:
    """Below each coefficient's step, its threshold, shrinkage and bounds. True if all are alike."""
    alike = True
    for j in range(len(l1)):
        table[1, j], table[2, j] = table[0, j] * lam * l1[j], 1 / (1 + table[0, j] * lam * l2[j])
        table[3, j], table[4, j] = lower[j], upper[j]
        alike &= l1[j] == l1[0] and l2[j] == l2[0] and lower[j] == -np.inf and upper[j] == np.inf
    return alike
