"""VᵀWV without its zeros, for sweeps that need not visit the rows.

In a tall table of categories, the same two levels meet in row after row. A sweep by the rows pays
for each of them, and a sweep on this matrix for only one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.packs import Pack, Singles, filled, load, store, zero_packs
from riata.support.arrays import Indices
from riata.support.compiled import inlined, kernel
from riata.support.native import borrowed

# Work is counted in the scattered additions of a pack, of which a sweep on the matrix makes one for
# each entry. One by the rows makes this many for each lone value, each in a set, and each row.
_LONE_WORK, _SET_WORK, _ROW_WORK = 2.5, 1.6, 3.0
# Flat rows stay in the cache, and take this share of that.
_FLAT_SHARE = 0.5
# Filling the matrix makes this many for each pair of values in a row, and for each value.
_PAIR_WORK, _FETCH_WORK = 2.0, 4.0
# Finding its pattern takes this share of that. Under changing weights it serves this many runs.
_PATTERN_SHARE, _RUNS = 0.4, 3
# Before the pattern is known, it is expected to have this share of the entries that it could.
_FULLNESS = 0.6
# The most entries, and the most work in one kernel call: 64 MB of packs, and a fifth of a second.
_MOST_ENTRIES, _MOST_FILLING = 2**20, 2e8
# Where columns are dependent, rounding would leave the matrix indefinite, and sweeps would run off.
# So its diagonal is raised by this share for each value of a row, and two more for the centring.
_LIFT = 2.0**-23

Places = NDArray[np.uint32]


class _Pattern(NamedTuple):
    starts: Indices
    places: Places  # In each column: the earlier columns, its own place, and the later ones.
    mirrors: Places  # for an entry up to the diagonal, the one across it
    # V by row, each in the order of the columns:
    row_starts: Indices
    row_places: Places
    row_values: Singles


@dataclass
class SparseGram:
    columns: Columns

    def pays(self, sweeps: float, weighted: bool, flat: bool) -> bool:
        """For a run of that length. A `weighted` matrix is filled anew for each."""
        columns = self.columns
        if columns.places is None or len(columns.sets) < 3:
            return False
        values, lone = len(columns.values), int(columns.starts[columns.sets[1]])
        by_rows = _LONE_WORK * lone + _SET_WORK * (values - lone) + _ROW_WORK * columns.rows
        by_rows *= _FLAT_SHARE if flat else 1
        filling = values * (_FETCH_WORK + _PAIR_WORK * values / columns.rows / 2)
        if "_pattern" in self.__dict__:
            entries, once = float(len(self._pattern.places)), 0.0
        else:
            entries = _FULLNESS * self._most_entries
            once = filling * (_PATTERN_SHARE / _RUNS if weighted else 1 + _PATTERN_SHARE)
        bounded = self._most_entries < _MOST_ENTRIES and filling < _MOST_FILLING
        return bounded and sweeps * (by_rows - entries) > once + weighted * (filling + entries)

    def under(self, weights: Singles | None) -> tuple[Indices, Places, Singles]:
        """Its columns' starts, places and values, which are packs if there are `weights`."""
        values = self._plain if weights is None else self._filled(weights, self._packs)
        return self._pattern.starts, self._pattern.places, values

    @cached_property
    def _most_entries(self) -> float:
        """Two sets meet in one place for each row at most, and a lone column may meet any other."""
        _, starts, _, values, sets, constant, _ = self.columns
        sizes, rows = np.diff(sets[1:]), len(constant)
        in_sets = np.minimum(np.outer(sizes, sizes), rows)
        lone = np.minimum(np.diff(starts[: sets[1] + 1]) * (len(values) / rows), sets[-1])
        return float(in_sets.sum() - in_sets.trace() + 2 * lone.sum() + sets[-1])

    @cached_property
    def _pattern(self) -> _Pattern:
        _, starts, places, values, _, constant, _ = self.columns
        return _Pattern(*_find_pattern(starts, places, values, len(constant)))

    @cached_property
    def _plain(self) -> Singles:
        return self._filled(None, np.empty(len(self._pattern.places), np.float32))

    @cached_property
    def _packs(self) -> Singles:
        return zero_packs(len(self._pattern.places))

    def _filled(self, weights: Singles | None, out: Singles) -> Singles:
        _fill(
            *self.columns[1:4], weights, self._pattern, zero_packs(len(self.columns.order), 2), out
        )
        return out


@kernel
def _find_pattern(starts: Indices, places: Any, values: Singles, rows: int) -> tuple[Any, ...]:
    """The fields of a `_Pattern`."""
    count, row_starts = len(starts) - 1, np.zeros(rows + 1, np.intp)
    for i in places:
        row_starts[i + 1] += 1
    for i in range(rows):
        row_starts[i + 1] += row_starts[i]
    row_places, row_values = np.empty(len(places), np.uint32), np.empty_like(values)
    ends, seen = row_starts.copy(), np.full(count, -1, np.int32)
    earlier, firsts, sizes = [0][:0], np.zeros(count + 1, np.intp), np.ones(count, np.intp)
    for j in range(count):
        for entry in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
            i = places[entry]
            for other in range(np.uintp(row_starts[i]), np.uintp(ends[i])):
                k = row_places[other]
                if seen[k] != j:
                    seen[k], sizes[k], sizes[j] = j, sizes[k] + 1, sizes[j] + 1
                    earlier.append(int(k))
            row_places[ends[i]], row_values[ends[i]] = j, values[entry]
            ends[i] += 1
        firsts[j + 1] = len(earlier)

    new_starts = np.zeros(count + 1, np.intp)
    for j in range(count):
        new_starts[j + 1] = new_starts[j] + sizes[j]
    new_places, mirrors = np.empty(new_starts[-1], np.uint32), np.empty(new_starts[-1], np.uint32)
    ends = new_starts.copy()
    for j in range(count):
        for pair in range(firsts[j], firsts[j + 1]):
            k = earlier[pair]
            new_places[ends[j]], mirrors[ends[j]], new_places[ends[k]] = k, ends[k], j
            ends[j], ends[k] = ends[j] + 1, ends[k] + 1
        new_places[ends[j]], mirrors[ends[j]] = j, ends[j]
        ends[j] += 1
    return new_starts, new_places, mirrors, row_starts, row_places, row_values


@kernel
def _fill(
    starts: Indices,
    places: Any,
    values: Singles,
    weights: Singles | None,
    pattern: _Pattern,
    sums: Singles,
    out: Singles,
) -> None:
    """Σᵢ wᵢvᵢⱼvᵢₖ for each k up to j, and its mirror image. The `sums` begin and end as zeros."""
    row_places, row_values, one = pattern.row_places, pattern.row_values, np.uintp(1)
    sums, lift = (
        borrowed(sums),
        filled(1 + _LIFT * (2 + len(values) / (len(pattern.row_starts) - 1))),
    )
    for j in range(len(starts) - 1):
        for entry in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
            i, value = places[entry], filled(values[entry])
            weighted = value if weights is None else value * load(weights, i)
            other = np.uintp(pattern.row_starts[i])
            while row_places[other] < j:
                _add(sums, row_places[other], weighted * filled(row_values[other]))
                other += one
            _add(sums, j, weighted * value)
        store(sums, 2 * j, load(sums, 2 * j) * lift)
        for at in range(np.uintp(pattern.starts[j]), np.uintp(pattern.starts[j + 1])):
            if pattern.places[at] > j:
                break
            k = np.intp(pattern.places[at])
            if weights is None:
                out[at] = out[pattern.mirrors[at]] = sums[k, 0, 0]
            else:
                store(out, at, load(sums, 2 * k))
                store(out, pattern.mirrors[at], load(sums, 2 * k))
            store(sums, 2 * k, filled(0))
            store(sums, 2 * k + 1, filled(0))


@inlined
def _add(sums: Singles, k: int, term: Pack) -> None:
    """By Kahan's rule. A plain sum of thousands of equal terms would keep only four digits."""
    at = 2 * np.intp(k)
    old, due = load(sums, at), term + load(sums, at + 1)
    store(sums, at, old + due)
    store(sums, at + 1, due - ((old + due) - old))
