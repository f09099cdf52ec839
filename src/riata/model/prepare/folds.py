"""The plan by which folds are held out."""

import numpy as np

from riata.generalization.folds.plans import Plan
from riata.model.options import FitOptions
from riata.model.prepare.usable_columns import UsableColumns
from riata.model.read.roles import Roles
from riata.model.schema.target import Target
from riata.support.arrays import Indices
from riata.support.text import counted

# Nested validation fits about a hundred paths. Where each is slow, one split is nearly as precise.
_MOST_NESTED_SCORES = 20_000
_LARGEST_NESTED_SIDE = 1_500
# Rows times classes squared, past which two splits tune the model in place of five.
_MOST_CURVATURES = 4_000_000


def plan_for(fold_rows: Indices, share: float | None, roles: Roles, options: FitOptions) -> Plan:
    """A held-out share has the folds from `options.folds` on; a hold-out table, from twice that."""
    present, in_time = frozenset(np.flatnonzero(fold_rows).tolist()), bool(roles.time)
    held = frozenset(fold for fold in present if fold >= options.folds * (1 if share else 2))
    if held:
        # On a large table, five fits tune as well as ten.
        together = 2 if options.holdout is None and options.folds >= 10 else 1
        return Plan.single(
            present - held, held, in_time=in_time, refit=bool(share), together=together
        )
    return Plan.forward(present) if in_time else Plan.rotating(present)


def too_slow_to_nest(found: UsableColumns, target: Target, rows: int) -> bool:
    variables = found.variables
    terms = len(variables.numbers) + len(variables.sparse)
    terms += sum(category.slot_count for category in variables.categories)
    by_rows = not target.objective.quadratic or len(variables.sparse) > 0
    most_rows = max(_LARGEST_NESTED_SIDE, _MOST_NESTED_SCORES // target.outputs)
    return min(rows, terms) > _LARGEST_NESTED_SIDE or (by_rows and rows > most_rows)


def affordable(plan: Plan, target: Target, rows: int) -> Plan:
    """With many classes every fit is slow, and each row says much about the penalty."""
    slow = target.outputs > 1 and rows * target.outputs**2 > _MOST_CURVATURES
    return plan.hurried(2) if slow else plan


def plan_in_words(
    plan: Plan, tested: int, roles: Roles, target: Target, options: FitOptions
) -> str:
    if not plan.outer:
        return "none: one row cannot be split"
    if options.holdout_table is not None:
        return f"a hold-out table of {counted(tested, 'row')}"
    parts = counted(len(plan.outer), "fold")
    if roles.time is not None:
        parts = f", in {parts} predicted from the past" if len(plan.outer) > 1 else ""
        return f"the latest {counted(tested, 'row')} by {roles.time}{parts}"
    kind = "stratified" if target.classes or target.follow_up else "shuffled"
    how = f"grouped by {roles.groups}" if roles.groups is not None else kind
    return f"{parts}, {how}" if len(plan.outer) > 1 else f"{counted(tested, 'row')}, {how}"
