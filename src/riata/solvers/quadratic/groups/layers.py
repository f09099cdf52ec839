"""Coefficients in groups, laid out so that sums over each group fill vector registers.

The groups are ordered from the largest down. The first layer has the first member of each, the
second has the second member of each that has one, and so on. A loop along a layer is long, however
small the groups are.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.objective.penalties.group_net import GroupNet
from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine


class Layers(NamedTuple):
    members: NDArray[np.uintp]  # the coefficient at each place
    ends: Indices  # Member a of group g is at ends[a] + g, if that is before ends[a + 1].
    inverse: Floats  # at each place, 1/l1; or 1 where there is no threshold
    ridge: Floats  # at each place, l2/l1²
    largest: Floats  # l1 in each group
    runs: Indices  # the ends of the stretches of places that belong to one output
    owners: Indices  # the output of each stretch
    outputs: int

    @classmethod
    def of(cls, penalty: GroupNet, outputs: int) -> "Layers":
        l1, l2, members, starts = penalty.arrays
        sizes = np.diff(starts)
        order = np.argsort(-sizes, kind="stable")
        largest = np.maximum.reduceat(l1[members], starts[:-1])[order]
        depths = np.arange(len(members)) - starts[:-1].repeat(sizes)
        ends, placed = np.append(0, np.bincount(depths).cumsum()), np.empty_like(members)
        placed[ends[depths] + np.argsort(order).repeat(sizes)] = members
        inverse, owners = 1 / np.where(l1 > 0, l1, 1)[placed], placed * outputs // len(l1)
        runs = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        by_place = placed.astype(np.uintp), ends, inverse, l2[placed] * inverse**2
        return cls(*by_place, largest, runs, owners[runs[:-1]], outputs)

    def groups(self) -> Indices:
        """The group at each place."""
        return np.arange(len(self.members)) - self.ends[:-1].repeat(np.diff(self.ends))


@subroutine
def group_dots(
    left: Floats, right: Floats, ends: Indices, out: Floats, weights: Floats | None = None
) -> None:
    for g in range(len(out)):
        out[g] = 0.0
    for a in range(len(ends) - 1):
        first = np.uintp(ends[a])
        for g in range(np.uintp(ends[a + 1] - ends[a])):
            product = left[first + g] * right[first + g]
            out[g] += product if weights is None else product * weights[first + g]


@subroutine
def add_scaled(factors: Floats, vector: Floats, ends: Indices, out: Floats) -> None:
    """out += factor·vector, each entry with its own group's factor."""
    for a in range(len(ends) - 1):
        first = np.uintp(ends[a])
        for g in range(np.uintp(ends[a + 1] - ends[a])):
            out[first + g] += factors[g] * vector[first + g]


@subroutine
def output_dots(left: Floats, right: Floats, layers: Layers) -> Floats:
    """Each output's part of left·right."""
    totals = np.zeros(layers.outputs)
    for run, owner in enumerate(layers.owners):
        total = 0.0
        for i in range(np.uintp(layers.runs[run]), np.uintp(layers.runs[run + 1])):
            total += left[i] * right[i]
        totals[owner] += total
    return totals


@subroutine
def subtract_by_output(
    alphas: Floats, totals: Floats, vector: Floats, layers: Layers, out: Floats
) -> None:
    """out −= α·total·vector, each entry with its own output's α and total."""
    for run, owner in enumerate(layers.owners):
        amount = alphas[owner] * totals[owner]
        for i in range(np.uintp(layers.runs[run]), np.uintp(layers.runs[run + 1])):
            out[i] -= amount * vector[i]
