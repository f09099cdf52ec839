"""Effects as look-up tables: values at knots or levels, joined by straight lines.

A table never leaves the range of its own values, between its knots or beyond them.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from riata.features.basis import Basis, as_columns
from riata.support.arrays import Floats, Indices

# Comparing with each of so many knots is quicker than a search, whose branches are unpredictable.
_FEW_KNOTS = 64


def locate(knots: Floats, x: Floats) -> tuple[Indices, Floats]:
    """For each x, the knot at or below it, and how far it is toward the next, from 0 to 1."""
    if len(knots) <= _FEW_KNOTS:
        below = (x >= knots[1:-1, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
    else:
        below = np.searchsorted(knots[1:-1], x, side="right")
    return below, ((x - knots[below]) / np.diff(knots)[below]).clip(0, 1)


def are_knots(knots: Sequence[float]) -> bool:
    return len(knots) > 1 and all(a < b for a, b in pairwise(knots))


class Knots(Basis, frozen=True, tag="knots"):
    """For one column. Each function is 1 at its own knot and 0 at the others."""

    knots: list[float]

    def expand(self, X: object) -> Floats:
        return self.interpolate(as_columns(X, 1)[:, 0], np.eye(len(self.knots)))

    def interpolate(self, x: Floats, values: Floats) -> Floats:
        """`expand(x) @ values`."""
        return np.column_stack([np.interp(x, self.knots, column) for column in values.T])

    def names(self, columns: Sequence[str]) -> list[str]:
        return [f"{columns[0]} @ {knot:.12g}" for knot in self.knots]


class Axis(msgspec.Struct, frozen=True, omit_defaults=True):
    """One side of a pair's table: a number's `knots`, or the cell of each of a category's slots.

    `input` counts through the numbers and then the categories.
    """

    input: int
    knots: list[float] = []
    cells: list[int] = []

    def __post_init__(self) -> None:
        if are_knots(self.knots) == bool(self.cells) or min([self.input, *self.cells]) < 0:
            raise ValueError("an axis needs rising knots, or else cells")

    @property
    def size(self) -> int:
        return len(self.knots) or max(self.cells) + 1

    def spread(self, values: NDArray[Any]) -> tuple[Indices, Floats]:
        """The cells that each row draws on, and their shares: (1 or 2, rows) each."""
        if self.cells:
            return np.array(self.cells)[None, values], np.ones((1, len(values)))
        below, along = locate(np.array(self.knots), np.ascontiguousarray(values, dtype=np.float64))
        if ((along == 0) | (along == 1)).all():  # Every value is a knot.
            return (below + along.astype(np.intp))[None], np.ones((1, len(values)))
        return np.array([below, below + 1]), np.array([1 - along, along])


class Pair(msgspec.Struct, frozen=True):
    """A table over two inputs, row by row of the first."""

    first: Axis
    second: Axis

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    def combine(
        self, first: tuple[Indices, Floats], second: tuple[Indices, Floats]
    ) -> tuple[Indices, Floats]:
        """The table's cells and shares, from those along each axis."""
        cells = first[0][:, None] * self.second.size + second[0]
        shares = first[1][:, None] * second[1]
        shape = cells.shape[0] * cells.shape[1], cells.shape[2]
        return cells.reshape(shape), shares.reshape(shape)
