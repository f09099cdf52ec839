"""Newton's steps for ridge on wide, sparse data, with an unknown for each row.

The optimum is θ = SXᵀα, for the inverse penalties S, where lam·α = w·pull(f) and f = b + Kα with
K = XSXᵀ. Such rows overlap little, so K is near its diagonal k however small lam is, and however
unevenly the rows bend. In the columns, both of those would slow conjugate gradients down.

Each row's loss is expanded about the score that it would reach if the other rows stood still.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riata.objective.likelihood_block import LikelihoodBlock
from riata.objective.losses import Loss
from riata.support.arrays import Floats
from riata.support.threads import checkpoint

# Iterations cut what is unmet to this share. From 0.03 to 0.3 their total hardly differs.
_FORCING = 0.05
# Past these the rows overlap too much for this method.
_MOST_STEPS, _MOST_ITERATIONS = 30, 200
# A row alone moves by at most the first many units in a step, until its steps are below the second.
_LONGEST_MOVE, _NEAR, _MOST_MOVES = 2.0, 0.3, 40
# A row's curvature counts as at least this share of lam/k, beside which it is negligible.
_LEAST_BEND = 1e-4
# The largest pull on a standardized column is seldom this many times the length of the rows' own.
_LARGEST_PULL = 8.0


@dataclass
class RowSpace:
    loss: Loss
    rows: LikelihoodBlock
    product: Callable[[Floats], Floats]  # with K
    diagonal: Floats  # k, which is positive
    has_intercept: bool

    def solve(self, lams: Floats, intercept: float, goal: float) -> tuple[Floats, Floats] | None:
        """α and b at each lam, with no pull much above the `goal`; None if that proves slow."""
        rows, lams = self.rows, lams[:, None]
        multipliers = np.zeros((len(lams), len(rows.weights)))
        intercepts = np.full((len(lams), 1), intercept)
        scores = multipliers + intercepts + (0 if rows.offset is None else rows.offset)
        centres = scores.copy()
        for _ in range(_MOST_STEPS):
            unmet = self._pulls(scores) - lams * multipliers
            if self._largest_pulls(unmet).max() <= goal:
                return multipliers, intercepts[:, 0]
            pulls, bends = self._settle(centres, scores - self.diagonal * multipliers, lams)
            unmet = pulls - bends * (scores - centres) - lams * multipliers
            step = self._step(unmet, bends, lams, goal / 2)
            if step is None:
                return None
            multipliers += step[0]
            intercepts += step[2]
            scores += step[1] + step[2]
        return None

    def _largest_pulls(self, unmet: Floats) -> Floats:
        """On any column or the intercept, from what is `unmet` in each row."""
        on_columns = _LARGEST_PULL * np.sqrt(np.vecdot(unmet, unmet))
        return np.asarray(on_columns + self.has_intercept * np.abs(unmet.sum(axis=1)))

    def _pulls(self, scores: Floats) -> Floats:
        return self.loss.pull(self.rows.targets, scores[:, None].copy())[:, 0] * self.rows.weights

    def _settle(self, centres: Floats, others: Floats, lams: Floats) -> tuple[Floats, Floats]:
        """Move `centres` near to f = others + k·w·pull(f)/lam; give their pulls and curvature."""
        reach, targets = self.diagonal / lams, self.rows.targets
        for turn in range(_MOST_MOVES + 1):
            pulls = self._pulls(centres)
            bends = self.loss.curvature(targets, centres[:, None].copy()).diagonal()[:, 0]
            bends *= self.rows.weights
            moves = (others - centres + reach * pulls) / (1 + reach * bends)
            if turn == _MOST_MOVES or (turn and not np.abs(moves).max() > _NEAR):
                break
            centres += moves.clip(-_LONGEST_MOVE, _LONGEST_MOVE, out=moves)
        return pulls, np.maximum(bends, _LEAST_BEND / reach)

    def _step(
        self, unmet: Floats, bends: Floats, lams: Floats, goal: float
    ) -> tuple[Floats, Floats, Floats] | None:
        """Δα, KΔα and Δb with (lam/D + K)Δα + Δb = unmet/D and ΣΔα = 0, by conjugate gradients."""
        slack, rest = lams / bends, unmet / bends
        inverse = 1 / (slack + self.diagonal)
        shares = inverse / inverse.sum(axis=1, keepdims=True) * self.has_intercept
        forced = _FORCING**2 * np.vecdot(unmet, unmet)
        step, change, direction = np.zeros((3, *unmet.shape))
        level, last_size = np.zeros((len(lams), 1)), np.ones(len(lams))
        for _ in range(_MOST_ITERATIONS):
            checkpoint()
            level += (mean := np.vecdot(shares, rest)[:, None])
            rest -= mean
            left = rest * bends
            if ((np.vecdot(left, left) <= forced) | (self._largest_pulls(left) <= goal)).all():
                return step, change, level
            scaled = rest * inverse
            size = np.vecdot(scaled, rest)
            direction *= (size / last_size)[:, None]
            direction += scaled
            image = self.product(direction)
            whole = image + slack * direction
            length = (size / (np.vecdot(direction, whole) + 1e-300))[:, None]
            step += length * direction
            change += length * image
            rest -= length * whole
            last_size = size + 1e-300
        return None
