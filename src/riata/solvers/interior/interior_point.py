"""A primal–dual interior-point method for a residual loss and the elastic net, finished exactly.

Each row, threshold and bound is one *term*, whose pull is base + width·s for an s from 0 to 1.
With r = target − Aβ, the optimum has

    Aᵀ(base + width·s) = ridge·β,    r − softness·s = u − v,    u·(1 − s) = v·s = 0,    u, v ≥ 0.

Mehrotra's steps drive the two products to 0 together. Well before they arrive it is plain which
terms end with s strictly inside. The conditions are then linear, and are solved outright.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riata.design.affine import Affine
from riata.objective.losses.robust import ResidualLoss
from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Mask
from riata.support.threads import checkpoint

# About a dozen steps are usual.
_MOST_STEPS = 80
# The share of the way to the boundary that a step goes.
_STEP_SHARE = 0.999
# In units of a typical residual: the products at which finishing is first tried, and given up.
_NEARLY, _EXHAUSTED = 1e-7, 1e-19
# Steps that have stalled press some s ever nearer its end, until dividing by that would overflow.
_NO_ROOM = 1e-100
# Steps that have multiplied the products by this will not come back.
_DIVERGED = 1e12
# A finish on the right terms is exact but for rounding, which stays well under the first
# violation. One above the second was on the wrong terms.
_EXACT, _USABLE = 1e-9, 1e-3
# A row is on the fit if its residual is within these shares of a typical one, and of its terms.
_ON_FIT, _ROUNDING = 1e-11, 1e-14
# Raising the diagonal by this share lets dependent columns be factored. Only steps depend on it.
_LIFT = 1e-14
# Where the loss is soft, rounding error over so slight a lift would be a long step.
_SOFT_LIFT = 1e-10
# Each round of the finish usually gains about six digits. A cautious one allows for far fewer.
_FINISHING_ROUNDS, _CAUTIOUS_ROUNDS = 3, 10
# The least share of the others' product at which a bound's is held.
_SLOWEST_PACE = 1e-4


class Rows(NamedTuple):
    """Rows in memory, in pieces whose own weights are 1. Offsets are taken from the targets."""

    pieces: list[Affine]
    targets: Floats
    weights: Floats


class Answer(NamedTuple):
    coef: Floats
    pulls: Floats  # of each row: a subgradient of its loss, so forced unless it is on the fit
    violation: float


@dataclass
class InteriorPoint:
    rows: Rows
    loss: ResidualLoss
    penalty: ElasticNet
    lam: float
    target_spread: float
    unit: float  # a typical residual of the null fit

    def __post_init__(self) -> None:
        (low, high), rows, penalty = self.loss.slopes, self.rows, self.penalty
        # No standardized column pulls this hard, so a term of this strength is never overcome.
        firm = 2 * max(-low, high)
        thresholds = np.minimum(self.lam * penalty.l1, firm)
        kinks, floors, ceilings = (
            np.flatnonzero(each)
            for each in (thresholds, np.isfinite(penalty.lower), np.isfinite(penalty.upper))
        )
        self._count, self._held = len(rows.targets), np.concatenate([kinks, floors, ceilings])
        self._ends = np.cumsum([piece.design.matrix.shape[0] for piece in rows.pieces])[:-1]
        self._corners = np.concatenate(
            [np.zeros(len(kinks)), penalty.lower[floors], penalty.upper[ceilings]]
        )
        self._targets = np.append(rows.targets - self.loss.softness * low, self._corners)
        walls = np.full(len(floors) + len(ceilings), firm)
        self._width = np.concatenate([rows.weights * (high - low), 2 * thresholds[kinks], walls])
        self._base = np.concatenate(
            [rows.weights * low, -thresholds[kinks], np.zeros(len(floors)), -walls[len(floors) :]]
        )
        self._softness = np.zeros(len(self._targets))
        self._softness[: self._count] = self.loss.softness * (high - low)
        self._ridge = self.lam * penalty.l2

    def solve(self, start: Floats) -> Answer:
        """From near `start` and, should that stall, from well inside."""
        typical = np.median(np.abs(self._targets - self._times(start))[: self._count])
        answer = self._descend(start, max(float(typical), 1e-3 * self.unit), cautious=False)
        if answer.violation <= 100 * _EXACT:
            return answer
        again = self._descend(np.zeros_like(start), 10 * self.unit, cautious=True)
        return answer if answer.violation < min(again.violation, _USABLE) else again

    def _descend(self, coef: Floats, product: float, cautious: bool) -> Answer:
        """`excess` holds u and v, and `room` holds 1 − s and s. They start at the given product.

        If `cautious`, both take steps of the same length.
        """
        paces, rounds = self._paces(cautious), _CAUTIOUS_ROUNDS if cautious else _FINISHING_ROUNDS
        half = (self._targets - self._times(coef) - self._softness / 2) / 2
        own = product * paces
        least = own * (1 + own / (np.abs(half) + np.hypot(half, own)))
        excess = least + np.maximum([2 * half, -2 * half], 0)
        room, shares = own / excess, self._width / (2 * self._width @ paces)
        best, ceiling = Answer(coef, coef, np.inf), _DIVERGED * product
        for _ in range(_MOST_STEPS):
            checkpoint()
            ratios = excess / room
            gain = 1 / (self._softness + ratios[0] + ratios[1])
            factor = self._factor(gain)
            unmet = self._targets - self._times(coef) - self._softness * room[1]

            # First as if the products were to be 0 at once, to see how far they can be lowered.
            _, moves = self._step(factor, gain, coef, room[1], unmet)
            changes = -excess - ratios * moves
            primal, dual = _reach(excess, changes), _reach(room, moves)
            hoped = (((excess + primal * changes) * (room + dual * moves)) @ shares).sum()
            aims = (paces * (product * (hoped / product) ** 3) - changes * moves) / room
            step, moves = self._step(factor, gain, coef, room[1], unmet - aims[0] + aims[1])
            changes = aims - excess - ratios * moves
            primal, dual = _STEP_SHARE * _reach(excess, changes), _STEP_SHARE * _reach(room, moves)
            if cautious:
                primal = dual = min(primal, dual)
            coef, before = coef + primal * step, excess.sum(axis=0) / room.prod(axis=0)
            excess, room = excess + primal * changes, room + dual * moves
            product = ((excess * room) @ shares).sum()
            if not (_EXHAUSTED * self.unit < product < ceiling and room.min() > _NO_ROOM):
                break
            if product < _NEARLY * self.unit:
                # For a term that ends inside, u and v are falling faster than s or 1 − s.
                inside = excess.sum(axis=0) / room.prod(axis=0) < before
                gain = 1 / (self._softness + (excess / room).sum(axis=0))
                answer = self._finish(coef, room[1], gain * inside, rounds)
                best = answer if answer.violation < best.violation else best
                if best.violation <= _EXACT:
                    break
        # If no finish came near, the last iterate at least has almost the least objective.
        return best if best.violation < _USABLE else self._answer(coef, room[1])

    def _paces(self, cautious: bool) -> Floats:
        """Each term's share of the common product, by which it keeps β from its corner.

        Steps are fewest if a heavy term repels no more than a typical row. But a slight penalty
        counts for more if all repel by their own weight, and bounds no more than lam does.
        """
        if not cautious:
            return np.asarray(np.median(self._width[: self._count]) / self._width).clip(max=1)
        paces = np.ones(len(self._width))
        walls = slice(self._count + np.count_nonzero(self.lam * self.penalty.l1), None)
        paces[walls] = np.clip(self.lam / self._width[walls], _SLOWEST_PACE, 1)
        return paces

    def _finish(self, coef: Floats, share: Floats, gain: Floats, rounds: int) -> Answer:
        """Meet the terms with a gain exactly, and the others at their ends, by multiplier steps."""
        inside, lift = gain > 0, _SOFT_LIFT if self.loss.softness else _LIFT
        factor, share = self._factor(gain, lift), np.where(inside, share, share.round())
        for _ in range(rounds):
            unmet = self._targets - self._times(coef) - self._softness * share
            step, moves = self._step(factor, gain, coef, share, unmet)
            coef, share = coef + step, share + moves[1]
        return self._answer(self._onto_corners(coef, share, inside[self._count :]), share)

    def _onto_corners(self, coef: Floats, share: Floats, met: Mask) -> Floats:
        """Exactly onto 0 or a bound. Where those are too near to tell apart, the pull chooses."""
        held, corners = self._held[met], self._corners[met]
        lowest, highest = np.full((2, len(coef)), np.nan)
        np.fmin.at(lowest, held, corners)
        np.fmax.at(highest, held, corners)
        aims = np.zeros(len(coef))
        if (lowest < highest).any():
            pull = self._correlate(self._base + self._width * share)
            aims = np.where(np.abs(pull) > self.lam * self.penalty.l1, np.copysign(np.inf, pull), 0)
        return np.where(np.isnan(lowest), coef, aims.clip(lowest, highest))

    def _answer(self, coef: Floats, share: Floats) -> Answer:
        rows, (low, high) = self.rows, self.loss.slopes
        coef = coef.clip(self.penalty.lower, self.penalty.upper)
        residuals = rows.targets - self._times(coef)[: self._count]
        pulls = self.loss.pull_at(residuals.copy())
        if not self.loss.is_smooth:
            chosen = low + (high - low) * share[: self._count].clip(0, 1)
            pulls = np.where(is_on_fit(residuals, rows.targets, coef, self.unit), chosen, pulls)
        pull, lams = self._correlate(pulls * rows.weights), np.array([self.lam])
        violation = self.penalty.violations(pull[None], coef[None], lams, self.target_spread)
        return Answer(coef, pulls, float(violation[0]))

    def _step(
        self, factor: Floats, gain: Floats, coef: Floats, share: Floats, unmet: Floats
    ) -> tuple[Floats, Floats]:
        """Newton's step in β, and in 1 − s and s, where ds = gain·(unmet − A·dβ)."""
        pulls = self._base + self._width * (share + gain * unmet)
        net = self._correlate(pulls[: self._count]) - self._ridge * coef
        net += np.bincount(self._held, pulls[self._count :], len(net))
        step = lapack.dpotrs(factor, net)[0]
        moves = np.empty((2, len(share)))
        np.negative(np.multiply(gain, unmet - self._times(step), out=moves[1]), out=moves[0])
        return step, moves

    def _factor(self, gain: Floats, least_lift: float = _LIFT) -> Floats:
        """Of Aᵀ diag(width·gain) A + ridge."""
        weights = self._width * gain
        first, *others = (each.cross(each, own) for each, own in self._by_piece(weights))
        matrix = sum(others, first)
        own = matrix.diagonal() + self._ridge
        own += np.bincount(self._held, weights[self._count :], len(own))
        own[own <= 0] = self.target_spread / self.unit
        for lift in least_lift * 100.0 ** np.arange(9):
            np.fill_diagonal(matrix, own * (1 + lift))
            factor, failed = lapack.dpotrf(matrix.T, clean=False)
            if not failed:
                break
        return np.asarray(factor)

    def _times(self, coef: Floats) -> Floats:
        scores = [piece.times(coef[None])[0] for piece in self.rows.pieces]
        return np.concatenate([*scores, coef[self._held]])

    def _correlate(self, pulls: Floats) -> Floats:
        first, *others = (piece.pull(own[None])[0] for piece, own in self._by_piece(pulls))
        return np.asarray(sum(others, first))

    def _by_piece(self, values: Floats) -> list[tuple[Affine, Floats]]:
        pieces, values = self.rows.pieces, values[: self._count]
        parts = np.split(values, self._ends) if len(pieces) > 1 else [values]
        return list(zip(pieces, parts, strict=True))


def is_on_fit(residuals: Floats, targets: Floats, coef: Floats, unit: float) -> Mask:
    rounding = _ROUNDING * (np.abs(targets) + np.abs(coef).sum(axis=-1, keepdims=True))
    return np.asarray(np.abs(residuals) <= _ON_FIT * unit + rounding)


def _reach(values: Floats, changes: Floats) -> float:
    """The share of the changes, up to all, after which the values are still not negative."""
    return 1 / max(-float((changes / values).min()), 1.0)
