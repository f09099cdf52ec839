"""Sets of indicators, found among the columns and then stored by row.

A row has at most one value in a set. So one pass down the rows can add a set's steps to the effects
and take the next set's products with them. Column by column that would be two scattered passes,
which is slower if each must fetch a row's weights too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import Singles, filled, load, store
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine

# A set that covers less of the rows than this has no such valley.
_LEAST_COVER = 0.4
# With fewer values than this for each column, the search for u would take longer than the sweep.
_FEWEST_VALUES = 2.5
# In a set of up to this many columns, neighbouring rows would wait for each other to add to the
# same sum. So they take turns among this many.
FEW_COLUMNS, TURNS = 256, 4


class SetRows(NamedTuple):
    firsts: Indices  # each set's first column
    members: NDArray[np.uint32]  # for each set and row, the place in the set of its column
    values: Singles  # likewise; 0 where a row has none

    @classmethod
    def of(
        cls, starts: Indices, places: NDArray[Any] | None, values: Singles, sets: Indices, rows: int
    ) -> "SetRows":
        shape = len(sets) - 2, rows
        found = cls(sets[1:-1].copy(), np.zeros(shape, np.uint32), np.zeros(shape, np.float32))
        if places is not None and len(found.firsts):
            _fill(starts, places, values, sets, found.members, found.values)
        return found


@kernel
def find_sets(starts: Indices, places: NDArray[Any], rows: int) -> Indices:
    """For each column, the number of its set of neighbours from 1 up, or else 0."""
    numbers, seen = np.zeros(len(starts) - 1, np.intp), np.full(rows, -1, np.int32)
    first = found = 0
    for j in range(len(numbers) + 1):
        ends = j == len(numbers)
        for entry in range(starts[j], starts[j] if ends else starts[j + 1]):
            ends |= seen[places[entry]] >= first
            seen[places[entry]] = j
        if ends:
            least = max(_LEAST_COVER * rows, _FEWEST_VALUES * (j - first))
            if j > first + 1 and starts[j] - starts[first] >= least:
                found += 1
                for member in range(first, j):
                    numbers[member] = found
            first = j
    return numbers


@kernel
def _fill(
    starts: Indices,
    places: NDArray[Any],
    values: Singles,
    sets: Indices,
    members: NDArray[np.uint32],
    by_row: Singles,
) -> None:
    for number in range(len(members)):
        for j in range(sets[number + 1], sets[number + 2]):
            for entry in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                members[number, places[entry]] = j - sets[number + 1]
                by_row[number, places[entry]] = values[entry]


@subroutine
def pass_rows(
    rows: SetRows,
    weights: Singles,
    stepped: int,
    steps: Singles,
    following: int,
    count: int,
    sums: Singles,
    effects: Singles,
) -> None:
    """Add the `steps` of the set `stepped`; then find Σᵢ vᵢⱼwᵢeᵢ in the `following` one.

    That has `count` columns. Either set may be −1, for none.
    """
    turns = np.uintp(TURNS if count <= FEW_COLUMNS else 1)
    for place in range(count * np.intp(turns)):
        store(sums, place, filled(0))
    old, old_values = rows.members[stepped], rows.values[stepped]
    new, new_values = rows.members[following], rows.values[following]
    for i in range(np.uintp(len(old))):
        effect = load(effects, i)
        if stepped >= 0:
            effect += filled(old_values[i]) * load(steps, old[i])
            store(effects, i, effect)
        if following >= 0:
            at = new[i] + (i & turns - np.uintp(1)) * np.uintp(count)
            store(sums, at, load(sums, at) + filled(new_values[i]) * (effect * load(weights, i)))
    for turn in range(1, np.intp(turns)):
        for place in range(count):
            store(sums, place, load(sums, place) + load(sums, turn * count + place))
