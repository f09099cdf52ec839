"""Ridge on targets of −1 and 1, one for each class or label."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import assert_all_finite, column_or_1d

from riata.sklearn.base import LinearModel, Regressor, with_parameters
from riata.sklearn.parameters import RULES, SIZES, Rule
from riata.sklearn.problem import Problem
from riata.sklearn.ridge import Ridge, RidgeCV
from riata.sklearn.tuning import Tuned


@with_parameters
class _SignClassifier(ClassifierMixin, LinearModel):
    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None

    _several_targets = True

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Positive for `classes_[1]`; with more than two classes, a score for each."""
        return self._scores(X)

    def predict(self, X: Any) -> NDArray[Any]:
        return self._labels(self.decision_function(X))

    def _labels(self, scores: NDArray[Any]) -> NDArray[Any]:
        labels: NDArray[Any] = self._label_binarizer.inverse_transform(scores, threshold=0)
        return labels

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> tuple[Problem, NDArray[Any]]:
        """With the signs as its y; and the labels."""
        X, y = self._checked(X, y, numeric=False)
        if y.dtype.kind == "f":
            assert_all_finite(y, input_name="y")
        self._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1)
        signs = self._label_binarizer.fit_transform(y)
        self.classes_ = self._label_binarizer.classes_
        if not self._label_binarizer.y_type_.startswith("multilabel"):
            y = column_or_1d(y, warn=True)
        problem = Problem.of(X, signs, sample_weight)
        if self.class_weight:
            by_class = compute_sample_weight(self.class_weight, y)
            problem = problem.weighted(problem.sample.row_weights() * by_class)
        return problem, y

    def _adopt(self, fitted: Regressor) -> Self:
        for name, value in vars(fitted).items():
            if name.endswith("_"):
                setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.target_tags.multi_output = True, False
        return tags


@with_parameters
class RidgeClassifier(_SignClassifier):
    """`Ridge` on −1 and 1. The class of the highest score is predicted."""

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    _rules: ClassVar[dict[str, Rule]] = Ridge._rules

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        shared = ("alpha", "fit_intercept", "tol", "solver", "positive")
        ridge = Ridge(**{name: getattr(self, name) for name in shared})
        return self._adopt(ridge._fit(self._problem(X, y, sample_weight)[0]))


class _Echo(_SignClassifier):
    """Carries finished scores to a scorer, in the place of X."""

    def decision_function(self, X: Any) -> Any:
        return X


@with_parameters
class RidgeClassifierCV(Tuned, _SignClassifier):
    """`RidgeClassifier` at the best of `alphas`: by leave-one-out, unless `cv` is given."""

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    scoring: Any = None
    cv: Any = None
    store_cv_results: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alphas": SIZES}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        problem, labels = self._problem(X, y, sample_weight)
        for_splitter, for_scorer = self._routed(problem.sample.weights, params)
        ridge = RidgeCV(
            self.alphas, fit_intercept=self.fit_intercept, store_cv_results=self.store_cv_results
        )
        if self.cv is not None:
            labelled = Problem(problem.X, labels, problem.sample, problem.loss)
            ridge.cv = self._splits(labelled, for_splitter)
        if self.cv is not None or self.scoring is not None:
            ridge.scoring = self._score_as_classes
        return self._adopt(ridge._tune(problem, {}, for_scorer))

    def _score_as_classes(self, ridge: Regressor, X: Any, signs: Any, **params: Any) -> Any:
        """A scorer of a fitted `Ridge`, or of leave-one-out scores in the place of X."""
        model: _SignClassifier = _Echo()
        if isinstance(ridge, Ridge):
            model = RidgeClassifier(ridge.alpha, fit_intercept=self.fit_intercept)._adopt(ridge)
        elif signs.shape[1] == 1:
            X = np.ravel(X)
        model.classes_, model._label_binarizer = self.classes_, self._label_binarizer
        return get_scorer(self.scoring or "accuracy")(model, X, self._labels(signs), **params)
