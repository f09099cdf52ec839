"""What the cross-validating classes share: scikit-learn's folds, scorers and metadata routing."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from riata.design import Dataset
from riata.generalization.folds.assignment import FoldedData, as_folds
from riata.objective.losses import LOSSES
from riata.sklearn.problem import Models, Problem
from riata.support.arrays import EPSILON, Floats, Indices
from riata.support.errors import InputError

Metadata = dict[str, Any]

_DEFAULT_FOLDS = 5
# Values of X copied at once to predict held-out rows.
_CHUNK_VALUES = 2**19
# Measures that must be told of the classes which a fold happens to lack.
_TAKE_LABELS = ("f1", "precision", "recall", "jaccard", "neg_brier", "d2_", "top_k", "neg_log_loss")


class Tuned:
    """For estimators with `cv`, and perhaps `scoring`."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_split = MethodMapping().add(caller="fit", callee="split")
        router.add(splitter=self.cv if hasattr(self.cv, "split") else None, method_mapping=to_split)
        scoring, to_score = self._scoring(), MethodMapping().add(caller="fit", callee="score")
        if is_classifier(self) and hasattr(self, "scoring"):
            to_score.add(caller="score", callee="score")
            scoring = scoring or get_scorer("accuracy").set_score_request(sample_weight=True)
        if scoring is not None:
            router.add(scorer=get_scorer(scoring), method_mapping=to_score)
        return router

    def _scoring(self) -> Any:
        scoring = getattr(self, "scoring", None)
        return None if scoring == "warn" else scoring

    def _routed(
        self, weights: Any, params: Metadata, method: str = "fit"
    ) -> tuple[Metadata, Metadata]:
        """The keywords for the splitter, and those for the scorer."""
        weighting = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise InputError(
                    f"Passing {sorted(params)} to {type(self).__name__}.{method} is only supported "
                    "if enable_metadata_routing=True, which you can set using sklearn.set_config."
                )
            if weighting and not _takes_weights(self._scoring()):
                warnings.warn(
                    f"The scoring {self._scoring()} does not support sample_weight, so rows count "
                    "equally in its scores. Give it a sample_weight parameter.",
                    stacklevel=3,
                )
                return {}, {}
            return {}, weighting
        routed = process_routing(self, method, **weighting, **params)
        return (
            routed.splitter.split if method == "fit" else {},
            weighting if self._scoring() is None else routed.scorer.score,
        )

    def _splits(self, problem: Problem, params: Metadata) -> list[tuple[Indices, Indices]]:
        cv, stratified = self.cv, is_classifier(self)
        if cv is None and stratified:
            # Five stratified folds cannot be made if every class has fewer rows.
            cv = int(np.clip(np.unique_counts(problem.y).counts.max(), 2, _DEFAULT_FOLDS))
        splitter = check_cv(cv, problem.y, classifier=stratified)
        rows = np.arange(len(problem.y))
        return [
            (rows[train], rows[test])
            for train, test in splitter.split(problem.X, problem.y, **params)
        ]

    def _folds(self, problem: Problem, params: Metadata) -> FoldedData:
        """For a regressor. A count means consecutive runs of rows, the longer ones first."""
        count, rows = _DEFAULT_FOLDS if self.cv is None else self.cv, len(problem.y)
        if not (isinstance(count, Integral) and 2 <= int(count) <= rows):
            return as_folds(self._splits(problem, params), problem.data, 0, None, None)
        folds = np.arange(int(count))
        ids = folds.repeat(rows // len(folds) + (folds < rows % len(folds)))
        data = Dataset.of(replace(problem.sample, folds=ids), single_output=False)
        return FoldedData.numbered(data, len(folds))


def _takes_weights(scoring: Any) -> bool:
    if scoring is None:
        return True
    scorer = get_scorer(scoring)
    # A scorer from `make_scorer` always takes them, but only passes them on to its measure.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


@dataclass
class Scorer:
    """Scores of many models on some rows. The usual measures take all the models at once."""

    problem: Problem
    scoring: Any
    params: Metadata

    def of_models(self, models: Models, rows: Indices, candidates: list[Any]) -> Floats:
        """`candidates` are estimators with each model's parameters, to carry it to a scorer."""
        if self._is_built_in():
            targets, linear = self.problem.sample.targets[rows].T, self._predictions(models, rows)
            weights = np.asarray(self._params_of(rows).get("sample_weight", np.ones(len(rows))))
            return _MEASURES[self.scoring](targets, linear, weights / weights.sum())
        problem, params, scores = self.problem, self._params_of(rows), []
        X = (problem.X.tocsr() if hasattr(problem.X, "tocsr") else problem.X)[rows]
        y, routing, classes = problem.y[rows], None, None
        if problem.loss != "squared":
            classes = np.unique(problem.y)
        if classes is not None and isinstance(self.scoring, str):
            # Measures such as "f1" take the label 1 to be the positive class.
            y, classes = problem.labels()[rows], np.arange(len(classes))
            if self.scoring.startswith(_TAKE_LABELS):
                params["labels"], routing = classes, True
        flat = problem.loss == "squared" and models.coefs.shape[1] == 1
        scorer = get_scorer(self.scoring)
        with config_context(enable_metadata_routing=routing):  # Only then are keywords passed on.
            for model, coef, intercept in zip(candidates, *models[:2], strict=True):
                model.coef_, model.n_features_in_ = coef[0] if flat else coef, problem.columns
                model.intercept_ = intercept[0] if flat and y.ndim == 1 else intercept
                if classes is not None:
                    model.classes_ = classes
                scores.append(scorer(model, X, y, **params))
        return np.array(scores, dtype=np.float64)

    def _is_built_in(self) -> bool:
        suited = ("r2", "neg_mean_squared_error")
        if self.problem.loss != "squared":
            suited = ("accuracy", "neg_log_loss")
        return self.scoring in suited and self.params.keys() <= {"sample_weight"}

    def _params_of(self, rows: Indices) -> Metadata:
        length = len(self.problem.y)
        return {
            name: np.asarray(value)[rows] if np.shape(value)[:1] == (length,) else value
            for name, value in self.params.items()
        }

    def _predictions(self, models: Models, rows: Indices) -> Floats:
        matrix = self.problem.sample.matrix
        coefs = models.coefs.reshape(-1, matrix.shape[1])
        step = max(_CHUNK_VALUES * matrix.shape[0] // max(matrix.stored, 1), 1)
        products = [
            matrix.take_rows(rows[start : start + step]).times(coefs)
            for start in range(0, len(rows), step)
        ]
        scores = np.hstack(products).reshape(*models.intercepts.shape, len(rows))
        scores += models.intercepts[..., None]
        return scores


def _r2(targets: Floats, scores: Floats, weights: Floats) -> Floats:
    errors = (scores - targets) ** 2 @ weights
    spread = (targets - (targets @ weights)[:, None]) ** 2 @ weights
    # A constant target scores 1 if it is predicted exactly, and otherwise 0.
    left = np.divide(errors, spread, out=np.sign(errors), where=spread > 0)
    return np.asarray(1 - left.mean(axis=1))


def _negative_squared_error(targets: Floats, scores: Floats, weights: Floats) -> Floats:
    return np.asarray(-((scores - targets) ** 2 @ weights).mean(axis=1))


def _accuracy(targets: Floats, scores: Floats, weights: Floats) -> Floats:
    if len(targets) == 1:
        right = (scores[:, 0] > 0) == targets[0]
    else:
        right = scores.argmax(axis=1) == targets.argmax(axis=0)
    # Counting in whole numbers keeps equally accurate models exactly tied.
    scaled = weights / weights.max()
    return np.asarray((right * scaled).sum(axis=1) / scaled.sum())


def _negative_log_loss(targets: Floats, scores: Floats, weights: Floats) -> Floats:
    losses = LOSSES["logistic" if len(targets) == 1 else "multinomial"].deviance(targets, scores)
    # scikit-learn clips probabilities at the machine's precision.
    return np.asarray(-np.minimum(losses / 2, -np.log(EPSILON)) @ weights)


_MEASURES: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "r2": _r2,
    "neg_mean_squared_error": _negative_squared_error,
    "accuracy": _accuracy,
    "neg_log_loss": _negative_log_loss,
}
