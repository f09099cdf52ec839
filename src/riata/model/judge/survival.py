"""The figures of a model of times to an event: its baseline, concordance and risk groups."""

import numpy as np

from riata.generalization.scores.metrics import weighted_quantiles
from riata.generalization.scores.survival import baseline_hazard, kaplan_meier, sample_concordance
from riata.model.prepare.data import TableRows, within_folds
from riata.model.schema.survival import RiskGroup, Steps, Survival
from riata.model.select.stage import Selection
from riata.objective.losses.cox import Cox
from riata.support.arrays import Floats

# With more event times than this, a saved survival curve is off by under 0.1 point.
_MOST_STEPS, _DRAWN_STEPS = 2000, 150
_GROUPS = ("lowest third", "middle third", "highest third")


def survival_figures(selection: Selection) -> tuple[Survival, float | None]:
    """Also the held-out concordance, over the pairs of rows that share a fold."""
    data = selection.data
    rows, follow_up = data.training_rows(), data.target.follow_up
    assert rows.periods is not None
    assert follow_up is not None
    loss = Cox(str(data.target.objective.parameters["ties"]), rows.periods[:, 2])
    found = baseline_hazard(_as_y(rows), selection.final.scores(rows)[:, 0], rows.weights, loss)
    log_hazards = [
        _thinned(found.times[own], found.log_hazard[own], _MOST_STEPS)
        for number in range(len(follow_up.stratum_labels) or 1)
        for own in [(found.strata == number) & np.isfinite(found.log_hazard)]
    ]
    tested = data.held[places := np.flatnonzero(np.isin(data.held.folds, data.plan.tested))]
    risks, concordance, groups = selection.heldout_scores()[places, 0], None, []
    if tested.y.any():
        concordance = float(sample_concordance(within_folds(tested), risks[None])[0])
        concordance = concordance if np.isfinite(concordance) else None
        groups = _risk_groups(tested, risks, data.mean_count)
    events = round(rows.y.sum() * data.mean_count)
    return Survival(events, float(rows.periods[:, 1].max()), log_hazards, groups), concordance


def _risk_groups(rows: TableRows, risks: Floats, mean_count: float) -> list[RiskGroup]:
    cuts = weighted_quantiles(risks, rows.weights, np.arange(1, len(_GROUPS)) / len(_GROUPS))
    numbers, groups = np.searchsorted(cuts, risks), []
    for number in np.unique(numbers).tolist():
        own, steps = rows[numbers == number], Steps([], [])
        y = _as_y(own)
        if own.y.any():
            curve = kaplan_meier(y, own.weights)
            steps = _thinned(curve.times, curve.survival.round(5), _DRAWN_STEPS)
        size, events = (round(count * mean_count) for count in (len(y), own.y.sum()))
        groups.append(RiskGroup(_GROUPS[number], size, events, steps, float(y[:, -2].max())))
    return groups


def _as_y(rows: TableRows) -> Floats:
    assert rows.periods is not None
    first = 0 if np.isfinite(rows.periods[0, 0]) else 1
    return np.column_stack([rows.periods[:, first:2], rows.y])


def _thinned(times: Floats, values: Floats, most: int) -> Steps:
    """The steps grow toward the end, where few rows are left, so those are all kept."""
    if len(times) > most:
        back = np.append(
            np.geomspace(1, len(times), most // 4), np.linspace(1, len(times), most - most // 4)
        )
        kept = np.unique(len(times) - back.round().astype(np.intp))
        times, values = times[kept], values[kept]
    return Steps(times.tolist(), values.tolist())
