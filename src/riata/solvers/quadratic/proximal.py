"""What the classic iterative solvers share: the penalty's proximal step, and when to stop."""

import numpy as np

from riata.objective.certificate import breach, violation_scale
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import EPSILON, Floats, Mask
from riata.support.compiled import kernel, subroutine


@subroutine
def soft_threshold(value: float, threshold: float) -> float:
    """The β that minimizes (β − value)²/2 + threshold·|β|: exactly 0 within the threshold."""
    return value - min(max(value, -threshold), threshold)


def unsolved(
    problem: Quadratic, lams: Floats, tolerances: Floats, coefs: Floats, pulls: Floats
) -> Mask:
    """For each lam, whether a breach exceeds both its tolerance and the pull's rounding error."""
    return _unsolved(coefs, pulls, lams, tolerances, *problem.elastic_net, problem.target_spread)


@kernel
def _unsolved(
    coefs: Floats,
    pulls: Floats,
    lams: Floats,
    tolerances: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    target_spread: float,
) -> Mask:
    result = np.zeros(len(lams), dtype=np.bool_)
    for k in range(len(lams)):
        coef, lam, noise = coefs[k], lams[k], 4 * EPSILON * target_spread
        for value in coef:
            noise = max(noise, 4 * EPSILON * abs(value))
        for j in range(len(coef)):
            threshold, net = lam * l1[j], pulls[k, j] - lam * l2[j] * coef[j]
            size = abs(breach(net, coef[j], threshold, lower[j], upper[j]))
            if size > max(tolerances[k] * violation_scale(threshold, target_spread), noise):
                result[k] = True
                break
    return result
