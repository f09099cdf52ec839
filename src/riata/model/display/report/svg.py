"""Matplotlib figures as images inside a page, made without pyplot or any global setting."""

import base64
import io
import re
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter

from riata.plots.canvas import GREY, INK

# Half of a desktop page at full size, and still legible on a phone.
_INCHES = (4.5, 3.3)
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def image(draw: Callable[[Axes], object]) -> str:
    """What `draw` puts on new axes, as a data URL of SVG."""
    figure = Figure(_INCHES, facecolor="white", layout="constrained")
    ax, file = figure.add_subplot(facecolor="white"), io.BytesIO()
    with np.errstate(all="ignore"):
        draw(ax)
        _restyle(ax)
        figure.savefig(file, format="svg", facecolor="white", metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(_compact(file.getvalue())).decode()


def _restyle(ax: Axes) -> None:
    """Dark on white whatever the caller's style, and plain numbers on logarithmic axes."""
    ax.grid(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set(color=INK, fontsize=10)
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "linear":
            axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
        elif high > 10 * low:
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    if (legend := ax.get_legend()) is not None:
        legend.get_frame().set_facecolor("white")
        for text in legend.get_texts():
            text.set(color=INK, fontsize=9)
    for text in ax.findobj(Text):
        text.set_usetex(False)


def _compact(svg: bytes) -> bytes:
    """Smaller, and the same each time: Matplotlib salts its identifiers at random."""
    numbers: dict[bytes, int] = {}
    svg = re.sub(
        rb"\b[mp][0-9a-f]{10}\b|\bC\w+_[0-9a-f]{10}\b",
        lambda found: b"i%d" % numbers.setdefault(found[0], len(numbers)),
        svg[svg.index(b"<svg") :],
    )
    svg = re.sub(rb'( [xy]="-?\d+\.\d)\d+', rb"\1", svg)
    # Each of a thousand dots repeats one style, which a class says once.
    styles: dict[bytes, int] = {}
    svg = re.sub(
        rb'style="([^"]*)"',
        lambda found: b'class="s%d"' % styles.setdefault(found[1], len(styles)),
        svg,
    )
    sheet = b"".join(b".s%d{%s}" % (number, style) for style, number in styles.items())
    return re.sub(rb"\s+", b" ", svg.replace(b"</style>", sheet + b"</style>", 1))
