"""Each class gives the model that scikit-learn's gives at a tight tolerance, in the same form."""

import inspect
import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import riata.sklearn

NAMES = [name for name in riata.sklearn.__all__ if not name.startswith("Riata")]
# These describe scikit-learn's own iterations.
UNCOMPARED = {"n_iter_", "dual_gap_", "solver_"}
OLDER = sklearn.__version__.startswith("1.9.")
LABELS = np.array(["no", "yes", "maybe"])


def problem(kind, rows=63, columns=6):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns)) * rng.uniform(0.5, 2, columns) + 0.5
    X[rng.random(X.shape) < 0.3] = 0
    noisy = X[:, :3] @ [[1, 0, -1], [-1, 1, 0], [0.5, 0, 1]] + rng.standard_normal((rows, 3))
    y = {
        "number": noisy[:, 0] + 2,
        "column": noisy[:, :1] + 2,
        "targets": noisy * [1, 3, 0.2] + rng.standard_normal((rows, 3)),
        "count": rng.poisson(np.exp(noisy[:, 0] / 4)),
        "binary": (noisy[:, 0] > 0).astype(int),
        "classes": LABELS[noisy.argmax(axis=1)],
    }[kind]
    return X, y, rng.uniform(0.2, 3, rows)


def without_penalty(parameters):
    """1.10 asks for a lasso by `l1_ratio` alone."""
    if parameters.get("penalty") != "l1":
        return parameters
    return {key: value for key, value in parameters.items() if key != "penalty"} | {"l1_ratio": 1}


def both(name, parameters, X, y, **fit):
    ours = getattr(riata.sklearn, name)(**parameters).fit(X, y, **fit)
    theirs = getattr(linear_model, name)(**(parameters if OLDER else without_penalty(parameters)))
    if "Lars" not in name:
        tight = {"tol": 1e-12 if X.dtype == np.float64 else 1e-6, "max_iter": 100_000}
        if name.startswith(("Logistic", "Poisson")) and "solver" not in parameters:
            tight["solver"] = "newton-cholesky"
        theirs.set_params(**{key: tight[key] for key in tight.keys() & theirs.get_params()})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ours, theirs.fit(X, y, **fit)


def assert_same(ours, theirs, name, tolerance):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), name
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list):
        for own, other in zip(ours, theirs, strict=True):
            assert_same(own, other, name, tolerance)
    elif np.asarray(theirs).dtype.kind == "f":
        assert np.shape(ours) == np.shape(theirs), name
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=name)
    else:
        assert_array_equal(ours, theirs, err_msg=name)


def assert_same_model(ours, theirs, X, y, tolerance=1e-6):
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_"):
            if name in UNCOMPARED:
                assert hasattr(ours, name)
            else:
                assert_same(getattr(ours, name), value, name, tolerance)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(theirs, method):
            assert_same(
                getattr(ours, method)(X), getattr(theirs, method)(X), method, 10 * tolerance
            )
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=10 * tolerance)


FEW = {"Cs": [0.3, 0.01, 3.0], "cv": 3}
CASES = [
    ("LinearRegression", "number", {}),
    ("LinearRegression", "column", {}),
    ("LinearRegression", "targets", {"fit_intercept": False}),
    ("Ridge", "number", {"alpha": 7.0}),
    ("Ridge", "column", {}),
    ("Ridge", "number", {"positive": True}),
    ("Ridge", "targets", {"alpha": np.array([30.0, 0.1, 4.0])}),
    ("RidgeCV", "number", {"alphas": [30.0, 0.1, 4.0]}),
    ("RidgeCV", "column", {"store_cv_results": True}),
    ("RidgeCV", "targets", {"alpha_per_target": True, "alphas": np.logspace(-1, 3, 9)}),
    ("RidgeCV", "targets", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}),
    ("RidgeCV", "targets", {"scoring": "r2", "alpha_per_target": True}),
    ("RidgeCV", "targets", {"cv": 4}),
    ("RidgeCV", "number", {"cv": TimeSeriesSplit(3), "scoring": "neg_mean_squared_error"}),
    ("RidgeCV", "number", {"cv": 3, "scoring": "explained_variance", "fit_intercept": False}),
    ("Lasso", "number", {"alpha": 0.1}),
    ("Lasso", "column", {"alpha": 0.1, "positive": True}),
    ("Lasso", "targets", {"alpha": 0.1, "fit_intercept": False}),
    ("ElasticNet", "targets", {"alpha": 0.2, "l1_ratio": 0.3}),
    ("LassoCV", "number", {}),
    ("LassoCV", "number", {"positive": True, "alphas": 7, "eps": 0.1, "fit_intercept": False}),
    ("LassoCV", "number", {"alphas": [0.01, 1, 0.1], "cv": ShuffleSplit(3, random_state=0)}),
    ("ElasticNetCV", "number", {"l1_ratio": [0.1, 0.9], "alphas": 9}),
    ("ElasticNetCV", "number", {"alphas": 9, "cv": KFold(4, shuffle=True, random_state=0)}),
    ("PoissonRegressor", "count", {"alpha": 0.1}),
    ("PoissonRegressor", "count", {"alpha": 0, "fit_intercept": False}),
    ("LogisticRegression", "binary", {}),
    ("LogisticRegression", "binary", {"C": np.inf}),
    ("LogisticRegression", "binary", {"class_weight": {0: 3}, "fit_intercept": False}),
    ("LogisticRegression", "binary", {"solver": "liblinear", "intercept_scaling": 0.5, "C": 0.1}),
    ("LogisticRegression", "binary", {"solver": "liblinear", "penalty": "l1", "C": 0.2}),
    ("LogisticRegression", "classes", {"class_weight": "balanced", "C": 0.3}),
    ("LogisticRegression", "classes", {"solver": "saga", "l1_ratio": 0.5, "C": 0.3}),
    ("LogisticRegressionCV", "binary", FEW),
    ("LogisticRegressionCV", "binary", FEW | {"scoring": "neg_log_loss", "class_weight": {0: 3}}),
    ("LogisticRegressionCV", "binary", FEW | {"scoring": "f1", "class_weight": "balanced"}),
    ("LogisticRegressionCV", "classes", FEW | {"refit": False, "l1_ratios": (0.0,)}),
    (
        "LogisticRegressionCV",
        "classes",
        FEW | {"scoring": "neg_log_loss", "use_legacy_attributes": False},
    ),
]


@pytest.mark.parametrize("form", ["plain", "weighted", "sparse"])
@pytest.mark.parametrize(("name", "kind", "parameters"), CASES)
def test_the_same_model(name, kind, parameters, form):
    X, y, weights = problem(kind)
    fit = {} if form == "plain" else {"sample_weight": weights}
    ours, theirs = both(name, parameters, X, y, **fit)
    if form == "sparse":
        ours.fit(X := sparse.csr_array(X), y, **fit)
    assert_same_model(ours, theirs, X, y)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "ElasticNet"])
def test_more_columns_than_rows(name):
    X, y, weights = problem("number", 20, 150)
    assert_same_model(*both(name, {}, X, y, sample_weight=weights), X, y)


@pytest.mark.parametrize("legacy", [True, False])
def test_logistic_elastic_net_is_tuned_over_both_grids(legacy):
    X, y, _ = problem("binary")
    parameters = {"Cs": [0.2, 1.0], "l1_ratios": [0.2, 0.5, 1.0], "cv": 2, "solver": "saga"}
    parameters |= {"scoring": "neg_log_loss", "use_legacy_attributes": legacy}
    assert_same_model(*both("LogisticRegressionCV", parameters, X, y), X, y)


@pytest.mark.parametrize("kind", ["number", "column", "targets"])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Lars", {}),
        ("Lars", {"n_nonzero_coefs": 2, "fit_intercept": False}),
        ("Lars", {"fit_path": False}),
        ("LassoLars", {"alpha": 0.1}),
        ("LassoLars", {"alpha": 0.05, "jitter": 0.1, "random_state": 0}),
    ],
)
def test_least_angle(name, parameters, kind):
    X, y, _ = problem(kind)
    if "jitter" in parameters and y.ndim == 2:
        y = y[:, -1]  # scikit-learn cannot jitter a table.
    ours, theirs = both(name, parameters, X, y)
    assert_same_model(ours, theirs, X, y)
    assert ours.n_iter_ == theirs.n_iter_


def test_positive_lars_is_the_positive_lasso_below_its_last_knot_too():
    X, y, _ = problem("targets")
    expected = both("Lasso", {"alpha": 0.05, "positive": True}, X, y)[1].coef_
    assert_allclose(riata.sklearn.LassoLars(0.05, positive=True).fit(X, y).coef_, expected)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("lasso_path", {"tol": 1e-12}),
        ("lasso_path", {"tol": 1e-12, "alphas": [0.01, 1, 0.1], "positive": True}),
        ("enet_path", {"tol": 1e-12, "l1_ratio": 0.2, "eps": 0.01}),
        ("lars_path", {}),
        ("lars_path", {"method": "lasso", "alpha_min": 0.2, "return_n_iter": True}),
        ("lars_path", {"max_iter": 2, "return_path": False}),
    ],
)
def test_paths(name, parameters):
    X, y, _ = problem("number")
    ours, theirs = (getattr(m, name)(X, y, **parameters) for m in (riata.sklearn, linear_model))
    assert_same(list(ours), list(theirs), name, 1e-7)


@pytest.mark.parametrize("name", [name for name in NAMES if name[0].isupper()])
def test_single_precision_keeps_its_type(name):
    X, y, _ = problem("binary" if name.startswith("Logistic") else "count")
    y = np.column_stack([y, X[:, 0]]) if name.startswith("MultiTask") else y
    X, y = X.astype(np.float32), y.astype(np.float32) + (name == "GammaRegressor")
    ours, theirs = both(name, FEW if name == "LogisticRegressionCV" else {}, X, y)
    assert ours.coef_.dtype == theirs.coef_.dtype
    assert ours.predict(X).dtype == theirs.predict(X).dtype
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.skipif(OLDER, reason="These parameters came with scikit-learn 1.10.")
@pytest.mark.parametrize(
    ("name", "kind", "parameters"),
    [
        ("LogisticRegression", "classes", {"alpha": 4.0}),
        ("LogisticRegression", "binary", {"alpha": 0}),
        ("LogisticRegression", "binary", {"alpha": 3, "l1_ratio": 0.5, "solver": "newton-cd-gram"}),
        ("LogisticRegressionCV", "binary", {"alphas": 4, "scoring": "neg_log_loss", "tol": 1e-10}),
        ("LogisticRegressionCV", "classes", {"alphas": [3, 100, 0.3], "refit": False}),
        ("PoissonRegressor", "count", {"alpha": 0.2, "l1_ratio": 0.7, "solver": "newton-cd-gram"}),
    ],
)
def test_the_newer_parameters(name, kind, parameters):
    X, y, weights = problem(kind)
    ours, theirs = both(name, parameters, X, y, sample_weight=weights)
    assert_same_model(ours, theirs, X, y)
    assert_same_model(type(ours)(**theirs.get_params()).fit(X, y, weights), theirs, X, y)


# The parameters of the version that is not installed, and 1.9's spelling of unchanged defaults.
BEYOND_1_9 = {
    "LogisticRegression": {"alpha": 1.0},
    "LogisticRegressionCV": {"alphas": 10},
    **{f"{name}Regressor": {"l1_ratio": 0.0} for name in ("Poisson", "Gamma", "Tweedie")},
}
AS_IN_1_9 = {"penalty": "deprecated", "solver": "lbfgs", "dual": False, "intercept_scaling": 1}
BEYOND_1_10 = {
    "LogisticRegression": AS_IN_1_9 | {"C": 1.0, "n_jobs": None},
    "LogisticRegressionCV": AS_IN_1_9,
    **{f"{name}Regressor": {"solver": "lbfgs"} for name in ("Poisson", "Gamma", "Tweedie")},
}


@pytest.mark.parametrize("name", NAMES)
def test_the_same_parameters_and_defaults(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return {p.name: (p.default, p.kind) for p in parameters}

    expected = described(linear_model)
    for key, default in (BEYOND_1_9 if OLDER else BEYOND_1_10).get(name, {}).items():
        expected[key] = (default, inspect.Parameter.KEYWORD_ONLY)
    if name == "LogisticRegression" and not OLDER:
        expected["penalty"] = ("deprecated", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    assert described(riata.sklearn) == expected
