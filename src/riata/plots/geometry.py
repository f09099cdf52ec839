"""The shapes of the loss and the penalties, and the way down them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from riata.features.basis import as_columns
from riata.plots import canvas
from riata.plots.canvas import BLUE, GREEN, GREY, INK, ORANGE
from riata.plots.paths import draw_series
from riata.support.arrays import Floats, Indices, as_floats
from riata.support.errors import InputError
from riata.teaching.descent import Descent
from riata.teaching.descent import weight_decay as decay_steps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Loss = Callable[[Floats], Floats]

_OUTLINE_POINTS = 1441  # Every quarter of a degree, which takes in the axes and the diagonals.


def error_surface(
    X: object, y: object, *, names: Sequence[str] = ("θ₁", "θ₂"), ax: Axes | None = None
) -> Axes:
    """The loss, mean ½(y − θᵀx)², over the two weights of a model with no intercept, in 3-D."""
    loss, best = _two_weight_loss(X, y)
    if ax is not None and ax.name != "3d":
        raise InputError('ax is flat. Make it with figure.add_subplot(projection="3d").')
    space: Any = canvas.prepare(ax, names[0], names[1], projection="3d")
    reach = 1.5 * np.abs(best).max() or 1.0
    grid = _grid(best - reach, best + reach, 41)
    space.computed_zorder = False  # Or the surface would hide the marker.
    space.plot_surface(*grid.T, loss(grid).T, cmap="viridis", alpha=0.85, linewidth=0)
    marker = space.scatter(*best, loss(best), color=ORANGE, s=30, depthshade=False)
    space.set_zlabel("loss", labelpad=12, rotation=90)
    space.zaxis.set_rotate_label(False)
    space.locator_params(nbins=4)
    space.tick_params(labelsize="small")
    space.view_init(elev=28, azim=-58)
    space.set_box_aspect(None, zoom=0.8)
    entries = [(marker, f"least squares {_coordinates(best)}")]
    columns = as_floats(X, "X")
    if np.linalg.matrix_rank(columns) == 1:  # The loss is level along the columns' null direction.
        along = np.linalg.svd(np.linalg.qr(columns, mode="r"))[2][-1]
        ends = best + np.outer([-reach, reach], along / np.abs(along).max())
        line = space.plot(*ends.T, loss(ends), color=ORANGE, linewidth=1.5)[0]
        entries = [(line, "equally good fits"), (marker, f"the smallest {_coordinates(best)}")]
    canvas.legend(space, entries, "upper left")
    return cast("Axes", space)


def contours(
    X: object,
    y: object,
    radius: float | Iterable[float] = (),
    q: float = 1.0,
    *,
    descent: Descent | None = None,
    names: Sequence[str] = ("θ₁", "θ₂"),
    ax: Axes | None = None,
) -> Axes:
    """Contours of the loss over two weights, with the ball ‖θ‖_q ≤ `radius` and its best point.

    q is any positive number or infinity. Several radii give nested balls, and a `descent` adds
    its track. There is no intercept, and the columns are used as given.
    """
    loss, best = _two_weight_loss(X, y)
    radii = np.array(list(radius) if isinstance(radius, Iterable) else [radius], dtype=float)
    if not q > 0 or not np.all((radii > 0) & np.isfinite(radii)):
        raise InputError(f"q is {q!r} and radius {radius!r}. Give numbers above 0.")
    track = np.empty((0, 2)) if descent is None else _track(descent)
    landmarks = np.vstack([best, track, np.outer([-1, 1], [radii.max(initial=0)] * 2)])
    low, high = landmarks.min(axis=0), landmarks.max(axis=0)
    span = (high - low).max() or 1.0
    margin = np.maximum(0.15 * span, (0.9 * span - (high - low)) / 2)
    grid = _grid(low - margin, high + margin, 201)
    heights = loss(grid).T

    ax = canvas.prepare(ax, names[0], names[1])
    ax.set_aspect("equal")
    ax.axhline(0, color=GREY, linewidth=0.5)
    ax.axvline(0, color=GREY, linewidth=0.5)
    # Levels that grow as squares are evenly spaced on the page.
    levels = np.unique(loss(best) + np.ptp(heights) * np.linspace(0.02, 1, 14) ** 2)
    ax.contour(*grid.T, heights, levels, colors="#bbbbbb", linewidths=0.7)
    star = ax.plot(*best, "*", color=INK, markersize=10, zorder=4)[0]
    entries: list[tuple[Any, str]] = [(star, f"least squares {_coordinates(best)}")]
    for index, size in enumerate(radii):
        color = canvas.color(index)
        outline = size * _unit_ball(np.linspace(0, 2 * np.pi, _OUTLINE_POINTS), q)
        ax.fill(*outline.T, facecolor=(color, 0.12), edgecolor=color)
        point = best if _norm(best, q) <= size else _best_on_outline(loss, size, q)
        if heights.min() < loss(point) and point is not best:
            ax.contour(*grid.T, heights, [loss(point)], colors=color, linewidths=0.9)
        dot = ax.plot(*point, "o", color=color, markeredgecolor="white", zorder=5)[0]
        entries.append((dot, f"L{q:g} norm ≤ {size:g}: {_coordinates(point)}".replace("inf", "∞")))
    if descent is not None:
        entries.append((ax.plot(*track.T, ".-", color=GREEN, ms=4, lw=0.8)[0], "descent"))
    canvas.legend(ax, entries, "above")
    return ax


def _two_weight_loss(X: object, y: object) -> tuple[Loss, Floats]:
    """The loss at points of shape (…, 2), and the least-norm point at which it is least."""
    X, y = as_columns(X, 2), as_floats(y, "y")
    if y.shape != (len(X),) or len(X) == 0:
        raise InputError(f"X has {len(X)} rows, but y has shape {y.shape}.")
    root = np.linalg.qr(np.column_stack([X, y]), mode="r") / np.sqrt(2 * len(X))

    def loss(points: Floats) -> Floats:
        return np.asarray(((points @ root[:, :2].T - root[:, 2]) ** 2).sum(axis=-1))

    return loss, np.asarray(np.linalg.lstsq(X, y)[0], dtype=np.float64)


def _grid(low: Floats, high: Floats, count: int) -> Floats:
    return np.stack(np.meshgrid(*np.linspace(low, high, count).T), axis=-1)


def _coordinates(point: Floats) -> str:
    return f"({point[0] + 0:.3g}, {point[1] + 0:.3g})"


def _norm(points: Floats, q: float) -> Floats:
    small, large = np.sort(np.abs(points), axis=-1).T
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(large * (1 + (small / np.maximum(large, 1e-300)) ** q) ** (1 / q))


def _unit_ball(angles: Floats, q: float) -> Floats:
    directions = np.column_stack([np.cos(angles), np.sin(angles)]).round(14)  # Exact corners.
    return np.asarray(directions / _norm(directions, q)[:, None])


def _best_on_outline(loss: Loss, radius: float, q: float) -> Floats:
    """Search all the way round, since a ball with q < 1 is not convex; then close in."""
    centre, reach = np.pi, np.pi
    for _ in range(3):
        angles = centre + np.linspace(-reach, reach, _OUTLINE_POINTS)
        points = radius * _unit_ball(angles, q)
        # Where a whole edge ties, the small factor picks its point nearest zero.
        best = (loss(points) * (1 + 1e-9 * ((points / radius) ** 2).sum(axis=1))).argmin()
        centre, reach = angles[best], angles[1] - angles[0]
    return np.asarray(points[best])


def _track(run: Descent) -> Floats:
    if len(run.start) != 2:
        raise InputError(f"The descent has {len(run.start)} weights, but only two can be drawn.")
    return np.vstack([run.start, run.coefs[_epochs_to_draw(run)]])


def _epochs_to_draw(run: Descent) -> Indices:
    """Positions of all the early epochs, and of enough later ones to draw a smooth line."""
    count = len(run.coefs)
    if count <= 1000:
        return np.arange(count)
    spaced = np.r_[np.geomspace(1, count, 500), np.linspace(1, count, 500)]
    return np.unique(np.array(spaced.round() - 1, dtype=np.intp))


def descent(
    run: Descent,
    show: str = "objective",
    *,
    minimum: float | None = None,
    names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The history of a descent: `show` is "objective", above its `minimum` if known, or "coefs"."""
    if show not in ("objective", "coefs"):
        raise InputError(f"show is {show!r}. Choose 'objective' or 'coefs'.")
    ax = canvas.prepare(ax, "epoch", "objective" if show == "objective" else "coefficient")
    drawn = _epochs_to_draw(run)
    if show == "coefs":
        series, labels = canvas.as_series(np.vstack([run.start, run.coefs[drawn]]), names)
        draw_series(ax, np.r_[0.0, drawn + 1], series, labels, labelled=10)
        return ax
    objectives = run.objectives[drawn]
    ax.plot(drawn + 1, objectives, color=BLUE, marker="." if len(drawn) <= 50 else "")
    if len(run.coefs) > 1000:
        ax.set_xscale("log")
    if minimum is not None:
        floor = ax.axhline(minimum, color=INK, linestyle="--", linewidth=1)
        canvas.legend(ax, [(floor, f"minimum {minimum:.4g}")])
    least = objectives.min(initial=np.inf if minimum is None else minimum)
    if 0 < 20 * least < objectives.max(initial=0):
        ax.set_yscale("log")
    return ax


def penalties(qs: Iterable[float] = (0.5, 1, 2), *, ax: Axes | None = None) -> Axes:
    """The penalty |θ|^q on one weight. A corner at 0, for q ≤ 1, is what makes exact zeros."""
    ax = canvas.prepare(ax, "θ", "penalty |θ|^q")
    theta = np.linspace(-1.5, 1.5, 601)
    entries = [
        (ax.plot(theta, np.abs(theta) ** q, color=canvas.color(index))[0], f"q = {q:g}")
        for index, q in enumerate(qs)
    ]
    canvas.legend(ax, entries, "upper center")
    return ax


def weight_decay(
    start: float = 1.0, step: float = 0.1, iterations: int = 15, *, ax: Axes | None = None
) -> Axes:
    """A weight under gradient steps on its penalty alone: L1 reaches zero, and L2 never does."""
    ax = canvas.prepare(ax, "steps", "weight")
    ax.axhline(0, color=GREY, linewidth=0.6)
    decay = decay_steps(start, step, iterations)
    l1 = ax.plot(decay.l1, "o-", color=ORANGE, markersize=4)[0]
    l2 = ax.plot(decay.l2, "s-", color=GREEN, markersize=4)[0]
    ax.locator_params(axis="x", integer=True)
    canvas.legend(ax, [(l1, "L1: steps on |θ|"), (l2, "L2: steps on θ²")])
    return ax
