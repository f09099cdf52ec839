"""The examples of a first course on regularization, against values computed with 200 digits."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

import riata

DATA = json.loads((Path(__file__).parent / "data" / "worked_examples.json").read_text())
EXAMPLES = DATA["examples"]
RAW = {"intercept": False, "standardize": False}


def examples(*prefixes):
    names = [name for name in EXAMPLES if name.startswith(prefixes)]
    return pytest.mark.parametrize("example", [EXAMPLES[name] for name in names], ids=names)


@pytest.mark.parametrize("seed", DATA["samples"])
def test_cosine_samples(seed):
    cosine = riata.Distribution(lambda x: np.cos(1.5 * np.pi * x), 0.1)
    sample = DATA["samples"][seed]
    for (x, y), suffix in zip(cosine.split(30, 30, int(seed)), ["", "_holdout"], strict=True):
        assert_array_equal(np.sort(x), sample["x" + suffix])
        assert_allclose(y[x.argsort()], sample["y" + suffix], atol=1e-15)


@examples("polynomial_degree", "degree15")
def test_polynomials(example):
    sample = DATA["samples"][str(example["numpy_seed"])]
    lam = example.get("lambda_in_mean_form", 0.0)
    fit = riata.polyfit(sample["x"], sample["y"], example["degree"], lam)
    assert_allclose(fit.coef, example["coef"], rtol=1e-13)
    assert_allclose(fit.intercept, example["intercept"], rtol=1e-13)
    held_out = fit.predict(sample["x_holdout"])
    assert_allclose(held_out, example["holdout_predictions"], rtol=1e-13, atol=1e-14)
    errors = [sample["y"] - fit.predict(sample["x"]), sample["y_holdout"] - held_out]
    expected = [example["train_mse"], example["holdout_mse"]]
    assert_allclose(np.mean(np.square(errors), axis=1), expected, rtol=1e-12, atol=1e-30)
    assert fit.unique == (example["degree"] < 30)


def test_diabetes_ridge_path():
    example, (X, y) = EXAMPLES["diabetes_ridge_path"], load_diabetes(return_X_y=True)
    path = riata.path(X, y, lams=np.array(example["alphas"]) / len(y), l1_ratio=0, **RAW)
    assert_allclose(path.coefs, example["coef_path"], rtol=1e-9, atol=1e-9)
    assert_allclose([path.coefs.min(), path.coefs.max()], example["min_max_coef"], rtol=1e-10)


def test_diabetes_lasso_knots():
    example, (X, y) = EXAMPLES["diabetes_lasso_knots"], load_diabetes(return_X_y=True)
    knots = riata.lars(X, y, **RAW)
    assert_allclose(knots.lams, example["lambdas"], rtol=1e-9)
    assert_allclose(knots.coefs, example["coef_at_knots"], rtol=1e-9)
    assert_allclose(np.abs(knots.coefs).sum(axis=1), example["l1_norms"], rtol=1e-9)
    between = np.vstack([np.zeros(10), knots.coefs[1:] + knots.coefs[:-1]]) != 0
    changes = np.diff(between.astype(int), axis=0)
    events = [" +-"[changes[k, j]] + example["columns"][j] for k, j in np.argwhere(changes)]
    assert [*events, "end"] == example["events"]
    path = riata.path(X, y, lams=example["lambdas"], **RAW)
    assert_allclose(path.coefs, example["coef_at_knots"], atol=1e-7)


@pytest.mark.parametrize(
    ("model", "powers", "intercept"),
    [("w0_w1_w2", [1, 2], True), ("w1_w2", [1, 2], False), ("w2_only", [2], False)],
)
def test_falling_ball(model, powers, intercept):
    example = EXAMPLES["falling_ball"]
    t, s, exact = np.array(example["t"]), example["s"], example[model]
    for fit in (
        riata.polyfit(t, s, powers=powers, intercept=intercept),
        riata.solve(t[:, None] ** powers, s, lam=0, intercept=intercept),
    ):
        coef, errors = fit.coef, fit.standard_errors
        if intercept:
            coef = [fit.intercept, *coef]
            errors = [fit.inference.intercept_standard_error, *errors]
        assert_allclose(coef, exact["coef"], rtol=1e-12)
        assert_allclose(errors, exact["standard_errors"], rtol=1e-12)
        assert_allclose(fit.inference.residual_sd, exact["residual_sd"], rtol=1e-12)
        assert fit.inference.degrees_of_freedom == exact["dof"]
        assert_allclose(2 * fit.confidence_intervals(0.95)[-1], exact["g_95_interval"], rtol=1e-10)


def test_one_point_has_a_valley_of_minimisers():
    example = EXAMPLES["one_point_error_surface"]
    fit = riata.solve(example["X"], example["y"], lam=0, **RAW)
    assert_allclose(fit.coef, example["minimum_norm"], rtol=1e-14)
    assert fit.objective == pytest.approx(example["loss"], abs=1e-13)
    assert not fit.unique


@examples("constraint")
def test_constraints(example):
    X, y = np.array(example["X"]), example["y"]
    if "eta" in example:  # The multiplier is of θᵀθ, and of a loss that is summed.
        fit = riata.solve(X, y, radius=example["eta"] ** 0.5, l1_ratio=0, **RAW)
        lam = 2 * example["multiplier"] / len(y)
    elif "radius" in example:
        fit = riata.solve(X, y, radius=example["radius"], **RAW)
        lam = example["multiplier"] / len(y)
    else:
        fit, lam = riata.solve(X, y, lam=0, **RAW), 0
    assert_allclose(fit.coef, example["w"], rtol=1e-9)
    assert_allclose(fit.lam, lam, rtol=1e-9)
    assert_allclose(np.sum((y - X @ fit.coef) ** 2) / 2, example["loss"], rtol=1e-9)


@examples("sgd")
def test_stochastic_descent(example):
    X, y = np.vander(example["x"], 5, increasing=True), example["y"]
    lam, step = 2 * example["lambda"], example["learning_rate"] / 6
    options = {"lam": lam, "step": step, "stochastic": True, "shuffle": False}
    run = riata.descend(X, y, start=example["w_start"], epochs=example["epochs"], **options)
    assert_allclose(run.coefs[-1], example["iterate"], rtol=1e-10)
    assert_allclose(6 * run.objectives[-1], example["run_objective_at_iterate"], rtol=1e-10)

    for key, penalty in (("run", lam), ("stated", lam / 6)):
        best = riata.solve(X, y, lam=penalty, l1_ratio=0, **RAW)
        assert_allclose(best.coef, example[f"minimiser_of_{key}_objective"], atol=1e-10)
        assert_allclose(6 * best.objective, example[f"{key}_objective_minimum"], atol=1e-8)
    rest = example["fixed_point_of_the_iteration"]
    assert_allclose(riata.descend(X, y, start=rest, **options).coef, rest, atol=1e-12)


def test_weight_decay():
    example = EXAMPLES["l1_vs_l2_decay"]
    decay = riata.weight_decay(example["w_start"], example["step"], example["iterations"])
    assert_allclose(decay.l1, example["l1"], rtol=1e-14)
    assert_allclose(decay.l2, example["l2"], rtol=1e-14)


@pytest.mark.parametrize("case", EXAMPLES["finite_class_bound"]["cases"], ids=str)
def test_finite_class_bound(case):
    models, epsilon, delta, n, bound = case
    assert riata.sample_size(models, epsilon, delta) == n
    assert_allclose(riata.failure_bound(models, epsilon, n), bound, rtol=1e-13)
