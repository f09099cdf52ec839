"""One prediction, taken apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from riata.plots.canvas import (
    AS_TEXT,
    BLUE,
    GREY,
    INK,
    ORANGE,
    largest,
    plain,
    plain_names,
    prepare,
)
from riata.support.arrays import Floats, as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.support.text import chance, counted, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

# A step under this share of the largest is rounding error, and is not drawn.
_ROUNDING = 1e-12


def waterfall(
    contributions: ArrayLike,
    names: Sequence[object],
    baseline: float = 0.0,
    *,
    scale: str = "amount",
    axis_label: str = "score",
    title: str = "",
    most: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Steps from the baseline to the score, largest first. Past `most`, the rest make one step.

    If the `scale` is "factor", they are logarithms, drawn as what they multiply by. If it is
    "odds", they are log odds, and the two ends also give their probabilities.
    """
    values = as_floats(contributions, "contributions")
    if values.shape != (len(names),):
        raise InputError(f"There are {len(names)} names for contributions of shape {values.shape}.")
    if scale not in ("amount", "factor", "odds"):
        raise InputError(f"scale is {scale!r}. Choose from amount, factor and odds.")
    sizes, most = np.abs(values), whole_number(most, "most", 1)
    order = largest(sizes * (sizes > _ROUNDING * sizes.max(initial=0)), len(values))
    shown, rest = np.split(order, [most if len(order) > most + 1 else len(order)])
    labels, steps = plain_names([names[k] for k in shown], 40), values[shown]
    if len(rest):
        labels, steps = [*labels, counted(len(rest), "other")], np.append(steps, values[rest].sum())
    ends = baseline + np.append(0, steps.cumsum())
    span = float(np.ptp(ends)) or abs(baseline) or 1.0
    texts = _texts(steps, ends, span, scale)
    limits = np.array(
        [ends.min() - 0.06 * span, ends.max() + (0.3 if scale == "odds" else 0.2) * span]
    )

    from riata.plots import ticks

    ax = prepare(ax, axis_label, "")
    if scale == "factor":
        ends, limits = _exp(ends), _exp(limits)
        ax.set_xscale("log")
        ticks.plain_numbers(ax.xaxis)
    places, last = np.arange(1, len(steps) + 1), len(steps) + 1
    colors = [BLUE if step > 0 else ORANGE for step in steps]
    ax.barh(places, np.diff(ends), 0.62, left=ends[:-1], color=colors)
    ax.vlines(ends, np.append(0, places), np.append(places, last), GREY, linewidth=0.8, zorder=0)
    ax.scatter(ends[[0, -1]], [0, last], 36, color=INK)
    rights = [ends[0], *np.maximum(ends[:-1], ends[1:]), ends[-1]]
    for place, (text, right) in enumerate(zip(texts, rights, strict=True)):
        ax.annotate(
            text.replace("-", "−"),
            (right, place),
            (6, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
            fontweight="bold" if place in (0, last) else "normal",
        )
    ax.set_yticks(range(last + 1), ["Baseline", *labels, "This row"], **AS_TEXT)
    ax.set(xlim=limits, ylim=(last + 0.6, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    lines = (plain(line, 70) for line in title.split("\n", 1))
    ax.set_title("\n".join(lines), loc="right", fontsize="medium", **AS_TEXT)
    return ax


def _texts(steps: Floats, ends: Floats, span: float, scale: str) -> list[str]:
    """For the baseline, each step and the score."""
    outer = ends[[0, -1]]
    if scale == "factor":
        first, last = (figure(end) for end in _exp(outer))
        percents = (
            f"{100 * np.expm1(step):+.{1 if abs(step) < 0.1 else 0}f}%"
            for step in steps.clip(max=1)
        )
        factors = (f"×{figure(factor, 3)}" for factor in _exp(steps))
        each = [
            p if abs(s) < np.log(2) else f for s, p, f in zip(steps, percents, factors, strict=True)
        ]
        return [first, *each, last]
    # Enough digits to tell the two ends apart, however far from zero they are.
    digits = 3 + int(np.log10(max(np.abs(ends).max() / span, 1)) + 0.7)
    first, last = (
        figure(end, digits) + f" ({chance(float(odds / (1 + odds)))})" * (scale == "odds")
        for end, odds in zip(outer, _exp(outer), strict=True)
    )
    return [first, *(f"{'+' if step > 0 else '-'}{figure(abs(step), 3)}" for step in steps), last]


def _exp(logarithms: Floats) -> Floats:
    return np.exp(np.clip(logarithms, -300, 300))
