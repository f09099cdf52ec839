"""Squared loss, from a dataset to its fits: which equations to form, and who solves each lam."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from riata.design import Dataset, Scaling
from riata.design.dense.sketch import Sketch
from riata.design.gram import ImplicitGram
from riata.engine.fits import PathArrays
from riata.engine.fitters.gram_choice import (
    prefers_moments,
)
from riata.engine.grid import largest_lam, lasso_grid, ridge_grid
from riata.engine.inference import Inference
from riata.engine.options import SolveOptions
from riata.objective.certificate import with_rounding
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.direct.choice import (
    LeastSquares,
    RidgeSolver,
    by_iterating,
    is_affordable,
    least_squares,
)
from riata.solvers.direct.refinement import refine
from riata.solvers.path.follower import (
    PathSegment,
    union,
)
from riata.solvers.path.held import follow_held
from riata.solvers.path.screen import Screen, sketch_if_quicker
from riata.solvers.path.squared import squared_loss
from riata.solvers.path.stretches import follow_implied
from riata.solvers.quadratic.problem import Quadratic, repeated
from riata.solvers.quadratic.sweeps.coordinate import ROUGH
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel
from riata.support.threads import parallel_map

# The share of the tolerance to aim at where the certificate is measured against σ_y, which is a
# far coarser scale than a threshold.
_WITHOUT_THRESHOLD = 1e-2
# Least squares is refined where it is ill-conditioned or has so few values that it costs little.
_REFINED_CONDITION = 1e5
_REFINED_VALUES = 2e4
# A loss below this share of the target's variance has lost ten of its digits to cancellation.
CANCELLED = 1e-6
# In spreads. A working set's columns have any larger mean subtracted beforehand, which is exact.
_LARGEST_LATE_MEAN = 10**0.5


class _Solved(NamedTuple):
    """Standardized solutions at consecutive lams."""

    support: Indices | None
    coefs: Floats  # (lams, targets, support)
    violations: Floats
    losses: Floats  # (lams, targets)


class _Bundles(NamedTuple):
    """The targets as separate problems: one for each, or one for all if selected jointly."""

    penalty: ElasticNet | GroupNet  # on a bundle's coefficients, target after target
    size: int  # targets in each
    linear: Floats  # a row for each bundle
    spreads: Floats


@dataclass
class SquaredFitter:
    """Holds the equations and their decompositions, so that further lams are cheap."""

    equations: NormalEquations
    options: SolveOptions
    penalty: ElasticNet
    _ridge: RidgeSolver | None = field(default=None, init=False)
    _sketch: Sketch | None = field(default=None, init=False)

    @classmethod
    def of(cls, data: Dataset, options: SolveOptions, lams: int) -> "SquaredFitter":
        """For about `lams` values of lam."""
        if prefers_moments(data, options, lams):
            equations = NormalEquations.from_moments(data, options.intercept)
        else:
            equations = NormalEquations.from_columns(data, options.intercept)
        return cls(equations, options, options.elastic_net(equations.scaling.spread))

    @property
    def scaling(self) -> Scaling:
        return self.equations.scaling

    @property
    def target_spread(self) -> float:
        return float(self.equations.target_scaling.spread.min())

    def ridge(self, lams: int) -> RidgeSolver | None:
        """The direct ridge solver, unless the problem is too large for it."""
        if self._ridge is None and is_affordable(self.equations, lams):
            self._ridge = RidgeSolver(self.equations, self.penalty)
        return self._ridge

    def ridge_at_any_price(self) -> RidgeSolver | None:
        """The direct ridge solver even where iterating is quicker, if it fits in memory."""
        if self._ridge is None and is_affordable(self.equations, 1, penalized=False):
            self._ridge = RidgeSolver(self.equations, self.penalty)
        return self._ridge

    def default_lams(self) -> Floats:
        data, penalty = self.equations.data, self.penalty
        if self.options.l1_ratio == 0:
            return ridge_grid(self.ridge(100), self.equations, penalty)
        pulls = self.equations.linear
        if (free := penalty.unpenalized()).any():
            held = ElasticNet(
                penalty.l1, penalty.l2, *(np.where(free, limit, 0) for limit in penalty[2:])
            )
            null = _spread_out(self._by_quadratics(np.ones(1), held), np.arange(data.columns))
            # The margin covers these pulls' rounding error, so the first solution has exact zeros.
            pulls = self.equations.pulls(null)[0] * (1 + 1e-11)
        return lasso_grid(self.top_lam(pulls), data.rows, data.columns)

    def top_lam(self, null_pulls: Floats) -> float:
        """`largest_lam`, from a row of pulls for each target."""
        penalty = self._bundles(self.penalty).penalty
        return largest_lam(null_pulls.reshape(-1, penalty.size), penalty)

    def fit(self, lams: Floats) -> PathArrays:
        """At descending lams."""
        equations, options = self.equations, self.options
        penalized = (
            int(np.count_nonzero(lams))
            if np.count_nonzero(options.by_column.penalty_weights)
            else 0
        )
        plain = self._least_squares() if penalized < len(lams) else None
        if plain is None:
            return self._in_callers_units(lams, self._solve(lams))[0]

        # Named solvers are there to be compared, so they give their own answer at lam = 0 too.
        direct = options.solver == "auto"
        if direct:
            coefs = plain.coefs[None].repeat(len(lams) - penalized, axis=0)
            solved = self._certified(lams[penalized:], coefs, equations.pulls(coefs), self.penalty)
            if penalized:
                solved = self._joined([self._solve(lams[:penalized]), solved])
        else:
            solved = self._solve(lams)
        fits, losses = self._in_callers_units(lams, solved, plain if direct else None, penalized)
        fits.unique, fits.never_penalized = plain.whitening is not None, not penalized
        if plain.whitening is not None:
            fits.inference = self._inference(plain.whitening, losses[-1])
        return fits

    def fit_coefs(self) -> PathArrays:
        """Least squares without bounds, for a caller who needs no standard errors or objective."""
        lams = np.zeros(1)
        if (solved := self._by_iterating(lams)) is None:
            return self.fit(lams)
        solved.losses[:] = np.nan  # A loss near zero would be found anew from the rows.
        return self._in_callers_units(lams, solved)[0]

    def certify(self, lams: Floats, coefs: Floats, centred_intercepts: Floats) -> PathArrays:
        """Certify standardized (lams, targets, columns). The best intercepts are used."""
        solved = self._certified(lams, coefs.copy(), self.equations.pulls(coefs), self.penalty)
        return self._in_callers_units(lams, solved)[0]

    def fits_of(self, points: PathSegment) -> PathArrays:
        """For one target's solutions, which are already certified."""
        coefs, losses = points.coefs[:, None], points.losses[:, None]
        solved = _Solved(points.variables, coefs, points.violations, losses)
        return self._in_callers_units(points.lams, solved)[0]

    def _least_squares(self) -> LeastSquares | None:
        """The direct solution, unless it is too large to find or lies outside the bounds."""
        if not is_affordable(self.equations, 1, penalized=False):
            return None
        plain = least_squares(self.equations, self.options.norm(self.scaling.spread))
        if self.options.bounded:
            inside = (self.penalty.lower <= plain.coefs) & (plain.coefs <= self.penalty.upper)
            return plain if inside.all() else None
        return plain

    def _solve(self, lams: Floats) -> _Solved:
        options = self.options
        smooth = options.l1_ratio == 0 and not options.bounded and lams[-1] > 0
        if smooth and options.solver == "auto":
            if (solved := self._by_iterating(lams)) is not None:
                return solved
            if (ridge := self.ridge(len(lams))) is not None:
                return self._certified(lams, *ridge.solve(lams), self.penalty)
        return self._by_quadratics(lams, self.penalty)

    def _by_iterating(self, lams: Floats) -> _Solved | None:
        """Ridge without bounds, where X is sparse."""
        equations, tolerance = self.equations, self.options.tol
        coefs = by_iterating(equations, self.penalty.l2, lams, tolerance * _WITHOUT_THRESHOLD)
        if coefs is None:
            return None
        solved = self._certified(lams, coefs, equations.pulls(coefs), self.penalty)
        return solved if solved.violations.max() < tolerance / 2 else None

    def _certified(
        self, lams: Floats, coefs: Floats, pulls: Floats, penalty: ElasticNet
    ) -> _Solved:
        equations = self.equations
        if not self.options.is_grouped:
            return _Solved(None, coefs, *equations.certify(lams, coefs, pulls, penalty))
        losses = squared_loss(equations.linear, pulls, coefs, equations.target_scaling.spread)
        bundles = self._bundles(penalty)
        shape = len(lams), *bundles.linear.shape
        errors = [
            bundles.penalty.violations(
                pulls.reshape(shape)[:, k], coefs.reshape(shape)[:, k], lams, spread
            )
            for k, spread in enumerate(bundles.spreads)
        ]
        return _Solved(None, coefs, np.max(errors, axis=0), losses)

    def _bundles(self, net: ElasticNet) -> _Bundles:
        linear, spreads = self.equations.linear, self.equations.target_scaling.spread
        penalty, size = self.options.grouped(net), len(linear)
        if isinstance(penalty, GroupNet) and penalty.joint:
            together = linear.reshape(1, -1), spreads.max(keepdims=True)
            return _Bundles(penalty.repeated(size), size, *together)
        return _Bundles(penalty, 1, linear, spreads)

    def _by_quadratics(self, lams: Floats, penalty: ElasticNet) -> _Solved:
        equations, data = self.equations, self.equations.data
        gram, (shared, size, linear, spreads) = equations.gram, self._bundles(penalty)
        method, thresholded = self.options.solver, lams[-1] * self.options.l1_ratio > 0
        tolerance = self.options.tol * (0.5 if thresholded else _WITHOUT_THRESHOLD)
        if method == "auto":  # Sweeps would not check a rougher one.
            tolerance = min(tolerance, ROUGH)
        problems = [
            Quadratic(repeated(gram, size), own[None], shared, spread)
            for own, spread in zip(linear, spreads, strict=True)
        ]
        goal = lams, tolerance, data.rows, method
        work = 1e3 * data.outputs * len(lams) * data.columns

        if not isinstance(gram, ImplicitGram):
            paths = parallel_map(lambda problem: follow_held(problem, *goal), problems, work)
            coefs = paths[0].reshape(len(lams), size, -1) if len(paths) == 1 else np.stack(paths, 1)
            return self._certified(lams, coefs, equations.pulls(coefs), penalty)

        if thresholded and isinstance(shared, ElasticNet):
            self._sketch = self._sketch or sketch_if_quicker(data, len(lams))

        def follow(target: int) -> PathSegment:
            sketch = self._sketch
            screen = Screen(sketch, equations, target, penalty.l1) if sketch else None
            return follow_implied(problems[target], *goal, screen)

        tracks = parallel_map(follow, range(len(problems)), work)
        if size > 1:
            return self._by_target(tracks[0])
        if len(tracks) == 1:
            _, support, coefs, violations, losses = tracks[0]
            return _Solved(support, coefs[:, None], violations, losses[:, None])
        support = union([track.variables for track in tracks])
        return _Solved(
            support,
            np.stack([track.on(support) for track in tracks], axis=1),
            np.max([track.violations for track in tracks], axis=0),
            np.stack([track.losses for track in tracks], axis=1),
        )

    def _by_target(self, joint: PathSegment) -> _Solved:
        """The path engine knows only the sum of the targets' losses, so each is found anew."""
        equations, data = self.equations, self.equations.data
        assert isinstance(equations.gram, ImplicitGram)
        support = np.unique(np.append(joint.variables % data.columns, 0))
        variables = (support + data.columns * np.arange(data.outputs)[:, None]).ravel()
        coefs = joint.on(variables).reshape(len(joint.lams), data.outputs, -1)
        gram, linear = equations.gram.restrict(support), equations.linear[:, support]
        spreads = equations.target_scaling.spread
        losses = [squared_loss(linear, linear - gram.product(at), at, spreads) for at in coefs]
        return _Solved(support, coefs, joint.violations, np.array(losses))

    def _penalties(self, lams: Floats, support: Indices | None, coefs: Floats) -> Floats:
        penalty, outputs = self.options.grouped(self.penalty), coefs.shape[1]
        penalty = penalty if support is None else penalty.take(support)
        if isinstance(penalty, GroupNet) and penalty.joint:
            penalty, coefs = (
                penalty.repeated(outputs),
                coefs.reshape(len(lams), penalty.size * outputs),
            )
        return penalty.value(lams, coefs)

    def _joined(self, parts: list[_Solved]) -> _Solved:
        columns = np.arange(self.equations.data.columns)
        return _Solved(
            None,
            np.concatenate([_spread_out(part, columns) for part in parts]),
            np.concatenate([part.violations for part in parts]),
            np.concatenate([part.losses for part in parts]),
        )

    def _in_callers_units(
        self, lams: Floats, solved: _Solved, plain: LeastSquares | None = None, first_plain: int = 0
    ) -> tuple[PathArrays, Floats]:
        """The fits and their losses. Those from `first_plain` on are `plain`, if it is given."""
        equations, data, options = self.equations, self.equations.data, self.options
        support, coefs, violations, losses = solved
        penalties = self._penalties(lams, support, coefs)
        spreads, coefs = equations.target_scaling.spread, np.ascontiguousarray(coefs)
        terms = coefs
        if isinstance(equations.gram, ImplicitGram):  # Its products subtract small means late.
            design = equations.gram.design
            means = np.minimum(np.abs(design.mean * design.inverse), _LARGEST_LATE_MEAN)
            terms = coefs * (1 + (means if support is None else means[support]))
        violations = with_rounding(
            violations, lams, terms, self.penalty.l1, self.scaling.spread, spreads
        )
        cancelled = _are_cancelled(losses, coefs, spreads)
        centred_intercepts = equations.target_scaling.centre[None].repeat(len(lams), axis=0)
        fits = PathArrays.from_standardized(
            lams,
            support,
            coefs,
            centred_intercepts,
            self.scaling,
            options.bounds,
            violations,
            penalties,
        )
        if lams[-1] == 0:  # As far as the shape tells.
            fits.unique = int(np.count_nonzero(self.scaling.spread)) <= equations.row_rank
        if plain is not None and (refined := self._refine(plain, fits, first_plain)) is not None:
            losses[first_plain:], cancelled[first_plain:] = refined, False
        if np.count_nonzero(cancelled):
            np.maximum(losses, 0, out=losses)
            if data.blocks is not None:
                close = np.flatnonzero(cancelled.any(axis=1))
                losses[close] = fits.take(close).mean_deviance(data.blocks, options.loss) / 2
        fits.objectives += losses[:, 0] if data.outputs == 1 else losses.sum(axis=1)
        return fits, losses

    def _refine(self, plain: LeastSquares, fits: PathArrays, first: int) -> Floats | None:
        """Where it is needed or cheap, take least squares to the last digit and give its losses."""
        data = self.equations.data
        cheap = data.rows * data.columns * data.outputs < _REFINED_VALUES
        wanted = cheap or plain.condition > _REFINED_CONDITION
        if not wanted or plain.whitening is None or data.blocks is None:
            return None
        coef, intercept = fits.coefs[-1], fits.intercepts[-1]
        losses = refine(self.equations, plain.whitening, plain.condition, coef, intercept)
        if (bounds := self.options.bounds) is not None:
            np.clip(coef, *bounds, out=coef)
        fits.coefs[first:], fits.intercepts[first:] = coef, intercept
        return losses

    def _inference(self, whitening: Floats, losses: Floats) -> Inference:
        equations, data = self.equations, self.equations.data
        variances = equations.target_scaling.spread**2
        if data.blocks is None:  # Moments alone cannot tell so small an error from rounding.
            losses = np.where(losses < CANCELLED**2 * variances, np.nan, losses)
        own = 0 if data.single_output else slice(None)
        return Inference.of_least_squares(
            whitening, self.scaling, equations.intercept, data.rows, 2 * losses[own], variances[own]
        )


@kernel
def _are_cancelled(losses: Floats, coefs: Floats, spreads: Floats) -> Mask:
    """Where a loss is tiny beside its terms, σ_y² + ‖β‖² at the last lam."""
    cancelled = np.empty(losses.shape, dtype=np.bool_)
    for target, spread in enumerate(spreads):
        terms = spread * spread
        for j in range(coefs.shape[2]):
            terms += coefs[-1, target, j] ** 2
        for k in range(len(losses)):
            cancelled[k, target] = losses[k, target] < CANCELLED * terms
    return cancelled


def _spread_out(solved: _Solved, columns: Indices) -> Floats:
    if solved.support is None:
        return solved.coefs
    coefs = np.zeros((*solved.coefs.shape[:2], len(columns)))
    coefs[..., solved.support] = solved.coefs
    return coefs
