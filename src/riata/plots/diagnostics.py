"""How predictions compare with what happened, from plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from riata.generalization.scores import metrics
from riata.generalization.scores.ranking import ranking
from riata.plots import canvas
from riata.plots.canvas import AS_TEXT, BLUE, GREY, INK, ORANGE
from riata.support.arrays import Floats, as_floats
from riata.support.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_MAX_POINTS = 3000  # More add ink and file size, but no information.
_EXTREMES = 25  # Kept at each end of each axis, so that thinning hides no outlier.
_RINGED = 5  # The worst misses, which as faint dots would be overlooked.
# Calibration is crowded if half of its bins lie within this share of the picture from 0 or 1.
_CROWDED = 0.15


def predicted_vs_actual(
    y: object, prediction: object, *, name: str = "", ax: Axes | None = None
) -> Axes:
    """Each row's actual value against its prediction; perfect ones lie on the diagonal."""
    actual, predicted = _pair(y, prediction)
    ax = canvas.prepare(ax, f"predicted {name}".strip(), f"actual {name}".strip())
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    ax.plot(ends, ends, color=INK, linewidth=0.8)
    _scatter(ax, predicted, actual, actual - predicted)
    return ax


def residuals(y: object, prediction: object, *, name: str = "", ax: Axes | None = None) -> Axes:
    """Residuals against predictions, with their local mean, in which missed curvature shows."""
    return draw_residuals(ax, *_pair(y, prediction), name)


def draw_residuals(
    ax: Axes | None, actual: Floats, predicted: Floats, name: str, picked: int = 0
) -> Axes:
    """The local mean leaves out the worst misses, if some were `picked` for being the worst."""
    ax = canvas.prepare(ax, f"predicted {name}".strip(), "actual − predicted")
    errors = actual - predicted
    ax.axhline(0, color=INK, linewidth=0.8)
    _scatter(ax, predicted, errors, errors)
    bins = min(30, len(errors) // 10, round(len(errors) ** (1 / 3)) + 1)
    fair = np.sort(np.argsort(-np.abs(errors))[picked:])
    centres, means, _ = metrics.binned_means(
        predicted[fair], errors[fair], np.ones(len(fair)), bins
    )
    if len(centres) > 2:
        canvas.legend(ax, [(ax.plot(centres, means, color=ORANGE)[0], "local mean")])
    return ax


def roc(y: object, probability: object, *, ax: Axes | None = None) -> Axes:
    """The ROC curve and its area. y is 1 or True for the class whose probability is given."""
    events, scores = _events(y, probability)
    found = ranking("", events == 1, scores, np.ones(len(events)))
    if found is None:
        raise InputError("y has only one class, and a ROC curve needs both.")
    curve = found.roc
    rates = curve.false_positive_rates, curve.true_positive_rates
    return draw_rocs(ax, [(f"area {curve.auc:.3f}", *rates)])


def draw_rocs(ax: Axes | None, curves: Sequence[tuple[str, ArrayLike, ArrayLike]]) -> Axes:
    """Curves given as (label, false positive rates, true positive rates). Labels may be empty."""
    ax = canvas.prepare(ax, "false positive rate", "true positive rate")
    chance = ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)[0]
    entries = [
        (ax.plot(alarms, hits, color=canvas.color(index))[0], label)
        for index, (label, alarms, hits) in enumerate(curves)
    ]
    canvas.legend(ax, [*(e for e in entries if e[1]), (chance, "chance")], "lower right")
    return ax


def calibration(y: object, probability: object, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """How often the event happened against the probability given, in bins of equal count.

    The bars are 95% Wilson intervals.
    """
    events, chances = _events(y, probability)
    if chances.min() < 0 or chances.max() > 1:
        raise InputError("probability has values outside 0 to 1. Give probabilities, not scores.")
    return draw_calibration(
        ax, metrics.calibration(events == 1, chances, np.ones(len(events)), bins)
    )


def draw_calibration(ax: Axes | None, bins: metrics.Calibration) -> Axes:
    centres, shares, counts = (
        bins.predicted,
        np.clip(bins.observed, 0, 1),
        np.array(bins.rows, float),
    )
    z = 1.96
    middle = (counts * shares + z**2 / 2) / (counts + z**2)
    half = z * np.sqrt(counts * shares * (1 - shares) + z**2 / 4) / (counts + z**2)
    ax = canvas.prepare(ax, "predicted probability", "observed frequency")
    ends = np.clip([min(*centres, *(middle - half)), max(*centres, *(middle + half))], 0, 1)
    ideal = ax.plot(ends, ends, color=GREY, linestyle="--", linewidth=0.8)[0]
    bars = ax.vlines(centres, middle - half, middle + half, color=BLUE, linewidth=0.8)
    ax.plot(centres, shares, "o-", color=BLUE, markersize=4)
    canvas.legend(ax, [(ideal, "calibrated"), (bars, "95% interval")], "upper left")
    for edge in (0, 1):
        if np.median(np.abs(np.subtract(centres, edge))) < _CROWDED * np.abs(ends - edge).max():
            _spread_near(ax, edge, float(np.abs(ends - edge).max()))
    return ax


def _spread_near(ax: Axes, edge: int, reach: float) -> None:
    """Square-root scales: they open up small chances and, unlike logarithms, have room for 0."""
    there_and_back = (
        lambda p: np.sign(p - edge) * np.sqrt(np.abs(p - edge)),
        lambda root: edge + root * np.abs(root),
    )
    steps = {float(f"{reach * share**2:.1g}") for share in (0, 0.2, 0.4, 0.62, 0.88)}
    places = sorted(abs(edge - step) for step in steps)
    ax.set_xscale("function", functions=there_and_back)
    ax.set_yscale("function", functions=there_and_back)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(places, [f"{place:.10g}" for place in places])
    canvas.note(ax, "square-root scales")


def coefficients(
    coef: object,
    names: Sequence[object] | None = None,
    *,
    top: int = 20,
    xlabel: str = "coefficient",
    ax: Axes | None = None,
) -> Axes:
    """Bars for the `top` largest coefficients. Zeros are counted, not drawn."""
    series, labels = canvas.as_series(np.atleast_1d(as_floats(coef, "coef"))[None], names)
    values = series[0]
    shown = canvas.largest(np.abs(values), top)
    ax = canvas.prepare(ax, xlabel, "")
    places = np.arange(len(shown))
    ax.barh(places, values[shown], 0.7, color=[BLUE if v > 0 else ORANGE for v in values[shown]])
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(places, canvas.plain_names(labels[j] for j in shown), fontsize="small", **AS_TEXT)
    padding = 0.6 + max(0, 5 - len(shown)) / 2  # Or a lone bar would fill the picture.
    ax.set_ylim(len(shown) - 1 + padding, -padding)
    nonzero = int(np.count_nonzero(values))
    remarks = [f"the {len(shown)} largest of {nonzero:,}"] if len(shown) < nonzero else []
    if nonzero < len(values):
        remarks.append(f"{len(values) - nonzero:,} at zero")
    canvas.note(ax, "; ".join(remarks))
    return ax


def _pair(y: object, prediction: object) -> tuple[Floats, Floats]:
    actual, predicted = as_floats(y, "y").ravel(), as_floats(prediction, "prediction").ravel()
    if len(actual) != len(predicted) or len(actual) == 0:
        raise InputError(
            f"y has {len(actual)} values and the predictions {len(predicted)}. "
            "Give one of each for every row."
        )
    return actual, predicted


def _events(y: object, probability: object) -> tuple[Floats, Floats]:
    events, chances = _pair(y, probability)
    if not np.isin(events, (0, 1)).all():
        raise InputError("y must be 0 or 1. Pass y == label, for the label that was predicted.")
    return events, chances


def _scatter(ax: Axes, x: Floats, y: Floats, errors: Floats) -> None:
    rows = np.arange(len(x))
    if len(x) > _MAX_POINTS:
        ends = np.r_[:_EXTREMES, -_EXTREMES:0]
        extremes = [np.argpartition(v, (_EXTREMES, -_EXTREMES))[ends] for v in (x, y, errors)]
        sample = np.random.default_rng(0).choice(len(x), _MAX_POINTS, replace=False)
        rows = np.unique(np.concatenate([sample, *extremes]))
        canvas.note(ax, f"{len(rows):,} of {len(x):,} rows, with the extremes")
    canvas.dots(ax, x[rows], y[rows])
    worst = canvas.largest(np.abs(errors), min(_RINGED, len(x) // 20))
    ax.scatter(x[worst], y[worst], 50, facecolors="none", edgecolors=ORANGE, linewidths=1)
