"""Small inputs of the kinds on which solvers fail, with answers from exact arithmetic."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import riata

CASES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parents[1] / "data" / "cases").glob("*.json"))
}


def named(*models):
    return [
        name
        for name, case in CASES.items()
        if case["model"] in models and "error" not in case["expected"]
    ]


def arguments(case):
    settings = case["settings"]
    if isinstance(case["X"], str):
        i = np.arange(600_000)
        a, c = (37 * i) % 101 - 50, (53 * i) % 17 - 8
        X, y = np.column_stack([64 * a, c]), (a + 8 * c + (7 * i) % 5 + 10).astype(np.float32)
    else:
        X, y = np.array(case["X"], dtype=float), np.array(case["y"])
    X = X.astype(settings.get("dtype", float))
    options = {
        "l1_ratio": settings.get("l1_ratio", 1.0),
        "weights": case.get("sample_weight"),
        "penalty_weights": settings.get("penalty_factor"),
        "bounds": (0, None) if settings.get("positive") else None,
        "intercept": settings["fit_intercept"],
        "standardize": False,
    }
    return sparse.csr_array(X) if settings.get("sparse") else X, y, options


@pytest.mark.parametrize("name", named("lasso", "enet", "ols", "ridge_loo", "sgd"))
def test_solve(name):
    case, expected = CASES[name], CASES[name]["expected"]
    X, y, options = arguments(case)
    fit = riata.solve(X, y, case["settings"]["alpha"], **options)

    assert fit.violation < 1e-9
    found = {
        "coef": fit.coef,
        "intercept": fit.intercept,
        "objective": fit.objective,
        "coef_l1_norm": np.abs(fit.coef).sum(),
    }
    for key in found.keys() & expected.keys():
        assert_allclose(found[key], expected[key], rtol=1e-9, atol=1e-26, err_msg=key)
    if "fitted" in expected:
        assert_allclose(fit.predict(X), expected["fitted"], rtol=1e-6)


def test_top_of_the_grid_respects_weights_and_signs():
    case = CASES["alpha-max-weighted-positive"]
    X, y, options = arguments(case)
    path = riata.path(X, y, **options)
    assert path.lams[0] == pytest.approx(case["expected"]["alpha_max"], rel=1e-13)
    assert not path.coefs[0].any()
    assert path.coefs[1].any()
    free = riata.path(X, y, **options | {"bounds": None})
    assert free.lams[0] == pytest.approx(case["expected"]["alpha_max_without_sign_constraint"])


def test_fold_of_zero_weight_is_skipped():
    case = CASES["cv-fold-with-zero-weight"]
    X, y, options = arguments(case)
    settings = case["settings"]
    result = riata.cross_validate(X, y, settings["fold_id"], settings["alphas"], **options)
    assert_allclose(result.error, case["expected"]["cv_mse"], rtol=1e-11)
    assert result.lam_min == case["expected"]["best_alpha"]


@pytest.mark.parametrize("name", named("ridge_loo"))
def test_leave_one_out(name):
    case = CASES[name]
    X, y, options = arguments(case)
    lams = [case["settings"]["alpha"]]
    result = riata.cross_validate(X, y, "loo", lams, keep_predictions=True, **options)
    assert_allclose(result.predictions[:, 0], case["expected"]["loo_predictions"], rtol=1e-11)


@pytest.mark.parametrize("standardize", [False, True])
def test_constant_columns_get_exactly_zero(standardize):
    X, y, options = arguments(CASES["lasso-constant-columns-weighted"])
    for lam in (0.05, 0):
        assert not riata.solve(X, y, lam, **options | {"standardize": standardize}).coef[3:].any()


@pytest.mark.parametrize(
    ("name", "message"),
    [("error-nan-in-x", "NaN at row 2, column 1"), ("error-all-weights-zero", "weights are zero")],
)
def test_refusals(name, message):
    X, y, options = arguments(CASES[name])
    with pytest.raises(ValueError, match=message):
        riata.solve(X, y, 0.1, **options)
