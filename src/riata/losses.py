"""Losses that take parameters, for `loss=`; and the figures of survival analysis."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.engine.results import Solution
from riata.generalization.scores.survival import (
    BaselineHazard,
    KaplanMeier,
    baseline_hazard,
    concordance,
    kaplan_meier,
)
from riata.objective.losses import LOSSES
from riata.objective.losses.cox import Cox
from riata.objective.losses.negative_binomial import NegativeBinomial
from riata.objective.losses.robust import Huber, Quantile
from riata.objective.losses.tweedie import Tweedie
from riata.support.arrays import Floats
from riata.support.errors import InputError

__all__ = [
    "BaselineHazard",
    "Cox",
    "Huber",
    "KaplanMeier",
    "NegativeBinomial",
    "Quantile",
    "SurvivalCurves",
    "Tweedie",
    "baseline_hazard",
    "concordance",
    "kaplan_meier",
]


class SurvivalCurves:
    """A Cox fit with the baseline hazard of the rows that it was fitted to."""

    def __init__(
        self,
        fit: Solution,
        X: Any,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        if (
            not isinstance(loss := getattr(fit, "fitted_loss", None), Cox)
            or type(fit) is not Solution
        ):
            raise InputError('Survival curves need one fit with loss="cox", such as path[i].')
        self._linear = replace(fit, fitted_loss=LOSSES["squared"])  # It predicts the scores.
        self.baseline = baseline_hazard(y, self._linear.predict(X, offset), weights, loss)

    @property
    def times(self) -> Floats:
        """The event times, at which the curves step down."""
        return np.unique(self.baseline.times[np.isfinite(self.baseline.log_hazard)])

    def predict(
        self,
        X: Any,
        times: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Floats:
        """Each row's chance of no event by each of `times`, as (rows, times)."""
        moments = self.times if times is None else times
        return self.baseline.survival(self._linear.predict(X, offset), moments, strata)
