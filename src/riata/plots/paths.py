"""Coefficients and held-out error as the penalty changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from riata.plots import canvas
from riata.plots.canvas import AS_TEXT, BLUE, GREEN, GREY, INK, ORANGE
from riata.support.arrays import Floats, as_floats
from riata.support.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_BACKGROUND_LINES = 300  # More only darken the same band, and swell a vector file.
_LABEL_GAP = 0.055  # Of the axes' height: a line of small type, on axes 2.3 inches high.


class PathLike(Protocol):
    @property
    def lams(self) -> ArrayLike: ...
    @property
    def coefs(self) -> Floats: ...


class CurveLike(Protocol):
    @property
    def lams(self) -> ArrayLike: ...
    @property
    def error(self) -> ArrayLike: ...
    @property
    def standard_error(self) -> ArrayLike: ...
    @property
    def lam_min(self) -> float: ...
    @property
    def lam_1se(self) -> float: ...


def path(
    path: PathLike,
    names: Sequence[object] | None = None,
    *,
    against: str = "lam",
    scales: object = None,
    chosen: float | None = None,
    labelled: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """A ridge, lasso or LARS path, with the penalty weakening from left to right.

    `against` is "lam", or "l1" or "l2" for the coefficients' norm. Coefficients are multiplied by
    `scales` (the columns' standard deviations make them comparable). The `labelled` largest get a
    colour and a name, and the lam `chosen` gets a vertical line.
    """
    order = np.argsort(-np.asarray(path.lams), kind="stable")
    lams, coefs = np.asarray(path.lams)[order], np.asarray(path.coefs)[order]
    if scales is not None:
        coefs = (coefs.swapaxes(1, -1) * as_floats(scales, "scales")).swapaxes(1, -1)
    coefs, labels = canvas.as_series(coefs, names)
    ylabel = "coefficient" if scales is None else "scaled coefficient"
    if against == "lam":
        x, ax = lams, canvas.prepare(ax, "lam", ylabel)
        # Knots, which end at 0, are joined by lines that are straight only on a linear axis.
        if lams[-1] > 0:
            ax.set_xscale("log")
        ax.xaxis.set_inverted(True)
    elif against in ("l1", "l2"):
        x = np.linalg.norm(coefs, int(against[1]), axis=1)
        ax = canvas.prepare(ax, f"{against.upper()} norm of the coefficients", ylabel)
    else:
        raise InputError(f"against is {against!r}. Choose 'lam', 'l1' or 'l2'.")
    draw_series(ax, x, coefs, labels, labelled)
    if chosen is not None:
        place = chosen if against == "lam" else float(np.interp(-chosen, -lams, x))
        ax.axvline(place, color=INK, linestyle=":", linewidth=1)
    return ax


def draw_series(ax: Axes, x: Floats, series: Floats, labels: list[str], labelled: int) -> None:
    """A line for each column of `series`: the largest named at their right ends, the rest grey."""
    from matplotlib.collections import LineCollection

    sizes = np.abs(series).max(axis=0)
    ranked = canvas.largest(sizes, len(sizes))
    named, others = ranked[:labelled], ranked[labelled:]
    others = others[:: len(others) // _BACKGROUND_LINES + 1]
    ax.axhline(0, color=GREY, linewidth=0.6)
    lines = [np.column_stack([x, series[:, j]]) for j in others]
    ax.add_collection(LineCollection(lines, colors="#cccccc", linewidths=0.6, zorder=1))
    for rank, j in enumerate(named):
        ax.plot(x, series[:, j], color=canvas.color(rank), marker="o" if len(x) == 1 else "")
    ax.margins(x=0.01)
    if len(named) + len(others) < len(ranked):
        canvas.note(ax, f"{len(named) + len(others)} of {len(ranked):,} lines drawn")
    elif len(ranked) == 0:
        canvas.note(ax, "every coefficient is zero")

    low, high = ax.get_ylim()
    heights = _spread((series[-1, named] - low) / (high - low))
    names = canvas.plain_names(labels[j] for j in named)
    for rank, (j, height) in enumerate(zip(named, heights, strict=True)):
        leader = {"arrowstyle": "-", "color": canvas.color(rank), "linewidth": 0.5}
        ax.annotate(
            names[rank],
            (x[-1], series[-1, j]),
            (1.04, height),
            textcoords="axes fraction",
            arrowprops=leader | {"relpos": (0, 0.5), "patchA": None},
            color=canvas.color(rank),
            fontsize="small",
            verticalalignment="center",
            **AS_TEXT,
        )


def _spread(heights: Floats) -> Floats:
    """Heights between 0 and 1 near those given, in the same order and a line apart."""
    if len(heights) == 0:
        return heights
    order = np.argsort(heights, kind="stable")
    offsets = np.arange(len(heights)) * min(_LABEL_GAP, 1 / len(heights))
    # With the gaps taken out they need only not decrease: push up, push down, and average.
    packed = heights[order] - offsets
    rising = (np.maximum.accumulate(packed) + np.minimum.accumulate(packed[::-1])[::-1]) / 2
    spread = np.empty_like(heights)
    spread[order] = np.clip(rising, 0, 1 - offsets[-1]) + offsets
    return spread


def cross_validation(
    result: CurveLike,
    *,
    xlabel: str = "lam",
    ylabel: str = "held-out error",
    ax: Axes | None = None,
) -> Axes:
    """Cross-validated error ± one standard error, with the lam that each rule picks."""
    ax = canvas.prepare(ax, xlabel, ylabel)
    lams, error = np.asarray(result.lams), np.asarray(result.error)
    spread = np.asarray(result.standard_error)
    finite = np.isfinite(error) & np.isfinite(spread)
    lams, error, spread = lams[finite], error[finite], spread[finite]
    ax.errorbar(lams, error, spread, fmt="o", color=BLUE, markersize=2.5, ecolor="#bbbbbb", lw=0.8)
    if (lams > 0).all():
        ax.set_xscale("log")
    elif (lams > 0).any():
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(lams[lams > 0].min())))
    ax.xaxis.set_inverted(True)
    # An overfitted end can be so high that the minimum would be lost on a linear axis.
    if error.size and 0 < 30 * error.min() < error.max():
        ax.set_yscale("log")
        ax.set_ylim(bottom=error.min() / 2)
    least = ax.axvline(result.lam_min, color=ORANGE, linewidth=1.2)
    simplest = ax.axvline(result.lam_1se, color=GREEN, linestyle="--", linewidth=1.2)
    entries = [
        (least, f"least error: {xlabel} = {result.lam_min:.3g}"),
        (simplest, f"within one standard error: {xlabel} = {result.lam_1se:.3g}"),
    ]
    canvas.legend(ax, entries, "above")
    return ax
