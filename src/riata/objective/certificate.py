"""The optimality conditions, in standardized units.

Here and in the solvers, `pull` is minus the gradient of the loss: Zᵀ W (y − prediction).
"""

import numpy as np

from riata.objective.penalties.elastic_net import Penalty
from riata.support.arrays import Floats
from riata.support.compiled import kernel, subroutine

# A threshold below this share of the target's spread no longer sharpens the certificate.
THRESHOLD_FLOOR = 1e-6


@subroutine
def breach(pull: float, coef: float, threshold: float, lower: float, upper: float) -> float:
    """How steeply J falls along one coefficient, signed by the direction; 0 at an optimum.

    `pull` includes the ridge term, and `threshold` is lam·l1.
    """
    rising = pull - (threshold if coef >= 0 else -threshold)
    falling = pull + (threshold if coef <= 0 else -threshold)
    rising = rising if (rising > 0) & (coef < upper) else 0.0
    falling = falling if (falling < 0) & (coef > lower) else 0.0
    return rising + falling


@subroutine
def violation_scale(threshold: float, target_spread: float) -> float:
    """What a breach is divided by, so that the certificate does not depend on units."""
    return max(threshold, THRESHOLD_FLOOR * target_spread) if threshold > 0 else target_spread


def violations(
    pulls: Floats, coefs: Floats, lams: Floats, penalty: Penalty, target_spread: float
) -> Floats:
    """The largest relative breach at each lam, from a row of `coefs` each or one for all."""
    return _violations(pulls, coefs, lams, *penalty, target_spread)


@kernel
def _violations(
    pulls: Floats,
    coefs: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    target_spread: float,
) -> Floats:
    result = np.empty(len(lams))
    for k in range(len(lams)):
        coef = coefs[k % len(coefs)]
        result[k] = violation(pulls[k], coef, lams[k], l1, l2, lower, upper, target_spread)
    return result


@subroutine
def violation(
    pulls: Floats,
    coefs: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    target_spread: float,
) -> float:
    """Of one solution; infinite if anything in it is not finite."""
    worst = 0.0
    for j in range(len(l1)):
        coef, threshold = coefs[j], lam * l1[j]
        if coef == 0 and abs(pulls[j]) <= threshold:
            continue
        pull = pulls[j] - (lam * l2[j] * coef if coef != 0 else 0.0)
        if not abs(pull) < np.inf:
            return np.inf
        size = abs(breach(pull, coef, threshold, lower[j], upper[j]))
        if size > 0:
            worst = max(worst, size / violation_scale(threshold, target_spread))
    return worst


def entry_ratios(pulls: Floats, lams: Floats, penalty: Penalty) -> Floats:
    """Each coefficient's largest pull / (lam·l1) over the rows, in a direction open to it.

    Above 1, a coefficient at zero would move. It is 0 for one with no L1 term.
    """
    return _entry_ratios(pulls, lams, penalty.l1, penalty.lower, penalty.upper)


@kernel
def _entry_ratios(pulls: Floats, lams: Floats, l1: Floats, lower: Floats, upper: Floats) -> Floats:
    ratios = np.zeros(len(l1))
    for k in range(len(lams)):
        pull, inverse = pulls[k], 1 / lams[k]
        for j in range(len(l1)):
            rising = pull[j] if upper[j] > 0 else 0.0
            falling = -pull[j] if lower[j] < 0 else 0.0
            ratios[j] = max(ratios[j], max(rising, falling) * inverse)
    for j in range(len(l1)):
        ratios[j] = ratios[j] / l1[j] if l1[j] > 0 else 0.0
    return ratios
