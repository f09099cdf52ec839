"""Some parts side by side: their tables' cells, and the rows that draw on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from riata.design.tabled import Cells
from riata.features.expansion import Predictors
from riata.features.knots import Axis, Pair
from riata.model.select.smooth.parts import Input, Part, PartKind
from riata.support.arrays import Floats, Indices

Table = Axis | Pair | None
Spread = tuple[Indices, Floats]

# Below this many operations, one product with all the zeros is quicker than one for each part.
_SMALL_PRODUCT = 4e6
# So many levels of one category are worth eliminating from a Cholesky factor.
_MANY_LEVELS = 60
# Rows times tables whose cells are kept for reuse: about 80 MB.
_MOST_KEPT = 2e6


def key_of(table: Table) -> tuple[int, ...]:
    """The inputs of a table."""
    if isinstance(table, Pair):
        return table.first.input, table.second.input
    return () if table is None else (table.input,)


@dataclass
class Locator:
    """Finds the cells of some rows in any table, once for each. In a pair, a gap is its fill."""

    inputs: Sequence[Input]
    fills: Floats
    predictors: Predictors
    _sides: dict[int, Spread] = field(default_factory=dict)
    _tables: dict[tuple[int, ...], tuple[NDArray[np.uint16], Floats]] = field(default_factory=dict)

    def spread(self, table: Table) -> tuple[NDArray[np.uint16], Floats]:
        if (found := self._tables.get(key := key_of(table))) is not None:
            return found
        cells, shares = (
            np.zeros((1, len(self.predictors)), np.intp),
            np.ones((1, len(self.predictors))),
        )
        if isinstance(table, Pair):
            cells, shares = table.combine(*(self.along(place, in_pair=True) for place in key))
        elif table is not None:
            cells, shares = self.along(table.input, in_pair=False)
        found = cells.astype(np.uint16), shares
        if len(self._tables) * len(self.predictors) < _MOST_KEPT:
            self._tables[key] = found
        return found

    def along(self, place: int, in_pair: bool) -> Spread:
        if in_pair and (found := self._sides.get(place)) is not None:
            return found
        own = self.inputs[place]
        axis, values = own.side if in_pair else own.axis, own.values(self.predictors)
        if axis.cells or not (gaps := np.isnan(values)).any():
            cells, shares = axis.spread(values)
        elif in_pair:
            cells, shares = axis.spread(np.where(gaps, self.fills[place], values))
        else:  # At the last knot, a row's final cell has the whole share; the gaps' comes next.
            cells, shares = axis.spread(np.where(gaps, axis.knots[-1], values))
            cells[-1, gaps] += 1
        if in_pair:
            self._sides[place] = cells, shares
        return cells, shares


@dataclass(frozen=True)
class Layout:
    """The first of `parts` is the constant. Functions are numbered through them in order."""

    parts: Sequence[Part]

    @cached_property
    def tables(self) -> dict[tuple[int, ...], tuple[Table, slice]]:
        """Each with its cells, by its inputs."""
        tables, size = {}, 0
        for part in self.parts:
            if (key := key_of(part.table)) not in tables:
                tables[key] = part.table, slice(size, size := size + part.functions.shape[1])
        return tables

    @cached_property
    def size(self) -> int:
        """The number of cells."""
        return int(max(cells.stop for _, cells in self.tables.values()))

    @cached_property
    def levels(self) -> slice:
        """The functions of the category with the most levels, if it has many. No row has two."""
        sizes = [len(part.functions) for part in self.parts]
        k = max(range(len(sizes)), key=lambda k: sizes[k] * (self.parts[k].kind == PartKind.LEVELS))
        many = sizes[k] >= max(_MANY_LEVELS, sum(sizes) / 4)
        return slice(sum(sizes[:k]), sum(sizes[: k + many]))

    @cached_property
    def owners(self) -> Indices:
        """The part of each function."""
        return np.arange(len(self.parts)).repeat([len(part.functions) for part in self.parts])

    @cached_property
    def functions(self) -> Floats:
        """Each function's value in every cell."""
        functions = np.zeros((len(self.owners), self.size))
        for part, own, cells in self._places:
            functions[own, cells] = part.functions
        return functions

    def in_cells(self, coefs: Floats) -> Floats:
        """coefs · functions."""
        if self._is_small:
            return np.asarray(coefs @ self.functions)
        values = np.zeros((len(coefs), self.size))
        for part, own, cells in self._places:
            if part.cells is None:
                values[:, cells] += coefs[:, own] @ part.functions
            else:
                values[:, cells.start + part.cells] += coefs[:, own]
        return values

    def in_functions(self, sums: Floats) -> Floats:
        """functions · sums, which has a row for each cell."""
        if self._is_small:
            return np.asarray(self.functions @ sums)
        product = np.empty((len(self.owners), sums.shape[1]))
        for part, own, cells in self._places:
            if part.cells is None:
                np.matmul(part.functions, sums[cells], out=product[own])
            else:
                product[own] = sums[cells][part.cells]
        return product

    def among_functions(self, gram: Floats) -> Floats:
        """functions · gram · functionsᵀ, for a symmetric `gram` among the cells."""
        return self.in_functions(self.in_functions(gram).T)

    @cached_property
    def _is_small(self) -> bool:
        return len(self.owners) * self.size**2 < _SMALL_PRODUCT

    @cached_property
    def _places(self) -> list[tuple[Part, slice, slice]]:
        """Each part, with its functions and its table's cells."""
        ends = np.cumsum([0, *(len(part.functions) for part in self.parts)]).tolist()
        return [
            (part, slice(*own), self.tables[key_of(part.table)][1])
            for part, own in zip(self.parts, pairwise(ends), strict=True)
        ]

    def cells(self, locator: Locator) -> Cells:
        found = [(locator.spread(table), cells.start) for table, cells in self.tables.values()]
        places = np.concatenate([own + start for (own, _), start in found])
        shares = np.concatenate([shares for (_, shares), _ in found])
        return Cells(np.ascontiguousarray(places.T), np.ascontiguousarray(shares.T))
