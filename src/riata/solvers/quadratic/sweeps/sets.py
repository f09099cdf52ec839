"""All that sweeps know of the sets of indicators among their columns, and their room for steps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.dense_columns import ABREAST, OVERLAP_PACKS
from riata.solvers.quadratic.sweeps.indicators import PENDING_PACKS
from riata.solvers.quadratic.sweeps.nesting import SHIFT_PACKS, Families
from riata.solvers.quadratic.sweeps.packs import Singles, zero_packs
from riata.solvers.quadratic.sweeps.set_rows import FEW_COLUMNS, TURNS, SetRows
from riata.support.arrays import Indices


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
    shifts: Singles
    steps: Singles
    sums: Singles
    overlaps: Singles
    order: Indices  # empty, unless the columns are shuffled

    @classmethod
    def of(cls, sets: list[Indices], dense: int, shuffled: int) -> "Room":
        """For the `sets` of each output, and so many `dense` and `shuffled` columns."""
        most = max(np.diff(ends[1:]).max(initial=0) for ends in sets)
        sums = max(most, TURNS * min(most, FEW_COLUMNS), ABREAST)
        overlaps = OVERLAP_PACKS * (dense + ABREAST)
        sizes = PENDING_PACKS * most, SHIFT_PACKS * most, most, sums, overlaps
        pending, shifts, steps, totals, products = map(zero_packs, sizes)
        return cls(pending, shifts, steps, totals, products, np.arange(shuffled))
