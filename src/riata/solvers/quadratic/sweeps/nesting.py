"""Columns that are sums of a set's indicators: a department of its staff, or a customer's age.

Such a parent can rise while its children fall, and hardly a score changes. So it takes a further
step, which they follow. With xₚ = Σ rⱼxⱼ that needs no rows: a step t is a shift rⱼt of each child.
Rows of a parent that no child has, such as those of a reference level, are its rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import Singles
from riata.solvers.quadratic.sweeps.set_rows import SetRows
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine

# With fewer children than this, or a larger share of rest, a parent's valley is steep enough.
_FEWEST_CHILDREN, _MOST_REST = 6, 0.2
# Rows of a column whose children are looked for in it, before all its rows are read.
_PROBES = 12
# Two ratios of values in single precision are the same if they differ by this share.
_SAME = 1e-6


class Families(NamedTuple):
    # For each parent: the first column of its children's set; its own number less that; and how
    # many children, and values in its rest, it has.
    parents: Indices
    # Those, parent by parent: a child's place in its set and its r, or a row and its value.
    members: Indices
    ratios: Singles

    def with_rows(self, places: NDArray[Any]) -> "Families":
        """Where row i has moved to places[i]."""
        in_rest = np.repeat(np.tile([False, True], len(self.parents)), self.parents[:, 2:].ravel())
        members = self.members.copy()
        members[in_rest] = places[members[in_rest]]
        return self._replace(members=members)

    @classmethod
    def of(
        cls,
        starts: Indices,
        places: NDArray[Any] | None,
        values: Singles,
        sets: Indices,
        rows: SetRows,
    ) -> "Families":
        found: tuple[list[int], list[int], list[float]] = [], [], []
        if places is not None and len(rows.firsts):
            found = _find_families(starts, places, values, sets, rows)
        parents = np.array(found[0], np.intp).reshape(-1, 4)
        return cls(parents, np.array(found[1], np.intp), np.array(found[2], np.float32))


@kernel
def _find_families(
    starts: Indices, places: NDArray[Any], values: Singles, sets: Indices, rows: SetRows
) -> tuple[list[int], list[int], list[float]]:
    """The fields of `Families`, each as one list. A parent comes before its children's set."""
    parents, members, ratios = [0][:0], [0][:0], [0.0][:0]
    for number in range(1, len(sets) - 1):
        first, count = sets[number], sets[number + 1] - sets[number]
        shortest = _FEWEST_CHILDREN * (starts[first + count] - starts[first]) / count
        if count < _FEWEST_CHILDREN:
            continue
        child_of, value_of = rows.members[number - 1], rows.values[number - 1]
        seen, ratio = np.zeros(count, np.intp), np.empty(count)
        for parent in range(first):
            start, stop = starts[parent], starts[parent + 1]
            if stop - start < shortest or not _seems_parent(
                starts, places, child_of, value_of, first, parent
            ):
                continue
            children, rest, whole = [0][:0], [0][:0], True
            for entry in range(start, stop):
                child = int(child_of[places[entry]])
                if value_of[places[entry]] == 0:
                    rest.append(entry)
                    continue
                own = np.float64(values[entry]) / value_of[places[entry]]
                if not seen[child]:
                    children.append(child)
                    ratio[child] = own
                seen[child] += 1
                whole &= abs(own - ratio[child]) <= _SAME * abs(own)
            for child in children:
                for entry in range(starts[first + child], starts[first + child + 1]):
                    seen[child] -= values[entry] != 0
                whole, seen[child] = whole and seen[child] == 0, 0
            if (
                whole
                and len(children) >= _FEWEST_CHILDREN
                and len(rest) <= _MOST_REST * (stop - start)
            ):
                for figure in (first, parent - first, len(children), len(rest)):
                    parents.append(figure)
                for child in children:
                    members.append(child)
                    ratios.append(ratio[child])
                for entry in rest:
                    members.append(int(places[entry]))
                    ratios.append(np.float64(values[entry]))
    return parents, members, ratios


@subroutine
def _seems_parent(
    starts: Indices,
    places: NDArray[Any],
    child_of: NDArray[np.uint32],
    value_of: Singles,
    first: int,
    parent: int,
) -> bool:
    """Whether it has another row of each of a few children that it touches, and few with none."""
    start, stop = starts[parent], starts[parent + 1]
    childless = 0
    for probe in range(_PROBES):
        own = places[start + (stop - start) * probe // _PROBES]
        child = first + np.intp(child_of[own])
        childless += value_of[own] == 0
        if value_of[own] != 0:
            size = starts[child + 1] - starts[child]
            row, low, high = (
                places[starts[child + 1] - 1 - size * probe // _PROBES],
                start,
                stop - 1,
            )
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if places[middle] < row else (low, middle)
            if places[low] != row:
                return False
    return bool(2 * childless <= _PROBES)
