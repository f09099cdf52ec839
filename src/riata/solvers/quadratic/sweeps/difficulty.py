"""How many sweeps some columns will need, and how long each step should be."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.standardized import Standardized
from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Indices

# Sweeps that certify independent columns, while far fewer are active than there are rows.
FEWEST_SWEEPS = 20
# The share of its best step that a coordinate takes: longest / (1 + crowding·√density), and no
# less than the shortest. Full columns overlap, so that whole steps make sweeps spiral, which
# momentum magnifies; thin ones gain from overshooting. On text this halves the sweeps.
_LONGEST, _CROWDING, _SHORTEST = 1.3, 9.0, 0.35
# For dense columns the `crowding` is measured, on this many of them, and divides this share.
_SAMPLED, _LONGEST_DENSE = 32, 1.15


def crowding(matrix: NDArray[Any], used: Indices) -> float:
    """The sum of a column's squared correlations with the others, as a mean over some in use."""
    some, squares = used[:: len(used) // _SAMPLED + 1], matrix.diagonal().astype(np.float64)
    inverse = np.divide(1, squares, np.zeros(len(squares)), where=squares > 0)
    return float(inverse[some] @ matrix[some][:, used] ** 2 @ inverse[used]) / len(some) - 1


def crowding_of(design: Standardized, weights: Floats) -> float:
    """The same over all of some columns, whose matrix is not at hand."""
    count = len(design.mean)
    some = design.take_columns(np.arange(0, count, 2 * count // _SAMPLED + 1))
    vectors = some.times(np.eye(len(some.mean)), weights=weights)
    return float((design.correlate(vectors) ** 2).sum()) / len(vectors) - 1


def hardness_of(crowding: float, columns: int, active: float, rows: int) -> float:
    """From some columns' crowding beyond that of independent ones, once so many are active."""
    return max((crowding / columns - 1 / rows) * active, 1)


def expected_active(before: float, candidates: float, places: float) -> float:
    """About half of the newcomers join, but fewer as they fill the `places` that there are.

    A lasso has one for each row, and a ridge term has no limit.
    """
    joining, vacant = (candidates - before) / 2, places - before
    if 0 < vacant < np.inf and joining > 0:
        joining = -vacant * float(np.expm1(-joining / vacant))
    return min(before + joining, places)


def sweeps_if_independent(active: float, rows: int, ridge: float) -> float:
    """They number about 1/√μ, for the least curvature μ among the active columns.

    With m independent columns on n rows √μ is near 1 − m/n, and a ridge term adds to μ.
    """
    curvature = max(1 - active / rows, 1 / FEWEST_SWEEPS) ** 2 + ridge
    return float(FEWEST_SWEEPS / np.sqrt(min(curvature, 1)))


def typical_ridge(penalty: ElasticNet, lam: float) -> float:
    """What the penalty adds to a column's curvature of 1."""
    return lam * float(np.median(penalty.l2)) if penalty.l2.any() else 0.0


def sparse_shares(densities: Floats) -> Floats:
    """Of its best step, for each column."""
    return np.asarray(np.maximum(_LONGEST / (1 + _CROWDING * np.sqrt(densities)), _SHORTEST))


def dense_share(crowding: float) -> float:
    return max(_LONGEST_DENSE / max(crowding, 1), _SHORTEST)
