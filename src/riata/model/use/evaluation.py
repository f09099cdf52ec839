"""A saved model on new outcomes, beside what it promised; and several models on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from riata.generalization.scores.ranking import ranking
from riata.model.prediction import RowPredictor
from riata.model.schema.record import Record
from riata.model.schema.target import Target
from riata.model.use.advice import Margins, advice, promised_error
from riata.model.use.batches import NewRows
from riata.model.use.drift import Drift, drifted
from riata.model.use.evaluation_text import evaluation_lines, refit_reason
from riata.model.use.outcomes import Outcomes, Rows
from riata.model.use.running_mean import Mean
from riata.model.use.saved_roles import role_columns
from riata.support.errors import InputError
from riata.support.terminal import printable
from riata.support.threads import serial_blas

_USUAL_LEVEL = 0.9
Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """Another model's error less the first one's, on the same rows, with a 95% interval."""

    model: str
    error: float
    difference: float
    interval: Interval | None
    verdict: Literal["better", "worse", "no clear difference"]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `Model.evaluate` returns. Errors are mean squared errors or mean deviances.

    Attributes:
        refit: "yes", "no" or "unclear", for the `reason` given.
        error_interval: A 95% interval, if there are rows enough.
        baseline_error: That of predicting the training mean, from which `r_squared` follows.
        mean_outcome, mean_prediction: For two classes, of the modelled one; for times to an
            event, the events in a row; for a model of logarithms, geometric means.
        share_below: For a quantile, the share of the outcomes at or below their prediction.
        coverage: The share of outcomes within the intervals at `level`.
        drift: The columns that have drifted, or None if the model file is too old to tell.
        comparison: The other models. Their errors are `compared_by` a measure that all share.
    """

    target: str
    rows: int
    refit: Literal["yes", "no", "unclear"]
    reason: str
    measure: str
    error: float
    error_interval: Interval | None
    promised_error: float | None
    baseline_error: float | None
    r_squared: float | None
    mean_outcome: float | None
    mean_prediction: float | None
    share_below: float | None
    level: float | None
    coverage: float | None
    accuracy: float | None
    auc: float | None
    concordance: float | None
    drift: list[Drift] | None
    comparison: list[Difference]
    compared_by: str | None
    notes: list[str]
    _record: Record = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The figures that `riata evaluate --json` prints."""
        plain = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        drift = None if self.drift is None else [asdict(each) for each in self.drift]
        return plain | {"drift": drift, "comparison": [asdict(each) for each in self.comparison]}

    def summary(self, notes: bool = True) -> str:
        lines = evaluation_lines(self.to_dict(), self._record)
        if notes and self.notes:
            lines += ["", *(f"Note: {note}" for note in self.notes)]
        return "\n".join(map(printable, lines))

    def __repr__(self) -> str:
        return self.summary()


def evaluate(
    predictor: RowPredictor, rows: NewRows, level: float | None, others: Mapping[str, RowPredictor]
) -> Evaluation:
    """`others` are named models to compare."""
    record, target = predictor.record, predictor.record.target
    _check_comparable(target, others, rows)
    notes: list[str] = []
    rows = replace(rows, on_note=notes.append)
    roles, level = role_columns(record), _level(predictor, level)
    with serial_blas():  # Its threads would only spin beside the reader's.
        seen = Outcomes.of(predictor, rows, roles, level)
        compared = {name: Outcomes.of(other, rows, roles, None) for name, other in others.items()}
    margins, means = Margins.of(seen.sample, record), seen.means
    error, (outcome, prediction) = means["error"].value, _averages(target, means)
    baseline = means["baseline"].value if "baseline" in means else None
    refit, cause = advice(record, seen, margins, level)
    drift = drifted(record, seen.sample, margins.groups) if record.training else None

    alike = all(_measure(other.record.target) == _measure(target) for other in others.values())
    comparison = [
        _difference(name, seen, other, margins, alike) for name, other in compared.items()
    ]
    figures: dict[str, Any] = {
        "target": target.name,
        "rows": seen.rows,
        "refit": refit,
        "measure": _measure(target),
        "error": error,
        "error_interval": _ratio_interval(means["error"], margins),
        "promised_error": promised_error(record),
        "baseline_error": baseline,
        "r_squared": max(1 - error / baseline, -1e300) if baseline else None,
        "mean_outcome": outcome,
        "mean_prediction": prediction,
        "share_below": means["below"].value if "below" in means else None,
        "level": level,
        "coverage": None if level is None else means["covered"].value,
        "accuracy": means["hits"].value if target.classes else None,
        "auc": _auc(target, seen.sample),
        "concordance": 1 - error if target.follow_up else None,
        "drift": drift,
        "comparison": comparison,
        "compared_by": None if not others else _measure(target) if alike else "mean squared error",
        "notes": [*dict.fromkeys(notes), *seen.notes, *_if_training_rows(record, seen)],
    }
    return Evaluation(**figures, reason=refit_reason(cause, figures, target), _record=record)


def _averages(target: Target, means: dict[str, Mean]) -> list[float] | list[None]:
    """Of the outcomes and of the predictions, where the two ought to agree."""
    if len(target.classes) > 2 or "below" in means:
        return [None, None]
    both = means["outcome"].value - np.array([0, means["bias"].value])
    return [min(float(each), 1e308) for each in target.in_own_units(both)]


def _if_training_rows(record: Record, seen: Outcomes) -> list[str]:
    fitted, error = record.performance, seen.means["error"].value
    if seen.rows != fitted.rows or not math.isclose(error, fitted.train_error, rel_tol=1e-6):
        return []
    return ["These are the rows that the model was fitted on, so they flatter it. Use new ones."]


def _check_comparable(target: Target, others: Mapping[str, RowPredictor], rows: NewRows) -> None:
    if others and isinstance(rows.data, str) and rows.data == "-":
        raise InputError("Each model reads the rows for itself, so give a file in place of -.")
    for name, other in others.items():
        theirs = other.record.target
        events = {t.follow_up and (t.follow_up.event, t.follow_up.label) for t in (theirs, target)}
        if theirs.name != target.name or {*theirs.labels} != {*target.labels} or len(events) > 1:
            what = f"{theirs.name!r}" if theirs.name != target.name else "another kind of outcome"
            raise InputError(
                f"{name} predicts {what}, so it cannot be compared with a model of {target.name!r}."
            )


def _measure(target: Target) -> str:
    if target.follow_up:
        return "share of pairs ranked wrongly"
    if target.errors_are_squared:
        return "mean squared error" + " of the logarithm" * target.log
    parameters = "".join(f", {name} {value}" for name, value in target.objective.parameters.items())
    return f"mean deviance ({target.loss}{parameters})"


def _level(predictor: RowPredictor, level: float | None) -> float | None:
    """The one asked for, or the usual one if the model has intervals at it."""
    try:
        predictor.check_level(_USUAL_LEVEL if level is None else level)
    except InputError:
        if level is None:
            return None
        raise
    return _USUAL_LEVEL if level is None else level


def _ratio_interval(error: Mean, margins: Margins) -> Interval | None:
    """Symmetric in the logarithm, since a mean of losses is skewed."""
    if not error.value or error.standard_error == math.inf:
        return None
    spread = (
        margins.standard_errors(error.rows, margins.sample.losses, 0.975) * error.standard_error
    )
    factor = math.exp(min(spread / error.value, 50))
    return error.value / factor, min(error.value * factor, 1e308)


def _auc(target: Target, sample: Rows) -> float | None:
    """With several classes, the mean of each one's against the rest."""
    classes = range(len(target.classes) == 2, len(target.classes))
    found = [ranking("", sample.y == k, sample.means[:, k], sample.weights) for k in classes]
    areas = [each.roc.auc for each in found if each is not None]
    return float(np.mean(areas)) if areas else None


def _difference(
    name: str, first: Outcomes, other: Outcomes, margins: Margins, alike: bool
) -> Difference:
    """Paired by row. Models that measure error differently are compared by squared misses."""
    if other.rows != first.rows:
        raise InputError(f"{name} leaves out other rows, for their exposure. Drop those rows.")
    figure, a, b = "error" if alike else "squared miss", first.sample, other.sample
    paired = b.losses - a.losses if alike else b.misses**2 - a.misses**2
    error, whole = other.means[figure].value, first.means[figure]
    difference, sampled = error - whole.value, Mean().plus(paired, a.weights, a.counts)
    if sampled.standard_error == math.inf:
        return Difference(name, error, difference, None, "no clear difference")
    reach = margins.standard_errors(whole.rows, paired, 0.975) * sampled.standard_error
    reach *= math.sqrt(sampled.rows / whole.rows)
    interval = difference - reach, difference + reach
    if abs(difference) <= max(reach, 1e-9 * error):
        return Difference(name, error, difference, interval, "no clear difference")
    return Difference(name, error, difference, interval, "better" if difference < 0 else "worse")
