"""From a source to `PreparedData`: the rows, the loss, the predictors and the folds."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from riata.design.blocks.blocks import FlatBlocks
from riata.generalization.folds.assignment import shuffled_folds
from riata.generalization.folds.plans import deal_folds
from riata.model.options import FitOptions
from riata.model.prepare.constraints import Constraints
from riata.model.prepare.data import (
    FoldTotals,
    PreparedData,
    TableRows,
    block_rows,
    in_blocks,
    joined,
)
from riata.model.prepare.folds import (
    deal_rows,
    plan_for,
    plan_in_words,
    too_slow_to_nest,
)
from riata.model.prepare.suspicious_columns import suspicious_columns
from riata.model.prepare.target_choice import choose_target
from riata.model.prepare.usable_columns import UsableColumns, usable_columns
from riata.model.read.first_pass import TableScan
from riata.model.read.roles import Roles
from riata.model.read.source import Piece
from riata.model.schema.target import Target
from riata.model.schema.variables import Variables
from riata.support.arrays import Floats, Indices
from riata.tables import NameIndex, Table, read_table

# Folds that go by position are dealt for this many rows at a time.
_STRETCH = 2**20
_DEFAULT_HOLDOUT = 0.2
_ONE_SPLIT = "The table is large, so one split measures the held-out error."
# With few groups the rows still say something: never count fewer independent ones than this.
_FEWEST_INDEPENDENT = 20


@dataclass(frozen=True)
class _RowMaker:
    """Turns batches into rows. Without `ids`, a row's position gives its fold."""

    variables: Variables
    target: Target
    roles: Roles
    mean_weight: float
    ids: NDArray[np.int8] | None
    folds: int
    seed: int
    size: int

    def rows(self, table: Table, folds: Indices, first: int = 0) -> TableRows:
        weights = self.roles.row_weights(table) / self.mean_weight
        return TableRows(self.variables.read(table), self.target.read(table), weights, folds, first)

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
        folds = self.folds_at(piece.first + np.arange(piece.table.n_rows))
        return self.rows(piece.table, folds, piece.first).split(self.size)


def prepare(seen: TableScan, options: FitOptions) -> PreparedData:
    """Everything that is decided before the first fit."""
    source, roles, offered = seen.opened.source, seen.opened.roles, seen.opened.offered
    rows, keys = seen.statistics.rows, seen.keys
    target = seen.target or choose_target(keys, keys.find(roles.target), options)
    found = usable_columns(seen.statistics, offered, seen.sample, NameIndex(options.categorical))
    found.set_aside = dict.fromkeys(seen.opened.row_numbers, "row numbers") | found.set_aside
    notes = [*seen.notes, *found.notes()]

    share, groups, ids, large = options.holdout_share, rows, None, []
    if options.holdout is None and too_slow_to_nest(found, target, rows):
        share, large = _DEFAULT_HOLDOUT, [_ONE_SPLIT]
    if seen.moments is None or share is not None:
        keys = seen.all_keys()
        y, weights, members = target.read(keys), roles.row_weights(keys), roles.row_groups(keys)
        folds = deal_rows(y, members, roles.row_times(keys), target, share, options)
        ids, groups, mean_weight = folds.astype(np.int8), int(members.max()) + 1, _mean(weights)
        totals = FoldTotals.of(target, y, weights / mean_weight, folds)
        variance = float(np.cov(y, aweights=weights / mean_weight, ddof=0))
    else:
        moments, mean_weight = seen.moments, seen.mean_weight
        means = (moments.anchor + moments.remainder)[:, -1:]
        totals = FoldTotals(moments.rows.astype(np.intp), moments.weight, means)
        variance = float(moments.pool().variance[0, -1])

    dealing = options.folds, options.seed, block_rows(found)
    reader = _RowMaker(found.variables, target, roles, mean_weight, ids, *dealing)
    held = reader.rows(seen.sample, reader.folds_at(seen.positions))
    notes += suspicious_columns(found.variables, held.predictors, held.y, target) + large
    blocks = None if seen.pieces is None else FlatBlocks(seen.pieces.map(reader))
    if options.holdout_table is not None:
        extra = _holdout_rows(source.head, found, target, roles, options, notes)
        totals = totals.followed_by(FoldTotals.of(target, extra.y, extra.weights, extra.folds))
        held = joined([held, extra])
        blocks = blocks and blocks.followed_by(in_blocks(replace(extra, first=rows), found))
    plan = plan_for(totals.rows, share, options)
    tested = int(totals.rows[plan.tested].sum())
    whole = ids is None and options.holdout_table is None
    table = seen.sample if source.runs else source.head
    return PreparedData(
        origin=seen.opened.origin,
        table=table,
        constraints=Constraints.of(table, found.variables, target.name, options),
        target=target,
        usable=found,
        blocks=blocks or in_blocks(held, found),
        held=held,
        weighted=roles.weights is not None,
        plan=plan,
        fold_rows=totals.rows,
        fold_weights=totals.weights,
        fold_means=totals.means,
        target_spread=variance**0.5,
        independent=min(tested, max(groups * tested // rows, _FEWEST_INDEPENDENT)),
        validation=plan_in_words(plan, tested, roles, target, options),
        notes=notes,
        moments=seen.moments_of(found.variables) if whole else None,
        on_cluster=source.on_cluster,
    )


def _mean(weights: Floats) -> float:
    """Weights are scaled to a mean of 1. Their plain sum might overflow."""
    return float((weights / weights.max()).mean() * weights.max())


def _holdout_rows(
    training: Table,
    found: UsableColumns,
    target: Target,
    roles: Roles,
    options: FitOptions,
    notes: list[str],
) -> TableRows:
    needed = {*found.variables.columns, target.name, roles.weights}
    schema = [column for column in training.columns if column.name in needed]
    table = read_table(options.holdout, replace(options, categorical=()), schema=schema)
    table, left_out = roles.usable(table)
    remarks = [*table.notes, *roles.account(table.n_rows, left_out)]
    notes += [f"In the hold-out table: {note}" for note in remarks]
    parts = deal_folds(np.arange(table.n_rows), None, options.folds, options.seed, None)
    weights = roles.row_weights(table) / _mean(roles.row_weights(table))
    return TableRows(
        found.variables.read(table), target.read(table), weights, 2 * options.folds + parts
    )
