"""Newton's method from a sample's fit, which is so near that two or three passes finish it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.design import Blocks, LocalBlocks, Sample, Scaling
from riata.design.gram import Gram
from riata.generalization.folds.plans import FoldSet
from riata.model.prepare.data import PreparedData
from riata.objective.likelihood import Likelihood
from riata.objective.losses import Loss
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats

# A start that has not converged in so many passes was not near, and the engine begins afresh.
_MOST_PASSES = 30
# No new Hessian is asked for while steps cut the violation by this much.
_GOOD_STEP = 0.05
# Raising the Hessian's diagonal by this share bounds every step, and moves no answer.
_LIFT = 1e-12
# In units of the score.
_LONGEST_LEAP = 3.0
# A rise of the objective by this share is rounding.
_NOISE = 1e-12
# The start may have other gaps' fills or rare levels, so a first step may lose this much to it.
_SLACK = 0.01


class LocalLoss(NamedTuple):
    """Half the summed deviance of some rows near `at`: loss − pullᵀδ + ½δᵀHδ."""

    at: Floats
    weight: float
    loss: float
    pull: Floats
    hessian: Floats

    def merge(self, other: "LocalLoss") -> "LocalLoss":
        return LocalLoss(self.at, *map(operator.add, self[1:], other[1:]))

    def damped(self, leaps: Floats) -> "LocalLoss":
        """With `leaps` as in `TallProblem`."""
        return self._replace(hessian=self.hessian + np.diag(_damping(self.pull, leaps)))

    def losses(self, coefs: Floats) -> Floats:
        """For each row of `coefs`."""
        steps = coefs - self.at
        return np.asarray(self.loss + np.vecdot(steps @ self.hessian / 2 - self.pull, steps))


@dataclass(frozen=True)
class Passes:
    """Coefficients are each output's standardized ones, followed by its intercept.

    An `expected` Hessian is that for targets at their means, which no odd target can flatten.
    """

    blocks: Blocks[Sample]
    loss: Loss
    scaling: Scaling
    expected: bool = False

    def around(self, sets: Sequence[FoldSet], at: Floats, bent: bool) -> list[LocalLoss]:
        """One pass, for each set of folds. Unless `bent`, the Hessians are left empty."""
        task = _Expander(self.loss, self.scaling, sets, at, bent, self.expected)
        return self.blocks.reduce(task, _merge_each)


@dataclass(frozen=True)
class _Expander:
    loss: Loss
    scaling: Scaling
    sets: Sequence[FoldSet]
    at: Floats
    bent: bool
    expected: bool

    def __call__(self, sample: Sample) -> list[LocalLoss]:
        assert sample.folds is not None
        members = (np.flatnonzero(np.isin(sample.folds, list(folds))) for folds in self.sets)
        whole = len(sample.folds)
        return [self._of(sample if len(rows) == whole else sample.take(rows)) for rows in members]

    def _of(self, sample: Sample) -> LocalLoss:
        at, (rows, outputs) = self.at, sample.targets.shape
        if not rows:
            hessian = np.zeros((len(at), len(at)) if self.bent else 0)
            return LocalLoss(at, 0.0, 0.0, np.zeros(len(at)), hessian)
        likelihood = Likelihood.of(LocalBlocks([sample]), self.loss, self.scaling, outputs, 1.0)
        observed = 0 if self.bent and not self.expected else None
        pulls, losses, hessian = likelihood.evaluate(at[None], losses=True, hessian_at=observed)
        if self.bent and self.expected:
            hessian = likelihood.information(at[None])
        return LocalLoss(at, sample.row_weights().sum(), losses[0], pulls[0], hessian)


def _merge_each(left: list[LocalLoss], right: list[LocalLoss]) -> list[LocalLoss]:
    return list(map(LocalLoss.merge, left, right))


class Descended(NamedTuple):
    """The violation and the objective are NaN unless a pass has measured them."""

    coefs: Floats
    violation: float = np.nan
    objective: float = np.nan


@dataclass(frozen=True)
class TallProblem:
    """Its coefficients β are `basis`·β in the terms of a `LocalLoss`. `penalty` is on them all.

    `leaps` has what a unit of each does to the scores of its own few rows, if it is an indicator.
    """

    basis: Floats
    penalty: ElasticNet
    outputs: int
    target_spread: float
    tolerance: float
    leaps: Floats | float = 0.0

    def solved(self, local: LocalLoss, lams: Floats, start: Floats | None = None) -> Floats:
        """The minimum of this quadratic model at each lam; or a safe step from a `start`."""
        basis, damped = self.basis, start is not None
        start = np.zeros(self.penalty.size) if start is None else start
        hessian = basis.T @ local.hessian @ basis / local.weight
        pull = (local.pull + local.hessian @ (local.at - basis @ start)) @ basis / local.weight
        if self.outputs > 1:  # Moving all intercepts together changes nothing, so it is held back.
            ends = np.ix_(*[np.arange(1, self.outputs + 1) * (len(start) // self.outputs) - 1] * 2)
            hessian[ends] += hessian[ends].diagonal().min() / self.outputs
        hessian[np.diag_indices(len(start))] += _LIFT * hessian.diagonal().max()
        if damped:
            breaches = self.penalty.breaches(pull[None], start[None], lams)[0]
            hessian[np.diag_indices(len(start))] += _damping(breaches, self.leaps)
        linear = (pull + hessian @ start)[None]
        problem = Quadratic(Gram(hessian), linear, self.penalty, self.target_spread)
        return QuadraticSolver().minimize(problem, lams, start[None], self.tolerance / 10)

    def descend(
        self,
        around: Callable[[Floats, bool], LocalLoss],
        local: LocalLoss,
        lam: float,
        near: float = 0,
    ) -> Descended | None:
        """To within the tolerance, or until a step gains only the `near` share of the loss.

        Each call of `around` is a pass. None if the steps do not converge.
        """
        lams, error, bent = np.array([lam]), np.inf, False
        last = local.at
        if not np.array_equal(self.basis, np.eye(len(last))):
            last = np.asarray(np.linalg.lstsq(self.basis, last)[0], dtype=np.float64)
        least = (1 + _SLACK) * local.loss / local.weight + self.penalty.value(lams, last[None])[0]
        coefs = self.solved(local, lams)[0]
        for _ in range(_MOST_PASSES):
            step = self.basis @ coefs - local.at
            if near and step @ local.hessian @ step / 2 < near * local.loss:
                return Descended(coefs)
            trial = around(self.basis @ coefs, bent)
            value = float(trial.loss / trial.weight + self.penalty.value(lams, coefs[None])[0])
            if not value <= least * (1 + _NOISE):
                coefs, bent = (coefs + last) / 2, True
                continue
            pulls = (trial.pull @ self.basis / trial.weight)[None]
            errors = self.penalty.violations(pulls, coefs[None], lams, self.target_spread)
            if errors[0] <= self.tolerance:
                return Descended(coefs, float(errors[0]), value)
            local = trial if trial.hessian.size else trial._replace(hessian=local.hessian)
            rate, last, least, error = errors[0] / error, coefs, value, errors[0]
            bent = rate > _GOOD_STEP and error * rate**2 > self.tolerance
            coefs = self.solved(local, lams, coefs)[0]
        return None


def _damping(pulls: Floats, leaps: Floats | float) -> Floats:
    """Curvature that keeps a rare level, whose few rows may hardly bend, from a wild step."""
    return np.abs(pulls) * leaps / _LONGEST_LEAP


def pull_spread(data: PreparedData, loss: Loss, folds: FoldSet) -> float:
    """What the certificate measures by."""
    means = data.target_means(folds)
    spreads = np.sqrt(means * (1 - means)) if data.target.classes else [data.target_spread]
    return loss.pull_spread(np.asarray(spreads), means)
