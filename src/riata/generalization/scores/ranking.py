"""How well held-out scores rank one class above the rest: the ROC curve and its area."""

from typing import NamedTuple

import msgspec
import numpy as np

from riata.generalization.scores.dependence import design_effect
from riata.support.arrays import Floats, Indices, Mask

_ROC_STEPS = 100  # Along each axis: enough to draw.
_Z = 1.959964  # for a 95% interval
# Each pair of folds' models has learnt from the other's rows, so their errors go together. For a
# weak model that can double the variance; it fades as the model becomes sure.
_SHARED_TRAINING = 1.0


class Roc(msgspec.Struct, frozen=True):
    """One class against the rest, as the threshold on its probability falls."""

    label: str
    auc: float
    false_positive_rates: list[float]
    true_positive_rates: list[float]


class Ranking(NamedTuple):
    """`influence` is how far each row moves the area; it sums to 0."""

    roc: Roc
    influence: Floats


def ranking(
    label: str, positive: Mask, scores: Floats, weights: Floats, models: Indices | None = None
) -> Ranking | None:
    """Ties count as half. None if there is no pair of a positive and a negative row.

    Only rows that the same one of `models` scored are paired: different fits have different
    levels, and on held-out rows those differences run against the outcome.
    """
    models = np.zeros(len(scores), dtype=np.intp) if models is None else models
    curves, pairs, placed, partners = [], [], np.zeros(len(scores)), np.zeros(len(scores))
    for model in np.unique(models):
        rows = np.flatnonzero(models == model)
        step, own = np.unique(-scores[rows], return_inverse=True)[1], positive[rows]
        true, false = (np.r_[0, np.bincount(step, weights[rows] * s).cumsum()] for s in (own, ~own))
        if true[-1] > 0 and false[-1] > 0:
            # The share of the other side that each row is rightly ordered against.
            above, below = ((c[step] + c[step + 1]) / (2 * c[-1]) for c in (true, false))
            placed[rows] = np.where(own, 1 - below, above)
            partners[rows] = np.where(own, false[-1], true[-1])
            curves.append((false / false[-1], true / true[-1]))
            pairs.append(true[-1] * false[-1])
    if not pairs:
        return None
    shares = weights * partners / sum(pairs)
    area = float(np.clip(shares @ placed / 2, 0, 1))
    false, true = _thinned(*curves[0]) if len(curves) == 1 else _averaged(curves, pairs)
    return Ranking(Roc(label, area, false.tolist(), true.tolist()), shares * (placed - area))


def _thinned(false: Floats, true: Floats) -> tuple[Floats, Floats]:
    """The first point in each step along the curve, and the one before it, which keeps corners."""
    shown = np.unique(np.ceil(_ROC_STEPS * (true + false)), return_index=True)[1]
    shown = np.unique(np.r_[shown, shown[1:] - 1, len(true) - 1])
    return false[shown], true[shown]


def _averaged(curves: list[tuple[Floats, Floats]], pairs: list[float]) -> tuple[Floats, Floats]:
    """The mean height at each false positive rate, whose area is the mean of the areas."""
    grid = np.linspace(0, 1, _ROC_STEPS + 1)
    heights = np.average([np.interp(grid, *curve) for curve in curves], axis=0, weights=pairs)
    return np.r_[0, grid], np.r_[0, heights.clip(0, 1)]


def auc_interval(
    area: float, influence: Floats, sizes: tuple[float, float], clusters: Indices | None, folds: int
) -> tuple[float, float]:
    """A 95% interval: the areas θ within 1.96 of their own standard errors of the one seen.

    The variance at θ is Hanley and McNeil's for these `sizes` of the two sides, which holds up
    where every pair is right. It is scaled up to that of the rows' influence if that is larger.
    """

    def variance(theta: Floats) -> Floats:
        others = (sum(sizes) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return np.asarray(theta * (1 - theta) * (1 + others) / np.prod(sizes))

    seen = float(variance(np.array([area]))[0])
    scale = max(1.0, float(influence @ influence) / seen) if seen > 0 else 1.0
    scale *= design_effect(influence, clusters, 0.975)
    thetas = np.sort(np.append(np.linspace(0, 1, 2001), area))
    shared = 1 + (folds > 1) * _SHARED_TRAINING * (1 - abs(2 * thetas - 1)) ** 2
    inside = thetas[(thetas - area) ** 2 <= _Z**2 * scale * shared * variance(thetas)]
    return float(inside.min(initial=area)), float(inside.max(initial=area))
