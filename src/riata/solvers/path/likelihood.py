"""A likelihood as a problem for the path engine."""

import operator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from riata.objective.likelihood import Likelihood
from riata.objective.likelihood_block import LikelihoodBlock
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.continuation import may_continue, suits_continuation
from riata.solvers.newton.dense_choice import DenseChoice
from riata.solvers.newton.newton import ProximalNewton
from riata.solvers.newton.swept import SweepRecord
from riata.solvers.path.follower import FOR_COLUMNS, PathSegment, Screening
from riata.solvers.path.restriction import Restriction
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.support.arrays import Floats, Indices
from riata.support.native import LANES
from riata.support.threads import thread_count

# With no more coefficients than this, screening costs more than it saves.
_FEW_VARIABLES = 64
# The same where one kernel call can follow the path, which it does for up to this many lams.
_FEW_CONTINUED, _LONGEST_BATCH = 128, 128
# On fewer rows than this, a batch's calls cost more than the further steps of a longer one;
# and on this many, so do its passes.
_FEW_ROWS, _MANY_ROWS = 1500, 16_000
# Of the standardized coefficients, in a batch. On the default grid they seldom go further.
_TRAVEL_PER_LAM = 1 / 8
# Of the logarithms of neighbouring lams. On the default grid it is under 0.1.
_COARSE = 0.15
# With this many rows for each coefficient, the Hessian changes slowly enough for a long batch,
# whose products run half as fast again.
_ROWS_FOR_LONG = 100
# Wide data with fewer rows than this is mostly calls, which longer batches save.
_ROWS_FOR_EIGHTS = 128
# With more rows, a wide path's working sets soon outgrow the cache.
_MOST_CONTINUED_ROWS = 400
# Each column of such a set is in every Hessian, and a rough answer takes nearly as long as any.
_FOR_CONTINUATION = Screening(0.95, 0.95, 0.0)
# With fewer rows than this for each coefficient, the end of a path is near a perfect fit.
_CROWDED_ROWS = 4
# The largest share of the columns in a working set. For a large X, that and the scores must stay
# under half of its size. Those of coupled rows, or the rows near a quantile, take as much room as
# this many columns.
_MOST_COPIED, _MOST_OF_LARGE, _SCORES = 0.6, 0.4, 36
# With this many coefficients a sparse path is mostly sweeps, of this much work a stored value.
_FEWEST_RELAYED, _OPERATIONS_PER_VALUE = 200, 200
# A guide is followed for this many coefficients at most, with this many rows for each. With fewer
# rows, leaving some out moves a fit further than the next lam does.
_MOST_GUIDED, _GUIDED_ROWS = 600, 4
# All its lams share each pass, which holds this many scores for each row of a block.
_MOST_GUIDED_SCORES = 800
# Each thread of a relay holds about a kilobyte for each score.
_MOST_RELAYED_SCORES = 2**17


@dataclass
class LikelihoodProblem:
    likelihood: Likelihood
    penalty: Penalty
    target_spread: float
    solver: QuadraticSolver
    rows: int
    loss_noise: float
    null_loss: float = np.inf
    unit: float = 1.0  # of the scores
    sweeps: SweepRecord = field(default_factory=SweepRecord)
    final_tolerance: float = np.inf  # of the path that is being followed
    with_losses: bool = True  # If not, the null loss stands for each, as a bound.

    def apart(self) -> Self:
        """The same problem, for a thread that goes on learning by itself."""
        return replace(self, solver=QuadraticSolver(), sweeps=replace(self.sweeps))

    def suits_relay(self, lams: int) -> bool:
        """Whether several batches are to be swept, and are worth threads that are free."""
        likelihood = self.likelihood
        if lams < 3 * PACK:
            return False
        if dense := DenseChoice.if_open(likelihood, self.penalty):
            free = self.sweeps.trusted and not likelihood.is_large and thread_count() > 1
            self.sweeps.chosen = free and self.rows > _MOST_CONTINUED_ROWS and dense.mostly_sweeps()
            return self.sweeps.chosen
        if not self.sweeps.suit(likelihood, self.penalty, PACK):
            return False
        stored = likelihood.only_block.whole.design.matrix.stored * len(likelihood.parts)
        wide = self.penalty.size >= _FEWEST_RELAYED
        wide &= likelihood.only_block.targets.size <= _MOST_RELAYED_SCORES
        return wide and thread_count(_OPERATIONS_PER_VALUE * stored) > 1

    def _is_one_continuation(self) -> bool:
        """Whether one kernel call can follow the whole path, on all the columns."""
        few = self.penalty.size <= max(_FEW_VARIABLES, min(_FEW_CONTINUED, self.rows / 4))
        automatic = self.solver.is_automatic
        return (
            few and automatic and suits_continuation(self.likelihood, self.penalty, _LONGEST_BATCH)
        )

    def batch_size(self) -> int:
        if self._is_one_continuation():
            return _LONGEST_BATCH
        if self.sweeps.chosen:
            return PACK
        # With few columns Python's share dominates, and a Hessian changes little along the path.
        size, few_rows = self.penalty.size, self.rows < _FEW_ROWS
        if size <= _FEW_VARIABLES:
            return 50 if few_rows else 25 if self.rows < _MANY_ROWS else 34
        loss, tall = self.likelihood.loss, self.rows >= max(_MANY_ROWS, _ROWS_FOR_LONG * size)
        swept = not self.sweeps.outdone_at and self.sweeps.suit(self.likelihood, self.penalty, PACK)
        if tall and loss.is_likelihood and loss.sums_over_rows and not swept:
            return 34
        if few_rows and size <= min(2 * _FEW_VARIABLES, self.rows):
            return 20
        # Near a perfect fit it changes fast, and every further step factors groups anew.
        crowded = self.likelihood.has_fewer_rows(than=_CROWDED_ROWS * self.penalty.size)
        if crowded and isinstance(self.penalty, GroupNet) and not self.likelihood.is_wide:
            return 3
        if self._continues_on_parts():
            return LANES if self.rows >= _ROWS_FOR_EIGHTS else 2 * LANES
        # Wide batches are split in eights among threads. Alone, eight share a Hessian better.
        return LANES if self._is_wide_and_alone() else 2 * LANES

    def longest_travel(self, spacing: float) -> float:
        """A longer batch needs a larger working set, and then several Hessians of that size.

        Sweeps take sixteen lams for the price of one, unless a wide X offers them ever more
        columns, or on a coarse grid the last lams of classes are far harder.
        A stream's passes outweigh all else.
        """
        likelihood = self.likelihood
        tall = likelihood.is_sparse and not likelihood.is_wide
        swept = self.sweeps.chosen or (tall and (len(likelihood.parts) == 1 or spacing < _COARSE))
        screened = self.penalty.size > _FEW_VARIABLES and self.penalty.thresholded().any()
        if swept or not (screened and likelihood.is_in_memory) or self._is_one_continuation():
            return np.inf
        return _TRAVEL_PER_LAM * max(self.batch_size(), PACK) * self.unit

    def screening(self) -> Screening:
        """Eight lams seldom miss a column, and a rough round would double their passes."""
        if self._continues_on_parts():
            return _FOR_CONTINUATION
        if self._is_wide_and_alone():
            return FOR_COLUMNS._replace(after_miss=False)
        return FOR_COLUMNS

    def _continues_on_parts(self) -> bool:
        """Whether the working sets of wide data will mostly be followed lam by lam."""
        likelihood = self.likelihood
        short = likelihood.is_wide and self.rows <= _MOST_CONTINUED_ROWS
        usual = self.solver.is_automatic and may_continue(likelihood, self.penalty)
        return short and usual and not likelihood.is_sparse

    def _is_wide_and_alone(self) -> bool:
        likelihood = self.likelihood
        dense = likelihood.is_wide and self.rows >= _ROWS_FOR_EIGHTS and not likelihood.is_sparse
        return dense and isinstance(self.penalty, ElasticNet) and thread_count() == 1

    def working_set(self, wanted: Indices) -> Indices:
        """A working set is a copy of its columns, which is not worth making for most of them."""
        size, share = self.penalty.size, _MOST_COPIED
        if self.likelihood.is_large:
            loss = self.likelihood.loss
            share = _MOST_OF_LARGE - (not (loss.sums_over_rows and loss.is_smooth)) * _SCORES / size
        if size <= _FEW_VARIABLES or len(wanted) > share * size or self._is_one_continuation():
            return np.arange(size)
        return wanted

    def fingerprints(self) -> Floats:
        own = self.likelihood.blocks.reduce(_fingerprints, operator.add)
        # One class's coefficient cannot do the work of another's.
        return np.outer(np.arange(len(self.likelihood.parts)) + 1.0, np.append(own, 0)).ravel()

    def is_sparse(self) -> bool:
        return self.likelihood.is_sparse

    def measure(self, lams: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        """The pulls and losses of answers that were found in some other way."""
        pulls, losses, _ = self.likelihood.evaluate(coefs, losses=True)
        return pulls, losses

    def suits_guide(self, lams: int) -> bool:
        likelihood, size = self.likelihood, self.penalty.size
        if lams == 1:  # Under ridge on every column, there is only one best fit.
            ridge = isinstance(self.penalty, ElasticNet) and not self.penalty.l1.any()
            free = np.count_nonzero(self.penalty.unpenalized())
            return ridge and likelihood.loss.is_smooth and bool(free <= len(likelihood.parts))
        narrow = size <= _MOST_GUIDED and self.rows >= _GUIDED_ROWS * size
        smooth = likelihood.loss.is_likelihood and self.solver.is_automatic
        smooth &= not self._is_one_continuation()  # which takes fewer evaluations
        return narrow and smooth and LANES <= lams <= _MOST_GUIDED_SCORES / len(likelihood.parts)

    def follow_guide(self, guide: PathSegment, tolerance: float) -> PathSegment | None:
        """The path at the lams of a `guide` for much the same rows; None if that does not serve.

        Among equally good fits the guide would choose, and so tell a fold of its held-out rows.
        """
        likelihood, size, lams = self.likelihood, self.penalty.size, guide.lams
        if len(variables := self.working_set(guide.support())) < size:
            return None
        newton, starts = self.newton(variables, self.penalty), guide.on(variables)
        if len(lams) > 1 and newton.is_iterative(size, len(lams)):
            return None
        within_bounds = self.penalty.proximal(starts, np.ones(starts.shape), np.zeros(len(lams)))
        found = newton.minimize_near(lams, within_bounds, tolerance)
        if found is None or not found.errors.max() <= tolerance:
            return None
        if not (likelihood.loss.is_likelihood or likelihood.curvature(found.coefs).diagonal()[-1]):
            return None  # No row is within δ, so other intercepts would do as well.
        losses = (
            likelihood.losses(found.coefs)
            if self.with_losses
            else np.full(len(lams), self.null_loss)
        )
        return PathSegment(lams, variables, found.coefs, found.errors, losses)

    def restrict(self, variables: Indices, penalty: Penalty) -> Restriction:
        return self.newton(variables, penalty)

    def newton(self, variables: Indices, penalty: Penalty) -> ProximalNewton:
        likelihood = self.likelihood.restrict(variables)
        return ProximalNewton(
            likelihood,
            penalty,
            self.target_spread,
            self.solver,
            self.unit,
            self.sweeps,
            self.final_tolerance,
            self.rows,
            loss_noise=self.loss_noise,
            null_loss=self.null_loss,
            with_losses=self.with_losses,
        )


def _fingerprints(rows: LikelihoodBlock) -> Floats:
    return rows.whole.design.fingerprints(rows.weights)
