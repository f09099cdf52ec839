"""Held-out rows, grouped by their predictions: what then happened to each group."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from riata.plots import canvas
from riata.plots.canvas import BLUE, GREY, ORANGE
from riata.plots.fitted import ModelLike, RecordLike
from riata.support.errors import InputError
from riata.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def lift(model: ModelLike, *, ax: Axes | None = None) -> Axes:
    """Predicted and actual outcomes, in bands of equal exposure from the lowest prediction up."""
    return draw_lift(ax, model.record)


def survival_by_risk(model: ModelLike, *, ax: Axes | None = None) -> Axes:
    """Kaplan–Meier curves for each third of the held-out rows, by predicted risk."""
    return draw_risk_groups(ax, model.record, model.record.target.name)


def draw_lift(ax: Axes | None, record: RecordLike) -> Axes:
    if (found := record.diagnostics.lift) is None:
        raise InputError(
            "A lift chart needs a loss for counts or amounts, such as poisson or tweedie, and 40 "
            "held-out rows."
        )
    ax = canvas.prepare(ax, "band, by prediction", "times the mean")
    bands = np.arange(1, len(found.actual) + 1)
    ax.axhline(1, color=GREY, linewidth=0.8)
    lines = [
        (ax.plot(bands, values, style, color=color, markersize=4)[0], name)
        for name, values, style, color in (
            ("actual", found.actual, "o-", BLUE),
            ("predicted", found.predicted, "s--", ORANGE),
        )
    ]
    ax.set_xticks(bands)
    ax.set_ylim(bottom=0)
    canvas.legend(ax, lines, "upper left")
    return ax


def draw_risk_groups(ax: Axes | None, record: RecordLike, time: str) -> Axes:
    if record.survival is None or not record.survival.risk_groups:
        raise InputError("Risk groups need a model of times to an event, with held-out events.")
    ax, lines = canvas.prepare(ax, time, "share with no event yet"), []
    for group, color in zip(record.survival.risk_groups, (BLUE, GREY, ORANGE), strict=False):
        times, shares = list(group.survival.times), [1.0, *group.survival.values]
        x = [min([0.0, *times]), *times, group.last_time]
        line = ax.step(x, [*shares, shares[-1]], where="post", color=color)[0]
        lines.append((line, f"{group.name} ({counted(group.events, 'event')})"))
    ax.set_ylim(0, 1.02)
    canvas.legend(ax, lines)
    return ax
