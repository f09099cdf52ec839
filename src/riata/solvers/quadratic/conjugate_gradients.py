"""Projected conjugate gradients, for active sets too large to factor.

The direction is d = z/diag(H) + b·d_previous, where z is the steepest descent of the penalized
objective. It is adjusted so that coefficients which the expected step would carry across zero or a
bound land on it instead. The step along d is the exact minimum, so the objective always falls; once
the signs settle this is plain conjugate gradients. Several lams share each product with H.
"""

import numpy as np

from riata.objective.certificate import breach, violation_scale
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats
from riata.support.compiled import kernel, subroutine
from riata.support.threads import checkpoint

# The expected step, as a multiple of the last. From 1.0 to 1.5 the iteration counts differ by
# under a fifth; a larger value suits text data, and a smaller one random columns.
_EXPECTED_STEP = 1.2

# What is carried from one iteration to the next, for each lam.
_SLOPE, _REACH, _LAST_STEP, _LIVE = range(4)


def conjugate_gradients(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian = problem.hessian
    pulls = problem.pulls_at(coefs)
    directions, products = np.zeros(coefs.shape), np.zeros(coefs.shape)
    state = np.tile([0.0, 0.0, 0.5, 1.0], (len(lams), 1))
    fixed = lams, tolerances, *problem.elastic_net, hessian.diagonal(), problem.target_spread
    for iteration in range(most_iterations):
        if not _iterate(coefs, pulls, directions, products, state, *fixed):
            return iteration, True
        checkpoint()
        products = hessian.product(directions)
    return most_iterations, False


@kernel
def _iterate(
    coefs: Floats,
    pulls: Floats,
    directions: Floats,
    products: Floats,
    states: Floats,
    lams: Floats,
    tolerances: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    diagonal: Floats,
    target_spread: float,
) -> bool:
    """Step along each direction and choose the next; return whether any lam is unsolved."""
    descent, scaled = np.empty(len(l1)), np.empty(len(l1))
    unsolved = False
    for k in range(len(lams)):
        lam, state = lams[k], states[k]
        coef, pull, direction, product = coefs[k], pulls[k], directions[k], products[k]
        if not state[_LIVE]:
            continue
        curvature = step = 0.0
        if state[_SLOPE] > 0:
            for j in range(len(l1)):
                curvature += direction[j] * (product[j] + lam * l2[j] * direction[j])
            # Along a null direction only a wall ends the step.
            best = state[_SLOPE] / curvature if curvature > 0 else 1e3 * state[_LAST_STEP]
            step, state[_LAST_STEP] = min(best, state[_REACH]), best

        breaching, overlap = 0, 0.0
        for j in range(len(l1)):
            threshold, move = lam * l1[j], step * direction[j]
            wall = _wall(coef[j], move, threshold, lower[j], upper[j])
            landed = (abs(wall - coef[j]) <= abs(move) * (1 + 1e-12)) & (move != 0)
            coef[j] = wall if landed else coef[j] + move
            pull[j] -= step * product[j]
        for j in range(len(l1)):
            threshold, ridge = lam * l1[j], lam * l2[j]
            slope = breach(pull[j] - ridge * coef[j], coef[j], threshold, lower[j], upper[j])
            descent[j], scaled[j] = slope, slope / (diagonal[j] + ridge + 1e-300)
            overlap += scaled[j] * (product[j] + ridge * direction[j])
            breaching += abs(slope) > tolerances[k] * violation_scale(threshold, target_spread)
        if breaching == 0:
            state[_LIVE] = 0.0
            for j in range(len(l1)):
                direction[j] = 0.0
            continue

        unsolved = True
        momentum = max(-overlap / curvature, 0.0) if curvature > 0 else 0.0
        for _ in range(2):
            _aim(coef, descent, scaled, momentum, lam, l1, lower, upper, direction, state)
            if state[_SLOPE] > 0:
                break
            momentum = 0.0
    return unsolved


@subroutine
def _wall(coef: float, move: float, threshold: float, lower: float, upper: float) -> float:
    """The first kink or bound in the way of a move."""
    bound = upper if move > 0 else lower
    return 0.0 if (threshold > 0) & (coef != 0) & ((coef > 0) != (move > 0)) else bound


@subroutine
def _aim(
    coef: Floats,
    descent: Floats,
    scaled: Floats,
    momentum: float,
    lam: float,
    l1: Floats,
    lower: Floats,
    upper: Floats,
    direction: Floats,
    state: Floats,
) -> None:
    """Set the next direction, the objective's slope along it, and the longest step it allows."""
    fastest = 1 / (_EXPECTED_STEP * state[_LAST_STEP])
    slope, urgency = 0.0, 0
    for j in range(len(coef)):
        threshold, move = lam * l1[j], scaled[j] + momentum * direction[j]
        resting = ((coef[j] == 0) & (threshold > 0)) | (coef[j] == lower[j]) | (coef[j] == upper[j])
        uphill = (descent[j] == 0) | ((move > 0) != (descent[j] > 0))
        move = 0.0 if resting & uphill else move
        gap = _wall(coef[j], move, threshold, lower[j], upper[j]) - coef[j]
        rate = abs(move) / (abs(gap) + 1e-300)
        direction[j] = gap * fastest if rate > fastest else move
        slope += direction[j] * descent[j]
        # Non-negative floats order as their bits do, and an integer maximum vectorizes.
        urgency = max(urgency, int(np.float64(rate).view(np.int64)))
    state[_SLOPE] = slope
    state[_REACH] = 1 / min(np.int64(urgency).view(np.float64), fastest)
