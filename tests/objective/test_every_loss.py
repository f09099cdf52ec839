"""Each registered loss: its derivatives, and its way through arrays, `fit` and the model file."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riata
from riata.cli import main
from riata.objective.losses import LOSSES

# Cox loss and the quantile's corner have files of their own.
SMOOTH = [name for name, loss in LOSSES.items() if loss.is_smooth and loss.sums_over_rows]


def with_a_value(loss):
    return loss if loss.is_settled else loss.with_parameters({loss.estimates: 2.0})


def drawn(loss, rows=150, seed=0):
    """X, and a y that suits the loss, found from its traits alone."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    signal = 1 + X[:, 0] - X[:, 1] / 2
    if loss.classifies:
        classes = np.arange(3 if loss.score_per_class else 2)
        return X, (
            np.outer(signal - 1, classes) * 2 + rng.gumbel(size=(rows, len(classes)))
        ).argmax(1)
    if loss.least_mean < 0:
        return X, signal + rng.normal(0, 0.5, rows)
    return X, rng.gamma(8, np.exp(signal) / 8)


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_match_finite_differences(name):
    loss, rng, step = with_a_value(LOSSES[name]), np.random.default_rng(1), 1e-5
    _, y = drawn(loss)
    targets = loss.encode(y, np.unique(y) if loss.classifies else None).T
    scores, change = rng.normal(size=(2, *targets.shape))
    weights = rng.random(len(y))

    def slope(function):
        ahead, behind = (function(targets, scores + sign * step * change) for sign in (1, -1))
        return (ahead - behind) / (2 * step)

    pull, curvature = loss.pull(targets, scores.copy()), loss.curvature(targets, scores.copy())
    assert_allclose((pull * change).sum(axis=0), -slope(loss.deviance) / 2, atol=1e-6)
    assert_allclose(
        curvature.product(weights)(change.copy()), -slope(loss.pull) * weights, atol=1e-6
    )
    by_entry = curvature.diagonal() * change
    for k, m in np.argwhere(~np.eye(len(targets), dtype=bool)):
        by_entry[k] -= curvature.factors()[[k, m]].prod(axis=0) * change[m]
    assert_allclose(by_entry, -slope(loss.pull), atol=1e-6)


@pytest.mark.parametrize("name", SMOOTH)
def test_a_path_starts_at_the_null_fit_and_no_small_move_improves_it(name):
    loss, (X, y) = with_a_value(LOSSES[name]), drawn(LOSSES[name])
    targets = loss.encode(y, np.unique(y) if loss.classifies else None).T
    path, rng = riata.path(X, y, loss=loss, standardize=False), np.random.default_rng(2)
    assert not path[0].coef.any()
    assert_allclose(
        loss.pull(targets, np.tile(np.c_[path[0].intercept], len(y))).sum(1), 0, atol=1e-6
    )

    def objective(coef, fit=path[30]):
        scores = (X @ coef + fit.intercept).reshape(len(y), -1).T
        return loss.deviance(targets, scores).mean() / 2 + fit.lam * np.abs(coef).sum()

    moves = rng.normal(0, 1e-4, (50, *path[30].coef.shape))
    assert min(objective(path[30].coef + move) for move in moves) > objective(path[30].coef)


@pytest.mark.parametrize("name", [name for name, loss in LOSSES.items() if loss.sums_over_rows])
def test_it_reaches_fit_the_command_line_and_the_model_file(name, tmp_path, capsys):
    X, y = drawn(LOSSES[name])
    frame, file, saved = pl.DataFrame(X).with_columns(y=y), tmp_path / "t.csv", tmp_path / "m.json"
    frame.write_csv(file)
    options = ["--loss", name, "--penalty", "ridge", "--lambda", "0.01", "--folds", "3"]
    assert main(["fit", str(file), "--target", "y", *options, "--save", str(saved), "--json"]) == 0
    printed, model = json.loads(capsys.readouterr().out), riata.load(saved)
    assert (printed["loss"], model.loss, model.verdict) == (name, name, "good")
    expected = riata.solve(X, y, 0.01, l1_ratio=0, loss=name).predict(X).reshape(len(y), -1)
    scored = model.predict(frame).drop("flags").to_numpy()
    assert_allclose(scored[:, -expected.shape[1] :], expected, rtol=1e-6)
    assert LOSSES[name].title in str(model)
