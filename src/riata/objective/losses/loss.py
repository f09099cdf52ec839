"""What a loss provides: its value, its derivatives, its null fit and a few traits.

Scores f, targets y and means μ have the axes (..., outputs, rows). Nothing outside this folder
needs to know a loss by its name.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats, Indices, Mask, per_row, place
from riata.support.checks import as_number
from riata.support.errors import InputError

if TYPE_CHECKING:  # It loads Numba, which a model that only predicts never needs.
    from riata.design import Sample

# The mean that stands in for an outcome which some rows lack: unlikely, but not impossible.
UNLIKELY = 1e-9


class AbsentOutcomeError(InputError):
    """The rows lack a class, or any event. `mean` is that of their targets."""

    def __init__(self, message: str, mean: Floats) -> None:
        super().__init__(message)
        self.mean = mean

    def __reduce__(self) -> tuple[type[Self], tuple[str, Floats]]:
        return type(self), (str(self), self.mean)


@dataclass(frozen=True, slots=True)
class RowCurvature:
    """∂²L/∂f² in each row, where each output bends on its own."""

    values: Floats

    # If so, `diagonal` is only a bound, and `product` alone is exact.
    couples_rows: ClassVar[bool] = False

    def at(self, lam: int) -> Self:
        return type(self)(self.values[lam])

    def diagonal(self) -> Floats:
        return self.values

    def probes(self, scores: Floats) -> Floats | None:
        """If it `couples_rows`: a few changes in the scores that show nearly all of that."""
        return None

    def factors(self) -> Floats:
        """The v with ∂²L/∂fₖ∂fₘ = −vₖvₘ for two different classes, at one lam."""
        return np.zeros(self.values.shape)

    def product(self, weights: Floats) -> Callable[[Floats], Floats]:
        """Multiplies a change in the scores, which it overwrites, by weights·∂²L/∂f²."""
        weighted = self.values * weights
        return lambda change: np.multiply(change, weighted, out=change)


class Chain(NamedTuple):
    """The curvature of coupled rows as D·(I − FB), for each lam, with the rows in a set order.

    B is a running mean from the last row, mᵢ = mᵢ₊₁ + backwardᵢ·(eᵢ − mᵢ₊₁), and F from the first.
    Each pair of `links` adds κ·(m_first − m_second)² to the quadratic form.
    """

    diagonal: Floats  # D, with the rows' weights in it
    backward: Floats
    forward: Floats
    links: Indices  # (pairs, 2)
    strengths: Floats  # (lams, pairs, 3): κ; and what a unit of that gap adds to F at either row


class Loss(ABC):
    """The traits below are what the rest of Riata asks of a loss.

    Attributes:
        title: The model in words.
        quadratic: L = (y − f)²/2, so moments suffice, and y may hold several separate targets.
        classifies: y holds labels.
        score_per_class: Each class has a score, and only their differences matter.
        has_dispersion: The scatter of y is not fixed by its mean, and must be estimated.
        least_mean: No prediction is below this.
        multiplies: What e to the power of a coefficient multiplies, if anything.
        separates: What columns can separate, so that no unpenalized fit exists.
        forbids, requirement: What an `invalid` target is, and the rule that it breaks.
        term_size: A size, beside a perfect fit's loss, of terms that cancel in the deviance.
        sums_over_rows: Each row has a loss of its own, so rows can be read in blocks.
        has_intercept: If not, adding the same to every score changes nothing.
        is_likelihood: Its curvature gives standard errors.
        is_smooth: It has a derivative everywhere, as Newton's steps need.
        null_from_mean: The best constant fit follows from the targets' mean.
        estimates: The parameter that is estimated from the data if it is None.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    quadratic: ClassVar[bool] = False
    classifies: ClassVar[bool] = False
    score_per_class: ClassVar[bool] = False
    has_dispersion: ClassVar[bool] = False
    least_mean: ClassVar[float] = -np.inf
    multiplies: ClassVar[str | None] = None
    separates: ClassVar[str | None] = None
    forbids: ClassVar[str] = ""
    requirement: ClassVar[str] = ""
    term_size: ClassVar[float] = 0.0
    sums_over_rows: ClassVar[bool] = True
    has_intercept: ClassVar[bool] = True
    is_likelihood: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = True
    null_from_mean: ClassVar[bool] = True
    estimates: ClassVar[str] = ""

    @property
    def parameters(self) -> dict[str, Any]:
        """As plain values. Those that belong to particular rows are left out."""
        fields = getattr(self, "__dataclass_fields__", {}).values()
        return {f.name: getattr(self, f.name) for f in fields if not f.metadata.get("of_rows")}

    def with_parameters(self, parameters: Mapping[str, Any]) -> Self:
        if unknown := parameters.keys() - self.parameters.keys():
            raise InputError(f"{self.name} loss has no parameter {min(unknown)!r}.")
        return type(self)(**{**self.parameters, **parameters})

    @property
    def is_settled(self) -> bool:
        return not self.estimates or getattr(self, self.estimates) is not None

    @property
    def estimated(self) -> float:
        """The value of the parameter that it `estimates`."""
        value: float | None = getattr(self, self.estimates)
        if value is None:
            raise InputError(f"{self.name} loss needs its {self.estimates} here. Give it one.")
        return value

    def estimating_terms(self, value: float, targets: Floats, scores: Floats) -> Floats:
        """For each row. Their mean is 0 at the estimate, and positive for a smaller `value`."""
        raise NotImplementedError

    def estimate_range(self, targets: Floats) -> tuple[float, float]:
        """The least and the greatest estimate to allow, given some typical targets."""
        raise NotImplementedError

    def periods(self, y: NDArray[Any]) -> Floats | None:
        """The `Sample.times` in the caller's y, if it has any."""
        return None

    def on(self, sample: "Sample") -> "Loss":
        """The loss to use on all the rows of a sample: itself, if it `sums_over_rows`."""
        return self

    @property
    def chain_order(self) -> Indices | None:
        """Once bound: the order of the rows in its `chain`, if it has one."""
        return None

    def chain(self, scores: Floats, least: Floats) -> Chain:
        """Near the curvature at (lams, rows) scores, with each row's own raised to the `least`."""
        raise NotImplementedError

    def never_rises(self, direction: Floats) -> bool:
        """In place of `orderings`, once bound: whether this change in the scores separates."""
        raise NotImplementedError

    def invalid(self, y: Floats) -> Mask:
        """The numbers that cannot be targets."""
        return np.zeros(len(y), dtype=np.bool_)

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        """The caller's y as (rows, outputs) targets. `classes` is given if the loss classifies."""
        values = per_row(y, "y", len(y))
        if (wrong := self.invalid(values)).any():
            row = int(wrong.argmax())
            raise InputError(
                f"y has the {self.forbids} {values[row]:g}{place(row)}. "
                'Correct it, or use loss="squared".'
            )
        return values[:, None]

    @abstractmethod
    def mean(self, scores: Floats) -> Floats:
        """μ(f), the prediction. May overwrite `scores`."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """The scores that give `mean`."""

    @abstractmethod
    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        """Each row's loss above that of a perfect fit, doubled; summed over the outputs."""

    def total_deviance(self, targets: Floats, scores: Floats, weights: Floats) -> Floats:
        return self.deviance(targets, scores) @ weights

    @abstractmethod
    def pull(self, targets: Floats, scores: Floats) -> Floats:
        """−∂L/∂f. May overwrite `scores`."""

    @abstractmethod
    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        """∂²L/∂f². May overwrite `scores`."""

    def cautious_curvature(self, targets: Floats, scores: Floats, caution: float) -> RowCurvature:
        """For steps, which a row that pulls but does not bend would make endless."""
        return self.curvature(targets, scores)

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """How y scatters about its mean, up to the dispersion."""

    def perfect_loss(self, targets: Floats) -> Floats:
        """Each row's loss under a perfect fit."""
        return np.zeros(targets.shape[-1])

    def orderings(self, targets: Floats) -> tuple[Indices, Indices, Indices]:
        """If the loss `separates`: rows, and for each an output `higher` and one `lower`.

        Scores can move for ever without raising the loss if in each of these rows the higher one
        gains no less than the lower. Output −1 stands for a score that never moves. Here the
        targets have the axes (rows, outputs).
        """
        raise NotImplementedError

    def null_scores(self, mean: Floats) -> Floats:
        """The best constant scores, given the targets' mean. They are always finite."""
        return self.link(np.where(mean > self.least_mean, mean, self.least_mean + UNLIKELY))

    def null_curvature(self, mean: Floats) -> float:
        """How much the loss bends at the null fit, given the targets' mean."""
        return float(
            self.curvature(mean[:, None], self.null_scores(mean)[:, None]).diagonal().max()
        )

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        """How the pull varies over the rows of the null fit, given how the targets do."""
        return float(spread.min() or mean.max() or 1.0)

    def outcome_shares(self, mean: Floats) -> Floats:
        """From the targets' mean, figures that are all positive if the null fit is finite."""
        return mean - self.least_mean

    def check_means(self, mean: Floats, classes: NDArray[Any] | None) -> None:
        """Refuse targets whose weighted means leave the intercept with no finite optimum."""
        shares = self.outcome_shares(mean)
        if shares.min() > 0:
            return
        message = "Every count in y is 0, so no rate can be estimated. Add rows with events."
        if self.classifies:
            message = f"Every share in y with weight is {mean[0]:g}. Add rows with other outcomes."
        if classes is not None:
            message = (
                f"Class {classes.tolist()[np.argmin(shares)]!r} has no rows of positive weight "
                "to train on. Add rows of that class, or remove it from y."
            )
        raise AbsentOutcomeError(message, mean)


def optional_positive(value: float | None, name: str) -> float | None:
    if value is not None and (value := as_number(value, name)) <= 0:
        raise InputError(f"{name} is {value:g}. Use a positive value, or None to estimate it.")
    return value


class CanonicalLoss(Loss):
    """A likelihood with its canonical link: the pull is y − μ, and the curvature y's variance."""

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        mean = self.mean(scores)
        return np.subtract(targets, mean, out=mean)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        return RowCurvature(self.variance(self.mean(scores)))

    def cautious_curvature(self, targets: Floats, scores: Floats, caution: float) -> RowCurvature:
        """No less than that share of each row's pull."""
        if not caution:
            return self.curvature(targets, scores)
        mean = self.mean(scores)
        return self._at_least(mean, caution * np.abs(targets - mean))

    def _at_least(self, mean: Floats, least: Floats) -> RowCurvature:
        return RowCurvature(np.maximum(self.variance(mean), least))


class IdentityLink(Loss):
    """μ = f, and by default a scatter that does not depend on it."""

    def mean(self, scores: Floats) -> Floats:
        return scores

    def link(self, mean: Floats) -> Floats:
        return mean

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)


class LogLink(Loss):
    """μ = eᶠ, so effects multiply and no prediction is negative."""

    least_mean = 0.0
    # e³⁰⁰ exceeds any measurement, yet its square is finite: a wild step is rejected, not NaN.
    LARGEST_SCORE: ClassVar[float] = 300.0

    def mean(self, scores: Floats) -> Floats:
        return np.exp(np.minimum(scores, self.LARGEST_SCORE, out=scores), out=scores)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)
