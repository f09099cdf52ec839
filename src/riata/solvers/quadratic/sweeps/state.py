"""What a run of sweeps keeps for each lam, and the momentum that follows from it."""

import numpy as np

from riata.solvers.quadratic.sweeps.packs import PACK, Pack, Singles, filled, load, store
from riata.support.compiled import subroutine

# Packs that are given; that pass from sweep to sweep; and that tell of the last one.
LAM, RIDGE, TETHER, GOAL, MOST_MOMENTUM, MOMENTUM, LEVEL, LAST_LEVEL, HANDED, GAIN = range(10)
SWEEPS, _FIRST_ERROR, _LEAST_ERROR, _LEAST_AT = range(10, 14)
RISE, BEND, LENGTH, ERROR, STATE_PACKS = range(14, 19)

# Single precision is trusted to cut a violation to this share in one run.
_DEEPEST = 1e-5
# After a long move along a valley it fails sooner, and momentum then magnifies its errors. So below
# this share, a lam also ends once it has not gained for a quarter of its sweeps and this many.
_DEEP, _STALLED = 1e-2, 3
# The last move is not quite the flattest direction, so the root of its curvature is scaled by
# this. From 0.8 to 1 the counts of sweeps differ by about a tenth.
_FLATTEST = 0.95
# Each rise of the objective leaves this share of the momentum, so that at worst plain sweeps,
# which always converge, are left.
_AFTER_RISE = 0.995
# A rise below this share of the run's gain is rounding error, and no reason to lose momentum.
_RISE_NOISE = 1e-6


@subroutine
def clear_measures(state: Singles) -> None:
    for place in range(RISE, STATE_PACKS):
        store(state, place, filled(0))


@subroutine
def add_measures(state: Singles, twice_rise: Pack, bend: Pack) -> None:
    store(state, RISE, load(state, RISE) + filled(0.5) * twice_rise)
    store(state, BEND, load(state, BEND) + bend)


@subroutine
def judge(state: Singles) -> bool:
    """Set the momentum to Nesterov's (1 − √μ)/(1 + √μ), for the curvature μ along the last move.

    Returns whether every lam has met its goal.
    """
    done = True
    for k in range(PACK):
        error = state[ERROR, k]
        goal = max(state[GOAL, k], _DEEPEST * error)
        goal = np.inf if _has_stalled(state, k) else goal
        state[GOAL, k] = goal if error > goal else np.inf
        done &= not error > goal
        state[GAIN, k] -= state[RISE, k]
        root = _FLATTEST * np.sqrt(max(state[BEND, k], 0) / max(state[LENGTH, k], 1e-30))
        momentum = state[MOST_MOMENTUM, k] * max(1 - root, 0) / (1 + root)
        if state[RISE, k] > _RISE_NOISE * state[GAIN, k]:
            momentum = 0.0
            state[MOST_MOMENTUM, k] *= _AFTER_RISE
        # Once a lam has met its goal, momentum would only pile up its rounding errors.
        state[MOMENTUM, k] = momentum if error > goal else 0.0
    return done


@subroutine
def _has_stalled(state: Singles, k: int) -> bool:
    error, sweeps = state[ERROR, k], state[SWEEPS, k]
    state[SWEEPS, k], state[_FIRST_ERROR, k] = sweeps + 1, max(state[_FIRST_ERROR, k], error)
    if sweeps == 0 or error < state[_LEAST_ERROR, k]:
        state[_LEAST_ERROR, k], state[_LEAST_AT, k] = error, sweeps
    waited = sweeps - state[_LEAST_AT, k]
    return bool(error < _DEEP * state[_FIRST_ERROR, k] and waited > sweeps / 4 + _STALLED)
