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
from riata.support.arrays import as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.support.text import counted, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike


def waterfall(
    contributions: ArrayLike,
    names: Sequence[object],
    baseline: float = 0.0,
    *,
    scale: str = "score",
    title: str = "",
    most: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Steps from the baseline to the score, largest first. Past `most`, the rest make one step."""
    values = as_floats(contributions, "contributions")
    if values.shape != (len(names),):
        raise InputError(f"There are {len(names)} names for contributions of shape {values.shape}.")
    order, most = largest(np.abs(values), len(values)), whole_number(most, "most", 1)
    shown, rest = np.split(order, [most if len(order) > most + 1 else len(order)])
    labels, steps = plain_names([names[k] for k in shown], 36), values[shown]
    if len(rest):
        labels, steps = [*labels, counted(len(rest), "other")], np.append(steps, values[rest].sum())
    ends = baseline + np.append(0, steps.cumsum())
    places, last = np.arange(1, len(steps) + 1), len(steps) + 1

    ax = prepare(ax, scale, "")
    colors = [ORANGE if step > 0 else BLUE for step in steps]
    bars = ax.barh(places, steps, 0.62, left=ends[:-1], color=colors)
    for bar in bars:
        bar.sticky_edges.x.clear()
    ax.vlines(ends, np.append(0, places), np.append(places, last), GREY, linewidth=0.8, zorder=0)
    ax.scatter(ends[[0, -1]], [0, last], 36, color=INK)
    # Enough digits to tell the two ends apart, however far from zero they are.
    span = float(np.ptp(ends)) or abs(baseline) or 1.0
    digits = 3 + int(np.log10(max(np.abs(ends).max() / span, 1)) + 0.7)
    texts = [f"{'+' if step > 0 else '−'}{figure(abs(step), 3)}" for step in steps]
    texts = [figure(ends[0], digits), *texts, figure(ends[-1], digits)]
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
    ax.set(xlim=(ends.min() - 0.06 * span, ends.max() + 0.2 * span), ylim=(last + 0.6, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_title(plain(title, 70), loc="right", fontsize="medium", **AS_TEXT)
    return ax
