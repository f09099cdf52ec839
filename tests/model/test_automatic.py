"""The automatic model: which shape it takes, that it is honest and bounded, and how it reads."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from situations import linear, noise, table

import riata
from riata.design.tabled import Cells, TabledMatrix
from riata.model.judge.phrases import phrase_for
from riata.model.options import FitOptions
from riata.model.prepare.stage import prepare
from riata.model.read.stage import read
from riata.model.schema.effects import EffectAxis
from riata.model.select.smooth.automatic import choose_shape
from riata.model.select.smooth.final import certified_fit
from riata.model.select.smooth.layout import Locator
from riata.model.select.smooth.shapes import Form, Shape
from riata.support.text import distinctly_shortened
from riata.teaching.examples import example_csv

FILES = Path(__file__).parents[1] / "data" / "figures"


def mixed(rows=800, seed=0, loss="squared"):
    """A curve, a pair, a category and a column of noise with gaps; and the true score."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.uniform(-2, 2, (4, rows))
    town = rng.choice(["Ash", "Elm", "Oak"], rows)
    score = np.sin(2 * a) + b * c / 2 + (town == "Oak")
    y = {
        "squared": score + rng.normal(0, 0.3, rows),
        "logistic": 2 * score + rng.logistic(size=rows) > 0,
        "multinomial": np.array(["x", "y", "z"])[
            np.digitize(2 * score + rng.logistic(size=rows), [-1, 2])
        ],
        "poisson": rng.poisson(np.exp(score)),
        "gamma": rng.gamma(10, np.exp(score) / 10),
    }[loss]
    frame = pl.DataFrame(
        {"a": a, "b": b, "c": c, "d": np.where(d > 1.5, np.nan, d), "town": town, "y": y}
    )
    return frame.fill_nan(None), score


def prepared(frame, **options):
    chosen = FitOptions(**options)
    return prepare(read(frame, "y", chosen), chosen), chosen


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "poisson", "gamma"])
def test_curves_and_pairs_are_found_for_every_loss_and_saved_whole(loss, tmp_path):
    frame, new = mixed(loss=loss)[0], mixed(seed=1, loss=loss)[0]
    model = riata.fit(frame, "y", loss=loss, folds=4, save=tmp_path / "m.json")
    assert {effect.name for effect in model.effects[:3]} == {"a", "b × c", "town"}
    assert (model.verdict, model.loss) == ("good", loss)
    assert model.violation < 1e-6
    loaded = riata.load(tmp_path / "m.json")
    assert loaded.record == model.record
    assert loaded.predict(new).equals(model.predict(new))
    if loss == "squared":
        assert ((model.predict(frame)["prediction"] - frame["y"]) ** 2).mean() == pytest.approx(
            model.train_error
        )
        assert ((model.predict(new)["prediction"] - new["y"]) ** 2).mean() == pytest.approx(
            model.heldout_error, rel=0.2
        )


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "gamma"])
def test_the_final_fit_is_the_ridge_optimum_on_the_dense_columns(loss):
    frame = mixed(400, loss=loss)[0].with_columns(w=1.0 + pl.int_range(400) % 3 / 2)
    data, options = prepared(frame, loss=loss, folds=3, weights="w")
    fitter, shape = choose_shape(data, options).fitter, Shape(Form.CURVES, False)
    fit = fitter.train(data.plan.final, shape).fits[shape]
    cells = fit.layout.cells(Locator(fitter.inputs, fitter.fills, data.held.predictors))
    N = np.zeros((400, fit.layout.functions.shape[1]))
    np.add.at(N, (np.arange(400)[:, None], cells.places), cells.shares)
    X, values = (
        N @ fit.layout.functions[1:].T,
        certified_fit(fitter, shape, fit, data.plan.final).values,
    )
    dense = riata.solve(
        X, data.held.y, 1 / 400, l1_ratio=0, loss=loss, weights=data.held.weights,
        penalty_weights=fit.penalties[1:], standardize=False,
    )  # fmt: skip
    assert_allclose(N @ values.T, (X @ dense.coef + dense.intercept).reshape(400, -1), atol=1e-4)


def test_a_tabled_matrix_is_its_dense_product():
    rng = np.random.default_rng(0)
    places = (rng.integers(5, size=(30, 4)) * [0, 1, 1, 1] + [0, 1, 6, 11]).astype(np.uint16)
    shares, columns, w = (
        np.c_[np.ones(30), rng.random((30, 3))],
        rng.normal(size=(7, 16)),
        rng.random(30),
    )
    N = np.zeros((30, 16))
    np.put_along_axis(N, places.astype(int), shares, axis=1)
    shift, coefs = rng.normal(size=7), rng.normal(size=(2, 7))
    matrix, X = TabledMatrix(Cells(places, shares), columns).shifted(shift), N @ columns.T - shift
    assert_allclose(matrix.dense_rows(slice(None)), X)
    assert_allclose(matrix.times(coefs, np.ones(2), w), (coefs @ X.T + 1) * w)
    assert_allclose(matrix.correlate(w[None]), [w @ X])
    assert_allclose(matrix.power_sums(w), [w @ X, w @ X**2])
    assert_allclose(matrix.cross(matrix.take_columns(np.array([1, 4])), w), X.T * w @ X[:, [1, 4]])


def test_a_folds_own_targets_play_no_part_in_what_predicts_it():
    frame = mixed(300)[0]
    data, options = prepared(frame, folds=4)
    twist = (data.held.folds == 0) * 5 * (frame["a"] * frame["b"]).to_numpy()
    changed = frame.with_columns(frame["y"] + twist)
    one, other = choose_shape(data, options), choose_shape(prepared(changed, folds=4)[0], options)
    train = data.plan.outer[0].train
    assert one.outer[0] == other.outer[0]
    for shape, fit in one.trained[train].fits.items():
        assert_allclose(other.trained[train].fits[shape].values(), fit.values())


@pytest.mark.parametrize(("rows", "columns"), [(60, 3), (300, 10), (1500, 5)])
def test_noise_gets_no_signal(rows, columns):
    models = [riata.fit(noise(np.random.default_rng([1, k]), rows, columns), "y") for k in range(5)]
    assert [model.verdict for model in models].count("no signal") >= 4
    assert np.mean([model.record.performance.r_squared for model in models]) < 0.005


def test_the_simplest_model_that_is_as_good_wins(tmp_path):
    (path := tmp_path / "diabetes.csv").write_text(example_csv("diabetes"))
    plain, model = riata.fit(path, "y", degree=1), riata.fit(path, "y")
    assert (model.penalty, model.coefficients) == ("lasso", plain.coefficients)
    for frame in (
        linear(np.random.default_rng(2), 2000),
        linear(np.random.default_rng(2), 60, 200),
    ):
        assert riata.fit(frame, "y").record.estimate.basis == "polynomial"
    (path := tmp_path / "ball.csv").write_text(example_csv("falling-ball"))
    assert riata.fit(path, "s").degree == 2


def test_a_product_is_found_and_pairs_can_be_named_or_turned_off():
    path = FILES / "interaction.csv"
    assert riata.fit(path, "y").record.performance.r_squared > 0.9
    assert riata.fit(path, "y", interactions="none").record.formula.pairs == []
    named = riata.fit(mixed()[0], "y", interactions="a:town,c:b", folds=3)
    assert {e.name for e in named.effects if len(e.axes) == 2} == {"a × town", "b × c"}
    for options, message in [
        ({"interactions": "a:e"}, "'a:e'"),
        ({"interactions": "a:b", "degree": 1}, "automatic"),
    ]:
        with pytest.raises(riata.InputError, match=message):
            riata.fit(path, "y", **options)


def test_a_named_model_is_kept_and_the_automatic_one_is_its_rival():
    frame = mixed()[0]
    model = riata.fit(frame, "y", "lasso")
    assert (model.verdict, model.remedy, model.degree) == ("underfit", "riata.fit(data, 'y')", 1)
    assert model.record.diagnosis.rivals[-1].heldout_error == riata.fit(frame, "y").heldout_error


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_log_link_is_chosen_and_judged_by_squared_error(loss):
    rng = np.random.default_rng(3)
    X = rng.uniform(-1, 1, (3000, 5))
    mean = np.exp(1 + X.sum(axis=1) * 0.7)
    y = rng.poisson(mean) if loss == "poisson" else rng.gamma(20, 1000 * mean / 20)
    frame = table(X, y)
    model = riata.fit(frame[:1500], "y")
    scored = model.predict(frame[1500:], 0.9).with_columns(y=y[1500:])
    assert model.loss == loss
    assert model.heldout_error == pytest.approx(
        ((scored["prediction"] - scored["y"]) ** 2).mean(), rel=0.35
    )
    assert model.record.performance.baseline_error == pytest.approx(y[:1500].var(), rel=0.01)
    assert model.coefficients["x0"] == pytest.approx(0.7, abs=0.08)
    assert scored["lower"].min() >= 0


def test_an_amount_is_never_predicted_negative():
    x = np.random.default_rng(4).uniform(0, 10, (100, 2))
    model = riata.fit(table(x, 1 + x[:, 0]), "y")
    assert model.predict(pl.DataFrame({"x0": [-50.0], "x1": 0.0}))[0, "prediction"] == 0


@pytest.mark.parametrize(
    "options", [{}, {"basis": "spline"}, {"basis": "spline", "degree": 7, "penalty": "none"}]
)
def test_curves_do_not_swing_between_sparse_values_and_are_level_beyond_them(options):
    x = np.repeat(0.05 * 2.0 ** np.array([0, 2, 3, 4, 5, 6, 7, 8]), 2)
    y = 2.4 * x / (4.5 + x) + np.random.default_rng(5).normal(0, 0.01, 16)
    model = riata.fit(table(x, y), "y", **options)
    between = model.predict(pl.DataFrame({"x0": np.linspace(3.2, 12.8, 50)}))["prediction"]
    assert (between.diff().drop_nulls() > 0).all()
    assert model.predict(pl.DataFrame({"x0": [1e9]}))[0, "prediction"] == pytest.approx(between[-1])


@pytest.mark.parametrize("options", [{}, {"basis": "spline", "degree": 5}])
def test_one_far_value_does_no_harm(options):
    assert riata.fit(FILES / "far-predictor.csv", "y", **options).record.performance.r_squared > 0.9


def test_each_fifth_of_the_predictions_is_covered():
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 2, (rows, 2))
        return table(X, np.exp(X[:, 0]) * (1 + X[:, 1]) * rng.lognormal(0, 0.5, rows))

    for options in ({}, {"degree": 1}):
        new = draw(20_000, 7)
        scored = (
            riata.fit(draw(3000, 6), "y", **options)
            .predict(new, 0.9)
            .with_columns(new["y"])
            .sort("prediction")
        )
        covered = scored["y"].is_between(scored["lower"], scored["upper"]).to_numpy()
        assert_allclose(covered.reshape(5, -1).mean(axis=1), 0.9, atol=0.04)
        assert scored.filter(pl.col("prediction") >= 0)["lower"].min() >= 0


def test_curves_in_a_series_are_tested_as_they_will_be_used():
    """Level beyond their training rows: so for a rising series, a line wins."""
    t = np.arange(200.0)
    model = riata.fit(table(t, t + 3 * np.sin(t / 5)), "y", time="x0")
    assert model.predict(pl.DataFrame({"x0": [210.0]}))[0, "prediction"] == pytest.approx(
        210, abs=8
    )


@pytest.mark.parametrize(
    ("shape", "phrase"),
    [
        (lambda x: np.minimum(x, 2000), "rises, then levels off above 1,900"),
        (lambda x: -np.maximum(x, 2000), "is level up to 2,100, then falls"),
        (lambda x: -((x - 1500) ** 2), "rises to a peak near 1,500, then falls"),
        (lambda x: x + x**2 / 1e5, "rises steadily"),
        (lambda x: np.sin(x / 300), "rises and falls several times"),
    ],
)
def test_an_effect_is_put_in_words(shape, phrase):
    x = np.linspace(0, 4000, 41)
    axis = EffectAxis("x", x.tolist(), quantiles=x.tolist())
    assert phrase_for([axis], shape(x), None, "amount") == phrase


def test_long_names_stay_distinct():
    names = [
        f"concentration_of_the_{kind}_in_the_morning_sample" for kind in ("lead", "zinc", "lime")
    ]
    short = distinctly_shortened(names, 26)
    assert len(set(short)) == 3
    assert max(map(len, short)) <= 26


def test_a_phrase_owns_up_to_a_turn_among_the_last_rows():
    x = np.append(-5.0, np.linspace(0, 1, 40))
    axis = EffectAxis("x", x.tolist(), None, x.tolist())
    assert phrase_for([axis], np.abs(x), None, "amount") == "rises steadily; but high at -5"


def test_a_phrase_is_in_the_targets_units_or_names_the_odds():
    x = np.linspace(0, 1, 41)
    curve = EffectAxis("x", x.tolist(), None, x.tolist())
    assert phrase_for([curve], 2 * x**0.9, None, "factor") == "rises, ever faster"
    levels = EffectAxis("smokes", levels=["no", "yes"], shares=[0.5, 0.5])
    assert (
        phrase_for([levels], np.log([1, 1.5]), None, "odds") == "yes raises the odds 50% against no"
    )


def test_a_steep_calibration_keeps_rising_between_its_standards():
    x = np.arange(0.0, 380, 20)
    y = np.exp(18 - 7200 / (x + 273))
    found = riata.fit(pl.DataFrame({"x": x, "y": y}), "y").predict(pl.DataFrame({"x": x[4:]}))
    assert_allclose(found["prediction"], y[4:], rtol=0.05)


@pytest.mark.parametrize("recoded", [np.exp, lambda z: (z > 0.3) * 1.0])
def test_a_recoding_of_the_target_is_named(recoded):
    z, other = np.random.default_rng(0).normal(size=(2, 120))
    model = riata.fit(pl.DataFrame({"z": z, "other": other, "y": recoded(z)}), "y", degree=1)
    assert any(note.startswith("z all but gives away") for note in model.notes)


@pytest.mark.parametrize("skewed", [False, True])
def test_reused_hessians_change_no_answer(monkeypatch, skewed):
    rng = np.random.default_rng(3)
    a, b, c = rng.normal(size=(3, 500))
    kind, y = rng.choice(["p", "q", "r"], 500), np.sin(a) + a * b / 2 + b * c / 3
    y += (kind == "p") * c / 2 + rng.normal(size=500) / 5
    table = pl.DataFrame({"a": a, "kind": kind, "b": b, "c": c, "y": np.exp(y) if skewed else y})
    found = riata.fit(table, "y", folds=3).record.diagnostics.shape_errors
    monkeypatch.setattr("riata.model.select.smooth.variances.is_steady", lambda loss: False)
    assert found == pytest.approx(riata.fit(table, "y", folds=3).record.diagnostics.shape_errors)
    assert "curves and pairs" + " with a log link" * skewed in found
