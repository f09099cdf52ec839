"""The expanded design: every column that any fold's encoding could need.

Its columns are, in order: the numbers (or their basis functions), an indicator for each number
that has gaps, an indicator for each slot of each category, the sparse features, and the cells of
any pairs. What a fold learns from its own rows is a linear map of these (see `encoding`), so one
pass over the data serves all folds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from riata.features.basis import Basis, check_size
from riata.features.knots import Knots, Pair
from riata.features.polynomial import Polynomial
from riata.features.terms import TermKind, TermTable
from riata.support.arrays import Floats, Indices, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Past this many indicator columns, a design is mostly zeros and is held as a sparse matrix.
DENSE_SLOTS = 1500


@dataclass(frozen=True)
class Predictors:
    """Rows before encoding: numbers with NaN for a gap, and each category's slot."""

    numbers: Floats
    slots: Indices
    sparse: csr_array | None = None

    @classmethod
    def none(cls, rows: int) -> Predictors:
        return cls(np.empty((rows, 0)), np.empty((rows, 0), dtype=np.intp))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | Indices | Mask) -> Predictors:
        sparse = None if self.sparse is None else self.sparse[rows]
        return Predictors(self.numbers[rows], self.slots[rows], sparse)


@dataclass(frozen=True)
class Curve:
    """A basis of `size` functions applied to (x − origin)/scale."""

    basis: Basis
    size: int
    origin: float = 0.0
    scale: float = 1.0

    def expand(self, x: Floats) -> Floats:
        return self.basis.expand((x - self.origin) / self.scale)

    def times(self, x: Floats, coefs: Floats) -> Floats:
        """`expand(x) @ coefs`."""
        return (
            self.basis.interpolate(x, coefs)
            if isinstance(self.basis, Knots)
            else self.expand(x) @ coefs
        )


@dataclass(frozen=True, eq=False)
class Expansion:
    """How predictors become the expanded design.

    Attributes:
        fills: What stands in for each number's gaps.
        curves: For each number, its basis, or None to use it as it is.
        gappy: The numbers that get an indicator of their gaps.
        slot_counts: For each category, its number of slots. The last is for unseen levels.
        sparse_width: The number of sparse features.
        pairs: Tables over two inputs. They are only ever looked up, so `matrix` has none.
        held_sparse: Whether `matrix` is to be sparse even if it has few slots.
    """

    fills: Floats
    curves: Sequence[Curve | None]
    gappy: Indices
    slot_counts: Indices
    sparse_width: int = 0
    pairs: Sequence[Pair] = ()
    held_sparse: bool = False

    @cached_property
    def number_starts(self) -> Indices:
        """Number j has the columns from `number_starts[j]` up to `number_starts[j + 1]`."""
        return np.cumsum([0] + [1 if curve is None else curve.size for curve in self.curves])

    @cached_property
    def gap_columns(self) -> Indices:
        """The column of each indicator in `gappy`."""
        return np.arange(len(self.gappy)) + int(self.number_starts[-1])

    @cached_property
    def slot_starts(self) -> Indices:
        """Like `number_starts`, for the categories. The sparse features start at its end."""
        first = int(self.number_starts[-1]) + len(self.gappy)
        return np.cumsum([first, *self.slot_counts])

    @cached_property
    def pair_starts(self) -> Indices:
        return np.cumsum([self.slot_starts[-1] + self.sparse_width, *(p.size for p in self.pairs)])

    @property
    def width(self) -> int:
        return int(self.pair_starts[-1])

    @property
    def input_count(self) -> int:
        return len(self.curves) + len(self.slot_counts) + self.sparse_width

    @cached_property
    def terms(self) -> TermTable:
        """What each column is."""
        counts = len(self.curves), len(self.slot_counts), self.sparse_width
        numbers, categories, features = np.split(np.arange(sum(counts)), np.cumsum(counts[:2]))
        return TermTable.joined(
            [
                TermTable.of_inputs(TermKind.VALUE, numbers, np.diff(self.number_starts)),
                TermTable.of_inputs(TermKind.GAP, self.gappy),
                TermTable.of_inputs(TermKind.LEVEL, categories, self.slot_counts),
                TermTable.of_inputs(TermKind.FEATURE, features),
                *(
                    TermTable.of_pair(pair.first.input, pair.second.input, pair.size, group)
                    for group, pair in enumerate(self.pairs, self.input_count)
                ),
            ]
        )

    @cached_property
    def filled_row(self) -> Floats:
        """What those columns hold in a row where every number is missing."""
        row: Floats = self._number_terms(self.fills[None])[0]
        return row

    @property
    def is_sparse(self) -> bool:
        return (
            self.held_sparse or self.sparse_width > 0 or int(self.slot_counts.sum()) > DENSE_SLOTS
        )

    def matrix(self, predictors: Predictors) -> Floats | csr_array:
        """The expanded design of these rows."""
        rows, first = len(predictors), int(self.slot_starts[0])
        check_size(rows, first if self.is_sparse else self.width)
        dense = self._dense_part(predictors.numbers)
        if self.width == first:
            return dense
        ones = predictors.slots + self.slot_starts[:-1]
        if not self.is_sparse:
            matrix = np.zeros((rows, self.width))
            matrix[:, :first] = dense
            np.put_along_axis(matrix, ones, 1.0, axis=1)
            return matrix

        from scipy import sparse

        one_hot = sparse.csr_array(
            (np.ones(ones.size), ones.ravel() - first, np.arange(rows + 1) * ones.shape[1]),
            shape=(rows, int(self.slot_counts.sum())),
        )
        features = [] if predictors.sparse is None else [predictors.sparse]
        return sparse.hstack([sparse.csr_array(dense), one_hot, *features], format="csr")

    def product(self, predictors: Predictors, coefs: Floats) -> Floats:
        """`matrix(predictors) @ coefs`, with look-ups in place of the indicators."""
        if self.pairs or any(curve and isinstance(curve.basis, Knots) for curve in self.curves):
            groups = range(self.input_count + len(self.pairs))
            return np.asarray(sum(self.contribution(predictors, coefs, g) for g in groups))
        total: Floats = self._dense_part(predictors.numbers) @ coefs[: self.slot_starts[0]]
        for slots, start in zip(predictors.slots.T, self.slot_starts, strict=False):
            total += coefs[start:].take(slots, axis=0)
        if predictors.sparse is not None:
            total += predictors.sparse @ coefs[self.slot_starts[-1] :]
        return total

    def contribution(self, predictors: Predictors, coefs: Floats, group: int) -> Floats:
        """What one group of terms adds to `product`."""
        numbers, categories = len(self.curves), len(self.slot_counts)
        if group >= self.input_count:
            pair, own = (
                self.pairs[group - self.input_count],
                coefs[self.pair_starts[group - self.input_count] :],
            )
            sides = (
                axis.spread(self._input(predictors, axis.input))
                for axis in (pair.first, pair.second)
            )
            cells, shares = pair.combine(*sides)
            return np.asarray(np.einsum("ki,kij->ij", shares, own.take(cells, axis=0)))
        if group >= numbers + categories:
            assert predictors.sparse is not None
            feature = group - numbers - categories
            return np.asarray(
                predictors.sparse[:, [feature]] @ coefs[[self.slot_starts[-1] + feature]]
            )
        if group >= numbers:
            own = coefs[self.slot_starts[group - numbers] :]
            return np.asarray(own.take(predictors.slots[:, group - numbers], axis=0))
        x, curve = self._input(predictors, group), self.curves[group]
        own = coefs[self.number_starts[group] : self.number_starts[group + 1]]
        part = x[:, None] * own if curve is None else curve.times(x, own)
        for column in self.gap_columns[self.gappy == group]:
            part[np.isnan(predictors.numbers[:, group])] += coefs[column]
        return part

    def _input(self, predictors: Predictors, place: int) -> NDArray[Any]:
        """A number with its gaps filled, or a category's slots."""
        if place >= len(self.curves):
            return predictors.slots[:, place - len(self.curves)]
        x = predictors.numbers[:, place]
        return np.where(gaps, self.fills[place], x) if (gaps := np.isnan(x)).any() else x

    def _dense_part(self, numbers: Floats) -> Floats:
        gaps = np.isnan(numbers)
        terms = self._number_terms(np.where(gaps, self.fills, numbers) if gaps.any() else numbers)
        return np.hstack([terms, gaps[:, self.gappy]]) if len(self.gappy) else terms

    def _number_terms(self, numbers: Floats) -> Floats:
        if not any(self.curves):
            return numbers
        terms = np.empty((len(numbers), self.number_starts[-1]), order="F")
        for expand, inputs, outputs in self._groups:
            terms[:, outputs] = expand(numbers[:, inputs])
        return terms

    @cached_property
    def _groups(self) -> list[tuple[Callable[[Floats], Floats], Indices, Indices]]:
        """Functions, with their numbers and columns. Powers of many numbers take one call."""
        starts, groups = self.number_starts, []
        alike: dict[int, list[tuple[int, float, float]]] = {}
        for j, curve in enumerate(self.curves):
            if curve is None:
                alike.setdefault(1, []).append((j, 0.0, 1.0))
            elif isinstance(curve.basis, Polynomial):
                alike.setdefault(curve.size, []).append((j, curve.origin, curve.scale))
            else:
                expand: Callable[[Floats], Floats] = curve.expand
                groups.append((expand, np.array([j]), np.arange(starts[j], starts[j + 1])))
        for degree, members in alike.items():
            inputs, origins, scales = map(np.array, zip(*members, strict=True))
            outputs = (starts[inputs] + np.arange(degree)[:, None]).ravel()
            groups.append((partial(_powers, degree, origins, scales), inputs, outputs))
        return groups


def _powers(degree: int, origins: Floats, scales: Floats, numbers: Floats) -> Floats:
    basis = Polynomial(len(origins), degree, interactions=False)
    return basis.expand((numbers - origins) / scales)
