"""The report's pictures.

No user's text is drawn in them. Names go beside them in the page, where the browser has the
fonts for every script, and can wrap, search and read them aloud.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from riata import plots
from riata.model.display.report.svg import image
from riata.model.schema.record import (
    ClassResults,
    Estimate,
    FittedCurve,
    Record,
    TermPaths,
    TuningCurve,
)
from riata.plots import canvas
from riata.plots.diagnostics import draw_calibration, draw_rocs
from riata.support.arrays import Floats

_LAMBDA = "lambda (the penalty weakens to the right)"


@dataclass(frozen=True)
class Chart:
    """An image, with the (colour, name, figure) of each line that the page must name."""

    source: str
    key: list[tuple[str, str, float]] = field(default_factory=list)


class _Path(NamedTuple):
    lams: Floats
    coefs: Floats


def draw_charts(record: Record) -> dict[str, Chart]:
    """Those that the record has evidence for, by the names that the template uses."""
    diagnostics, charts = record.diagnostics, {}
    error = f"cross-validated {'MSE' if record.target.errors_are_squared else 'deviance'}"
    for curve in diagnostics.tuning:
        charts[curve.penalty] = Chart(image(partial(_tuning, curve, record.estimate, error)))
    if diagnostics.degree_errors:
        charts["degree"] = Chart(image(partial(_degrees, record, error)))
    if diagnostics.paths and diagnostics.paths.effects:
        charts["path"] = _path(diagnostics.paths, record.estimate.lam, record.target.outputs == 1)
    if diagnostics.classes is not None:
        charts |= _class_charts(diagnostics.classes)
    elif diagnostics.heldout.actual:
        pair = diagnostics.heldout.actual, diagnostics.heldout.predicted
        name = "(log scale)" if record.target.log else ""
        charts["actual"] = Chart(image(lambda a: plots.predicted_vs_actual(*pair, name=name, ax=a)))
        charts["residuals"] = Chart(image(lambda ax: plots.residuals(*pair, name=name, ax=ax)))
    if diagnostics.curve is not None and diagnostics.curve.x:
        charts["curve"] = Chart(image(partial(_fitted_curve, diagnostics.curve)))
    return charts


def _tuning(curve: TuningCurve, estimate: Estimate, label: str, ax: Axes) -> None:
    plots.cross_validation(curve, xlabel="lambda", ylabel=label, ax=ax).set_xlabel(_LAMBDA)
    if not estimate.tuned and estimate.penalty == curve.penalty and estimate.lam:
        ax.axvline(estimate.lam, color=canvas.INK, linestyle=":", linewidth=1)


def _degrees(record: Record, label: str, ax: Axes) -> None:
    degrees, errors = np.array(sorted(record.diagnostics.degree_errors.items())).T
    canvas.prepare(ax, "degree" if record.estimate.basis == "polynomial" else "functions", label)
    ax.plot(degrees, errors, "o-", color=canvas.BLUE, markersize=4)
    chosen = ax.axvline(record.estimate.degree, color=canvas.ORANGE, linewidth=1.2)
    ax.locator_params(axis="x", integer=True)
    if 0 < 30 * errors.min() < errors.max():
        ax.set_yscale("log")
    canvas.legend(ax, [(chosen, f"chosen: {record.estimate.degree}")], "above")


def _path(paths: TermPaths, lam: float, signed: bool) -> Chart:
    """Unless `signed`, sizes: with several classes, the one that a term moves most can change."""
    # In the order in which the plot hands out its colours: the largest first.
    sizes = {name: max(map(abs, values), default=0.0) for name, values in paths.effects.items()}
    names = sorted(list(sizes)[: len(canvas.COLORS)], key=lambda name: -sizes[name])
    effects = np.array([paths.effects[name] for name in names]).T
    path = _Path(np.array(paths.lams), effects if signed else np.abs(effects))

    def draw(ax: Axes) -> None:
        plots.path(path, range(1, len(names) + 1), chosen=lam or None, labelled=len(names), ax=ax)
        canvas.prepare(ax, _LAMBDA, "effect per standard deviation")

    return Chart(image(draw), [(canvas.color(k), name, k + 1) for k, name in enumerate(names)])


def _class_charts(results: ClassResults) -> dict[str, Chart]:
    charts = {"calibration": Chart(image(lambda ax: draw_calibration(ax, results.calibration)))}
    # If there are more classes than colours, the hardest are the ones to look at.
    rocs = sorted(results.rocs, key=lambda roc: roc.auc)[: len(canvas.COLORS)]
    if rocs:
        curves = [("", roc.false_positive_rates, roc.true_positive_rates) for roc in rocs]
        key = [(canvas.color(k), roc.label, roc.auc) for k, roc in enumerate(rocs)]
        charts["roc"] = Chart(image(lambda ax: draw_rocs(ax, curves)), key)
    return charts


def _fitted_curve(curve: FittedCurve, ax: Axes) -> None:
    canvas.prepare(ax, "", "")
    canvas.dots(ax, curve.x, curve.y)
    ax.plot(curve.grid, curve.fitted, color=canvas.ORANGE, linewidth=1.8)
    # A wild fit leaves the picture, where otherwise it would flatten the data to a line.
    low, high = min(curve.y), max(curve.y)
    if (span := high - low) > 1e-9 * abs(high):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, low - span / 2), min(top, high + span / 2))
