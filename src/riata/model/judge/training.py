"""The summary of the training rows that `explain`, `evaluate` and `fit --like` go by."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from riata.features.expansion import Predictors
from riata.model.judge.heldout import some_rows
from riata.model.options import OF_ONE_RUN, ROLES, FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.formula import Formula
from riata.model.schema.training import Distribution, Training
from riata.model.schema.variables import Variables
from riata.model.select.linear_score import LARGEST, LinearScore

# This many rows fix a share to half a point. A wide table gives fewer, to bound the work.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 500, 2_000_000
_MOST_WATCHED = 200
_DECILES = np.arange(1, 10) / 10


def training_summary(
    data: PreparedData, score: LinearScore, formula: Formula, options: FitOptions
) -> Training:
    training, expansion, variables = data.training_rows(), score.expansion, data.usable.variables
    dense = {key: place for place, key in enumerate(_keys(variables))}
    inputs = [dense[key] for key in _keys(formula.variables)]
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // (len(dense) + 1)))
    rows = training.predictors[some_rows(len(training.y), most)]

    numbers, first_pair = len(formula.numbers), len(inputs) + len(formula.sparse)
    groups = {
        own: group
        for own, group in enumerate(inputs)
        if own >= numbers or formula.numbers[own].basis or formula.numbers[own].if_missing
    }
    groups |= {first_pair + k: expansion.input_count + k for k in range(len(formula.pairs))}
    with np.errstate(all="ignore"):
        means = (expansion.contribution(rows, score.coefs, g).mean(axis=0) for g in groups.values())
        centres = [np.nan_to_num(mean).clip(-LARGEST, LARGEST).tolist() for mean in means]

    sizes = [abs(e.coefs[0][0]) * (e.number.high - e.number.low) for e in formula.numbers]
    order = sorted(range(len(inputs)), key=lambda own: -np.inf if own in groups else -sizes[own])
    distributions = [
        replace(_distribution(rows, inputs[own], expansion.slot_counts.tolist()), input=own)
        for own in sorted(order[:_MOST_WATCHED])
    ]
    named = {role: getattr(data.roles, role) for role in ("target", *ROLES)}
    return Training(
        options=_kept_options(options),
        roles={role: data.table.find(name) for role, name in named.items() if name},
        constant_scores=data.constant_scores(data.plan.final).tolist(),
        rows=len(rows),
        centres=dict(zip(groups, centres, strict=True)),
        distributions=distributions,
    )


def _keys(variables: Variables) -> list[tuple[str, str | None]]:
    numbers: list[tuple[str, str | None]] = [(n.column, n.unit) for n in variables.numbers]
    return numbers + [(c.column, c.cycle) for c in variables.categories]


def _distribution(rows: Predictors, place: int, slot_counts: list[int]) -> Distribution:
    cuts: list[float] = []
    if (category := place - rows.numbers.shape[1]) >= 0:
        size = slot_counts[category]
    else:
        x = np.sort(rows.numbers[:, place])
        x = x[~np.isnan(x)]
        cuts = np.unique(x[(_DECILES * len(x)).astype(np.intp)]).tolist() if len(x) else []
        # Else a value that nearly all rows have, such as a flag's 1, would share its bin.
        if cuts and x[0] < cuts[0] == x[-1]:
            cuts.insert(0, float(x[x < cuts[0]][-1]))
        size = len(cuts) + 2
    counts = np.bincount(Distribution(place, [], cuts).bins(rows), minlength=size)
    return Distribution(place, (counts / len(rows)).round(6).tolist(), cuts)


def _kept_options(options: FitOptions) -> dict[str, Any]:
    """As JSON has them. A hold-out table and a basis function cannot be kept."""
    given = {name: value for name, value in options.given().items() if name not in OF_ONE_RUN}
    if options.holdout_table is not None:
        del given["holdout"]
    return {name: _plain(value) for name, value in given.items() if not callable(value)}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float | None):
        return value
    return [str(each) for each in value] if hasattr(value, "__iter__") else str(value)
