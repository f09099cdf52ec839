"""Logistic regression. It sums its loss, so lam = alpha / total weight."""

import warnings
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import get_scorer
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metadata_routing import UNUSED

from riata.design import as_matrix
from riata.engine.degenerate import fit_fold
from riata.engine.fitting import own_threads
from riata.engine.options import SolveOptions
from riata.sklearn.base import Classifier, with_parameters, within_n_jobs
from riata.sklearn.parameters import OPTIONAL_SHARE, RULES, Rule, one_of
from riata.sklearn.problem import ConvergenceWarning, Models, Problem, warn_of
from riata.sklearn.tuning import Scorer, Tuned
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.threads import parallel_map

SHARED_SOLVERS = ("auto", "lbfgs", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
_SOLVERS = one_of(*SHARED_SOLVERS, "liblinear", "sag", "saga")
_FIXED_RATIOS = {"l1": 1.0, "l2": 0.0}
# 1.10 changed how LogisticRegressionCV scores and reports, so no one behaviour serves both.
_BEFORE_1_10 = sklearn.__version__.startswith("1.9.")


def _is_set(model: Any, name: str) -> bool:
    value = np.asarray(getattr(model, name), dtype=object).tolist()  # An array compares as one.
    return value not in ("deprecated", getattr(type(model), name))


def _uses_inverse(model: Any, strength: str, inverse: str) -> bool:
    """Whether the penalty is given as C = 1 / alpha, and not as alpha."""
    if not _is_set(model, strength):
        return not isinstance(getattr(model, inverse), str)
    if _is_set(model, inverse):
        raise InputError(f"You must set either {strength!r} or {inverse!r}, but not both.")
    return False


def _reciprocal(values: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 1 / np.asarray(values, dtype=np.float64)


def solve_finitely(problem: Problem, options: SolveOptions, lams: Floats) -> Models:
    """Where lam = 0 has no finite answer, warn and give a finite model, as scikit-learn does."""
    fits = fit_fold(problem.data, options, lams, on_separation=_warn_of_separation)
    return Models.of(fits, problem.columns)


def _warn_of_separation() -> None:
    warnings.warn(
        "The data are separable, so without a penalty the likelihood has no finite maximum. "
        "A slight ridge penalty was added: the predictions are usable, but the size of the "
        "coefficients is arbitrary. Use a penalty to choose it.",
        ConvergenceWarning,
        stacklevel=2,
    )


def _class_weights(problem: Problem) -> Floats:
    """The total weight of each class's rows."""
    return np.asarray(np.bincount(problem.labels(), problem.sample.row_weights()), np.float64)


@with_parameters
class _Logistic(Classifier):
    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None
    tol: float = 1e-4
    solver: str = "lbfgs"
    intercept_scaling: float | str = 1
    n_jobs: int | None = None
    # These only steer scikit-learn's solvers.
    dual: bool = False
    max_iter: int = 100
    random_state: Any = None
    verbose: int = 0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"solver": _SOLVERS, "l1_ratio": OPTIONAL_SHARE}

    @property
    def _constant(self) -> float:
        return 1.0 if isinstance(self.intercept_scaling, str) else self.intercept_scaling

    def _for_training(self, problem: Problem) -> Problem:
        """With class weights, and for liblinear a constant column as its penalized intercept."""
        if self.class_weight is not None:
            if self.class_weight == "balanced":
                totals = _class_weights(problem)
                factors = totals.mean() / np.where(totals > 0, totals, 1)
            else:
                classes = self.classes_
                factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            weights = problem.sample.row_weights() * factors[problem.labels()]
            problem = Problem.of(problem.X, problem.y, weights, problem.loss, self.classes_)
        if self.solver != "liblinear":
            return problem
        if len(self.classes_) > 2:
            raise InputError(
                "The 'liblinear' solver does not support multiclass classification. "
                "Use another solver, or OneVsRestClassifier."
            )
        if not self.fit_intercept:
            return problem
        constant = np.full((len(problem.y), 1), self._constant, dtype=np.float64)
        if sparse.issparse(problem.X):  # Blocks of one format are joined without sorting.
            X = sparse.hstack([problem.X, sparse.coo_array(constant).asformat(problem.X.format)])
        else:
            X = np.hstack([problem.X, constant])
        return replace(problem, sample=replace(problem.sample, matrix=as_matrix(X)))

    def _path(self, training: Problem, alphas: Floats, l1_ratio: float) -> Models:
        in_column = self.fit_intercept and self.solver == "liblinear"
        options = training.options(l1_ratio, self.fit_intercept and not in_column, tol=self.tol)
        models = solve_finitely(training, options, alphas / training.weight)
        if training.loss == "multinomial":  # Only their differences matter; they sum to 0.
            models.intercepts[:] -= models.intercepts.mean(axis=1, keepdims=True)
        if not in_column:
            return models
        intercepts = models.coefs[..., -1] * self._constant
        return models._replace(coefs=models.coefs[..., :-1], intercepts=intercepts)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags


@with_parameters
class LogisticRegression(_Logistic):
    """Minimizes Σ log loss + alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²); C = 1/alpha."""

    penalty: str | None = "deprecated"
    _: KW_ONLY
    alpha: float = 1.0
    C: float | str = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    @within_n_jobs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem = self._problem(X, y, sample_weight)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InputError("l1_ratio must be specified when penalty is elasticnet.")
        l1_ratio = _FIXED_RATIOS.get(str(self.penalty), self.l1_ratio or 0.0)
        alpha = _reciprocal(self.C) if _uses_inverse(self, "alpha", "C") else self.alpha
        alphas = np.array([0 if self.penalty is None else alpha], dtype=np.float64)
        model = self._path(self._for_training(problem), alphas, l1_ratio)
        dtype = np.float64 if self.solver == "liblinear" else problem.dtype
        self._keep(model, dtype, flat_coef=False, flat_intercept=False)
        self.n_iter_, self.solver_ = np.ones(1, dtype=np.int32), self.solver
        return self


@with_parameters
class LogisticRegressionCV(Tuned, _Logistic):
    """`LogisticRegression` at the alpha and l1_ratio that score best on stratified folds."""

    _: KW_ONLY
    alphas: Any = 10
    Cs: Any = 10 if _BEFORE_1_10 else "deprecated"
    l1_ratios: Any = "warn" if _BEFORE_1_10 else (0.0,)
    cv: Any = None
    penalty: str = "deprecated"
    scoring: Any = "warn"
    refit: bool = True
    intercept_scaling: float | str = 1.0
    use_legacy_attributes: Any = "warn" if _BEFORE_1_10 else "deprecated"

    # A scorer, not this class, says whether `score` takes weights.
    __metadata_request__score: ClassVar[dict[str, str]] = {"sample_weight": UNUSED}
    _rules: ClassVar[dict[str, Rule]] = _Logistic._rules | {
        "penalty": one_of("l1", "l2", "elasticnet", "deprecated")
    }

    @within_n_jobs
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        problem = self._problem(X, y, sample_weight)
        ratios = self._ratios()
        training = self._for_training(problem)
        scored = (problem if _BEFORE_1_10 else training).sample  # 1.10 scores with class weights.
        for_splitter, for_scorer = self._routed(scored.weights, params)
        weights = scored.row_weights()
        splits = [split for split in self._splits(problem, for_splitter) if weights[split[1]].any()]
        self.alphas_, self.Cs_ = self._grid()

        def fit(task: tuple[Indices, float]) -> Models:
            counts = np.bincount(task[0], minlength=len(weights))
            fold = training.weighted(training.sample.row_weights() * counts)
            if not fold.weight:
                raise InputError("A fold leaves no row with weight to train on. Use other folds.")
            return self._path(fold, self.alphas_, task[1])

        tasks = [(train, ratio) for train, _ in splits for ratio in ratios]
        with own_threads(problem.data):
            paths = parallel_map(fit, tasks, 1e3 * len(tasks) * problem.sample.matrix.stored)
            warn_of(max(path.violations.max() for path in paths))
            scorer = Scorer(problem, self._scoring() or "accuracy", for_scorer)
            tests = [(test, self._candidates(ratio)) for _, test in splits for ratio in ratios]
            scores = [
                scorer.of_models(path, *test) for path, test in zip(paths, tests, strict=True)
            ]
        grid = (len(splits), len(ratios), len(self.Cs_))
        models = Models(
            *(np.reshape(f, (*grid, *f[0].shape[1:])) for f in zip(*paths, strict=True))
        )
        self._choose(training, models, np.reshape(scores, grid), ratios)
        self._keep_paths(models, np.reshape(scores, grid))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """By `scoring`, which is accuracy by default."""
        params = self._routed(sample_weight, params, "score")[1]
        return get_scorer(self._scoring() or "accuracy")(self, X, y, **params)

    def _candidates(self, l1_ratio: float) -> list[LogisticRegression]:
        shared: dict[str, Any] = {"l1_ratio": l1_ratio, "fit_intercept": self.fit_intercept}
        if _uses_inverse(self, "alphas", "Cs"):
            return [LogisticRegression(C=C, **shared) for C in self.Cs_.tolist()]
        return [LogisticRegression(alpha=alpha, **shared) for alpha in self.alphas_.tolist()]

    def _grid(self) -> tuple[Floats, Floats]:
        """The alphas and their Cs. A count of either runs from the strongest penalty down."""
        if _uses_inverse(self, "alphas", "Cs"):
            Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else self.Cs
            return _reciprocal(Cs), np.asarray(Cs)
        alphas = (
            np.logspace(4, -4, self.alphas) if isinstance(self.alphas, Integral) else self.alphas
        )
        return np.asarray(alphas, dtype=np.float64), _reciprocal(alphas)

    def _listed_ratios(self) -> bool:
        return not (self.l1_ratios is None or isinstance(self.l1_ratios, str))

    def _ratios(self) -> Floats:
        if self.penalty == "elasticnet" and not self._listed_ratios():
            raise InputError("l1_ratios must be an array-like of numbers between 0 and 1.")
        ratios = np.array(self.l1_ratios if self._listed_ratios() else [0.0], dtype=np.float64)
        return np.full_like(ratios, _FIXED_RATIOS.get(self.penalty, ratios))

    def _choose(self, training: Problem, models: Models, scores: Floats, ratios: Floats) -> None:
        """Ties go to the first C, then the first ratio. The axes are (folds, ratios, Cs)."""
        by_fold = scores.swapaxes(1, 2).reshape(len(scores), -1)
        best = (by_fold.sum(axis=0, keepdims=True) if self.refit else by_fold).argmax(axis=1)
        at_C, at_ratio = np.divmod(best, len(ratios))
        # Without a refit, the folds' choices are averaged on the scale they were given in.
        if _uses_inverse(self, "alphas", "Cs"):
            self.C_: Any = float(self.Cs_[at_C].mean())
            self.alpha_: Any = float(_reciprocal(self.C_))
        else:
            self.alpha_ = float(self.alphas_[at_C].mean())
            self.C_ = float(_reciprocal(self.alpha_))
        self.l1_ratio_: Any = float(ratios[at_ratio].mean())
        if self.refit:
            model = self._path(training, np.array([self.alpha_]), self.l1_ratio_)
        else:
            winners = models.take((np.arange(len(scores)), at_ratio, at_C))
            model = Models(*(field.mean(axis=0, keepdims=True) for field in winners))
        dtype = np.float64 if _BEFORE_1_10 else training.dtype
        self._keep(model, dtype, flat_coef=False, flat_intercept=False)

    def _keep_paths(self, models: Models, scores: Floats) -> None:
        """In either of scikit-learn's layouts. The older has an entry for each class."""
        paths, listed = models.coefs, self._listed_ratios()
        if self.fit_intercept:
            paths = np.concatenate([paths, models.intercepts[..., None]], axis=-1)
        self.l1_ratios_ = np.asarray(self.l1_ratios if listed else [None])
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths
        self.n_iter_, self.solver_ = np.ones(scores.shape, dtype=np.int32), self.solver
        if self.use_legacy_attributes in (False, "deprecated"):
            return

        def older(table: NDArray[Any]) -> NDArray[Any]:
            return table.swapaxes(1, 2) if listed else table[:, 0]

        labels = self.classes_[-paths.shape[3] :]
        self.scores_ = {label: older(scores).copy() for label in labels}
        self.coefs_paths_ = {label: older(paths[:, :, :, k]) for k, label in enumerate(labels)}
        self.n_iter_ = older(self.n_iter_)[None]
        self.C_, self.alpha_ = np.full(len(labels), self.C_), np.full(len(labels), self.alpha_)
        self.l1_ratio_ = np.full(len(labels), self.l1_ratio_ if listed else None)
