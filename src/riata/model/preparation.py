"""From a source to `Data`: the rows, the loss, the predictors and the folds."""

from dataclasses import replace

import numpy as np

from riata.design import Blocks, LocalBlocks
from riata.features.expansion import Predictors
from riata.generalization.splits import Plan, deal_folds, time_folds
from riata.model.data import Data, Rows
from riata.model.inspection import suspicious_columns
from riata.model.options import Options, as_names
from riata.model.roles import Roles, named_roles
from riata.model.survey import Survey, survey
from riata.model.target import Target, choose_target
from riata.model.text import counted
from riata.support.arrays import Indices
from riata.support.errors import InputError
from riata.tables import NameIndex, Table, read_table

# A block's universal design stays within a few tens of megabytes.
_BLOCK_VALUES = 4_000_000
# Nested validation fits about a hundred paths. Where each is slow, one split is nearly as precise.
_MOST_NESTED_SCORES = 20_000
_LARGEST_NESTED_SIDE = 1_500
_DEFAULT_HOLDOUT = 0.2
# With few groups the rows still say something: never count fewer independent ones than this.
_FEWEST_INDEPENDENT = 20


def read_source(source: object, target: str, options: Options) -> Table:
    """The table, without the ignored columns unless they are needed to split or weigh rows."""
    roles = NameIndex(named_roles(options).values())
    if NameIndex(as_names(options.ignore)).get(target) is not None:
        raise InputError(f"{target!r} is the target, so it cannot be in --ignore.")
    ignore = [name for name in as_names(options.ignore) if roles.get(name) is None]
    if options.groups is not None:  # Labels such as 1, 2 and 2b are not misread numbers.
        options = replace(options, categorical=(*options.categorical, options.groups))
    return read_table(source, options, ignore=ignore)


def prepare(table: Table, target_name: str, options: Options) -> Data:
    """Everything that is decided before the first fit."""
    roles = Roles.of(table, target_name, options)
    table = roles.usable_rows(table)
    target = choose_target(table, table.find(roles.target), options)
    found = survey(table, _not_predictors(roles, options), NameIndex(options.categorical))
    y, predictors, groups = target.read(table), found.variables.read(table), roles.row_groups(table)
    notes = [*table.notes, *found.notes()]
    notes += suspicious_columns(found.variables, predictors, y, target)

    share = options.holdout_share
    if options.holdout is None and _too_slow_to_nest(found, target, table.n_rows):
        share = _DEFAULT_HOLDOUT
        notes.append("The table is large, so one split measures the held-out error.")
    if (times := roles.row_times(table)) is not None:
        folds = time_folds(times, options.folds, share)
    else:
        labels = y.astype(np.intp) if target.classes else None
        folds = deal_folds(groups, labels, options.folds, options.seed, share)
    rows = Rows(predictors, y, roles.row_weights(table), folds)
    spread = float(np.sqrt(np.cov(y, aweights=rows.weights, ddof=0)))
    if options.holdout_table is not None:
        rows = _joined(rows, _holdout_rows(table, found, target, roles, options, notes))
    plan = _plan(rows.folds, share, options)

    fold_rows = np.bincount(rows.folds)
    fold_weights = np.bincount(rows.folds, rows.weights).astype(np.float64)
    sums = [np.bincount(rows.folds, rows.weights * each) for each in target.encode(rows.y).T]
    tested = int(fold_rows[plan.tested].sum())
    tested_groups = (int(groups.max()) + 1) * tested // table.n_rows
    return Data(
        target=target,
        survey=found,
        columns=table.columns,
        blocks=_in_blocks(rows, found),
        whole=rows,
        weighted=roles.weights is not None,
        plan=plan,
        fold_rows=fold_rows,
        fold_weights=fold_weights,
        fold_means=np.transpose(sums / np.where(fold_weights > 0, fold_weights, 1)),
        target_spread=spread,
        independent=min(tested, max(tested_groups, _FEWEST_INDEPENDENT)),
        validation=_in_words(plan, tested, roles, target, options),
        notes=notes,
    )


def _not_predictors(roles: Roles, options: Options) -> set[str]:
    """Time is a predictor too, unless it is also ignored."""
    ignored = NameIndex(as_names(options.ignore))
    time = roles.time if roles.time is not None and ignored.get(roles.time) is not None else None
    return {name for name in (roles.target, roles.weights, roles.groups, time) if name is not None}


def _plan(folds: Indices, share: float | None, options: Options) -> Plan:
    """A held-out share has the folds from `options.folds` on; a hold-out table, from twice that."""
    present, in_time = frozenset(np.flatnonzero(np.bincount(folds)).tolist()), bool(options.time)
    held = frozenset(fold for fold in present if fold >= options.folds * (1 if share else 2))
    if held:
        # On a large table, five fits tune as well as ten.
        together = 2 if options.holdout is None and options.folds >= 10 else 1
        return Plan.single(
            present - held, held, in_time=in_time, refit=bool(share), together=together
        )
    return Plan.forward(present) if in_time else Plan.rotating(present)


def _too_slow_to_nest(found: Survey, target: Target, rows: int) -> bool:
    variables = found.variables
    terms = len(variables.numbers) + len(variables.sparse)
    terms += sum(category.slot_count for category in variables.categories)
    by_rows = target.loss != "squared" or len(variables.sparse) > 0
    most_rows = max(_LARGEST_NESTED_SIDE, _MOST_NESTED_SCORES // target.outputs)
    return min(rows, terms) > _LARGEST_NESTED_SIDE or (by_rows and rows > most_rows)


def _holdout_rows(
    training: Table,
    found: Survey,
    target: Target,
    roles: Roles,
    options: Options,
    notes: list[str],
) -> Rows:
    needed = {*found.variables.columns, target.name, roles.weights}
    schema = [column for column in training.columns if column.name in needed]
    table = read_table(options.holdout, replace(options, categorical=()), schema=schema)
    table = roles.usable_rows(table)
    notes += [f"In the hold-out table: {note}" for note in table.notes]
    parts = deal_folds(np.arange(table.n_rows), None, options.folds, options.seed, None)
    weights = roles.row_weights(table)
    return Rows(found.variables.read(table), target.read(table), weights, 2 * options.folds + parts)


def _joined(first: Rows, second: Rows) -> Rows:
    a, b = first.predictors, second.predictors
    predictors = Predictors(np.vstack([a.numbers, b.numbers]), np.vstack([a.slots, b.slots]))
    if a.sparse is not None:
        from scipy.sparse import vstack

        predictors = replace(predictors, sparse=vstack([a.sparse, b.sparse], format="csr"))
    y, weights = np.append(first.y, second.y), np.append(first.weights, second.weights)
    return Rows(predictors, y, weights, np.append(first.folds, second.folds))


def _in_blocks(rows: Rows, found: Survey) -> Blocks[Rows]:
    variables = found.variables
    width = len(variables.numbers) + sum(c.slot_count for c in variables.categories)
    size = max(1024, _BLOCK_VALUES // (width + 16))
    return LocalBlocks([rows[start : start + size] for start in range(0, len(rows.y), size)])


def _in_words(plan: Plan, tested: int, roles: Roles, target: Target, options: Options) -> str:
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
