"""The Gram matrix G = ZᵀWZ of the standardized columns, held outright or only implied."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from riata.design.dense.matrix import PRODUCT_COST, DenseMatrix
from riata.design.standardized import Standardized
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES
from riata.support.threads import split_evenly

Known = tuple[Indices, Floats]

_FEW = 2  # vectors, which are quicker to take one at a time

_SMALL = 10**4  # values, in a matrix whose products are not worth thought
_GATHERED = 2**18  # values of its rows, which stay in the cache until they are multiplied


class Hessian(Protocol):
    """The matrix of a quadratic model, as solvers see it."""

    @property
    def product_cost(self) -> float:
        """Roughly the nanoseconds that one vector adds to `product`."""

    def product(self, vectors: Floats) -> Floats:
        """Hv for each row v of `vectors`."""

    def diagonal(self) -> Floats: ...

    def matrix(self) -> Floats: ...


def held_cost(size: int) -> float:
    """The `product_cost` of a matrix that is held."""
    return PRODUCT_COST * size * size


class Gram:
    """A symmetric matrix held in full."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix

    @property
    def product_cost(self) -> float:
        return held_cost(len(self._matrix))

    def product(self, vectors: Floats) -> Floats:
        matrix = self._matrix
        if len(vectors) > LANES and matrix.size > _SMALL:  # A lasso path leaves many rows unused.
            used = np.flatnonzero(vectors.any(axis=0))
            if 2 * len(used) < len(matrix):
                result = np.zeros(vectors.shape)
                for part in split_evenly(len(used), len(used) * len(matrix) // _GATHERED + 1):
                    result += DenseMatrix(matrix[used[part]]).correlate(vectors[:, used[part]])
                return result
        return DenseMatrix(matrix).correlate(vectors)

    def diagonal(self) -> Floats:
        return self._matrix.diagonal().copy()

    def matrix(self) -> Floats:
        return self._matrix


class ImplicitGram:
    """ZᵀWZ through products with Z. The matrix itself is built only if it is asked for."""

    def __init__(self, design: Standardized, weights: Floats) -> None:
        self.design = design
        self.weights = weights

        self._matrix: Floats | None = None
        self._columns = np.empty(0, dtype=np.intp)
        self._known: Known | None = None
        self._fresh: Standardized | None = None  # the columns that are not known

    @property
    def product_cost(self) -> float:
        return 2 * self.design.matrix.product_cost

    def product(self, vectors: Floats) -> Floats:
        if _FEW < len(vectors) <= LANES and self._operator is not None:
            return self._operator(np.ascontiguousarray(vectors))
        return self.product_with(self, vectors)

    @cached_property
    def _operator(self) -> Callable[[Floats], Floats] | None:
        return self.design.normal_operator(
            np.broadcast_to(self.weights, (LANES, len(self.weights)))
        )

    def product_with(self, part: "ImplicitGram", vectors: Floats) -> Floats:
        """Gv for vectors that are zero outside the columns of `part`, and given on those."""
        fitted = part.design.times(vectors, weights=self.weights)
        # Weighted, centred values sum to zero; without centring there is no mean to multiply.
        return self.design.correlate(fitted, np.zeros(len(fitted)))

    def diagonal(self) -> Floats:
        return (self.design.inverse > 0).astype(np.float64)

    def matrix(self) -> Floats:
        if self._matrix is None:
            self._matrix = self._build()
            self._known = self._fresh = None
        return self._matrix

    def restrict(self, columns: Indices, known: Known | None = None) -> "ImplicitGram":
        """The Gram matrix of some columns, in ascending order, which reuses what is `known`."""
        part = ImplicitGram(self.design.take_columns(columns), self.weights)
        part._columns, part._known = columns, known
        return part

    def restrict_after(self, earlier: "ImplicitGram", columns: Indices) -> "ImplicitGram | None":
        """`restrict`, gathering only the columns that an earlier one lacks, if that is quicker."""
        old = earlier.design.matrix
        if not (isinstance(old, DenseMatrix) and old.repays_splicing()):
            return None
        places, new = _places(earlier._columns, columns)
        if not 0 < 2 * len(new) < len(places):
            return None
        fresh = self.design.take_columns(columns[new])
        if not isinstance(fresh.matrix, DenseMatrix):
            return None
        mean = earlier.design.mean[np.maximum(places, 0)]
        mean[new] = fresh.mean
        design = Standardized(old.spliced(places, fresh.matrix), mean, self.design.inverse[columns])
        part = ImplicitGram(design, self.weights)
        part._columns, part._known, part._fresh = columns, earlier.known(), fresh
        return part

    def known(self) -> Known | None:
        """A restriction's columns and their matrix, if that was built."""
        return None if self._matrix is None else (self._columns, self._matrix)

    def _build(self) -> Floats:
        if self._known is not None:
            columns, known = self._known
            places, new = _places(columns, self._columns)
            # A symmetric product takes half the operations, so reuse pays below half new.
            if 2 * len(new) < len(places):
                fresh = np.empty((0, len(places)))
                if len(new):
                    added = self._fresh or self.design.take_columns(new)
                    fresh = added.gram_with(self.design, self.weights)
                # Unlike a kernel, NumPy asks for large pages, which are far quicker to fill.
                _assemble(known, fresh, places, gram := np.empty((len(places), len(places))))
                return gram
        design = self.design.centred()
        return design.gram_with(design, self.weights)


def _places(old: Indices, wanted: Indices) -> tuple[Indices, Indices]:
    """Each wanted column's place among the old, or ~k for the kth new one; and where those are."""
    places = np.searchsorted(old, wanted).clip(max=len(old) - 1)
    new = np.flatnonzero(old[places] != wanted)
    places[new] = -1 - np.arange(len(new))
    return places, new


@kernel
def _assemble(known: Floats, fresh: Floats, places: Indices, gram: Floats) -> None:
    """Row j comes from row places[j] of `known` or, if negative, row ~places[j] of `fresh`."""
    new, sources = np.flatnonzero(places < 0), np.maximum(places, 0)
    for i in range(len(places)):
        line = gram[i]
        if places[i] < 0:
            for j in range(len(places)):
                line[j] = fresh[~places[i], j]
        else:
            source = known[places[i]]
            for j in range(len(places)):
                line[j] = source[np.uintp(sources[j])]
            for k in range(len(new)):
                line[new[k]] = fresh[k, i]
