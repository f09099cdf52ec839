"""The measures, other than the loss, by which held-out scores at many lams can be judged.

Each is an error: lower is better. So for AUC and concordance it is 1 less the measure.
"""

from dataclasses import replace

import numpy as np

from riata.design import Sample
from riata.generalization.scores.ranking import ranking
from riata.generalization.scores.survival import sample_concordance
from riata.objective.losses import Loss
from riata.support.arrays import Floats
from riata.support.errors import InputError

METRICS = ("loss", "mae", "error_rate", "auc", "concordance")
# These compare rows in pairs, so they need all of a fold's rows at once.
RANKING_METRICS = ("auc", "concordance")


def checked_metric(metric: str | None, loss: Loss) -> str:
    """The metric's name, if it suits the loss. None stands for the loss."""
    metric = "loss" if metric is None else metric
    if not isinstance(metric, str) or metric not in METRICS:
        raise InputError(f"There is no metric {metric!r}. Use one of: {', '.join(METRICS)}.")
    suited = ["loss", "mae"] if loss.sums_over_rows else ["loss", "concordance"]
    suited += ["error_rate", "auc"] if loss.classifies else []
    if metric not in suited:
        raise InputError(
            f'metric="{metric}" cannot be combined with {loss.name} loss. '
            f"Use one of: {', '.join(suited)}."
        )
    return metric


def metric_errors(metric: str, loss: Loss, rows: Sample, scores: Floats) -> Floats:
    """At each lam, from scores with the axes (lams, outputs, rows). X is not read.

    NaN if a ranking has no pair of rows to compare.
    """
    targets, weights = rows.targets.T, rows.row_weights()
    if metric == "concordance":
        return np.asarray(1 - sample_concordance(replace(rows, weights=weights), scores[:, 0]))
    if metric == "auc":
        if len(targets) > 1:  # A class's probability depends on the other scores too.
            scores = loss.mean(scores.copy())
        return np.array([1 - _mean_area(targets, each, weights) for each in scores])
    if metric == "mae":
        each = np.abs(loss.mean(scores.copy()) - targets)
        errors = each.sum(axis=1) if loss.classifies else each.mean(axis=1)
    elif metric == "loss":
        errors = loss.on(rows).deviance(targets, scores) / (len(targets) if loss.quadratic else 1)
    elif len(targets) == 1:
        errors = np.where(scores[:, 0] > 0, 1 - targets[0], targets[0])
    else:
        errors = scores.argmax(axis=1) != targets.argmax(axis=0)
    # With equal weights these are whole numbers, which keeps equally good fits exactly tied.
    weights = weights / weights.max()
    return np.asarray(errors @ weights / weights.sum())


def _mean_area(targets: Floats, scores: Floats, weights: Floats) -> float:
    """Over the classes that the rows have, each against the rest."""
    areas = []
    for shares, own in zip(targets, scores, strict=True):
        # A row that holds a share of successes counts on both sides.
        sides = np.append(weights * shares, weights * (1 - shares))
        used = np.flatnonzero(sides)
        found = ranking("", used < len(shares), own[used % len(shares)], sides[used])
        areas += [] if found is None else [found.roc.auc]
    # Rounded, so that equal rankings tie whatever order their sums took.
    return round(float(np.mean(areas)), 13) if areas else np.nan
