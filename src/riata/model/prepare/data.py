"""What a fit works on: predictors, a target, weights and folds, in blocks of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from riata.design import Blocks, Dataset, LocalBlocks, Moments, Sample, as_matrix
from riata.features.expansion import DENSE_SLOTS, Predictors
from riata.generalization.folds.plans import FoldSet, Plan
from riata.model.prepare.constraints import Constraints
from riata.model.prepare.usable_columns import UsableColumns
from riata.model.read.roles import Roles
from riata.model.schema.target import Target
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices, Mask
from riata.tables import Table

# A block's expanded design stays within a few tens of megabytes.
_BLOCK_VALUES = 4_000_000
# So do its cells in a smooth model, and its scores, of which a narrow table has the most.
_MOST_BLOCK_ROWS = 40_000
# Twice the rows of the largest sample.
_TALL_ROWS = 200_000


_BY_ROW = ("y", "weights", "folds", "offset", "subtracted", "clusters", "periods")


@dataclass(frozen=True)
class TableRows:
    """A block of rows, the first of which is row `first` of the data.

    Attributes:
        offset: Is added to each row's score. Under squared loss it is `subtracted` from y instead.
        clusters: Rows with the same number are of one group, or of one time. Times rise with it.
        periods: For times to an event, each row's start, stop and stratum. y is then the event.
    """

    predictors: Predictors
    y: Floats
    weights: Floats
    folds: Indices
    first: int = 0
    offset: Floats | None = None
    subtracted: Floats | None = None
    clusters: Indices | None = None
    periods: Floats | None = None

    def __getitem__(self, rows: slice | Indices | Mask) -> "TableRows":
        first = self.first + (rows.start or 0) if isinstance(rows, slice) else self.first
        parts = {name: own[rows] for name in _BY_ROW if (own := getattr(self, name)) is not None}
        return replace(self, predictors=self.predictors[rows], first=first, **parts)

    def at_most(self, most: int) -> "TableRows":
        """A fixed random choice of so many, in order."""
        if len(self.y) <= most:
            return self
        return self[np.sort(np.random.default_rng(0).choice(len(self.y), most, replace=False))]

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
        if target.outputs > 1:  # Without a row of indicators for each of many rows.
            cells = folds * target.outputs + y.astype(np.intp)
            sums = np.bincount(cells, weights, len(totals) * target.outputs)
        else:
            sums = np.bincount(folds, weights * target.encode(y)[:, 0])
        means = sums.reshape(-1, target.outputs) / np.where(totals > 0, totals, 1)[:, None]
        return cls(np.bincount(folds), totals, means)

    def merge(self, other: "FoldTotals") -> "FoldTotals":
        """With those of other rows."""
        few, many = sorted([self, other], key=lambda totals: len(totals.rows))
        rows, weights, means = many.rows.copy(), many.weights.copy(), many.means.copy()
        both = slice(len(few.rows))
        rows[both] += few.rows
        weights[both] += few.weights
        shares = few.weights / np.where(few.weights > 0, weights[both], 1)
        means[both] += shares[:, None] * (few.means - means[both])
        return FoldTotals(rows, weights, means)


@dataclass(frozen=True)
class PreparedData:
    """A table made ready to fit.

    Attributes:
        origin: The path or frame as the caller gave it.
        table: Its typed columns or, if it is streamed, a sample of their rows.
        row_name: Where a row of `blocks` is in the source, given its position.
        blocks: Every row, including those of a hold-out table.
        held: The same rows as one block or, if the table is streamed, an even sample of them.
        mean_weight, mean_count: What the weights were divided by; the rows that each stands for.
        fold_rows, fold_weights, fold_means: As in `FoldTotals`.
        independent: About how many of the tested rows are unrelated to each other.
        validation: How rows are held out, in words.
        moments: Each fold's, of the numbers as they are, if the first pass could find them.
    """

    origin: object
    table: Table
    roles: Roles
    row_name: Callable[[int], str]
    target: Target
    usable: UsableColumns
    constraints: Constraints
    blocks: Blocks[TableRows]
    held: TableRows
    mean_weight: float
    mean_count: float
    plan: Plan
    fold_rows: Indices
    fold_weights: Floats
    fold_means: Floats
    target_spread: float
    least_target: float
    independent: int
    validation: str
    notes: list[str]
    moments: Moments | None = None
    on_cluster: bool = False
    _constants: dict[FoldSet, Floats] = field(default_factory=dict, init=False, repr=False)

    @property
    def weighted(self) -> bool:
        return self.roles.weighted

    @property
    def is_streamed(self) -> bool:
        return len(self.held.y) < int(self.fold_rows.sum())

    def sampled(self, most: int | None = None) -> "PreparedData":
        """The held rows, or `most` of them, as a table of their own, unless they miss a fold."""
        held = self.held if most is None else self.held.at_most(most)
        if len(held.y) == self.fold_rows.sum():
            return self
        rows, weights, means = FoldTotals.of(self.target, held.y, held.weights, held.folds)
        if np.count_nonzero(rows) < np.count_nonzero(self.fold_rows):
            return self
        totals = replace(self, held=held, fold_rows=rows, fold_weights=weights, fold_means=means)
        # Rivals expand each number several times over.
        blocks = LocalBlocks(held.split(max(1024, block_rows(self.usable) // 8)))
        return replace(totals, blocks=blocks, moments=None)

    @property
    def rows(self) -> int:
        """How many rows the final model learns from."""
        return int(self.fold_rows[sorted(self.plan.final)].sum())

    def is_tall_for(self, loss: Loss) -> bool:
        """Whether fits under this loss are to start from a sample's, to save passes."""
        return is_curved_likelihood(loss) and self.rows >= _TALL_ROWS

    def target_means(self, folds: FoldSet) -> Floats:
        """The mean of the encoded target over these folds."""
        chosen = sorted(folds)
        weights, means = self.fold_weights[chosen], self.fold_means[chosen]
        mean: Floats = means[0] + weights @ (means - means[0]) / weights.sum()
        return mean

    def constant_scores(self, folds: FoldSet) -> Floats:
        """The scores of the model that has no predictors, but any offset."""
        loss, held = self.target.objective, self.held
        if not loss.has_intercept or (held.offset is None and loss.null_from_mean):
            return loss.null_scores(self.target_means(folds))
        if folds not in self._constants:
            self._constants[folds] = self._fitted_constant(folds)
        return self._constants[folds]

    def _fitted_constant(self, folds: FoldSet) -> Floats:
        from riata.engine.settling import null_scores

        rows = self.held[np.isin(self.held.folds, list(folds))]
        sample = sample_of(np.zeros((len(rows.y), 1)), rows, self.target, self.weighted)
        return null_scores(Dataset.of(sample), self.target.objective)

    def training_rows(self) -> TableRows:
        """The held rows that the final model learns from. Those of a hold-out table come last."""
        return self.held[: np.count_nonzero(self.held.folds <= max(self.plan.final))]


def is_curved_likelihood(loss: Loss) -> bool:
    """Whether it is fitted by Newton's steps, each a sum over the rows."""
    return loss.is_likelihood and loss.sums_over_rows and not loss.quadratic


def sample_of(matrix: Floats, rows: TableRows, target: Target, weighted: bool) -> Sample:
    """These rows for the engine, with `matrix` as their X."""
    offset = None if rows.offset is None else rows.offset[:, None]
    weights = rows.weights if weighted else None
    return Sample(as_matrix(matrix), target.encode(rows.y), weights, offset, times=rows.periods)


def deviances(target: Target, rows: TableRows, scores: Floats) -> Floats:
    """Each row's, from scores of shape (..., outputs, rows).

    An event is only compared with the rows of its own fold, since one model scored all of those.
    """
    if rows.periods is None:
        return target.deviance(rows.y, scores)
    if not rows.y.any():
        return np.zeros(scores[..., 0, :].shape)
    sample = within_folds(rows)
    return target.objective.on(sample).deviance(sample.targets.T, scores.clip(-1e100, 1e100))


def within_folds(rows: TableRows) -> Sample:
    """Times to an event, with no X, in which each fold's strata are its own."""
    assert rows.periods is not None
    periods = rows.periods.copy()
    periods[:, 2] = np.unique(
        periods[:, 2] * (rows.folds.max() + 1) + rows.folds, return_inverse=True
    )[1]
    return Sample(
        as_matrix(np.zeros((len(periods), 1))), rows.y[:, None], rows.weights, times=periods
    )


def joined(parts: Sequence[TableRows]) -> TableRows:
    """Consecutive blocks as one."""
    each = [part.predictors for part in parts]
    predictors = Predictors(
        np.vstack([p.numbers for p in each]), np.vstack([p.slots for p in each])
    )
    if each[0].sparse is not None:
        from scipy.sparse import vstack

        predictors = replace(predictors, sparse=vstack([p.sparse for p in each], format="csr"))
    present = [name for name in _BY_ROW if getattr(parts[0], name) is not None]
    columns: dict[str, Any] = {
        n: np.concatenate([getattr(part, n) for part in parts]) for n in present
    }
    return TableRows(predictors, **columns)


def block_rows(found: UsableColumns) -> int:
    """How many rows to expand at a time."""
    slots = [category.slot_count for category in found.variables.categories]
    width = len(found.variables.numbers) + (len(slots) if sum(slots) > DENSE_SLOTS else sum(slots))
    return min(max(1024, _BLOCK_VALUES // (width + 16)), _MOST_BLOCK_ROWS)


def in_blocks(rows: TableRows, found: UsableColumns) -> Blocks[TableRows]:
    """Times to an event stay in one block, because their rows are compared with each other."""
    return LocalBlocks(rows.split(block_rows(found)) if rows.periods is None else [rows])
