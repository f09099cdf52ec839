"""An intercept for columns that have none, on a tether that draws it back to zero.

Columns that are not centred share their means c as a common factor, and H is Hc + ccᵀ. That slows
sweeps tenfold. So they keep only a share ρ of ccᵀ, as if an intercept under a ridge took the rest.
What it takes is handed back to the columns' slopes, by that share after each sweep. This is the
method of multipliers, for the constraint that the intercept is zero.
"""

import numpy as np

from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.packs import Singles, filled, larger, load, store
from riata.solvers.quadratic.sweeps.state import ERROR, HANDED, LAM, TETHER
from riata.solvers.quadratic.sweeps.steps import Run
from riata.solvers.quadratic.sweeps.table import ABOVE, BELOW, COLUMN_PACKS, MOVE, absolute
from riata.support.arrays import Mask
from riata.support.compiled import subroutine
from riata.support.native import borrowed

# The share ρ leaves the factor about this variance, where one column's is 1. With less, sweeps
# wait for the handing back. Sets of indicators follow it more readily, and count this many times.
_FACTOR_LEFT, _IN_SETS = 1.5, 15.0


@np.errstate(all="ignore")  # Columns beyond single precision make the run fail, and give way.
def tether(columns: Columns, used: Mask, means: Singles, diagonal: Singles) -> float:
    """Turn the moments of centred columns into those under a tether. Returns its ρ."""
    squares, lone = means**2, slice(columns.sets[1])
    plain = diagonal[:, 0] / _IN_SETS
    plain[lone] = diagonal[lone, 0] + squares[lone, 0]
    factor = np.sum(squares[:, 0] / plain.clip(1e-30), where=used)
    share = _FACTOR_LEFT / max(float(factor), _FACTOR_LEFT)
    diagonal[lone] += share * squares[lone]
    means *= (1 - share) ** 0.5
    return share if share < 1 else 0.0


@subroutine
def hand_back(run: Run) -> None:
    """After a sweep. What the intercept still holds counts among the errors."""
    run = borrowed(run)
    table, state, held = run.table, run.state, filled(0) - load(run.state, HANDED)
    for j in range(len(run.terms[0])):
        held += load(run.means, j) * load(table, j * COLUMN_PACKS + MOVE)
    handed, lam, worst = load(state, TETHER) * held, load(state, LAM), filled(0)
    for j in range(len(run.terms[0])):
        mean, at = load(run.means, j), j * COLUMN_PACKS
        store(table, at + ABOVE, load(table, at + ABOVE) - mean * handed)
        store(table, at + BELOW, load(table, at + BELOW) - mean * handed)
        scale = larger(lam * filled(run.terms[0, j]), filled(run.terms[2, j]))
        worst = larger(worst, absolute(mean) / scale)
    store(state, HANDED, load(state, HANDED) + handed)
    store(state, ERROR, larger(load(state, ERROR), worst * absolute(held)))
