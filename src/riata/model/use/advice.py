"""Whether new outcomes show that a model should be fitted again."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riata.generalization.scores.dependence import design_effect, stretches
from riata.model.schema.record import Record
from riata.model.schema.target import Target
from riata.model.use.outcomes import Outcomes, Rows
from riata.model.use.running_mean import Mean
from riata.model.use.saved_roles import role_columns
from riata.support.arrays import Floats, Indices

# A refit is advised only on evidence this sure, since the question gets asked every month...
_SURE = 0.995
# ...and only for an error this many times the promised one, a bias that makes this share of the
# squared error, or intervals that miss this many times as often as they should.
_WORSE, _BIASED, _MISSING = 1.1, 0.05, 1.5
# For an outcome of two classes, or a count, a bias is also large at this share of the mean.
_BIASED_RATE = 0.2
# The rows are too few to tell if the error might as well be this many times the promised one,
# and for classes, higher by this share of the error of a model with no predictors.
_MIGHT_BE, _SLIGHT = 2.0, 0.05
# Fewer rows than this say too little about the spread of their errors, but for a gross change.
_FEWEST_ROWS, _GROSS = 20, 10.0
# Classes that the model never saw call for a refit once they have this many rows, and this share.
_NEW_CLASS_ROWS, _NEW_CLASS_SHARE = 5, 0.01

Cause = Literal["classes", "error", "bias", "coverage", "chance", "rows", "promise"]


def promised_error(record: Record) -> float | None:
    if record.survival is None:
        return record.performance.heldout_error
    return None if (ranked := record.performance.concordance) is None else 1 - ranked


@dataclass(frozen=True)
class Margins:
    """Margins of error that allow for rows in groups or in a series. `groups` counts the former."""

    sample: Rows
    clusters: Indices | None
    groups: int | None

    @classmethod
    def of(cls, sample: Rows, record: Record) -> "Margins":
        roles, distinct = role_columns(record), len(np.unique(sample.clusters))
        if distinct > 1 and "groups" in roles:
            return cls(sample, sample.clusters, distinct)
        if distinct > 1:
            return cls(sample, stretches(sample.clusters), None)
        return cls(sample, None, None)

    def standard_errors(self, rows: float, values: Floats, confidence: float) -> float:
        """How many standard errors to go, for a mean of values like these."""
        from scipy.special import stdtrit

        weights = self.sample.weights / self.sample.weights.sum()
        influence = weights * (values - weights @ values) / (np.abs(values).max() or 1.0)
        effect = design_effect(influence, self.clusters, confidence)
        return float(stdtrit(max(rows - 1, 1), confidence) * effect**0.5)


def advice(
    record: Record, seen: Outcomes, margins: Margins, level: float | None
) -> tuple[str, Cause | None]:
    """Whether to refit, and why. The promise is itself a mean of only so many rows."""
    promised, sample, error = promised_error(record), seen.sample, seen.means["error"]
    if seen.new_classes.total() >= max(_NEW_CLASS_ROWS, _NEW_CLASS_SHARE * seen.rows):
        return "yes", "classes"
    if promised is None:
        return "unclear", "promise"
    # An exact model's errors are rounding, whose size means nothing.
    floor = 1e-18 * (record.performance.baseline_error or 0) + 1e-300
    ratio = max(error.value, floor) / max(promised, floor)
    if record.survival and sample.y @ sample.counts < _FEWEST_ROWS:
        return "unclear", "rows"
    if error.rows < _FEWEST_ROWS:
        return ("yes", "error") if ratio > _GROSS and error.rows > 4 else ("unclear", "rows")
    both = math.sqrt(1 + error.rows / max(record.performance.heldout_rows, 1))

    def margin(mean: Mean, values: Floats, confidence: float = _SURE) -> float:
        return margins.standard_errors(mean.rows, values, confidence) * mean.standard_error * both

    def factor(confidence: float) -> float:
        return math.exp(min(margin(error, sample.losses, confidence) / max(error.value, floor), 50))

    if ratio > max(_WORSE, factor(_SURE)):
        return "yes", "error"
    bias = seen.means["bias"]
    if _is_large(bias.value, seen, record.target, floor) and abs(bias.value) > max(
        margin(bias, sample.misses), _least_margin(bias, sample, record.target)
    ):
        return "yes", "bias"
    if level is not None:
        covered = seen.means["covered"]
        short = level - covered.value
        if short > max((_MISSING - 1) * (1 - level), margin(covered, sample.covered)):
            # With no rise in the error, a refit would give the same narrow intervals. And those of
            # rows in groups rest on few groups each, so they are a loose promise.
            return "yes" if ratio > _WORSE and margins.groups is None else "no", "coverage"
    # Where classes are all but separated, the error can double and still be nothing.
    slight = _SLIGHT * (record.performance.baseline_error or 0) * bool(record.target.classes)
    if ratio * factor(0.95) > _MIGHT_BE and error.value * factor(0.95) - promised > slight:
        return "unclear", "rows"
    return "no", "chance" if ratio > _WORSE else None


def _is_large(bias: float, seen: Outcomes, target: Target, floor: float) -> bool:
    """Never for a model that aims at something else than the mean, such as a quantile."""
    if len(target.classes) > 2 or not target.objective.is_likelihood:
        return False
    squared = seen.means["error" if target.log else "squared miss"].value
    rate = 0 if target.errors_are_squared else seen.means["outcome"].value - bias
    rate = min(rate, 1 - rate) if target.objective.classifies else rate
    return bias * bias > _BIASED * squared > floor or abs(bias) > _BIASED_RATE * rate > 0


def _least_margin(bias: Mean, sample: Rows, target: Target) -> float:
    """With few events the misses hardly vary, so the model's own variance is the guide."""
    if target.errors_are_squared or target.objective.has_dispersion:
        return 0.0
    if target.follow_up:  # Events are counts, whose variance is their mean.
        variances = (sample.y - sample.misses).clip(0)
    else:
        variances = target.objective.variance(sample.means[:, -1])
    return 3 * math.sqrt(np.average(variances, weights=sample.weights) / bias.rows)
