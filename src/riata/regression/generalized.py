"""Logistic, multinomial and Poisson loss, from a dataset to its fits."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riata.design import Dataset, Sample, Scaling, scaling_of
from riata.design.dense import DenseMatrix
from riata.objective import Loss, Penalty, violations
from riata.objective.likelihood import Likelihood
from riata.objective.normal_equations import scaling_from
from riata.regression.fits import Fits
from riata.regression.grid import largest_lam, lasso_grid
from riata.regression.inference import Inference
from riata.regression.options import Options
from riata.regression.squared import SquaredFitter
from riata.solvers.choice import MOST_FACTORED, QuadraticSolver
from riata.solvers.likelihood_path import LikelihoodProblem
from riata.solvers.ridge import significant_eigenpairs
from riata.solvers.screening import PathFollower, Points, join
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError

# A default path ends once this share of the null deviance is left: beyond, the classes are all
# but separated and the coefficients only grow.
_SATURATED = 1e-3
# Newton's last steps double the digits, so a single fit goes this far below `tol` for little.
_SINGLE_FIT_MARGIN = 1e-4
# At a finite optimum the next Newton step is negligible. Toward infinity it moves the scores of
# the separated rows by about 1, however small the gradient has become.
_RUNAWAY_STEP = 0.1
# Further along that way, the curvature falls below this share of that in other directions.
_VANISHED = 1e-12


class GeneralizedFitter:
    def __init__(
        self, data: Dataset, options: Options, until_saturated: bool, scaling: Scaling | None = None
    ) -> None:
        if data.blocks is None:
            raise InputError(
                f"{options.loss.name} loss needs the rows, but only moments were kept."
            )
        self._data, self._options = data, options
        self._least_share = _SATURATED if until_saturated and options.loss.classifies else -1.0
        self._scaling, targets = _scalings(data, options.intercept, scaling)
        self._totals = totals = _Totals.of(
            data.blocks.reduce(partial(_sums, options.loss), operator.add)
        )
        if options.intercept or data.classes is not None:
            options.loss.check_means(totals.target_mean, data.classes)
        self._problem = LikelihoodProblem(
            Likelihood.of(data.blocks, options.loss, self._scaling, data.outputs, totals.weight),
            _with_intercepts(
                options.penalty(self._scaling.spread), data.outputs, options.intercept
            ),
            float(targets.spread.min() or totals.target_mean.max() or 1.0),
            QuadraticSolver(options.solver),
            loss_noise=1e-14 * abs(totals.perfect_loss),
        )

    def default_lams(self) -> Floats:
        if self._options.l1_ratio == 0:
            return SquaredFitter.of(self._data, self._options, 100).default_lams()
        return lasso_grid(self._null[0].lams[0], self._data.rows, self._data.columns)

    def fit(self, lams: Floats) -> Fits:
        """At descending lams."""
        options, (null, null_pull) = self._options, self._null
        penalized = np.count_nonzero(lams) if options.limits[0].any() else 0
        # Lams at or above the top of the path share the null solution.
        idle = np.count_nonzero(lams[:penalized] >= null.lams[0]) if options.l1_ratio else 0
        parts = [_repeated(null, lams[:idle])]
        floor = self._least_share * null.losses[0]
        if idle < penalized:
            tolerance = options.tol * (
                _SINGLE_FIT_MARGIN if len(lams) == 1 else 0.5 if options.l1_ratio else 1e-2
            )
            rank = self._data.rows if options.l1_ratio == 1 else self._data.columns
            follower = PathFollower(self._problem, tolerance, rank * self._data.outputs)
            parts += follower.follow(
                lams[idle:penalized], null, null_pull, lambda losses: losses[-1] < floor
            )
        unique, inference = True, None
        if penalized < len(lams):
            plain, unique, inference = self._unpenalized()
            parts.append(_repeated(plain, lams[penalized:]))
        points = join(parts)
        if points.losses[-1] < floor:
            points = points.take(slice(int(np.argmax(points.losses < floor)) + 1))
        return replace(
            self._in_callers_units(points),
            unique=unique,
            inference=inference,
            never_penalized=not penalized,
        )

    @cached_property
    def _null(self) -> tuple[Points, Floats]:
        """The fit with every penalized coefficient zero, at the top of the path; and its pull."""
        penalty = self._problem.penalty
        points, pull = self._fit_freely(np.flatnonzero(penalty.unpenalized()))
        self._problem.null_loss = points.losses[0]
        top = largest_lam(pull[None], penalty) if self._options.l1_ratio else 0.0
        return points._replace(lams=np.array([top])), pull

    def _fit_freely(self, variables: Indices) -> tuple[Points, Floats]:
        """Maximum likelihood on some coefficients, and the pull on all."""
        options, totals, lams = self._options, self._totals, np.zeros(1)
        penalty = self._problem.penalty.take(variables)
        newton = self._problem.restrict(variables, penalty)
        start = np.zeros((1, len(variables)))
        if options.intercept:
            intercepts = [part.stop - 1 for part in newton.likelihood.parts]
            start[0, intercepts] = options.loss.link(totals.target_mean) - totals.offset_mean
        coefs = newton.minimize(lams, start, min(options.tol, 1e-6) * _SINGLE_FIT_MARGIN)
        if len(variables) > self._data.outputs:
            step = newton.step_from(0.0, coefs[0])
            if (
                not np.abs(step).max() < 1e20
                or newton.likelihood.largest_change(step) > _RUNAWAY_STEP
            ):
                raise _no_finite_fit(options.loss, len(variables) < len(self._problem.penalty.l1))
            coefs += step
        pulls, losses = newton.measure(coefs)
        errors = violations(
            pulls.take(variables, axis=1), coefs, lams, penalty, newton.target_spread
        )
        return Points(lams, variables, coefs, errors, losses), pulls[0]

    def _unpenalized(self) -> tuple[Points, bool, Inference | None]:
        """The fit at lam = 0, whether it is unique, and its standard errors if so."""
        data, options, scaling = self._data, self._options, self._scaling
        likelihood, penalty = self._problem.likelihood, self._problem.penalty
        points, _ = self._fit_freely(np.arange(len(penalty.l1)))
        estimated = np.flatnonzero(np.append(scaling.spread > 0, options.intercept))
        if options.bounded or len(penalty.l1) > MOST_FACTORED or not len(estimated):
            return points, len(estimated) <= data.rows, None

        def hessian_at(coefs: Floats) -> Floats:
            return likelihood.evaluate(coefs, hessian_at=0).hessian[np.ix_(estimated, estimated)]

        # At zero the curvature is alike in all rows, so the Hessian has the rank of X.
        values, vectors = significant_eigenpairs(hessian_at(np.zeros_like(points.coefs)))
        whitening = vectors / np.sqrt(values)[:, None]
        curvatures, directions = np.linalg.eigh(whitening @ hessian_at(points.coefs) @ whitening.T)
        if curvatures[0] < _VANISHED * curvatures[-1]:
            raise _no_finite_fit(options.loss, partly_penalized=False)
        if len(values) < len(estimated):
            coefs = self._least_norm(points.coefs, estimated, vectors)
            pulls, spread = likelihood.evaluate(coefs).pulls, self._problem.target_spread
            errors = violations(pulls, coefs, points.lams, penalty, spread)
            return points._replace(coefs=coefs, violations=errors), False, None
        if data.outputs > 1:
            return points, True, None
        basis = np.zeros((len(values), data.columns + 1))
        basis[:, estimated] = (directions / np.sqrt(curvatures * self._totals.weight)).T @ whitening
        return points, True, Inference.of_likelihood(basis, scaling, options.intercept)

    def _least_norm(self, coefs: Floats, estimated: Indices, seen: Floats) -> Floats:
        """Among coefficients that agree along the directions `seen`, those of least ‖sθ‖."""
        unseen = np.linalg.qr(seen.T, mode="complete")[0].T[len(seen) :]
        unseen[np.abs(unseen) < 1e-12] = 0  # Rounding error, which unlike scales would magnify.
        roots = np.sqrt(np.append(self._options.norm(self._scaling.spread), 0))[estimated]
        table = coefs.reshape(self._data.outputs, -1).copy()
        steps = np.linalg.lstsq((unseen * roots).T, (table[:, estimated] * roots).T)[0]
        table[:, estimated] -= steps.T @ unseen
        return table.reshape(1, -1)

    def _in_callers_units(self, points: Points) -> Fits:
        data, options, penalty = self._data, self._options, self._problem.penalty
        outputs, columns = np.divmod(points.variables, data.columns + 1)
        used, places = np.unique(np.append(columns, data.columns), return_inverse=True)
        table = np.zeros((len(points.lams), data.outputs, len(used)))
        table[:, outputs, places[:-1]] = points.coefs
        if data.outputs > 1:
            # A shift common to all classes changes no probability; report the one that sums to 0.
            free = penalty.unpenalized()[used] | (points.lams == 0)[:, None]
            free &= (np.isinf(penalty.lower) & np.isinf(penalty.upper))[used]
            table -= table.mean(axis=1, keepdims=True) * free[:, None]
        objectives = points.losses + self._totals.perfect_loss
        objectives += penalty.take(points.variables).value(points.lams, points.coefs)
        bounds = options.limits[1:] if options.bounded else None
        coefs, levels = table[..., :-1].copy(), table[..., -1].copy()
        return Fits.from_standardized(
            points.lams,
            used[:-1],
            coefs,
            levels,
            self._scaling,
            bounds,
            points.violations,
            objectives,
        )


@dataclass
class _Totals:
    weight: float
    perfect_loss: float
    target_mean: Floats
    offset_mean: Floats

    @classmethod
    def of(cls, sums: Floats) -> "_Totals":
        target_mean, offset_mean = (sums[2:] / sums[0]).reshape(2, -1)
        return cls(sums[0], sums[1] / sums[0], target_mean, offset_mean)


def _sums(loss: Loss, sample: Sample) -> Floats:
    weights, targets = sample.row_weights(), sample.targets
    offset = np.zeros(targets.shape[1]) if sample.offset is None else weights @ sample.offset
    totals = [weights.sum(), loss.perfect_loss(targets.T) @ weights]
    return np.concatenate([totals, (targets.T * weights).sum(axis=1), offset])


def _scalings(data: Dataset, intercept: bool, known: Scaling | None) -> tuple[Scaling, Scaling]:
    """Of the columns, unless that is `known`, and of the targets."""
    if (sample := data.sample) is None:
        both = scaling_from(data.fold_moments().pool(), intercept)
        return both.take(slice(data.columns)), both.take(slice(data.columns, None))
    weights = sample.row_weights() / sample.row_weights().sum()
    targets = DenseMatrix(sample.targets)
    columns = known or scaling_of(sample.matrix, weights, intercept)
    return columns, scaling_of(targets, weights, intercept)


def _with_intercepts(penalty: Penalty, outputs: int, intercept: bool) -> Penalty:
    """The columns' penalty for each output, followed by a free intercept or one held at zero."""
    reach = np.inf if intercept else 0.0
    table = np.column_stack([np.array(penalty), [0, 0, -reach, reach]])
    return Penalty(*np.tile(table, outputs))


def _repeated(points: Points, lams: Floats) -> Points:
    return points.take(np.zeros(len(lams), dtype=np.intp))._replace(lams=lams)


def _no_finite_fit(loss: Loss, partly_penalized: bool) -> InputError:
    columns = "The unpenalized columns" if partly_penalized else "The columns of X"
    cause = "separate the classes" if loss.classifies else "separate some zero counts from the rest"
    remedy = (
        "Give them a positive penalty weight" if partly_penalized else "Use a penalty (lam > 0)"
    )
    return InputError(
        f"{columns} {cause}, wholly or in part. With such separable data the likelihood keeps "
        f"rising as coefficients grow, and has no finite maximum. {remedy}."
    )
