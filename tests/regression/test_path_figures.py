"""What a path says of itself, and its solutions at other lams."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import riata


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(40, 6)) + rng.normal(size=(40, 1))) * [1, 2, 3, 4, 5, 6]
    return X, X[:, 0] - X[:, 1] / 2 + rng.normal(size=40)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0},
        {"l1_ratio": 0, "penalty_weights": [0, 1, 2, 1, 1, 1]},
        {"l1_ratio": 0.5, "standardize": False, "bounds": (-0.1, None)},
        {"column_groups": [0, 1, 0, 1, 2, 2]},
        {"column_groups": [0, 1, 0, 1, 2, 2], "relax": 0.5, "l1_ratio": 0.7},
        {"joint": True},
        {"loss": "poisson", "column_groups": [0, 1, 0, 1, 2, 2], "l1_ratio": 0.7},
    ],
)
def test_df_is_how_far_the_fit_follows_y(data, options):
    """Stein's definition: the sum over the rows of ∂prediction/∂y."""
    X, y = data
    y = np.column_stack([y, y[::-1] + X[:, 0]]) if "joint" in options else np.exp(y / 3)
    path = riata.path(X, y, [0.02, 0.15], tol=1e-10, **options)
    total = np.zeros(2)
    for place in np.ndindex(y.shape):
        moved = y.copy()
        moved[place] += 1e-5
        change = riata.path(X, moved, path.lams, tol=1e-10, **options).predict(X) - path.predict(X)
        total += change[place[0], :, *place[1:]] / 1e-5
    assert_allclose(path.df + y.size // 40, total, atol=2e-3)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_criteria_and_deviance_agree_with_statsmodels(data, loss):
    X, y = data
    y = {"squared": y, "logistic": (y + 3 * np.sin(99 * y) > 0) * 1.0}.get(loss, np.abs(y).round())
    offset = np.linspace(-0.3, 0.3, 40)
    family = {"squared": "Gaussian", "logistic": "Binomial", "poisson": "Poisson"}[loss]
    null, full = (
        sm.GLM(y, columns, getattr(sm.families, family)(), offset=offset).fit()
        for columns in (np.ones(40), sm.add_constant(X))
    )
    path = riata.path(X, y, [1e3, 0], loss=loss, offset=offset)
    assert_array_equal(path.df, [0, 6])
    assert_allclose(path.deviance_explained, [0, 1 - full.deviance / null.deviance], atol=1e-8)
    assert_allclose(np.diff(path.aic), full.aic - null.aic, rtol=1e-7)
    assert_allclose(np.diff(path.bic), full.bic_llf - null.bic_llf, rtol=1e-7)


def test_a_printed_path_is_a_table(data):
    X, y = data
    path = riata.path(X, y, [10, 0])
    r_squared = sm.OLS(y, sm.add_constant(X)).fit().rsquared
    assert [line.split() for line in str(path).splitlines()[:3]] == [
        ["lam", "terms", "deviance", "explained"],
        ["0", "10", "0", "0.00%"],
        ["1", "0", "6", f"{r_squared:.2%}"],
    ]


@pytest.mark.parametrize("options", [{}, {"relax": 0, "adaptive": True}, {"l1_ratio": 0.1}])
def test_the_solution_at_any_lam_is_exact(data, options):
    path = riata.path(*data, [1, 0.001], **options)
    assert_allclose(path.at(0.07).coef, riata.solve(*data, 0.07, **options).coef, atol=1e-12)
    assert_array_equal(path.at(1).coef, path[0].coef)


def test_rows_that_are_gone_or_overwritten_are_not_used(data):
    X, y = data
    path = riata.path(X, y)
    aic = path.aic
    saved = pickle.loads(pickle.dumps(path))
    assert X[20].tobytes() not in pickle.dumps(path)
    assert_array_equal(saved.aic, aic)
    assert "terms" in str(saved)
    with pytest.raises(riata.InputError, match="pickled"):
        saved.at(0.1234)
    X *= 2
    with pytest.raises(riata.InputError, match="overwritten"):
        path.at(0.1234)


@pytest.mark.parametrize("most", [0, 2, 5, 6])
def test_a_capped_path_is_the_start_of_the_whole(data, most):
    whole, capped = riata.path(*data), riata.path(*data, max_terms=most)
    over = np.append(np.count_nonzero(whole.coefs, axis=1) > most, True)
    assert_allclose(capped.coefs, whole.coefs[: over.argmax()], atol=1e-12)
    assert riata.cross_validate(*data, max_terms=most).path.terms.max() <= most


def test_a_cap_keeps_the_order_of_given_lams_or_refuses(data):
    assert riata.path(*data, [5, 0, 9], max_terms=2).lams.tolist() == [5, 9]
    with pytest.raises(riata.InputError, match="max_terms=2"):
        riata.path(*data, l1_ratio=0, max_terms=2)
