"""The held-out figures that are particular to classes, and the threshold between two."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from riata.generalization.scores import metrics
from riata.generalization.scores.ranking import Ranking, auc_interval, ranking
from riata.model.judge.heldout import HeldOutResults
from riata.model.schema.diagnostics import ClassResults
from riata.model.schema.record import Decision, Performance

# A class is rare below this share. A threshold of ½ fails it if it catches under as large a share.
RARE = 0.2
# A model whose odds differ by under this share has been shrunk to a constant. What is left of its
# slopes points away from the held-out rows, whose absence made it, so its rows count as tied.
_CONSTANT = 0.01


class ClassFigures(NamedTuple):
    performance: Performance
    results: ClassResults


def class_figures(held: HeldOutResults, performance: Performance, may_move: bool) -> ClassFigures:
    """If the threshold `may_move`, it does where ½ would all but ignore a rare class."""
    labels, rows, confusion = held.data.target.labels, held.tally.rows, held.tally.confusion
    two = len(labels) == 2
    rankings = {k: found for k in range(two, len(labels)) if (found := _ranking(held, k))}
    if rankings:
        performance = replace(performance, **_auc(held, rankings))
    used = 0
    if two:
        plain, suited = (
            _decision(*pair) for pair in zip(held.thresholds, confusion.tolist(), strict=True)
        )
        share, ranks = suited.threshold, (performance.auc_interval or (0, 0))[0] > 0.5
        caught = plain.sensitivity if share < 0.5 else plain.specificity
        used = int(may_move and ranks and min(share, 1 - share) <= RARE and (caught or 0) < RARE)
        chosen = (plain, suited)[used]
        performance = replace(
            performance,
            threshold=chosen.threshold,
            sensitivity=chosen.sensitivity,
            specificity=chosen.specificity,
            at_prevalence=suited,
        )
    claimed = np.ones(len(rows.y), np.intp) if two else rows.means.argmax(axis=1)
    chances = rows.means[np.arange(len(claimed)), claimed]
    results = ClassResults(
        [each.roc for each in rankings.values()],
        metrics.calibration(rows.y == claimed, chances, rows.weights),
        (confusion[used] * held.data.mean_count).round().astype(np.int64).tolist(),
    )
    return ClassFigures(replace(performance, accuracy=held.hits(used)), results)


def _ranking(held: HeldOutResults, k: int) -> Ranking | None:
    rows, label = held.tally.rows, held.data.target.labels[k]
    positive, chances = rows.y == k, rows.means[:, k].copy()
    for own in (rows.splits == split for split in np.unique(rows.splits)):
        if np.ptp(chances[own]) < _CONSTANT * min(chances[own].mean(), 1 - chances[own].mean()):
            chances[own] = rows.baseline_means[own, k]
    paired = np.intersect1d(rows.splits[positive], rows.splits[~positive])
    if 2 * np.isin(rows.splits[positive], paired).sum() > positive.sum():
        return ranking(label, positive, chances, rows.weights, rows.splits)
    # Most folds hold one class, so rows are compared by how far they move from their fold's level.
    lift = np.log(np.maximum(chances, 1e-300) / rows.baseline_means[:, k]).round(9)
    return ranking(label, positive, lift, rows.weights)


def _auc(held: HeldOutResults, rankings: dict[int, Ranking]) -> dict[str, object]:
    rows = held.tally.rows
    area = float(np.mean([each.roc.auc for each in rankings.values()]))
    influence = np.mean([each.influence for each in rankings.values()], axis=0)
    sizes = [metrics.effective_rows(rows.weights[rows.y == k]) for k in rankings]
    everyone = metrics.effective_rows(rows.weights)
    # A mean of K areas varies like one whose positive side has up to K − 1 times the usual class.
    positives = max(len(sizes) - 1, 1) / float(np.mean(np.reciprocal(sizes)))
    negatives = metrics.effective_rows(rows.weights[rows.y == 0]) if len(sizes) == 1 else everyone
    rotating = len(held.data.plan.outer) if held.data.roles.time is None else 1
    ends = auc_interval(area, influence, (positives, max(negatives, 1)), held.clusters, rotating)
    return {"auc": area, "auc_interval": ends}


def _decision(threshold: float, confusion: list[list[float]]) -> Decision:
    specificity, sensitivity = (
        row[k] / sum(row) if any(row) else None for k, row in enumerate(confusion)
    )
    return Decision(threshold, sensitivity, specificity)
