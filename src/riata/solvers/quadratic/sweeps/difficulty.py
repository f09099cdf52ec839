"""How many sweeps some columns will need, and how long each step should be."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design.standardized import Standardized
from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Indices, Mask

# Sweeps that certify independent columns, while far fewer are active than there are rows.
FEWEST_SWEEPS = 20
# The share of its best step that a coordinate takes: longest / (1 + crowding·√density), and no
# less than the shortest. Full columns overlap, so that whole steps make sweeps spiral, which
# momentum magnifies; thin ones gain from overshooting. On text this halves the sweeps.
_LONGEST, _CROWDING, _SHORTEST = 1.3, 9.0, 0.35
# Sparse columns this full, such as common words, have a common factor. In a new random order each
# time they can take this share, and real text then needs half the sweeps.
_COMMON, _COMMON_SHARE = 0.02, 0.9
# The overlap of dense columns is measured on this many of them.
_SAMPLED = 32
# Taken in turn, they step by this share over their crowding.
_LONGEST_DENSE = 1.15
# A common factor makes sweeps in turn spiral: as many again for each such part of its variance.
_SPIRALLING = 5.0
# In a new random order each time, and with this share of each step, they take only this many times
# the sweeps of independent columns.
_SHUFFLED_SHARE, _SHUFFLED_HARDNESS = 0.6, 1.6


class Plan(NamedTuple):
    hardness: float  # the sweeps, over those of independent columns
    share: float  # of its best step, for each column
    shuffled: bool

    def for_columns(self, count: int) -> tuple[Floats, Mask]:
        return np.full(count, self.share), np.full(count, self.shuffled)


class Overlap(NamedTuple):
    """Of dense columns, from a few of them and their correlations with all the others."""

    crowding: float  # the sum of a column's squared correlations
    closest: float  # the largest of them
    factor: float  # the variance along the direction that they have most in common
    columns: int

    @classmethod
    def in_matrix(cls, matrix: NDArray[Any], used: Indices) -> "Overlap":
        """Among the columns in use."""
        some, sizes = _sample(len(used), _SAMPLED), np.sqrt(matrix.diagonal()[used], dtype=float)
        inverse = np.divide(1, sizes, np.zeros(len(sizes)), where=sizes > 0)
        return cls._of(inverse[some, None] * matrix[used[some]][:, used] * inverse, some)

    @classmethod
    def in_design(cls, design: Standardized, weights: Floats) -> "Overlap":
        """Among all its columns. Half the sample takes only one pass."""
        some = _sample(len(design.mean), _SAMPLED // 2)
        vectors = design.take_columns(some).times(np.eye(len(some)), weights=weights)
        return cls._of(design.correlate(vectors), some)

    @classmethod
    def _of(cls, correlations: Floats, own: Indices) -> "Overlap":
        """A factor of variance v adds v²·sampled/columns to one eigenvalue of RRᵀ."""
        sampled, columns = correlations.shape
        correlations[np.arange(sampled), own] = 0
        values = np.linalg.eigvalsh(correlations @ correlations.T)
        apart = max(values[-1] - 2 * values[sampled // 2], 0)
        closest = (correlations**2).max(axis=1).mean()
        return cls(values.mean(), closest, (apart * columns / sampled) ** 0.5, columns)

    def plan(self, active: float, rows: float) -> Plan:
        """Once so many are active. Even independent columns overlap by 1/rows."""
        crowding = max((self.crowding / self.columns - 1 / rows) * active, 1)
        in_turn = max(crowding, self.factor * active / self.columns / _SPIRALLING)
        shuffled = _SHUFFLED_HARDNESS / max(1 - self.closest, 1e-12) ** 0.5
        if shuffled < in_turn:
            return Plan(shuffled, _SHUFFLED_SHARE, shuffled=True)
        return Plan(in_turn, max(_LONGEST_DENSE / crowding, _SHORTEST), shuffled=False)


def _sample(count: int, most: int) -> Indices:
    return np.arange(0, count, count // most + 1)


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


def plan_by_density(densities: Floats, sparse: bool) -> tuple[Floats, Mask]:
    """For each column, its share of its best step, and whether it is shuffled."""
    shares = np.maximum(_LONGEST / (1 + _CROWDING * np.sqrt(densities)), _SHORTEST)
    shuffled = (densities >= _COMMON) & sparse
    return np.where(shuffled, _COMMON_SHARE, shares), shuffled
