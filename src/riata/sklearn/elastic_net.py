"""The lasso and the elastic net, whose `alpha` is the engine's lam on unstandardized columns."""

from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_X_y

from riata.engine.fitters.choice import Fitter, fitter_for
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitting import own_threads
from riata.engine.options import SolveOptions
from riata.generalization.tuning.fold_fits import FoldFitter
from riata.sklearn.base import Regressor, is_plain, with_parameters, within_n_jobs
from riata.sklearn.parameters import RULES, SHARES, Rule, check_parameters
from riata.sklearn.problem import Models, Problem, warn_of
from riata.sklearn.tuning import Tuned
from riata.support.arrays import Floats
from riata.support.errors import InputError

# scikit-learn's whole grid where no coefficient can enter, as with a constant target.
_LEAST_ALPHA = 1e-15
_PATH_STEERING = {"tol", "max_iter", "random_state", "selection", "do_screening", "check_input"}


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: Any = "deprecated",
    alphas: Any = "warn",
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: Any = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    **params: Any,
) -> tuple[Any, ...]:
    """As scikit-learn's, without an intercept: alphas, coefs (columns, alphas) and dual gaps."""
    if alphas is None or isinstance(alphas, str):
        alphas = 100 if isinstance(n_alphas, str) else n_alphas
    values = {"l1_ratio": l1_ratio, "eps": eps, "alphas": alphas, "positive": positive}
    check_parameters("enet_path", values | params, RULES)
    weights = params.pop("sample_weight", None)
    if unknown := sorted(params.keys() - _PATH_STEERING):
        raise InputError(f"Unexpected parameters in params: {unknown}. Leave them out.")
    problem = path_problem(X, y, weights)
    if positive and problem.y.ndim == 2:
        raise InputError("positive=True is not allowed for multi-output. Give y as one column.")
    options = problem.options(l1_ratio, False, positive, params.get("tol", 1.0))
    options = options.with_groups(None, True, problem.data.outputs)
    with own_threads(data := problem.data):
        fitter = fitter_for(data, options, _listed(alphas))
        grid = _grid(fitter, alphas, eps)
        models = Models.of(fitter.fit(grid), problem.columns)
    warn_of(models.violations.max())
    coefs = models.coefs.transpose(1, 2, 0).astype(problem.dtype, copy=False)
    path = grid, coefs if problem.y.ndim == 2 else coefs[0], models.dual_gaps
    return (*path, [1] * len(grid)) if return_n_iter else path


def lasso_path(
    X: Any,
    y: Any,
    *,
    eps: float = 1e-3,
    n_alphas: Any = "deprecated",
    alphas: Any = "warn",
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: Any = False,
    return_n_iter: bool = False,
    positive: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """`enet_path` with `l1_ratio=1`."""
    params |= {"return_n_iter": return_n_iter, "positive": positive}
    return enet_path(X, y, l1_ratio=1.0, eps=eps, n_alphas=n_alphas, alphas=alphas, **params)


def path_problem(X: Any, y: Any, sample_weight: Any = None) -> Problem:
    """For the functions, which have no estimator to check their inputs."""
    if not (is_plain(X) and type(y) is np.ndarray):
        X, y = check_X_y(X, y, ("csr", "csc"), ensure_all_finite=False, multi_output=True)
    return Problem.of(X, y.toarray() if sparse.issparse(y) else y, sample_weight)


def _listed(alphas: Any) -> Floats | None:
    """The alphas in descending order, unless they are only a count."""
    if isinstance(alphas, Integral):
        return None
    return -np.sort(-np.asarray(alphas, dtype=np.float64))


def _grid(fitter: Fitter, alphas: Any, eps: float) -> Floats:
    """A count is spread from the least alpha that zeroes every coefficient, to `eps` times that."""
    if (listed := _listed(alphas)) is not None:
        return listed
    assert isinstance(fitter, SquaredFitter)
    if fitter.options.l1_ratio == 0 or not 0 < eps < np.inf:
        raise InputError(
            "Automatic alpha grid generation is not supported for l1_ratio=0 or eps=0. "
            "Give a list of alphas."
        )
    top = fitter.top_lam(fitter.equations.linear)
    if top == 0:
        return np.full(alphas, _LEAST_ALPHA)
    grid: Floats = top * eps ** (np.arange(alphas) / max(alphas - 1, 1))
    return grid if eps <= 1 else grid[::-1].copy()


@with_parameters
class _Net(Regressor):
    _: KW_ONLY
    fit_intercept: bool = True
    tol: float = 1e-4
    # These only steer scikit-learn's solver.
    max_iter: int = 1000
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _options(self, problem: Problem, l1_ratio: float) -> SolveOptions:
        return problem.options(l1_ratio, self.fit_intercept, self.positive, self.tol)

    def _keep_net(self, problem: Problem, model: Models) -> None:
        self._keep_regression(problem, model, self.fit_intercept)
        targets, gap = model.coefs.shape[1], problem.dtype(model.dual_gaps[0])
        self.n_iter_ = 1 if targets == 1 else [1] * targets
        self.dual_gap_ = gap if targets == 1 else np.full(targets, gap)


@with_parameters
class FixedNet(_Net):
    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    _several_targets = True

    def _fit(self, X: Any, y: Any, sample_weight: Any, l1_ratio: float) -> Self:
        problem = self._problem(X, y, sample_weight)
        self._keep_net(problem, problem.solve(self._options(problem, l1_ratio), self.alpha))
        return self

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


@with_parameters
class _SeparateNet(FixedNet):
    _: KW_ONLY
    positive: bool = False
    precompute: Any = False

    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        return self._fit(X, y, sample_weight, self.l1_ratio)


@with_parameters
class ElasticNet(_SeparateNet):
    """Minimizes ‖y − Xθ‖²/2n + alpha·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²)."""

    _: KW_ONLY
    l1_ratio: float = 0.5

    path = staticmethod(enet_path)


class Lasso(_SeparateNet):
    """Minimizes ‖y − Xθ‖²/2n + alpha·‖θ‖₁."""

    l1_ratio = 1.0
    path = staticmethod(enet_path)


@with_parameters
class TunedNet(Tuned, _Net):
    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    verbose: Any = False
    n_jobs: int | None = None

    @within_n_jobs
    def _tune(self, X: Any, y: Any, sample_weight: Any, params: Any, ratios: NDArray[Any]) -> Any:
        """Fit, and return the best of the l1 `ratios`. Folds count equally, whatever their size."""
        problem = self._problem(X, y, sample_weight)
        folds = self._folds(problem, self._routed(problem.sample.weights, params)[0])
        grids, errors, least = [], [], np.inf
        with own_threads(folds.data):
            for ratio in ratios:
                options = self._options(problem, ratio)
                scorer = FoldFitter(folds, options, _listed(self.alphas), False)
                folds = replace(folds, data=scorer.data)  # Its moments serve the other ratios.
                grid = _grid(scorer.new_fitter(), self.alphas, self.eps)
                scores = scorer.score(grid)
                assert scores.by_fold is not None
                warn_of(scores.violations.max())
                mean = scores.by_fold.mean(axis=0)
                if mean.min() < least:
                    least, best = mean.min(), (ratio, grid[mean.argmin()], scorer)
                grids.append(grid)
                errors.append(scores.by_fold.T)
            ratio, self.alpha_, scorer = best
            fits = scorer.new_fitter().fit(np.array([best[1]]))
            self._keep_net(problem, Models.of(fits, problem.columns))
        shared = len(grids) == 1 or not isinstance(self.alphas, Integral)
        self.alphas_ = grids[0] if shared else np.array(grids)
        self.mse_path_ = np.squeeze(errors)
        return ratio


@with_parameters
class _SingleTunedNet(TunedNet):
    _: KW_ONLY
    positive: bool = False
    precompute: Any = "auto"


@with_parameters
class ElasticNetCV(_SingleTunedNet):
    """`ElasticNet` at the alpha, and the listed l1_ratio, of least held-out error."""

    _: KW_ONLY
    l1_ratio: Any = 0.5
    verbose: Any = 0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"l1_ratio": SHARES}
    path = staticmethod(enet_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self.l1_ratio_ = self._tune(X, y, sample_weight, params, np.atleast_1d(self.l1_ratio))
        return self


class LassoCV(_SingleTunedNet):
    """`Lasso` at the alpha of least held-out error."""

    path = staticmethod(lasso_path)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self._tune(X, y, sample_weight, params, np.ones(1))
        return self
