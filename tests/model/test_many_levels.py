"""A category of many levels is eliminated, which must change no answer."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riata
from riata.model.select import learner, level_design
from riata.model.select.smooth.local_model import LocalModel


def zones(seed, rows=1500, levels=90):
    """With rare levels, gaps, and numbers that are fixed within a level or nearly everywhere."""
    rng = np.random.default_rng(seed)
    zone, a = (levels * rng.random(rows) ** 3).astype(int), rng.normal(size=rows)
    height, kind = rng.normal(size=levels)[zone], rng.choice(["p", "q", "r"], rows)
    y = a + height + rng.normal(size=levels)[zone] + (kind == "p") + rng.normal(size=rows)
    columns = {
        "a": np.where(rng.random(rows) < 0.1, np.nan, a + 300),
        "height": height,
        "once": np.where(np.arange(rows) == 7, 0.7, 0.1),
        "kind": kind,
        "zone": [f"z{k}" for k in zone],
        "side": rng.choice(["left", "right"], rows),
        "w": rng.exponential(size=rows),
        "y": y + 50,
    }
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {"penalty": "ridge", "lam": 0.01},
                {"penalty": "ridge", "lam": 1e-4, "weights": "w", "unpenalized": ["kind"]},
                {"penalty": "elastic-net", "lam": 0.02, "positive": ["height"], "degree": 2},
                {"penalty": "group-lasso", "lam": 0.01, "weights": "w"},
            ]
        )
    ),
)
def test_the_short_table_gives_the_fit_of_the_rows(monkeypatch, seed, options):
    table, made, build = zones(seed), [], level_design.LevelDesign.__init__
    expected = riata.fit(table, "y", folds=3, **options)
    monkeypatch.setattr(level_design, "_FEWEST_LEVELS", 10)
    monkeypatch.setattr(level_design, "_LEVELS_PER_COLUMN", 1)
    monkeypatch.setattr(learner.LevelDesign, "__init__", lambda *a: made.append(1) or build(*a))
    found = riata.fit(table, "y", folds=3, **options)
    assert made
    assert found.violation < 1e-6
    assert_allclose(found.heldout_error, expected.heldout_error, rtol=1e-5)
    assert_allclose(*(m.predict(table)["prediction"] for m in (found, expected)), atol=1e-4)


def test_tuning_finds_as_good_a_penalty(monkeypatch):
    table = zones(9, 3000, 400)
    monkeypatch.setattr(level_design, "_FEWEST_LEVELS", 10)
    found = riata.fit(table, "y", degree=1, folds=3)
    monkeypatch.setattr(level_design, "_FEWEST_LEVELS", 10**6)
    expected = riata.fit(table, "y", degree=1, folds=3)
    assert_allclose(found.heldout_error, expected.heldout_error, rtol=5e-3)


def test_elimination_gives_the_inverse():
    rng = np.random.default_rng(0)
    indicators = np.eye(30)[rng.integers(30, size=200)]
    X = np.hstack([np.ones((200, 1)), rng.normal(size=(200, 2)), indicators, rng.random((200, 3))])
    model, penalties = LocalModel(X.T @ X, rng.normal(size=36)), np.append(0, rng.random(35) + 0.1)
    inverse = np.linalg.inv(model.hessian + np.diag(penalties))
    for levels in (slice(3, 33), slice(0, 0)):
        coefs, used = model.solve(penalties, levels, True)
        assert_allclose(coefs, inverse @ model.linear, atol=1e-6)
        assert_allclose(used, 1 - penalties * inverse.diagonal(), atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"penalty": "lasso", "lam": 0.002}, {"penalty": "ridge", "lam": 0.01}]
)
def test_classes_are_fitted_alike_from_a_sparse_design(monkeypatch, options):
    table = zones(5).with_columns(pl.col("y") > 50)
    expected = riata.fit(table, "y", folds=3, **options)
    monkeypatch.setattr("riata.model.select.bases._MANY_SLOTS", 10)
    monkeypatch.setattr("riata.model.select.bases._SLOTS_PER_VALUE", 1)
    found = riata.fit(table, "y", folds=3, **options)
    assert_allclose(found.heldout_error, expected.heldout_error, rtol=1e-5)
