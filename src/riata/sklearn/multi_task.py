"""Several targets that all use the same columns: the engine's `joint=True`."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np

from riata.engine.options import SolveOptions
from riata.sklearn.base import Regressor, with_parameters
from riata.sklearn.elastic_net import FixedNet, TunedNet, enet_path, lasso_path
from riata.sklearn.parameters import RULES, SHARES, Rule
from riata.sklearn.problem import Models, Problem
from riata.support.errors import InputError


class _MultiTask(Regressor):
    fit_intercept: bool
    tol: float

    _several_targets = True

    def _options(self, problem: Problem, l1_ratio: float) -> SolveOptions:
        if problem.y.ndim == 1:
            raise InputError(
                f"For mono-task outputs, use {type(self).__name__.removeprefix('MultiTask')}. "
                "Here y needs a column for each target."
            )
        options = problem.options(l1_ratio, self.fit_intercept, tol=self.tol)
        return options.with_groups(None, True, problem.y.shape[1])

    def _keep_net(self, problem: Problem, model: Models) -> None:
        self._keep(model, problem.dtype, flat_coef=False, flat_intercept=False)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self.n_iter_: Any = 1
        self.dual_gap_: Any = problem.dtype(model.dual_gaps[0])
        centred = problem.y - problem.y.mean(axis=0) * self.fit_intercept
        self.eps_ = self.tol * float(np.vdot(centred, centred))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags


class MultiTaskLasso(_MultiTask, FixedNet):
    """Minimizes ‖Y − XΘ‖²/2n + alpha·Σⱼ‖Θⱼ‖₂, where Θⱼ is column j's coefficients."""

    l1_ratio = 1.0
    path = staticmethod(enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(X, y, sample_weight, self.l1_ratio)


@with_parameters
class MultiTaskElasticNet(MultiTaskLasso):
    """Minimizes ‖Y − XΘ‖²/2n + alpha·(l1_ratio·Σⱼ‖Θⱼ‖₂ + (1 − l1_ratio)/2·‖Θ‖²)."""

    _: KW_ONLY
    l1_ratio: float = 0.5


class MultiTaskLassoCV(_MultiTask, TunedNet):
    """`MultiTaskLasso` at the alpha of least held-out error."""

    path = staticmethod(lasso_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self._tune(X, y, sample_weight, params, np.ones(1))
        return self


@with_parameters
class MultiTaskElasticNetCV(_MultiTask, TunedNet):
    """`MultiTaskElasticNet` at the alpha, and the listed l1_ratio, of least held-out error."""

    _: KW_ONLY
    l1_ratio: Any = 0.5
    verbose: Any = 0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"l1_ratio": SHARES}
    path = staticmethod(enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self.l1_ratio_ = self._tune(X, y, sample_weight, params, np.atleast_1d(self.l1_ratio))
        return self
