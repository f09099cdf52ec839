"""What is kept of the training rows, so that later ones can be explained and compared."""

from typing import Any

import numpy as np
from msgspec import Struct

from riata.features.expansion import Predictors
from riata.model.schema.formula import Formula
from riata.support.arrays import Floats, Indices
from riata.tables import Column


class Distribution(Struct, frozen=True, omit_defaults=True):
    """How the rows spread over one of the formula's inputs, counting numbers and then categories.

    A category's bins are its slots. A number's end at each of `cuts`; then come one for larger
    values and one for gaps.
    """

    input: int
    shares: list[float]
    cuts: list[float] = []

    def bins(self, predictors: Predictors) -> Indices:
        """Each row's bin."""
        if (category := self.input - predictors.numbers.shape[1]) >= 0:
            return predictors.slots[:, category]
        x = predictors.numbers[:, self.input]
        return np.searchsorted(self.cuts, x) + np.isnan(x)


class Training(Struct, frozen=True):
    """How the model was asked for, and what its rows were like.

    Attributes:
        options: The keywords of `fit` that were given, other than paths and machines.
        roles: How the target, the weights and the like were read.
        constant_scores: Those of the model with no predictors.
        rows: How many rows the figures below come from.
        centres: By group of terms, the mean of what it adds to each score. A group that is not
            listed is at its mean where its number is.
    """

    options: dict[str, Any]
    roles: dict[str, Column]
    constant_scores: list[float]
    rows: int
    centres: dict[int, list[float]]
    distributions: list[Distribution]

    def check(self, formula: Formula) -> None:
        """Raise a ValueError unless it suits the formula."""
        bins = [0] * len(formula.numbers) + [len(each.effects) for each in formula.categories]
        groups = len(bins) + len(formula.sparse) + len(formula.pairs)
        outputs = len(formula.intercept)
        sound = {len(each) for each in (self.constant_scores, *self.centres.values())} == {outputs}
        sound &= all(0 <= group < groups for group in self.centres) and self.rows > 0
        for each in self.distributions:
            sound = sound and 0 <= each.input < len(bins) and min(each.shares, default=-1) >= 0
            sound = sound and len(each.shares) == (bins[each.input] or len(each.cuts) + 2)
        if not sound or "target" not in self.roles:
            raise ValueError("the training rows' summary does not match the formula")


class Uncertainty(Struct, frozen=True, omit_defaults=True):
    """How far the coefficients of an unpenalized fit would move with other rows.

    Take a row of the formula's terms and then a 1, and multiply it by `root` to get z. Over the
    training rows, Σ weight·curvature·zzᵀ is the identity.

    Attributes:
        noise: The standard deviation of a row of weight 1. It is 1 where the loss fixes it.
        covariance: Of the intercept and the displayed terms that have a standard error. None for
            rows in a series, whose errors are estimated one at a time.
        robust: S, if the variance of a score is zᵀSz rather than noise²·zᵀz.
        usual_weight: For a row whose weight is not given, or says nothing of its precision.
        weights_at: With one number as the predictor, some of its values and their rows' weights.
    """

    root: list[list[float]]
    noise: float
    covariance: list[list[float]] | None = None
    robust: list[list[float]] | None = None
    usual_weight: float = 1.0
    weights_at: list[tuple[float, float]] = []

    def check(self, formula: Formula, shown: int) -> None:
        """Raise a ValueError unless it suits the formula and so many shown terms."""
        size = len(self.root[0]) if self.root else 0
        shapes = (
            (self.root, (len(formula.coefs()) + 1, size)),
            (self.covariance, (shown + 1, shown + 1)),
            (self.robust, (size, size)),
        )
        weights = [self.usual_weight, *(weight for _, weight in self.weights_at)]
        if min(weights) <= 0 or any(m is not None and np.shape(m) != to for m, to in shapes):
            raise ValueError("the covariance does not match the formula")

    def score_variances(self, z: Floats) -> Floats:
        if self.robust is None:
            return np.asarray(self.noise**2 * np.vecdot(z, z))
        return np.asarray(np.maximum(np.vecdot(z @ np.array(self.robust), z), 0))

    def weights_for(self, x: Floats) -> Floats:
        """Between the standards, as a power of x if they are all positive, so 1/x² is exact."""
        if not self.weights_at:
            return np.full(x.shape, self.usual_weight)
        places, weights = np.array(self.weights_at).T
        if places[0] > 0:
            x, places = np.log(np.maximum(x, places[0])), np.log(places)
        return np.asarray(np.exp(np.interp(x, places, np.log(weights))))
