"""Fitting new rows as a saved model was fitted, and saying what changed."""

from typing import Any

import numpy as np

from riata.model.display import wording
from riata.model.options import NONE, OF_ONE_RUN, FitOptions, as_names
from riata.model.schema.effects import Effect
from riata.model.schema.record import Record
from riata.model.use.saved_roles import role_columns
from riata.support.errors import InputError
from riata.support.text import figure, listed

# Giving an option anew drops the saved one that could contradict it.
_CONTRADICTED = {
    "penalty": "l1_ratio",
    "lam": "radius",
    "radius": "lam",
    "groups": "time",
    "time": "groups",
    "offset": "exposure",
    "exposure": "offset",
}
# These add to the saved lists, or ignoring one more column would let the others back in.
_ADDED_TO = ("ignore", "categorical", "missing")
# An effect is reported if its size moved by this share of the largest effect's.
_NOTABLE = 0.1
_MOST_EFFECTS = 5


def options_like(record: Record, given: dict[str, Any]) -> dict[str, Any]:
    """The saved options, under those `given`. Whatever was tuned or found is so again."""
    saved = dict(record.training.options) if record.training else _version_1_options(record)
    if unknown := saved.keys() - FitOptions.__dataclass_fields__.keys():
        raise InputError(f"The model has an unknown option, {min(unknown)!r}. Upgrade Riata.")
    for name in OF_ONE_RUN:  # A file from elsewhere must not choose what is written.
        saved.pop(name, None)
    if not isinstance(saved.get("holdout", 0.0), float):
        del saved["holdout"]
    for name in given.keys() & _CONTRADICTED.keys():
        if given[name] not in (saved.get(name), NONE):
            saved.pop(_CONTRADICTED[name], None)
    if given.get("penalty") == "none":
        saved = {name: saved[name] for name in saved.keys() - {"lam", "radius", "stability"}}
    if record.estimate.basis == "function" and "basis" not in given:
        raise InputError("That model has a Python function as its basis. Give it again as basis=.")
    lists = (name for name in _ADDED_TO if saved.get(name) and given.get(name))
    added = {name: [*dict.fromkeys(_listed(saved[name]) + _listed(given[name]))] for name in lists}
    return saved | given | added


def _listed(value: Any) -> list[str]:
    return as_names(str(value) if isinstance(value, int | float) else value)


def _version_1_options(record: Record) -> dict[str, Any]:
    """It kept no options, so they are those that give the kind of model that it has."""
    estimate, target = record.estimate, record.target
    options: dict[str, Any] = {"loss": target.loss, "log_target": target.log}
    options |= {"penalty": estimate.penalty, "degree": estimate.degree}
    if len(target.classes) == 2:
        options["positive_class"] = target.classes[1]
    if estimate.basis != "function":
        options["basis"] = estimate.basis
    else:
        del options["degree"]
    if estimate.penalty == "elastic-net":
        options["l1_ratio"] = estimate.l1_ratio
    if estimate.radius is not None:
        options["radius"] = estimate.radius
    elif not estimate.tuned and estimate.penalty != "none":
        options["lam"] = estimate.lam
    options["ignore"] = [name for name, role in record.reading.roles.items() if role == "ignored"]
    options["categorical"] = [c.name for c in record.columns if c.kind == "category"]
    named = {role: c.name for role, c in role_columns(record).items() if role != "target"}
    return options | {"groups": NONE, "time": NONE} | named


def changes(old: Record, new: Record) -> list[str]:
    """In sentences: the rows, the error, the model, its columns and levels, and its effects."""
    found = [f"Rows: {new.performance.rows:,}, was {old.performance.rows:,}."]
    if new.target.name != old.target.name:
        return [*found, f"Target: {new.target.name}, was {old.target.name}."]
    errors = [wording.error_figure(r.target, r.performance.heldout_error) for r in (new, old)]
    names = [wording.error_name(r.target).replace("Deviance", "deviance") for r in (new, old)]
    was = errors[1] if names[0] == names[1] else f"{names[1]} {errors[1]}"
    found.append(f"Held-out {names[0]}: {errors[0]}, was {was}.")
    for name, now, before in (
        ("Verdict", new.diagnosis.verdict, old.diagnosis.verdict),
        ("Model", wording.method(new), wording.method(old)),
        ("Classes", listed(new.target.labels, 12), listed(old.target.labels, 12)),
        ("Threshold", figure(new.target.threshold, 3), figure(old.target.threshold, 3)),
    ):
        if now != before:
            found.append(f"{name}: {now}; was {before or 'none'}.")
    used, before_used = ({c.name: c.kind for c in r.columns} for r in (new, old))
    dropped, absent = [name for name in before_used if name not in used], _absent(old, new)
    for name, some in (
        ("Now used", [name for name in used if name not in before_used]),
        ("No longer used", [name for name in dropped if name not in absent]),
        ("No longer in the table", [name for name in dropped if name in absent]),
        ("Read as another kind", [n for n in used if before_used.get(n, used[n]) != used[n]]),
        ("New levels", _new_levels(old, new)),
    ):
        if some:
            found.append(f"{name}: {listed(some)}.")
    return found + _moved_effects(old, new)


def _absent(old: Record, new: Record) -> set[str]:
    """The old model's columns that the new table lacks, if the new record lists all that it had."""
    if len(new.reading.columns) < new.reading.column_count:
        return set()
    present = {*new.reading.roles, *(column["name"] for column in new.reading.columns)}
    return {column.name for column in old.columns} - present


def _new_levels(old: Record, new: Record) -> list[str]:
    known = {c.name: {*c.levels, *c.rare} for c in old.formula.variables.categories}
    return [
        f"{category.name}={level}"
        for category in new.formula.variables.categories
        for level in category.levels
        if level is not None and category.name in known and level not in known[category.name]
    ]


def _moved_effects(old: Record, new: Record) -> list[str]:
    """Of the leading effects that both have, if they are on one scale."""
    if wording.effect_scale(old.target) != wording.effect_scale(new.target):
        now_on, was_on = (wording.effect_scale(record.target) for record in (new, old))
        return [f"Effects now add to {now_on}, not {was_on}, so they are not compared."]
    before = {effect.name: effect for effect in old.effects}
    pairs = [(effect, before[effect.name]) for effect in new.effects if effect.name in before]
    largest = max((effect.size for pair in pairs for effect in pair), default=0.0)
    moved = [(_distance(now, then), now, then) for now, then in pairs]
    moved = sorted((m for m in moved if m[0] > _NOTABLE * largest), key=lambda m: -m[0])
    return [_how_moved(*each) for each in moved[:_MOST_EFFECTS]]


def _how_moved(distance: float, now: Effect, then: Effect) -> str:
    moved = f"{now.name}: moved by {figure(distance, 3)}"
    moved += f" (size {figure(now.size, 3)}, was {figure(then.size, 3)})."
    says, said = (f"for {e.label}, " * bool(e.label) + e.phrase for e in (now, then))
    return moved if says == said else f"{moved} Now: {says}. Before: {said}."


def _distance(now: Effect, then: Effect) -> float:
    """The standard deviation of their difference over the new rows, as far as both are drawn."""
    (axis, *second), old = now.axes, then.axes[0]
    if second or now.label != then.label or bool(axis.levels) != bool(old.levels):
        return abs(now.size - then.size)
    if axis.levels:
        values = dict(zip(old.levels, then.values, strict=True))
        shared = [k for k, level in enumerate(axis.levels) if level in values]
        gaps = np.array([now.values[k] - values[axis.levels[k]] for k in shared])
        weights = np.array(axis.shares)[shared]
    else:
        x = np.array([q for q in axis.quantiles if old.points[0] <= q <= old.points[-1]])
        gaps = np.interp(x, axis.points, now.values) - np.interp(x, old.points, then.values)
        weights = np.ones(len(x))
    if len(gaps) < 2:
        return abs(now.size - then.size)
    return float(np.sqrt(np.cov(gaps, aweights=weights, ddof=0)))
