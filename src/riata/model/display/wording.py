"""The words for a model and its errors, shared by the terminal, the notebook and the report."""

import math
from dataclasses import dataclass

from riata.model.schema.record import Estimate, Record
from riata.model.schema.target import Target
from riata.support.text import figure

# An R² below this says only that some prediction was wild.
_LOWEST_R_SQUARED = -99


@dataclass(frozen=True)
class Score:
    """A headline figure, on held-out rows."""

    name: str
    value: str
    meaning: str


def error_name(target: Target) -> str:
    return "MSE (log scale)" if target.log else "MSE" if target.objective.quadratic else "Deviance"


def has_effects(estimate: Estimate) -> bool:
    """Unpenalized powers are fitted in another basis, so they have no effects of their own."""
    return (estimate.penalty, estimate.basis) != ("none", "polynomial") or estimate.degree <= 1


def method(record: Record) -> str:
    """Such as "logistic regression, lasso, lambda 0.02 (tuned)"."""
    estimate, loss = record.estimate, record.target.objective
    parts = [loss.title] if loss.title else []
    parts.append("no penalty" if estimate.penalty == "none" else estimate.penalty)
    if estimate.penalty == "elastic-net":
        parts.append(f"L1 share {figure(estimate.l1_ratio)}")
    if estimate.radius is not None:
        parts.append(f"radius {figure(estimate.radius)}")
    if estimate.penalty != "none":
        parts.append(f"lambda {figure(estimate.lam)}{' (tuned)' if estimate.tuned else ''}")
    if estimate.basis != "polynomial":
        parts.append(f"{estimate.basis} basis of {estimate.degree}")
    elif estimate.degree > 1:
        parts.append(f"degree {estimate.degree}")
    return ", ".join(parts)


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
    squared, share = target.objective.quadratic, results.r_squared
    name = "R² (log scale)" if target.log else "R²" if squared else "Deviance explained"
    wild = share is not None and share < _LOWEST_R_SQUARED
    meaning = f"1 is perfect, 0 is no better than {target.baseline}, and below 0 is worse."
    found = [Score(name, f"below {_LOWEST_R_SQUARED}" if wild else figure(share, 3), meaning)]
    if results.auc is not None:
        meaning = "How well the probabilities rank the rows: 1 is perfect, and 0.5 is chance."
        found.append(Score("AUC", f"{results.auc:.3f}", meaning))
    if squared:
        own = results.original_scale_error
        size = math.sqrt(results.heldout_error if own is None else own)
        meaning = "The size of a typical miss (root mean square), in the target's units."
        found.append(
            Score("RMSE (original units)" if target.log else "RMSE", figure(size), meaning)
        )
    return found
