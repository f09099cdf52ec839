"""Sweeps on a held matrix, with the coefficients that are sure to keep their signs eliminated.

For those, C, the lasso is a linear system. With H_CC = UᵀU and W = U⁻ᵀH_CR, the rest see the
matrix H_RR − WᵀW, which is many times smaller and no worse conditioned. If a sign changes after
all, that coefficient stops at zero, and the caller's check asks for another run.
"""

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.quadratic.sweeps.packs import Singles
from riata.solvers.quadratic.sweeps.runs import Request, Sweeps
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LEFT, LOWER, PLAIN, RIGHT, TRANSPOSED, spotrf, ssyrk, strsm

# This share of the coefficients with one sign at every lam, those nearest a wall, is still swept.
_DOUBTFUL = 0.15
# A factor of this many columns takes about 0.15 s, so that Ctrl-C is prompt.
_MOST_ELIMINATED = 4000
# A smaller pivot, as a share of its diagonal, leaves single precision too few digits.
_LEAST_PIVOT = 1e-3
# These sweeps are cheap and a second run is not, so they aim this much lower.
_FURTHER = 0.1


def improve_eliminated(
    sweeps: Sweeps, request: Request, pulls: Floats, coefs: Floats
) -> tuple[int, bool] | None:
    """As `sweeps.improve`, from close to the answer and with no ridge term. None if it cannot."""
    order, penalty, size = sweeps.columns.order, request.elastic_net, sweeps.sizes[0]
    room = _room_to_move(penalty, coefs)[order]
    count = min(int(np.count_nonzero(room) * (1 - _DOUBTFUL)), _MOST_ELIMINATED)
    if 2 * count < len(order):
        return None
    ranked = np.argsort(-room)
    places = np.append(np.sort(ranked[:count]), np.sort(ranked[count:]))
    table = np.empty((count, len(places)), np.float32)
    remaining = np.empty((len(places) - count,) * 2, np.float32)
    matrix = sweeps.columns.values.reshape(-1, sweeps.columns.starts[1])
    if not _eliminate(matrix, places, table, remaining):
        return None

    sure, rest, coupling = order[places[:count]], order[places[count:]], table[:, count:]
    start, signs = coefs.take(sure, axis=1), np.sign(coefs[0, sure]) * (penalty.l1[sure] > 0)
    net = pulls.take(sure, axis=1) - request.lams[:, None] * (penalty.l1[sure] * signs)
    units = np.abs(penalty.breaches(pulls, coefs, request.lams)).max(axis=1, keepdims=True) + 1e-300
    _solve(table, PLAIN, carried := (net / units).astype(np.float32))
    moved, own_pulls = (
        coefs.take(rest, axis=1),
        pulls.take(rest, axis=1) - carried @ coupling * units,
    )
    own = Sweeps.on_matrix(remaining, np.arange(len(rest)), size)
    outcome = own.improve(
        request._replace(penalty=penalty.take(rest), tolerances=_FURTHER * request.tolerances),
        own_pulls,
        moved,
    )

    carried -= ((moved - coefs[:, rest]) * size / units).astype(np.float32) @ coupling.T
    _solve(table, TRANSPOSED, carried)
    end = (start + carried * (units / size)).clip(penalty.lower[sure], penalty.upper[sure])
    coefs[:, sure], coefs[:, rest] = np.where(end * signs < 0, 0, end), moved
    return outcome


def _room_to_move(penalty: ElasticNet, coefs: Floats) -> Floats:
    """Each column's least distance from a kink or a bound, over all lams."""
    least, most = coefs.min(axis=0), coefs.max(axis=0)
    to_kink = np.where(penalty.l1 > 0, np.maximum(np.maximum(least, -most), 0), np.inf)
    return np.asarray(np.min([to_kink, least - penalty.lower, penalty.upper - most], axis=0))


@kernel
def _eliminate(matrix: Singles, places: Indices, table: Singles, remaining: Singles) -> bool:
    """Fill `table` with U and W, and `remaining` with the rest's matrix."""
    (count, size), left, failed = table.shape, len(remaining), np.zeros(1, dtype=np.int32)
    one = np.float32(1)
    for i in range(size):
        source, later = matrix[places[i]], places[i:]
        line = table[i, i:] if i < count else remaining[i - count, i - count :]
        for j in range(len(line)):
            line[j] = source[np.uintp(later[j])]
    spotrf((LOWER, count, table, size, failed))
    for i in range(count):
        failed[0] |= not table[i, i] ** 2 > _LEAST_PIVOT * matrix[places[i], places[i]]
    if failed[0]:
        return False
    coupling = table[0, count:]
    strsm((RIGHT, LOWER, TRANSPOSED, PLAIN, left, count, one, table, size, coupling, size))
    ssyrk((LOWER, PLAIN, left, count, -one, coupling, size, one, remaining, left))
    for i in range(left):
        for j in range(i, left):
            remaining[j, i] = remaining[i, j]
        # A column in the span of the eliminated ones has only rounding error left.
        own = matrix[places[count + i], places[count + i]]
        remaining[i, i] = max(remaining[i, i], _LEAST_PIVOT * own)
    return True


@kernel
def _solve(table: Singles, turned: np.uint8, vectors: Singles) -> None:
    """Each row v becomes U⁻ᵀv if `turned` is PLAIN, and U⁻¹v if it is TRANSPOSED."""
    lams, count = vectors.shape
    one = np.float32(1)
    strsm((LEFT, LOWER, turned, PLAIN, count, lams, one, table, table.shape[1], vectors, count))
