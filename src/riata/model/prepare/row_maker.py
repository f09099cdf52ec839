"""From batches of a table to rows with their folds."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from riata.generalization.folds.assignment import shuffled_folds
from riata.model.prepare.data import (
    TableRows,
)
from riata.model.read.roles import Roles
from riata.model.read.source import Piece
from riata.model.schema.target import Target
from riata.model.schema.variables import Variables
from riata.support.arrays import Indices
from riata.tables import Table

# Folds that go by position are dealt for this many rows at a time.
_STRETCH = 2**20


@dataclass(frozen=True)
class RowMaker:
    """Turns batches into rows. Without `ids`, a row's position gives its fold."""

    variables: Variables
    target: Target
    roles: Roles
    mean_weight: float
    ids: NDArray[np.int8] | None
    clusters: Indices | None
    folds: int
    seed: int
    size: int

    def rows(self, table: Table, positions: Indices) -> TableRows:
        """The table's rows, which have these positions among all the usable ones."""
        clusters = None if self.clusters is None else self.clusters[positions]
        return replace(self.placed(table, self.folds_at(positions)), clusters=clusters)

    def placed(self, table: Table, folds: Indices) -> TableRows:
        weights = self.roles.row_weights(table) / self.mean_weight
        rows = TableRows(self.variables.read(table), self.target.read(table), weights, folds)
        if self.target.follow_up:
            rows = replace(rows, periods=self.target.follow_up.periods(table, self.target.name))
        if self.target.offset is None:
            return rows
        known = self.target.offset.read(table)
        quadratic = self.target.objective.quadratic
        return replace(rows, subtracted=known) if quadratic else replace(rows, offset=known)

    def folds_at(self, positions: Indices) -> Indices:
        if self.ids is not None:
            return self.ids[positions].astype(np.intp)
        folds = np.empty(len(positions), dtype=np.intp)
        stretches = np.flatnonzero(np.diff(positions // _STRETCH, prepend=-1, append=-1))
        for start, stop in pairwise(stretches.tolist()):
            first, near = int(positions[start]), positions[start:stop] - positions[start]
            folds[start:stop] = shuffled_folds(near[-1] + 1, self.folds, self.seed, first)[near]
        return folds

    def __call__(self, piece: Piece) -> list[TableRows]:
        rows = self.rows(piece.table, piece.first + np.arange(piece.table.n_rows))
        return replace(rows, first=piece.first).split(self.size)
