"""From a source to `PreparedData`: the rows, the loss, the predictors and the folds."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from riata.design.blocks.blocks import FlatBlocks
from riata.generalization.folds.assignment import shuffled_folds
from riata.generalization.folds.plans import Plan, deal_folds, time_folds
from riata.model.options import FitOptions, as_names
from riata.model.prepare.data import (
    FoldTotals,
    PreparedData,
    TableRows,
    block_rows,
    in_blocks,
    joined,
)
from riata.model.prepare.suspicious_columns import suspicious_columns
from riata.model.prepare.target_choice import choose_target
from riata.model.prepare.usable_columns import UsableColumns, usable_columns
from riata.model.read.first_pass import scan_source
from riata.model.read.roles import Roles
from riata.model.read.source import Piece, Source
from riata.model.schema.target import Target
from riata.model.schema.variables import Variables
from riata.support.arrays import Floats, Indices
from riata.support.text import counted
from riata.tables import NameIndex, Table, read_table

# Folds that go by position are dealt for this many rows at a time.
_STRETCH = 2**20
# Nested validation fits about a hundred paths. Where each is slow, one split is nearly as precise.
_MOST_NESTED_SCORES = 20_000
_LARGEST_NESTED_SIDE = 1_500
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


def prepare(source: Source, target_name: str, options: FitOptions) -> tuple[PreparedData, Table]:
    """Everything that is decided before the first fit; and the table, or a sample of it."""
    roles = Roles.of(source.head, target_name, options)
    taken = _not_predictors(roles, options)
    others = [column for column in source.head.columns if column.name not in taken]
    offered = [column for column in others if not column.row_number]
    seen = scan_source(source, roles, offered, options)
    rows, keys = seen.statistics.rows, seen.keys
    target = seen.target or choose_target(keys, keys.find(roles.target), options)
    found = usable_columns(seen.statistics, offered, seen.sample, NameIndex(options.categorical))
    found.set_aside = {c.name: "row numbers" for c in others if c.row_number} | found.set_aside
    notes = [*seen.notes, *found.notes()]

    share, groups, ids, large = options.holdout_share, rows, None, []
    if options.holdout is None and _too_slow_to_nest(found, target, rows):
        share, large = _DEFAULT_HOLDOUT, [_ONE_SPLIT]
    if seen.moments is None or share is not None:
        keys = seen.all_keys()
        y, weights, members = target.read(keys), roles.row_weights(keys), roles.row_groups(keys)
        folds = _deal(y, members, roles.row_times(keys), target, share, options)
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
    plan = _plan(totals.rows, share, options)
    tested = int(totals.rows[plan.tested].sum())
    whole = ids is None and options.holdout_table is None
    data = PreparedData(
        target=target,
        usable=found,
        columns=source.head.columns,
        blocks=blocks or in_blocks(held, found),
        held=held,
        weighted=roles.weights is not None,
        plan=plan,
        fold_rows=totals.rows,
        fold_weights=totals.weights,
        fold_means=totals.means,
        target_spread=variance**0.5,
        independent=min(tested, max(groups * tested // rows, _FEWEST_INDEPENDENT)),
        validation=_in_words(plan, tested, roles, target, options),
        notes=notes,
        moments=seen.moments_of(found.variables) if whole else None,
        on_cluster=source.on_cluster,
    )
    return data, seen.sample if source.runs else source.head


def _deal(
    y: Floats,
    groups: Indices,
    times: Floats | None,
    target: Target,
    share: float | None,
    options: FitOptions,
) -> Indices:
    if times is not None:
        return time_folds(times, options.folds, share)
    labels = y.astype(np.intp) if target.classes else None
    return deal_folds(groups, labels, options.folds, options.seed, share)


def _mean(weights: Floats) -> float:
    """Weights are scaled to a mean of 1. Their plain sum might overflow."""
    return float((weights / weights.max()).mean() * weights.max())


def _not_predictors(roles: Roles, options: FitOptions) -> set[str]:
    """Time is a predictor too, unless it is also ignored."""
    ignored = NameIndex(as_names(options.ignore))
    time = roles.time if roles.time is not None and ignored.get(roles.time) is not None else None
    return {name for name in (roles.target, roles.weights, roles.groups, time) if name is not None}


def _plan(fold_rows: Indices, share: float | None, options: FitOptions) -> Plan:
    """A held-out share has the folds from `options.folds` on; a hold-out table, from twice that."""
    present, in_time = frozenset(np.flatnonzero(fold_rows).tolist()), bool(options.time)
    held = frozenset(fold for fold in present if fold >= options.folds * (1 if share else 2))
    if held:
        # On a large table, five fits tune as well as ten.
        together = 2 if options.holdout is None and options.folds >= 10 else 1
        return Plan.single(
            present - held, held, in_time=in_time, refit=bool(share), together=together
        )
    return Plan.forward(present) if in_time else Plan.rotating(present)


def _too_slow_to_nest(found: UsableColumns, target: Target, rows: int) -> bool:
    variables = found.variables
    terms = len(variables.numbers) + len(variables.sparse)
    terms += sum(category.slot_count for category in variables.categories)
    by_rows = target.loss != "squared" or len(variables.sparse) > 0
    most_rows = max(_LARGEST_NESTED_SIDE, _MOST_NESTED_SCORES // target.outputs)
    return min(rows, terms) > _LARGEST_NESTED_SIDE or (by_rows and rows > most_rows)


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


def _in_words(plan: Plan, tested: int, roles: Roles, target: Target, options: FitOptions) -> str:
    if not plan.outer:
        return "none: one row cannot be split"
    if options.holdout_table is not None:
        return f"a hold-out table of {counted(tested, 'row')}"
    parts = counted(len(plan.outer), "fold")
    if roles.time is not None:
        parts = f", in {parts} predicted from the past" if len(plan.outer) > 1 else ""
        return f"the latest {counted(tested, 'row')} by {roles.time}{parts}"
    kind = "stratified" if target.classes else "shuffled"
    how = f"grouped by {roles.groups}" if roles.groups is not None else kind
    return f"{parts}, {how}" if len(plan.outer) > 1 else f"{counted(tested, 'row')}, {how}"
