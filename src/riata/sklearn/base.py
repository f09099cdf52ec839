"""What every estimator shares: checking its inputs, keeping its model, and predicting."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from riata.design import as_matrix
from riata.design.sample import check_finite
from riata.engine.inputs import classes_of
from riata.objective.losses import LOSSES
from riata.sklearn.parameters import RULES, Rule, check_parameters
from riata.sklearn.problem import Models, Problem, warn_of
from riata.support.errors import InputError
from riata.support.thread_limits import allowed_threads, thread_limit

Class = TypeVar("Class")
Method = TypeVar("Method", bound=Callable[..., Any])

_SPARSE_FORMATS = ("csr", "csc", "coo")


@dataclass_transform(eq_default=False)
def with_parameters(cls: type[Class]) -> type[Class]:
    """Give an estimator the constructor that scikit-learn expects: it only stores its arguments."""
    return dataclass(eq=False, repr=False)(cls)


def within_n_jobs(fit: Method) -> Method:
    """Take at most `n_jobs` threads. −1, like None, is all that are allowed; −2 is one fewer."""

    @wraps(fit)
    def limited(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if (count := self.n_jobs) is None:
            return fit(self, *arguments, **keywords)
        check_parameters(type(self).__name__, {"n_jobs": count}, RULES)
        with thread_limit(count if count > 0 else max(allowed_threads() + 1 + count, 1)):
            return fit(self, *arguments, **keywords)

    return cast(Method, limited)


def is_plain(X: Any) -> bool:
    """Whether X needs none of scikit-learn's validation, which takes longer than a small fit."""
    if type(X) is not np.ndarray and not (sparse.issparse(X) and X.format in _SPARSE_FORMATS):
        return False
    return bool(X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape)


def _unwrapped(X: Any) -> tuple[Any, list[str] | None]:
    """The values and names of an ordinary pandas frame of numbers; any other X as it is."""
    if _is_pandas(X, "DataFrame") and all(map(_is_number, X.dtypes)):
        names = X.columns.tolist()
        if all(type(name) is str for name in names) and len(set(names)) == len(names):
            return X.to_numpy(), names
    return X, None


def _is_pandas(value: Any, kind: str) -> bool:
    return type(value) is getattr(sys.modules.get("pandas"), kind, None)


def _is_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu"


class LinearModel(BaseEstimator):
    _rules: ClassVar[dict[str, Rule]] = RULES

    @property
    def _several_targets(self) -> bool:
        return False

    def _checked(self, X: Any, y: Any, numeric: bool) -> tuple[Any, NDArray[Any]]:
        """The engine finds any NaN in X during its own pass."""
        kind, state = type(self), self.__dict__
        # Parameters still at their defaults need no check.
        changed = {name: v for name, v in state.items() if v is not getattr(kind, name, v)}
        check_parameters(kind.__name__, changed, self._rules)
        values, names = _unwrapped(X)
        if _is_pandas(y, "Series") and isinstance(y.dtype, np.dtype):
            y = y.to_numpy()
        if (
            is_plain(values)
            and type(y) is np.ndarray
            and y.dtype.kind in ("fiub" if numeric else "fiubU")
            and (y.ndim == 1 or (y.ndim == 2 and self._several_targets))
            and len(y) == values.shape[0]
        ):
            if names is not None:
                self.feature_names_in_ = np.array(names, dtype=object)
            elif "feature_names_in_" in state:
                del self.feature_names_in_
            self.n_features_in_ = values.shape[1]
            return values, y
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=_SPARSE_FORMATS,
            ensure_all_finite=False,
            multi_output=self._several_targets,
            y_numeric=numeric,
        )
        return X, y.toarray() if sparse.issparse(y) else y

    def _keep(self, model: Models, dtype: type, flat_coef: bool, flat_intercept: bool) -> None:
        """Store a single model, without the axis of outputs where `flat`."""
        coef, intercept = model.coefs[0].astype(dtype), model.intercepts[0].astype(dtype)
        self.coef_ = coef[0] if flat_coef else coef
        self.intercept_ = intercept[0] if flat_intercept else intercept
        self.violation_ = float(model.violations[0])
        warn_of(self.violation_)

    def _scores(self, X: Any) -> NDArray[Any]:
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        coef = self.coef_ if type(self.coef_) is np.ndarray else _densified(self.coef_)
        values, names = _unwrapped(X)
        known = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        if is_plain(values) and values.shape[1] == coef.shape[-1] and names == known:
            X = values
        else:
            X = validate_data(
                self, X, accept_sparse=_SPARSE_FORMATS, ensure_all_finite=False, reset=False
            )
        # A NaN or an infinity in X shows in the scores, which saves a pass to look for one.
        with np.errstate(invalid="ignore"):
            scores: NDArray[Any] = X @ coef.T
        if not np.isfinite(scores).all():
            check_finite(as_matrix(X))
        scores += self.intercept_
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> NDArray[Any]:
        return self._scores(X)

    def _problem(self, X: Any, y: Any, sample_weight: Any, loss: str = "squared") -> Problem:
        return Problem.of(*self._checked(X, y, numeric=True), sample_weight, loss)

    def _keep_regression(self, problem: Problem, model: Models, intercept: bool) -> None:
        """A y of one column gives a flat `coef_`, though not a flat `intercept_`."""
        self._keep(model, problem.dtype, model.coefs.shape[1] == 1, problem.y.ndim == 1)
        if not intercept:
            self.intercept_ = 0.0


class Classifier(ClassifierMixin, LinearModel):
    def decision_function(self, X: Any) -> NDArray[Any]:
        """The log odds of `classes_[1]`; with more than two classes, a score for each."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def predict_proba(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        if scores.ndim == 2:
            return LOSSES["multinomial"].mean(scores.T).T
        return LOSSES["logistic"].mean(np.stack([-scores, scores], axis=1))

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.stack([np.zeros_like(scores), scores], axis=1)
        logs: NDArray[Any] = special.log_softmax(scores, axis=1)
        return logs

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = _densified(self.coef_)
        return self

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        X, y = self._checked(X, y, numeric=False)
        if y.dtype.kind not in "fiubU":
            check_classification_targets(y)
        self.classes_ = classes = classes_of(y)
        if y.dtype.kind == "f" and (classes % 1).any():
            check_classification_targets(y)
        if len(classes) < 2:
            raise InputError(
                f"A classifier needs samples of at least 2 classes, but y has only one class, "
                f"{classes.tolist()[0]!r}. Add rows of another class."
            )
        loss = "logistic" if len(classes) == 2 else "multinomial"
        return Problem.of(X, y, sample_weight, loss, classes)


def _densified(coef: Any) -> NDArray[Any]:
    return np.asarray(coef.toarray() if sparse.issparse(coef) else coef)
