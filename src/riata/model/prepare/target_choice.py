"""Which loss suits the target column, and its classes."""

import polars as pl

from riata.model.options import FitOptions
from riata.model.schema.target import MAX_CLASSES, Label, Target
from riata.objective.losses import LOSSES, Loss
from riata.support.errors import InputError
from riata.support.text import listed
from riata.tables import Column, Table


def choose_target(table: Table, column: Column, options: FitOptions) -> Target:
    """The loss that the options ask for, or else that the column calls for."""
    name, loss = column.name, options.loss
    if column.kind in ("date", "sparse"):
        raise InputError(
            f"The target {name!r} is a {column.kind} column. Choose a number or a category."
        )
    values = table.frame.get_column(name)
    if loss == "auto":
        measured = options.log_target or options.tolerance is not None or len(values) < 4
        if column.kind == "number" and (measured or values.n_unique() != 2):
            loss = "squared"
        else:
            loss = "logistic" if values.n_unique() <= 2 else "multinomial"
    objective = LOSSES[loss]
    if options.log_target and not objective.quadratic:
        raise InputError(f"--log-target goes with a numeric target and squared loss, not {loss}.")
    if objective.classifies:
        if options.tolerance is not None:
            raise InputError("--tolerance is for numbers; a class is either right or wrong.")
        return Target(name, loss, _classes(values, objective))
    if column.kind == "category":
        raise InputError(
            f"--loss {loss} needs numbers, but the target {name!r} has text such as "
            f"{values[0]!r}. Leave out --loss to treat it as classes."
        )
    if objective.separates and not values.cast(pl.Boolean).any():
        raise InputError(f"Every count in {name!r} is 0, so no rate can be estimated.")
    return Target(name, loss, log=options.log_target)


def _classes(values: pl.Series, loss: Loss) -> list[Label]:
    name = values.name
    counts = dict(values.alias("class").value_counts().sort("class").iter_rows())
    whole = values.dtype == pl.Float64 and all(c % 1 == 0 and abs(c) < 2**53 for c in counts)
    classes = [int(label) if whole else label for label in counts]
    otherwise = ", or use --loss squared" if values.dtype != pl.String else ""
    if len(classes) == 1:
        raise InputError(
            f"The target {name!r} has only one class, {classes[0]!r}, so there is nothing to tell "
            "apart. Add rows of another class."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The target {name!r} has {len(classes):,} classes; the limit is {MAX_CLASSES}. "
            f"Merge classes{otherwise}."
        )
    if not loss.score_per_class and len(classes) > 2:
        raise InputError(
            f"The target {name!r} has {len(classes)} classes, but --loss {loss.name} needs two. "
            "Use --loss multinomial."
        )
    if lone := [repr(label) for label in classes if counts[label] == 1]:
        raise InputError(
            f"The target {name!r} has only one row of class {listed(lone)}, which cannot be both "
            f"learnt from and tested. Merge it with another class or drop the row{otherwise}."
        )
    return classes
