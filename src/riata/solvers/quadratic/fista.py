"""Accelerated proximal gradient descent (FISTA), with restarts and a step found by backtracking.

From a point v that runs ahead of the last two answers, β ← prox(v + pull(v) / (L·diag(H))).
The proximal step gives exact zeros. Pulls are linear, so an iteration takes one product with H,
which several lams share.
"""

import numpy as np

from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.proximal import soft_threshold, unsolved
from riata.support.arrays import Floats, Mask
from riata.support.compiled import kernel
from riata.support.threads import checkpoint

# L falls by this factor after each good step, so that it follows the curvature on the active set
# rather than the largest ever met. About one step in twenty is then refused.
_RELAXATION = 0.97
# Iterations between checks of the certificate, each of which also computes the pulls afresh.
_CHECK_EVERY = 16

# What is carried for each lam: L, and the number of steps since the last restart.
_CURVATURE, _AGE = range(2)


def proximal_gradient(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian = problem.hessian
    moves, products, velocities, pull_changes, trials = np.zeros((5, *coefs.shape))
    states = np.tile([1.0, 0.0], (len(lams), 1))
    fixed = lams, *problem.penalty, np.maximum(hessian.diagonal(), 1e-12 * hessian.diagonal().max())
    for iteration in range(0, most_iterations, _CHECK_EVERY):
        checkpoint()
        pulls = np.ascontiguousarray(problem.linear - hessian.product(coefs))
        live = unsolved(problem, lams, tolerances, coefs, pulls)
        if not live.any():
            return iteration, True
        arrays = live, coefs, pulls, velocities, pull_changes, trials, moves
        for step in range(_CHECK_EVERY + 1):
            _advance(*arrays, products, step > 0, states, *fixed)
            if step < _CHECK_EVERY:
                products = np.ascontiguousarray(hessian.product(moves))
    return most_iterations, False


@kernel
def _advance(
    live: Mask,
    coefs: Floats,
    pulls: Floats,
    velocities: Floats,
    pull_changes: Floats,
    trials: Floats,
    moves: Floats,
    products: Floats,
    pending: bool,
    states: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    diagonal: Floats,
) -> None:
    """Judge the pending trial, given H·(trial − β); then propose the next."""
    for k in range(len(lams)):
        if not live[k]:
            continue
        coef, pull, velocity, change = coefs[k], pulls[k], velocities[k], pull_changes[k]
        trial, move, product, state = trials[k], moves[k], products[k], states[k]
        momentum = state[_AGE] / (state[_AGE] + 3)
        curvature = length = progress = 0.0
        for j in range(len(coef) if pending else 0):
            step = move[j] - momentum * velocity[j]
            curvature += step * (product[j] + momentum * change[j])
            length += step * diagonal[j] * step
            progress += step * diagonal[j] * move[j]
        # In exact arithmetic L never needs to exceed the trace of the scaled H.
        if curvature > state[_CURVATURE] * length and state[_CURVATURE] < 2 * len(coef):
            state[_CURVATURE] *= 2
        elif pending:
            for j in range(len(coef)):
                coef[j], velocity[j], change[j] = trial[j], move[j], -product[j]
                pull[j] -= product[j]
            # Momentum that opposes the gradient step has overshot, and starts again from rest.
            state[_AGE] = state[_AGE] + 1 if progress > 0 else 0
            state[_CURVATURE] = max(state[_CURVATURE] * _RELAXATION, 1.0)

        momentum = state[_AGE] / (state[_AGE] + 3)
        for j in range(len(coef)):
            scale = state[_CURVATURE] * diagonal[j] + 1e-300
            aim = scale * (coef[j] + momentum * velocity[j]) + pull[j] + momentum * change[j]
            shrunk = soft_threshold(aim, lams[k] * l1[j]) / (scale + lams[k] * l2[j])
            trial[j] = min(max(shrunk, lower[j]), upper[j])
            move[j] = trial[j] - coef[j]
