"""Accelerated proximal gradient descent (FISTA), with restarts and a step found by backtracking.

From a point v that runs ahead of the last two answers, β ← prox(v + pull(v) / (L·diag(H))).
It asks of the penalty only its proximal step and its certificate, so it serves any. Pulls are
linear, so an iteration takes one product with H, which several lams share.
"""

import numpy as np

from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats
from riata.support.compiled import kernel
from riata.support.threads import checkpoint

# L falls by this factor after each good step, so that it follows the curvature on the active set
# rather than the largest ever met. About one step in twenty is then refused.
_RELAXATION = 0.97
# Iterations between checks of the certificate, each of which also computes the pulls afresh.
_CHECK_EVERY = 16
# A violation this small is the rounding error of the pulls.
_ROUNDING = 1e-13

# What is carried for each lam: L, and the number of steps since the last restart...
_CURVATURE, _AGE = range(2)
# ...and for each of its coefficients.
_PULL, _VELOCITY, _PULL_CHANGE, _AIM, _SCALE = range(5)


def proximal_gradient(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian, penalty = problem.hessian, problem.penalty
    memory, states = np.zeros((5, *coefs.shape)), np.tile([1.0, 0.0], (len(lams), 1))
    diagonal = np.maximum(hessian.diagonal(), 1e-12 * hessian.diagonal().max())
    for iteration in range(0, most_iterations, _CHECK_EVERY):
        checkpoint()
        memory[_PULL] = problem.pulls_at(coefs)
        errors = penalty.violations(memory[_PULL], coefs, lams, problem.target_spread)
        if (errors <= np.maximum(tolerances, _ROUNDING)).all():
            return iteration, True
        for _ in range(_CHECK_EVERY):
            _aim(coefs, memory, states, diagonal)
            trials = penalty.proximal(memory[_AIM], memory[_SCALE], lams)
            products = np.ascontiguousarray(hessian.product(trials - coefs))
            _judge(coefs, trials, products, memory, states, diagonal)
    return most_iterations, False


@kernel
def _aim(coefs: Floats, memory: Floats, states: Floats, diagonal: Floats) -> None:
    """The gradient step from v, and its scale L·diag(H)."""
    for k in range(len(coefs)):
        momentum = states[k, _AGE] / (states[k, _AGE] + 3)
        for j in range(len(diagonal)):
            scale = memory[_SCALE, k, j] = states[k, _CURVATURE] * diagonal[j] + 1e-300
            pull = memory[_PULL, k, j] + momentum * memory[_PULL_CHANGE, k, j]
            memory[_AIM, k, j] = coefs[k, j] + momentum * memory[_VELOCITY, k, j] + pull / scale


@kernel
def _judge(
    coefs: Floats,
    trials: Floats,
    products: Floats,
    memory: Floats,
    states: Floats,
    diagonal: Floats,
) -> None:
    """Accept each trial, or else double its L, given the products H·(trial − β)."""
    for k in range(len(coefs)):
        coef, trial, product, state = coefs[k], trials[k], products[k], states[k]
        pull, velocity, change = memory[_PULL, k], memory[_VELOCITY, k], memory[_PULL_CHANGE, k]
        momentum = state[_AGE] / (state[_AGE] + 3)
        curvature = length = progress = 0.0
        for j in range(len(coef)):
            move = trial[j] - coef[j]
            step = move - momentum * velocity[j]
            curvature += step * (product[j] + momentum * change[j])
            length += step * diagonal[j] * step
            progress += step * diagonal[j] * move
        # In exact arithmetic L never needs to exceed the trace of the scaled H.
        if curvature > state[_CURVATURE] * length and state[_CURVATURE] < 2 * len(coef):
            state[_CURVATURE] *= 2
            continue
        for j in range(len(coef)):
            velocity[j], coef[j], change[j] = trial[j] - coef[j], trial[j], -product[j]
            pull[j] -= product[j]
        # Momentum that opposes the gradient step has overshot, and starts again from rest.
        state[_AGE] = state[_AGE] + 1 if progress > 0 else 0
        state[_CURVATURE] = max(state[_CURVATURE] * _RELAXATION, 1.0)
