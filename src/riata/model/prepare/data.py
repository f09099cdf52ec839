"""What a fit works on: predictors, a target, weights and folds, in blocks of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riata.design import Blocks, LocalBlocks, Moments
from riata.features.expansion import Predictors
from riata.generalization.folds.plans import FoldSet, Plan
from riata.model.prepare.constraints import Constraints
from riata.model.prepare.usable_columns import UsableColumns
from riata.model.schema.target import Target
from riata.support.arrays import Floats, Indices, Mask
from riata.tables import Table

# A block's expanded design stays within a few tens of megabytes.
_BLOCK_VALUES = 4_000_000


@dataclass(frozen=True)
class TableRows:
    """A block of rows, the first of which is row `first` of the data."""

    predictors: Predictors
    y: Floats
    weights: Floats
    folds: Indices
    first: int = 0

    def __getitem__(self, rows: slice | Indices | Mask) -> "TableRows":
        first = self.first + (rows.start or 0) if isinstance(rows, slice) else self.first
        return TableRows(
            self.predictors[rows], self.y[rows], self.weights[rows], self.folds[rows], first
        )

    def split(self, size: int) -> list["TableRows"]:
        """At least one block, of at most `size` rows."""
        return [self[start : start + size] for start in range(0, len(self.y) or 1, size)]


class FoldTotals(NamedTuple):
    """For each fold; the means are of the encoded target."""

    rows: Indices
    weights: Floats
    means: Floats

    @classmethod
    def of(cls, target: Target, y: Floats, weights: Floats, folds: Indices) -> "FoldTotals":
        totals = np.bincount(folds, weights).astype(np.float64)
        sums = [np.bincount(folds, weights * each) for each in target.encode(y).T]
        return cls(np.bincount(folds), totals, np.transpose(sums / np.where(totals > 0, totals, 1)))

    def followed_by(self, later: "FoldTotals") -> "FoldTotals":
        """With those of other rows, whose folds have higher numbers."""
        rows, weights, means = (
            np.concatenate([a, b[len(a) :]]) for a, b in zip(self, later, strict=True)
        )
        return FoldTotals(rows.astype(np.intp), weights.astype(float), means.astype(float))


@dataclass(frozen=True)
class PreparedData:
    """A table made ready to fit.

    Attributes:
        origin: The path or frame as the caller gave it.
        table: Its typed columns or, if it is streamed, a sample of their rows.
        blocks: Every row, including those of a hold-out table.
        held: The same rows as one block or, if the table is streamed, an even sample of them.
        fold_rows, fold_weights, fold_means: As in `FoldTotals`.
        independent: About how many of the tested rows are unrelated to each other.
        validation: How rows are held out, in words.
        moments: Each fold's, of the numbers as they are, if the first pass could find them.
    """

    origin: object
    table: Table
    target: Target
    usable: UsableColumns
    constraints: Constraints
    blocks: Blocks[TableRows]
    held: TableRows
    weighted: bool
    plan: Plan
    fold_rows: Indices
    fold_weights: Floats
    fold_means: Floats
    target_spread: float
    independent: int
    validation: str
    notes: list[str]
    moments: Moments | None = None
    on_cluster: bool = False

    @property
    def is_streamed(self) -> bool:
        return len(self.held.y) < int(self.fold_rows.sum())

    def sampled(self) -> "PreparedData":
        """The held rows as a table of their own, unless they miss a fold."""
        held = self.held
        if not self.is_streamed:
            return self
        rows, weights, means = FoldTotals.of(self.target, held.y, held.weights, held.folds)
        if np.count_nonzero(rows) < np.count_nonzero(self.fold_rows):
            return self
        totals = replace(self, fold_rows=rows, fold_weights=weights, fold_means=means)
        # Rivals expand each number several times over.
        blocks = LocalBlocks(held.split(max(1024, block_rows(self.usable) // 8)))
        return replace(totals, blocks=blocks, moments=None)

    @property
    def rows(self) -> int:
        """How many rows the final model learns from."""
        return int(self.fold_rows[sorted(self.plan.final)].sum())

    def target_means(self, folds: FoldSet) -> Floats:
        """The mean of the encoded target over these folds."""
        chosen = sorted(folds)
        weights, means = self.fold_weights[chosen], self.fold_means[chosen]
        mean: Floats = means[0] + weights @ (means - means[0]) / weights.sum()
        return mean

    def constant_scores(self, folds: FoldSet) -> Floats:
        """The scores of the model that always predicts that mean."""
        return self.target.objective.null_scores(self.target_means(folds))

    def training_rows(self) -> TableRows:
        """The held rows that the final model learns from. Those of a hold-out table come last."""
        return self.held[: np.count_nonzero(self.held.folds <= max(self.plan.final))]


def joined(parts: Sequence[TableRows]) -> TableRows:
    """Consecutive blocks as one."""
    each = [part.predictors for part in parts]
    predictors = Predictors(
        np.vstack([p.numbers for p in each]), np.vstack([p.slots for p in each])
    )
    if each[0].sparse is not None:
        from scipy.sparse import vstack

        predictors = replace(predictors, sparse=vstack([p.sparse for p in each], format="csr"))
    y, weights = np.hstack([p.y for p in parts]), np.hstack([p.weights for p in parts])
    return TableRows(predictors, y, weights, np.hstack([part.folds for part in parts]))


def block_rows(found: UsableColumns) -> int:
    """How many rows to expand at a time."""
    variables = found.variables
    width = len(variables.numbers) + sum(c.slot_count for c in variables.categories)
    return max(1024, _BLOCK_VALUES // (width + 16))


def in_blocks(rows: TableRows, found: UsableColumns) -> Blocks[TableRows]:
    return LocalBlocks(rows.split(block_rows(found)))
