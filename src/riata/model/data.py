"""From a source to what a fit needs: predictors, a target, weights and folds, in row blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from riata.design import Blocks, LocalBlocks
from riata.features.expansion import Predictors
from riata.generalization.splits import Folds, Plan, deal_folds, time_folds
from riata.model.inspection import suspicious_columns
from riata.model.options import Options, as_names, flag
from riata.model.survey import Survey, survey
from riata.model.target import Target, choose_target
from riata.model.text import counted
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.tables import Column, NameIndex, Table, read_table

# A block's universal design stays within a few tens of megabytes.
_BLOCK_VALUES = 4_000_000
# Nested validation fits about a hundred paths. Where each is slow, one split is nearly as precise.
_MOST_NESTED_ROWS = 100_000
_LARGEST_NESTED_SIDE = 1_500
_DEFAULT_HOLDOUT = 0.2
# With few groups the rows still say something: never count fewer independent ones than this.
_FEWEST_INDEPENDENT = 20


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


def read_source(source: object, target: str, options: Options) -> Table:
    """The table, without the ignored columns unless they are needed to split or weigh rows."""
    roles = NameIndex(_roles(options).values())
    if NameIndex(as_names(options.ignore)).get(target) is not None:
        raise InputError(f"{target!r} is the target, so it cannot be in --ignore.")
    ignore = [name for name in as_names(options.ignore) if roles.get(name) is None]
    if options.groups is not None:  # Labels such as 1, 2 and 2b are not misread numbers.
        options = replace(options, categorical=(*options.categorical, options.groups))
    return read_table(source, options, ignore=ignore)


def prepare(table: Table, target_name: str, options: Options) -> Data:
    """Choose the rows, the loss, the predictors and the folds."""
    column = table.find(target_name)
    roles = {role: table.find(name).name for role, name in _roles(options).items()}
    for role, name in roles.items():
        if name == column.name or table.find(name).kind == "sparse":
            raise InputError(f"{flag(role)} cannot be {name!r}. Give it a column of its own.")
    notes = list(table.notes)
    table = _usable_rows(table, column, roles.get("weights"), notes)
    target = choose_target(table, column, options)
    ignored = NameIndex(as_names(options.ignore))
    taken = {n for role, n in roles.items() if role != "time" or ignored.get(n) is not None}
    found = survey(table, taken | {column.name}, NameIndex(options.categorical))

    y = target.read(table)
    share = options.holdout_share
    if options.holdout is None and _too_slow_to_nest(found, target, table.n_rows):
        share = _DEFAULT_HOLDOUT
        notes.append("The table is large, so one split measures the held-out error.")
    groups = _groups(table, roles.get("groups"))
    if "time" in roles:
        folds = time_folds(_times(table, roles["time"]), options.folds, share)
    else:
        labels = y.astype(np.intp) if target.classes else None
        folds = deal_folds(groups, labels, options.folds, options.seed, share)
    rows = Rows(found.variables.read(table), y, _weights(table, roles.get("weights")), folds)
    notes += found.notes() + suspicious_columns(found.variables, rows.predictors, y, target)

    first_held = options.folds if share else 2 * options.folds
    if options.holdout_table is not None:
        rows = _joined(rows, _holdout_rows(table, found, target, roles, options, notes))
    present = frozenset(np.unique(rows.folds).tolist())
    held = frozenset(fold for fold in present if fold >= first_held)
    if held:
        plan = Plan.single(present - held, held, in_time="time" in roles, refit=share is not None)
    else:
        plan = Plan.forward(present) if "time" in roles else Plan.rotating(present)

    fold_rows, fold_weights = np.bincount(rows.folds), np.bincount(rows.folds, rows.weights)
    sums = [np.bincount(rows.folds, rows.weights * each) for each in target.encode(rows.y).T]
    tested = int(fold_rows[plan.tested].sum())
    tested_groups = (int(groups.max()) + 1) * tested // table.n_rows
    return Data(
        target=target,
        survey=found,
        columns=table.columns,
        blocks=_in_blocks(rows, found),
        whole=rows,
        weighted="weights" in roles,
        plan=plan,
        fold_rows=fold_rows,
        fold_weights=fold_weights,
        fold_means=np.transpose(sums / np.where(fold_weights > 0, fold_weights, 1)),
        target_spread=float(np.sqrt(np.cov(y, aweights=rows.weights[: len(y)], ddof=0))),
        independent=min(tested, max(tested_groups, _FEWEST_INDEPENDENT)),
        validation=_in_words(plan, tested, roles, target, options),
        notes=notes,
    )


def _roles(options: Options) -> dict[str, str]:
    named = {"weights": options.weights, "groups": options.groups, "time": options.time}
    for role, name in named.items():
        if name is not None and not isinstance(name, str):
            raise InputError(f"{role} must be the name of a column, not a {type(name).__name__}.")
    return {role: name for role, name in named.items() if name is not None}


def _usable_rows(table: Table, target: Column, weights: str | None, notes: list[str]) -> Table:
    """Without the rows that have no target or no weight."""
    if target.kind == "sparse":
        return table
    keep = table.frame.get_column(target.name).is_not_null().to_numpy()
    if not keep.any():
        raise InputError(f"The target {target.name!r} has no values.")
    if not keep.all():
        notes.append(f"Left out {counted(int((~keep).sum()), 'row')} with no {target.name}.")
        table = _only(table, keep)
    keep = _weights(table, weights) > 0
    if not keep.all():
        notes.append(f"Left out {counted(int((~keep).sum()), 'row')} of zero weight.")
        table = _only(table, keep)
    return table


def _only(table: Table, keep: Mask) -> Table:
    places, name = np.flatnonzero(keep), table.row_name
    return replace(
        table,
        frame=table.frame.filter(keep),
        sparse=None if table.sparse is None else table.sparse[places],
        row_name=lambda row: name(int(places[row])),
    )


def _complete(table: Table, name: str, role: str, kinds: Sequence[str]) -> pl.Series:
    if (kind := table.find(name).kind) not in kinds:
        raise InputError(f"{flag(role)} needs a {kinds[0]} column, but {name!r} is a {kind}.")
    values = table.frame.get_column(name)
    if values.has_nulls():
        raise InputError(
            f"The {flag(role)} column {name!r} is empty on "
            f"{table.row_name(values.is_null().arg_true()[0])}. Fill it in or drop the row."
        )
    return values


def _weights(table: Table, name: str | None) -> Floats:
    """Weights of mean 1."""
    if name is None:
        return np.ones(table.n_rows)
    weights: Floats = _complete(table, name, "weights", ["number"]).to_numpy()
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"The weight {name!r} is {weights[row]:g} on {table.row_name(row)}. "
            "Weights cannot be negative; use 0 to leave a row out."
        )
    if weights.max() == 0:
        raise InputError(f"Every weight in {name!r} is 0. Give some rows a positive weight.")
    weights = weights / weights.max()
    return weights / weights.mean()


def _groups(table: Table, name: str | None) -> Indices:
    if name is None:
        return np.arange(table.n_rows)
    values = _complete(table, name, "groups", ["category"])
    labels = values.unique(maintain_order=True)
    _check_splittable("groups", name, len(labels))
    return values.replace_strict(labels, range(len(labels))).to_numpy().astype(np.intp)


def _times(table: Table, name: str) -> Floats:
    values = _complete(table, name, "time", ["date", "number"])
    _check_splittable("time", name, values.n_unique())
    return values.to_physical().to_numpy()


def _check_splittable(role: str, name: str, distinct: int) -> None:
    if distinct < 3:
        raise InputError(
            f"{flag(role)} {name!r} has {counted(distinct, 'distinct value')}, but training, "
            "tuning and testing need one each. Use --holdout with a second file instead."
        )


def _too_slow_to_nest(found: Survey, target: Target, rows: int) -> bool:
    variables = found.variables
    terms = len(variables.numbers) + len(variables.sparse)
    terms += sum(category.slot_count for category in variables.categories)
    by_rows = target.loss != "squared" or len(variables.sparse) > 0
    return min(rows, terms) > _LARGEST_NESTED_SIDE or (by_rows and rows > _MOST_NESTED_ROWS)


def _holdout_rows(
    training: Table,
    found: Survey,
    target: Target,
    roles: dict[str, str],
    options: Options,
    notes: list[str],
) -> Rows:
    needed = {*found.variables.columns, target.name, roles.get("weights")}
    schema = [column for column in training.columns if column.name in needed]
    table = read_table(options.holdout, replace(options, categorical=()), schema=schema)
    left_out: list[str] = []
    table = _usable_rows(table, table.find(target.name), roles.get("weights"), left_out)
    notes += [f"In the hold-out table: {note}" for note in (*table.notes, *left_out)]
    parts = deal_folds(np.arange(table.n_rows), None, options.folds, options.seed, None)
    weights = _weights(table, roles.get("weights"))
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


def _in_words(
    plan: Plan, tested: int, roles: dict[str, str], target: Target, options: Options
) -> str:
    if not plan.outer:
        return "none: one row cannot be split"
    if options.holdout_table is not None:
        return f"a hold-out table of {counted(tested, 'row')}"
    parts = counted(len(plan.outer), "fold")
    if "time" in roles:
        parts = f", in {parts} predicted from the past" if len(plan.outer) > 1 else ""
        return f"the latest {counted(tested, 'row')} by {roles['time']}{parts}"
    kind = "stratified" if target.classes else "shuffled"
    how = f"grouped by {roles['groups']}" if "groups" in roles else kind
    return f"{parts}, {how}" if len(plan.outer) > 1 else f"{counted(tested, 'row')}, {how}"
