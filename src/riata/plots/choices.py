"""The comparisons by which a model's degree and shape were chosen."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from riata.plots import canvas
from riata.plots.canvas import BLUE, GREY, INK, ORANGE
from riata.plots.fitted import ModelLike, RecordLike, TargetLike
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.text import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A wild error leaves the picture at this many times the least, so that the others can be compared.
_WILD_BAR, _WILD_POINT = 5, 1e4


def error_by_degree(model: ModelLike, *, ax: Axes | None = None) -> Axes:
    """Held-out error at each degree, or size of basis, that was tuned or tried as a rival."""
    if not errors_by_degree(model.record):
        raise InputError("No other degree was tried for this model. Fit it with degree='auto'.")
    return draw_degrees(ax, model.record)


def errors_by_degree(record: RecordLike) -> dict[int, float]:
    """Empty unless there are several."""
    if tuned := record.diagnostics.degree_errors:
        return dict(sorted(tuned.items()))
    errors = {record.estimate.degree: record.performance.heldout_error}
    for rival in record.diagnosis.rivals:
        if named := re.fullmatch(r"(?:degree|a \w+ basis of) (\d+)", rival.name):
            errors[int(named[1])] = rival.heldout_error
    known = {degree: error for degree, error in sorted(errors.items()) if error is not None}
    return known if len(known) > 1 else {}


def draw_degrees(ax: Axes | None, record: RecordLike) -> Axes:
    from riata.plots import ticks

    found, estimate = errors_by_degree(record), record.estimate
    errors, label = _readable(record.target, [*found.values()])
    ax = canvas.prepare(ax, "degree" if estimate.basis == "polynomial" else "functions", label)
    ax.plot([*found], errors, "o-", color=BLUE, markersize=4)
    own = ax.axvline(estimate.degree, color=ORANGE, linewidth=1.2)
    if 0 < 10 * errors.min() < errors.max():
        ax.set_yscale("log")
        ax.set_ylim(errors.min() / 1.5, 1.5 * min(errors.max(), _WILD_POINT * np.median(errors)))
        ticks.plain_numbers(ax.yaxis)
    ticks.plain_numbers(ax.xaxis, whole=True)
    canvas.legend(ax, [(own, f"this model: {estimate.degree}")], "above")
    return ax


def error_by_shape(model: ModelLike, *, ax: Axes | None = None) -> Axes:
    """Held-out error of each shape that the automatic model chose among."""
    if not model.record.diagnostics.shape_errors:
        raise InputError(
            "No shapes were compared for this model. They are when `fit` is given no penalty, "
            "degree or basis, and a table that is neither tiny nor very wide."
        )
    return draw_shapes(ax, model.record)


def draw_shapes(ax: Axes | None, record: RecordLike) -> Axes:
    shapes, own = record.diagnostics.shape_errors, _shape(record)
    errors, label = _readable(record.target, [*shapes.values()])
    ax, places = canvas.prepare(ax, label, ""), np.arange(len(shapes))
    longest = min(errors.max(), _WILD_BAR * np.median(errors)) or 1.0
    colors = [BLUE if name == own else GREY for name in shapes]
    bars = ax.barh(places, errors.clip(max=longest), 0.65, color=colors)
    ax.bar_label(bars, [figure(error) for error in errors], padding=3, color=INK, fontsize="small")
    names = [name.replace(" with", "\nwith") for name in shapes]
    if own == "a line" and record.estimate.degree > 1:
        names = ["a polynomial" if name == own else name for name in names]
    ax.set_yticks(places, names)
    padding = 0.6 + max(0, 4 - len(shapes)) / 2
    ax.set(xlim=(0, 1.25 * longest), ylim=(len(shapes) - 1 + padding, -padding))
    if own in shapes:
        canvas.legend(ax, [(bars[[*shapes].index(own)], "this model's shape")], "above")
    return ax


def _shape(record: RecordLike) -> str:
    """The model's own, as the comparison names it."""
    linked, formula = record.target.squared_error, record.formula
    bends = not linked or any(len(number.coefs) > 2 for number in formula.numbers)
    form = "curves" if record.estimate.basis == "smooth" and bends else "a line"
    return ("curves and pairs" if len(formula.pairs) else form) + " with a log link" * linked


def _readable(target: TargetLike, errors: list[float]) -> tuple[Floats, str]:
    """With their name. Squared units mean nothing to a reader."""
    if target.errors_are_squared:
        return np.sqrt(errors), "held-out RMSE" + " (log scale)" * target.log
    return np.array(errors), "held-out deviance"
