"""Likelihood fits with no penalty: whether one exists, whether it is unique, and how sure it is."""

from typing import NamedTuple

import numpy as np

from riata.design import Scaling
from riata.engine.inference import Inference
from riata.engine.options import SolveOptions
from riata.objective.losses import Loss
from riata.solvers.direct.ridge import significant_eigenpairs
from riata.solvers.path.follower import PathSegment
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.solvers.quadratic.choice import MOST_FACTORED
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError

# Separation shows only once the gradient is this small, so these fits go at least this far.
_TOLERANCE = 1e-10
# At a finite optimum the next Newton step is negligible. Toward infinity it moves the scores of
# the separated rows by about 1, however small the gradient has become.
_RUNAWAY_STEP = 0.1
# Further along that way, the curvature falls below this share of that in other directions.
_VANISHED = 1e-12


class SeparationError(InputError):
    """The likelihood has no finite maximum."""

    @classmethod
    def of(cls, loss: Loss, partly_penalized: bool) -> "SeparationError":
        columns, remedy = "The columns of X", "Use a penalty (lam > 0)"
        if partly_penalized:
            columns, remedy = "The unpenalized columns", "Give them a positive penalty weight"
        return cls(
            f"{columns} separate {loss.separates}, wholly or in part. With such separable data the "
            f"likelihood keeps rising as coefficients grow, and has no finite maximum. {remedy}."
        )


class SampleSize(NamedTuple):
    rows: int
    weight: float  # their total, as counts


class Unpenalized(NamedTuple):
    points: PathSegment
    unique: bool
    inference: Inference | None


def fit_freely(
    problem: LikelihoodProblem, variables: Indices, intercepts: Floats
) -> tuple[PathSegment, Floats]:
    """Maximum likelihood on some coefficients, from the given intercepts; and the pull on all."""
    lams, penalty = np.zeros(1), problem.penalty.take(variables)
    newton = problem.restrict(variables, penalty)
    start = np.zeros((1, len(variables)))
    start[0, [part.stop - 1 for part in newton.likelihood.parts]] = intercepts
    coefs = newton.minimize(lams, start, _TOLERANCE)
    if len(variables) > len(intercepts) and problem.likelihood.loss.separates:
        step = newton.step_from(0.0, coefs[0])
        if not np.abs(step).max() < 1e20 or newton.likelihood.largest_change(step) > _RUNAWAY_STEP:
            partly_penalized = len(variables) < problem.penalty.size
            raise SeparationError.of(problem.likelihood.loss, partly_penalized)
        coefs += step
    pulls, losses = newton.measure(coefs)
    errors = penalty.violations(pulls.take(variables, axis=1), coefs, lams, problem.target_spread)
    return PathSegment(lams, variables, coefs, errors, losses), pulls[0]


def examine(
    problem: LikelihoodProblem,
    points: PathSegment,
    scaling: Scaling,
    options: SolveOptions,
    size: SampleSize,
) -> Unpenalized:
    """Given a fit of all coefficients at lam = 0."""
    likelihood = problem.likelihood
    estimated = np.flatnonzero(np.append(scaling.spread > 0, options.intercept))
    if options.bounded or len(points.variables) > MOST_FACTORED or not len(estimated):
        return Unpenalized(points, True, None)

    def hessian_at(coefs: Floats) -> Floats:
        return likelihood.information(coefs)[np.ix_(estimated, estimated)]

    # At zero the curvature is alike in all rows, so the Hessian has the rank of X.
    values, vectors = significant_eigenpairs(hessian_at(np.zeros_like(points.coefs)))
    whitening = vectors / np.sqrt(values)[:, None]
    curvatures, directions = np.linalg.eigh(whitening @ hessian_at(points.coefs) @ whitening.T)
    if options.loss.separates and curvatures[0] < _VANISHED * curvatures[-1]:
        raise SeparationError.of(options.loss, partly_penalized=False)

    if len(values) < len(estimated):
        table = points.coefs.reshape(len(likelihood.parts), -1).copy()
        roots = np.sqrt(np.append(options.norm(scaling.spread), 0))
        table[:, estimated] = _least_norm(table[:, estimated], vectors, roots[estimated])
        coefs = table.reshape(1, -1)
        pulls = likelihood.evaluate(coefs).pulls
        errors = problem.penalty.violations(pulls, coefs, points.lams, problem.target_spread)
        return Unpenalized(points._replace(coefs=coefs, violations=errors), False, None)
    if len(likelihood.parts) > 1:
        return Unpenalized(points, True, None)
    basis = np.zeros((len(values), len(points.variables)))
    basis[:, estimated] = (directions / np.sqrt(curvatures * size.weight)).T @ whitening
    freedom = np.inf
    if options.loss.has_dispersion:  # As in least squares, weights then only compare the rows.
        freedom = size.rows - len(values)
        basis *= np.sqrt(likelihood.pearson(points.coefs) * size.weight / (freedom or np.nan))
    inference = Inference.of_likelihood(basis, scaling, options.intercept, freedom)
    return Unpenalized(points, True, inference)


def _least_norm(coefs: Floats, seen: Floats, roots: Floats) -> Floats:
    """Among rows that agree with `coefs` along the directions `seen`, those of least ‖roots·β‖."""
    unseen = np.linalg.qr(seen.T, mode="complete")[0].T[len(seen) :]
    unseen[np.abs(unseen) < 1e-12] = 0  # Rounding error, which unlike scales would magnify.
    steps = np.linalg.lstsq((unseen * roots).T, (coefs * roots).T)[0]
    return np.asarray(coefs - steps.T @ unseen)
