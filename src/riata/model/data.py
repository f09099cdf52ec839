"""What a fit works on: predictors, a target, weights and folds, in blocks of rows."""

from dataclasses import dataclass

import numpy as np

from riata.design import Blocks
from riata.features.expansion import Predictors
from riata.generalization.splits import Folds, Plan
from riata.model.survey import Survey
from riata.model.target import Target
from riata.support.arrays import Floats, Indices, Mask
from riata.tables import Column


@dataclass(frozen=True)
class Rows:
    """A block of rows, the first of which is row `first` of the data."""

    predictors: Predictors
    y: Floats
    weights: Floats
    folds: Indices
    first: int = 0

    def __getitem__(self, rows: slice | Indices | Mask) -> "Rows":
        first = self.first + (rows.start or 0) if isinstance(rows, slice) else self.first
        return Rows(
            self.predictors[rows], self.y[rows], self.weights[rows], self.folds[rows], first
        )


@dataclass(frozen=True)
class Data:
    """A table made ready to fit.

    Attributes:
        blocks: Every row, including those of a hold-out table.
        whole: The same rows as one block, for fits that cannot work from moments.
        fold_rows, fold_weights, fold_means: For each fold; the means are of the encoded target.
        independent: About how many of the tested rows are unrelated to each other.
        validation: How rows are held out, in words.
    """

    target: Target
    survey: Survey
    columns: tuple[Column, ...]
    blocks: Blocks[Rows]
    whole: Rows
    weighted: bool
    plan: Plan
    fold_rows: Indices
    fold_weights: Floats
    fold_means: Floats
    target_spread: float
    independent: int
    validation: str
    notes: list[str]

    @property
    def rows(self) -> int:
        """How many rows the final model learns from."""
        return int(self.fold_rows[sorted(self.plan.final)].sum())

    def target_means(self, folds: Folds) -> Floats:
        """The mean of the encoded target over these folds."""
        chosen = sorted(folds)
        weights, means = self.fold_weights[chosen], self.fold_means[chosen]
        mean: Floats = means[0] + weights @ (means - means[0]) / weights.sum()
        return mean

    def constant_scores(self, folds: Folds) -> Floats:
        """The scores of the model that always predicts that mean."""
        means, loss = self.target_means(folds), self.target.loss
        if loss != "squared":  # An outcome that these folds lack is unlikely, not impossible.
            means = np.clip(means, 1e-9, np.inf if loss == "poisson" else 1 - 1e-9)
        return self.target.objective.link(means)

    def training_rows(self) -> Rows:
        """Those rows, which come before any of a hold-out table."""
        return self.whole[: self.rows]
