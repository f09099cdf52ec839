"""Poisson, gamma and Tweedie regression: half the mean deviance + `ElasticNet`'s penalty."""

import math
from dataclasses import KW_ONLY, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import d2_tweedie_score

from riata.objective.losses import LOSSES, Loss
from riata.objective.losses.loss import LogLink
from riata.objective.losses.tweedie import IdentityLinkTweedie, PowerVariance
from riata.sklearn.base import Regressor, with_parameters
from riata.sklearn.likelihood import SHARED_SOLVERS, solve_finitely
from riata.sklearn.parameters import RULES, Rule, one_of
from riata.support.errors import InputError

_NAMED_POWERS = {1: "poisson", 2: "gamma"}


@with_parameters
class _Family(Regressor):
    _: KW_ONLY
    alpha: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    solver: str = "lbfgs"
    max_iter: int = 100
    tol: float = 1e-4
    warm_start: bool = False
    verbose: int = 0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"solver": one_of(*SHARED_SOLVERS)}

    @property
    def _power(self) -> float:
        """The variance grows as the mean to this power."""
        raise NotImplementedError

    def _loss(self) -> Loss:
        name = _NAMED_POWERS.get(self._power)  # type: ignore[call-overload]
        return LOSSES[name] if name else PowerVariance(self._power)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem, loss = self._problem(X, y, sample_weight), self._loss()
        loss.encode(problem.y, None)
        options = replace(
            problem.options(self.l1_ratio, self.fit_intercept, tol=self.tol), loss=loss
        )
        if self.fit_intercept:
            loss.check_means(problem.sample.row_weights() @ problem.sample.targets, None)
        model = solve_finitely(problem, options, np.array([self.alpha], dtype=np.float64))
        self._keep_regression(problem, model, self.fit_intercept)
        self.n_iter_, self.solver_ = 1, self.solver
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self._scores(X)
        if isinstance(self._loss(), LogLink):
            np.exp(scores, out=scores)
        return scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that is explained."""
        means = self.predict(X)
        return float(d2_tweedie_score(y, means, sample_weight=sample_weight, power=self._power))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = bool(_IS_NUMBER.allows(self._power) and self._power > 0)
        return tags


_IS_NUMBER = Rule("a finite number", lambda v: isinstance(v, Real) and math.isfinite(v))


class PoissonRegressor(_Family):
    """For counts, with a log link."""

    _power = 1


class GammaRegressor(_Family):
    """For positive amounts, with a log link."""

    _power = 2


@with_parameters
class TweedieRegressor(_Family):
    """For any `power`. At 0 with the identity link it is least squares.

    Otherwise the loss is convex only with a log link and a power from 1 to 2, and any other fit
    may be a local minimum.
    """

    _: KW_ONLY
    power: float = 0.0
    link: str = "auto"

    _rules: ClassVar[dict[str, Rule]] = _Family._rules | {
        "power": _IS_NUMBER,
        "link": one_of("auto", "identity", "log"),
    }

    @property
    def _power(self) -> float:
        return self.power

    def _loss(self) -> Loss:
        if self.link == "log" or (self.link == "auto" and self.power > 0):
            return super()._loss()
        if self.power != 0 and not self.fit_intercept:
            raise InputError(
                f"The identity link with power={self.power:g} needs positive means, which only an "
                'intercept assures. Use fit_intercept=True, or link="log".'
            )
        return IdentityLinkTweedie(self.power) if self.power else LOSSES["squared"]
