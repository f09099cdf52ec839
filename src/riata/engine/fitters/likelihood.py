"""Any loss but the squared, from a dataset to its fits."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from riata.design import Dataset, Sample, Scaling, scaling_of
from riata.design.dense.matrix import DenseMatrix
from riata.engine.fits import PathArrays
from riata.engine.fitters.recentred import Recentred, Recentring
from riata.engine.fitters.residual import Location, check_supported
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitters.unpenalized import FAR_SCORE, examine, fit_freely
from riata.engine.grid import SATURATED, largest_lam, lasso_grid
from riata.engine.options import SolveOptions
from riata.objective.certificate import with_rounding
from riata.objective.likelihood import Likelihood
from riata.objective.losses import Loss
from riata.objective.losses.loss import CanonicalLoss
from riata.objective.normal_equations import scaling_from
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.interior.near_rows import Nearness
from riata.solvers.newton.swept import SweepRecord
from riata.solvers.path.follower import PathFollower, PathSegment, join
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.solvers.path.relay import Relay
from riata.solvers.path.residual import ResidualProblem
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError

# Newton's last steps double the digits, so a few fits go this far below `tol` if X has so few
# values that a step costs little.
_FINE_MARGIN, _FEW_LAMS, _CHEAP_PASS = 1e-4, 3, 1e6
# The certificate holds a coefficient only while its threshold, or its curvature with the ridge's,
# is at least this share of the targets' spread.
_SLACK_CURVATURE = 1e-5
# Scores this far apart give counts 1e5 times others that the same fit must resolve.
_UNEVEN_SCORES = 11.5
# Below this share of the first lam, the certificate needs the losses to bound its rounding error.
_DEEP = 1e-5
# Recentred steps decompose the whole Hessian, which past this size takes seconds.
_MOST_RECENTRED = 2000


class LikelihoodFitter:
    _null_fit: tuple[PathSegment, Floats] | None = None

    def __init__(
        self,
        data: Dataset,
        options: SolveOptions,
        until_saturated: bool = False,
        scaling: Scaling | None = None,
        objectives: bool = True,
        guide: PathArrays | None = None,
    ) -> None:
        """Without `objectives`, those of a path may be NaN, which spares a pass at each lam.

        A `guide` is a path on much the same rows. It changes only how long a fit takes.
        """
        loss = options.loss
        if data.blocks is None:
            raise InputError(f"{loss.name} loss needs the rows, but only moments were kept.")
        self._options = options = with_centring(options)
        self._guide = guide
        self._objectives = objectives or until_saturated
        self._may_saturate = until_saturated and (loss.classifies or not loss.sums_over_rows)
        self.scaling, targets = _scalings(data, options.intercept, scaling)
        self.penalty = options.penalty(self.scaling.spread)
        check_supported(options, self.penalty)
        self._location = Location()
        if not loss.null_from_mean:
            self._location = Location.of(data, options.intercept)
            data = self._location.apply(data)
        if (sample := data.sample) is not None:
            loss = loss.on(sample)
        elif not loss.sums_over_rows:
            raise InputError(f"{loss.name} loss compares rows, so it needs them all in memory.")
        assert data.blocks is not None
        self._data, intercept = data, options.intercept and loss.has_intercept
        # Whatever the penalty, this has each column's bounds and the size of its threshold.
        self._by_column = ElasticNet.build(
            self.scaling.spread, options.l1_ratio, options.standardize, options.by_column
        )

        sums = data.blocks.reduce(partial(_sums, loss), operator.add)
        self._weight, self._perfect_loss = sums[0], sums[1] / sums[0]
        target_mean, offset_mean = (sums[2:] / sums[0]).reshape(2, -1)
        if options.intercept or loss.classifies:
            loss.check_means(target_mean, data.classes)
        null_scores = loss.null_scores(target_mean) * loss.null_from_mean
        self._intercepts = null_scores - offset_mean if intercept else np.zeros(data.outputs)

        self.target_spread = loss.pull_spread(targets.spread, target_mean)
        self._whole_penalty = self.penalty.with_intercepts(data.outputs, intercept)
        unit = self._location.unit
        problem: Callable[..., LikelihoodProblem] = LikelihoodProblem
        if not loss.null_from_mean:
            problem = partial(
                ResidualProblem,
                nearness=Nearness(data.rows, unit),
                varying=np.append(self.scaling.spread > 0, True),
                automatic=options.solver == "auto",
            )
        self._problem = problem(
            Likelihood.of(data.blocks, loss, self.scaling, data.outputs, self._weight),
            self._whole_penalty,
            self.target_spread,
            QuadraticSolver(options.solver),
            data.rows,
            loss_noise=1e-14 * (abs(self._perfect_loss) + loss.term_size),
            unit=unit,
            sweeps=SweepRecord(trusted=options.solver == "auto"),
        )
        self._setting = Recentring(
            data, self._problem, self.scaling, self._by_column, intercept, self._weight
        )
        self._null_curvature = loss.null_curvature(target_mean)
        # The ridge grid is that of least squares, moved where the loss bends in other units.
        self.ridge_unit = 1.0 if isinstance(loss, CanonicalLoss) else self._null_curvature
        if not loss.null_from_mean:
            self.ridge_unit = self.target_spread / unit

    def default_lams(self) -> Floats:
        if self._options.l1_ratio == 0:
            return SquaredFitter.of(self._data, self._options, 100).default_lams() * self.ridge_unit
        return lasso_grid(self._null[0].lams[0], self._data.rows, self._data.columns)

    def fit(self, lams: Floats) -> PathArrays:
        """At descending lams."""
        penalized = (
            int(np.count_nonzero(lams)) if self._options.by_column.penalty_weights.any() else 0
        )
        parts: list[PathSegment] = []
        finished: list[Recentred] = []
        if penalized:
            shallow = lams[-1] > _DEEP * self._null[0].lams[0] > 0
            self._problem.with_losses = self._objectives or not shallow
            points, finished = self._finish(
                self._until_saturated(join(self._follow(lams[:penalized])))
            )
            if penalized == len(lams):
                fits = self._in_callers_units(points, finished)
                if not self._problem.with_losses:
                    fits.objectives[:], self._problem.with_losses = np.nan, True
                return fits
            parts = [points]
        everything = np.arange(self._problem.penalty.size)
        free = fit_freely(self._setting, everything, self._intercepts)
        plain = examine(self._setting, free, self._options)
        rest = lams[penalized:]
        finished = (
            finished + [free.recentred] * len(rest) if free.recentred and plain.unique else []
        )
        fits = self._in_callers_units(join([*parts, _repeated(plain.points, rest)]), finished)
        fits.unique, fits.inference = plain.unique, plain.inference
        fits.never_penalized = not penalized
        return fits

    def certify(self, lams: Floats, coefs: Floats, centred_intercepts: Floats) -> PathArrays:
        """Certify standardized (lams, outputs, columns), given the scores at the rows' centre."""
        return self._in_callers_units(self._measured(lams, coefs, centred_intercepts))

    def _measured(self, lams: Floats, coefs: Floats, centred_intercepts: Floats) -> PathSegment:
        problem = self._problem
        constants = (centred_intercepts - self._location.centre) * self._setting.intercept
        table = np.concatenate([coefs, constants[..., None]], axis=2).reshape(len(lams), -1)
        pulls, losses = problem.measure(lams, table)
        errors = problem.penalty.violations(pulls, table, lams, problem.target_spread)
        return PathSegment(lams, np.arange(table.shape[1]), table, errors, losses)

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
        points, pull, _ = fit_freely(self._setting, free, self._intercepts)
        self._problem.null_loss = points.losses[0]
        top = largest_lam(pull[None], penalty) if self._options.l1_ratio else 0.0
        return points._replace(lams=np.array([top])), pull

    def _follow(self, lams: Floats) -> list[PathSegment]:
        options, data, (null, null_pull) = self._options, self._data, self._null
        # Lams at or above the top of the path share the null solution.
        idle = int(np.count_nonzero(lams >= null.lams[0])) if options.l1_ratio else 0
        # Without a threshold the certificate is measured against σ_y, a far coarser scale.
        margin = 0.5 if options.l1_ratio else 0.05
        if len(lams) <= _FEW_LAMS and len(lams) * data.rows * data.columns < _CHEAP_PASS:
            margin = _FINE_MARGIN
        rank = data.rows if options.l1_ratio == 1 else data.columns
        self._problem.final_tolerance = options.tol * margin
        top, end = [_repeated(null, lams[:idle])] if idle else [], self._resumed(lams[idle:])
        guide = None if end else self._guide_at(lams[idle:])
        if guide and (guided := self._problem.follow_guide(guide, options.tol * margin)):
            return [*top, guided]
        record = self._problem.sweeps
        record.on_path = True
        kind = Relay if self._problem.suits_relay(len(lams) - idle) else PathFollower
        follower = kind(
            self._problem, options.tol * margin, rank * data.outputs, self._problem.screening()
        )
        start = end or (null, null_pull)
        parts = follower.follow(lams[idle:], *start, lambda tail: self._saturated(tail)[-1])
        record.on_path = record.chosen = False
        return top + parts

    def _guide_at(self, lams: Floats) -> PathSegment | None:
        """In the units of these rows. A lam that it lacks has the next smaller, or the last."""
        guide = self._guide
        if guide is None or guide.support is None or not self._problem.suits_guide(len(lams)):
            return None
        if np.abs(self._null[1]).max() <= self._options.tol * self.target_spread:
            return None  # As for a constant target, the null fit is a better start at every lam.
        order = np.argsort(-guide.lams)
        places = order[np.searchsorted(-guide.lams[order], -lams).clip(max=len(order) - 1)]
        return self._in_own_units(guide.take(places), lams)

    def _resumed(self, lams: Floats) -> tuple[PathSegment, Floats] | None:
        """The end of a guide that stops short of these lams, and its pulls."""
        guide, top = self._guide, self._null[0].lams[0] if self._options.l1_ratio else np.inf
        if guide is None or guide.support is None or len(guide.lams) != 2 or not len(lams):
            return None
        if not top > guide.lams[0] > guide.lams[1] > lams[0]:
            return None
        end = self._in_own_units(guide, guide.lams)
        table = end.on(np.arange(self._problem.penalty.size))
        return end, self._problem.measure(end.lams, table)[0]

    def _in_own_units(self, guide: PathArrays, lams: Floats) -> PathSegment:
        assert guide.support is not None
        data, coefs, scaling = self._data, guide.coefs, self.scaling.take(guide.support)
        table = np.empty((*coefs.shape[:2], len(guide.support) + 1))
        table[..., :-1] = coefs * scaling.spread
        table[..., -1] = guide.centred_intercepts + coefs @ (scaling.centre - guide.scaling.centre)
        table[..., -1] -= self._location.centre
        variables = (
            np.append(guide.support, data.columns)
            + (data.columns + 1) * np.arange(data.outputs)[:, None]
        )
        return PathSegment(
            lams, variables.ravel(), table.reshape(len(lams), variables.size), lams, lams
        )

    def _finish(self, points: PathSegment) -> tuple[PathSegment, list[Recentred]]:
        """Finish the fits at the end of a path that the certificate holds too loosely."""
        setting, done = self._setting, list[Recentred]()
        for place in range(len(points.lams) - 1, -1, -1):
            if not self._is_loose(points, place):
                break
            point = points.take(slice(place, place + 1))
            start = done[0] if done and not done[0].unsettled else setting.start(point)
            everything = np.arange(self._problem.penalty.size)
            done.insert(0, setting.finish(start, point.lams[0], everything))
        if not done:
            return points, done
        first = len(points.lams) - len(done)
        pairs = zip(done, points.lams[first:], strict=True)
        ends = [setting.certified(fit, lam, everything)[0] for fit, lam in pairs]
        return join([points.take(slice(first)), *ends]), done

    def _is_loose(self, points: PathSegment, place: int) -> bool:
        """The cheapest tests come first, and the first of them settles nearly every fit."""
        if not isinstance(self.penalty, ElasticNet) or not self._options.loss.sums_over_rows:
            return False
        problem, loss, least = (
            self._problem,
            self._options.loss,
            _SLACK_CURVATURE * self.target_spread,
        )
        ridge = points.lams[place] * self.penalty.l2
        slack = ridge + points.lams[place] * self.penalty.l1 < least
        # The intercept has no ridge, but fails only where counts are very uneven.
        uneven = not loss.classifies and self.target_spread > np.exp(FAR_SCORE)
        if not (slack.any() or uneven) or not loss.separates or self._options.solver != "auto":
            return False
        if problem.penalty.size > _MOST_RECENTRED:
            return False
        fit = self._setting.start(points.take(slice(place, place + 1)))
        coef = fit.table.ravel()
        reach = problem.likelihood.reach(coef, coef)
        if uneven and reach.height + reach.depth > _UNEVEN_SCORES:
            return True
        if reach.farthest < FAR_SCORE or not slack.any():
            return False
        shares = (self._setting.recentred(fit).scaling.spread * self.scaling.inverse) ** 2
        return bool((slack & (shares * self._null_curvature + ridge < least)).any())

    def _saturated(self, losses: Floats) -> Mask:
        return losses < (SATURATED * self._null[0].losses[0] if self._may_saturate else -np.inf)

    def _until_saturated(self, points: PathSegment) -> PathSegment:
        saturated = self._saturated(points.losses)
        return points.take(slice(int(saturated.argmax()) + 1)) if saturated.any() else points

    def _in_callers_units(
        self, points: PathSegment, finished: Sequence[Recentred] = ()
    ) -> PathArrays:
        """The last fits are also `finished`, in units that keep more of their intercepts."""
        data, penalty = self._data, self._whole_penalty
        outputs, columns = np.divmod(points.variables, data.columns + 1)
        in_use = np.zeros(data.columns + 1, dtype=np.bool_)
        in_use[columns] = in_use[-1] = True
        used = np.flatnonzero(in_use)
        table = np.zeros((len(points.lams), data.outputs, len(used)))
        table[:, outputs, np.searchsorted(used, columns)] = points.coefs
        if self._options.loss.score_per_class:
            # A shift common to all classes changes no probability; report the one that sums to 0.
            own = self._by_column.with_intercepts(1, self._options.intercept)
            free = own.unpenalized()[used] | (points.lams == 0)[:, None]
            free &= (np.isinf(own.lower) & np.isinf(own.upper))[used]
            table -= table.mean(axis=1, keepdims=True) * free[:, None]
        objectives = points.losses + self._perfect_loss
        objectives += penalty.take(points.variables).value(points.lams, points.coefs)
        fits = PathArrays.from_standardized(
            points.lams,
            used[:-1],
            table[..., :-1].copy(),
            table[..., -1] + self._location.centre,
            self.scaling,
            self._options.bounds,
            self._with_rounding(points, table, used, finished),
            objectives,
        )
        if not self._options.loss.has_intercept:
            fits.centred_intercepts -= fits.intercepts
            fits.intercepts[:] = 0
        if data.outputs == 1:
            for intercepts, fit in zip(fits.intercepts[::-1], finished[::-1], strict=False):
                slopes = fit.table[:, :-1] * fit.scaling.inverse
                intercepts[:] = fit.table[:, -1] - slopes @ fit.scaling.centre
        return fits

    def _with_rounding(
        self, points: PathSegment, table: Floats, used: Indices, finished: Sequence[Recentred]
    ) -> Floats:
        """The violations. An error in a coefficient shows in the pull as far as the loss bends."""
        sizes = table * self._null_curvature
        for size, fit in zip(sizes[::-1], finished[::-1], strict=False):
            size[:] = fit.table[:, used] * self._null_curvature
        if self._options.loss.classifies:  # No row's curvature exceeds its loss.
            losses = points.losses + self._perfect_loss
            sizes *= np.minimum(losses / self._null_curvature, 1)[:, None, None]
        spreads = np.full(table.shape[1], self.target_spread)
        return with_rounding(
            points.violations, points.lams, sizes, self._by_column.l1, self.scaling.spread, spreads
        )


def with_centring(options: SolveOptions) -> SolveOptions:
    """Centring the columns changes nothing for a loss with no intercept, so they always are."""
    return options if options.loss.has_intercept else replace(options, intercept=True)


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
    return columns, scaling_of(DenseMatrix(sample.targets), weights, intercept, targets=True)


def _repeated(points: PathSegment, lams: Floats) -> PathSegment:
    return points.take(np.zeros(len(lams), dtype=np.intp))._replace(lams=lams)
