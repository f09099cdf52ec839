"""The figures of a fitted model, by name."""

from riata.model.display.wording import ratio
from riata.model.schema.effects import Effect
from riata.model.schema.record import Coefficient, Record
from riata.model.use import bands
from riata.support.errors import InputError


class Figures:
    """The part of `Model` that only reads its `record`."""

    record: Record

    @property
    def coefficients(self) -> dict[str, Coefficient]:
        """Each term's coefficient in the original units; with several classes, one for each."""
        return dict(self.record.estimate.coefficients)

    @property
    def intercept(self) -> Coefficient:
        return self.record.estimate.intercept

    @property
    def standard_errors(self) -> dict[str, float] | None:
        """Only an unpenalized fit of a stated degree has them. Otherwise they would mislead."""
        return self.record.estimate.standard_errors

    def confidence_intervals(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """For each term that has a standard error, or an interval that allows for its selection."""
        if (selected := self.record.estimate.selection_intervals) is not None:
            if level != bands.USUAL_LEVEL:
                raise InputError("Intervals after selection are kept at the level 0.95 only.")
            return {name: (each.lower, each.upper) for name, each in selected.items()}
        estimate, reach = self.record.estimate, bands.t_margin(self.record, level)
        if estimate.standard_errors is None:
            raise InputError(
                "Confidence intervals need standard errors: fit with --penalty none and a "
                "--degree, "
                "or for a lasso with --selection-intervals."
            )
        return {
            name: (value - reach * error, value + reach * error)
            for name, error in estimate.standard_errors.items()
            if isinstance(value := estimate.coefficients[name], float)
        }

    @property
    def odds_ratios(self) -> dict[str, float | None] | None:
        """For two classes, what one more unit of each term multiplies the odds by."""
        return self.ratios if self.record.target.objective.multiplies == "odds" else None

    @property
    def ratios(self) -> dict[str, float | None] | None:
        """If effects multiply, e to each coefficient: hazard ratios, say, or relativities."""
        target, terms = self.record.target, self.record.estimate.coefficients
        multiplies = target.objective.multiplies and target.outputs == 1
        return {name: ratio(c) for name, c in terms.items()} if multiplies else None

    @property
    def effects(self) -> list[Effect]:
        """The leading columns and pairs, largest first: each with a `name`, `size` and `phrase`."""
        return list(self.record.effects)

    @property
    def stability(self) -> dict[str, float] | None:
        """With `stability=N`, the share of subsamples in which the lasso selected each term."""
        shares, terms = self.record.estimate.stability, self.record.estimate.coefficients
        return None if shares is None else dict.fromkeys(terms, 0.0) | shares

    @property
    def penalty(self) -> str:
        return self.record.estimate.penalty

    @property
    def lam(self) -> float:
        return self.record.estimate.lam

    @property
    def degree(self) -> int:
        return self.record.estimate.degree

    @property
    def violation(self) -> float:
        """The certificate of the final fit: the largest breach of the optimality conditions."""
        return self.record.estimate.violation

    @property
    def loss(self) -> str:
        return self.record.target.loss

    @property
    def train_error(self) -> float:
        return self.record.performance.train_error

    @property
    def heldout_error(self) -> float | None:
        """The MSE, or mean deviance, of the whole procedure on rows that it never saw."""
        return self.record.performance.heldout_error

    @property
    def verdict(self) -> str:
        """One of "underfit", "good", "overfit" and "no signal"."""
        return self.record.diagnosis.verdict

    @property
    def notes(self) -> list[str]:
        """What was skipped, assumed, set aside or filled in."""
        return list(self.record.notes)

    @property
    def covariance(self) -> dict[str, dict[str, float]]:
        """Of an unpenalized fit's "(intercept)" and terms, by the method of its standard errors."""
        matrix = bands.require_uncertainty(self.record).covariance or []
        names = ["(intercept)", *(self.standard_errors or ())]
        return {n: dict(zip(names, row, strict=True)) for n, row in zip(names, matrix, strict=True)}
