"""Fits against the truth, and what repeated sampling shows about them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.plots import canvas
from riata.plots.canvas import AS_TEXT, BLUE, GREEN, GREY, INK, ORANGE
from riata.regression.polynomial.polyfit import polyfit
from riata.support.arrays import Floats, as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.teaching.bounds import BoundSimulation
from riata.teaching.distributions import Distribution, Seed, random_state
from riata.teaching.resampling import BiasVariance, LearningCurve, predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 600


def fits(
    x: object,
    y: object,
    models: Iterable[int] | Mapping[Any, Any] = (1, 5, 20),
    *,
    truth: Distribution | None = None,
    holdout: tuple[object, object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Curves through the training points, against the `truth` and a `holdout` (x, y).

    `models` lists polynomial degrees to fit, or maps labels to fitted models or functions of x.
    """
    train = _points(x, y)
    test = train if holdout is None else _points(*holdout)
    if not isinstance(models, Mapping):
        models = {f"degree {degree}": polyfit(*train, degree) for degree in models}
    ax = canvas.prepare(ax, "x", "y")
    reach = np.r_[train[0], test[0], [] if truth is None else [truth.low, truth.high]]
    # Through the points themselves too, which a steep interpolant would otherwise seem to miss.
    grid = np.linspace(reach.min(), reach.max(), _CURVE_POINTS)
    grid = np.union1d(grid, train[0][:_CURVE_POINTS])
    entries: list[tuple[Any, object]] = []
    for index, (label, model) in enumerate(models.items()):
        line = ax.plot(grid, predictions(model, grid), color=canvas.color(index))[0]
        if holdout is not None:
            error = np.mean((test[1] - predictions(model, test[0])) ** 2)
            label = f"{label}: hold-out MSE {error:.3g}"
        entries.append((line, label))
    levels = np.r_[train[1], test[1]]
    if truth is not None:
        entries.append(_draw_truth(ax, truth, grid))
        levels = np.r_[levels, truth.mean(grid)]
    entries.append((ax.scatter(*train, 14, color=INK, zorder=3), "training"))
    if holdout is not None:
        rings = ax.scatter(*test, 14, facecolors="white", edgecolors=INK, linewidths=0.7, zorder=3)
        entries.append((rings, "hold-out"))
    _frame(ax, levels)
    canvas.legend(ax, entries)
    return ax


def samples(
    truth: Distribution,
    degree: int,
    lam: float,
    *,
    l1_ratio: float = 0.0,
    n: int = 30,
    count: int = 8,
    seed: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """A plain and a penalized polynomial, each fitted to the same `count` samples of n points."""
    ax = canvas.prepare(ax, "x", "y")
    grid, generator = np.linspace(truth.low, truth.high, _CURVE_POINTS), random_state(seed)
    levels = [truth.mean(grid)]
    for _ in range(whole_number(count, "count", 1)):
        x, y = truth.sample(n, generator)
        levels.append(y)
        curves = (polyfit(x, y, degree, value, l1_ratio).predict(grid) for value in (0, lam))
        plain = ax.plot(grid, next(curves), color=ORANGE, linewidth=0.8, alpha=0.7)[0]
        penalized = ax.plot(grid, next(curves), color=BLUE, linewidth=1, zorder=2.1)[0]
    entries = [(plain, f"degree {degree}, no penalty"), (penalized, f"with lam = {lam:.3g}")]
    _frame(ax, np.concatenate(levels))
    canvas.legend(ax, [*entries, _draw_truth(ax, truth, grid)], "upper center")
    return ax


def _points(x: object, y: object) -> tuple[Floats, Floats]:
    x, y = as_floats(x, "x").ravel(), as_floats(y, "y").ravel()
    if len(x) != len(y) or len(x) == 0:
        raise InputError(f"x has {len(x)} values and y {len(y)}. Give one column of each.")
    return x, y


def _draw_truth(ax: Axes, truth: Distribution, grid: Floats) -> tuple[Any, str]:
    line = ax.plot(grid, truth.mean(grid), color=INK, linestyle="--", linewidth=1.2, zorder=2.5)[0]
    return line, "true function"


def _frame(ax: Axes, levels: Floats) -> None:
    """Frame the data, and let wild fits leave the picture."""
    span = float(np.ptp(levels)) or max(1.0, abs(levels[0]))
    ax.set_ylim(levels.min() - 0.25 * span, levels.max() + 0.5 * span)
    ax.margins(x=0.01)


def learning_curve(curve: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Training and hold-out error against the number of rows.

    It shows medians and quartiles over the repeats, as one wild fit can dominate a mean.
    """
    ax = canvas.prepare(ax, "training rows", "mean squared error (median, quartiles)")
    order = np.argsort(curve.sizes)
    sizes, entries = curve.sizes[order], []
    sides = ((curve.holdout_errors, ORANGE, "hold-out"), (curve.train_errors, BLUE, "training"))
    for errors, color, label in sides:
        low, middle, high = np.quantile(errors[:, order], [0.25, 0.5, 0.75], axis=0)
        ax.fill_between(sizes, low, high, color=color, alpha=0.15, linewidth=0)
        entries.append((ax.plot(sizes, middle, "o-", color=color, markersize=3)[0], label))
    if curve.noise:
        entries.append((ax.axhline(curve.noise, color=INK, linestyle="--", linewidth=1), "noise"))
    ax.set_xscale("log")
    ax.set_xticks(sizes[:: -(-len(sizes) // 8)], [f"{n:,}" for n in sizes[:: -(-len(sizes) // 8)]])
    ax.set_xticks([], minor=True)
    typical = np.median(curve.holdout_errors, axis=0)
    if 0 < 10 * typical.min() < typical.max():
        ax.set_yscale("log")
        ax.set_ylim(bottom=typical.min() / 10)  # An interpolant's training error is about 0.
    canvas.legend(ax, entries)
    return ax


def bias_variance(
    results: Mapping[Any, BiasVariance], *, xlabel: str = "model", ax: Axes | None = None
) -> Axes:
    """The parts of the error for each of several models, such as {degree: result}."""
    ax = canvas.prepare(ax, xlabel, "expected squared error")
    places, entries = np.arange(len(results)), []
    parts = {
        "error": (INK, "total"),
        "bias_squared": (BLUE, "bias²"),
        "variance": (ORANGE, "variance"),
        "noise": (GREY, "noise"),
    }
    for part, (color, label) in parts.items():
        values = [getattr(result, part) for result in results.values()]
        entries.append((ax.plot(places, values, "o-", color=color, markersize=3)[0], label))
    least = min((result.error for result in results.values()), default=0.0)
    if least > 0:
        ax.set_yscale("log")
        ax.set_ylim(bottom=least / 300)
    keys = [f"{key:.3g}" if isinstance(key, float) else canvas.plain(key) for key in results]
    ax.set_xticks(places, keys, **AS_TEXT)
    canvas.legend(ax, entries)
    return ax


def bound(simulation: BoundSimulation, *, ax: Axes | None = None) -> Axes:
    """The finite-class bound, and how often a bad model really got every training row right."""
    ax = canvas.prepare(ax, "training rows", "chance that a bad model makes no error")
    order = np.argsort(simulation.sizes)
    sizes, rates = simulation.sizes[order], simulation.failure_rates[order]
    limit = ax.plot(sizes, simulation.bounds[order], color=INK)[0]
    seen = rates > 0
    spread = 2 * np.sqrt(rates * (1 - rates) / simulation.trials)
    dots = ax.errorbar(sizes[seen], rates[seen], spread[seen], fmt="o", color=GREEN, markersize=4)
    ax.set_yscale("log")
    label = f"{simulation.trials:,} trials, ± 2 standard errors"
    canvas.legend(ax, [(limit, "the bound"), (dots, label)], "upper right")
    return ax
