"""Any loss but the squared, from a dataset to its fits."""

import operator
from functools import partial

import numpy as np

from riata.design import Dataset, Sample, Scaling, scaling_of
from riata.design.dense.matrix import DenseMatrix
from riata.engine.fits import PathArrays
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitters.unpenalized import SampleSize, examine, fit_freely
from riata.engine.grid import SATURATED, largest_lam, lasso_grid
from riata.engine.options import SolveOptions
from riata.objective.likelihood import Likelihood
from riata.objective.losses import Loss
from riata.objective.normal_equations import scaling_from
from riata.solvers.path.follower import PathFollower, PathSegment, join
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.support.arrays import Floats
from riata.support.errors import InputError

# Newton's last steps double the digits, so a single fit goes this far below `tol` if X has so few
# values that a step costs little.
_SINGLE_FIT_MARGIN, _CHEAP_PASS = 1e-4, 1e6


class LikelihoodFitter:
    _null_fit: tuple[PathSegment, Floats] | None = None

    def __init__(
        self,
        data: Dataset,
        options: SolveOptions,
        until_saturated: bool = False,
        scaling: Scaling | None = None,
    ) -> None:
        loss = options.loss
        if data.blocks is None:
            raise InputError(f"{loss.name} loss needs the rows, but only moments were kept.")
        self._data, self._options = data, options
        self._least_share = SATURATED if until_saturated and loss.classifies else -1.0
        self.scaling, targets = _scalings(data, options.intercept, scaling)
        self.penalty = options.penalty(self.scaling.spread)

        sums = data.blocks.reduce(partial(_sums, loss), operator.add)
        self._weight, self._perfect_loss = sums[0], sums[1] / sums[0]
        target_mean, offset_mean = (sums[2:] / sums[0]).reshape(2, -1)
        if options.intercept or loss.classifies:
            loss.check_means(target_mean, data.classes)
        self._intercepts = np.zeros(data.outputs)
        if options.intercept:
            self._intercepts = loss.null_scores(target_mean) - offset_mean

        self.target_spread = loss.pull_spread(targets.spread, target_mean)
        self._whole_penalty = self.penalty.with_intercepts(data.outputs, options.intercept)
        self._problem = LikelihoodProblem(
            Likelihood.of(data.blocks, loss, self.scaling, data.outputs, self._weight),
            self._whole_penalty,
            self.target_spread,
            QuadraticSolver(options.solver),
            loss_noise=1e-14 * (abs(self._perfect_loss) + loss.term_size),
        )

    def default_lams(self) -> Floats:
        if self._options.l1_ratio == 0:
            return SquaredFitter.of(self._data, self._options, 100).default_lams()
        return lasso_grid(self._null[0].lams[0], self._data.rows, self._data.columns)

    def fit(self, lams: Floats) -> PathArrays:
        """At descending lams."""
        penalized = (
            int(np.count_nonzero(lams)) if self._options.by_column.penalty_weights.any() else 0
        )
        parts = self._follow(lams[:penalized]) if penalized else []
        if penalized == len(lams):
            return self._in_callers_units(self._until_saturated(join(parts)))
        everything = np.arange(self._problem.penalty.size)
        points, _ = fit_freely(self._problem, everything, self._intercepts)
        size = SampleSize(self._data.rows, self._weight)
        plain = examine(self._problem, points, self.scaling, self._options, size)
        fits = self._in_callers_units(join([*parts, _repeated(plain.points, lams[penalized:])]))
        fits.unique, fits.inference = plain.unique, plain.inference
        fits.never_penalized = not penalized
        return fits

    def certify(self, lams: Floats, coefs: Floats, centred_intercepts: Floats) -> PathArrays:
        """Certify standardized (lams, outputs, columns), given the scores at the rows' centre."""
        problem = self._problem
        table = np.concatenate([coefs, centred_intercepts[..., None]], axis=2).reshape(
            len(lams), -1
        )
        pulls, losses, _ = problem.likelihood.evaluate(table, losses=True)
        errors = problem.penalty.violations(pulls, table, lams, problem.target_spread)
        points = PathSegment(lams, np.arange(table.shape[1]), table, errors, losses)
        return self._in_callers_units(points)

    @property
    def _null(self) -> tuple[PathSegment, Floats]:
        # Not a cached_property: in Python 3.11 all instances share its lock, so folds that wait
        # for one another's passes would deadlock.
        if self._null_fit is None:
            self._null_fit = self._fit_null()
        return self._null_fit

    def _fit_null(self) -> tuple[PathSegment, Floats]:
        """The fit with every penalized coefficient zero, at the top of the path; and its pull."""
        penalty = self._problem.penalty
        free = np.flatnonzero(penalty.unpenalized())
        points, pull = fit_freely(self._problem, free, self._intercepts)
        self._problem.null_loss = points.losses[0]
        top = largest_lam(pull[None], penalty) if self._options.l1_ratio else 0.0
        return points._replace(lams=np.array([top])), pull

    def _follow(self, lams: Floats) -> list[PathSegment]:
        options, data, (null, null_pull) = self._options, self._data, self._null
        # Lams at or above the top of the path share the null solution.
        idle = np.count_nonzero(lams >= null.lams[0]) if options.l1_ratio else 0
        # Without a threshold the certificate is measured against σ_y, a far coarser scale.
        margin = 0.5 if options.l1_ratio else 0.05
        if len(lams) == 1 and data.rows * data.columns < _CHEAP_PASS:
            margin = _SINGLE_FIT_MARGIN
        rank = data.rows if options.l1_ratio == 1 else data.columns
        follower = PathFollower(self._problem, options.tol * margin, rank * data.outputs)
        floor = self._least_share * null.losses[0]
        rest = follower.follow(lams[idle:], null, null_pull, lambda losses: losses[-1] < floor)
        return [_repeated(null, lams[:idle]), *rest]

    def _until_saturated(self, points: PathSegment) -> PathSegment:
        saturated = points.losses < self._least_share * self._problem.null_loss
        return points.take(slice(int(saturated.argmax()) + 1)) if saturated.any() else points

    def _in_callers_units(self, points: PathSegment) -> PathArrays:
        data, penalty = self._data, self._whole_penalty
        outputs, columns = np.divmod(points.variables, data.columns + 1)
        in_use = np.zeros(data.columns + 1, dtype=np.bool_)
        in_use[columns] = in_use[-1] = True
        used = np.flatnonzero(in_use)
        table = np.zeros((len(points.lams), data.outputs, len(used)))
        table[:, outputs, np.searchsorted(used, columns)] = points.coefs
        if self._options.loss.score_per_class:
            # A shift common to all classes changes no probability; report the one that sums to 0.
            free = penalty.unpenalized()[used] | (points.lams == 0)[:, None]
            free &= (np.isinf(penalty.lower) & np.isinf(penalty.upper))[used]
            table -= table.mean(axis=1, keepdims=True) * free[:, None]
        objectives = points.losses + self._perfect_loss
        objectives += penalty.take(points.variables).value(points.lams, points.coefs)
        return PathArrays.from_standardized(
            points.lams,
            used[:-1],
            table[..., :-1].copy(),
            table[..., -1].copy(),
            self.scaling,
            self._options.bounds,
            points.violations,
            objectives,
        )


def _sums(loss: Loss, sample: Sample) -> Floats:
    """The weighted sums of 1, of a perfect fit's loss, of each target and of each offset."""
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
    columns = known or scaling_of(sample.matrix, weights, intercept)
    return columns, scaling_of(DenseMatrix(sample.targets), weights, intercept)


def _repeated(points: PathSegment, lams: Floats) -> PathSegment:
    return points.take(np.zeros(len(lams), dtype=np.intp))._replace(lams=lams)
