"""Minus the log partial likelihood: Σ share·log(denominator) − Σ w·f, both over the events.

Its rows are tied together by their risk sets, so it is first bound to a whole sample.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riata.objective.losses.loss import AbsentOutcomeError, Chain, LogLink, RowCurvature
from riata.support.arrays import Floats, Indices, Mask, as_floats, check_length, place
from riata.support.errors import InputError

if TYPE_CHECKING:  # Their kernels load Numba, which a model that only predicts never needs.
    from riata.design import Sample
    from riata.objective.losses.nested_sets import NestedSets
    from riata.objective.losses.risk_sets import RiskSets
    from riata.objective.losses.risk_tree import RiskTrees
    from riata.objective.losses.running_totals import RunningTotals

TIES = ("efron", "breslow")

# Along a direction, an event counts as the highest at risk if it is within the first share of the
# scores' range, and as above another row if by the second.
_TIE, _CLEAR = 1e-9, 1e-4
# With the scores, these make the eight vectors that share a product.
_STRETCHES = 7


@dataclass(frozen=True, eq=False)
class Cox(LogLink):
    """Proportional hazards, for a y with the columns (time, event) or (start, stop, event).

    Args:
        ties: How events at the same time are counted: "efron" or "breslow".
        strata: A label for each row. Each stratum has a baseline hazard of its own.
    """

    ties: str = "efron"
    strata: ArrayLike | None = field(default=None, repr=False, metadata={"of_rows": True})

    name, title = "cox", "Cox regression"
    sums_over_rows = has_intercept = False
    multiplies = "hazard"
    separates = "some events from the others at risk"
    term_size = 1.0
    LARGEST_SCORE = 700.0

    def __post_init__(self) -> None:
        if not isinstance(self.ties, str) or self.ties not in TIES:
            raise InputError(f'ties is {self.ties!r}. Use "efron" or "breslow".')

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        if y.ndim != 2 or y.shape[1] not in (2, 3):
            raise InputError(
                f"y has shape {y.shape}, but Cox loss needs the columns (time, event) or "
                "(start, stop, event). Use np.column_stack([time, event])."
            )
        events = as_floats(y, "y")[:, -1:].copy()
        _refuse(
            (events[:, 0] != 0) & (events[:, 0] != 1),
            lambda row: f"the event {events[row, 0]:g}",
            "Its last column must be 1 for an event, or 0 for a censored row.",
        )
        return events

    def periods(self, y: NDArray[Any]) -> Floats:
        values, periods = as_floats(y, "y"), np.zeros((len(y), 3))
        periods[:, 0] = values[:, 0] if y.shape[1] == 3 else -np.inf
        periods[:, 1] = values[:, -2]
        start, stop = periods[:, 0], periods[:, 1]
        if y.shape[1] == 2:
            remedy = "Count each time from the start of follow-up."
            _refuse(stop < 0, lambda row: f"the negative time {stop[row]:g}", remedy)
        _refuse(
            stop <= start,
            lambda row: f"the stop {stop[row]:g}, which is not after its start {start[row]:g},",
            "Correct it, or drop that row.",
        )
        if self.strata is not None:
            periods[:, 2] = numbered_strata(self.strata, len(y))[1]
        return periods

    def on(self, sample: Sample) -> PartialLikelihood:
        assert sample.times is not None
        return PartialLikelihood(self.ties, sample.times, sample.targets, sample.row_weights())

    def null_scores(self, mean: Floats) -> Floats:
        return np.zeros(1)

    def check_means(self, mean: Floats, classes: NDArray[Any] | None) -> None:
        if not mean[0] > 0:
            message = "y has no events: every row with weight is censored. Add rows with events."
            raise AbsentOutcomeError(message, mean)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def null_curvature(self, mean: Floats) -> float:
        return float(mean[0])

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return float(np.sqrt(mean[0]))  # A martingale residual's variance is the share of events.

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        raise TypeError(_UNBOUND)

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        raise TypeError(_UNBOUND)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        raise TypeError(_UNBOUND)


_UNBOUND = "Cox loss is not a sum over rows. Bind it to all of them first, with `on`."


class PartialLikelihood(Cox):
    """Cox loss on one sample. Scores must cover all of its rows, in their order."""

    def __init__(self, ties: str, periods: Floats, events: Floats, weights: Floats) -> None:
        from riata.objective.losses.risk_sets import RiskSets

        super().__init__(ties)
        self._weight = weights.sum()
        self.sets = sets = RiskSets.of(
            periods, events[:, 0], weights / self._weight, ties == "efron"
        )
        # A perfect fit leaves only the events themselves at risk, with equal scores.
        own = sets.weights[sets.events]
        remaining = 1 - sets.fraction if len(sets.fraction) else 1
        self._perfect_logs = np.log(np.bincount(sets.moment, own)[sets.moment] * remaining)
        self._per_weight = sets.share / own

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        deviance = np.zeros((*scores.shape[:-2], scores.shape[-1]))
        deviance[..., self.sets.events] = 2 * self._of_events(scores)
        return deviance

    def total_deviance(self, targets: Floats, scores: Floats, weights: Floats) -> Floats:
        return 2 * (self._of_events(scores) @ weights[self.sets.events])

    def _of_events(self, scores: Floats) -> Floats:
        """Half their deviance."""
        flat = scores.reshape(-1, scores.shape[-1])
        logs = self.log_denominators(flat)
        logs -= self._perfect_logs
        logs *= self._per_weight
        logs -= flat.take(self.sets.events, axis=1)
        return logs.reshape(*scores.shape[:-2], logs.shape[1])

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        pulls = self._sums(scores, reuse=True).expected
        np.subtract(targets, pulls, out=pulls)
        return pulls.reshape(scores.shape)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        sums = self._sums(scores)
        return _RiskSetCurvature(sums.expected.reshape(scores.shape), sums, self.sets)

    def perfect_loss(self, targets: Floats) -> Floats:
        loss = np.zeros(targets.shape[-1])
        loss[self.sets.events] = self._per_weight * (self._perfect_logs + np.log(self._weight))
        return loss

    def log_denominators(self, scores: Floats) -> Floats:
        """For each row of `scores` and each event, under weights that sum to 1."""
        return self._sums(scores, expect=False).logs()

    @property
    def chain_order(self) -> Indices | None:
        return None if len(self.sets.late) else self._nested.order

    def chain(self, scores: Floats, least: Floats) -> Chain:
        return self._nested.chain(scores, least)

    @cached_property
    def _nested(self) -> NestedSets:
        from riata.objective.losses.nested_sets import NestedSets

        return NestedSets.of(self.sets)

    def never_rises(self, direction: Floats) -> bool:
        """Whether these changes in the scores lower the loss for ever: each event leads its set."""
        sets = self.sets
        present = sets.last < len(sets.times)
        own, size = direction[present], np.ptp(direction[present])
        lowest = np.full(len(sets.times), np.inf)
        np.minimum.at(lowest, sets.moment, direction[sets.events])
        harm = (own - sets.least_over_periods(lowest)[present]).max()
        gain = (-sets.least_over_periods(-lowest)[present] - own).max()
        return bool(harm <= _TIE * size and gain > _CLEAR * size)

    def _sums(
        self, scores: Floats, reuse: bool = False, expect: bool = True
    ) -> RunningTotals | RiskTrees:
        from riata.objective.losses.risk_tree import RiskTree, RiskTrees
        from riata.objective.losses.running_totals import RunningTotals

        flat = scores.reshape(-1, scores.shape[-1])
        return RunningTotals.if_exact(self.sets, flat, reuse, expect) or RiskTrees(
            [RiskTree(self.sets, line) for line in flat]
        )


@dataclass(frozen=True, slots=True)
class _RiskSetCurvature(RowCurvature):
    """diag(values), less what the rows of each risk set have in common."""

    sums: RunningTotals | RiskTrees
    sets: RiskSets

    couples_rows = True

    def at(self, lam: int) -> Self:
        return type(self)(self.values[lam], self.sums.at(lam), self.sets)

    def probes(self, scores: Floats) -> Floats | None:
        """Risk sets change slowly: so the scores, and the rows that end in each stretch of time."""
        sets = self.sets
        if len(sets.late) or sets.closes.sum() > 1:
            return None
        stretch = sets.last.astype(np.intp) * _STRETCHES // len(sets.times)
        return np.vstack([scores - scores.mean(), stretch == np.arange(_STRETCHES)[:, None]])

    def product(self, weights: Floats) -> Callable[[Floats], Floats]:
        def multiply(change: Floats) -> Floats:
            change = np.ascontiguousarray(change)
            self.sums.bend(change.reshape(-1, len(weights)))
            return change

        return multiply


def numbered_strata(strata: ArrayLike, rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct labels, sorted, and each row's place among them."""
    labels = np.asarray(strata)
    if labels.ndim != 1:
        raise InputError(f"strata has shape {labels.shape}. Give one label for each row of X.")
    check_length(labels, "strata", rows)
    if labels.dtype == object:
        kind = str if any(isinstance(label, str) for label in labels) else (int, float, np.generic)
        usable = np.array([isinstance(label, kind) and label == label for label in labels])
    else:
        usable = labels == labels
    if not usable.all():
        raise InputError(
            f"strata has no label{place(int(usable.argmin()))}. Give it one like the rest."
        )
    return np.unique(labels, return_inverse=True)


def _refuse(wrong: Mask, what: Callable[[int], str], remedy: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(f"y has {what(row)}{place(row)}. {remedy}")
