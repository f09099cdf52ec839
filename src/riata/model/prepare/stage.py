"""From a source to `PreparedData`: the rows, the loss, the predictors and the folds."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from riata.design.blocks.blocks import FlatBlocks
from riata.generalization.folds.dealing import deal_folds
from riata.generalization.scores.criteria import checked_metric
from riata.model.options import FitOptions, flag
from riata.model.prepare.constraints import Constraints
from riata.model.prepare.data import (
    FoldTotals,
    PreparedData,
    TableRows,
    block_rows,
    in_blocks,
    joined,
)
from riata.model.prepare.dealers import Places, dealing_for
from riata.model.prepare.folds import (
    affordable,
    plan_for,
    plan_in_words,
    too_slow_to_nest,
)
from riata.model.prepare.row_maker import RowMaker
from riata.model.prepare.suspicious_columns import check_no_recoded_time, suspicious_columns
from riata.model.prepare.target_choice import (
    check_two_class_options,
    choose_target,
    with_natural_range,
)
from riata.model.prepare.totals import totals_of
from riata.model.prepare.usable_columns import usable_columns
from riata.model.read.first_pass import TableScan
from riata.model.read.source import NEED_EVERY_ROW
from riata.model.schema.target import Target
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.tables import NameIndex, Table, read_table

_DEFAULT_HOLDOUT = 0.2
_ONE_SPLIT = "The table is large, so one split measures the held-out error."
# With few groups the rows still say something: never count fewer independent ones than this.
_FEWEST_INDEPENDENT = 20


def prepare(seen: TableScan, options: FitOptions) -> PreparedData:
    """Everything that is decided before the first fit."""
    source, roles, rows = seen.opened.source, seen.opened.roles, seen.statistics.rows
    target = _target(seen, options)
    categorical = NameIndex(options.categorical)
    found = usable_columns(seen.statistics, seen.opened.offered, seen.sample, categorical)
    found.set_aside = dict.fromkeys(seen.opened.row_numbers, "row numbers") | found.set_aside
    notes = [*seen.notes, *found.notes()]

    share, large = options.holdout_share, []
    if (
        options.holdout is None
        and not options.out_of_fold
        and too_slow_to_nest(found, target, rows)
    ):
        share, large = _DEFAULT_HOLDOUT, [_ONE_SPLIT]
    dealing = dealing_for(seen, target, share, options)
    dealt = totals_of(seen, target, dealing, share, options)
    maker = RowMaker(
        found.variables, target, roles, dealt.mean_weight, dealing.dealer, block_rows(found)
    )
    held, totals, row_name = maker.placed(seen.sample, dealt.held), dealt.by_fold, seen.row_name
    check_no_recoded_time(found.variables, held, target)
    notes += suspicious_columns(found.variables, held.predictors, held.y, target) + large
    blocks = None if seen.pieces is None else FlatBlocks(seen.pieces.map(maker))
    if options.holdout_table is not None:
        extra, table = _holdout_rows(source.head, maker, options, notes)
        if held.clusters is not None:
            extra = replace(extra, clusters=dealing.cluster_count + roles.row_groups(table))
        totals = totals.merge(FoldTotals.of(target, extra.y, extra.weights, extra.folds))
        held = joined([held, extra])
        blocks = blocks and blocks.followed_by(in_blocks(replace(extra, first=rows), found))
        row_name = partial(_row_name, seen, table)
    plan = affordable(plan_for(totals.rows, share, roles, options), target, rows)
    tested = int(totals.rows[plan.tested].sum())
    whole = share is None and options.holdout_table is None
    table = seen.sample if source.runs else source.head
    return PreparedData(
        origin=seen.opened.origin,
        table=table,
        roles=roles,
        row_name=row_name,
        constraints=Constraints.of(table, found.variables, target.name, options),
        target=target,
        usable=found,
        blocks=blocks or in_blocks(held, found),
        held=held,
        mean_weight=dealt.mean_weight,
        mean_count=dealt.mean_count,
        plan=plan,
        fold_rows=totals.rows,
        fold_weights=totals.weights,
        fold_means=totals.means,
        target_spread=float(dealt.variance**0.5),
        least_target=seen.target_range[0],
        independent=min(tested, max(int(dealt.independent_share * tested), _FEWEST_INDEPENDENT)),
        validation=plan_in_words(plan, tested, roles, target, options),
        notes=notes,
        moments=seen.moments_of(found.variables) if whole else None,
        on_cluster=source.on_cluster,
    )


def _target(seen: TableScan, options: FitOptions) -> Target:
    target = seen.target or choose_target(seen.targets, seen.opened.roles, options)
    check_two_class_options(target, options)
    checked_metric(options.metric, target.objective)
    for name in NEED_EVERY_ROW:
        if getattr(options, name) and seen.pieces is not None:
            raise InputError(
                f"{flag(name)} needs all the rows in memory, but this table is streamed. Read it "
                "into a pandas or Polars frame, and pass that to riata.fit."
            )
    percent = seen.sample.find(target.name).units == "%"
    return with_natural_range(target, *seen.target_range, percent)


def _mean(weights: Floats) -> float:
    """Weights are scaled to a mean of 1. Their plain sum might overflow."""
    return float((weights / weights.max()).mean() * weights.max())


def _holdout_rows(
    training: Table, maker: RowMaker, options: FitOptions, notes: list[str]
) -> tuple[TableRows, Table]:
    roles = maker.roles

    needed, splitting = {*maker.variables.columns, *roles.named}, {roles.groups, roles.time}
    splitting -= {*maker.variables.columns}  # Its own groups are welcome, but need not be there.
    schema = [
        structs.replace(c, optional=c.name in splitting)
        for c in training.columns
        if c.name in needed
    ]
    table = read_table(options.holdout, replace(options, categorical=()), schema=schema)
    table, left_out = roles.usable(table)
    remarks = [*table.notes, *roles.account(table.n_rows, left_out)]
    notes += [f"In the hold-out table: {note}" for note in remarks]
    parts = deal_folds(roles.row_groups(table), None, options.folds, options.seed, None)
    maker = replace(maker, mean_weight=_mean(roles.row_weights(table)))
    return maker.placed(table, Places(2 * options.folds + parts)), table


def _row_name(seen: TableScan, holdout: Table, position: int) -> str:
    later = position - seen.statistics.rows
    return seen.row_name(position) if later < 0 else holdout.row_name(later)
