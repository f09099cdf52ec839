"""Which pairs of columns act together, judged by what the curves have left unexplained."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from riata.model.select.smooth.layout import Locator
from riata.support.arrays import Floats, Indices

# Pairs are sought among this many of the strongest columns, by so many of each one's functions.
_MOST_COLUMNS, _FUNCTIONS, _LEVEL_FUNCTIONS = 20, 5, 8
# Dividing each function by this power of its size lets rough interactions show beside smooth ones.
_FLATTENING = 0.7
# One round adds at most this many pairs, each this many deviations above chance.
_MOST_ADDED, _LEAST_DEVIATIONS = 8, 2.5


@dataclass(eq=False)
class PairFinder:
    locator: Locator

    def __post_init__(self) -> None:
        self._functions = cache(self._functions_of)

    def find(
        self, rows: Indices, pulls: Floats, strengths: Floats, known: Collection[tuple[int, ...]]
    ) -> list[tuple[int, int]]:
        """New pairs, the clearest first.

        For two columns' functions a and b, each U = Σ pull·a·b would vary by chance as
        Σ pull²·a²·b² does. ΣU² is set against that, as a scaled χ² made normal by a cube root.
        """
        inputs = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_COLUMNS]).tolist()
        blocks = [self._functions(place) for place in inputs]
        X, starts = np.hstack(blocks)[rows], np.cumsum([0] + [b.shape[1] for b in blocks[:-1]])
        squares, sums = X * X, np.zeros((3, X.shape[1], X.shape[1]))
        for pull in (pulls / (np.abs(pulls).max() or 1)).astype(np.float32)[:, :, None]:
            chance = (squares.T @ (squares * pull**2)).astype(np.float64)
            sums += [(X.T @ (X * pull)).astype(np.float64) ** 2, chance, chance**2]
        seen, mean, half_variance = np.add.reduceat(np.add.reduceat(sums, starts, 1), starts, 2)
        mean = np.maximum(mean, 1e-100)
        spread = 2 / 9 * half_variance / mean**2 + 1e-12
        deviations = np.triu((np.cbrt(seen / mean) - 1 + spread) / np.sqrt(spread), 1)
        clear = np.argwhere(deviations > _LEAST_DEVIATIONS)
        ranked = clear[np.argsort(-deviations[tuple(clear.T)], kind="stable")].tolist()
        pairs = [(inputs[a], inputs[b]) for a, b in ranked]
        return [pair for pair in pairs if pair not in known][:_MOST_ADDED]

    def _functions_of(self, place: int) -> NDArray[np.float32]:
        own, (cells, shares) = self.locator.inputs[place], self.locator.along(place, in_pair=True)
        functions = own.side_functions[: _FUNCTIONS if own.side.knots else _LEVEL_FUNCTIONS]
        values = np.einsum("ki,kif->if", shares, functions.T[cells])
        return np.asarray(values / (values.std(axis=0) + 1e-9) ** _FLATTENING, dtype=np.float32)
