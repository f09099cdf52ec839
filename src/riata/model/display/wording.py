"""The words for a model and its errors, shared by the terminal, the notebook and the report."""

import math
from dataclasses import dataclass

from riata.model.schema.record import Coefficient, Decision, Estimate, Record, TermInterval
from riata.model.schema.target import Target
from riata.support.text import counted, figure

# An R² below this says only that some prediction was wild.
_LOWEST_R_SQUARED = -99
# A second threshold within this share of the first is not worth a line.
_SAME_THRESHOLD = 0.1
_PENALTIES = {"none": "no penalty", "relaxed": "relaxed lasso", "adaptive": "adaptive lasso"}
_RATIOS = {"odds": "Odds ratio", "hazard": "Hazard ratio", "expected count": "Rate ratio"}


@dataclass(frozen=True)
class Score:
    """A headline figure, on held-out rows."""

    name: str
    value: str
    meaning: str


def error_name(target: Target) -> str:
    return "Deviance" if not target.errors_are_squared else "RMSE" + " (log scale)" * target.log


def error_figure(target: Target, error: float | None) -> str:
    """As `error_name` says: squared units mean nothing to a reader."""
    return figure(math.sqrt(error) if error and target.errors_are_squared else error)


def share_explained_name(target: Target) -> str:
    return "R²" + " (log scale)" * target.log if target.errors_are_squared else "Deviance explained"


def share_explained(share: float | None) -> str:
    wild = share is not None and share < _LOWEST_R_SQUARED
    return f"below {_LOWEST_R_SQUARED}" if wild else figure(share, 3)


def ratio_name(target: Target, estimate: Estimate) -> str | None:
    """What e to the power of a coefficient is called, where terms can be read one at a time."""
    multiplied = target.objective.multiplies
    if multiplied is None or estimate.degree > 1 or estimate.basis != "polynomial":
        return None
    return _RATIOS.get(multiplied, "Relativity")


def ratio(coefficient: Coefficient) -> float | None:
    return math.exp(coefficient) if isinstance(coefficient, float) and coefficient < 700 else None


def span(interval: TermInterval | None) -> str:
    return "" if interval is None else f"{figure(interval.lower, 3)} to {figure(interval.upper, 3)}"


def has_effects(estimate: Estimate) -> bool:
    """Unpenalized powers are fitted in another basis, so they have no effects of their own."""
    return (estimate.penalty, estimate.basis) != ("none", "polynomial") or estimate.degree <= 1


def method(record: Record) -> str:
    """Such as "logistic regression, lasso, lambda 0.02 (tuned)"."""
    estimate, loss = record.estimate, record.target.objective
    parts = [_loss_title(record.target)] if loss.title else []
    if estimate.basis == "smooth":
        return _smooth_method(record)
    parts.append(_PENALTIES.get(estimate.penalty, estimate.penalty))
    if estimate.relax is not None:
        parts.append(f"gamma {figure(estimate.relax)}")
    if estimate.penalty == "elastic-net":
        parts.append(f"L1 share {figure(estimate.l1_ratio)}")
    if estimate.radius is not None:
        parts.append(f"radius {figure(estimate.radius)}")
    if estimate.penalty != "none":
        tuned = " (tuned)" if estimate.metric == "loss" else f" (tuned by {estimate.metric})"
        parts.append(f"lambda {figure(estimate.lam)}{tuned * estimate.tuned}")
    if estimate.basis != "polynomial":
        parts.append(f"{estimate.basis} basis of {estimate.degree}")
    elif estimate.degree > 1:
        parts.append(f"degree {estimate.degree}")
    return ", ".join(parts)


def _loss_title(target: Target) -> str:
    """Such as "Tweedie regression (power 1.5)"."""
    known = ", ".join(
        f"{value} {name}" if isinstance(value, str) else f"{name} {figure(value, 3)}"
        for name, value in target.parameters.items()
    )
    return target.objective.title + f" ({known})" * bool(known)


def _smooth_method(record: Record) -> str:
    """Such as "3 curves and 2 pairs, with a log link"."""
    formula, target = record.formula, record.target
    curves = sum(len(effect.coefs) > 2 for effect in formula.numbers)
    counts = [
        counted(n, noun) for n, noun in ((curves, "curve"), (len(formula.pairs), "pair")) if n
    ]
    shape = " and ".join(counts) or "straight effects"
    if target.squared_error:
        return f"{shape}, with a log link, so effects multiply"
    return ", ".join(filter(None, [_loss_title(target), shape]))


def ranks_effects(record: Record) -> bool:
    """Whether the model is read by its columns, since its terms are only basis functions."""
    return bool(record.effects) and record.estimate.basis in ("smooth", "spline", "gaussian")


def effect_scale(target: Target) -> str:
    """What an effect's size is measured in."""
    if target.follow_up:
        return "the log hazard"
    if target.objective.classifies:
        return "the log odds" if target.outputs == 1 else "a class's score"
    return f"log({target.name})" if target.log or target.objective.multiplies else target.name


def hit_rate(record: Record) -> Score | None:
    """The share of right classes, or of predictions within the tolerance."""
    if (hits := record.performance.accuracy) is None:
        return None
    name = "Accuracy" if hits.tolerance is None else f"Within ±{figure(hits.tolerance)}"
    meaning = (
        f"At least {math.floor(1000 * min(hits.at_least, 1)) / 1000:.1%}, with 95% confidence."
    )
    if (classes := record.diagnostics.classes) and any(sizes := [*map(sum, classes.confusion)]):
        meaning += f" Always naming the commonest class gives {max(sizes) / sum(sizes):.1%}."
    return Score(name, f"{hits.share:.1%}", meaning)


def scores(record: Record) -> list[Score]:
    """The other headline figures."""
    results, target = record.performance, record.target
    if results.heldout_error is None:
        return []
    meaning = f"1 is perfect, 0 is no better than {target.baseline}, and below 0 is worse."
    found = [Score(share_explained_name(target), share_explained(results.r_squared), meaning)]
    if results.auc is not None:
        value = f"{results.auc:.3f}"
        if results.auc_interval is not None:
            value += " (95% interval {:.3f} to {:.3f})".format(*results.auc_interval)
        meaning = "How well the probabilities rank the rows: 1 is perfect, and 0.5 is chance."
        found.append(Score("AUC", value, meaning))
    if results.concordance is not None:
        meaning = "How often the row with the earlier event has the higher risk: 0.5 is chance."
        found.insert(0, Score("Concordance", f"{results.concordance:.3f}", meaning))
    if results.share_below is not None:
        meaning = "Of the outcomes, at or below their prediction. It should be near the level."
        found.append(Score("Share below", f"{results.share_below:.1%}", meaning))
    if results.original_scale_error is not None:
        meaning = "The root of the mean squared miss, in which the largest misses count most."
        size = math.sqrt(results.original_scale_error)
        found.append(Score("RMSE (original units)", figure(size), meaning))
    return found


def misses(record: Record) -> Score | None:
    results = record.performance
    if results.half_within is None:
        return None
    half, most = figure(results.half_within, 3), figure(results.nine_in_ten_within, 3)
    meaning = f"How far held-out predictions were from {record.target.name}, in its own units."
    return Score("Misses", f"half within {half}, nine in ten within {most}", meaning)


def decisions(record: Record) -> list[Score]:
    """For two classes: at the threshold in use and, if it is another, at the class's share."""
    results, suited = record.performance, record.performance.at_prevalence
    if suited is None or results.threshold is None:
        return []
    first, second = record.target.labels
    used = Decision(results.threshold, results.sensitivity, results.specificity)
    meanings = {
        used: f"The shares of {second} and of {first} that are predicted rightly.",
    }
    if abs(suited.threshold - used.threshold) > _SAME_THRESHOLD * min(
        used.threshold, 1 - used.threshold
    ):
        meanings[suited] = (
            f"This is the share of {second}, which weighs both classes alike. --threshold sets it."
        )
    return [
        Score(
            f"At threshold {figure(each.threshold, 3)}",
            f"sensitivity {_percent(each.sensitivity)}, specificity {_percent(each.specificity)}",
            meaning,
        )
        for each, meaning in meanings.items()
    ]


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
