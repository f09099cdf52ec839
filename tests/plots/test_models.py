"""Pictures of a fitted model, against what the model predicts."""

import datetime
import io
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import riata
from riata import InputError, plots
from riata.plots.column_effects import level_order

RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(-2, 2, (2, 600))
KIND = RANDOM.integers(0, 3, 600)
NOISE = RANDOM.normal(0, 0.1, 600)
LEVELS = np.array([r"$\bad{ or $", "_low", "a$b$c"])
TABLE = pl.DataFrame({"a": A, "b": B, "kind": LEVELS[KIND]})


def axes():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def model():
    return riata.fit(TABLE.with_columns(y=np.sin(2 * A) + A * B + KIND + NOISE), "y", folds=3)


@pytest.mark.parametrize("log", [False, True])
def test_a_curve_is_the_change_in_the_prediction(log):
    table = TABLE.with_columns(y=np.exp(A**2 / 4 + B / 4 + NOISE))
    fitted = riata.fit(table, "y", "ridge", degree=2, log_target=log, folds=3)
    ax = plots.effect(fitted, "a", ax=axes())
    x, y = ax.lines[1].get_xydata().T
    predicted = fitted.predict(TABLE[[0] * len(x)].with_columns(a=x))["prediction"].to_numpy()
    against = np.divide if log else np.subtract
    assert_allclose(against(y, y[0]), against(predicted, predicted[0]), atol=2e-3)
    assert ax.get_ylabel() == ("multiplies y" if log else "adds to y")
    assert ax.get_yscale() == ("log" if log else "linear")


def test_levels_stand_beside_their_own_names(model):
    ax = plots.effect(model, "kind", ax=axes())
    names = [label.get_text().rsplit(" (", 1)[0] for label in ax.get_yticklabels()]
    assert names == LEVELS[::-1].tolist()
    assert_allclose([bar.get_width() for bar in ax.patches], [2, 1, 0] - KIND.mean(), atol=0.05)


@pytest.mark.parametrize("second", ["b", "kind"])
def test_a_heat_map_lies_the_right_way_round(second):
    other = B**2 - 4 / 3 if second == "b" else KIND - 1
    fitted = riata.fit(TABLE.select("a", second, y=A * other + NOISE), "y", folds=3)
    ax = plots.effect(fitted, f"a × {second}", ax=axes())
    (picture,) = ax.images
    cells, (left, right, bottom, top) = picture.get_array(), picture.get_extent()
    up = np.linspace(bottom, top, len(cells)) ** 2 - 4 / 3
    if second == "kind":
        up = [LEVELS.tolist().index(label.get_text()) - 1 for label in ax.get_yticklabels()]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", second)
    truth = np.outer(up, np.linspace(left, right, cells.shape[1]))
    assert np.corrcoef(cells.ravel(), truth.ravel())[0, 1] > 0.98


@pytest.mark.parametrize("hours", [1, 24, 72])
def test_a_date_is_drawn_at_its_date(hours):
    start = datetime.datetime(2021, 3, 1)
    when = [start + datetime.timedelta(hours=hours * k) for k in range(600)]
    fitted = riata.fit(pl.DataFrame({"when": when, "y": np.arange(600) + NOISE}), "y", folds=3)
    x = plots.effect(fitted, "when", ax=axes()).lines[1].get_xdata()
    assert_allclose(x[[0, -1]], dates.date2num([when[0], when[-1]]), rtol=0, atol=1e-3)


def test_a_far_value_does_not_squeeze_the_curve():
    table = pl.DataFrame({"a": np.r_[A[1:], 5000], "b": B, "y": np.r_[A[1:], 5000] + B})
    ax = plots.effect(riata.fit(table, "y", "none", folds=3), "a", ax=axes())
    assert ax.get_xlim()[1] < 10
    assert [text.get_text() for text in ax.texts] == ["a few rows reach 5,000"]


@pytest.mark.parametrize(
    "levels", [["Jan", "Feb", "Apr", "(missing)"], ["Mon", "Tue", "Fri"], ["2-9", "10-19", "100+"]]
)
def test_levels_keep_an_order_of_their_own(levels):
    axis = SimpleNamespace(levels=sorted(levels))
    assert [axis.levels[k] for k in level_order(axis, np.arange(len(levels)))] == levels


def test_effects_fill_a_bare_figure_and_names_stay_text(model):
    figure, text = Figure((11, 6), layout="constrained"), io.StringIO()
    assert plots.effects(model, 3, figure=figure) is figure
    titles = [title for ax in figure.axes if (title := ax.get_title("left"))]
    assert [title.split("\n")[0] for title in titles] == [e.name for e in model.effects[:3]]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plots.effect(model, "kind", ax=axes()).figure.savefig(text, format="svg")
    assert all(f">{level} (" in text.getvalue() for level in LEVELS)


def test_a_named_degree_is_set_among_its_rivals():
    fitted = riata.fit(pl.DataFrame({"a": A, "y": A**2 + NOISE}), "y", degree=3, folds=3)
    errors = dict(plots.error_by_degree(fitted, ax=axes()).lines[0].get_xydata())
    assert errors[3] == pytest.approx(fitted.heldout_error**0.5)
    assert errors[1] == pytest.approx(np.std(A**2), rel=0.05)
    assert errors[2] == pytest.approx(0.1, rel=0.1)


def test_the_models_own_shape_stands_out(model):
    ax = plots.error_by_shape(model, ax=axes())
    shapes = model.record.diagnostics.shape_errors
    assert_allclose([bar.get_width() ** 2 for bar in ax.patches], list(shapes.values()))
    colours = dict(zip(shapes, (bar.get_facecolor() for bar in ax.patches), strict=True))
    assert colours["a line"] == colours["curves"] != colours["curves and pairs"]


def test_refusals(model):
    old = riata.load(Path(__file__).parents[1] / "data" / "saved" / "logistic.json")
    for draw, message in [
        (lambda ax: plots.effect(model, "c", ax=ax), "no effect 'c'.*kind"),
        (lambda ax: plots.effect(model, 40, ax=ax), "no effect 40"),
        (lambda ax: plots.effect(old, ax=ax), "version 1"),
        (lambda ax: plots.error_by_shape(old, ax=ax), "No shapes"),
        (lambda ax: plots.error_by_degree(model, ax=ax), "No other degree"),
    ]:
        with pytest.raises(InputError, match=message):
            draw(axes())
