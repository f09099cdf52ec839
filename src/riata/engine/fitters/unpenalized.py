"""Likelihood fits with no penalty: whether one exists, whether it is unique, and how sure it is."""

from typing import NamedTuple

import numpy as np

from riata.engine.fitters.recentred import SETTLED_STEP, Recentred, Recentring
from riata.engine.inference import Inference
from riata.engine.no_finite_fit import SeparationError
from riata.engine.options import SolveOptions
from riata.objective.likelihood import Likelihood
from riata.solvers.direct.ridge import significant_eigenpairs
from riata.solvers.newton.newton import ProximalNewton
from riata.solvers.path.follower import PathSegment
from riata.solvers.quadratic.batches import MOST_FACTORED
from riata.support.arrays import Floats, Indices

# Separation shows only once the gradient is this small, so these fits go at least this far.
_TOLERANCE = 1e-10
# A Newton step that moves no score by 1 proves that the optimum is finite, since it turns the
# residuals into positive multipliers under which the rows cancel. This leaves room for its error.
_RUNAWAY_STEP = 0.1
# The step cannot be trusted in a direction whose curvature is below this share of the others'.
_VANISHED = 1e-7
# That takes a score this far from 0, where a row's curvature has changed by a factor of 3,000.
FAR_SCORE = 8.0
# In a step that runs away, entries below this share of the largest belong to finite coefficients.
_NOISE = 1e-5
# Scores that differ by this share of their unit differ only by rounding.
_SAME_SCORES = 1e-12


class FreeFit(NamedTuple):
    points: PathSegment
    pull: Floats  # on all coefficients
    recentred: Recentred | None = None  # The same, where the usual units would lose its digits.


class Unpenalized(NamedTuple):
    points: PathSegment
    unique: bool
    inference: Inference | None


def fit_freely(setting: Recentring, variables: Indices, intercepts: Floats) -> FreeFit:
    """Maximum likelihood on some coefficients, from the given intercepts."""
    problem = setting.problem
    lams, penalty = np.zeros(1), problem.penalty.take(variables)
    restriction, width = problem.restrict(variables, penalty), problem.likelihood.columns + 1
    start = np.zeros((1, len(variables)))
    start[0, variables % width == width - 1] = intercepts

    def measured(coefs: Floats, unsettled: float = 0.0) -> FreeFit:
        pulls, losses = restriction.measure(coefs)
        own = pulls.take(variables, axis=1)
        errors = penalty.violations(own, coefs, lams, problem.target_spread)
        errors[0] = max(errors[0], unsettled)
        return FreeFit(PathSegment(lams, variables, coefs, errors, losses), pulls[0])

    # Without an offset, the given intercepts are already the best on their own.
    if (
        len(variables) == len(intercepts)
        and (null := measured(start)).points.violations[0] <= _TOLERANCE
    ):
        return null
    coefs = restriction.minimize(lams, start, _TOLERANCE)
    if len(variables) > len(intercepts) and problem.likelihood.loss.separates:
        newton = restriction
        assert isinstance(newton, ProximalNewton)
        likelihood = newton.likelihood
        step = np.nan_to_num(newton.step_from(0.0, coefs[0]), nan=1e20).clip(-1e20, 1e20)
        reach, factored = likelihood.reach(coefs[0], step), len(variables) <= MOST_FACTORED
        if not likelihood.loss.sums_over_rows:
            if reach.change > _RUNAWAY_STEP or reach.farthest > FAR_SCORE:
                _refuse_if_endless(setting, likelihood, variables, [coefs[0], step])
            return measured(coefs, reach.relative * (reach.change > _RUNAWAY_STEP))
        doubtful = reach.change > _RUNAWAY_STEP or (
            factored and reach.farthest > FAR_SCORE and _has_vanished(likelihood, coefs)
        )
        if doubtful:
            _refuse_if_separable(setting, variables, [coefs[0], step])
        if factored and (doubtful or reach.change > SETTLED_STEP):
            rough = setting.start(PathSegment(lams, variables, coefs, lams, lams))
            fit = setting.finish(rough, 0.0, variables)
            return FreeFit(*setting.certified(fit, 0.0, variables), fit)
        return measured(coefs, reach.relative) if doubtful else measured(coefs + step)
    return measured(coefs)


def _has_vanished(likelihood: Likelihood, coefs: Floats) -> bool:
    """Whether the fit has all but lost its curvature in some direction that X has."""
    values, vectors = significant_eigenpairs(likelihood.even_information())
    whitening = vectors / np.sqrt(values)[:, None]
    curvatures = np.linalg.eigvalsh(whitening @ likelihood.information(coefs) @ whitening.T)
    return bool(curvatures[0] < _VANISHED * max(curvatures[-1], _VANISHED))


def _refuse_if_separable(setting: Recentring, variables: Indices, guesses: list[Floats]) -> None:
    from riata.objective.separation import Freedom, is_separable  # It loads SciPy's sparse.

    data, loss = setting.data, setting.problem.likelihood.loss
    assert data.blocks is not None
    columns = variables[: len(variables) // data.outputs - 1]
    _, _, lower, upper = setting.penalty.take(columns).with_intercepts(1, setting.intercept)
    freedom = Freedom(columns, np.isinf(lower), np.isinf(upper))
    tables = [guess.reshape(data.outputs, -1) for guess in guesses]
    if is_separable(data.blocks, loss, freedom, setting.scaling.take(columns), tables):
        raise SeparationError.of(loss, len(variables) < setting.problem.penalty.size)


def _refuse_if_endless(
    setting: Recentring, likelihood: Likelihood, variables: Indices, guesses: list[Floats]
) -> None:
    """For a loss with no `orderings`. A guess counts only once the rows have confirmed it."""
    _, _, lower, upper = setting.penalty.with_intercepts(1, False).take(variables)
    for guess in guesses:
        free = np.where(guess > 0, np.isinf(upper), np.isinf(lower))
        direction = guess * (free & (np.abs(guess) > _NOISE * np.abs(guess).max()))
        if likelihood.never_rises(direction):
            raise SeparationError.of(likelihood.loss, len(variables) < setting.problem.penalty.size)


def examine(setting: Recentring, fit: FreeFit, options: SolveOptions) -> Unpenalized:
    """Given a fit of all coefficients at lam = 0."""
    problem, points, scaling = setting.problem, fit.points, setting.scaling
    estimated = np.flatnonzero(np.append(scaling.spread > 0, setting.intercept))
    if options.bounded or len(points.variables) > MOST_FACTORED or not len(estimated):
        return Unpenalized(points, True, None)
    likelihood, coefs, block = problem.likelihood, points.coefs, np.ix_(estimated, estimated)
    if fit.recentred is not None:
        scaling, coefs = fit.recentred.scaling, fit.recentred.table.reshape(1, -1)
        likelihood = setting.likelihood(scaling)
    # Where rows are compared, what they have in common cancels, and leaves its rounding error.
    cancelled = 0.0 if options.loss.sums_over_rows else 10 * problem.target_spread**2
    curvatures, directions = significant_eigenpairs(likelihood.information(coefs)[block], cancelled)
    if len(curvatures) < len(estimated):
        _, seen = significant_eigenpairs(problem.likelihood.even_information()[block], cancelled)
        if len(seen) < len(estimated):
            return Unpenalized(_of_least_norm(setting, fit, seen, estimated, options), False, None)
        # X has a direction that the fit's curvature, and so its steps, could not resolve.
        if fit.recentred is not None:
            points = points._replace(violations=points.violations.clip(1))
        return Unpenalized(points, True, None)
    if len(likelihood.parts) > 1 or not options.loss.is_likelihood:
        return Unpenalized(points, True, None)
    basis = np.zeros((len(curvatures), len(points.variables)))
    basis[:, estimated] = directions / np.sqrt(curvatures * setting.weight)[:, None]
    freedom = np.inf
    if options.loss.has_dispersion:  # As in least squares, weights then only compare the rows.
        freedom = setting.data.rows - len(curvatures)
        basis *= np.sqrt(likelihood.pearson(coefs) * setting.weight / (freedom or np.nan))
    inference = Inference.of_likelihood(basis, scaling, setting.intercept, freedom)
    return Unpenalized(points, True, inference)


def _of_least_norm(
    setting: Recentring,
    fit: FreeFit,
    seen: Floats,
    estimated: Indices,
    options: SolveOptions,
) -> PathSegment:
    problem, points = setting.problem, fit.points
    unsettled = 0.0 if fit.recentred is None else fit.recentred.unsettled
    table = points.coefs.reshape(setting.data.outputs, -1).copy()
    roots = np.sqrt(np.append(options.norm(setting.scaling.spread), 0))
    table[:, estimated] = _least_norm(table[:, estimated], seen, roots[estimated])
    coefs = table.reshape(1, -1)
    if not options.loss.is_smooth:  # Its certificate holds only while no row leaves the fit.
        change = problem.likelihood.reach(coefs[0], (coefs - points.coefs)[0]).change
        return points._replace(coefs=coefs) if change <= _SAME_SCORES * problem.unit else points
    pulls = problem.likelihood.evaluate(coefs).pulls
    errors = problem.penalty.violations(pulls, coefs, points.lams, problem.target_spread)
    return points._replace(coefs=coefs, violations=errors.clip(unsettled))


def _least_norm(coefs: Floats, seen: Floats, roots: Floats) -> Floats:
    """Among rows that agree with `coefs` along the directions `seen`, those of least ‖roots·β‖."""
    unseen = np.linalg.qr(seen.T, mode="complete")[0].T[len(seen) :]
    unseen[np.abs(unseen) < 1e-12] = 0  # Rounding error, which unlike scales would magnify.
    steps = np.linalg.lstsq((unseen * roots).T, (coefs * roots).T)[0]
    return np.asarray(coefs - steps.T @ unseen)
