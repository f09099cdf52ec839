"""The default values of lam."""

import numpy as np

from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.direct.choice import RidgeSolver
from riata.support.arrays import Floats

GRID_SIZE = 100
_STEPS = np.linspace(0, 1, GRID_SIZE)
# A default path ends once this share of the null deviance is left: beyond, the classes are all
# but separated and the coefficients only grow.
SATURATED = 1e-3
# Power iteration only places the top of a grid, for which two digits are plenty.
_POWER_STEPS = 15


def log_grid(top: float, bottom: float) -> Floats:
    return top * (bottom / top) ** _STEPS


def largest_lam(null_pulls: Floats, penalty: Penalty) -> float:
    """The least lam that zeroes every penalized coefficient, given the pulls when they are zero."""
    return float(penalty.entry_ratios(null_pulls, np.ones(len(null_pulls))).max())


def lasso_grid(top: float, rows: int, columns: int) -> Floats:
    """Stops earlier on wide data, where small lams only interpolate."""
    top = top or 1.0  # Nothing can enter, as with a constant target, so any scale will do.
    return log_grid(top, top * (1e-4 if rows > columns else 1e-2))


def ridge_grid(
    ridge: RidgeSolver | None, equations: NormalEquations, penalty: ElasticNet
) -> Floats:
    """From hardly any fit to hardly any shrinkage, by the eigenvalues of the scaled Gram matrix."""
    if ridge is None:
        largest = _largest_eigenvalue(equations, penalty)
        return log_grid(1e3 * largest, 1e-4 * largest)
    eigenvalues = ridge.spectrum().eigenvalues
    eigenvalues = eigenvalues[np.isfinite(eigenvalues)]
    if not len(eigenvalues):
        return log_grid(1e3, 1e-3)
    return log_grid(1e3 * eigenvalues.max(), 1e-3 * eigenvalues.min())


def _largest_eigenvalue(equations: NormalEquations, penalty: ElasticNet) -> float:
    scale = np.divide(1, np.sqrt(penalty.l2), np.zeros(len(penalty.l2)), where=penalty.l2 > 0)
    vector, length = np.random.default_rng(0).standard_normal((1, len(scale))), 1.0
    for _ in range(_POWER_STEPS):
        vector = equations.gram.product(vector * scale / length) * scale
        length = float(np.linalg.norm(vector)) or 1.0
    return length
