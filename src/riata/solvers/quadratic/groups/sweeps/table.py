"""What sweeps over groups hold in single precision: filled before a run, and read after it."""

from typing import NamedTuple

import numpy as np

from riata.solvers.quadratic.sweeps.packs import PACK, Singles
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel

# Packs for each coefficient: u, r, and δ after this sweep and after the last.
UNIT, SLOPE, MOVE, LAST_MOVE, COEFFICIENT_PACKS = range(5)
# Packs for each group: N and d.
NORM, GROWTH, GROUP_PACKS = range(3)
# Beyond any move, yet its square is finite in single precision.
_FAR = 1e15


class Layout(NamedTuple):
    """The columns in the order of their groups."""

    members: Indices
    groups: Indices  # Group g has the columns from groups[g] to groups[g + 1].
    thresholds: Floats  # l1 for each group
    scales: Floats  # of β to b, on which all the columns of a group have that l1
    ridges: Floats  # l2, on that scale


@kernel
def tabulate(
    pulls: Floats,
    coefs: Floats,
    layout: Layout,
    lams: Floats,
    units: Floats,
    table: Singles,
    of_groups: Singles,
) -> None:
    """Fill in N, u and r, from (lams, outputs, columns), in `units` of a move and of a pull."""
    members, groups, thresholds, scales, ridges = layout
    (count, outputs, _), room = coefs.shape, 0
    for g in range(len(thresholds)):
        room = max(room, outputs * (groups[g + 1] - groups[g]))
    own, net, sums = np.zeros((room, PACK)), np.zeros((room, PACK)), np.empty((2, PACK))
    for g, threshold in enumerate(thresholds):
        size = 0
        for lane in range(count):
            sums[0, lane] = sums[1, lane] = 0.0
        for c in range(groups[g], groups[g + 1]):
            j, scale, ridge = np.uintp(members[c]), scales[c], ridges[c]
            for k in range(outputs):
                for lane in range(count):
                    own[size, lane], net[size, lane] = coefs[lane, k, j], pulls[lane, k, j]
                for lane in range(count):
                    own[size, lane] *= 1 / scale
                    net[size, lane] = net[size, lane] * scale - lams[lane] * ridge * own[size, lane]
                    sums[0, lane] += own[size, lane] ** 2
                    sums[1, lane] += net[size, lane] ** 2
                size += 1
        # A group at zero points along its pull, or failing that along its first coefficient.
        for lane in range(count):
            square, reach = sums[0, lane], sums[1, lane]
            inverse = 1 / np.sqrt(square if square > 0 else reach if reach > 0 else 1.0)
            own[0, lane] = own[0, lane] if square + reach > 0 else 1.0
            of_groups[g, NORM, lane] = min(square * inverse / units[0, lane], _FAR)
            along_pull = (square == 0) & (reach > 0)
            sums[0, lane], sums[1, lane] = inverse * (not along_pull), inverse * along_pull
        for m in range(size):
            packs = table[groups[g] * outputs + m]
            for lane in range(count):
                unit = own[m, lane] * sums[0, lane] + net[m, lane] * sums[1, lane]
                slope = (net[m, lane] - lams[lane] * threshold * unit) * units[1, lane]
                packs[UNIT, lane], packs[SLOPE, lane] = unit, max(min(slope, _FAR), -_FAR)


@kernel
def add_moves(
    table: Singles, of_groups: Singles, layout: Layout, units: Floats, coefs: Floats
) -> None:
    """Where there is a unit. A group whose norm has fallen to zero is put exactly there."""
    outputs = coefs.shape[1]
    for g in range(len(of_groups)):
        for lane, unit in enumerate(units):
            if unit > 0:
                kept = (
                    layout.thresholds[g] == 0
                    or of_groups[g, NORM, lane] + of_groups[g, GROWTH, lane] > 0
                )
                for c in range(layout.groups[g], layout.groups[g + 1]):
                    j, scale = np.uintp(layout.members[c]), unit * layout.scales[c]
                    for k in range(outputs):
                        move = table[np.uintp(c * outputs + k), MOVE, lane] * scale
                        coefs[lane, k, j] = coefs[lane, k, j] + move if kept else 0.0
