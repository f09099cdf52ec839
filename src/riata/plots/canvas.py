"""The look that the pictures share, and text that stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.text import distinctly_shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

# The first six are Okabe and Ito's, which readers with any common colour blindness tell apart.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
COLORS = [BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9"]
COLORS += ["#332288", "#882255", "#999933", "#663311"]
INK, GREY = "#222222", "#999999"

# Without these, a column named "$ in, $ out" would be set as a formula, or fail to.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_NAME_LENGTH = 28


def prepare(ax: Axes | None, xlabel: str, ylabel: str, projection: str | None = None) -> Axes:
    """`ax`, or the axes of a new pyplot figure, with its labels and plain numbers."""
    from matplotlib.ticker import ScalarFormatter

    from riata.plots import ticks

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot(projection=projection)
    ax.set_xlabel(plain(xlabel, 70), **AS_TEXT)
    ax.set_ylabel(plain(ylabel, 50), **AS_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis) if ax.name == "rectilinear" else ():
        if type(axis.get_major_formatter()) is ScalarFormatter and axis.isDefault_majloc:
            ticks.plain_numbers(axis)
    return ax


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def dots(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    """A scatter plot, finer and fainter when it is crowded."""
    count = np.size(x)
    size, opacity = (24, 0.85) if count < 100 else (14, 0.55) if count < 500 else (8, 0.4)
    ax.scatter(x, y, size, color=BLUE, alpha=opacity, linewidths=0)


def plain(name: object, length: int = _NAME_LENGTH) -> str:
    """A name on one line, shortened in the middle, since long names often differ at the end."""
    return plain_names([name], length)[0]


def plain_names(names: Iterable[object], length: int = _NAME_LENGTH) -> list[str]:
    """As `plain`, but names that differ still do."""
    lines = ["".join(c if c.isprintable() else " " for c in str(name)) for name in names]
    return distinctly_shortened(lines, length)


def legend(ax: Axes, entries: Iterable[tuple[Any, object]], loc: str = "best") -> None:
    """A legend of (artist, label) pairs, at a Matplotlib location or "above" the axes."""
    place: dict[str, Any] = {"loc": loc}
    if loc == "above":
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    artists, labels = zip(*entries, strict=True)
    # The labels go in afterwards, or those that start with an underscore would be dropped.
    box = ax.legend(artists, ["-"] * len(labels), fontsize="small", edgecolor="none", **place)
    for text, label in zip(box.get_texts(), plain_names(labels, 60), strict=True):
        text.set(text=label, **AS_TEXT)


def as_series(coefs: Floats, names: Sequence[object] | None) -> tuple[Floats, list[str]]:
    """Coefficients of shape (steps, columns[, targets]) as (steps, series), with their names."""
    columns = coefs.shape[1]
    labels = [f"x{j}" for j in range(columns)] if names is None else [str(n) for n in names]
    if len(labels) != columns:
        raise InputError(f"There are {len(labels)} names for {columns} columns.")
    if coefs.ndim == 3:
        labels = [f"{label} [{k}]" for label in labels for k in range(coefs.shape[2])]
    return coefs.reshape(len(coefs), len(labels)), labels


def largest(sizes: Floats, count: int) -> Indices:
    """The positions of up to `count` nonzero sizes, largest first."""
    return np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]


def note(ax: Axes, text: str) -> None:
    """A small remark above the top right corner."""
    ax.set_title(text, loc="right", fontsize="small", color="#666666", **AS_TEXT)
