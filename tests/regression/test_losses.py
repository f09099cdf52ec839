"""Logistic, multinomial and Poisson fits against optimality, statsmodels and a convex solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from problems import awkward_problem
from reference import reference_file
from scipy import sparse

import riata

LOSSES = ["logistic", "multinomial", "poisson"]


def drawn(loss, n=120, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (1 + np.arange(p) % 3) + 1
    signal = X[:, 0] - 0.3 * X[:, 1]
    if loss == "poisson":
        return X, rng.poisson(np.exp(signal / 2))
    labels = np.array(["no", "yes"] if loss == "logistic" else ["ash", "elm", "oak"])
    scores = np.outer(signal - 0.7, np.arange(len(labels))) + rng.gumbel(size=(n, len(labels)))
    return X, labels[scores.argmax(axis=1)]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(25))
def test_awkward_problems_are_solved(loss, seed):
    X, y, options = awkward_problem(seed, loss)
    if (
        "penalty_weights" in options
    ):  # Free columns may separate so few rows; they are tested below.
        options["penalty_weights"] = np.maximum(options["penalty_weights"], 0.1)
    path = riata.path(X, y, **options)
    for fit in (path[0], path[-1], riata.solve(X, y, path.lams[seed % len(path)], **options)):
        assert violation(X, y, fit, **options) <= 1e-6


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(6))
def test_unpenalized_columns_are_in_the_whole_path(loss, seed):
    X, y = drawn(loss, 150, 8 if seed % 2 else 200, seed)
    weights = np.random.default_rng(seed).choice([0.2, 1, 3], X.shape[1])
    weights[[1, 4]] = 0
    options = {"loss": loss, "penalty_weights": weights, "l1_ratio": [1, 0.5, 0][seed % 3]}
    path = riata.path(X, y, **options)
    for fit in (path[0], path[len(path) // 2], path[-1]):
        assert fit.coef[[1, 4]].all()
        assert violation(X, y, fit, **options) <= 1e-6


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(20_000, 6), (50, 900)])
@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
def test_tall_and_wide(loss, shape, l1_ratio):
    X, y = drawn(loss, *shape)
    path = riata.path(X, y, loss=loss, l1_ratio=l1_ratio)
    assert violation(X, y, path[-1], loss=loss, l1_ratio=l1_ratio) <= 1e-6


@pytest.mark.parametrize("loss", LOSSES)
def test_every_option_against_a_convex_solver(loss):
    import cvxpy as cp

    X, y = drawn(loss)
    rng = np.random.default_rng(1)
    outputs = 3 if loss == "multinomial" else 1
    w, v, offset = (
        rng.random(120),
        np.array([1, 0.5, 2, 0.1, 1]),
        rng.normal(0, 0.3, (120, outputs)),
    )
    fit = riata.solve(
        sparse.csr_array(X),
        y,
        0.02,
        loss=loss,
        l1_ratio=0.6,
        weights=w,
        penalty_weights=v,
        offset=offset,
        bounds=(-0.1, 0.4),
    )

    w /= w.sum()
    s = np.sqrt(w @ (X - w @ X) ** 2)
    coef, intercept = cp.Variable((5, outputs)), cp.Variable((1, outputs))
    scores = X @ coef + np.ones((120, 1)) @ intercept + offset
    if loss == "poisson":
        losses = cp.exp(scores[:, 0]) - cp.multiply(y, scores[:, 0])
    elif loss == "logistic":
        losses = cp.logistic(scores[:, 0]) - cp.multiply(y == "yes", scores[:, 0])
    else:
        losses = cp.log_sum_exp(scores, axis=1) - cp.sum(
            cp.multiply(y[:, None] == fit.classes, scores), axis=1
        )
    penalty = cp.sum(0.6 * (v * s) @ cp.abs(coef) + 0.2 * (v * s**2) @ cp.square(coef))
    problem = cp.Problem(cp.Minimize(w @ losses + 0.02 * penalty), [coef >= -0.1, coef <= 0.4])
    problem.solve(solver="CLARABEL", canon_backend="SCIPY")
    assert fit.objective == pytest.approx(problem.value, abs=1e-7)
    assert_allclose(fit.coef.reshape(5, -1), coef.value, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "target", "loss"),
    [
        ("saheart", "chd", "logistic"),
        ("biochemists", "art", "poisson"),
        (None, None, "logistic"),
        (None, None, "poisson"),
    ],
)
def test_unpenalized_fits_match_statsmodels(name, target, loss):
    import statsmodels.api as sm

    if name:
        X = pd.get_dummies(
            pd.read_csv(reference_file(f"tables/{name}.csv")), drop_first=True, dtype=float
        )
        y, X = X.pop(target).to_numpy(), X.to_numpy()
    else:
        X, y = drawn(loss)
        y = y == "yes" if loss == "logistic" else y
    offset = np.log(1 + np.arange(len(y)) % 3)
    family = sm.families.Binomial() if loss == "logistic" else sm.families.Poisson()
    expected = sm.GLM(y * 1.0, sm.add_constant(X), family, offset=offset).fit(tol=1e-13)
    fit = riata.solve(X, y, 0, loss=loss, offset=offset)
    assert_allclose(np.append(fit.intercept, fit.coef), expected.params, rtol=1e-9)
    errors = np.append(fit.inference.intercept_standard_error, fit.standard_errors)
    assert_allclose(errors, expected.bse, rtol=1e-6)
    assert_allclose(fit.predict(X, offset), expected.fittedvalues, rtol=1e-9)


def test_unpenalized_multinomial_matches_statsmodels():
    import statsmodels.api as sm

    X, y = drawn("multinomial")
    expected = sm.MNLogit(np.unique(y, return_inverse=True)[1], sm.add_constant(X)).fit(disp=False)
    fit = riata.solve(X, y, 0, loss="multinomial")
    assert fit.classes.tolist() == ["ash", "elm", "oak"]
    assert_allclose(fit.predict(X), expected.predict(), atol=1e-9)
    assert_allclose(fit.coef.sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_copied_column_shares_its_unpenalized_coefficient(loss):
    X, y = drawn(loss)
    fit, single = (riata.solve(columns, y, 0, loss=loss) for columns in (X[:, [0, 1, 0]], X[:, :2]))
    assert not fit.unique
    assert_allclose(fit.coef[[0, 2]], single.coef[[0, 0]] / 2, atol=1e-8)


@pytest.mark.parametrize(("name", "target"), [("golub", "class"), ("chowdary", "tissue")])
def test_gene_expression(name, target):
    X = pd.read_csv(reference_file(f"tables/{name}.csv.gz")).drop(columns="train", errors="ignore")
    y = X.pop(target).to_numpy()
    assert violation(X, y, riata.path(X, y, loss="logistic")[-1], loss="logistic") <= 1e-6


def test_word_counts():
    from sklearn.datasets import load_svmlight_file

    X, stars = load_svmlight_file(str(reference_file("tables/imdb.svmlight.gz")))
    X, y = X[::8][:, np.unique(X[::8].indices)], stars[::8] > 5
    for l1_ratio in (1, 0):
        fit = riata.solve(X, y, 0.005, loss="logistic", l1_ratio=l1_ratio)
        assert violation(X, y, fit, loss="logistic", l1_ratio=l1_ratio) <= 1e-6


def test_a_default_path_stops_when_the_fit_saturates():
    x = np.r_[-3:-1:20j, 1:3:20j][:, None]
    path = riata.path(x, x[:, 0] > 0, loss="logistic")
    deviances = -2 * np.log(np.abs(path.predict(x) - (x < 0))).mean(axis=0)
    assert len(path) < 100
    assert deviances[-1] < 1e-3 * deviances[0] <= deviances[-2]
    assert len(riata.path(x, x[:, 0] > 0, np.geomspace(1, 1e-6, 50), loss="logistic")) == 50


@pytest.mark.parametrize("loss", LOSSES)
def test_a_rare_level_that_separates_is_refused(loss):
    X, y = drawn(loss, 2000)
    rare = np.zeros(len(y))
    rare[np.flatnonzero(y == np.unique(y)[0])[:2]] = 1
    X = np.column_stack([X, rare])
    with pytest.raises(riata.InputError, match=r"separa.*lam > 0"):
        riata.solve(X, y, 0, loss=loss)
    with pytest.raises(riata.InputError, match="unpenalized columns separate"):
        riata.solve(X, y, 0.1, loss=loss, penalty_weights=[1, 1, 1, 1, 1, 0])
    assert riata.solve(X, y, 0, loss=loss, bounds=(-5, 5)).converged


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [
        ([0, 0, 0, 1, 1, 1], "logistic", "separate the classes"),
        (["a"] * 6, "logistic", "single class, 'a'"),
        ([0, 1, 2, 0, 1, 2], "logistic", "3 classes.*multinomial"),
        (["a", None, "b", "a", "b", "a"], "logistic", "None at row 1"),
        ([0, 1, -2, 0, 1, 2], "poisson", "negative count -2 at row 2"),
        ([0] * 6, "poisson", "Every count"),
    ],
)
def test_refusals(y, loss, message):
    with pytest.raises(riata.InputError, match=message):
        riata.solve(np.arange(6.0)[:, None], y, 0, loss=loss)


def test_cross_validation_refuses_a_class_with_one_row():
    X, y = drawn("multinomial")
    y[7] = "fir"
    with pytest.raises(riata.InputError, match="'fir' has only one row"):
        riata.cross_validate(X, y, loss="multinomial")


def test_one_class_with_nearly_all_the_weight():
    X, y = drawn("multinomial")
    options = {"loss": "multinomial", "l1_ratio": 0, "weights": np.where(y == "ash", 1e3, 1e-4)}
    assert violation(X, y, riata.solve(X, y, 1e-5, **options), **options) < 1e-8
