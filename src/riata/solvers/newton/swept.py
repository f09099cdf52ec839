"""Newton's step by sweeps, for columns in memory: when they suit, and under what damping."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riata.design.matrix import is_sparse
from riata.objective.likelihood import Likelihood
from riata.objective.likelihood_block import linear_scores, scores_at
from riata.objective.losses.exponentials import CANONICAL, canonical_curvature
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.dense_choice import DenseChoice
from riata.solvers.quadratic.batches import MOST_FACTORED
from riata.solvers.quadratic.groups.sweeps.models import GroupModelSweeps
from riata.solvers.quadratic.sweeps.coordinate import packs_pay
from riata.solvers.quadratic.sweeps.models import Bending, ModelSweeps
from riata.solvers.quadratic.sweeps.runs import TURN, Request
from riata.support.arrays import Floats
from riata.support.compiled import kernel

# A row that pulls but hardly bends would be moved without limit. It is bent by this share of its
# pull for each unit of violation, so that steps near the answer are Newton's own. Less lets Cox
# and Huber steps leap; more holds back classes and counts in rare indicators.
_CAUTION, _CANONICAL_CAUTION = 0.04, 0.01
# A run ends at twice the length of recent ones, within these limits, so that one which is creeping
# gives way to a new step. Only the longest counts as a failure.
_SHORTEST_LIMIT, _LONGEST_LIMIT = 60, 4000
# Below this violation, a step may leave this share of it. Runs that end with the movers are then
# too short for the momentum along a wider valley, so they are doubled; and halved after this share.
_NEAR, _SLOW, _QUICK = 0.1, 0.75, 0.4
# A step that moves a score further than this may be slow for its model's sake, so it doubles once.
_MODELLED = 0.3
# A turn does several times the work of the step in the movers that follows it, counted in
# stored values, of which a column's own arithmetic is worth this many.
_TURN_WORK, _COLUMN_WORK, _LONGEST_TURN = 4e6, 8, 128
# In the same units, a batch by factors takes this much for each cube of the active coefficients,
# and this much in Python.
_FACTOR_WORK, _CALLS_WORK = 0.15, 5e6
# Its Hessians and its further passes take as long as this many sweeps.
_HESSIAN_SWEEPS = 50
# On a working set this many times larger, factors cost eight times as much, and sweeps try again.
_OUTGROWN = 2
# Dense sweeps begin if they promise to save this factor, since a nearly perfect fit takes far more
# than expected. Once under way, they are given up at this many times the work of factors.
_UNTRIED, _RELUCTANCE = 1.25, 2.0
# Of a step that went too far: a row may stop it within a thousandth of its length.
_HALVINGS = 12


@dataclass
class SweepRecord:
    """What one path has learnt of its sweeps."""

    trusted: bool = True  # No solver was asked for by name, and no run has failed.
    length: float = 0.0  # of a run, at most, lately
    usual: float = 0.0  # and on average
    outdone_at: int = 0  # the working set's size, where a batch took more work than factors would
    # For dense columns: whether they may be chosen, and were; their sweeps over those expected.
    on_path: bool = False  # Fits with no penalty, and last digits, want a Hessian.
    chosen: bool = False
    excess: float = 1.0

    def is_outdone(self, size: int) -> bool:
        """Whether factors are better for a working set of that size."""
        return size <= min(_OUTGROWN * self.outdone_at, MOST_FACTORED)

    @property
    def doubt(self) -> float:
        """By which to multiply the dense sweeps that are expected."""
        return self.excess * (1 if self.chosen else _UNTRIED)

    def suit(self, likelihood: Likelihood, penalty: Penalty, lams: int) -> bool:
        """Whether they beat conjugate gradients: for groups, or a lasso on sparse columns."""
        if not (self.trusted and likelihood.is_one_block):
            return False
        rows, loss = likelihood.only_block, likelihood.loss
        sparse = is_sparse(rows.whole.design.matrix)
        if isinstance(penalty, GroupNet):
            if loss.score_per_class:
                return penalty.joint and sparse
            # The last lams of a batch are its hardest, and would stall conjugate gradients.
            # So would rare columns whose rows do not bend.
            stalling = bool(self.length) or (sparse and not loss.is_likelihood)
            return loss.sums_over_rows and (stalling or packs_pay(lams, rows.targets.size))
        signed = isinstance(penalty, ElasticNet) and bool(penalty.l1.any())
        return sparse and signed and (loss.sums_over_rows or loss.chain_order is not None)


class Rows(NamedTuple):
    """At some coefficients, with the axes (lams, outputs, rows)."""

    scores: Floats  # with no rows, if the pulls alone tell the curvature
    pulls: Floats


@dataclass
class SweptSteps:
    likelihood: Likelihood
    penalty: Penalty
    unit: float  # of the scores
    record: SweepRecord
    dense: DenseChoice | None = None
    _unfinished: int = 0  # runs in a row, of which every second doubles the limit
    _doublings: int = 0  # of the turn
    used: int = 0  # sweeps
    _last_error: float = np.inf
    _modelled: bool = False  # The last step was short enough for its model to hold.

    def evaluate(self, coefs: Floats) -> tuple[Floats, Rows]:
        """The pulls, and what a step from there needs."""
        rows, likelihood = self.likelihood.only_block, self.likelihood
        scores = scores_at(likelihood.parts, coefs, rows)
        kept = (scores[..., :0] if likelihood.loss.name in CANONICAL else scores).copy()
        by_row = likelihood.loss.pull(rows.targets, scores)
        return rows.correlate(by_row * rows.weights), Rows(kept, by_row)

    def step(
        self, request: Request, pulls: Floats, errors: Floats, at: Rows, coefs: Floats
    ) -> bool:
        """Move `coefs` in place, using up the rows' pulls. False if they failed."""
        caution = _CANONICAL_CAUTION if self.likelihood.loss.name in CANONICAL else _CAUTION
        bending = self._bending(at, np.minimum(caution * errors, 1) / self.unit)
        request = self._paced(request, errors.max())
        before = coefs.copy() if errors.max() < _NEAR else None
        used, solved = self._sweeps.improve(request, bending, pulls, coefs)
        # In standardized units, a move of 1/√rows moves one row's indicator by 1.
        reach = _MODELLED * self.unit / np.sqrt(len(self.likelihood.only_block.weights))
        self._modelled = before is not None and bool(np.abs(coefs - before).max() < reach)
        self.used, self.record.usual = self.used + used, (3 * self.record.usual + used) / 4
        if self.dense:
            self.record.chosen &= self.used < _RELUCTANCE * self.dense.affordable
        elif isinstance(self.penalty, ElasticNet) and self.penalty.size <= MOST_FACTORED:
            factoring = _FACTOR_WORK * int(np.count_nonzero(coefs[-1])) ** 3 + _CALLS_WORK
            if (self.used - _HESSIAN_SWEEPS) * self._sweep_work > factoring:
                self.record.outdone_at = max(self.record.outdone_at, self.penalty.size)
        self._unfinished = 0 if solved else self._unfinished + 1
        if solved:
            self.record.length = max(0.8 * self.record.length, used)
        self.record.trusted &= solved or used == request.most_sweeps < _LONGEST_LIMIT
        return self.record.trusted

    def learn(self, finished: bool) -> None:
        """From a batch of dense sweeps, which may have been only rough."""
        record = self.record
        if self.dense and self.used and (finished or not record.chosen):
            seen = self.used / self.dense.expected
            record.excess = max((record.excess * seen) ** 0.5 if record.chosen else seen, 1)

    def _paced(self, request: Request, worst: float) -> Request:
        """With the length of a run and of its turns, from how the last run did."""
        last, self._last_error = self._last_error, worst
        if last < _NEAR and worst > _SLOW * last:
            self._doublings += bool(self._modelled or not self._doublings)
        elif worst < _QUICK * last:
            self._doublings = max(self._doublings - 1, 0)
        turn = max(TURN, int(_TURN_WORK / self._sweep_work))
        turn = min(min(turn, _LONGEST_TURN) << self._doublings, _LONGEST_LIMIT // 4)
        usual = int(max(2 * self.record.length, _SHORTEST_LIMIT, 2 * turn + 1))
        most = min(usual << self._unfinished // 2, _LONGEST_LIMIT)
        return request._replace(most_sweeps=most, turn=turn, expected=self.record.usual)

    def best_shares(self, start: Floats, end: Floats, chords: Floats) -> Floats:
        """Of the way between two points, at which the loss falls no faster than `chords` rise.

        A little past it, so that a row which stops a step is bent in the next.
        """
        rows, parts = self.likelihood.only_block, self.likelihood.parts
        scores, moves = scores_at(parts, start, rows), linear_scores(parts, end - start, rows)
        weighted, shares = (moves * rows.weights).reshape(len(moves), -1), np.ones(len(moves))
        for halving in range(1, _HALVINGS + 1):
            trial = shares - 0.5**halving
            pulls = self.likelihood.loss.pull(rows.targets, scores + trial[:, None, None] * moves)
            falling = np.vecdot(pulls.reshape(weighted.shape), weighted) > chords
            shares = np.where(falling, shares, trial)
        return shares

    def _bending(self, at: Rows, cautions: Floats) -> Bending:
        """With each score's own curvature raised to about its lam's caution times its pull."""
        loss, rows = self.likelihood.loss, self.likelihood.only_block
        if loss.name in CANONICAL:
            bending, number = np.ascontiguousarray(at.pulls), CANONICAL.index(loss.name)
            _bend_canonically(number, rows.targets.copy(), rows.weights, cautions, bending)
            return bending if loss.score_per_class else bending[:, 0]
        least = np.abs(at.pulls[:, 0], out=at.pulls[:, 0])
        least *= cautions[:, None]
        if not loss.sums_over_rows:
            return loss.chain(at.scores[:, 0], least)
        if not loss.is_likelihood:  # A row that is far from its target may go as far.
            least /= np.maximum(np.abs(rows.targets - at.scores[:, 0]) / self.unit, 1)
        own = loss.curvature(rows.targets, at.scores.copy()).diagonal()[:, 0]
        return np.multiply(np.maximum(own, least, out=least), rows.weights, out=least)

    @cached_property
    def _sweep_work(self) -> int:
        stored = sum(each.design.matrix.stored for each in self.likelihood.only_block.designs)
        return stored + _COLUMN_WORK * self.penalty.size

    @cached_property
    def _sweeps(self) -> ModelSweeps | GroupModelSweeps:
        if isinstance(self.penalty, GroupNet):
            return GroupModelSweeps(self.likelihood, self.penalty)
        assert isinstance(self.penalty, ElasticNet)
        return ModelSweeps(self.likelihood, self.penalty, self.dense.plan if self.dense else None)


@kernel
def _bend_canonically(
    loss: int, targets: Floats, weights: Floats, cautions: Floats, pulls: Floats
) -> None:
    """Turn the pulls into a `Bending`. They hold the means, so no exponential is needed again."""
    (outputs, rows), totals = targets.shape, np.empty(len(weights))
    means, own = np.empty((outputs, rows)), np.empty((outputs, rows))
    for k in range(len(pulls)):
        canonical_curvature(loss, targets, pulls[k], means, own)
        bent, totals[:] = own if outputs == 1 else means, 0.0
        for m in range(outputs):
            for i in range(rows):
                bent[m, i] = max(bent[m, i], cautions[k] * abs(pulls[k, m, i]))
                totals[i] += bent[m, i]
        for m in range(outputs):
            for i in range(rows):
                pulls[k, m, i] = bent[m, i] * weights[i] if outputs == 1 else bent[m, i] / totals[i]
