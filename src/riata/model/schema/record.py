"""Everything that a fitted model knows. The model file is this record as JSON."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from riata.generalization.scores.intervals import Residuals
from riata.generalization.scores.metrics import Calibration
from riata.generalization.scores.ranking import Roc
from riata.generalization.scores.verdict import Label
from riata.model.schema.effects import Effect
from riata.model.schema.formula import Formula
from riata.model.schema.survival import Survival
from riata.model.schema.target import Target
from riata.model.schema.training import Training, Uncertainty
from riata.tables import Column, ColumnDescription

FORMAT = "riata-model"
VERSION = 2

Count = Annotated[int, Meta(ge=0, le=2**53)]
Size = Annotated[float, Meta(ge=0)]
# One number, or under multinomial loss one for each class.
Coefficient = float | dict[str, float]


def _same_length(*lists: object) -> None:
    if len({len(each) for each in lists if isinstance(each, list)}) > 1:
        raise ValueError("lists that belong together differ in length")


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


class TuningCurve(Struct, frozen=True):
    """Cross-validated error against lam, for one penalty at the chosen degree."""

    penalty: str
    lams: list[float]
    error: list[float]
    standard_error: list[float]
    lam_min: float
    lam_1se: float

    def __post_init__(self) -> None:
        _same_length(self.lams, self.error, self.standard_error)


class TermPaths(Struct, frozen=True):
    """The standardized coefficients of the leading terms, at each lam."""

    penalty: str
    lams: list[float]
    effects: dict[str, list[float]]

    def __post_init__(self) -> None:
        _same_length(self.lams, *self.effects.values())


class HeldOutSample(Struct, frozen=True):
    """Some held-out rows, on the scale that was modelled.

    For classes, `actual` is the class's number and `predicted` the probability given to it.
    """

    actual: list[float]
    predicted: list[float]

    def __post_init__(self) -> None:
        _same_length(self.actual, self.predicted)


class FittedCurve(Struct, frozen=True):
    """Some training rows, and the fitted mean along the strongest numeric predictor.

    Unless the predictor is `alone`, the others are held at their average; under squared loss
    `y` is then adjusted for them too (a partial residual).
    """

    name: str
    alone: bool
    x: list[float]
    y: list[float]
    grid: list[float]
    fitted: list[float]

    def __post_init__(self) -> None:
        _same_length(self.x, self.y)
        _same_length(self.grid, self.fitted)


class ClassResults(Struct, frozen=True):
    """Held-out results for classes. `confusion` has actual classes down and predicted across.

    With two classes, the curves are for the second. With more, there is a ROC curve for each
    class, and calibration is of the likeliest class.
    """

    rocs: list[Roc]
    calibration: Calibration
    confusion: list[list[Count]]

    def __post_init__(self) -> None:
        bins = self.calibration
        _same_length(self.confusion, *self.confusion)
        _same_length(bins.predicted, bins.observed, bins.rows)
        shares = [*bins.predicted, *bins.observed]
        for roc in self.rocs:
            _same_length(roc.false_positive_rates, roc.true_positive_rates)
            shares += [roc.auc, *roc.false_positive_rates, *roc.true_positive_rates]
        if min(bins.rows, default=0) < 1 or not all(0 <= share <= 1 + 1e-6 for share in shares):
            raise ValueError("a calibration bin or a ROC curve is out of range")


class Lift(Struct, frozen=True):
    """Held-out rows in bands of equal exposure, by predicted rate, as multiples of the mean."""

    predicted: list[float]
    actual: list[float]

    def __post_init__(self) -> None:
        _same_length(self.predicted, self.actual)


class Diagnostics(Struct, frozen=True):
    """What the report draws, each in bounded size.

    `shape_errors` are the held-out errors of the shapes that the automatic model chose among.
    """

    tuning: list[TuningCurve]
    degree_errors: dict[int, float]
    paths: TermPaths | None
    heldout: HeldOutSample
    curve: FittedCurve | None
    classes: ClassResults | None
    shape_errors: dict[str, Size] = {}
    lift: Lift | None = None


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
