"""A regressor and a classifier with Riata's own options and penalty scale."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from riata.generalization.tuning.cross_validation import cross_validate
from riata.objective.losses import LOSSES, Loss
from riata.regression.calls import solve
from riata.sklearn.base import Classifier, LinearModel, Regressor, with_parameters
from riata.sklearn.parameters import RULES, Rule, one_of
from riata.sklearn.problem import Problem
from riata.sklearn.tuning import Metadata, Tuned
from riata.support.errors import InputError

_FOR_NUMBERS = {
    n: loss for n, loss in LOSSES.items() if loss.sums_over_rows and not loss.classifies
}


@with_parameters
class _Native(Tuned, LinearModel):
    lam: float | None = None
    _: KW_ONLY
    l1_ratio: float = 1.0
    penalty_weights: Any = None
    bounds: Any = None
    intercept: bool = True
    standardize: bool = True
    tol: float = 1e-6
    cv: Any = 10
    rule: str = "min"
    lams: Any = None
    seed: int = 0

    @property
    def penalty(self) -> str:
        """By this name `SelectFromModel` knows to keep every nonzero coefficient of a lasso."""
        return {0.0: "l2", 1.0: "l1"}.get(self.l1_ratio, "elasticnet")

    def _solve(self, problem: Problem, params: Metadata, loss: str | Loss) -> None:
        shared = ("l1_ratio", "penalty_weights", "bounds", "intercept", "standardize", "tol")
        options = {name: getattr(self, name) for name in shared}
        options |= {"loss": loss, "weights": problem.sample.weights}
        for_splitter, X, y = self._routed(problem.sample.weights, params)[0], problem.X, problem.y
        self.cross_validation_ = None
        if self.lam is not None:
            self.solution_ = solve(X, y, self.lam, **options)
        elif len(y) == 1:
            raise InputError(
                "Cross-validation cannot be done with 1 sample. Give lam, or add rows."
            )
        else:
            folds = self.cv
            if isinstance(folds, (Integral, str)) and for_splitter:
                raise InputError("groups needs a splitter that uses them, such as cv=GroupKFold().")
            if not isinstance(folds, (Integral, str)):
                folds = self._splits(problem, for_splitter)
            result = cross_validate(X, y, folds, self.lams, self.seed, **options)
            result.path.source = None  # A fitted estimator should not keep X alive.
            self.cross_validation_ = result
            self.solution_ = result.path[getattr(result, f"index_{self.rule}")]
        self.coef_, self.intercept_ = self.solution_.coef.T, self.solution_.intercept
        self.lam_, self.violation_ = self.solution_.lam, self.solution_.violation


@with_parameters
class RiataRegressor(Regressor, _Native):
    """`riata.solve` at `lam`; without one, at the lam that `riata.cross_validate` chooses.

    Each fold standardizes on its own training rows, and coefficients are in X's units.

    Args:
        cv: A count of shuffled folds, "loo", a scikit-learn splitter or its splits.
        rule: "min" for the least held-out error; "1se" for the largest lam within one standard
            error of that.
        loss: "squared", or another loss for numbers, such as "poisson" or `Quantile(0.9)`.

    The other arguments are those of `riata.cross_validate`. Fitting sets `coef_`, `intercept_`,
    `lam_`, `violation_`, and the engine's results `solution_` and `cross_validation_`.
    """

    _: KW_ONLY
    loss: str | Loss = "squared"

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "loss": one_of(*_FOR_NUMBERS)
        | Rule("such a loss as an object", lambda v: isinstance(v, Loss) and v.name in _FOR_NUMBERS)
    }

    @property
    def _several_targets(self) -> bool:
        return self.loss == "squared"

    @property
    def _loss_name(self) -> str:
        return self.loss.name if isinstance(self.loss, Loss) else self.loss

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self._solve(self._problem(X, y, sample_weight, self._loss_name), params, self.loss)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self._scores(X)
        return self.solution_.fitted_loss.mean(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = any(
            self._loss_name == name and loss.least_mean == 0 for name, loss in LOSSES.items()
        )
        return tags


class RiataClassifier(Classifier, _Native):
    """As `RiataRegressor`, with logistic or multinomial loss and stratified folds."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        problem = self._problem(X, y, sample_weight)
        self._solve(problem, params, problem.loss)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self
