"""Which loss suits the target column, and its classes."""

import msgspec
import polars as pl

from riata.engine.inputs import holds_shares
from riata.model.options import FitOptions, flag
from riata.model.prepare.event_words import event_likeness, named_label
from riata.model.prepare.follow_up import follow_up_of
from riata.model.read.keys import COUNTED_TARGETS
from riata.model.read.roles import Roles
from riata.model.schema.labels import Label, counted_labels
from riata.model.schema.target import MAX_CLASSES, Target
from riata.objective.losses import LOSSES, Loss
from riata.objective.losses.loss import LogLink
from riata.support.errors import InputError
from riata.support.text import listed
from riata.tables import Table


def choose_target(table: Table, roles: Roles, options: FitOptions) -> Target:
    """The loss that the options ask for, or else that the column calls for."""
    column, offset = table.find(roles.target), roles.known_score
    name, named = column.name, options.named_loss
    if roles.event and named:
        follow_up = follow_up_of(table, roles, options)
        return Target(name, named.name, offset=offset, follow_up=follow_up).under(named)
    loss = named.name if named else "auto"
    if column.kind in ("date", "sparse"):
        raise InputError(
            f"The target {name!r} is a {column.kind} column. Choose a number or a category."
        )
    values = table.frame.get_column(name)
    if loss == "auto" and roles.exposure and not options.log_target:
        loss = "poisson"
    elif loss == "auto":
        measured = options.log_target or options.tolerance is not None or len(values) < 4
        if column.kind == "number" and (measured or values.n_unique() != 2):
            loss = "squared"
        else:
            loss = "logistic" if values.n_unique() <= 2 else "multinomial"
    objective = named or LOSSES[loss]
    if options.log_target and not objective.quadratic:
        raise InputError(f"--log-target goes with a numeric target and squared loss, not {loss}.")
    if roles.exposure and not (options.log_target or isinstance(objective, LogLink)):
        raise InputError(
            f"--exposure multiplies the prediction, which {loss} loss cannot do. Use --loss "
            "poisson "
            "or gamma, or give --offset."
        )
    if offset and objective.score_per_class:
        raise InputError("--offset would add the same to every class's score. Leave it out.")
    if objective.classifies and not _are_shares(values, objective):
        if options.tolerance is not None:
            raise InputError("--tolerance is for numbers; a class is either right or wrong.")
        return Target(name, loss, _event_last(_classes(values, objective), options), offset=offset)
    if column.kind == "category":
        raise InputError(
            f"--loss {loss} needs numbers, but the target {name!r} has text such as "
            f"{values[0]!r}. Leave out --loss to treat it as classes."
        )
    if objective.separates and not values.cast(pl.Boolean).any():
        raise InputError(f"Every count in {name!r} is 0, so no rate can be estimated.")
    return Target(name, loss, log=options.log_target, offset=offset).under(objective)


def _are_shares(values: pl.Series, loss: Loss) -> bool:
    """As for arrays, except that in a table any two values are labels."""
    several = values.dtype == pl.Float64 and values.n_unique() > 2
    return several and holds_shares(values.to_numpy(), loss)


def _classes(values: pl.Series, loss: Loss) -> list[Label]:
    name = values.name
    counts = counted_labels(values)
    classes = list(counts)
    otherwise = ", or use --loss squared" if values.dtype != pl.String else ""
    if len(classes) == 1:
        raise InputError(
            f"The target {name!r} has only one class, {classes[0]!r}, so there is nothing to tell "
            "apart. Add rows of another class."
        )
    if len(classes) > MAX_CLASSES:
        count = f"{min(len(classes), COUNTED_TARGETS):,}" + " or more" * (
            len(classes) >= COUNTED_TARGETS
        )
        raise InputError(
            f"The target {name!r} has {count} classes; the limit is {MAX_CLASSES}. "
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


def _event_last(classes: list[Label], options: FitOptions) -> list[Label]:
    """Of two classes, the one to model is as named, or as its name suggests, or else the second."""
    if len(classes) > 2:
        return classes
    if options.positive_class is not None:
        event = named_label(classes, options.positive_class)
        return classes if event == classes[1] else classes[::-1]
    return sorted(classes, key=event_likeness)


def check_two_class_options(target: Target, options: FitOptions) -> None:
    for name in ("positive_class", "threshold"):
        if getattr(options, name) is not None and not (
            len(target.classes) == 2 or target.follow_up
        ):
            raise InputError(f"{flag(name)} is for a target with two classes. Leave it out.")


def with_natural_range(target: Target, low: float, high: float, percent: bool) -> Target:
    """An amount that is never negative stays so, and a share stays within its whole."""
    if target.classes or target.follow_up or target.log or low < 0:
        return target
    if target.objective.classifies:
        return msgspec.structs.replace(target, low=0.0, high=1.0)
    whole = 100.0 if percent or high == 100 else 1.0
    return msgspec.structs.replace(
        target, low=0.0, high=whole if (percent or 0.95 * whole < high) and high <= whole else None
    )
