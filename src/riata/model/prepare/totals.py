"""Sums over all the rows, fold by fold, and the folds of the rows that are held."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.design import LocalBlocks
from riata.model.options import FitOptions
from riata.model.prepare.data import FoldTotals
from riata.model.prepare.dealers import Dealer, Dealing, Places, plain_folds
from riata.model.read.first_pass import TableScan
from riata.model.read.roles import Roles
from riata.model.read.source import Piece
from riata.model.schema.target import Target
from riata.support.arrays import Floats, Indices


class Totals(NamedTuple):
    """Weights are scaled to a mean of 1. `independent_share` is of the rows."""

    held: Places
    by_fold: FoldTotals
    mean_weight: float
    mean_count: float
    variance: float
    independent_share: float


def totals_of(
    seen: TableScan, target: Target, dealing: Dealing, share: float | None, options: FitOptions
) -> Totals:
    """A streamed table takes a pass, unless its first one could already deal the folds."""
    if (moments := seen.moments) is not None and share is None:
        means = (moments.anchor + moments.remainder)[:, -1:]
        by_fold = FoldTotals(moments.rows.astype(np.intp), moments.weight, means)
        held = Places(plain_folds(seen.positions, options.folds, options.seed))
        return Totals(held, by_fold, seen.mean_weight, 1.0, moments.pool().variance[0, -1], 1.0)
    roles, rows = seen.opened.roles, seen.statistics.rows
    # The plain sum of the weights might overflow.
    unit, centre = float(roles.row_weights(seen.sample).max()), target.read(seen.sample)
    middle = float(centre[0] + np.mean(centre - centre[0]))
    task = _Summer(roles, target, dealing.dealer, seen.positions, unit, middle)
    pieces = seen.pieces or LocalBlocks([Piece(seen.sample, 0, {})])
    held, by_fold, (weight, squares, counts, first, second) = pieces.reduce(task, _Sums.merge)
    # Kish's effective number of groups, which is their number if they weigh the same.
    effective = weight**2 / squares
    if (sizes := dealing.group_weights) is not None:
        effective = sizes.sum() ** 2 / (sizes @ sizes) if roles.weighted else len(sizes)
    return Totals(
        held,
        by_fold._replace(weights=by_fold.weights * (rows / weight)),
        float(weight / rows * unit),
        float(counts / rows),
        float(max(second / weight - (first / weight) ** 2, 0)),
        float(effective / rows + 1e-12),
    )


class _Sums(NamedTuple):
    """`overall` are of w, w², the rows stood for, w·d and w·d², for d = y − a central value."""

    held: Places
    by_fold: FoldTotals
    overall: Floats

    def merge(self, other: "_Sums") -> "_Sums":
        held = Places(np.append(self.held.folds, other.held.folds))
        if self.held.clusters is not None and other.held.clusters is not None:
            held = Places(held.folds, np.append(self.held.clusters, other.held.clusters))
        return _Sums(held, self.by_fold.merge(other.by_fold), self.overall + other.overall)


@dataclass(frozen=True)
class _Summer:
    roles: Roles
    target: Target
    dealer: Dealer
    held_positions: Indices
    weight_unit: float
    centre: float

    def __call__(self, piece: Piece) -> _Sums:
        table, roles = piece.table, self.roles
        y, weights = self.target.read(table), roles.row_weights(table) / self.weight_unit
        places, apart = self.dealer(piece), y - self.centre
        start, stop = np.searchsorted(self.held_positions, [piece.first, piece.first + len(y)])
        counts = roles.rows_stood_for(table).sum()
        return _Sums(
            places.take(self.held_positions[start:stop] - piece.first),
            FoldTotals.of(self.target, y, weights, places.folds),
            np.array(
                [weights.sum(), weights @ weights, counts, weights @ apart, weights @ apart**2]
            ),
        )
