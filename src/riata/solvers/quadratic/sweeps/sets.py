"""All that sweeps know of the sets of indicators among their columns, and their room for steps."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.indicators import PENDING_PACKS, SEARCH_PACKS
from riata.solvers.quadratic.sweeps.nesting import Families
from riata.solvers.quadratic.sweeps.packs import Singles, loadable, packs_for
from riata.solvers.quadratic.sweeps.set_rows import FEW_COLUMNS, TURNS, SetRows
from riata.support.arrays import Indices, Mask

# Dense columns pass down the rows this many at once. Their steps and sums then fill sixteen
# registers of half a pack. One at a time takes four times as long, for rewriting the effects.
ABREAST = 4
# Packs for each column: its overlaps with those before it among its four.
OVERLAP_PACKS = ABREAST - 1
# Packs for each child: what its parents add to its own step, and to its move since the last sweep.
SHIFT, CARRIED, SHIFT_PACKS = range(3)


class Indicators(NamedTuple):
    rows: SetRows
    families: Families

    @classmethod
    def of(
        cls, starts: Indices, places: NDArray[Any] | None, values: Singles, sets: Indices, rows: int
    ) -> "Indicators":
        by_row = SetRows.of(starts, places, values, sets, rows)
        return cls(by_row, Families.of(starts, places, values, sets, by_row))

    @classmethod
    def joined(cls, each: list["Indicators"], firsts: list[int]) -> "Indicators":
        """For columns side by side, of which each lot starts at one of `firsts`."""
        rows, families = [], []
        for (own, family), first in zip(each, firsts, strict=True):
            rows.append(own._replace(firsts=own.firsts + first))
            families.append(family._replace(parents=family.parents + np.array([first, 0, 0, 0])))
        return cls(
            SetRows(*map(np.concatenate, zip(*rows, strict=True))),
            Families(*map(np.concatenate, zip(*families, strict=True))),
        )


class Room(NamedTuple):
    """For the columns of the set that is being swept, or for dense ones."""

    pending: Singles
    search: Singles
    shifts: Singles
    steps: Singles
    sums: Singles
    parents: Singles  # for each: the part of its (Hδ)ₚ that its set's parents leave alone
    rests: Singles  # for each row; empty, unless the matrix is held and there are parents
    overlaps: Singles
    order: Indices  # of the columns, with −1 for each that is never shuffled

    @classmethod
    def of(
        cls, sets: list[Indices], parents: int, dense: int, shuffled: Mask, flat: bool
    ) -> "Room":
        """For the `sets` of each output, and so many `parents` and `dense` columns."""
        most = max(np.diff(ends[1:]).max(initial=0) for ends in sets)
        sizes = [each * most for each in (PENDING_PACKS, SEARCH_PACKS, SHIFT_PACKS, 1)]
        sizes += [max(most, TURNS * min(most, FEW_COLUMNS), ABREAST), parents, 0]
        ends = np.cumsum([0, *sizes, OVERLAP_PACKS * (dense + ABREAST)]).tolist()
        packs = loadable(packs_for(flat, ends[-1]))
        order = np.where(shuffled, np.arange(len(shuffled)), -1)
        return cls._make([*(packs[a:b] for a, b in pairwise(ends)), order])
