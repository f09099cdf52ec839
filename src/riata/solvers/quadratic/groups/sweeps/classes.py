"""What sweeps over groups do before and after each sweep, where a row's classes are coupled.

A row's curvature C = w·(diag(μ) − μμᵀ) is at most D = 2w·max μ(1 − μ) in every direction. A sweep
sees only D, and starts from the effects Ce/D for the scores' move e, which give it the exact slope.
"""

from typing import Any, NamedTuple

import numpy as np

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.solvers.quadratic.sweeps.kernels import carry_ahead
from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    filled,
    larger,
    load,
    store,
    zero_packs,
)
from riata.solvers.quadratic.sweeps.state import BEND, ERROR
from riata.support.arrays import Floats
from riata.support.compiled import subroutine

# A row that bends less than this is given this bound, so that single precision can divide by it.
_LEAST_BOUND = 1e-12
# D is taken as this, in place of 2, times w·max μ(1 − μ). Steps may overshoot by that much, and it
# saves a fifth of the sweeps.
_BOUND = 1.5


class Classes(NamedTuple):
    """Packs for each class and row. After a class's rows comes one for its intercept."""

    shares: Singles  # μ; for the intercept, its pull
    ratios: Singles  # w/D, for each row
    scores: Singles  # e
    last_scores: Singles
    intercept: bool

    @classmethod
    def of(cls, shares: Floats, pulls: Floats | None) -> tuple["Classes", Floats]:
        """From (lams, classes, rows) and the intercepts' pulls, in the sweeps' unit. Also D/w."""
        count, classes, rows = shares.shape
        bounds = np.maximum(_BOUND * (shares * (1 - shares)).max(axis=1), _LEAST_BOUND)
        (own, scores, last_scores), ratios = zero_packs(3, classes, rows + 1), zero_packs(rows)
        own[:, :rows, :count], ratios[:, :count] = shares.transpose(1, 2, 0), (1 / bounds).T
        if pulls is not None:
            own[:, rows, :count] = pulls.T
        return cls(own, ratios, scores, last_scores, pulls is not None), bounds


@subroutine
def open_classes(
    classes: Classes, weights: Any, momentum: Pack, effects: Singles, before: Singles
) -> None:
    """Carry the scores ahead. Fill `effects` and `before` with Ce/D, and its mean under D."""
    shares, ratios, scores, last_scores, intercept = classes
    span = scores.shape[1]
    carry_ahead(scores, last_scores, momentum)
    for level in range(span - 1, len(scores) * span, span):
        store(effects, level, filled(0))
    for i in range(span - 1):
        mean = left = filled(0)
        for at in range(i, len(scores) * span, span):
            mean += load(shares, at) * load(scores, at)
        # Where one μ is near 1 its score cancels the mean, and what is left corrects that.
        for at in range(i, len(scores) * span, span):
            left += load(shares, at) * (load(scores, at) - mean)
        for at in range(i, len(scores) * span, span):
            effect = load(ratios, i) * load(shares, at) * (load(scores, at) - mean - left)
            store(effects, at, effect)
            store(before, at, effect)
            if intercept:
                level = at - i + span - 1
                store(effects, level, load(effects, level) + load(weights, i) * effect)
    for level in range(span - 1, len(scores) * span, span):
        store(before, level, load(effects, level))


@subroutine
def close_classes(
    classes: Classes, weights: Any, effects: Singles, before: Singles, state: Singles
) -> None:
    """Add what the sweep did to the scores, and step the intercepts. The state gains eᵀCe."""
    shares, ratios, scores, last_scores, _ = classes
    span, bend, error = scores.shape[1], load(state, BEND), load(state, ERROR)
    for top in range(0, len(scores) * span, span):
        level = top + span - 1
        step = load(shares, level) - load(before, level)
        error = larger(error, larger(step, filled(0) - step) * filled(THRESHOLD_FLOOR))
        store(scores, level, load(scores, level) + step)
        step -= load(effects, level) - load(before, level)
        for at in range(top, level):
            store(scores, at, load(scores, at) + (load(effects, at) - load(before, at) + step))
    for i in range(span - 1):
        mean = square = filled(0)
        for at in range(i, len(scores) * span, span):
            mean += load(shares, at) * (load(scores, at) - load(last_scores, at))
        for at in range(i, len(scores) * span, span):
            apart = load(scores, at) - load(last_scores, at) - mean
            square += load(shares, at) * apart * apart
        bend += load(weights, i) * load(ratios, i) * square
    store(state, BEND, bend)
    store(state, ERROR, error)
