"""Squared loss with a category of many levels, in time and memory in proportion to them.

The rows of any folds have the same moments as a short, sparse table: a row of means for each level,
and a few rows that carry the scatter within levels. The engine fits that table.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riata.design import Dataset, Sample, as_matrix, scaling_of
from riata.features.encoding import Encoding
from riata.features.expansion import Expansion, Predictors
from riata.generalization.folds.plans import FoldSet
from riata.model.prepare.data import PreparedData, TableRows
from riata.model.select.fold_data import ExpandedCoefs, Training
from riata.support.arrays import Floats

# It pays from this many levels, and so many for each other column...
_FEWEST_LEVELS, _LEVELS_PER_COLUMN = 200, 4
# ...while the means of all folds stay under 160 MB, and the other columns can be held dense.
_MOST_MEANS, _MOST_OTHERS = 20_000_000, 1000
# A mean is rounded to its size, so numbers must not lie further from 0 than so many ranges.
_FURTHEST = 1e4
# A sum of squares that is only this share of what was subtracted to find it is rounding.
_CANCELLED = 1e-13
_CENTRING_ROWS = 1000


def suits_level_design(data: PreparedData, expansion: Expansion) -> bool:
    levels = int(expansion.slot_counts.max(initial=0))
    others = expansion.width - levels + 1
    return (
        levels >= max(_FEWEST_LEVELS, _LEVELS_PER_COLUMN * others)
        and others <= min(_MOST_OTHERS, _MOST_MEANS / (levels * len(data.fold_rows)))
        and not expansion.sparse_width
        and abs(data.fold_means).max() <= _FURTHEST * data.target_spread
        and all(abs(x.low) <= _FURTHEST * (x.high - x.low) for x in data.usable.variables.numbers)
    )


class _Sums(NamedTuple):
    """For each fold, with z the other columns and the target, less a central row."""

    weights: Floats  # (folds, levels)
    sums: Floats  # (folds, levels, z)
    squares: Floats  # (folds, z, z)

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(*map(operator.add, self, other))


class LevelDesign:
    def __init__(self, data: PreparedData, expansion: Expansion, metric: str = "loss") -> None:
        self._fold_rows, category = data.fold_rows, int(expansion.slot_counts.argmax())
        self._first_level = int(expansion.slot_starts[category])
        others = replace(expansion, slot_counts=np.delete(expansion.slot_counts, category))
        some = _values(others, category, data.held.at_most(_CENTRING_ROWS))
        # An actual value, so that a column that is nearly always the same is mostly exact zeros.
        self._centre = np.quantile(some, 0.5, axis=0, method="lower")
        shape = len(data.fold_rows), int(expansion.slot_counts[category])
        task = partial(_block_sums, others, category, shape, self._centre)
        self._sums = data.blocks.reduce(task, _Sums.merge)
        self._tests = {k: self._table([k]) for k in np.flatnonzero(data.fold_rows).tolist()}

    def training(self, folds: FoldSet) -> Training:
        return self._table(sorted(folds))

    def loss(self, fitted: ExpandedCoefs, fold: int) -> Floats:
        table = self._tests[fold]
        scores = table.matrix[:, fitted.columns] @ fitted.coefs + fitted.intercepts[:, 0]
        return np.asarray(table.weights @ (scores - table.y[:, None]) ** 2)[None]

    def _table(self, folds: list[int]) -> "_ShortTable":
        from scipy import sparse

        weights, sums, squares = (field[folds].sum(axis=0) for field in self._sums)
        levels, size = np.flatnonzero(weights), len(weights)
        weights, sums = weights[levels], sums[levels]
        means, overall = sums / weights[:, None], sums.sum(axis=0) / weights.sum()
        constant = (
            squares.diagonal() - weights.sum() * overall**2 <= _CANCELLED * squares.diagonal()
        )
        means[:, constant] = overall[constant]
        root = _root(squares - sums.T @ means, squares.diagonal())
        # The heaviest level's weight is shared with pairs of rows to either side of its means.
        host, count = int(weights.argmax()), 2 * len(root)
        weights[host] /= count + 1
        apart = np.vstack([root, -root]) / np.sqrt(2 * weights[host])
        values = np.vstack([means, means[host] + apart]) + self._centre
        levels, weights = (np.append(v, np.repeat(v[host], count)) for v in (levels, weights))
        ones = np.ones(len(levels)), levels, np.arange(len(levels) + 1)
        before, after = np.split(values[:, :-1], [self._first_level], axis=1)
        parts = sparse.csr_array(before), sparse.csr_array(ones, (len(levels), size))
        matrix = sparse.hstack([*parts, sparse.csr_array(after)], format="csr").tocsc()
        return _ShortTable(matrix, values[:, -1].copy(), weights, int(self._fold_rows[folds].sum()))


@dataclass(frozen=True)
class _ShortTable:
    """It stands for so many `rows`."""

    matrix: Any
    y: Floats
    weights: Floats
    rows: int

    def statistics(self) -> tuple[Floats, Floats]:
        scaling = scaling_of(as_matrix(self.matrix), self.weights / self.weights.sum(), True)
        return scaling.centre, scaling.spread**2

    def encoded(self, encoding: Encoding) -> Dataset:
        sample = Sample(as_matrix(encoding.apply(self.matrix)), self.y[:, None], self.weights)
        return replace(Dataset.of(sample), rows=min(self.rows, len(self.y)))


def _values(others: Expansion, category: int, rows: TableRows) -> Floats:
    slots = np.delete(rows.predictors.slots, category, axis=1)
    return np.column_stack([others.matrix(Predictors(rows.predictors.numbers, slots)), rows.y])


def _block_sums(
    others: Expansion, category: int, shape: tuple[int, int], centre: Floats, rows: TableRows
) -> _Sums:
    values = _values(others, category, rows) - centre
    weighted = values * rows.weights[:, None]
    cells = rows.folds * shape[1] + rows.predictors.slots[:, category]
    totals = [np.bincount(cells, v, shape[0] * shape[1]) for v in (rows.weights, *weighted.T)]
    members = (rows.folds == fold for fold in range(shape[0]))
    table = np.stack(totals, axis=1, dtype=np.float64).reshape(*shape, -1)
    return _Sums(
        table[..., 0], table[..., 1:], np.array([values[m].T @ weighted[m] for m in members])
    )


def _root(scatter: Floats, uncancelled: Floats) -> Floats:
    """R with RᵀR = `scatter`, and exact zeros for the columns that do not vary within levels."""
    varying = np.flatnonzero(scatter.diagonal() > _CANCELLED * uncancelled)
    spreads = np.sqrt(scatter.diagonal()[varying])
    sizes, vectors = np.linalg.eigh(scatter[np.ix_(varying, varying)] / np.outer(spreads, spreads))
    root = np.zeros((len(varying), len(scatter)))
    root[:, varying] = (vectors * np.sqrt(sizes.clip(0))).T * spreads
    return root
