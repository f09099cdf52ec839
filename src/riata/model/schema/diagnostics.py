"""The part of the record that the report draws."""

from msgspec import Struct

from riata.generalization.scores.metrics import Calibration
from riata.generalization.scores.ranking import Roc
from riata.model.schema.bounds import Count, Size, check_same_length


class TuningCurve(Struct, frozen=True):
    """Cross-validated error against lam, for one penalty at the chosen degree."""

    penalty: str
    lams: list[float]
    error: list[float]
    standard_error: list[float]
    lam_min: float
    lam_1se: float

    def __post_init__(self) -> None:
        check_same_length(self.lams, self.error, self.standard_error)


class TermPaths(Struct, frozen=True):
    """The standardized coefficients of the leading terms, at each lam."""

    penalty: str
    lams: list[float]
    effects: dict[str, list[float]]

    def __post_init__(self) -> None:
        check_same_length(self.lams, *self.effects.values())


class HeldOutSample(Struct, frozen=True):
    """Some held-out rows, on the scale that was modelled.

    For classes, `actual` is the class's number and `predicted` the probability given to it.
    """

    actual: list[float]
    predicted: list[float]

    def __post_init__(self) -> None:
        check_same_length(self.actual, self.predicted)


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
        check_same_length(self.x, self.y)
        check_same_length(self.grid, self.fitted)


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
        check_same_length(self.confusion, *self.confusion)
        check_same_length(bins.predicted, bins.observed, bins.rows)
        shares = [*bins.predicted, *bins.observed]
        for roc in self.rocs:
            check_same_length(roc.false_positive_rates, roc.true_positive_rates)
            shares += [roc.auc, *roc.false_positive_rates, *roc.true_positive_rates]
        if min(bins.rows, default=0) < 1 or not all(0 <= share <= 1 + 1e-6 for share in shares):
            raise ValueError("a calibration bin or a ROC curve is out of range")


class Lift(Struct, frozen=True):
    """Held-out rows in bands of equal exposure, by predicted rate, as multiples of the mean."""

    predicted: list[float]
    actual: list[float]

    def __post_init__(self) -> None:
        check_same_length(self.predicted, self.actual)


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
