"""Likelihoods on tall tables: tuned on quadratic models, and finished from a sample's fit."""

import numpy as np
import polars as pl
import pytest
from big_problems import assert_same_model, untidy_table
from numpy.testing import assert_allclose

import riata
from riata.model.prepare import data, folds
from riata.model.read import first_pass
from riata.model.select.smooth import automatic
from riata.model.select.tall import learner, newton
from riata.tables import reading
from riata.tables.formats import parquet

TABLE = untidy_table(9000).with_columns(cost=pl.col("a").truediv(3).exp() * (pl.col("w") + 0.1))
COLUMNS = ["a", "b", "far", "gappy", "kind"]


@pytest.fixture
def tall(monkeypatch):
    """After a call, a few thousand rows are tall. The list says whether each descent converged."""
    monkeypatch.setattr(folds, "_MOST_NESTED_SCORES", 0)

    def begin():
        ends, descend = [], newton.TallProblem.descend
        monkeypatch.setattr(data, "_TALL_ROWS", 3000)
        monkeypatch.setattr(learner, "_SAMPLED_ROWS", 1500)

        def noted(*arguments):
            ends.append((found := descend(*arguments)) is not None)
            return found

        monkeypatch.setattr(newton.TallProblem, "descend", noted)
        return ends

    return begin


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("flag", {"penalty": "lasso", "lam": 0.002, "weights": "w"}),
        ("flag", {"penalty": "lasso", "lam": 0.1, "positive": ["b"]}),
        ("class", {"penalty": "ridge", "lam": 0.001}),
        ("class", {"penalty": "lasso", "lam": 0.004}),
        ("count", {"loss": "poisson", "penalty": "elastic-net", "lam": 0.01, "exposure": "cost"}),
        ("cost", {"loss": "gamma", "penalty": "ridge", "lam": 0.01}),
    ],
)
def test_a_named_fit_is_the_engines(tall, target, options):
    roles = [options[role] for role in ("weights", "exposure") if role in options]
    table = TABLE[[*COLUMNS, *roles, target]]
    expected, ends = riata.fit(table, target, **options), tall()
    found = riata.fit(table, target, **options)
    assert set(ends) == {True}
    assert found.violation < 1e-6
    assert_allclose(found.heldout_error, expected.heldout_error, rtol=1e-6)
    for name, column in found.predict(table[::20]).select(pl.selectors.float()).to_dict().items():
        assert_allclose(column, expected.predict(table[::20])[name], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("target", ["flag", "class"])
def test_tuning_is_as_good_and_the_same_from_a_stream(tall, monkeypatch, tmp_path, target):
    TABLE[[*COLUMNS, target]].write_parquet(path := tmp_path / "t.parquet", row_group_size=2000)
    expected, ends = riata.fit(path, target, degree=1), tall()
    held = riata.fit(path, target, degree=1)
    assert_allclose(held.heldout_error, expected.heldout_error, rtol=2e-3)
    assert set(ends) == {True}

    monkeypatch.setattr(reading, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(first_pass, "SAMPLED_ROWS", 1200)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 12_000)
    streamed = riata.fit(path, target, degree=1)
    assert streamed.to_dict()["lambda"] == held.to_dict()["lambda"]
    assert_allclose(streamed.heldout_error, held.heldout_error, rtol=1e-6)


def test_held_out_targets_do_not_reach_the_tuning(tall):
    """Only the first table is learnt from, so the second's classes must change nothing."""
    table, _ = TABLE[[*COLUMNS, "flag"]], tall()
    tests = table[6000:], table[6000:].with_columns(~pl.col("flag"))
    first, second = (riata.fit(table[:6000], "flag", degree=1, holdout=t).to_dict() for t in tests)
    assert first["coefficients"] == second["coefficients"]
    assert first["heldout_error"] < second["heldout_error"]


@pytest.mark.parametrize("classes", [2, 3])
def test_curves_are_finished_as_the_engine_would(tall, monkeypatch, classes):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 6000))
    y = np.digitize(a**2 + b + rng.logistic(size=6000), [1, 3][: classes - 1])
    table = pl.DataFrame({"a": a, "b": b, "y": np.array(["u", "v", "w"])[y]})
    monkeypatch.setattr(automatic, "_sample", lambda data, most: data.held.at_most(2500))
    expected, ends = riata.fit(table, "y"), tall()
    found = riata.fit(table, "y")
    assert set(ends) == {True}
    assert (found.record.estimate.basis, found.violation < 1e-6) == ("smooth", True)
    assert_allclose(found.train_error, expected.train_error, rtol=1e-6)
    assert_allclose(found.heldout_error, expected.heldout_error, rtol=1e-3)


def test_the_engine_takes_over_if_the_steps_fail(tall, monkeypatch):
    table, options = TABLE[[*COLUMNS, "flag"]], {"penalty": "ridge", "lam": 0.01}
    expected, ends = riata.fit(table, "flag", **options), tall()
    monkeypatch.setattr(newton, "_MOST_PASSES", 0)
    assert_same_model(riata.fit(table, "flag", **options), expected, streamed=False)
    assert set(ends) == {False}


def test_a_far_row_does_not_throw_a_log_link(tall, monkeypatch):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 6000))
    y = np.exp(np.sin(2 * a) + b + a * b / 3) * rng.gamma(30, size=6000)
    b[::1500] = -9  # Mistyped, so that no fit comes near these targets.
    table = pl.DataFrame({"a": a, "b": b, "y": y})
    monkeypatch.setattr(automatic, "_sample", lambda data, most: data.held.at_most(2500))
    monkeypatch.setattr(automatic, "_LARGE", 0)
    expected, ends = riata.fit(table, "y"), tall()
    found = riata.fit(table, "y")
    assert set(ends) == {True}
    assert_allclose(found.train_error, expected.train_error, rtol=1e-3)
    assert_allclose(found.heldout_error, expected.heldout_error, rtol=0.05)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_columns_that_only_name_a_few_groups_are_shrunk_away(tall, penalty):
    """The best lam then adds far more to the training loss than a quadratic model can follow."""
    rng = np.random.default_rng(1)
    site, traits, effects = (
        rng.integers(30, size=6000),
        rng.normal(size=(30, 20)),
        rng.normal(size=30),
    )
    table = pl.DataFrame(traits[site]).with_columns(
        site=site, y=rng.logistic(size=6000) < 1.5 * effects[site]
    )
    expected, _ = riata.fit(table, "y", penalty, groups="site"), tall()
    found = riata.fit(table, "y", penalty, groups="site")
    assert_allclose([found.lam, found.heldout_error], [expected.lam, expected.heldout_error], 1e-4)
