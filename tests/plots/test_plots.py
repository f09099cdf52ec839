import io
from itertools import pairwise
from types import SimpleNamespace

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import riata
from riata import InputError, plots

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 4))
Y = X @ [3, -2, 0, 1] + RANDOM.normal(size=40)
COSINE = riata.Distribution(lambda x: np.cos(1.5 * np.pi * x), 0.1)
PAIR = np.array([[2.0, 7.0], [1.0, 5.0], [6.0, 10.0]]), np.array([40.0, 7.0, 91.0])
NAMES = ["_hidden", r"$\bad{ or $", "a$b$c", "<b>&"]


def line(x, y):
    return riata.polyfit(x, y, 1)


def fitted(y=Y, **options):
    return riata.fit(pl.DataFrame({"x": X[:, 0], "y": y}), "y", folds=3, **options)


PICTURES = {
    "effect": lambda ax: plots.effect(fitted(), ax=ax),
    "error_by_degree": lambda ax: plots.error_by_degree(fitted(degree=2), ax=ax),
    "lift": lambda ax: plots.lift(fitted(np.exp(Y / 9), loss="gamma", degree=1), ax=ax),
    "survival_by_risk": lambda ax: plots.survival_by_risk(
        riata.fit(pl.DataFrame({"x": X[:, 0], "y": Y**2, "died": Y > -4}), "y", event="died"), ax=ax
    ),
    "error_by_shape": lambda ax: plots.error_by_shape(fitted(), ax=ax),
    "fits": lambda ax: plots.fits(*COSINE.sample(30, 0), truth=COSINE, ax=ax),
    "samples": lambda ax: plots.samples(COSINE, 9, 0.01, count=2, ax=ax),
    "path": lambda ax: plots.path(riata.path(X, Y), chosen=0.1, ax=ax),
    "cross_validation": lambda ax: plots.cross_validation(riata.cross_validate(X, Y), ax=ax),
    "learning_curve": lambda ax: plots.learning_curve(
        riata.learning_curve(line, COSINE, repeats=2), ax=ax
    ),
    "bias_variance": lambda ax: plots.bias_variance(
        {1: riata.bias_variance(line, COSINE, 9, repeats=3)}, ax=ax
    ),
    "bound": lambda ax: plots.bound(riata.simulate_bound(5, 0.2, [5, 500], trials=50), ax=ax),
    "error_surface": lambda ax: plots.error_surface([[1, 1]], [7], ax=ax),
    "contours": lambda ax: plots.contours(*PAIR, [2, 40], descent=riata.descend(*PAIR), ax=ax),
    "descent": lambda ax: plots.descent(riata.descend(X, Y, epochs=2000), minimum=0.1, ax=ax),
    "penalties": lambda ax: plots.penalties(ax=ax),
    "waterfall": lambda ax: plots.waterfall([2, -1], ["a", "b"], 5, ax=ax),
    "weight_decay": lambda ax: plots.weight_decay(ax=ax),
    "predicted_vs_actual": lambda ax: plots.predicted_vs_actual([1], [1], ax=ax),
    "residuals": lambda ax: plots.residuals(Y, X[:, 0], ax=ax),
    "roc": lambda ax: plots.roc(Y > 0, X[:, 0], ax=ax),
    "calibration": lambda ax: plots.calibration(Y > 0, np.full(40, 0.5), ax=ax),
    "coefficients": lambda ax: plots.coefficients([0, 0], ax=ax),
}


def axes(projection=None):
    return Figure(layout="constrained").add_subplot(projection=projection)


def as_svg(ax):
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text, format="svg")
    return text.getvalue()


@pytest.mark.parametrize("name", [name for name in plots.__all__ if name != "effects"])
def test_every_picture_draws_on_a_bare_figure(name):
    ax, before = axes("3d" if name == "error_surface" else None), pyplot.get_fignums()
    assert PICTURES[name](ax) is ax
    assert ax.has_data()
    assert f">{ax.get_xlabel()}</text>" in as_svg(ax)
    assert pyplot.get_fignums() == before


def test_without_axes_a_figure_is_made():
    matplotlib.use("agg")
    assert plots.error_surface(*PAIR).figure is pyplot.gcf()
    pyplot.close()


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plots.path(riata.path(X, Y), NAMES, ax=ax),
        lambda ax: plots.descent(riata.descend(X, Y), "coefs", names=NAMES, ax=ax),
        lambda ax: plots.coefficients([1, -2, 3, 4], NAMES, ax=ax),
        lambda ax: plots.fits([0, 1], [0, 1], dict.fromkeys(NAMES, np.sin), ax=ax),
    ],
)
def test_names_stay_text(draw):
    svg = as_svg(draw(axes()))
    for name in [*NAMES[:3], "&lt;b&gt;&amp;"]:
        assert f">{name}</text>" in svg


@pytest.mark.parametrize("columns", [1, 22_000])
def test_labels_never_overlap_however_many_columns(columns):
    lams = np.geomspace(1, 0.01, 50)
    path = SimpleNamespace(lams=lams, coefs=np.outer(1 - lams, np.arange(1.0, columns + 1)))
    ax = plots.path(path, ax=axes())
    assert len(as_svg(ax)) < 1e6
    assert [text.get_text() for text in ax.texts] == [f"x{j}" for j in range(columns)[::-1][:10]]
    assert np.all(-np.diff([text.xyann[1] for text in ax.texts]) > 0.05)


def test_paths_against_the_norm_with_several_targets():
    path = riata.path(X, np.column_stack([Y, -Y]), lams=[0.1, 1, 0.5])
    ax = plots.path(path, against="l1", scales=[1, 2, 3, 4], ax=axes())
    norms = (np.abs(path.coefs).sum(axis=2) @ [1, 2, 3, 4])[[1, 2, 0]]
    assert_allclose(ax.lines[1].get_xdata(), norms)
    assert {"x0 [0]", "x0 [1]"} < {text.get_text() for text in ax.texts}


@pytest.mark.parametrize(
    ("q", "radius", "expected"),
    [
        (1, 4, [0, 4]),
        (2, 4, [2.049130385050952, 3.4352677719591145]),
        (0.5, 4, [0, 4]),
        (np.inf, 2, [2, 2]),
        (1, 16, [13367 / 893, 218 / 893]),
    ],
)
def test_the_marked_point_is_the_constrained_minimum(q, radius, expected):
    ax = plots.contours(*PAIR, radius, q, ax=axes())
    assert_allclose(ax.lines[-1].get_xydata()[0], expected, rtol=1e-6)


def test_roc_area_counts_ties_as_half():
    scores = RANDOM.integers(0, 5, 500)
    events = RANDOM.random(500) < scores / 5
    ax = plots.roc(events, scores, ax=axes())
    area = roc_auc_score(events, scores)
    assert ax.get_legend().get_texts()[0].get_text() == f"area {area:.3f}"
    assert np.trapezoid(*ax.lines[1].get_xydata().T[::-1]) == pytest.approx(area)


def test_calibration_keeps_distinct_probabilities_apart():
    chances = np.repeat([0.2, 0.9], [95, 5])
    ax = plots.calibration(np.r_[np.arange(95) < 19, [1, 1, 1, 1, 0]], chances, ax=axes())
    assert_allclose(ax.lines[1].get_xydata(), [[0.2, 0.2], [0.9, 0.8]])


@pytest.mark.parametrize("rare", [True, False])
def test_a_rare_outcome_fills_the_calibration_picture(rare):
    random = np.random.default_rng(1)
    chances = 1 / (1 + np.exp(5.5 - 1.5 * random.normal(size=20_000)))
    events = random.random(20_000) < chances
    ax = plots.calibration(*((events, chances) if rare else (~events, 1 - chances)), ax=axes())
    as_svg(ax)
    places = (ax.transData - ax.transAxes).transform(ax.lines[1].get_xydata())
    assert np.ptp(places, axis=0).min() > 0.7
    assert 0.15 < np.median(places[:, 0]) < 0.85


@pytest.mark.parametrize(("start", "step"), [(1e9, 1), (0, 1e9), (-3e-6, 1e-6), (5e20, 1e15)])
def test_ticks_say_their_whole_value(start, step):
    values = start + step * np.arange(8.0)
    ax = plots.predicted_vs_actual(values, values, ax=axes())
    as_svg(ax)
    for axis in (ax.xaxis, ax.yaxis):
        texts = [each.get_text() for each in axis.get_ticklabels()]
        said = [float(text.replace(",", "").replace("−", "-")) for text in texts]
        assert len(said) >= 2
        assert_allclose(said, axis.get_ticklocs(), rtol=0, atol=step / 100)
        assert not axis.get_offset_text().get_text()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_long_names_stay_distinct():
    names = [f"{'before ' * 9}{word}{' after' * 9}" for word in ("a", "b", "c", "d")]
    bars = plots.coefficients([1, 2, 3, 4], names, ax=axes()).get_yticklabels()
    lines = plots.path(riata.path(X, Y), names, ax=axes()).texts
    for labels in (bars, lines):
        assert len({label.get_text() for label in labels}) == 4


def test_local_means_come_from_bins_of_equal_size():
    x = np.arange(1001.0)
    centres = plots.residuals(x, x, ax=axes()).lines[1].get_xdata()
    assert_allclose(np.diff(centres), 91)


def test_a_tied_edge_is_marked_at_its_least_norm_point():
    ax = plots.contours([[1, 1]], [7], 3, ax=axes())
    assert_allclose(ax.lines[-1].get_xydata()[0], [1.5, 1.5], rtol=2e-3)


def test_thinning_keeps_outliers():
    prediction = np.linspace(0, 100, 200_000)
    y = prediction + 20 * (np.arange(200_000) == 77_777)
    points = plots.predicted_vs_actual(y, prediction, ax=axes()).collections[0].get_offsets()
    assert len(points) < 3200
    assert np.max(points[:, 1] - points[:, 0]) == pytest.approx(20)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plots.path(riata.path(X, Y), ["a"], ax=ax), "1 names for 4 columns"),
        (lambda ax: plots.path(riata.path(X, Y), against="x", ax=ax), "Choose"),
        (lambda ax: plots.error_surface(*PAIR, ax=ax), "3d"),
        (lambda ax: plots.contours(X, Y, ax=ax), "should have 2"),
        (lambda ax: plots.contours(*PAIR, -1, ax=ax), "above 0"),
        (lambda ax: plots.roc([1, 1], [0.2, 0.3], ax=ax), "one class"),
        (lambda ax: plots.roc([1, 2], [0.2, 0.3], ax=ax), "0 or 1"),
        (lambda ax: plots.residuals([1, 2], [1], ax=ax), "2 values"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(InputError, match=message):
        draw(axes())
