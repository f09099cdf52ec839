"""The report's pictures.

Users' names go beside them in the page, where the browser has the fonts for every script, and can
wrap, search and read them aloud. Only a heat map's levels are drawn, if they are short and ASCII.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from msgspec.structs import replace

from riata import plots
from riata.model.display.report.svg import image
from riata.model.display.report.tables import dated_column
from riata.model.display.wording import error_name
from riata.model.schema.diagnostics import ClassResults, FittedCurve, TermPaths, TuningCurve
from riata.model.schema.effects import Effect
from riata.model.schema.record import Performance, Record
from riata.plots import canvas, choices, column_effects, ticks
from riata.plots.diagnostics import draw_calibration, draw_residuals, draw_rocs
from riata.plots.risk_groups import draw_lift, draw_risk_groups
from riata.support.arrays import Floats

_LAMBDA = "lambda (the penalty weakens to the right)"
_LONGEST_LEVEL = 16
_METRICS = {
    "mae": "mean miss",
    "error_rate": "error rate",
    "auc": "1 − AUC",
    "concordance": "1 − C",
}
# The worst misses that a record adds to its random sample of held-out rows.
_PICKED_MISSES = 20


@dataclass(frozen=True)
class Chart:
    """An image, with the (colour, name, figure) of each line that the page must name."""

    source: str
    key: list[tuple[str, str, float]] = field(default_factory=list)


class _Path(NamedTuple):
    lams: Floats
    coefs: Floats


def draw_charts(record: Record, terms: list[str]) -> dict[str, Chart]:
    """Those that the record has evidence for, by the names that the template uses.

    `terms` are in the order of the table of coefficients.
    """
    diagnostics, charts = record.diagnostics, {}
    for curve in diagnostics.tuning:
        charts[curve.penalty] = Chart(image(partial(_tuning, curve, record)))
    if choices.errors_by_degree(record):
        charts["degree"] = Chart(image(lambda ax: choices.draw_degrees(ax, record)))
    if len(diagnostics.shape_errors) > 1:
        charts["shape"] = Chart(image(lambda ax: choices.draw_shapes(ax, record)))
    if diagnostics.paths and diagnostics.paths.effects:
        signed = record.target.outputs == 1
        charts["path"] = _path(diagnostics.paths, terms, record.estimate.lam, signed)
    if diagnostics.classes is not None:
        charts |= _class_charts(diagnostics.classes, record.performance)
    elif diagnostics.heldout.actual:
        pair = np.array(diagnostics.heldout.actual), np.array(diagnostics.heldout.predicted)
        picked = _PICKED_MISSES * (len(pair[0]) < record.performance.heldout_rows)
        picked = min(picked, len(pair[0]) - 1)
        name = "(log scale)" if record.target.log else ""
        charts["actual"] = Chart(image(lambda a: plots.predicted_vs_actual(*pair, name=name, ax=a)))
        charts["residuals"] = Chart(image(lambda ax: draw_residuals(ax, *pair, name, picked)))
    if diagnostics.lift is not None:
        charts["lift"] = Chart(image(lambda ax: draw_lift(ax, record)))
    if record.survival and record.survival.risk_groups:
        charts["survival"] = Chart(image(lambda ax: draw_risk_groups(ax, record, "time")))
    if diagnostics.curve is not None and diagnostics.curve.x:
        charts["curve"] = Chart(image(partial(_fitted_curve, diagnostics.curve, record)))
    factors = column_effects.multiplies(record.target)
    for rank, effect in enumerate(record.effects):
        # A category's levels are bars of the page's own.
        if len(effect.axes) == 2 or effect.axes[0].points:
            charts[f"effect {rank}"] = _effect(effect, factors)
    return charts


def _effect(effect: Effect, factors: bool) -> Chart:
    """Levels that cannot be drawn are numbered, and named in the key."""
    key: list[tuple[str, str, float]] = []
    axes = list(effect.axes)
    for place, axis in enumerate(axes):
        if not all(
            n.isascii() and n.isprintable() and len(n) <= _LONGEST_LEVEL for n in axis.levels
        ):
            numbered = dict(enumerate(axis.levels, len(key) + 1))
            key += [("", level, number) for number, level in numbered.items()]
            axes[place] = replace(axis, levels=[*map(str, numbered)])
    shown, blank = replace(effect, axes=axes), [""] * len(axes)
    return Chart(image(lambda ax: column_effects.draw_effect(ax, shown, factors, blank, "")), key)


def _tuning(curve: TuningCurve, record: Record, ax: Axes) -> None:
    estimate, label = record.estimate, f"cross-validated {error_name(record.target)}"
    if estimate.metric != "loss":
        label = f"cross-validated {_METRICS[estimate.metric]}"
    elif record.target.errors_are_squared:  # The root of e ± s is about √e ± s/(2√e).
        roots = np.sqrt(curve.error)
        spread = np.divide(curve.standard_error, 2 * np.where(roots > 0, roots, 1))
        curve = replace(curve, error=roots.tolist(), standard_error=spread.tolist())
    plots.cross_validation(curve, xlabel="lambda", ylabel=label.replace("Dev", "dev"), ax=ax)
    ax.set_xlabel(_LAMBDA)
    if not estimate.tuned and estimate.penalty == curve.penalty and estimate.lam:
        ax.axvline(estimate.lam, color=canvas.INK, linestyle=":", linewidth=1)


def _path(paths: TermPaths, terms: list[str], lam: float, signed: bool) -> Chart:
    """Unless `signed`, sizes: with several classes, the one that a term moves most can change."""
    listed = [name for name in terms if name in paths.effects]
    names = list(dict.fromkeys([*listed, *paths.effects]))[: len(canvas.COLORS)]
    effects = np.array([paths.effects[name] for name in names]).T
    path = _Path(np.array(paths.lams), effects if signed else np.abs(effects))

    def draw(ax: Axes) -> None:
        plots.path(path, range(1, len(names) + 1), chosen=lam or None, labelled=len(names), ax=ax)
        canvas.prepare(ax, _LAMBDA, "effect per standard deviation")

    # The plot hands out its colours by size.
    ranks = np.argsort(-np.abs(effects).max(axis=0), kind="stable").argsort().tolist()
    return Chart(image(draw), [(canvas.color(ranks[k]), n, k + 1) for k, n in enumerate(names)])


def _class_charts(results: ClassResults, performance: Performance) -> dict[str, Chart]:
    charts = {"calibration": Chart(image(lambda ax: draw_calibration(ax, results.calibration)))}
    # If there are more classes than colours, the hardest are the ones to look at.
    rocs = sorted(results.rocs, key=lambda roc: roc.auc)[: len(canvas.COLORS)]
    if rocs:
        curves = [("", roc.false_positive_rates, roc.true_positive_rates) for roc in rocs]
        key = [(canvas.color(k), roc.label, roc.auc) for k, roc in enumerate(rocs)]

        def draw(ax: Axes) -> None:
            draw_rocs(ax, curves)
            if performance.sensitivity is not None and performance.specificity is not None:
                point = 1 - performance.specificity, performance.sensitivity
                ax.plot(*point, "o", color=canvas.ORANGE)

        charts["roc"] = Chart(image(draw), key)
    return charts


def _fitted_curve(curve: FittedCurve, record: Record, ax: Axes) -> None:
    canvas.prepare(ax, "", "")
    offset, scale, unit = 0.0, 1.0, dated_column(record, curve)[1]
    if unit:
        offset, scale = ticks.calendar(ax.xaxis, unit, min(curve.grid), max(curve.grid))
    y, fitted = (column_effects.in_own_units(v, record.target.log) for v in (curve.y, curve.fitted))
    canvas.dots(ax, offset + scale * np.array(curve.x), y)
    ax.plot(offset + scale * np.array(curve.grid), fitted, color=canvas.ORANGE, linewidth=1.8)
    # A wild fit leaves the picture, where otherwise it would flatten the data to a line.
    low, high = y.min(), y.max()
    if (span := high - low) > 1e-9 * abs(high):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, low - span / 2), min(top, high + span / 2))
