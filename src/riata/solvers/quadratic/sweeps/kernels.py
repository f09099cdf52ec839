"""The loops of `runs`. Every pack has one value for each lam.

By the rows, the `effects` are Vδ, and the level cᵀδ times a constant column is their mean.
Where VᵀWV is at hand, `held` is Hδ as a sweep begins, and the effects are VᵀWV times its steps.
"""

from typing import Any

from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.dense_columns import shuffle, sweep_dense, sweep_dense_matrix
from riata.solvers.quadratic.sweeps.packs import PACK, Pack, Singles, differ, filled, load, store
from riata.solvers.quadratic.sweeps.set_steps import sweep_sets
from riata.solvers.quadratic.sweeps.state import (
    LAST_LEVEL,
    LEVEL,
    MOMENTUM,
    SWEEPS,
    TETHER,
    add_measures,
    clear_measures,
    judge,
)
from riata.solvers.quadratic.sweeps.steps import (
    Run,
    add_column,
    keep_measures,
    no_measures,
    product_of,
    step_alone,
)
from riata.solvers.quadratic.sweeps.table import COLUMN_PACKS, LAST_MOVE, MOVE
from riata.solvers.quadratic.sweeps.tether import hand_back
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import borrowed


@kernel
def run_on_rows(
    places: NDArray[Any] | None,
    sets: Indices,
    weights: Singles | None,
    constant: Singles,
    effects: Singles,
    last_effects: Singles,
    run: Run,
    sweeps: int,
) -> tuple[int, bool]:
    """Returns the sweeps used, and whether each lam has met its goal."""
    state = run.state
    for count in range(sweeps):
        momentum, last_level = load(state, MOMENTUM), load(state, LEVEL)
        level = last_level + momentum * (last_level - load(state, LAST_LEVEL))
        carry_ahead(effects, last_effects, momentum)
        clear_measures(state)
        level = sweep_columns(run, places, weights, None, sets, level, effects)
        # For the move d from one sweep's end to the next, δᵀHδ rises by dᵀH(δ + δ_last).
        rise = bend = filled(0)
        for i in range(len(effects)):
            new = load(effects, i) - filled(constant[i]) * level
            last = load(last_effects, i) - filled(constant[i]) * last_level
            moved = new - last if weights is None else (new - last) * load(weights, i)
            rise, bend = rise + moved * (new + last), bend + moved * (new - last)
        if state[TETHER, 0]:  # The intercept's ridge is one more row.
            moved = load(state, TETHER) * (level - last_level)
            rise, bend = rise + moved * (level + last_level), bend + moved * (level - last_level)
            hand_back(run)
        store(state, LEVEL, level)
        store(state, LAST_LEVEL, last_level)
        add_measures(state, rise, bend)
        if judge(state):
            return count + 1, True
    return sweeps, False


@kernel
def run_on_matrix(
    places: NDArray[Any] | None,
    sets: Indices,
    weights: Singles | None,
    products: Singles,
    run: Run,
    sweeps: int,
) -> tuple[int, bool]:
    """As `run_on_rows`. The `products` are three arrays of packs that begin as zeros.

    One is Hd for the last move d. As a difference of two Hδ, it would be mostly rounding error.
    """
    state, table = run.state, run.table
    held, of_move, effects = products[0], products[1], products[2]
    for count in range(sweeps):
        momentum = load(state, MOMENTUM)
        for j in range(len(held)):
            store(of_move, j, momentum * load(of_move, j))
            store(held, j, load(held, j) + load(of_move, j))
            store(effects, j, filled(0))
        clear_measures(state)
        level = sweep_columns(run, places, weights, held, sets, filled(0), effects)
        rise = bend = filled(0)
        for j in range(len(held)):
            of_steps = load(effects, j) - load(run.means, j) * level
            moved = load(of_move, j) + of_steps
            store(of_move, j, moved)
            store(held, j, load(held, j) + of_steps)
            new = load(table, j * COLUMN_PACKS + MOVE)
            last = load(table, j * COLUMN_PACKS + LAST_MOVE)
            rise, bend = rise + moved * (new + last), bend + moved * (new - last)
        if state[TETHER, 0]:
            hand_back(run)
        add_measures(state, rise, bend)
        if judge(state):
            return count + 1, True
    return sweeps, False


@subroutine
def carry_ahead(effects: Singles, last_effects: Singles, momentum: Pack) -> None:
    for i in range(len(effects) if effects.ndim == 1 else effects.size // PACK):
        effect = load(effects, i)
        store(effects, i, effect + momentum * (effect - load(last_effects, i)))
        store(last_effects, i, effect)


@subroutine
def sweep_columns(
    run: Run,
    places: NDArray[Any] | None,
    weights: Singles | None,
    held: Singles | None,
    sets: Indices,
    level: Pack,
    effects: Singles,
) -> Pack:
    """Step along some columns, and add to the state's measures. Returns the new level.

    Those from sets[0] to sets[1] step one at a time, and each later stretch all at once.
    """
    run, first, after = borrowed(run), sets[0], sets[1]
    if places is None:  # Numba drops a branch only if its own test is on None.
        if held is None:
            return sweep_dense(run, weights, first, after, level, effects)
        if held is not None:
            sweep_dense_matrix(run, held, effects)
    if places is not None:
        measures, raised, order, full = no_measures(), filled(0), run.room.order, after
        while full > first and order[full - 1] >= 0:  # The fullest columns come last.
            full -= 1
        shuffle(order[full:after], 1, int(run.state[SWEEPS, 0]))
        for turn in range(first, after):
            j = order[turn] if turn >= full else turn
            mean = load(run.means, j)
            product = product_of(run, places, weights, held, j, effects) - mean * (level + raised)
            change, measures = step_alone(run, j, product, measures)
            if differ(change, filled(0)):
                raised += mean * change
                add_column(run, places, weights, held, j, change, effects)
        keep_measures(run.state, measures)
        return sweep_sets(run, places, weights, held, sets[1:], level + raised, effects)
    return level
