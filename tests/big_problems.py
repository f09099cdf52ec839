"""What the tests of row blocks share."""

import numpy as np
import pandas as pd
import polars as pl
from numpy.testing import assert_allclose

LOSSES = ["squared", "logistic", "multinomial", "poisson"]


def problem(loss, rows, seed=0):
    """X, y, weights and an offset. X's first column sits at 1e9, and classes come in runs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5)) + rng.normal(size=(rows, 1))
    scores = X @ [0.5, -0.4, 0.2, 0, 0]
    noisy = scores + rng.logistic(size=rows)
    y = {
        "squared": noisy,
        "logistic": np.where(noisy > 0.5, "yes", "no"),
        "multinomial": np.digitize(noisy, [-1, 1]) * 10,
        "poisson": rng.poisson(np.exp(scores)),
    }[loss]
    order = np.argsort(y, kind="stable")
    X[:, 0] += 1e9
    weights = rng.exponential(size=rows) * (rng.random(rows) > 0.1)
    return X[order], y[order], weights, rng.normal(size=rows) / 5


def assert_same_path(found, expected):
    assert found.coefs.shape == expected.coefs.shape
    assert_allclose(found.lams, expected.lams, rtol=1e-9)
    assert_allclose(found.coefs, expected.coefs, rtol=0, atol=1e-9)
    assert_allclose(found.objectives, expected.objectives, rtol=1e-9)
    # An intercept takes up 1e9 times the first coefficient, and that much of its error.
    assert_allclose(found.intercepts, expected.intercepts, rtol=1e-8, atol=1e-8)


def untidy_table(rows=3000):
    """With gaps, levels that come late, dates, an identifier and an offset of 1e9."""
    rng = np.random.default_rng(1)
    a, b, c, d = rng.normal(size=(4, rows))
    kind = rng.choice(["red", "green", None], rows)
    kind[-200::2], kind[-3], kind[-5] = "late", "odd", "stray"
    y = a - b / 2 + c / 4 + d / 3 + (kind == "late") + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "name": [f"row{i}" for i in range(rows)],
            "a": a,
            "b": b,
            "far": 1e9 + c,
            "gappy": np.where((np.arange(rows) > 2000) & (d > 1), np.nan, d),
            "flag": a + rng.logistic(size=rows) > 0,
            "constant": np.ones(rows),
            "kind": kind.tolist(),
            "when": np.datetime64("2020-01-01") + rng.integers(0, 900, rows),
            "site": [f"site{i}" for i in rng.integers(0, 40, rows)],
            "w": rng.exponential(size=rows) * (rng.random(rows) > 0.05),
            "class": np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])],
            "count": rng.poisson(np.exp(y / 3)),
            "y": np.where(rng.random(rows) < 0.02, np.nan, y),
        },
        nan_to_null=True,
    )


def assert_same_model(found, expected, streamed=True):
    found, expected = found.to_dict(), expected.to_dict()
    notes = [note for note in found["notes"] if "was streamed" not in note]
    assert len(found["notes"]) - len(notes) == streamed
    assert notes == expected["notes"]
    for key in ("rows", "heldout_rows", "validation", "penalty", "degree", "classes", "stability"):
        assert found[key] == expected[key], key
    for key in ("coefficients", "standard_errors"):
        ours, theirs = (pd.json_normalize(each[key] or {}) for each in (found, expected))
        assert list(ours) == list(theirs)
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, err_msg=key)
    # Scores near an offset of 1e9 are rounded to 1e-7, row by row.
    for key in ("lambda", "train_error", "heldout_error", "baseline_error"):
        assert_allclose(found[key], expected[key], rtol=1e-7, err_msg=key)
