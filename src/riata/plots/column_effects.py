"""How a model's columns and pairs act, in the target's own units or as factors."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from riata.plots import canvas
from riata.plots.canvas import AS_TEXT, BLUE, GREY, INK, ORANGE
from riata.plots.fitted import AxisLike, EffectLike, ModelLike, TargetLike
from riata.support.arrays import Floats, Indices
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.support.text import counted, figure, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# A tail is cut off at this many times the span of the middle 95% of rows, which it would squeeze.
_LONGEST_TAIL = 1.0
_SPREAD_BINS, _SPREAD_HEIGHT = 30, 0.16
_MAP_CELLS = 64
_LARGEST_EXPONENT = 200  # Factors, and the margins around them, stay finite.
_PANEL_INCHES = (3.7, 3.1)
_CALENDARS = ("jan feb mar apr may jun jul aug sep oct nov dec", "mon tue wed thu fri sat sun")


def effect(model: ModelLike, which: int | str = 0, *, ax: Axes | None = None) -> Axes:
    """One of `model.effects`, by its place or name: a curve, bars for levels, or a heat map."""
    found, target = _effects_of(model), model.record.target
    names = [each.name for each in found]
    if which not in (names if isinstance(which, str) else range(-len(found), len(found))):
        raise InputError(
            f"There is no effect {which!r}. Give a place from 0 to {len(found) - 1}, or one of "
            f"{listed(names, 15)}."
        )
    chosen = found[names.index(which) if isinstance(which, str) else which]
    every = list(dict.fromkeys(axis.name for each in found for axis in each.axes))
    short = dict(zip(every, canvas.plain_names(every, 36), strict=True))
    labels, scale = [short[axis.name] for axis in chosen.axes], _scale_name(target, chosen)
    ax = draw_effect(ax, chosen, multiplies(target), labels, scale)
    lines = [" × ".join(labels), canvas.plain(chosen.phrase, 80)]
    title = "\n".join(textwrap.fill(line, 42) for line in lines)
    ax.set_title(title, loc="left", fontsize="medium", **AS_TEXT)
    return ax


def effects(model: ModelLike, top: int = 6, *, figure: Figure | None = None) -> Figure:
    """The `top` leading effects side by side, on an empty `figure` or a new one of pyplot's."""
    count = min(whole_number(top, "top", 1), len(_effects_of(model)))
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    if figure is None:
        from matplotlib import pyplot

        inches = columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]
        figure = pyplot.figure(figsize=inches, layout="constrained")
    for place in range(count):
        effect(model, place, ax=figure.add_subplot(rows, columns, place + 1))
    return figure


def _effects_of(model: ModelLike) -> Sequence[EffectLike]:
    if not model.record.effects:
        raise InputError(
            "This model has no effects to draw: it uses no column, or is from a version 1 file "
            "and must be fitted again."
        )
    return model.record.effects


def multiplies(target: TargetLike) -> bool:
    """Whether an effect's values are the logarithms of factors."""
    return bool(target.log or target.objective.multiplies or target.labels)


def in_own_units(values: Sequence[float] | Floats, factors: bool) -> Floats:
    shown = np.asarray(values, dtype=float)
    return np.exp(shown.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)) if factors else shown


def _scale_name(target: TargetLike, shown: EffectLike) -> str:
    if shown.label is not None:
        return f"multiplies the weight of {canvas.plain(shown.label, 16)}"
    if target.labels:
        return f"multiplies the odds of {canvas.plain(target.labels[1], 16)}"
    if (multiplied := target.objective.multiplies) in ("odds", "hazard"):
        return f"multiplies the {multiplied}"
    return f"{'multiplies' if multiplies(target) else 'adds to'} {canvas.plain(target.name, 24)}"


def level_order(axis: AxisLike, values: Sequence[float] | Floats) -> Indices:
    """The highest first, unless the levels have an order of their own, as months and numbers do."""
    names = [name.lower() for name in axis.levels]
    # "(missing)" and "(rare)" go last.
    own = [name for name in names if not name.endswith(("missing)", "rare)", "unseen)"))]
    for steps in map(str.split, _CALENDARS):
        if all(name[:3] in steps for name in own):
            return np.argsort([steps.index(n[:3]) if n in own else len(steps) for n in names])
    starts = {name: re.match(r"[(\[]?(-?\d+\.?\d*)", name) for name in own}
    if all(starts.values()):
        numbers = {name: float(start[1]) for name, start in starts.items() if start}
        return np.argsort([numbers.get(name, np.inf) for name in names], kind="stable")
    return np.argsort(-np.asarray(values), kind="stable")


def draw_effect(
    ax: Axes | None, shown: EffectLike, factors: bool, labels: Sequence[str], scale: str
) -> Axes:
    """`labels` name the effect's axes, and `scale` its values."""
    if len(shown.axes) == 2:
        return _heat_map(ax, shown, factors, labels, scale)
    if shown.axes[0].levels:
        return _bars(canvas.prepare(ax, scale, ""), shown, factors)
    return _curve(canvas.prepare(ax, labels[0], scale), shown, factors)


def _curve(ax: Axes, shown: EffectLike, factors: bool) -> Axes:
    from riata.plots import ticks

    (axis,) = shown.axes
    least, greatest = axis.points[0], axis.points[-1]
    first, last = _middle(axis)
    tail = _LONGEST_TAIL * (last - first)
    low, high = max(least, first - tail), min(greatest, last + tail)
    x = np.unique(np.clip([*axis.points, first, last], low, high))
    y = in_own_units(np.interp(x, axis.points, shown.values), factors)
    offset, scale = _mark_numbers(ax.xaxis, axis, low, high)
    usual = (x >= first) & (x <= last)
    ax.axhline(float(factors), color=GREY, linewidth=0.6)
    ax.plot(offset + scale * x, y, color=BLUE, linewidth=1.2, linestyle=":")
    marker = "o" if _has_two_values(axis) else ""
    ax.plot(offset + scale * x[usual], y[usual], color=BLUE, linewidth=2, marker=marker)
    if shown.if_missing is not None:
        (level,) = in_own_units([shown.if_missing], factors)
        y = np.append(y, level)
        line = ax.axhline(level, color=ORANGE, linestyle="--", linewidth=1.2)
        canvas.legend(ax, [(line, "if missing")])

    edges = np.linspace(low, high, _SPREAD_BINS + 1)
    below = np.interp(edges, axis.quantiles, np.linspace(0, 1, len(axis.quantiles)))
    shares = np.diff(below[1:], prepend=0.0 if low == least else below[0])
    heights = _SPREAD_HEIGHT * shares / (shares.max() or 1.0)
    under = ax.get_xaxis_transform()
    ax.stairs(heights, offset + scale * edges, fill=True, color="#cccccc", transform=under)

    # Room is left under the curve for the spread.
    bottom, top = min(y.min(), float(factors)), max(y.max(), float(factors))
    bottom, top = np.log([bottom, top]) if factors else (bottom, top)
    span = top - bottom or 1.0
    ax.set_yscale("log" if factors else "linear")
    ax.set_ylim(*in_own_units([bottom - 0.28 * span, top + 0.06 * span], factors))
    ticks.plain_numbers(ax.yaxis, "×" * factors)
    ends = [(least, low), (greatest, high)]
    if not axis.unit and (cut := [figure(end) for end, drawn in ends if end != drawn]):
        _remark(ax, f"a few rows reach {' and '.join(cut)}")
    elif (low, high) != (least, greatest):
        _remark(ax, "a few rows lie further out")
    return ax


def _bars(ax: Axes, shown: EffectLike, factors: bool) -> Axes:
    from riata.plots import ticks

    (axis,) = shown.axes
    order, names = level_order(axis, shown.values), canvas.plain_names(axis.levels, 20)
    values, places = in_own_units(shown.values, factors)[order], np.arange(len(order))
    neutral = float(factors)
    colors = [BLUE if value > neutral else ORANGE for value in values]
    ax.set_xscale("log" if factors else "linear")
    ax.use_sticky_edges = False
    ax.barh(places, values - neutral, 0.7, left=neutral, color=colors)
    ax.axvline(neutral, color=INK, linewidth=0.8)
    ticks.plain_numbers(ax.xaxis, "×" * factors)
    labels = [f"{names[k]} ({share_of_rows(axis.shares[k])})" for k in order]
    ax.set_yticks(places, labels, fontsize="small" if len(order) <= 12 else "xx-small", **AS_TEXT)
    padding = 0.6 + max(0, 5 - len(order)) / 2
    ax.set_ylim(len(order) - 1 + padding, -padding)
    if axis.hidden_levels:
        _remark(ax, f"without {counted(axis.hidden_levels, 'rarer level')}")
    return ax


def share_of_rows(share: float) -> str:
    return "<1%" if share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _heat_map(
    ax: Axes | None, shown: EffectLike, factors: bool, labels: Sequence[str], scale: str
) -> Axes:
    from matplotlib import colors

    from riata.plots import ticks

    sides = list(zip(shown.axes, labels, strict=True))
    table = np.reshape(shown.values, (len(shown.axes[0].levels or shown.axes[0].points), -1))
    # Levels go down the side, where their names have room.
    if len(shown.axes[0].levels) > len(shown.axes[1].levels):
        sides, table = sides[::-1], table.T
    (across, xlabel), (up, ylabel) = sides
    ax = canvas.prepare(ax, xlabel, ylabel)
    (columns, xlim), (rows, ylim) = _side(ax.xaxis, across), _side(ax.yaxis, up)
    cells = rows @ table.T @ columns.T
    reach = float(np.abs(cells).max()) or 1.0
    norm = (colors.LogNorm if factors else colors.Normalize)(
        *in_own_units([-reach, reach], factors)
    )
    picture = ax.imshow(
        in_own_units(cells, factors),
        colors.LinearSegmentedColormap.from_list("effect", [ORANGE, "#f7f7f7", BLUE]),
        norm,
        aspect="auto",
        interpolation="none",
        origin="lower",
        extent=(*xlim, *ylim),
    )
    if up.levels:
        ax.yaxis.set_inverted(True)
    bar = ax.figure.colorbar(picture, ax=ax, fraction=0.06, pad=0.03)
    bar.set_label(scale, **AS_TEXT)
    bar.ax.spines[:].set_visible(False)
    ticks.plain_numbers(bar.ax.yaxis, "×" * factors)
    return ax


def _side(line: Axis, axis: AxisLike) -> tuple[Floats, tuple[float, float]]:
    """Mark a side of a heat map. Returns each cell's weights on the table, and the side's ends."""
    if count := len(axis.levels):
        order = level_order(axis, np.zeros(count))  # The same in every pair.
        names = canvas.plain_names((axis.levels[k] for k in order), 16)
        crowded = line is line.axes.xaxis and count * max(map(len, names)) > 32
        size = "small" if count <= 12 else "xx-small"
        line.set_ticks(np.arange(count), names, fontsize=size, rotation=90 * crowded, **AS_TEXT)
        return np.eye(count)[order], (-0.5, count - 0.5)
    low, high = _middle(axis)
    offset, scale = _mark_numbers(line, axis, low, high)
    centres = low + (high - low) * (np.arange(_MAP_CELLS) + 0.5) / _MAP_CELLS
    if _has_two_values(axis):
        centres, (low, high) = np.array([low, high]), ((3 * low - high) / 2, (3 * high - low) / 2)
    weights = [np.interp(centres, axis.points, one) for one in np.eye(len(axis.points))]
    return np.column_stack(weights), (offset + scale * low, offset + scale * high)


def _middle(axis: AxisLike) -> tuple[float, float]:
    """Where 95% of the rows are or, if they have one value, all of them."""
    low, high = np.quantile(axis.quantiles, [0.025, 0.975], method="nearest").tolist()
    return (low, high) if low < high else (axis.points[0], axis.points[-1])


def _has_two_values(axis: AxisLike) -> bool:
    return len(set(axis.quantiles)) == 2


def _mark_numbers(line: Axis, axis: AxisLike, low: float, high: float) -> tuple[float, float]:
    """A value is drawn at offset + scale·value."""
    from riata.plots import ticks

    if axis.unit:
        return ticks.calendar(line, axis.unit, low, high)
    if _has_two_values(axis):
        line.set_ticks([low, high], ticks.labels([low, high]))
    else:
        ticks.plain_numbers(line, whole=not np.remainder(axis.quantiles, 1).any())
    return 0.0, 1.0


def _remark(ax: Axes, text: str) -> None:
    """Low on the right, between a curve and its spread, since the title has the phrase."""
    place = 0.99, _SPREAD_HEIGHT + 0.01
    ax.text(*place, text, transform=ax.transAxes, size="small", c="#666666", ha="right", **AS_TEXT)
