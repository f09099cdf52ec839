"""Everything that a fitted model knows. The model file is this record as JSON."""

from typing import Literal

import msgspec
from msgspec import Struct

from riata.generalization.scores.intervals import Residuals
from riata.generalization.scores.verdict import Label
from riata.model.schema.bounds import Count, Size
from riata.model.schema.diagnostics import (
    Diagnostics,
)
from riata.model.schema.effects import Effect
from riata.model.schema.formula import Formula
from riata.model.schema.survival import Survival
from riata.model.schema.target import Target
from riata.model.schema.training import Training, Uncertainty
from riata.tables import Column, ColumnDescription

FORMAT = "riata-model"
VERSION = 2

# One number, or under multinomial loss one for each class.
Coefficient = float | dict[str, float]


class TermInterval(Struct, frozen=True):
    """A 95% interval and a p-value that allow for the term's having been selected."""

    lower: float
    upper: float
    p_value: Size


class Estimate(Struct, frozen=True):
    """The fitted terms, in the columns' own units.

    Attributes:
        lam: The penalty's strength; after `radius`, the equivalent one.
        tuned: Whether cross-validation chose `lam`.
        basis: As the option, or "smooth" for the automatic model's curves and pairs.
        degree: Of the polynomials, or the number of functions of another basis.
        coefficients: Every term, including those at zero.
        effects: For the nonzero terms, largest first: the coefficient times the term's standard
            deviation (under multinomial loss, for the class where that is largest in size). For an
            unpenalized polynomial, that of the orthogonal polynomial of the same degree.
        standard_errors: Only for a unique, unpenalized fit whose degree was not tuned.
        standard_error_method: "classical", or what they are robust to.
        degrees_of_freedom: For a t interval; None where the normal distribution applies.
        stability: With `stability`, the share of subsamples that selected each term, if any did.
        relax, metric: The relaxed lasso's γ; what the penalty was tuned by.
    """

    penalty: Literal["lasso", "group-lasso", "relaxed", "adaptive", "ridge", "elastic-net", "none"]
    lam: Size
    l1_ratio: Size
    radius: Size | None
    tuned: bool
    basis: str
    degree: Count
    violation: Size
    converged: bool
    intercept: Coefficient
    coefficients: dict[str, Coefficient]
    effects: dict[str, float]
    intercept_standard_error: float | None = None
    standard_errors: dict[str, float] | None = None
    stability: dict[str, float] | None = None
    standard_error_method: str | None = None
    degrees_of_freedom: Size | None = None
    relax: Size | None = None
    metric: str = "loss"
    selection_intervals: dict[str, TermInterval] | None = None

    def __post_init__(self) -> None:
        for table in (self.effects, self.standard_errors, self.stability, self.selection_intervals):
            if table and not table.keys() <= self.coefficients.keys():
                raise ValueError("a term has no coefficient")
        every = (self.intercept, *self.coefficients.values())
        if len({tuple(each) if isinstance(each, dict) else None for each in every}) > 1:
            raise ValueError("the coefficients are for different classes")


class Hits(Struct, frozen=True):
    """The share of held-out predictions that were right, and a 95% lower bound on it."""

    share: Size
    at_least: Size
    tolerance: Size | None = None


class Decision(Struct, frozen=True):
    """At a threshold, the shares of the second class and of the first that are called rightly."""

    threshold: Size
    sensitivity: Size | None
    specificity: Size | None


class Performance(Struct, frozen=True):
    """Errors are mean squared errors (of the logarithm, with `log_target`) or mean deviances.

    Attributes:
        rows: Those that the final model learnt from.
        baseline_error: The held-out error of predicting the training mean.
        r_squared: 1 − heldout_error/baseline_error.
        original_scale_error: With `log_target`, the held-out MSE in the target's own units.
        auc: With several classes, the mean of each class's against the rest.
        half_within, nine_in_ten_within: Sizes of the held-out misses, in the target's own units.
        threshold, sensitivity, specificity: For two classes, as `predict` decides between them.
        at_prevalence: The same with the second class's share of the rows as the threshold.
        concordance: How often, of two rows, the one with the earlier event has the higher risk.
        share_below: For a quantile, the share of the rows that are at most their prediction.
    """

    rows: Count
    heldout_rows: Count
    validation: str
    train_error: Size
    heldout_error: Size | None = None
    baseline_error: Size | None = None
    r_squared: float | None = None
    original_scale_error: Size | None = None
    accuracy: Hits | None = None
    auc: Size | None = None
    auc_interval: tuple[Size, Size] | None = None
    original_scale_baseline_error: Size | None = None
    half_within: Size | None = None
    nine_in_ten_within: Size | None = None
    threshold: Size | None = None
    sensitivity: Size | None = None
    specificity: Size | None = None
    at_prevalence: Decision | None = None
    concordance: Size | None = None
    share_below: Size | None = None


class RivalError(Struct, frozen=True):
    """Another model's error on the same held-out folds."""

    name: str
    heldout_error: Size


class Diagnosis(Struct, frozen=True):
    """The verdict, its evidence in words, and a command or call that should do better."""

    verdict: Label
    evidence: str
    remedy: str | None
    rivals: list[RivalError]


class Reading(Struct, frozen=True):
    """How the data was read.

    Attributes:
        source: The file's name, or None for a frame.
        columns: The first few hundred of the `column_count`.
        roles: For those of them that are not plain predictors, what they are or why not.
    """

    source: str | None
    rows: Count
    column_count: Count
    columns: list[ColumnDescription]
    roles: dict[str, str]


class Record(Struct, frozen=True, kw_only=True):
    """A whole model. `columns` are those that `formula` needs, and say how to parse them.

    A new row's interval depends on its `weight_column`, if it has one. `effects` are the
    leading ones of `effect_count`.
    """

    format: str = FORMAT
    version: int = VERSION
    target: Target
    diagnosis: Diagnosis
    performance: Performance
    notes: list[str]
    estimate: Estimate
    columns: list[Column]
    formula: Formula
    residuals: Residuals | None
    reading: Reading
    diagnostics: Diagnostics
    weight_column: Column | None = None
    effects: list[Effect] = []
    effect_count: Count = 0
    training: Training | None = None
    uncertainty: Uncertainty | None = None
    survival: Survival | None = None

    def __post_init__(self) -> None:
        shown, outputs = self.estimate.intercept, self.target.outputs
        classes = list(shown) if isinstance(shown, dict) else None
        expected = self.target.labels if outputs > 1 else None
        if len(self.formula.intercept) != outputs or classes != expected:
            raise ValueError("the intercept does not suit the target")
        if (self.residuals is None) == self.target.is_amount:
            raise ValueError("the residuals do not suit the target")
        strata = len(follow_up.stratum_labels) or 1 if (follow_up := self.target.follow_up) else 0
        if strata != (len(self.survival.log_hazards) if self.survival else 0):
            raise ValueError("the baseline hazards do not suit the target")
        if not self.target.objective.is_settled:
            raise ValueError("the loss lacks its parameter")
        results = self.diagnostics.classes
        if results is not None and len(results.confusion) != len(self.target.classes):
            raise ValueError("the confusion table does not suit the target")
        self.formula.check_columns(self.columns, self.target.offset)
        if self.training is not None:
            self.training.check(self.formula)
        if self.uncertainty is not None:
            self.uncertainty.check(self.formula, len(self.estimate.standard_errors or ()))


def as_builtins(part: object) -> dict[str, object]:
    """A part of the record as plain dictionaries and lists."""
    plain: dict[str, object] = msgspec.to_builtins(part)
    return plain
