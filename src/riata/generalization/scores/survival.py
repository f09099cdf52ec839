"""Figures for times to an event: concordance, the baseline hazard and Kaplan–Meier curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riata.design import Dataset, Sample
from riata.design.row_labels import check_row_order
from riata.engine.inputs import as_labels, as_sample, check_weighted
from riata.objective.losses.cox import Cox, numbered_strata
from riata.objective.losses.risk_sets import RiskSets
from riata.support.arrays import Floats, Indices, as_floats, per_row
from riata.support.compiled import kernel
from riata.support.errors import InputError


@dataclass(frozen=True)
class BaselineHazard:
    """The cumulative hazard at a score of 0: a step at each event time of each stratum.

    It is held as its logarithm, since scores far from 0 would make it overflow or vanish.
    """

    times: Floats
    log_hazard: Floats
    strata: NDArray[Any] | None = None  # each step's label

    def survival(self, scores: ArrayLike, times: ArrayLike, strata: Any = None) -> Floats:
        """exp(−hazard·eᶠ): the chance of no event by each time, as (rows, times)."""
        risks, moments = (
            np.atleast_1d(as_floats(scores, "scores")),
            as_floats(times, "times").ravel(),
        )
        if (strata is None) != (self.strata is None):
            wanted = "no strata" if self.strata is None else "strata, so give each row's as strata="
            raise InputError(f"The fit had {wanted}.")
        if self.strata is None:
            logs = _stepped(self.times, self.log_hazard, moments, -np.inf)
        else:
            labels, numbers = numbered_strata(strata, len(risks))
            logs = np.array([self._of_stratum(label, moments) for label in labels.tolist()])[
                numbers
            ]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(risks[:, None] + logs))

    def _of_stratum(self, label: object, moments: Floats) -> Floats:
        own = np.flatnonzero(self.strata == label)
        if not len(own):
            raise InputError(f"The fit had no stratum {label!r}. Use one of those that it had.")
        return _stepped(self.times[own], self.log_hazard[own], moments, -np.inf)


@dataclass(frozen=True)
class KaplanMeier:
    """The share with no event yet, just after each event time."""

    times: Floats
    survival: Floats
    standard_errors: Floats  # Greenwood's
    at_risk: Floats
    events: Floats

    def at(self, times: ArrayLike) -> Floats:
        return _stepped(self.times, self.survival, as_floats(times, "times"), 1.0)


def kaplan_meier(y: ArrayLike, weights: ArrayLike | None = None) -> KaplanMeier:
    """From the columns (time, event) or (start, stop, event). Weights count rows."""
    sample = _survival_sample(y, weights, Cox("breslow"))
    bound, total = Cox("breslow").on(sample), sample.row_weights().sum()
    sets = bound.sets
    firsts = np.unique(sets.moment, return_index=True)[1]
    at_risk = total * np.exp(bound.log_denominators(np.zeros((1, len(sets.last))))[0, firsts])
    events = total * np.bincount(sets.moment, sets.share)
    left = np.where(at_risk - events > 1e-12 * at_risk, at_risk - events, 0)
    survival = np.cumprod(left / at_risk)
    errors = survival * np.sqrt(np.cumsum(events / at_risk / np.where(left > 0, left, np.inf)))
    return KaplanMeier(sets.times, survival, errors, at_risk, events)


def baseline_hazard(
    y: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None, loss: Cox | None = None
) -> BaselineHazard:
    """From the rows of a fit and their scores Xθ + offset, with the ties and strata of its loss."""
    loss = loss or Cox()
    sample = _survival_sample(y, weights, loss)
    bound, rows = loss.on(sample), len(sample.targets)
    sets = bound.sets
    steps = np.log(sets.share) - bound.log_denominators(per_row(scores, "scores", rows)[None])[0]
    labels = np.zeros(1) if loss.strata is None else numbered_strata(loss.strata, rows)[0]
    ends = np.searchsorted(sets.strata[sets.moment], np.arange(1, len(labels)))
    totals = np.concatenate([np.logaddexp.accumulate(part) for part in np.split(steps, ends)])
    logs = totals[np.bincount(sets.moment).cumsum() - 1]
    if loss.strata is None:
        return BaselineHazard(sets.times, logs)
    # A stratum with no event has a hazard of 0 at all times, which one step of nothing records.
    quiet = np.setdiff1d(np.arange(len(labels)), sets.strata)
    return BaselineHazard(
        np.append(sets.times, np.zeros(len(quiet))),
        np.append(logs, np.full(len(quiet), -np.inf)),
        labels[np.append(sets.strata, quiet)],
    )


def concordance(
    y: ArrayLike, risks: ArrayLike, weights: ArrayLike | None = None, strata: Any = None
) -> float:
    """Harrell's C: how often an event's risk is above that of a row which outlasts it.

    Tied risks count a half, and a pair has the product of its weights. Only rows of one stratum
    are compared, and two events at one time are not. It is NaN if no pair is left.
    """
    check_row_order(y=y, risks=risks)
    sample = _survival_sample(y, weights, Cox(strata=strata))
    return float(sample_concordance(sample, per_row(risks, "risks", len(sample.targets))[None])[0])


def sample_concordance(sample: Sample, scores: Floats) -> Floats:
    """For each row of `scores`, which cover all the sample's rows."""
    agreeing, pairs = concordant_pairs(sample, scores)
    return agreeing / (pairs or np.nan)


def concordant_pairs(sample: Sample, scores: Floats) -> tuple[Floats, float]:
    """The weight of the concordant pairs for each row of `scores`, and that of all pairs."""
    assert sample.times is not None
    used = np.flatnonzero(sample.row_weights())
    weights = sample.row_weights()[used] / sample.row_weights().max()
    sets = RiskSets.of(sample.times[used], sample.targets[used, 0], weights, efron=False)
    # Going back in time, a row enters, is compared if it is an event, and at last leaves. An event
    # enters only after those of its own moment have been compared.
    rows, last = np.flatnonzero(sets.last < len(sets.times)), sets.last.astype(np.intp)
    events, entries = sets.events.astype(np.intp), 4 * last + 3
    entries[events] -= 2
    turns = np.concatenate([entries[rows], 4 * last[events] + 2, 4 * sets.first()[rows]])
    order = np.argsort(-turns)
    who = np.concatenate([rows, events, rows])[order]
    signs = np.repeat([1, 0, -1], [len(rows), len(events), len(rows)])[order]
    counts = [
        _count_pairs(np.unique(line[used], return_inverse=True)[1], weights, who, signs)
        for line in scores
    ]
    return np.array([agreeing for agreeing, _ in counts]), counts[0][1]


@kernel
def _count_pairs(
    ranks: Indices, weights: Floats, who: Indices, signs: Indices
) -> tuple[float, float]:
    """A Fenwick tree holds the weight at risk by rank, so each turn takes log(rows) steps."""
    tree, tied = np.zeros(len(ranks) + 1), np.zeros(len(ranks))
    agreeing = pairs = present = 0.0
    count = 0
    for turn in range(len(who)):
        rank, weight = ranks[who[turn]], weights[who[turn]]
        if signs[turn]:
            count += signs[turn]
            present += signs[turn] * weight
            tied[rank] += signs[turn] * weight
            place = rank + 1
            while place < len(tree):
                tree[place] += signs[turn] * weight
                place += place & -place
        elif count:
            below, place = tied[rank] / 2, rank
            while place:
                below += tree[place]
                place -= place & -place
            agreeing += weight * below
            pairs += weight * present
    return agreeing, pairs


def _survival_sample(y: ArrayLike, weights: ArrayLike | None, loss: Cox) -> Sample:
    check_row_order(y=y, weights=weights, strata=loss.strata)
    labels = as_labels(y, loss)
    sample = as_sample(np.zeros((len(labels), 1)), labels, loss, None, weights, None)
    check_weighted(Dataset.of(sample))
    return sample


def _stepped(times: Floats, values: Floats, moments: Floats, before: float) -> Floats:
    stepped: Floats = np.append(before, values)[np.searchsorted(times, moments, "right")]
    return stepped
