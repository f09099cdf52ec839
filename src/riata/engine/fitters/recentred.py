"""Finishing a likelihood fit that standardized units cannot resolve.

A column's spread may be set by rows that the fit then ignores, such as one far value on its own
side of a logistic curve. Or some rows may outweigh others, as counts of 1e12 do counts of 1. Either
way the gradient looks negligible long before the optimum. Newton's step does not, so it decides
here, on columns that are standardized anew under each row's weight × curvature.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riata.design import Dataset, Sample, Scaling, scaling_of
from riata.objective.likelihood import Likelihood
from riata.objective.losses import Loss
from riata.objective.normal_equations import scaling_from
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.direct.ridge import significant_eigenpairs
from riata.solvers.newton.newton import ProximalNewton
from riata.solvers.path.follower import PathSegment
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.support.arrays import Floats, Indices
from riata.support.threads import checkpoint

# A step that moves no score by this share of its size is the last that matters. One under the
# second figure is rounding error once it stops shrinking.
_NEGLIGIBLE_STEP, SETTLED_STEP = 1e-9, 1e-4
# A step lowers an exponential by a factor of e, so this many cover a far value of 1e60.
_MOST_STEPS, _MOST_HALVINGS = 300, 60
# Rows keep this share of the largest curvature, so that no column's spread vanishes.
_LEAST_CURVATURE = 1e-150
# With a ridge term of this share of its diagonal, the Hessian is factored, which is ten times as
# quick as decomposing it. It is raised by the second, since all intercepts can move together.
_LEAST_RIDGE, _LIFT = 1e-10, 1e-13


class Recentred(NamedTuple):
    """A fit, as (outputs, columns + 1) in the units of its own `scaling`."""

    table: Floats
    scaling: Scaling
    unsettled: float = 0.0  # The last step's share of a score, if that was not negligible.

    def to(self, scaling: Scaling) -> "Recentred":
        """The same scores in other units."""
        slopes = self.table[:, :-1] * self.scaling.inverse
        apart = (scaling.shift - self.scaling.shift) + (scaling.mean - self.scaling.mean)
        table = np.column_stack([slopes * scaling.spread, self.table[:, -1] + slopes @ apart])
        return Recentred(table, scaling, self.unsettled)


@dataclass
class Recentring:
    """`problem` and `penalty`, which is that of one output, are in the units of `scaling`."""

    data: Dataset
    problem: LikelihoodProblem
    scaling: Scaling
    penalty: ElasticNet
    intercept: bool
    weight: float

    def start(self, points: PathSegment) -> Recentred:
        coefs = points.on(np.arange(self.problem.penalty.size))
        return Recentred(coefs.reshape(self.data.outputs, -1), self.scaling)

    def recentred(self, fit: Recentred) -> Recentred:
        """In the units that the curvature at this fit gives."""
        assert self.data.blocks is not None
        weigh = partial(_by_curvature, self.problem.likelihood.loss, fit)
        data = replace(self.data, blocks=self.data.blocks.map(weigh), moments=None)
        if (sample := data.sample) is None:
            moments = data.fold_moments().pool()
            return fit.to(scaling_from(moments, self.intercept).take(slice(data.columns)))
        weights = sample.row_weights()
        return fit.to(scaling_of(sample.matrix, weights / weights.sum(), self.intercept))

    def likelihood(self, scaling: Scaling) -> Likelihood:
        assert self.data.blocks is not None
        loss = self.problem.likelihood.loss
        return Likelihood.of(self.data.blocks, loss, scaling, self.data.outputs, self.weight)

    def finish(self, fit: Recentred, lam: float, variables: Indices) -> Recentred:
        """Newton steps in some coefficients, until they no longer move any row's score."""
        lams, change = np.array([lam]), np.inf
        for _ in range(_MOST_STEPS):
            checkpoint()
            fit = self.recentred(fit)
            penalty = self._penalty_in(fit.scaling).take(variables)
            restated = replace(self.problem, likelihood=self.likelihood(fit.scaling))
            newton = restated.newton(variables, penalty)
            likelihood, coefs = newton.likelihood, fit.table.reshape(1, -1)[:, variables]
            pulls, losses, hessian = likelihood.evaluate(coefs, losses=True, hessian_at=0)
            step = _newton_step(newton, penalty, hessian, pulls[0], coefs[0], lam)
            last, change = change, likelihood.reach(coefs[0], step).relative
            objective = (losses + penalty.value(lams, coefs))[0]
            ceiling = objective + self.problem.loss_noise + 1e-13 * abs(objective)
            for _ in range(_MOST_HALVINGS):
                trial = (coefs + step).clip(penalty.lower, penalty.upper)
                value = likelihood.evaluate(trial, losses=True).losses + penalty.value(lams, trial)
                if change < SETTLED_STEP or value[0] <= ceiling:
                    break
                step /= 2
            else:
                break
            fit.table.reshape(-1)[variables] = trial[0]
            if change <= _NEGLIGIBLE_STEP or last / 2 < change < SETTLED_STEP:
                return fit._replace(unsettled=0.0)
        return fit._replace(unsettled=change)

    def certified(
        self, fit: Recentred, lam: float, variables: Indices
    ) -> tuple[PathSegment, Floats]:
        """In the usual units, with the pull on all coefficients."""
        lams, own, usual = np.array([lam]), fit.scaling, self.scaling
        pulls, losses, _ = self.likelihood(own).evaluate(fit.table.reshape(1, -1), losses=True)
        by_output = pulls.reshape(fit.table.shape)
        apart = (own.shift - usual.shift) + (own.mean - usual.mean)
        slopes = by_output[:, :-1] * own.spread + by_output[:, -1:] * apart
        by_output[:, :-1] = slopes * usual.inverse

        # A coefficient on a bound must be exactly on it, whatever the change of units has rounded.
        inner = self._penalty_in(own)
        outer = self.penalty.with_intercepts(self.data.outputs, self.intercept)
        coefs = fit.to(usual).table.ravel().clip(outer.lower, outer.upper)
        for near, bound in ((inner.lower, outer.lower), (inner.upper, outer.upper)):
            coefs = np.where(np.isclose(fit.table.ravel(), near, 1e-14, 0), bound, coefs)
        coefs = coefs[None, variables]
        errors = outer.take(variables).violations(
            pulls.take(variables, axis=1), coefs, lams, self.problem.target_spread
        )
        return PathSegment(lams, variables, coefs, errors.clip(fit.unsettled), losses), pulls[0]

    def _penalty_in(self, scaling: Scaling) -> ElasticNet:
        ratio = scaling.spread * self.scaling.inverse
        ratio[ratio == 0] = 1
        l1, l2, lower, upper = self.penalty
        penalty = ElasticNet(l1 / ratio, l2 / ratio**2, lower * ratio, upper * ratio)
        return penalty.with_intercepts(self.data.outputs, self.intercept)


def _by_curvature(loss: Loss, fit: Recentred, sample: Sample) -> Sample:
    scores = fit.scaling.apply(sample.matrix).times(fit.table[:, :-1], fit.table[:, -1])
    if sample.offset is not None:
        scores += sample.offset.T
    curvature = loss.curvature(sample.targets.T, scores).diagonal().sum(axis=0)
    weights = sample.row_weights() * np.maximum(curvature, _LEAST_CURVATURE)
    return replace(sample, weights=weights, folds=None)


def _newton_step(
    newton: ProximalNewton,
    penalty: ElasticNet,
    hessian: Floats,
    pull: Floats,
    coef: Floats,
    lam: float,
) -> Floats:
    """Solved for directly, unless it reaches or leaves a kink or a bound.

    The quadratic solvers handle those. But they find the point that a step leads to, and so lose
    a step that is small beside the coefficients.
    """
    kinked = lam * penalty.l1 > 0

    def face(point: Floats) -> Floats:
        """Zero where a coefficient is held; otherwise its side of any kink."""
        inside = (penalty.lower < point) & (point < penalty.upper)
        return np.where(kinked, np.sign(point), 1) * inside

    hessian = hessian + np.diag(lam * penalty.l2)
    free = (face(coef) != 0) & (hessian.diagonal() > 0)
    slopes = penalty.breaches(pull[None], coef[None], np.array([lam]))[0]
    step, scale = np.zeros(len(coef)), hessian.diagonal()[free] ** -0.5
    ridged = (lam * penalty.l2)[free] * scale**2 > _LEAST_RIDGE
    ridged |= np.isin(np.flatnonzero(free), newton.likelihood.ends - 1)  # The intercepts need none.
    matrix = hessian[np.ix_(free, free)] * scale * scale[:, None]
    step[free] = _solved(matrix, slopes[free] * scale, bool(lam and ridged.all())) * scale
    bounded = np.isfinite([penalty.lower, penalty.upper]) & (penalty.lower < penalty.upper)
    if kinked.any() or bounded.any():
        proximal = newton.step_from(lam, coef)
        if any((face(coef + each) != face(coef)).any() for each in (step, proximal)):
            return proximal
    return step


def _solved(matrix: Floats, right: Floats, ridged: bool) -> Floats:
    """For a unit diagonal. Unless it is `ridged`, nothing moves where it hardly bends."""
    if ridged and len(right):
        _, solution, failed = lapack.dposv(matrix + _LIFT * np.eye(len(right)), right)
        if not failed:
            return np.asarray(solution)
    values, vectors = significant_eigenpairs(matrix)
    return np.asarray((vectors @ right / values) @ vectors)
